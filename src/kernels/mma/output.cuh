/* From the warps' sums to d, or to the workspace. The sums pass through shared memory, in lines
 * that run the way that d's do, so that the loops over them are short and their stores coalesce. */
#pragma once

#include "kernels/epilogue.cuh"
#include "kernels/mma/job.cuh"
#include "kernels/mma/warp.cuh"

typedef struct {
    uint32_t *sums;
    bool by_column;    /* a line is a column of the tile, not a row */
    int lines, length; /* how much lies inside d */
} sum_tile;

TCMM_DEVICE uint32_t pitch_of(bool by_column) {
    return by_column ? TILE_M : TILE_N;
}

/* The swizzle spreads both four adjacent lines, and four alternate ones, over all banks. */
TCMM_DEVICE uint32_t *sum_at(uint32_t *sums, bool by_column, uint32_t line, uint32_t place) {
    return sums + line * pitch_of(by_column) + (place ^ (line ^ line / 4 % 2) % 4 * 8);
}

TCMM_DEVICE void share_sums(uint32_t *to, const warp_sums *sums, const tcmm_product *product,
                            bool by_column) {
    const uint32_t lane_row = warp_first_row() + threadIdx.x % 32 / 4;
    const uint32_t lane_col = warp_first_col() + threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < 2 * A_FRAGMENTS; i++) {
#pragma unroll
        for (int j = 0; j < 2 * B_FRAGMENTS; j++) {
            const uint32_t *pair = sums->at[i / 2][j] + i % 2 * 2;
            const uint32_t left = INPUT == TCMM_INPUT_FP8 ? rescale_fp8(pair[0], product) : pair[0];
            const uint32_t right =
                INPUT == TCMM_INPUT_FP8 ? rescale_fp8(pair[1], product) : pair[1];
            /* The swizzle repeats every 8 lines and 32 places, so few addresses are computed. */
            const uint32_t row = lane_row + i % 4 * 8;
            const uint32_t col = lane_col + j % 4 * 8;
            if (by_column) {
                const int step = j * 8 * TILE_M + i / 4 * 32;
                sum_at(to, true, lane_col, row)[step] = left;
                sum_at(to, true, lane_col + 1, row)[step] = right;
            } else {
                const int step = i * 8 * TILE_N + j / 4 * 32;
                *(uint2 *)(sum_at(to, false, lane_row, col) + step) = make_uint2(left, right);
            }
        }
    }
}

TCMM_DEVICE void store_partial(const sum_tile *tile, uint32_t *to) {
    const int place = threadIdx.x * 4 % TILE_N;
    if (place >= tile->length)
        return;
#pragma unroll 1
    for (int line = threadIdx.x * 4 / TILE_N; line < tile->lines; line += THREADS * 4 / TILE_N)
        *(uint4 *)(to + line * TILE_N + place) = *(uint4 *)sum_at(tile->sums, false, line, place);
}

/* Whether d is only the sums times alpha, and its lines in this tile are aligned groups of four. */
TCMM_DEVICE bool is_plain(const tcmm_epilogue *out, epilogue_scalars scalars,
                          const sum_tile *tile) {
    const tcmm_view *d = &out->d;
    const int bytes = element_bytes(d->dtype);
    const int64_t along = tile->by_column ? d->row_stride : d->col_stride;
    const int64_t across = tile->by_column ? d->col_stride : d->row_stride;
    return scalars.alpha.real != 0 && scalars.beta.whole == 0 && !out->bias.data &&
           !out->row_scale.data && !out->col_scale.data && out->activation == TCMM_NO_ACTIVATION &&
           bytes > 1 && along == 1 && ((across | d->batch_stride | tile->length) & 3) == 0 &&
           ((uintptr_t)d->data & (4 * bytes - 1)) == 0;
}

TCMM_DEVICE float times_alpha(uint32_t sum, tcmm_scalar alpha) {
    return (INPUT == TCMM_INPUT_S8 ? __int2float_rn((int32_t)sum) : __uint_as_float(sum)) *
           alpha.real;
}

