/* The rules name kinds of product, never shapes. Sizes are doubles, so that nothing overflows. */
#include "cublas/policy.h"

enum { MEASURED_COMPUTE_CAPABILITY = 90, VECTOR_BYTES = 16 };

/* With fewer multiplications, either library's time is that of its launches. */
static const double least_volume = 0x1p22;

/* FP32 operands are first split into pieces. That pays when each element is used many times. */
static const double least_fp32_volume = 0x1p28, least_fp32_reuse = 192, least_fp32_depth = 64;

/* So are unaligned ones first copied, and cuBLAS's older kernels keep up with skinny products. */
static const double least_unaligned_reuse = 96;

/* Decoding multiplies a few rows by a large matrix, at the speed of reading it. */
static const double most_decode_rows = 128, least_decode_side = 1024;

static bool is_whole_vectors(int64_t elements, tcmm_dtype dtype) {
    return (uint64_t)elements * tcmm_dtype_bytes(dtype) % VECTOR_BYTES == 0;
}

/* Without this, cuBLAS falls back on kernels for older GPUs. */
static bool is_aligned(const tcmm_matrix *matrix, int64_t batch) {
    const bool by_rows = matrix->col_stride == 1;
    const int64_t lines = by_rows ? matrix->rows : matrix->cols;
    const int64_t line_stride = by_rows ? matrix->row_stride : matrix->col_stride;
    return (uintptr_t)matrix->data % VECTOR_BYTES == 0 &&
           (lines == 1 || is_whole_vectors(line_stride, matrix->dtype)) &&
           (batch == 1 || is_whole_vectors(matrix->batch_stride, matrix->dtype));
}

dropin_reason dropin_policy(const tcmm_op *op, tcmm_engine engine, int compute_capability) {
    const double m = op->d.rows;
    const double n = op->d.cols;
    const double k = op->a.cols;
    const double volume = m * n * k * op->batch;
    const double reuse = m * n / (m + n);
    if (compute_capability != MEASURED_COMPUTE_CAPABILITY)
        return FORWARD_UNMEASURED_GPU;
    if (volume < least_volume)
        return FORWARD_SMALL;
    if (engine == TCMM_ENGINE_FMA)
        return FORWARD_NO_GAIN;
    if (op->a.dtype == TCMM_F32)
        return volume >= least_fp32_volume && reuse >= least_fp32_reuse && k >= least_fp32_depth
                   ? SERVE_FP32
                   : FORWARD_SMALL;
    if (op->a.dtype == TCMM_S8)
        return SERVE_INT8;
    if (!is_aligned(&op->a, op->batch) || !is_aligned(&op->b, op->batch))
        return reuse >= least_unaligned_reuse ? SERVE_UNALIGNED : FORWARD_NO_GAIN;
    if (op->a.dtype == TCMM_TF32)
        return SERVE_TF32;
    if (!is_aligned(&op->d, op->batch))
        return SERVE_UNALIGNED;
    if (op->batch == 1 && (m < n ? m : n) <= most_decode_rows &&
        (m < n ? n : m) >= least_decode_side && k >= least_decode_side)
        return SERVE_MEMORY_BOUND;
    return FORWARD_NO_GAIN;
}
