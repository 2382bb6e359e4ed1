/* Which context a call runs in. A thread may have none, or one of another GPU. */
#include "core/error.h"
#include "cuda/state.h"

static bool is_default(CUstream stream) {
    return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

static tcmm_status push(const tcmm_gpu *gpu, CUcontext context, tcmm_context_scope *scope) {
    const CUresult result = tcmm_driver.cuCtxPushCurrent(context);
    *scope = (tcmm_context_scope){result == CUDA_SUCCESS, context == gpu->primary};
    return tcmm_driver_check(result, "enter", "the GPU's context");
}

static tcmm_status current_device(CUdevice *device) {
    return tcmm_driver_check(tcmm_driver.cuCtxGetDevice(device), "find", "the context's GPU");
}

static tcmm_status enter_default(const tcmm_gpu *gpu, CUcontext current,
                                 tcmm_context_scope *scope) {
    if (current == gpu->primary)
        return TCMM_OK;
    if (!current)
        return push(gpu, gpu->primary, scope);
    CUdevice device;
    const tcmm_status status = current_device(&device);
    if (status != TCMM_OK)
        return status;
    return device == gpu->device ? TCMM_OK : push(gpu, gpu->primary, scope);
}

static tcmm_status enter_stream(const tcmm_gpu *gpu, CUcontext current, CUstream stream,
                                tcmm_context_scope *scope) {
    CUcontext context;
    tcmm_status status = tcmm_driver_check(tcmm_driver.cuStreamGetCtx(stream, &context), "find",
                                           "the stream's context");
    if (status == TCMM_OK && context != current)
        status = push(gpu, context, scope);
    if (status != TCMM_OK || context == gpu->primary)
        return status;
    CUdevice device;
    status = current_device(&device);
    if (status == TCMM_OK && device != gpu->device)
        status =
            tcmm_fail(TCMM_INVALID_ARGUMENT, "stream belongs to cuda:%d, but the device is cuda:%d",
                      (int)device, (int)gpu->info.ordinal);
    return status == TCMM_OK ? TCMM_OK : tcmm_context_leave(*scope, status);
}

tcmm_status tcmm_context_enter(const tcmm_gpu *gpu, CUstream stream, tcmm_context_scope *scope) {
    *scope = (tcmm_context_scope){0};
    if (tcmm_driver_forked())
        return tcmm_driver_refuse_fork();
    CUcontext current;
    const tcmm_status status =
        tcmm_driver_check(tcmm_driver.cuCtxGetCurrent(&current), "find", "the current context");
    if (status != TCMM_OK)
        return status;
    scope->primary = current == gpu->primary;
    return is_default(stream) ? enter_default(gpu, current, scope)
                              : enter_stream(gpu, current, stream, scope);
}

tcmm_status tcmm_context_enter_primary(const tcmm_gpu *gpu, tcmm_context_scope *scope) {
    return push(gpu, gpu->primary, scope);
}

tcmm_status tcmm_context_leave(tcmm_context_scope scope, tcmm_status status) {
    if (!scope.pushed)
        return status;
    CUcontext popped;
    const CUresult result = tcmm_driver.cuCtxPopCurrent(&popped);
    return status != TCMM_OK ? status : tcmm_driver_check(result, "leave", "the GPU's context");
}