TCMM_DEVICE void store_four(void *to, int dtype, uint4 sums, tcmm_scalar alpha) {
    const float4 x = make_float4(times_alpha(sums.x, alpha), times_alpha(sums.y, alpha),
                                 times_alpha(sums.z, alpha), times_alpha(sums.w, alpha));
    if (INPUT == TCMM_INPUT_S8 && dtype == TCMM_S32)
        *(uint4 *)to = make_uint4(sums.x * alpha.whole, sums.y * alpha.whole, sums.z * alpha.whole,
                                  sums.w * alpha.whole);
    else if (dtype == TCMM_F16)
        *(uint2 *)to = make_uint2(f32_to_f16x2(x.x, x.y), f32_to_f16x2(x.z, x.w));
    else if (dtype == TCMM_BF16)
        *(uint2 *)to = make_uint2(f32_to_bf16x2(x.x, x.y), f32_to_bf16x2(x.z, x.w));
    else
        *(float4 *)to = x;
}

TCMM_DEVICE void store_plain(const sum_tile *tile, const tcmm_view *d, tcmm_scalar alpha,
                             const mma_job *job) {
    const int pitch = pitch_of(tile->by_column);
    const int place = threadIdx.x * 4 % pitch;
    if (place >= tile->length)
        return;
    const int bytes = element_bytes(d->dtype);
    const int64_t line_bytes = (tile->by_column ? d->col_stride : d->row_stride) * bytes;
    uint8_t *first =
        (uint8_t *)d->data +
        (view_offset(d, job->tile.item, first_row(job), first_col(job)) + place) * bytes;
#pragma unroll 1
    for (int line = threadIdx.x * 4 / pitch; line < tile->lines; line += THREADS * 4 / pitch)
        store_four(first + line * line_bytes, d->dtype,
                   *(uint4 *)sum_at(tile->sums, tile->by_column, line, place), alpha);
}

TCMM_DEVICE void store_any(const sum_tile *tile, const tcmm_epilogue *out, epilogue_scalars scalars,
                           const mma_job *job) {
    const int pitch = pitch_of(tile->by_column);
    const int place = threadIdx.x % pitch;
    if (place >= tile->length)
        return;
#pragma unroll 1
    for (int line = threadIdx.x / pitch; line < tile->lines; line += THREADS / pitch) {
        const int64_t row = first_row(job) + (tile->by_column ? place : line);
        const int64_t col = first_col(job) + (tile->by_column ? line : place);
        const uint32_t sum = *sum_at(tile->sums, tile->by_column, line, place);
        store_bits(
            out->d.data, view_offset(&out->d, job->tile.item, row, col),
            element_bytes(out->d.dtype),
            finish_element(out, scalars, sum, INPUT == TCMM_INPUT_S8, job->tile.item, row, col));
    }
}

TCMM_DEVICE void store_tile(const warp_sums *sums, const tcmm_product *product, const mma_job *job,
                            uint32_t *partial_sums, uint32_t *shared) {
    static_assert(THREADS % TILE_M == 0 && THREADS % TILE_N == 0, "a thread keeps its place");
    const tcmm_epilogue *out = &product->out;
    const bool by_column = !partial_sums && out->d.row_stride == 1;
    const sum_tile tile = {shared, by_column, by_column ? job->cols : job->rows,
                           by_column ? job->rows : job->cols};
    if (by_column)
        share_sums(shared, sums, product, true);
    else
        share_sums(shared, sums, product, false);
    __syncthreads(); /* every warp's sums are written before any is read */

    const epilogue_scalars scalars = load_scalars(out);
    if (partial_sums)
        store_partial(&tile, partial_sums);
    else if (is_plain(out, scalars, &tile))
        store_plain(&tile, &out->d, scalars.alpha, job);
    else
        store_any(&tile, out, scalars, job);
}
