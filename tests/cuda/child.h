/* Tests of the GPU back end on the fake driver. The library keeps the driver open and its kernels
 * loaded for good, so each case runs in a child process, where it starts from nothing. */
#ifndef TCMM_TESTS_CUDA_CHILD_H
#define TCMM_TESTS_CUDA_CHILD_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "fake_driver/fake_driver.h"
#include "tcmm.h"

typedef struct {
    const char *gpus; /* as TCMM_FAKE_GPUS */
    void (*body)(void);
} child_case;

/* Runs the child_case in `*state`. It fails if an assertion does, or if a rule was broken. */
void child_test(void **state);

#define CHILD_TEST(gpus, body)                                     \
    {                                                              \
#body " on " gpus, child_test, NULL, NULL, &(child_case) { \
            gpus, body                                             \
        }                                                          \
    }

/* Checks the status, and that the message of a failure holds `words`. */
void assert_status(tcmm_status status, tcmm_status wanted, const char *words);
void assert_ok(tcmm_status status);

/* Checks that the library holds nothing of the driver's. */
void assert_nothing_held(void);

tcmm_device *child_open(const char *name);

/* A row-major product in new device memory. */
tcmm_op child_op(tcmm_device *device, tcmm_dtype in, int64_t m, int64_t n, int64_t k);
void child_free_op(tcmm_device *device, const tcmm_op *op);

tcmm_plan_info child_plan(tcmm_device *device, const tcmm_op *op, const tcmm_options *options);

/* The first of several products for which this holds, so that no case relies on the planner's
 * taste. */
typedef bool child_condition(tcmm_device *device, const tcmm_op *op);
tcmm_op child_op_where(tcmm_device *device, child_condition *holds);

/* One whose best plan packs. */
tcmm_op child_ragged_op(tcmm_device *device);

/* A stream of this context, or of the GPU's primary context. The current context stays. */
CUstream child_stream_in(CUcontext context);
CUstream child_stream_on(CUdevice device);

#endif
