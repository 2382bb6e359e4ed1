/* The chunks of scales for multiply_scaled.cuh, whose accumulators have weights for their rows and
 * tokens for their columns. */
#pragma once

#include "engines/wgmma/grouped/scales.cuh"

enum {
    HAS_SCALES_OF_B = OPERANDS == TCMM_OPERANDS_BLOCKS,
    STEP_SCALE_BYTES = LANE_COLS * 32 * sizeof(float)
};

/* A lane's two rows of each accumulator, and every 32nd column from its quad's on. */
typedef struct {
    scale_stream rows[ACCS], cols;
} scale_feed;

/* The chunk in use. Every warp needs all columns' scales, so they go through shared memory. In the
 * loops for boxes' scales, they have been multiplied by those, once for each accumulator. */
typedef struct {
    float rows[ACCS][2];
    uint32_t cols; /* the address of this lane's first */
} scale_chunk;

TCMM_DEVICE bool is_by_box(int loop) {
    return HAS_SCALES_OF_B && !DIRECT && loop >= TCMM_LOOP_OF_BOX_SCALES;
}

TCMM_DEVICE void fetch_chunk(const tcmm_wgmma_grouped_params *g, int steps_left, scale_feed *feed,
                             int dtype) {
#pragma unroll
    for (int acc = 0; acc < ACCS; acc++)
        fetch_scales(scales_of_acc(g, acc), dtype, steps_left, 2, &feed->rows[acc]);
    if (HAS_SCALES_OF_B)
        fetch_scales(&g->b_scales, dtype, steps_left, LANE_COLS, &feed->cols);
}

TCMM_DEVICE void open_feed(const tcmm_wgmma_grouped_params *g, uint32_t warp, grouped_tile tile,
                           scale_feed *feed, int dtype) {
    const int quad = (int)(opaque(threadIdx.x) % 128 / 4);
    /* A box's scale serves every thread, so it is that of a row that all of them have. */
    const int row =
        is_by_box((int)g->core.loop_flags) ? 0 : quad / 8 * TCMM_WGMMA_WARP_ROWS + quad % 8;
#pragma unroll
    for (int acc = 0; acc < ACCS; acc++) {
        const int box = (int)warp / 4 * ACCS + acc;
        const int rows[2] = {row_in_box(g, tile, box, row), row_in_box(g, tile, box, row + 8)};
        aim_stream(scales_of_acc(g, acc), dtype, tile, rows, 2, &feed->rows[acc]);
    }
    int cols[LANE_COLS];
#pragma unroll
    for (int i = 0; i < LANE_COLS && HAS_SCALES_OF_B; i++)
        cols[i] = 32 * i + quad;
    if (HAS_SCALES_OF_B) {
        find_sources(g, tile, LANE_COLS, cols);
        aim_stream(&g->b_scales, dtype, tile, cols, LANE_COLS, &feed->cols);
    }
    fetch_chunk(g, (int)steps_of(tile), feed, dtype);
}

/* Puts the four columns that a thread has among each 16 side by side. */
TCMM_DEVICE uint32_t scale_slot_of_col(uint32_t col) {
    return (col & ~14) | (col & 6) << 1 | (col & 8) >> 2;
}

/* `buffer` is for the columns' scales. The tile has `steps_left`, with this chunk's. */
TCMM_DEVICE scale_chunk take_chunk(const tcmm_wgmma_grouped_params *g, uint32_t buffer,
                                   int steps_left, scale_feed *feed, int dtype) {
    const uint32_t thread = opaque(threadIdx.x) % 128;
    // NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): read where b has scales
    const uint32_t own = buffer + own_step() * STEP_SCALE_BYTES + scale_slot_of_col(thread / 4) * 4;
    scale_chunk chunk = {{}, buffer + thread % 4 * 16};
#pragma unroll
    for (int acc = 0; acc < ACCS; acc++) {
#pragma unroll
        for (int half = 0; half < 2; half++)
            chunk.rows[acc][half] =
                fetched_scale(scales_of_acc(g, acc), dtype, &feed->rows[acc], half);
        // NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): read where b has scales
        const float box = is_by_box((int)g->core.loop_flags) ? chunk.rows[acc][0] : 1;
#pragma unroll
        for (int i = 0; i < LANE_COLS && HAS_SCALES_OF_B; i++)
            shared_store_32(own + acc * CHUNK_BYTES / ACCS + i * 32 * sizeof(float),
                            __float_as_uint(__fmul_rn(
                                box, fetched_scale(&g->b_scales, dtype, &feed->cols, i))));
    }
    fetch_chunk(g, steps_left - CHUNK_STEPS, feed, dtype);
    return chunk;
}
