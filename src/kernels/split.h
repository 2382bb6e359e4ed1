/* FP32 values as sums of 16-bit planes, which Tensor Cores can multiply. Valid as C and as CUDA.
 *
 * f32:     x = hi + mid + lo exactly, in bf16. Where that cannot hold, every plane is NaN, and the
 *          product's epilogue recomputes the outputs that the NaN reaches.
 * f32fast: x * 2^-e is close to hi + lo, in f16, with one e for each row. Both planes are NaN where
 *          x is not finite. */
#ifndef TCMM_KERNELS_SPLIT_H
#define TCMM_KERNELS_SPLIT_H

enum {
    TCMM_F32_PLANES = 3,
    TCMM_F32FAST_PLANES = 2,
    TCMM_PLANE_VALUES = 64, /* in one 128-byte panel */

    /* f32 splits zeros, and magnitudes in [2^lowest, 2^limit). Below, lo could be subnormal; above,
     * hi could round to infinity. */
    TCMM_F32_LOWEST_EXPONENT = -103,
    TCMM_F32_LIMIT_EXPONENT = 127,

    /* f32fast scales a row's largest finite magnitude into [2^this, 2^(this + 1)). */
    TCMM_F32FAST_TOP_EXPONENT = 14
};

#endif
