/* Rough times on an H100 SXM or an H200, from a product's operations, bytes and alignment. */
#ifndef TCMM_CUBLAS_ESTIMATE_H
#define TCMM_CUBLAS_ESTIMATE_H

#include "cublas/gpu.h"

bool dropin_estimate_knows(const dropin_gpu *gpu);

/* Errs on the short side, since what cuBLAS runs faster must not be served. */
double dropin_cublas_us(const tcmm_op *op, const dropin_gpu *gpu);

/* About the least that tcmm's plans take if held to `engine`, found without planning. */
double dropin_tcmm_best_case_us(const tcmm_op *op, tcmm_engine engine, const dropin_gpu *gpu);

#endif
