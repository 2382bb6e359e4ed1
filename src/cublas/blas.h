/* The products of cuBLAS's classic interface, in their most general form. */
#ifndef TCMM_CUBLAS_BLAS_H
#define TCMM_CUBLAS_BLAS_H

#include "cublas/real.h"

typedef struct {
    const void *data;
    cudaDataType type;
    int64_t ld, batch_stride;
} blas_matrix;

typedef struct {
    cublasHandle_t handle;
    cublasOperation_t transa, transb;
    int64_t m, n, k, batch;
    const void *alpha, *beta;
    blas_matrix a, b, c;
    cublasComputeType_t compute;
    cublasGemmAlgo_t algo;
} blas_product;

/* As dropin_serve. */
bool blas_serve(dropin_caller *caller, dropin_function function, const blas_product *product,
                cublasStatus_t *status);

#endif
