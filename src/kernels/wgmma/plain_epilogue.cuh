/* The common epilogue, unrolled: scale each row, round, and store by TMA. */
#pragma once

#include "kernels/epilogue.cuh"
#include "kernels/wgmma/output.cuh"

TCMM_DEVICE uint32_t scale_sum(const tcmm_epilogue *out, sum_t sum, float factor, int dtype) {
    return dtype == TCMM_S32 ? sum_bits(sum) * out->alpha.whole
                             : __float_as_uint(__fmul_rn(sum_value(sum), factor));
}

TCMM_DEVICE float row_factor(const tcmm_wgmma_params *p, corner strip, int half) {
    const tcmm_epilogue *out = &p->product.out;
    if (!out->row_scale.data && !out->col_scale.data)
        return out->alpha.real;
    const int row = min(strip.row + lane_index() / 4 + 8 * half, (int)p->product.m - 1);
    return __fmul_rn(out->alpha.real, __fmul_rn(scale_at(&out->row_scale, strip.item, row, 0),
                                                scale_at(&out->col_scale, strip.item, 0, 0)));
}

TCMM_DEVICE void store_plain_strip(const tcmm_wgmma_params *p, output_queue *queue, corner strip,
                                   const sum_t *sums, int dtype) {
    const int bytes = element_bytes(dtype);
    const int box_groups = TCMM_PANEL_BYTES / 8 / bytes;
    const float factors[2] = {row_factor(p, strip, 0), row_factor(p, strip, 1)};
#pragma unroll
    for (int first = 0; first < GROUPS; first += box_groups) {
        const corner box = {strip.item, strip.row, strip.col + 8 * first};
        const int cols_left = (int)p->product.n - box.col;
        if (cols_left <= 0)
            break;
        const int groups = min(box_groups, GROUPS - first);
        const int at_once = min(2, GROUPS);
        wait_for_slots(p->slots - 1);
#pragma unroll
        for (int group = 0; group < groups; group += at_once) {
            uint32_t values[8];
#pragma unroll
            for (int i = 0; i < 4 * at_once; i++)
                values[i] = scale_sum(&p->product.out, sums[4 * (first + group) + i],
                                      factors[i / 2 % 2], dtype);
            stage_groups(current_slot(p, queue), group * 8 * bytes, values, at_once, dtype);
        }
        /* A whole box would reach into the next tile, unless d ends first. */
        if (groups == box_groups || cols_left <= 8 * groups)
            send_by_tma(p, queue, box);
        else
            send_by_copy(p, queue, box, 8 * groups, bytes);
    }
}

TCMM_DEVICE void store_plain_as(const tcmm_wgmma_params *p, output_queue *queue, corner first,
                                uint32_t live, const sum_t sums[BANDS][SUMS], int dtype) {
#pragma unroll
    for (int band = 0; band < BANDS; band++) {
        const corner strip = {first.item, first.row + band * TCMM_WGMMA_ROWS, first.col};
        if (live >> band & 1)
            store_plain_strip(p, queue, strip, sums[band], dtype);
    }
}

/* Returns false if d's type is not one of the two usual for this input. */
TCMM_DEVICE bool store_plain(const tcmm_wgmma_params *p, output_queue *queue, corner first,
                             uint32_t live, const sum_t sums[BANDS][SUMS]) {
    const int wide = IS_WHOLE ? TCMM_S32 : TCMM_F32;
    const int narrow = INPUT == TCMM_INPUT_F16 ? TCMM_F16 : TCMM_BF16;
    if (p->product.out.d.dtype == wide)
        store_plain_as(p, queue, first, live, sums, wide);
    else if (p->product.out.d.dtype == narrow && !IS_SPLIT && INPUT != TCMM_INPUT_TF32)
        store_plain_as(p, queue, first, live, sums, narrow);
    else
        return false;
    return true;
}
