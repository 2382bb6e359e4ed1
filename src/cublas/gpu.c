#include "cublas/gpu.h"

#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

enum { MAX_GPUS = 64 };

static struct {
    __typeof__(cuCtxGetDevice) *context_device;
    __typeof__(cuDeviceGetAttribute) *device_attribute;
    __typeof__(cuStreamIsCapturing) *is_capturing;
} driver;

static struct {
    _Atomic(tcmm_device *) device;
    atomic_int compute_capability;
    atomic_bool unusable;
} gpus[MAX_GPUS];

static void find_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return;
    driver.context_device = dlsym(library, "cuCtxGetDevice");
    driver.device_attribute = dlsym(library, "cuDeviceGetAttribute");
    driver.is_capturing = dlsym(library, "cuStreamIsCapturing");
}

static int attribute_of(CUdevice device, CUdevice_attribute attribute) {
    int value = 0;
    return driver.device_attribute(&value, attribute, device) == CUDA_SUCCESS ? value : 0;
}

bool dropin_current_gpu(dropin_gpu *gpu) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_driver);
    CUdevice device;
    if (!driver.context_device || !driver.device_attribute || !driver.is_capturing ||
        driver.context_device(&device) != CUDA_SUCCESS || device < 0 || device >= MAX_GPUS)
        return false;
    *gpu = (dropin_gpu){device, atomic_load(&gpus[device].compute_capability)};
    if (gpu->compute_capability == 0) {
        gpu->compute_capability =
            10 * attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
            attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
        atomic_store(&gpus[device].compute_capability, gpu->compute_capability);
    }
    return true;
}

tcmm_device *dropin_device_of(dropin_gpu gpu) {
    tcmm_device *device = atomic_load(&gpus[gpu.ordinal].device);
    if (device || atomic_load(&gpus[gpu.ordinal].unusable))
        return device;
    char name[24];
    snprintf(name, sizeof name, "cuda:%d", gpu.ordinal);
    tcmm_device *opened;
    const tcmm_status status = tcmm_device_open(name, &opened);
    if (status != TCMM_OK) {
        atomic_store(&gpus[gpu.ordinal].unusable,
                     status == TCMM_NO_DEVICE || status == TCMM_UNSUPPORTED);
        return NULL;
    }
    if (atomic_compare_exchange_strong(&gpus[gpu.ordinal].device, &device, opened))
        return opened;
    tcmm_device_close(opened); /* another thread was first */
    return device;
}

bool dropin_is_capturing(void *stream) {
    CUstreamCaptureStatus status;
    return driver.is_capturing(stream, &status) != CUDA_SUCCESS ||
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}
