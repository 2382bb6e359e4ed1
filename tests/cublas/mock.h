/* A GPU whose memory is the host's, and a cuBLAS that computes nothing.
 *
 * MOCK_GPU_MAJOR   the first figure of the compute capability; 9 by default
 * MOCK_GPU_IDLE    if set, tcmm_gemm only plans, so that any size and address will do */
#ifndef TCMM_TESTS_CUBLAS_MOCK_H
#define TCMM_TESTS_CUBLAS_MOCK_H

#include <stdbool.h>

#include "tcmm.h"

/* A product of the mock cuBLAS returns this plus its major version. */
enum { MOCK_STATUS = 1000 };

typedef struct {
    /* Set by the test. */
    int ordinal; /* of the current context's GPU; -1 for no context */
    bool capturing;
    tcmm_status failure;          /* what tcmm_gemm returns instead of running */
    size_t best_workspace_bytes;  /* if not 0, what the best plan needs */
    double slowdown_without_best; /* and how much longer the next takes */
    /* Set by tcmm_device_open and tcmm_gemm. */
    char opened[24];
    tcmm_op op;
    tcmm_options options;
} mock_state;

/* This thread's. */
mock_state *mock_gpu(void);

#endif
