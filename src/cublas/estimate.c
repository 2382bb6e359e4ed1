/* Each figure for cuBLAS is near the best that was measured for a kind of kernel, with its best
 * algorithm. Sizes are doubles, so that nothing overflows. */
#include "cublas/estimate.h"

#include <math.h>

#include "core/format.h"

enum { VECTOR_BYTES = 16, SECTOR_BYTES = 32 };

/* The H100 SXM and the H200 have the same chip at the same clock. The H20 and the PCIe cards share
 * only its compute capability. */
bool dropin_estimate_knows(const dropin_gpu *gpu) {
    return gpu->compute_capability == 90 && gpu->sms == 132 && gpu->clock_mhz == 1980 &&
           gpu->memory_gbps > 0;
}

/* ---- The product ---- */

static int64_t narrower_side(const tcmm_op *op) {
    return op->d.rows < op->d.cols ? op->d.rows : op->d.cols;
}

/* The share of d that is computed. */
static double share_of(const tcmm_op *op) {
    return op->triangle == TCMM_WHOLE ? 1 : 0.5;
}

/* A complex multiply-add is four real ones. */
static double multiply_us(const tcmm_op *op, double tera_ops) {
    const double ops = tcmm_type_is_complex(op->a.dtype) ? 8 : 2;
    return ops * share_of(op) * (double)op->batch * (double)op->d.rows * (double)op->d.cols *
           (double)op->a.cols / (1e6 * tera_ops);
}

/* An input's array of pointers may name one matrix throughout, and so counts as one item. */
static double bytes_of(const tcmm_matrix *matrix, int64_t batch) {
    const double items = matrix->batch_stride == 0 ? 1 : (double)batch;
    return items * (double)matrix->rows * (double)matrix->cols *
           (double)tcmm_dtype_bytes(matrix->dtype);
}

/* The drop-in's triangles are rank-k updates, whose b is a. */
static double operand_bytes(const tcmm_op *op) {
    const double output_items = op->d_items ? (double)op->batch : 1;
    return bytes_of(&op->a, op->batch) +
           (op->triangle == TCMM_WHOLE ? bytes_of(&op->b, op->batch) : 0) +
           share_of(op) * output_items * bytes_of(&op->d, op->batch);
}

/* No kernel gets more than this share of the bus. */
static double attainable_gbps(const dropin_gpu *gpu) {
    return 0.92 * gpu->memory_gbps;
}

static double memory_us(double bytes, double gbps) {
    return bytes / (1e3 * gbps);
}

/* The largest power of two, up to a sector, that divides the address of every line. */
static unsigned alignment_of(const tcmm_matrix *matrix, int64_t batch) {
    const bool by_rows = matrix->col_stride == 1;
    const int64_t lines = by_rows ? matrix->rows : matrix->cols;
    const int64_t line_stride = by_rows ? matrix->row_stride : matrix->col_stride;
    const uint64_t strides = (lines > 1 ? line_stride : 0) | (batch > 1 ? matrix->batch_stride : 0);
    const uint64_t bits =
        (uintptr_t)matrix->data | strides * tcmm_dtype_bytes(matrix->dtype) | SECTOR_BYTES;
    return (unsigned)(bits & -bits);
}

/* Either library's wgmma kernels, in TFLOP/s. Halving the element doubles the rate. */
static double wgmma_tera_ops(tcmm_dtype dtype) {
    return 1500.0 / (double)tcmm_dtype_bytes(dtype);
}

/* What a kernel takes beyond its work: to start, and also to fill and drain a deep pipeline. */
static const double start_us = 2, pipelined_us = 4;

/* ---- cuBLAS ---- */

/* Every item of a batch gets a block at least, and the GPU starts about one in a cycle. */
static const double item_us = 0.6e-3;

/* Outside TMA's kernels, for each row of d however short: of one element, and of more. */
static const double vector_row_us = 21e-6, row_us = 42e-6;

/* For each term of a lone dot product, whatever its type. */
static const double dot_term_us = 3e-6;

