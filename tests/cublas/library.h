/* cuBLAS's functions as a program sees them, with the drop-in or without. */
#ifndef TCMM_TESTS_CUBLAS_LIBRARY_H
#define TCMM_TESTS_CUBLAS_LIBRARY_H

#include <stdbool.h>

#include "cublas/api.h"
#include "loader/loader.h"

#define LIBRARY_FUNCTIONS(X)            \
    DROPIN_PRODUCTS(X)                  \
    X(cublasCreate_v2)                  \
    X(cublasDestroy_v2)                 \
    X(cublasSetStream_v2)               \
    X(cublasSetWorkspace_v2)            \
    X(cublasSetMathMode)                \
    X(cublasSetPointerMode_v2)          \
    X(cublasSetSmCountTarget)           \
    X(cublasLtMatmulDescCreate)         \
    X(cublasLtMatmulDescSetAttribute)   \
    X(cublasLtMatmulDescDestroy)        \
    X(cublasLtMatrixLayoutCreate)       \
    X(cublasLtMatrixLayoutSetAttribute) \
    X(cublasLtMatrixLayoutDestroy)

typedef struct {
    LIBRARY_FUNCTIONS(LOADER_MEMBER)
} blas_library;

/* Opens a file whose path is relative to the test program's folder. */
void *library_open_beside(const char *path);

/* Fills both tables, given cuBLAS's dlopen handle. Prints why if it cannot. */
bool library_bind(void *cublas, blas_library *real, blas_library *ours);

#endif
