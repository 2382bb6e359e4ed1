/* Any epilogue into any d, in the steps of kernels/epilogue.cuh. It is one rolled loop over chunks
 * of a strip: unrolled, its options would outweigh the rest of the kernel several times. */
#pragma once

#include "kernels/epilogue.cuh"
#include "kernels/wgmma/output.cuh"

enum {
    /* The largest tiles have registers to spare for only half a chunk. */
    WIDEST_CHUNK = BANDS * SUMS > (DIRECT ? 32 : 160) ? 2 : 4,
    CHUNK_GROUPS = GROUPS < WIDEST_CHUNK ? GROUPS : WIDEST_CHUNK,
    CHUNK_COLS = 8 * CHUNK_GROUPS,
    CHUNK_VALUES = 4 * CHUNK_GROUPS,
    ROW_VALUES = CHUNK_VALUES / 2,
    CHUNKS = (GROUPS + CHUNK_GROUPS - 1) / CHUNK_GROUPS
};

/* The index in a chunk of this lane's i-th value in its upper (0) or lower (1) row. */
TCMM_DEVICE int value_index(int half, int i) {
    return i / 2 * 4 + half * 2 + i % 2;
}

TCMM_DEVICE int value_row(corner chunk, int half) {
    return chunk.row + lane_index() / 4 + 8 * half;
}

TCMM_DEVICE int value_col(corner chunk, int i) {
    return chunk.col + i / 2 * 8 + lane_index() % 4 * 2 + i % 2;
}

/* Registers cannot be indexed, so this is a jump to one of several short copies. */
TCMM_DEVICE void take_chunk(const sum_t sums[BANDS][SUMS], int index, uint32_t *values) {
#pragma unroll
    for (int candidate = 0; candidate < BANDS * CHUNKS; candidate++) {
        if (candidate != index)
            continue;
#pragma unroll
        for (int i = 0; i < CHUNK_VALUES; i++) {
            const int at = candidate % CHUNKS * CHUNK_VALUES + i;
            values[i] = at < SUMS ? opaque(sum_bits(sums[candidate / CHUNKS][at])) : 0;
        }
    }
}

/* One row's values of `view`. Past the edge of d they repeat the last, and are never stored. */
TCMM_DEVICE void load_row_bits(const tcmm_wgmma_params *p, const tcmm_view *view, corner chunk,
                               int half, int bytes, uint32_t *bits) {
    const int row = min(value_row(chunk, half), (int)p->product.m - 1);
    const char *start = (const char *)view->data + view_offset(view, chunk.item, row, 0) * bytes;
    if (view->col_stride == 1 && chunk.col + CHUNK_COLS <= (int)p->product.n) {
        start += (int64_t)value_col(chunk, 0) * bytes;
#pragma unroll
        for (int i = 0; i < ROW_VALUES; i++)
            bits[i] = load_bits(start, i / 2 * 8 + i % 2, bytes);
        return;
    }
#pragma unroll
    for (int i = 0; i < ROW_VALUES; i++)
        bits[i] = load_bits(
            start, min(value_col(chunk, i), (int)p->product.n - 1) * view->col_stride, bytes);
}

TCMM_DEVICE void load_row_as(const tcmm_wgmma_params *p, const tcmm_view *view, corner chunk,
                             int half, uint32_t *bits, int dtype) {
    load_row_bits(p, view, chunk, half, element_bytes(dtype), bits);
#pragma unroll
    for (int i = 0; i < ROW_VALUES; i++)
        bits[i] = __float_as_uint(decode_real(bits[i], dtype));
}

/* The same, widened to 32 bits. */
TCMM_DEVICE void load_row(const tcmm_wgmma_params *p, const tcmm_view *view, corner chunk, int half,
                          uint32_t *bits) {
    if (element_bytes(view->dtype) == 2)
        load_row_as(p, view, chunk, half, bits, view->dtype == TCMM_F16 ? TCMM_F16 : TCMM_BF16);
    else if (element_bytes(view->dtype) == 4)
        load_row_as(p, view, chunk, half, bits, TCMM_F32);
    else
        load_row_as(p, view, chunk, half, bits, view->dtype == TCMM_E4M3 ? TCMM_E4M3 : TCMM_E5M2);
}

TCMM_DEVICE bool output_is_whole(const tcmm_wgmma_params *p) {
    return IS_WHOLE && p->product.out.d.dtype == TCMM_S32;
}

TCMM_DEVICE uint32_t scale_value(uint32_t sum, float factor) {
    return __float_as_uint(__fmul_rn(sum_value(sum_from_bits(sum)), factor));
}

