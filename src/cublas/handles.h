/* The workspace that the user gave to each cuBLAS handle, for which cuBLAS has no getter. */
#ifndef TCMM_CUBLAS_HANDLES_H
#define TCMM_CUBLAS_HANDLES_H

#include "cublas/api.h"

typedef struct {
    void *memory;
    size_t bytes;
} dropin_workspace;

/* Empty if there is none. */
dropin_workspace dropin_workspace_of(cublasHandle_t handle);

#endif
