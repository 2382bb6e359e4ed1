/* The warp that brings each step's block scales into its stage, as floats. It takes any strides:
 * f32 comes by cp.async, a word at a time, and the other types through registers. */
#pragma once

#include "device/block_scales.cuh"
#include "device/ptx/async_copy.cuh"
#include "device/ptx/scale_loads.cuh"
#include "engines/wgmma/grouped/produce.cuh"

/* Within a stage. Every lane has a place for each scale that it copies. */
enum {
    SCALES_OF_B = TILE_M * TCMM_PANEL_BYTES,
    SCALES_OF_A = SCALES_OF_B + LANE_COLS * 32 * 4,
    HAS_SCALES_OF_B = OPERANDS == TCMM_OPERANDS_BLOCKS
};

/* Puts the four columns that a consumer thread has among each 16 side by side. */
TCMM_DEVICE int scale_slot_of_col(int col) {
    return (col & ~14) | (col & 6) << 1 | (col & 8) >> 2;
}

/* Where the first block's scale of a row lies; NULL for a scale of 1. */
TCMM_DEVICE const char *first_scale(const tcmm_block_scales *scales, int item, int row) {
    const tcmm_view *view = &scales->view;
    return view->data && row >= 0
               ? (const char *)view->data + view_offset(view, item, row >> scales->row_shift, 0) *
                                                block_scale_bytes(view->dtype)
               : NULL;
}

/* Copies `count` scales, `offset` bytes after their first, to every 32nd float from `to` on. A lane
 * with no scale has nothing but zeros to multiply, or else no lane has one. There is no branch for
 * each scale, since this warp has only one step's time. */
TCMM_DEVICE void copy_scales(int dtype, const char *const *firsts, int count, int64_t offset,
                             uint32_t to) {
    if (dtype == TCMM_F32) {
#pragma unroll
        for (int i = 0; i < count; i++)
            async_copy_word_or_clear(to + i * 32 * 4, firsts[i] + offset, !firsts[i]);
        return;
    }
    enum { BF16_ONE = 0x3f80, E8M0_ONE = 127 };
    const bool is_bf16 = dtype == TCMM_BF16;
    uint32_t bits[LANE_COLS + 2];
#pragma unroll
    for (int i = 0; i < count; i++)
        bits[i] = global_load_narrow_if(firsts[i], firsts[i] + offset, is_bf16,
                                        is_bf16 ? BF16_ONE : E8M0_ONE);
#pragma unroll
    for (int i = 0; i < count; i++) {
        const float of_e8m0 = decode_block_scale(bits[i], TCMM_E8M0);
        shared_store_32(to + i * 32 * 4, is_bf16 ? bits[i] << 16 : __float_as_uint(of_e8m0));
    }
}

TCMM_DEVICE int64_t step_bytes(const tcmm_block_scales *scales) {
    return scales->view.col_stride * block_scale_bytes(scales->view.dtype);
}

/* The row of a that a row of a box has, or -1. */
TCMM_DEVICE int row_in_box(const tcmm_wgmma_grouped_params *g, grouped_tile tile, int box,
                           int row) {
    row += tile.row + (box >> (g->gate_layout == TCMM_GATE_APART)) * TCMM_WGMMA_ROWS;
    return row <= last_row(&g->core) ? row : -1;
}

/* A scale for each row of a. */
TCMM_DEVICE void copy_row_scales(const tcmm_wgmma_grouped_params *g, grouped_tile tile, int step,
                                 uint32_t to) {
#pragma unroll 1
    for (int box = 0; box < A_BOXES; box++, to += TCMM_WGMMA_ROWS * 4) {
        const tcmm_block_scales *scales = &g->of_acc[box % 2].quantisation.blocks;
        const char *const firsts[2] = {
            first_scale(scales, tile.item, row_in_box(g, tile, box, lane_index())),
            first_scale(scales, tile.item, row_in_box(g, tile, box, lane_index() + 32))};
        copy_scales(scales->view.dtype, firsts, 2, step * step_bytes(scales),
                    to + lane_index() * 4);
    }
}

enum { SCALE_VECTOR_BYTES = TCMM_VECTOR_SCALES * sizeof(float) };

/* Where the first token's scale lies, for the block's step number `count`. */
TCMM_DEVICE uint32_t buffered_scale(uint32_t buffers, uint32_t count) {
    return buffers + count / TCMM_VECTOR_SCALES % TCMM_SCALE_BUFFERS * TILE_N * SCALE_VECTOR_BYTES +
           count % TCMM_VECTOR_SCALES * (uint32_t)sizeof(float);
}

/* Each token's scales lie in a cache line of their own, so this quarters the traffic. */
TCMM_DEVICE void copy_scale_vectors(const char *const firsts[LANE_COLS], int step, uint32_t to) {
#pragma unroll
    for (int i = 0; i < LANE_COLS; i++)
        async_copy_or_clear(to + i * 32 * SCALE_VECTOR_BYTES, firsts[i] + step * sizeof(float),
                            !firsts[i], true);
}

/* `count` is the block's steps so far. If the other warps are busy gathering, this one loads a too.
 */
TCMM_DEVICE void load_scales(const tcmm_wgmma_grouped_params *g, const grouped_maps *maps,
                             grouped_tile tile, ring_position *at, uint32_t *count, bool with_a) {
    const tcmm_wgmma_params *p = &g->core;
    /* Opaque, or what follows from it is kept from tile to tile. */
    const int lane = (int)opaque(lane_index());
    const tcmm_block_scales *of_a = &g->of_acc[lane % 2].quantisation.blocks;
    const int64_t box_step_bytes = step_bytes(of_a);
    const char *of_box =
        first_scale(of_a, tile.item, lane < A_BOXES ? row_in_box(g, tile, lane, 0) : -1);
    const char *of_cols[LANE_COLS];
#pragma unroll
    for (int i = 0; i < LANE_COLS && HAS_SCALES_OF_B; i++)
        of_cols[i] = first_scale(&g->b_scales, tile.item, source_of(g, tile, 32 * i + lane));
#pragma unroll 1
    for (int k = tile.first_k; k < tile.end_k; k += STEP_K, ++*count, ring_advance(p, at)) {
        const uint32_t stage = stage_start(p, at->stage);
        const int step = (int)((uint32_t)k / STEP_K);
        wait_until_empty(full_barrier(0), *at);
        if (with_a)
            load_step_of_a(g, maps, tile, k, at->stage);
        if (UPRIGHT && g->has_scale_vectors) {
            if (step % TCMM_VECTOR_SCALES == 0)
                copy_scale_vectors(of_cols, step,
                                   buffered_scale(slots_start(p, CONSUMER_WARPS), *count) +
                                       lane * SCALE_VECTOR_BYTES);
        } else if (HAS_SCALES_OF_B) {
            copy_scales(g->b_scales.view.dtype, of_cols, LANE_COLS, step * step_bytes(&g->b_scales),
                        stage + SCALES_OF_B + (UPRIGHT ? lane : scale_slot_of_col(lane)) * 4);
        }
        if (!UPRIGHT && g->has_row_scales)
            copy_row_scales(g, tile, step, stage + SCALES_OF_A);
        else
            copy_scales(g->of_acc[0].quantisation.blocks.view.dtype, &of_box, 1,
                        step * box_step_bytes, stage + SCALES_OF_A + lane * 4);
        /* Each lane's stores, and then its copies, before the consumers read them. */
        mbarrier_arrive(full_barrier(at->stage));
        mbarrier_arrive_after_async_copies(full_barrier(at->stage));
    }
}
