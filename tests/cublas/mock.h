/* A GPU whose memory is the host's, and a cuBLAS that computes nothing.
 *
 * MOCK_GPU           "h20", "h100 pcie" or "a100"; an H100 by default
 * MOCK_GPU_IDLE      if set, tcmm_gemm only plans, so that any size and address will do
 * MOCK_OLD_DRIVER    if set, tcmm cannot open the GPU
 * MOCK_OWN_CONTEXT   if set, the program uses a context of its own, and there is no primary one */
#ifndef TCMM_TESTS_CUBLAS_MOCK_H
#define TCMM_TESTS_CUBLAS_MOCK_H

#include <stdbool.h>

#include "tcmm.h"

/* A product of the mock cuBLAS returns this plus its major version. */
enum { MOCK_STATUS = 1000 };

/* The mock cuBLAS exports a function of this type, "mock_arguments". It gives the low 32 bits of
 * each argument of this thread's last product, and nonsense past the last. */
typedef const uint32_t *mock_arguments_function(void);

typedef struct {
    /* Set by the test. */
    int ordinal;         /* of the current context's GPU; -1 for no context */
    bool full;           /* no memory can be allocated */
    tcmm_status failure; /* what tcmm_gemm returns instead of running */
    /* Set by the mock. */
    int allocations, frees;
    char opened[24];
    tcmm_op op;
    tcmm_options options;
} mock_state;

/* This thread's. */
mock_state *mock_gpu(void);

/* How often this thread has made tcmm plan: its calls with other options or sizes than the last. */
int mock_plannings(void);

/* What the thread's last tcmm_gemm was given. */
int mock_workspace_mib(void);

#endif