TCMM_DEVICE void scale_chunk(const tcmm_wgmma_params *p, tcmm_scalar alpha, corner chunk,
                             uint32_t *values) {
    const tcmm_epilogue *out = &p->product.out;
    if (output_is_whole(p) || alpha.real == 0) {
#pragma unroll
        for (int i = 0; i < CHUNK_VALUES; i++)
            values[i] = output_is_whole(p) ? values[i] * alpha.whole : 0;
        return;
    }
    if (!out->row_scale.data && !out->col_scale.data) {
#pragma unroll
        for (int i = 0; i < CHUNK_VALUES; i++)
            values[i] = scale_value(values[i], alpha.real);
        return;
    }
    uint32_t col_scales[ROW_VALUES];
#pragma unroll
    for (int i = 0; i < ROW_VALUES; i++)
        col_scales[i] = __float_as_uint(1.0F);
    if (out->col_scale.data)
        load_row_bits(p, &out->col_scale, chunk, 0, 4, col_scales);
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const int row = min(value_row(chunk, half), (int)p->product.m - 1);
        const float row_scale = scale_at(&out->row_scale, chunk.item, row, 0);
#pragma unroll
        for (int i = 0; i < ROW_VALUES; i++) {
            const float scale = __fmul_rn(row_scale, __uint_as_float(col_scales[i]));
            values[value_index(half, i)] =
                scale_value(values[value_index(half, i)], __fmul_rn(alpha.real, scale));
        }
    }
}

/* values += factor * view */
TCMM_DEVICE void add_term(const tcmm_wgmma_params *p, const tcmm_view *view, tcmm_scalar factor,
                          corner chunk, uint32_t *values) {
    uint32_t term[ROW_VALUES];
#pragma unroll
    for (int half = 0; half < 2; half++) {
        if (half == 0 || view->row_stride != 0)
            load_row(p, view, chunk, half, term);
#pragma unroll
        for (int i = 0; i < ROW_VALUES; i++) {
            uint32_t *value = &values[value_index(half, i)];
            *value = output_is_whole(p) ? *value + factor.whole * term[i]
                                        : __float_as_uint(fmaf(factor.real, __uint_as_float(term[i]),
                                                               __uint_as_float(*value)));
        }
    }
}

/* c and then the bias, through one copy of the code. */
TCMM_DEVICE void add_terms(const tcmm_wgmma_params *p, tcmm_scalar beta, corner chunk,
                           uint32_t *values) {
    const tcmm_epilogue *out = &p->product.out;
    const bool has_c = output_is_whole(p) ? beta.whole != 0 : beta.real != 0;
    tcmm_scalar one;
    one.whole = output_is_whole(p) ? 1 : __float_as_int(1.0F);
#pragma unroll 1
    for (int term = has_c ? 0 : 1; term < (out->bias.data ? 2 : 1); term++)
        add_term(p, term == 0 ? &out->c : &out->bias, term == 0 ? beta : one, chunk, values);
}

TCMM_DEVICE void activate_as(uint32_t *values, int activation) {
#pragma unroll
    for (int i = 0; i < CHUNK_VALUES; i++)
        values[i] = __float_as_uint(activate(__uint_as_float(values[i]), activation));
}

TCMM_DEVICE void activate_chunk(const tcmm_wgmma_params *p, uint32_t *values) {
    const int activation = p->product.out.activation;
    if (activation == TCMM_NO_ACTIVATION)
        return;
    if (output_is_whole(p)) {
#pragma unroll
        for (int i = 0; i < CHUNK_VALUES; i++)
            values[i] = max((int)values[i], 0);
        return;
    }
    switch (activation) {
    case TCMM_RELU: activate_as(values, TCMM_RELU); break;
    case TCMM_GELU_TANH: activate_as(values, TCMM_GELU_TANH); break;
    case TCMM_GELU_ERF: activate_as(values, TCMM_GELU_ERF); break;
    default: activate_as(values, TCMM_SILU); break;
    }
}

/* For a d whose columns are not adjacent: straight from the registers. */
TCMM_DEVICE void scatter_as(const tcmm_wgmma_params *p, corner chunk, int cols,
                            const uint32_t *values, int dtype) {
    const tcmm_view *d = &p->product.out.d;
    const int bytes = element_bytes(dtype);
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const int row = value_row(chunk, half);
        char *to = (char *)d->data + view_offset(d, chunk.item, row, value_col(chunk, 0)) * bytes;
#pragma unroll
        for (int i = 0; i < ROW_VALUES; i++) {
            const float value = __uint_as_float(values[value_index(half, i)]);
            if (row < (int)p->product.m && value_col(chunk, i) < chunk.col + cols)
                store_bits(to, 0, bytes, encode_real(value, dtype));
            to += d->col_stride * (i % 2 ? 7 : 1) * bytes;
        }
    }
}

