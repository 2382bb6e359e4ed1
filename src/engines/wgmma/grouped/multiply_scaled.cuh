/* The main loop for block scales and for 8-bit weights. Each step starts from zero in the Tensor
 * Core, and is added to the sums in FP32, times its scales. While one warpgroup adds, the other
 * multiplies. */
#pragma once

#include "engines/wgmma/grouped/release.cuh"
#include "engines/wgmma/grouped/scale_chunks.cuh"
#include "engines/wgmma/grouped/widen.cuh"

// NOLINTNEXTLINE(readability-function-size): all but one width folds away
TCMM_DEVICE void read_step(int set, int width, sum_t *sums) {
    if (set == WGMMA_STEP) {
        WGMMA_EACH_FRAGMENT(WGMMA_READ_STEP, step)
    } else {
        WGMMA_EACH_OTHER(WGMMA_READ_STEP)
    }
}

/* Widens a box of 8-bit weights and multiplies it, half of k at a time. */
TCMM_DEVICE void multiply_bytes(const tcmm_wgmma_params *p, uint32_t box, uint32_t warp, uint32_t b,
                                loop_kind kind) {
    const uint32_t row = warp % 4 * TCMM_WGMMA_WARP_ROWS + row_of(0);
    const uint32_t first =
        opaque(box + row * TCMM_PANEL_BYTES + row % 8 * 16 + lane_index() % 4 * 2);
#pragma unroll
    for (int panel = 0; panel < B_PANELS; panel++) {
        uint32_t a[4][4];
#pragma unroll
        for (int i = 0; i < 16; i++) {
            const uint32_t swizzled = first ^ (4 * panel + i / 4) * 16;
            const uint32_t bytes =
                shared_load(swizzled + i % 2 * 8 * TCMM_PANEL_BYTES + i / 2 % 2 * 8, 2);
            a[i / 4][i % 4] =
                kind.flags == TCMM_LOOP_OF_S8 ? widen_s8(bytes) : pair_from_e4m3(bytes, HALF_TYPE);
        }
        wgmma_fence();
#pragma unroll
        for (int i = 0; i < 4; i++)
            wgmma_step_from_registers(kind.width, a[i],
                                      b + panel * (p->b.panel_bytes >> 4) + i * k_advance(false),
                                      panel + i > 0);
    }
}

/* This thread's scales in a step. */
typedef struct {
    float rows[2], cols[2 * FRAGMENTS];
} step_scales;

TCMM_DEVICE void read_col_scales(uint32_t first, int width, step_scales *scales) {
#pragma unroll
    for (int col = 0; col < TILE_N && HAS_SCALES_OF_B; col += 16) {
        if (col >= width)
            break;
        const uint4 bits = shared_load_128(first + col * 4);
        const uint32_t words[4] = {bits.x, bits.y, bits.z, bits.w};
#pragma unroll
        for (int i = 0; i < 4; i++)
            scales->cols[col / 4 + i] = __uint_as_float(words[i]);
    }
}

TCMM_DEVICE void add_step(const step_scales *scales, int set, int width, bool by_box,
                          sum_t sums[SUMS]) {
    sum_t step[SUMS];
    read_step(set, width, step);
#pragma unroll
    for (int i = 0; i < SUMS; i++) {
        if (2 * i >= width)
            break;
        const float col = HAS_SCALES_OF_B ? scales->cols[i / 4 * 2 + i % 2] : 1;
        const float scale = by_box ? col : __fmul_rn(scales->rows[half_of(i)], col);
        sums[i] = sum_from_real(fmaf(sum_real(step[i]), scale, sum_real(sums[i])));
    }
}

