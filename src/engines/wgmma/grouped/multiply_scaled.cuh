/* The main loop for block scales and for 8-bit weights. Each step starts from zero in the Tensor
 * Core, and is added to the sums in FP32, times its scales. While one warpgroup adds, the other
 * multiplies. */
#pragma once

#include "engines/wgmma/grouped/load_scales.cuh"
#include "engines/wgmma/grouped/release.cuh"
#include "engines/wgmma/grouped/widen.cuh"

// NOLINTNEXTLINE(readability-function-size): all but one width folds away
TCMM_DEVICE void read_step(int width, sum_t *sums){WGMMA_EACH_FRAGMENT(WGMMA_READ_STEP, step)}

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

/* This thread's scales in a step. With one scale for each box, `cols` have been multiplied by it.
 */
typedef struct {
    float rows[2], cols[2 * FRAGMENTS];
} step_scales;

TCMM_DEVICE void read_row_scales(const tcmm_wgmma_grouped_params *g, uint32_t stage, uint32_t box,
                                 uint32_t warp, bool by_box, step_scales *scales) {
#pragma unroll
    for (int i = 0; i < (by_box ? 1 : 2); i++) {
        const uint32_t row =
            box * TCMM_WGMMA_ROWS + warp % 4 * TCMM_WGMMA_WARP_ROWS + row_of(2 * i);
        const uint32_t slot = by_box || !g->has_row_scales ? box : row;
        scales->rows[i] = __uint_as_float(shared_load(stage + SCALES_OF_A + slot * 4, 4));
    }
}

TCMM_DEVICE void read_col_scales(uint32_t stage, int width, step_scales *scales) {
#pragma unroll
    for (int col = 0; col < TILE_N && HAS_SCALES_OF_B; col += 16) {
        if (col >= width)
            break;
        const uint4 bits = shared_load_128(stage + SCALES_OF_B + col * 4 + lane_index() % 4 * 16);
        const uint32_t words[4] = {bits.x, bits.y, bits.z, bits.w};
#pragma unroll
        for (int i = 0; i < 4; i++)
            scales->cols[col / 4 + i] = __uint_as_float(words[i]);
    }
}

/* Volatile, so that it is done while the Tensor Core works. */
TCMM_DEVICE void merge_scales(int width, step_scales *scales) {
#pragma unroll
    for (int i = 0; i < 2 * FRAGMENTS; i++)
        if (4 * i < width)
            asm volatile("mul.rn.f32 %0, %0, %1;" : "+f"(scales->cols[i]) : "f"(scales->rows[0]));
}

TCMM_DEVICE void add_step(const step_scales *scales, int width, bool by_box, sum_t sums[SUMS]) {
    sum_t step[SUMS];
    read_step(width, step);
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
                              ring_position at, loop_kind kind, int acc, step_scales *scales,
                              sum_t sums[SUMS]) {
    const tcmm_wgmma_params *p = &g->core;
    const bool by_box = HAS_SCALES_OF_B && kind.flags >= TCMM_LOOP_OF_BOX_SCALES;
    const bool reads_cols = acc == 0 || kind.flags == TCMM_LOOP_OF_BOX_SCALES;
    const uint32_t stage = stage_start(p, at.stage);
    const uint32_t box = warp / 4 * ACCS + acc;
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
    if (reads_cols || !by_box)
        read_row_scales(g, stage, box, warp, by_box, scales);
    if (reads_cols)
        read_col_scales(stage, kind.width, scales);
    if (reads_cols && by_box)
        merge_scales(kind.width, scales);
    wgmma_wait_all();
    if (acc == ACCS - 1)
        release_read_stage(zero, at.stage);
    add_step(scales, kind.width, by_box, sums);
}

TCMM_DEVICE void multiply_scaled(const tcmm_wgmma_grouped_params *g, stage_zero zero, uint32_t warp,
                                 ring_position *at, uint32_t steps, loop_kind kind,
                                 sum_t sums[ACCS][SUMS]) {
#pragma unroll 1
    for (uint32_t step = 0; step < steps; step++) {
        step_scales scales;
        wait_until_full(zero, *at);
#pragma unroll
        for (int acc = 0; acc < ACCS; acc++)
            multiply_box(g, zero, warp, *at, kind, acc, &scales, sums[acc]);
        ring_advance(&g->core, at);
    }
}
