/* The tiles that the scheduler hands to the block's other warps, through shared memory. */
#pragma once

#include "engines/wgmma/grouped/params.h"
#include "engines/wgmma/strip.cuh"

#ifndef TCMM_UPRIGHT
#define TCMM_UPRIGHT 0
#endif

enum {
    UPRIGHT = TCMM_UPRIGHT,   /* see upright/consume.cuh */
    SPLITS_K = TCMM_SPLITS_K, /* the kernel is only for groups along k, of MN-major operands */
    OPERANDS = TCMM_OPERANDS,
    B_PANELS = TCMM_GROUPED_B_PANELS(TCMM_OPERANDS),
    STEP_K = B_PANELS * PANEL_ELEMENTS,
    FETCHERS = TCMM_GROUPED_FETCHERS(TCMM_MODE),
    GROUPED_THREADS = TCMM_GROUPED_THREADS(TCMM_CONSUMERS, TCMM_MODE),

    /* The threads of a consumer that release a stage in their own block; see release_read_stage. */
    STAGE_READERS = OPERANDS == TCMM_OPERANDS_W8 || OPERANDS == TCMM_OPERANDS_W4 ? 128 : 1,

    CHUNK_BYTES = TCMM_GROUPED_CHUNK_BYTES(TCMM_OPERANDS, TCMM_UPRIGHT, ACCS, TCMM_TILE_N),

    /* The queue lies behind the ring's barriers. */
    QUEUE_LENGTH = 4,
    QUEUE_OFFSET = TCMM_WGMMA_MAX_STAGES * BARRIER_PAIR_BYTES,
    ENTRY_BYTES = 48,
    QUEUE_READERS = GROUPED_THREADS - 32,
    QUEUE_END = QUEUE_OFFSET + QUEUE_LENGTH * ENTRY_BYTES
};

static_assert(QUEUE_END < TCMM_WGMMA_BARRIER_BYTES, "it fits, and the barrier of exchange.cuh too");

typedef struct {
    int item, row, col;
    int cols; /* 0 after the block's last tile */
    int first_k, end_k;
    bool is_past_groups; /* so every output is 0 */
    bool has_own_a;      /* no other tile reads its rows of a */
} grouped_tile;

/* Whether the blocks of a cluster each take a range of one tile's k. */
TCMM_DEVICE bool cluster_splits_k(const tcmm_wgmma_params *p) {
    return !SPLITS_K && !DIRECT && !UPRIGHT && p->cluster_k > 1;
}

TCMM_DEVICE uint32_t steps_of(grouped_tile tile) {
    return (uint32_t)(tile.end_k - tile.first_k + STEP_K - 1) / STEP_K;
}

/* An entry is a barrier that says it is written, one that says it is read, and the tile. `count`
 * is how many tiles came before. */
TCMM_DEVICE uint32_t queue_entry(uint32_t count) {
    return shared_start() + QUEUE_OFFSET + count % QUEUE_LENGTH * ENTRY_BYTES;
}

TCMM_DEVICE uint32_t queue_parity(uint32_t count) {
    return count / QUEUE_LENGTH & 1;
}

/* These are called by whole warps. */
TCMM_DEVICE void queue_init(void) {
#pragma unroll
    for (int index = 0; index < QUEUE_LENGTH; index++) {
        if (elect_one()) {
            mbarrier_init(queue_entry(index), 1);
            mbarrier_init(queue_entry(index) + EMPTY_BARRIER_OFFSET, QUEUE_READERS);
        }
    }
    __syncwarp(); /* that set-up, before the other lanes' waits */
}

TCMM_DEVICE grouped_tile queue_read(uint32_t count) {
    const uint4 place = shared_load_128(queue_entry(count) + 16);
    const uint4 range = shared_load_128(queue_entry(count) + 32);
    return grouped_tile{uniform(place.x),      uniform(place.y),     uniform(place.z),
                        uniform(place.w),      uniform(range.x),     uniform(range.y),
                        uniform(range.z) != 0, uniform(range.w) != 0};
}

/* Orders all that warps did before they gave back the entry's last tile, before what follows. The
 * first lap passes at once. */
TCMM_DEVICE void queue_wait_for_room(uint32_t count) {
    mbarrier_wait(queue_entry(count) + EMPTY_BARRIER_OFFSET, queue_parity(count) ^ 1);
}

/* There must be room. */
TCMM_DEVICE void queue_push(uint32_t *count, grouped_tile tile) {
    const uint32_t entry = queue_entry(*count);
    if (elect_one()) {
        shared_store_128(entry + 16, make_uint4(tile.item, tile.row, tile.col, tile.cols));
        shared_store_128(entry + 32,
                         make_uint4(tile.first_k, tile.end_k, tile.is_past_groups, tile.has_own_a));
        mbarrier_arrive(entry);
    }
    __syncwarp(); /* keeps the other lanes from waiting for a lap that has not begun */
    ++*count;
}

/* Orders the scheduler's writes of the entry before this warp's reads. */
TCMM_DEVICE void queue_wait(uint32_t count) {
    mbarrier_wait(queue_entry(count), queue_parity(count));
}

TCMM_DEVICE grouped_tile queue_front(uint32_t count) {
    queue_wait(count);
    return queue_read(count);
}

TCMM_DEVICE void queue_pop(uint32_t *count) {
    /* This lane's reads of the entry, before it is given back. */
    mbarrier_arrive(queue_entry(*count) + EMPTY_BARRIER_OFFSET);
    ++*count;
}

/* Returns false after the last tile. */
TCMM_DEVICE bool queue_take(uint32_t *count, grouped_tile *tile) {
    *tile = queue_front(*count);
    queue_pop(count);
    return tile->cols > 0;
}