/* One accumulator's part of a step. `scales` holds the previous accumulator's. */
TCMM_DEVICE void multiply_box(const tcmm_wgmma_grouped_params *g, stage_zero zero, uint32_t warp,
                              ring_position at, const scale_chunk *chunk, uint32_t step,
                              loop_kind kind, int acc, step_scales *scales, sum_t sums[SUMS]) {
    const tcmm_wgmma_params *p = &g->core;
    const bool by_box = is_by_box(kind.flags);
    const bool reads_cols = acc == 0 || kind.flags == TCMM_LOOP_OF_BOX_SCALES;
    // NOLINTBEGIN(clang-analyzer-deadcode.DeadStores): read for 8-bit weights
    const uint32_t stage = stage_start(p, at.stage);
    const uint32_t box = warp / 4 * ACCS + acc;
    // NOLINTEND(clang-analyzer-deadcode.DeadStores)
    const uint32_t a = zero.a + at.stage * (p->stage_bytes >> 4);
    const uint32_t b = zero.b + at.stage * (p->stage_bytes >> 4);
    if (OPERANDS == TCMM_OPERANDS_W8) {
        multiply_bytes(p, stage + box * TCMM_WGMMA_BOX_BYTES, warp, b, kind);
    } else {
        wgmma_fence();
        multiply_planes(p, loop_kind{kind.width, by_box ? 0 : kind.flags}, a + acc * ACC_ADVANCE,
                        b);
    }
    wgmma_commit();
#pragma unroll
    for (int i = 0; i < 2 && !by_box; i++)
        scales->rows[i] = scale_of_step(chunk->rows[acc][i], step);
    if (reads_cols)
        read_col_scales(chunk->cols + acc * CHUNK_BYTES / ACCS + step * STEP_SCALE_BYTES,
                        kind.width, scales);
    wgmma_wait_all();
    if (acc == ACCS - 1)
        release_read_stage(zero, at.stage);
    add_step(scales, WGMMA_STEP, kind.width, by_box, sums);
}

/* A narrow tile's wgmmas are too short to hide a consumer's waits and additions, but leave it
 * registers to start two boxes at once: both of a step, or else those of two steps. */
TCMM_DEVICE void multiply_two_boxes(const tcmm_wgmma_params *p, stage_zero zero, ring_position *at,
                                    const scale_chunk *chunk, uint32_t step, loop_kind kind,
                                    sum_t sums[ACCS][SUMS]) {
    const int sets[2] = {WGMMA_STEP, WGMMA_OTHER_STEP};
    uint32_t stages[2];
    step_scales scales[2];
#pragma unroll
    for (int i = 0; i < 2; i++) {
        const int acc = i % ACCS;
        const uint32_t advance = at->stage * (p->stage_bytes >> 4);
        stages[i] = at->stage;
        if (acc == 0)
            wait_until_full(zero, *at);
        wgmma_fence();
#pragma unroll
        for (int quarter = 0; quarter < 4; quarter++)
            multiply_quarter(loop_kind{kind.width, 0}, sets[i],
                             zero.a + advance + acc * ACC_ADVANCE, zero.b + advance, quarter,
                             false);
        wgmma_commit();
        if (acc == 0 || kind.flags == TCMM_LOOP_OF_BOX_SCALES)
            read_col_scales(chunk->cols + acc * CHUNK_BYTES / ACCS +
                                (step + i / ACCS) * STEP_SCALE_BYTES,
                            kind.width, &scales[i]);
        else
            scales[i] = scales[0];
        if (acc == ACCS - 1)
            ring_advance(p, at);
    }
#pragma unroll
    for (int i = 0; i < 2; i++) {
        if (i == 0)
            wgmma_wait_all_but_last();
        else
            wgmma_wait_all();
        if (i % ACCS == ACCS - 1)
            release_stage(zero, stages[i]);
        add_step(&scales[i], sets[i], kind.width, true, sums[i % ACCS]);
    }
}

/* The steps of one chunk. */
TCMM_DEVICE void multiply_scaled(const tcmm_wgmma_grouped_params *g, stage_zero zero, uint32_t warp,
                                 ring_position *at, const scale_chunk *chunk, uint32_t steps,
                                 loop_kind kind, sum_t sums[ACCS][SUMS]) {
    enum { STEPS_OF_TWO = 2 / ACCS };
    const bool takes_two = TCMM_TAKES_TWO_BOXES(kind.flags, TILE_M, kind.width);
    uint32_t step = 0;
#pragma unroll 1
    for (; takes_two && step + STEPS_OF_TWO <= steps; step += STEPS_OF_TWO)
        multiply_two_boxes(&g->core, zero, at, chunk, step, kind, sums);
#pragma unroll 1
    for (; !(takes_two && STEPS_OF_TWO == 1) && step < steps; step++) {
        step_scales scales;
        wait_until_full(zero, *at);
#pragma unroll
        for (int acc = 0; acc < ACCS; acc++)
            multiply_box(g, zero, warp, *at, chunk, step, kind, acc, &scales, sums[acc]);
        ring_advance(&g->core, at);
    }
}
