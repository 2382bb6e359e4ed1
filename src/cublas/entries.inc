/* Included once for each SIZE. Each function serves its product, or passes it on unchanged. */

cublasStatus_t NAME(cublasSgemm_v2)(cublasHandle_t handle, cublasOperation_t transa,
                                    cublasOperation_t transb, SIZE m, SIZE n, SIZE k,
                                    const float *alpha, const float *A, SIZE lda, const float *B,
                                    SIZE ldb, const float *beta, float *C, SIZE ldc) {
    dropin_caller *caller = CALLER;
    const blas_product product = {handle,
                                  transa,
                                  transb,
                                  m,
                                  n,
                                  k,
                                  1,
                                  alpha,
                                  beta,
                                  {A, CUDA_R_32F, lda, 0},
                                  {B, CUDA_R_32F, ldb, 0},
                                  {C, CUDA_R_32F, ldc, 0},
                                  CUBLAS_COMPUTE_32F,
                                  CUBLAS_GEMM_DEFAULT};
    cublasStatus_t status;
    if (blas_serve(caller, ID_OF(NAME(cublasSgemm_v2)), &product, &status))
        return status;
    return REAL(caller, NAME(cublasSgemm_v2))(handle, transa, transb, m, n, k, alpha, A, lda, B,
                                              ldb, beta, C, ldc);
}

cublasStatus_t NAME(cublasHgemm)(cublasHandle_t handle, cublasOperation_t transa,
                                 cublasOperation_t transb, SIZE m, SIZE n, SIZE k,
                                 const void *alpha, const void *A, SIZE lda, const void *B,
                                 SIZE ldb, const void *beta, void *C, SIZE ldc) {
    dropin_caller *caller = CALLER;
    const blas_product product = {handle,
                                  transa,
                                  transb,
                                  m,
                                  n,
                                  k,
                                  1,
                                  alpha,
                                  beta,
                                  {A, CUDA_R_16F, lda, 0},
                                  {B, CUDA_R_16F, ldb, 0},
                                  {C, CUDA_R_16F, ldc, 0},
                                  CUBLAS_COMPUTE_16F,
                                  CUBLAS_GEMM_DEFAULT};
    cublasStatus_t status;
    if (blas_serve(caller, ID_OF(NAME(cublasHgemm)), &product, &status))
        return status;
    return REAL(caller, NAME(cublasHgemm))(handle, transa, transb, m, n, k, alpha, A, lda, B, ldb,
                                           beta, C, ldc);
}

cublasStatus_t NAME(cublasSgemmEx)(cublasHandle_t handle, cublasOperation_t transa,
                                   cublasOperation_t transb, SIZE m, SIZE n, SIZE k,
                                   const float *alpha, const void *A, cudaDataType Atype, SIZE lda,
                                   const void *B, cudaDataType Btype, SIZE ldb, const float *beta,
                                   void *C, cudaDataType Ctype, SIZE ldc) {
    dropin_caller *caller = CALLER;
    const blas_product product = {handle,
                                  transa,
                                  transb,
                                  m,
                                  n,
                                  k,
                                  1,
                                  alpha,
                                  beta,
                                  {A, Atype, lda, 0},
                                  {B, Btype, ldb, 0},
                                  {C, Ctype, ldc, 0},
                                  CUBLAS_COMPUTE_32F,
                                  CUBLAS_GEMM_DEFAULT};
    cublasStatus_t status;
    if (blas_serve(caller, ID_OF(NAME(cublasSgemmEx)), &product, &status))
        return status;
    return REAL(caller, NAME(cublasSgemmEx))(handle, transa, transb, m, n, k, alpha, A, Atype, lda,
                                             B, Btype, ldb, beta, C, Ctype, ldc);
}

cublasStatus_t NAME(cublasGemmEx)(cublasHandle_t handle, cublasOperation_t transa,
                                  cublasOperation_t transb, SIZE m, SIZE n, SIZE k,
                                  const void *alpha, const void *A, cudaDataType Atype, SIZE lda,
                                  const void *B, cudaDataType Btype, SIZE ldb, const void *beta,
                                  void *C, cudaDataType Ctype, SIZE ldc,
                                  cublasComputeType_t computeType, cublasGemmAlgo_t algo) {
    dropin_caller *caller = CALLER;
    const blas_product product = {handle,
                                  transa,
                                  transb,
                                  m,
                                  n,
                                  k,
                                  1,
                                  alpha,
                                  beta,
                                  {A, Atype, lda, 0},
                                  {B, Btype, ldb, 0},
                                  {C, Ctype, ldc, 0},
                                  computeType,
                                  algo};
    cublasStatus_t status;
    if (blas_serve(caller, ID_OF(NAME(cublasGemmEx)), &product, &status))
        return status;
    return REAL(caller, NAME(cublasGemmEx))(handle, transa, transb, m, n, k, alpha, A, Atype, lda,
                                            B, Btype, ldb, beta, C, Ctype, ldc, computeType, algo);
}