/* It loads while it multiplies, so the longer of the two counts. */
static double overlapped_kernel_us(const tcmm_op *op, const dropin_gpu *gpu, double tera_ops) {
    return start_us +
           fmax(multiply_us(op, tera_ops), memory_us(operand_bytes(op), attainable_gbps(gpu)));
}

/* A product with a vector has kernels of its own, which can draw all of the bandwidth. */
static double vector_kernel_us(const tcmm_op *op, const dropin_gpu *gpu, bool has_tma) {
    const double dot_us = op->d.rows == op->d.cols ? dot_term_us * (double)op->a.cols : 0;
    const double rows_us = has_tma ? 0 : vector_row_us * (double)op->d.rows;
    return start_us +
           fmax(memory_us(operand_bytes(op), attainable_gbps(gpu)), fmax(dot_us, rows_us));
}

/* The real multiply-adds of whole tiles, however little of them d fills. A triangle saves nothing
 * until its tiles outnumber the SMs. */
static double whole_tiles_us(const tcmm_op *op, const dropin_gpu *gpu, double tera_ops) {
    enum { LEAST_SIDE = 32, TRIANGLE_TILE = 128 * 64 };
    const double least = op->batch > 1 ? 1 : LEAST_SIDE; /* batches have kernels for few rows */
    const double whole =
        (double)op->batch * fmax((double)op->d.rows, least) * fmax((double)op->d.cols, least);
    const double sums = fmax(share_of(op) * whole, fmin(whole, (double)gpu->sms * TRIANGLE_TILE));
    return 2 * sums * (double)op->a.cols / (1e6 * tera_ops);
}

/* Kernels for older GPUs load with the threads that multiply. So the two overlap only in part, and
 * the SMs limit loading before the bus does. A short k never fills their pipeline. */
static double older_kernel_us(const tcmm_op *op, const dropin_gpu *gpu, double tera_ops,
                              double gbps) {
    enum { FILLING_K = 384 };
    if (narrower_side(op) == 1)
        return vector_kernel_us(op, gpu, false);
    const double filled = fmin(1, (double)op->a.cols / FILLING_K);
    const double work_us = hypot(multiply_us(op, tera_ops), memory_us(operand_bytes(op), gbps));
    const double padded_us = fmax(whole_tiles_us(op, gpu, tera_ops), row_us * (double)op->d.rows);
    return start_us + filled * (pipelined_us - start_us) + fmax(work_us, padded_us);
}

/* cuBLAS is slower if the lines of both inputs are aligned only to one element. The rates are for
 * the full clock, as tcmm's estimate is: the power limit takes up to a fifth from both. */
static double fp64_tera_ops(const tcmm_op *op) {
    const size_t element = tcmm_dtype_bytes(op->a.dtype);
    if (alignment_of(&op->a, op->batch) > element || alignment_of(&op->b, op->batch) > element)
        return 61;
    return tcmm_type_is_complex(op->a.dtype) ? 55 : 50;
}

static double cublas_kernel_us(const tcmm_op *op, const dropin_gpu *gpu) {
    const unsigned each = alignment_of(&op->a, op->batch) | alignment_of(&op->b, op->batch) |
                          alignment_of(&op->d, op->batch);
    const unsigned alignment = each & -each;
    const bool aligned = alignment >= VECTOR_BYTES;
    /* wgmma reads 8-bit and TF32 operands only if they are K-major. */
    const int k_major_operands = (op->a.col_stride == 1) + (op->b.row_stride == 1);
    const tcmm_dtype dtype = op->a.dtype;
    if (tcmm_part_type(dtype) == TCMM_F64)
        return overlapped_kernel_us(op, gpu, fp64_tera_ops(op));
    if (dtype == TCMM_C64) /* on CUDA cores, with four multiply-adds to hide each load */
        return overlapped_kernel_us(op, gpu, 54);
    if (dtype == TCMM_F32) /* on CUDA cores */
        return older_kernel_us(op, gpu, 52, 2700);
    if (dtype == TCMM_TF32 && !aligned)
        return older_kernel_us(op, gpu, 125, 2700);
    if (dtype == TCMM_S8 && k_major_operands < 2)
        return older_kernel_us(op, gpu, 140, 1300);
    if (dtype == TCMM_S8 && !aligned)
        return older_kernel_us(op, gpu, 320, 2700);
    /* Under 4 bytes there is no cp.async, and loads pass through registers. */
    if ((dtype == TCMM_F16 || dtype == TCMM_BF16) && !aligned)
        return alignment < 4 ? older_kernel_us(op, gpu, 170, 2400)
                             : older_kernel_us(op, gpu, 260, 2700);
    if (narrower_side(op) == 1)
        return vector_kernel_us(op, gpu, true);
    if (dtype == TCMM_TF32 && k_major_operands == 0)
        return overlapped_kernel_us(op, gpu, 240);
    return overlapped_kernel_us(op, gpu, wgmma_tera_ops(dtype));
}

