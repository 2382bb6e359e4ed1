/* A consumer warp's life: for each tile in the queue, multiply and then finish. */
#pragma once

#include "engines/wgmma/grouped/exchange.cuh"
#include "engines/wgmma/grouped/finish.cuh"
#include "engines/wgmma/grouped/multiply_scaled.cuh"
#include "engines/wgmma/grouped/multiply_weights.cuh"

enum { MOST_LOOPS = 8 };

// clang-format off
#define GROUPED_HAS_WEIGHT_LOOP(loop) ((loop) != TCMM_LOOP_OF_SYMMETRIC_128 || HALF_TYPE == TCMM_BF16)
#define GROUPED_HAS_BLOCK_LOOP(loop) \
    ((loop) == 0 || (loop) == TCMM_LOOP_OF_CONSUMER_SCALES || ((loop) == TCMM_LOOP_OF_BOX_SCALES && CAN_GATE))
#define GROUPED_HAS_FLAGS(flags)                                                                \
    (SPLITS_K                                      ? (flags) == 3                               \
     : OPERANDS == TCMM_OPERANDS_W4                ? GROUPED_HAS_WEIGHT_LOOP(flags)             \
     : OPERANDS == TCMM_OPERANDS_W8                ? (flags) <= TCMM_LOOP_OF_E4M3               \
     : OPERANDS == TCMM_OPERANDS_BLOCKS && !DIRECT ? GROUPED_HAS_BLOCK_LOOP(flags)              \
                                                   : (flags) < (IS_FP8 ? 4 : IS_16_BIT ? 2 : 1))

#define GROUPED_LOOP_WIDTH(flags, cols) \
    TCMM_GROUPED_LOOP_WIDTH(TCMM_GROUPED_IS_RARE_LOOP(OPERANDS, flags), SPLITS_K, cols)

#define GROUPED_CASE(flags, last)                                                               \
    case MOST_LOOPS * (last) + (flags):                                                         \
        if (8 * (last) >= TILE_N || !GROUPED_HAS_FLAGS(flags) ||                                \
            GROUPED_LOOP_WIDTH(flags, 8 * (last) + 8) != 8 * (last) + 8)                        \
            __builtin_unreachable();                                                            \
        else if (TCMM_GROUPED_HAS_SCALES(OPERANDS))                                              \
            multiply_scaled(g, zero, warp, at, chunk, steps, loop_kind{8 * (last) + 8, flags}, sums);  \
        else if (OPERANDS == TCMM_OPERANDS_W4)                                                  \
            multiply_weights(g, zero, warp, at, steps, loop_kind{8 * (last) + 8, flags});       \
        else                                                                                    \
            multiply_as(&g->core, zero, at, steps, loop_kind{8 * (last) + 8, flags});           \
        break;
// clang-format on

/* These kernels have fewer main loops than the dense ones, since each spans every width. */
// NOLINTNEXTLINE(readability-function-size): a table of loops, most of which fold away
TCMM_DEVICE void multiply_steps(const tcmm_wgmma_grouped_params *g, stage_zero zero, uint32_t warp,
                                ring_position *at, const scale_chunk *chunk, uint32_t steps,
                                int cols, sum_t sums[ACCS][SUMS]) {
    const int flags = (int)g->core.loop_flags;
    switch ((GROUPED_LOOP_WIDTH(flags, cols) / 8 - 1) * MOST_LOOPS + flags) {
        WGMMA_EACH_FRAGMENT(GROUPED_CASE, 0)
        WGMMA_EACH_FRAGMENT(GROUPED_CASE, 1)
        WGMMA_EACH_FRAGMENT(GROUPED_CASE, 2)
        WGMMA_EACH_FRAGMENT(GROUPED_CASE, 3)
        WGMMA_EACH_FRAGMENT(GROUPED_CASE, 4)
        WGMMA_EACH_FRAGMENT(GROUPED_CASE, 5)
    default: __builtin_unreachable();
    }
}

