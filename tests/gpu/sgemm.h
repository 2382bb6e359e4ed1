/* cuBLAS's FP32 product, opened at run time, as the standard of accuracy. */
#ifndef TCMM_GPU_SGEMM_H
#define TCMM_GPU_SGEMM_H

#include "support/case.h"

/* False, after printing why, if there is no cuBLAS. */
bool sgemm_open(void);
void sgemm_close(void);

/* As case_execute, for a plain f32 case whose b alone is column-major. */
bool sgemm_execute(case_run *run);

#endif