TCMM_DEVICE void scatter_chunk(const tcmm_wgmma_params *p, corner chunk, int cols,
                               const uint32_t *values) {
    switch (p->product.out.d.dtype) {
    case TCMM_BF16: scatter_as(p, chunk, cols, values, TCMM_BF16); break;
    case TCMM_F16: scatter_as(p, chunk, cols, values, TCMM_F16); break;
    case TCMM_E4M3: scatter_as(p, chunk, cols, values, TCMM_E4M3); break;
    case TCMM_E5M2: scatter_as(p, chunk, cols, values, TCMM_E5M2); break;
    default: scatter_as(p, chunk, cols, values, TCMM_F32); break;
    }
}

/* The chunk starts `first` columns into the tile, which has `cols` more inside d. */
TCMM_DEVICE void queue_chunk(const tcmm_wgmma_params *p, output_queue *queue, corner chunk,
                             int first, int cols, const uint32_t *values) {
    const int dtype = p->product.out.d.dtype;
    const int bytes = element_bytes(dtype);
    const int box_cols = TCMM_PANEL_BYTES >> bytes / 2;
    const int in_box = first & (box_cols - 1);
    if (in_box == 0)
        wait_for_slots(p->slots - 1);
    const uint32_t slot = current_slot(p, queue);
    switch (dtype) {
    case TCMM_BF16: stage_groups(slot, in_box * 2, values, CHUNK_GROUPS, TCMM_BF16); break;
    case TCMM_F16: stage_groups(slot, in_box * 2, values, CHUNK_GROUPS, TCMM_F16); break;
    case TCMM_E4M3: stage_groups(slot, in_box, values, CHUNK_GROUPS, TCMM_E4M3); break;
    case TCMM_E5M2: stage_groups(slot, in_box, values, CHUNK_GROUPS, TCMM_E5M2); break;
    default: stage_groups(slot, in_box * 4, values, CHUNK_GROUPS, TCMM_F32); break;
    }
    if (in_box + CHUNK_COLS < box_cols && cols > CHUNK_COLS)
        return;
    const corner box = {chunk.item, chunk.row, chunk.col - in_box};
    const int filled = min(in_box + cols, box_cols);
    const bool is_ours = filled == box_cols || box.col + filled == (int)p->product.n;
    if (is_ours && box.col + box_cols <= p->tma_cols)
        send_by_tma(p, queue, box);
    else
        send_by_copy(p, queue, box, filled, bytes);
}

TCMM_DEVICE void store_general(const tcmm_wgmma_params *p, output_queue *queue, corner strip,
                               uint32_t live, const sum_t sums[BANDS][SUMS]) {
    const epilogue_scalars scalars = load_scalars(&p->product.out);
#pragma unroll 1
    for (int index = 0; index < BANDS * CHUNKS; index++) {
        const int band = BANDS > 1 && index >= CHUNKS;
        const int first = (index - band * CHUNKS) * CHUNK_COLS;
        const corner chunk = {strip.item, strip.row + band * TCMM_WGMMA_ROWS, strip.col + first};
        const int cols = min(TILE_N - first, (int)p->product.n - chunk.col);
        if (!(live >> band & 1) || cols <= 0)
            continue;
        uint32_t values[CHUNK_VALUES];
        take_chunk(sums, index, values);
        scale_chunk(p, scalars.alpha, chunk, values);
        add_terms(p, scalars.beta, chunk, values);
        activate_chunk(p, values);
        if (p->product.out.d.col_stride == 1)
            queue_chunk(p, queue, chunk, first, cols, values);
        else
            scatter_chunk(p, chunk, cols, values);
    }
}

/* Starts what the loop above will read of `view` on its way to L1, all at once. */
TCMM_DEVICE void prefetch_strips(const tcmm_wgmma_params *p, const tcmm_view *view, corner strip) {
    if (!view->data || view->col_stride != 1)
        return;
    const int bytes = element_bytes(view->dtype);
    const int rows = view->row_stride == 0 ? 1 : TCMM_WGMMA_WARP_ROWS;
    const int end = min(strip.col + TILE_N, (int)p->product.n);
    const int step = 32 >> bytes / 2; /* one sector */
#pragma unroll 1
    for (int i = 0; i < (view->row_stride == 0 ? 1 : BANDS) * rows; i++) {
        const int row = strip.row + i / TCMM_WGMMA_WARP_ROWS * TCMM_WGMMA_ROWS + i % TCMM_WGMMA_WARP_ROWS;
        const int col = strip.col + lane_index() * step;
        if (row < (int)p->product.m && col < end)
            prefetch_line((const char *)view->data + view_offset(view, strip.item, row, col) * bytes);
    }
}

TCMM_DEVICE void prefetch_terms(const tcmm_wgmma_params *p, corner strip) {
    const tcmm_epilogue *out = &p->product.out;
    prefetch_strips(p, &out->bias, strip);
    prefetch_strips(p, &out->col_scale, strip);
    if (!out->beta_pointer)
        prefetch_strips(p, &out->c, strip);
}

static_assert(BANDS <= 2, "store_general finds a chunk's band by one comparison");
