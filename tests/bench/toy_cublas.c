/* cuBLAS and cuBLASLt for the toy GPU: column-major, as the real ones are. cublasGemmEx takes 33
 * us, and the heuristics 60, 30 and 31; a fourth is refused. FP8 needs cuBLASLt and the TN layout.
 */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "bench/toy_gpu.h"

#pragma GCC visibility push(default)
#include <cublasLt.h>
#pragma GCC visibility pop

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters, readability-inconsistent-declaration-parameter-name)

typedef struct {
    cudaDataType type;
    int64_t rows, cols, ld, stride;
    int32_t batch;
} layout;

typedef struct {
    cublasComputeType_t compute;
    cublasOperation_t a, b;
} product;

static const double gemm_ex_us = 33;
static const double heuristic_us[] = {60, 30, 31, 0};

static tcmm_matrix matrix(const void *data, const layout *of, cublasOperation_t operation,
                          bool tf32) {
    static const tcmm_dtype types[] = {
        [CUDA_R_16F] = TCMM_F16,     [CUDA_R_16BF] = TCMM_BF16, [CUDA_R_32F] = TCMM_F32,
        [CUDA_R_8I] = TCMM_S8,       [CUDA_R_32I] = TCMM_S32,   [CUDA_R_8F_E4M3] = TCMM_E4M3,
        [CUDA_R_8F_E5M2] = TCMM_E5M2};
    tcmm_matrix stored =
        tcmm_col_major(data, tf32 ? TCMM_TF32 : types[of->type], of->rows, of->cols);
    stored.col_stride = of->ld;
    stored.batch_stride = of->stride;
    return operation == CUBLAS_OP_N ? stored : tcmm_transpose(stored);
}

static cublasStatus_t multiply(const product *how, const void *alpha, const void *a,
                               const layout *a_layout, const void *b, const layout *b_layout,
                               void *d, const layout *d_layout, double us) {
    if (a_layout->ld < a_layout->rows || b_layout->ld < b_layout->rows)
        return CUBLAS_STATUS_INVALID_VALUE;
    const bool tf32 = how->compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    tcmm_op op = tcmm_matmul(matrix(a, a_layout, how->a, tf32), matrix(b, b_layout, how->b, tf32),
                             matrix(d, d_layout, CUBLAS_OP_N, false));
    op.batch = d_layout->batch;
    op.alpha = how->compute == CUBLAS_COMPUTE_32I ? (double)*(const int32_t *)alpha
                                                  : *(const float *)alpha;
    return toy_multiply(&op, us) == TCMM_OK ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) {
    *handle = malloc(1);
    return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
    return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void *workspace, size_t bytes) {
    return CUBLAS_STATUS_SUCCESS;
}
const char *cublasLtGetStatusName(cublasStatus_t status) {
    return "a toy's refusal";
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t op_a,
                                          cublasOperation_t op_b, int m, int n, int k,
                                          const void *alpha, const void *a, cudaDataType a_type,
                                          int lda, long long a_stride, const void *b,
                                          cudaDataType b_type, int ldb, long long b_stride,
                                          const void *beta, void *c, cudaDataType c_type, int ldc,
                                          long long c_stride, int batch,
                                          cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
    if (a_type == CUDA_R_8F_E4M3)
        return CUBLAS_STATUS_INVALID_VALUE;
    const layout a_layout = {a_type, op_a ? k : m, op_a ? m : k, lda, a_stride, batch};
    const layout b_layout = {b_type, op_b ? n : k, op_b ? k : n, ldb, b_stride, batch};
    const layout c_layout = {c_type, m, n, ldc, c_stride, batch};
    return multiply(&(product){compute, op_a, op_b}, alpha, a, &a_layout, b, &b_layout, c,
                    &c_layout, gemm_ex_us);
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                            int m, int n, int k, const void *alpha, const void *a,
                            cudaDataType a_type, int lda, const void *b, cudaDataType b_type,
                            int ldb, const void *beta, void *c, cudaDataType c_type, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
    return cublasGemmStridedBatchedEx(handle, op_a, op_b, m, n, k, alpha, a, a_type, lda, 0, b,
                                      b_type, ldb, 0, beta, c, c_type, ldc, 0, 1, compute,
                                      algorithm);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *desc, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
    product *made = calloc(1, sizeof *made);
    made->compute = compute;
    *desc = (cublasLtMatmulDesc_t)made;
    return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t desc) {
    free(desc);
    return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t desc,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t bytes) {
    product *how = (product *)desc;
    memcpy(attribute == CUBLASLT_MATMUL_DESC_TRANSA ? &how->a : &how->b, value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *result, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t ld) {
    layout *made = malloc(sizeof *made);
    *made = (layout){type, (int64_t)rows, (int64_t)cols, ld, 0, 1};
    *result = (cublasLtMatrixLayout_t)made;
    return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t made) {
    free(made);
    return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t made,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void *value, size_t bytes) {
    layout *of = (layout *)made;
    memcpy(attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT ? (void *)&of->batch : &of->stride,
           value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference) {
    *preference = calloc(1, sizeof **preference);
    return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
    free(preference);
    return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void *value, size_t bytes) {
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t desc,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int *found) {
    const product *how = (const product *)desc;
    if (((const layout *)a)->type == CUDA_R_8F_E4M3 &&
        (how->a != CUBLAS_OP_T || how->b != CUBLAS_OP_N))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    *found = sizeof heuristic_us / sizeof *heuristic_us;
    for (int i = 0; i < *found; i++)
        results[i].algo.data[0] = (uint64_t)i;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t desc, const void *alpha,
                              const void *a, cublasLtMatrixLayout_t a_layout, const void *b,
                              cublasLtMatrixLayout_t b_layout, const void *beta, const void *c,
                              cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t *algorithm, void *workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
    const double us = heuristic_us[algorithm->data[0]];
    if (us == 0)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    return multiply((const product *)desc, alpha, a, (const layout *)a_layout, b,
                    (const layout *)b_layout, d, (const layout *)d_layout, us);
}

// NOLINTEND(misc-unused-parameters, readability-inconsistent-declaration-parameter-name)