/* As multiply_begin and multiply_end, from zero, and for any number of steps. */
TCMM_DEVICE void multiply_tile(const tcmm_wgmma_grouped_params *g, uint32_t warp, ring_position *at,
                               uint32_t *chunks, grouped_tile tile, sum_t sums[ACCS][SUMS]) {
    const uint32_t steps = steps_of(tile);
    stage_zero zero = read_stage_zero_of(&g->core, warp);
    if (steps == 0)
        zero.release = 0; /* multiply_end has no stage to give back */
#pragma unroll
    for (int i = 0; i < ACCS * SUMS; i++)
        sums[i / SUMS][i % SUMS] = 0;
    if (TCMM_GROUPED_HAS_SCALES(OPERANDS)) {
        scale_feed feed;
        WITH_SCALE_TYPE(g, open_feed, warp, tile, &feed);
#pragma unroll 1
        for (int left = (int)steps; left > 0; left -= CHUNK_STEPS) {
            const uint32_t buffer = slots_start(&g->core, CONSUMER_WARPS) +
                                    (warp / 4 * 2 + ++*chunks % 2) * CHUNK_BYTES;
            const scale_chunk chunk = WITH_SCALE_TYPE(g, take_chunk, buffer, left, &feed);
            /* Orders this buffer's writes before its reads, and the other's reads before its
             * writes. */
            if (HAS_SCALES_OF_B)
                named_barrier_wait(consumer_barrier(warp / 4), 128);
            multiply_steps(g, zero, warp, at, &chunk, min(left, (int)CHUNK_STEPS), tile.cols, sums);
        }
    } else {
#pragma unroll
        for (int acc = 0; acc < ACCS; acc++)
            wgmma_write_acc(acc, sums[acc]);
        multiply_steps(g, zero, warp, at, NULL, steps, tile.cols, sums);
        if (OPERANDS == TCMM_OPERANDS_PLAIN)
            multiply_end(&g->core, zero, *at, sums);
#pragma unroll
        for (int acc = 0; acc < ACCS && OPERANDS == TCMM_OPERANDS_W4; acc++)
            wgmma_read_acc(acc, sums[acc]);
    }
}

/* Starts the warpgroup's part of c on its way from memory, if its rows are adjacent. */
TCMM_DEVICE void prefetch_tile_of_c(const tcmm_wgmma_params *p, uint32_t consumer,
                                    grouped_tile tile) {
    const tcmm_view *c = &p->product.out.c;
    if (c->row_stride != 1 || p->product.out.beta_pointer)
        return;
    const int bytes = element_bytes(c->dtype);
    const int first = tile.row + (int)consumer * ACCS * TCMM_WGMMA_ROWS;
    const int end = min(first + ACCS * TCMM_WGMMA_ROWS, (int)p->product.m);
#pragma unroll 1
    for (int col = (int)threadIdx.x % 128; col < tile.cols; col += 128)
#pragma unroll 1
        for (int row = first; row < end; row += 64 >> bytes / 2)
            prefetch_to_l2((const char *)c->data +
                           view_offset(c, tile.item, row, tile.col + col) * bytes);
}

TCMM_DEVICE void consume(const tcmm_wgmma_grouped_params *g, const grouped_maps *maps,
                         uint32_t warp) {
    const tcmm_wgmma_params *p = &g->core;
    store_staging staging = {warp / 4};
    ring_position at = {0, 0};
    for (uint32_t taken = 0, chunks = 0;;) {
        const grouped_tile tile = queue_front(taken);
        if (tile.cols == 0) {
            finish_stores();
            return;
        }
        prefetch_tile_of_c(p, staging.consumer, tile);
        sum_t sums[ACCS][SUMS];
        const row_factors factors = load_row_factors(g, warp, tile);
        multiply_tile(g, warp, &at, &chunks, tile, sums);
        apply_row_factors(&factors, (int)p->loop_flags, sums);
        pin_sums(sums);
        /* The tile is read again, so that it takes no registers in the loop. */
        grouped_tile own = queue_front(taken);
        if (cluster_splits_k(p))
            own = exchange_sums(g, warp, own, sums);
        pin_sums(sums);
        if (own.cols > 0)
            finish_tile(g, maps, warp, &staging, own, sums);
        queue_pop(&taken);
    }
}
