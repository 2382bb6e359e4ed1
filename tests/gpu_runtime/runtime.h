/* What the tests of streams, graphs, threads and memory share: a GPU, and the driver beside it. */
#ifndef TCMM_TESTS_GPU_RUNTIME_H
#define TCMM_TESTS_GPU_RUNTIME_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <cuda.h>

#include "loader/loader.h"
#include "support/case.h"

#define RUNTIME_FUNCTIONS(X)       \
    X(cuGetErrorName)              \
    X(cuDeviceGetAttribute)        \
    X(cuDevicePrimaryCtxRetain)    \
    X(cuCtxSetCurrent)             \
    X(cuCtxGetCurrent)             \
    X(cuStreamCreate)              \
    X(cuStreamDestroy)             \
    X(cuStreamSynchronize)         \
    X(cuStreamBeginCapture)        \
    X(cuStreamEndCapture)          \
    X(cuGraphInstantiateWithFlags) \
    X(cuGraphLaunch)               \
    X(cuGraphDestroy)              \
    X(cuGraphExecDestroy)          \
    X(cuMemGetInfo)                \
    X(cuMemcpyAsync)               \
    X(cuMemsetD8Async)             \
    X(cuMemAllocManaged)           \
    X(cuMemFree)                   \
    X(cuMemHostAlloc)              \
    X(cuMemFreeHost)               \
    X(cuMemAllocAsync)             \
    X(cuMemFreeAsync)              \
    X(cuModuleLoadData)            \
    X(cuModuleGetFunction)         \
    X(cuFuncSetAttribute)          \
    X(cuLaunchKernel)              \
    X(cuDeviceGetDevResource)      \
    X(cuDevSmResourceSplitByCount) \
    X(cuDevResourceGenerateDesc)   \
    X(cuGreenCtxCreate)            \
    X(cuGreenCtxStreamCreate)      \
    X(cuGreenCtxDestroy)

typedef struct {
    RUNTIME_FUNCTIONS(LOADER_MEMBER)
} driver_table;

extern driver_table driver;

/* The first GPU, with its primary context current on this thread. Skips the case without one. */
tcmm_device *runtime_gpu(void);

void runtime_check(CUresult result, const char *call);
void runtime_check_status(tcmm_status status, const char *call);
#define assert_cuda(call) runtime_check(driver.call, #call)
#define assert_tcmm(call) runtime_check_status(call, #call)

static inline CUdeviceptr address_of(const void *pointer) {
    return (uintptr_t)pointer;
}

CUstream runtime_stream(void);
tcmm_options runtime_options(CUstream stream);

/* Ends the stream's capture, and makes the graph ready to launch. */
CUgraphExec runtime_end_capture(CUstream stream);

/* Products whose best plans use workspace: one splits k, and one packs its operands. */
test_case runtime_deep_case(void);
test_case runtime_ragged_case(void);

typedef enum { PLAN_ANY, PLAN_PACKED, PLAN_SPLIT /* of k, through the workspace */ } plan_kind;

/* Up to `capacity` plans of this kind, spread from the best one on. Returns how many. */
size_t runtime_plans(const tcmm_op *op, plan_kind kind, tcmm_plan_info *plans, size_t capacity);

/* Enqueues a kernel that keeps `sms` SMs to itself until runtime_release, or for at most a second.
 */
void runtime_hold(CUstream stream, unsigned sms);
void runtime_release(void);

/* Loads a kernel from PTX text. */
CUfunction runtime_kernel(const char *ptx, const char *name);

#endif
