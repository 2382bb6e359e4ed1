/* An upright kernel's epilogue: alpha, biases and a gate, for a d of 16 bits. */
#pragma once

#include "engines/wgmma/grouped/finish.cuh"
#include "engines/wgmma/grouped/scales.cuh"
#include "engines/wgmma/grouped/upright/slots.cuh"

/* Lanes load a box's biases side by side, and shuffle them to where they are needed. */
TCMM_DEVICE void preactivate_box(const tcmm_wgmma_grouped_params *g, grouped_tile tile, int box,
                                 float alpha, float sums[BOX_SUMS]) {
    const tcmm_view *bias = &g->of_acc[box].bias;
    const int lane = (int)(opaque(threadIdx.x) % 32);
    float biases[2];
#pragma unroll
    for (int i = 0; i < 2; i++) {
        const int row = row_in_box(g, tile, box, 32 * i + lane);
        biases[i] = bias->data && row >= 0 ? view_real(bias, tile.item, row, 0) : -0.0F;
    }
#pragma unroll
    for (int i = 0; i < BOX_SUMS; i++)
        sums[i] = __fadd_rn(alpha == 0 ? 0 : __fmul_rn(sums[i], alpha),
                            __shfl_sync(~0U, biases[i / 16], i / 4 % 4 * 8 + lane % 4 * 2 + i % 2));
}

/* Leaves the result in the first box. */
TCMM_DEVICE void gate_slice(tcmm_gate_constants constants, int activation, float sums[SLICE_SUMS]) {
#pragma unroll
    for (int i = 0; i < BOX_SUMS; i++)
        sums[i] = apply_gate(constants, activation, sums[i], sums[BOX_SUMS + i]);
}

TCMM_DEVICE void activate_slice(const tcmm_wgmma_grouped_params *g, grouped_tile tile,
                                float sums[SLICE_SUMS]) {
    const tcmm_epilogue *out = &g->core.product.out;
#pragma unroll
    for (int box = 0; box < A_BOXES; box++)
        if (!g->core.plain)
            preactivate_box(g, tile, box, load_scalars(out).alpha.real, sums + box * BOX_SUMS);
    if (g->gate_layout && out->activation == TCMM_SILU)
        gate_slice(g->gate, TCMM_SILU, sums);
    else if (g->gate_layout)
        gate_slice(g->gate, TCMM_GELU_TANH, sums);
}

TCMM_DEVICE void fill_slots(const tcmm_wgmma_grouped_params *g, uint32_t warp, grouped_tile tile,
                            uint32_t last_stage, int dtype, const float sums[SLICES][SLICE_SUMS]) {
    const int lane = (int)(opaque(threadIdx.x) % 32);
#pragma unroll
    for (int each = 0; each < SLICES * A_BOXES; each++) {
        const int slice = each / A_BOXES;
        const int box = each % A_BOXES;
        if (first_token(warp, slice) >= tile.cols || box >= stored_boxes(g))
            continue;
#pragma unroll
        for (int i = 0; i < BOX_SUMS; i += 8) {
            const float *eight = &sums[slice][box * BOX_SUMS + i];
            uint32_t matrices[4];
#pragma unroll
            for (int j = 0; j < 4; j++)
                matrices[j] = encode_real_pair(eight[2 * j], eight[2 * j + 1], dtype);
            shared_store_matrices(slot_of(g, tile, last_stage, warp, slice, box) +
                                      buffer_offset(2 * i + lane / 16 * 8, lane % 16, 2),
                                  matrices);
        }
    }
}

/* Leaves the tile in the slots, for store_slots. */
TCMM_DEVICE void finish_upright(const tcmm_wgmma_grouped_params *g, uint32_t warp, uint32_t taken,
                                grouped_tile tile, uint32_t last_stage,
                                float sums[SLICES][SLICE_SUMS]) {
    const tcmm_wgmma_params *p = &g->core;
    const tcmm_view *d = &p->product.out.d;
    if (__builtin_expect((!p->plain || g->gate_layout) && !tile.is_past_groups, false)) {
#pragma unroll
        for (int slice = 0; slice < SLICES; slice++)
            if (first_token(warp, slice) < tile.cols)
                activate_slice(g, tile, sums[slice]);
    }
    wait_until_stored(taken);
    if (d->dtype == TCMM_F16)
        fill_slots(g, warp, tile, last_stage, TCMM_F16, sums);
    else
        fill_slots(g, warp, tile, last_stage, TCMM_BF16, sums);
    fence_shared_for_async(); /* with queue_pop, these writes before TMA reads them */
}
