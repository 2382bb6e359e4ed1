/* Stands in for libcuda.so.1, and sends tcmm's work for a GPU to the CPU. */
#include <cuda.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "cublas/mock.h"

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

mock_state *mock_gpu(void) {
    static _Thread_local mock_state state;
    return &state;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    *device = mock_gpu()->ordinal;
    return *device < 0 ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
    (void)dev;
    const char *major = getenv("MOCK_GPU_MAJOR");
    *pi = 0;
    if (attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
        *pi = major ? (int)strtol(major, NULL, 10) : 9;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus) {
    (void)hStream;
    *captureStatus =
        mock_gpu()->capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

tcmm_status tcmm_device_open(const char *name, tcmm_device **device) {
    snprintf(mock_gpu()->opened, sizeof mock_gpu()->opened, "%s", name);
    return NEXT(tcmm_device_open)(getenv("MOCK_GPU_IDLE") ? "model:h100" : "cpu", device);
}

tcmm_status tcmm_query(tcmm_device *device, const tcmm_op *op, const tcmm_options *options,
                       tcmm_plan_info *plan) {
    const mock_state *state = mock_gpu();
    if (state->best_workspace_bytes == 0)
        return NEXT(tcmm_query)(device, op, options, plan);
    const bool fits =
        !options->workspace || options->workspace_bytes >= state->best_workspace_bytes;
    plan->workspace_bytes = fits ? state->best_workspace_bytes : 0;
    plan->estimated_us = fits ? 1 : state->slowdown_without_best;
    return TCMM_OK;
}

static tcmm_status plan_for_h100(const tcmm_op *op, const tcmm_options *options) {
    tcmm_device *model;
    tcmm_plan_info plan = {.size = sizeof plan};
    tcmm_status status = NEXT(tcmm_device_open)("model:h100", &model);
    if (status == TCMM_OK)
        status = NEXT(tcmm_query)(model, op, options, &plan);
    tcmm_device_close(model);
    return status;
}

tcmm_status tcmm_gemm(tcmm_device *device, const tcmm_op *op, const tcmm_options *options) {
    mock_state *state = mock_gpu();
    state->op = *op;
    state->options = *options;
    if (state->failure != TCMM_OK)
        return state->failure;
    const tcmm_status status = plan_for_h100(op, options);
    if (status != TCMM_OK || getenv("MOCK_GPU_IDLE"))
        return status;
    const tcmm_options one_thread = {.size = sizeof one_thread, .sm_limit = 1};
    return NEXT(tcmm_gemm)(device, op, &one_thread);
}
