/* What the drop-in asks the CUDA driver, which the program has loaded by its first product. */
#ifndef TCMM_CUBLAS_GPU_H
#define TCMM_CUBLAS_GPU_H

#include <stdbool.h>

#include "tcmm.h"

typedef struct {
    int ordinal, compute_capability;
} dropin_gpu;

/* The GPU of this thread's context, if it has one. */
bool dropin_current_gpu(dropin_gpu *gpu);

/* Opened on first use and never closed; NULL if tcmm cannot use the GPU. */
tcmm_device *dropin_device_of(dropin_gpu gpu);

/* Also true if the driver cannot tell. Call it only once there is a current GPU. */
bool dropin_is_capturing(void *stream);

#endif
