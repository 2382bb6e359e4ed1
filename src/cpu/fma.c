/* Each sum is one IEEE chain in order of k. Vectors run across columns, so they change no bits. */
#include "cpu/tile.h"

TCMM_INLINE void multiply_groups(const float *restrict a, const float *restrict b, int64_t depth,
                                 float *restrict sums, int64_t stride) {
    float held[GROUP_ROWS][GROUP_COLS];
    for (int i = 0; i < GROUP_ROWS; i++)
        for (int j = 0; j < GROUP_COLS; j++)
            held[i][j] = sums[i * stride + j];
    for (int64_t l = 0; l < depth; l++)
#pragma GCC unroll 6
        for (int i = 0; i < GROUP_ROWS; i++)
#pragma GCC unroll 4 /* less than all, which would leave no loop to vectorise */
            for (int j = 0; j < GROUP_COLS; j++)
                held[i][j] = fmaf(a[l * GROUP_ROWS + i], b[l * GROUP_COLS + j], held[i][j]);
    for (int i = 0; i < GROUP_ROWS; i++)
        for (int j = 0; j < GROUP_COLS; j++)
            sums[i * stride + j] = held[i][j];
}

TCMM_INLINE void multiply(const tcmm_tile *tile, float *sums) {
    for (int64_t col = 0; col < tile->cols; col += GROUP_COLS)
        for (int64_t row = 0; row < tile->rows; row += GROUP_ROWS)
            multiply_groups(tile->a + row * tile->depth, tile->b + col * tile->depth, tile->depth,
                            sums + row * tile->stride + col, tile->stride);
}

TCMM_WIDE static void multiply_wide(const tcmm_tile *tile, float *sums) {
    multiply(tile, sums);
}

void tcmm_tile_fma(const tcmm_tile *tile, float *sums) {
    if (tcmm_has_wide_vectors())
        multiply_wide(tile, sums);
    else
        multiply(tile, sums);
}
