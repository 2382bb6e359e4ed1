/* Stands in for libcuda.so.1, and sends tcmm's work for a GPU to the CPU. */
#include <cuda.h>
#include <dlfcn.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cublas/mock.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters, readability-inconsistent-declaration-parameter-name)

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

mock_state *mock_gpu(void) {
    static _Thread_local mock_state state;
    return &state;
}

/* ---- The driver ---- */

static char primary_context, own_context;

CUresult cuDeviceGetCount(int *count) {
    *count = 4;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    static const struct {
        const char *name;
        int major, sms, clock_mhz, memory_mhz, bus_bits;
    } models[] = {{"", 9, 132, 1980, 2619, 5120},
                  {"h20", 9, 78, 1980, 2619, 6144},
                  {"h100 pcie", 9, 114, 1755, 1593, 5120},
                  {"a100", 8, 108, 1410, 1593, 5120}};
    const char *name = getenv("MOCK_GPU");
    size_t i = sizeof models / sizeof *models - 1;
    while (i > 0 && !(name && strcmp(name, models[i].name) == 0))
        i--;
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = models[i].major; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = models[i].sms; break;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: *value = 1000 * models[i].clock_mhz; break;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: *value = 1000 * models[i].memory_mhz; break;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: *value = models[i].bus_bits; break;
    default: *value = 0;
    }
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    *device = mock_gpu()->ordinal;
    return *device < 0 ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    *context = (CUcontext)(getenv("MOCK_OWN_CONTEXT") ? &own_context : &primary_context);
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    mock_gpu()->ordinal = 0;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    *flags = 0;
    *active = !getenv("MOCK_OWN_CONTEXT");
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    *context = (CUcontext)&primary_context;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    return CUDA_SUCCESS;
}

// NOLINTNEXTLINE(readability-non-const-parameter)
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    return CUDA_SUCCESS;
}

/* The CPU touches no workspace, so every allocation can have one address. */
CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream stream) {
    static alignas(256) char memory[1];
    *address = (uintptr_t)memory;
    mock_gpu()->allocations += !mock_gpu()->full;
    return mock_gpu()->full ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    mock_gpu()->frees++;
    return CUDA_SUCCESS;
}

/* ---- tcmm ---- */

static _Thread_local int plannings;

int mock_plannings(void) {
    return plannings;
}

int mock_workspace_mib(void) {
    return (int)(mock_gpu()->options.workspace_bytes >> 20);
}

static void count_planning(const tcmm_op *op, const tcmm_options *options) {
    static _Thread_local int64_t last[6];
    const int64_t key[] = {op->d.rows, op->d.cols,           op->a.cols,
                           op->flags,  !!options->workspace, (int64_t)options->workspace_bytes};
    plannings += memcmp(key, last, sizeof key) != 0;
    memcpy(last, key, sizeof key);
}

tcmm_status tcmm_device_open(const char *name, tcmm_device **device) {
    snprintf(mock_gpu()->opened, sizeof mock_gpu()->opened, "%s", name);
    return getenv("MOCK_OLD_DRIVER") ? TCMM_NO_DEVICE : NEXT(tcmm_device_open)("cpu", device);
}

tcmm_status tcmm_query(tcmm_device *device, const tcmm_op *op, const tcmm_options *options,
                       tcmm_plan_info *plan) {
    count_planning(op, options);
    tcmm_device *model;
    tcmm_status status = NEXT(tcmm_device_open)("model:h100", &model);
    if (status == TCMM_OK)
        status = NEXT(tcmm_query)(model, op, options, plan);
    tcmm_device_close(model);
    return status;
}

tcmm_status tcmm_gemm(tcmm_device *device, const tcmm_op *op, const tcmm_options *options) {
    mock_state *state = mock_gpu();
    state->op = *op;
    state->options = *options;
    if (state->failure != TCMM_OK)
        return state->failure;
    tcmm_plan_info plan = {.size = sizeof plan};
    const tcmm_status status = tcmm_query(device, op, options, &plan);
    if (status != TCMM_OK || getenv("MOCK_GPU_IDLE"))
        return status;
    const tcmm_options one_thread = {.size = sizeof one_thread, .sm_limit = 1};
    return NEXT(tcmm_gemm)(device, op, &one_thread);
}

// NOLINTEND(misc-unused-parameters, readability-inconsistent-declaration-parameter-name)
