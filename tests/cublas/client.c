/* A plug-in that is linked to one cuBLAS, as a Python extension is. Its addresses are made up. */
#include "cublas/api.h"

int client_multiply(int in, int out, int compute, int m, int n, int k);

/* D = A^T B, all packed. */
int client_multiply(int in, int out, int compute, int m, int n, int k) {
    const int32_t alpha = 1 << 30; /* 2, as a float */
    const int32_t beta = 0;
    cublasHandle_t handle;
    cublasCreate(&handle);
    const cublasStatus_t status =
        cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, m, n, k, &alpha, (void *)(1UL << 40), in, k,
                     (void *)(2UL << 40), in, k, &beta, (void *)(3UL << 40), out, m, compute,
                     CUBLAS_GEMM_DEFAULT);
    cublasDestroy(handle);
    return status;
}