/* With block scales its kernels are slower, and a few tiles of 128x128 cannot draw the bandwidth.
 * Fitted to lie just under eight products of DeepSeek-V3, with 4 to 4096 rows. */
static double block_scaled_us(const tcmm_op *op, const dropin_gpu *gpu) {
    enum { FEW_TILES = 32 };
    const double tiles =
        ceil((double)op->d.rows / TCMM_SCALE_BLOCK) * ceil((double)op->d.cols / TCMM_SCALE_BLOCK);
    const double gbps = (tiles <= FEW_TILES ? 0.59 : 0.78) * gpu->memory_gbps;
    return 2.3 + fmax(multiply_us(op, 1320), memory_us(operand_bytes(op), gbps));
}

double dropin_cublas_us(const tcmm_op *op, const dropin_gpu *gpu) {
    if (op->scale_block)
        return block_scaled_us(op, gpu);
    return fmax(cublas_kernel_us(op, gpu), start_us + item_us * (double)op->batch);
}

/* ---- tcmm ---- */

/* What TMA cannot read is copied: written, and then read. FP32 and FP64 have kernels that read any
 * layout in place. */
static double packing_bytes(const tcmm_matrix *operand, int64_t batch) {
    const tcmm_dtype part = tcmm_part_type(operand->dtype);
    return part == TCMM_F32 || part == TCMM_F64 || alignment_of(operand, batch) >= VECTOR_BYTES
               ? 0
               : 2 * bytes_of(operand, batch);
}

static double tcmm_tera_ops(tcmm_dtype dtype, tcmm_engine engine) {
    enum { BF16_PRODUCTS_IN_FP32 = 6 };
    if (engine == TCMM_ENGINE_FMA) /* no faster than cuBLAS, where arithmetic is the limit */
        return tcmm_part_type(dtype) == TCMM_F64 ? 30 : 52;
    if (tcmm_part_type(dtype) == TCMM_F64) /* what DMMA sustains with nothing to load */
        return 64;
    if (tcmm_part_type(dtype) == TCMM_F32)
        return wgmma_tera_ops(TCMM_BF16) / BF16_PRODUCTS_IN_FP32;
    return wgmma_tera_ops(dtype);
}

/* The kernels for few rows and for small items have no pipeline, and pack nothing. */
static bool suits_simple_kernels(const tcmm_op *op) {
    enum { FEW_ROWS = 16, SMALL_ITEM = 64 * 64 };
    return !op->scale_block &&
           (narrower_side(op) <= FEW_ROWS ||
            (op->batch > 1 && (double)op->d.rows * (double)op->d.cols <= SMALL_ITEM));
}

double dropin_tcmm_best_case_us(const tcmm_op *op, tcmm_engine engine, const dropin_gpu *gpu) {
    const bool simple = suits_simple_kernels(op);
    const double packed =
        simple ? 0 : packing_bytes(&op->a, op->batch) + packing_bytes(&op->b, op->batch);
    return (simple ? start_us : pipelined_us) +
           fmax(multiply_us(op, tcmm_tera_ops(op->a.dtype, engine)),
                memory_us(operand_bytes(op) + packed, attainable_gbps(gpu)));
}
