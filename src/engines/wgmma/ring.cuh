/* The ring of stages between producers and consumers, and the units of work that both walk. */
#pragma once

#include "device/ptx/barrier.cuh"
#include "device/ptx/cluster.cuh"
#include "device/ptx/grid.cuh"
#include "engines/wgmma/config.cuh"

TCMM_DEVICE uint32_t shared_start(void) {
    extern __shared__ __align__(1024) unsigned char shared[];
    return (uint32_t)__cvta_generic_to_shared(shared);
}

TCMM_DEVICE uint32_t ring_start(void) {
    return shared_start() + TCMM_WGMMA_BARRIER_BYTES;
}

TCMM_DEVICE uint32_t stage_start(const tcmm_wgmma_params *p, uint32_t stage) {
    return ring_start() + stage * p->stage_bytes;
}

TCMM_DEVICE uint32_t slots_start(const tcmm_wgmma_params *p, uint32_t warp) {
    return stage_start(p, p->stages) + warp * p->slots * TCMM_WGMMA_SLOT_BYTES;
}

enum { BARRIER_PAIR_BYTES = 16, EMPTY_BARRIER_OFFSET = 8 };

/* Completes when the stage's operands have all arrived. */
TCMM_DEVICE uint32_t full_barrier(uint32_t stage) {
    return shared_start() + stage * BARRIER_PAIR_BYTES;
}

/* Completes when every block that this one loads for has finished reading the stage. */
TCMM_DEVICE uint32_t empty_barrier(uint32_t stage) {
    return full_barrier(stage) + EMPTY_BARRIER_OFFSET;
}

/* How many blocks share operands by multicast: 1, 2 or 4. They have adjacent ranks. */
TCMM_DEVICE uint32_t sharing_blocks(const tcmm_wgmma_params *p) {
    return p->order.cluster_m * p->order.cluster_n;
}

TCMM_DEVICE uint32_t first_sharing_rank(const tcmm_wgmma_params *p) {
    return cluster_rank() & ~(sharing_blocks(p) - 1);
}

/* Orders the set-up of this block's barriers, and of its peers', before this thread's use of them.
 * Every warp calls it once, or else block_barrier_arrive. */
TCMM_DEVICE void wait_for_set_up(const tcmm_wgmma_params *p, uint32_t threads) {
    block_barrier_wait(threads);
    if (sharing_blocks(p) > 1)
        cluster_wait();
}

/* Orders the previous kernel's writes before this warp's loads. */
TCMM_DEVICE void wait_to_load(const tcmm_wgmma_params *p) {
    grid_wait_for_previous();
    if (!p->admits_late)
        grid_admit_next();
}

/* The wait comes first, so that only this kernel can overlap the next one's early loads. */
TCMM_DEVICE void finish_loading(void) {
    grid_wait_for_previous();
    grid_admit_next();
}

/* A named barrier for each consumer warpgroup. Barrier 0 is the block's own. */
TCMM_DEVICE uint32_t consumer_barrier(uint32_t consumer) {
    return CONSUMERS == 1 ? 1 : 1 + consumer;
}

typedef struct {
    uint32_t stage, parity;
} ring_position;

TCMM_DEVICE void ring_advance(const tcmm_wgmma_params *p, ring_position *at) {
    if (++at->stage == p->stages) {
        at->stage = 0;
        at->parity ^= 1;
    }
}

TCMM_DEVICE uint32_t previous_stage(const tcmm_wgmma_params *p, ring_position at) {
    return (at.stage == 0 ? p->stages : at.stage) - 1;
}

TCMM_DEVICE void ring_skip(const tcmm_wgmma_params *p, ring_position *at, uint32_t steps) {
    const uint32_t laps = (at->stage + steps) / p->stages;
    at->stage += steps - laps * p->stages;
    at->parity ^= laps & 1;
}

/* Orders the consumers' reads of the stage before new writes. The first lap passes at once. */
TCMM_DEVICE void wait_until_empty(uint32_t first_full, ring_position at) {
    mbarrier_wait(first_full + at.stage * BARRIER_PAIR_BYTES + EMPTY_BARRIER_OFFSET, at.parity ^ 1);
}

/* Peers release stages on this block's barriers, so it must not exit until they have. The
 * caller looks after every `turns`-th stage from `turn` on. */
TCMM_DEVICE void outlast_peers(const tcmm_wgmma_params *p, ring_position at, uint32_t turn,
                               uint32_t turns) {
    if (sharing_blocks(p) == 1)
        return;
#pragma unroll 1
    for (uint32_t i = 0; i < p->stages; i++, ring_advance(p, &at))
        if (i % turns == turn)
            wait_until_empty(full_barrier(0), at);
}

/* A tile, or one range of its k. */
typedef struct {
    uint32_t tile, split;
    uint32_t first_step, steps;
} work_unit;

TCMM_DEVICE work_unit unit_at(const tcmm_wgmma_params *p, uint32_t index) {
    work_unit unit = {index, 0, 0, p->steps};
    if (PINGPONG || index < p->unsplit_units)
        return unit;
    if (p->cluster_k > 1) {
        const uint32_t shift = sharing_blocks(p) / 2;
        unit.split = cluster_rank() >> shift;
        unit.tile = (cluster_index() << shift) + (index & (sharing_blocks(p) - 1));
    } else {
        unit.split = tcmm_quotient(index - p->unsplit_units, p->split_tiles);
        unit.tile = index - unit.split * p->split_tiles.value;
    }
    unit.first_step = unit.split * p->range_steps + min(unit.split, p->longer_ranges);
    unit.steps = p->range_steps + (unit.split < p->longer_ranges);
    return unit;
}

/* The first element of a part of d. */
typedef struct {
    int item, row, col;
} corner;

TCMM_DEVICE corner tile_corner(const tcmm_wgmma_params *p, uint32_t tile) {
    const tcmm_tile at = tcmm_tile_at(&p->order, tile);
    const corner first = {(int)at.item, (int)at.row * TILE_M, (int)at.col * tile_width(p)};
    return first;
}

TCMM_DEVICE int lane_index(void) {
    return threadIdx.x % 32;
}

/* The shuffle tells the compiler that a value is the same in every lane. */
TCMM_DEVICE int uniform(uint32_t value) {
    return (int)__shfl_sync(~0U, value, 0);
}

/* Worked out afresh at each call, so that no register has to hold it in between. */
TCMM_DEVICE uint32_t warp_index(void) {
    return uniform(opaque(threadIdx.x) / 32);
}