cublasStatus_t NAME(cublasSgemmStridedBatched)(cublasHandle_t handle, cublasOperation_t transa,
                                               cublasOperation_t transb, SIZE m, SIZE n, SIZE k,
                                               const float *alpha, const float *A, SIZE lda,
                                               long long strideA, const float *B, SIZE ldb,
                                               long long strideB, const float *beta, float *C,
                                               SIZE ldc, long long strideC, SIZE batchCount) {
    dropin_caller *caller = CALLER;
    const blas_product product = {handle,
                                  transa,
                                  transb,
                                  m,
                                  n,
                                  k,
                                  batchCount,
                                  alpha,
                                  beta,
                                  {A, CUDA_R_32F, lda, strideA},
                                  {B, CUDA_R_32F, ldb, strideB},
                                  {C, CUDA_R_32F, ldc, strideC},
                                  CUBLAS_COMPUTE_32F,
                                  CUBLAS_GEMM_DEFAULT};
    cublasStatus_t status;
    if (blas_serve(caller, ID_OF(NAME(cublasSgemmStridedBatched)), &product, &status))
        return status;
    return REAL(caller, NAME(cublasSgemmStridedBatched))(handle, transa, transb, m, n, k, alpha, A,
                                                         lda, strideA, B, ldb, strideB, beta, C,
                                                         ldc, strideC, batchCount);
}

cublasStatus_t NAME(cublasHgemmStridedBatched)(cublasHandle_t handle, cublasOperation_t transa,
                                               cublasOperation_t transb, SIZE m, SIZE n, SIZE k,
                                               const void *alpha, const void *A, SIZE lda,
                                               long long strideA, const void *B, SIZE ldb,
                                               long long strideB, const void *beta, void *C,
                                               SIZE ldc, long long strideC, SIZE batchCount) {
    dropin_caller *caller = CALLER;
    const blas_product product = {handle,
                                  transa,
                                  transb,
                                  m,
                                  n,
                                  k,
                                  batchCount,
                                  alpha,
                                  beta,
                                  {A, CUDA_R_16F, lda, strideA},
                                  {B, CUDA_R_16F, ldb, strideB},
                                  {C, CUDA_R_16F, ldc, strideC},
                                  CUBLAS_COMPUTE_16F,
                                  CUBLAS_GEMM_DEFAULT};
    cublasStatus_t status;
    if (blas_serve(caller, ID_OF(NAME(cublasHgemmStridedBatched)), &product, &status))
        return status;
    return REAL(caller, NAME(cublasHgemmStridedBatched))(handle, transa, transb, m, n, k, alpha, A,
                                                         lda, strideA, B, ldb, strideB, beta, C,
                                                         ldc, strideC, batchCount);
}

cublasStatus_t NAME(cublasGemmStridedBatchedEx)(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, SIZE m, SIZE n,
    SIZE k, const void *alpha, const void *A, cudaDataType Atype, SIZE lda, long long strideA,
    const void *B, cudaDataType Btype, SIZE ldb, long long strideB, const void *beta, void *C,
    cudaDataType Ctype, SIZE ldc, long long strideC, SIZE batchCount,
    cublasComputeType_t computeType, cublasGemmAlgo_t algo) {
    dropin_caller *caller = CALLER;
    const blas_product product = {handle,
                                  transa,
                                  transb,
                                  m,
                                  n,
                                  k,
                                  batchCount,
                                  alpha,
                                  beta,
                                  {A, Atype, lda, strideA},
                                  {B, Btype, ldb, strideB},
                                  {C, Ctype, ldc, strideC},
                                  computeType,
                                  algo};
    cublasStatus_t status;
    if (blas_serve(caller, ID_OF(NAME(cublasGemmStridedBatchedEx)), &product, &status))
        return status;
    return REAL(caller, NAME(cublasGemmStridedBatchedEx))(
        handle, transa, transb, m, n, k, alpha, A, Atype, lda, strideA, B, Btype, ldb, strideB,
        beta, C, Ctype, ldc, strideC, batchCount, computeType, algo);
}
