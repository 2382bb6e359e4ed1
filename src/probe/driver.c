#include "probe/driver.h"

#include <dlfcn.h>
#include <time.h>

#include "probe/log.h"

enum { IDLE_SECONDS = 5, POLL_NS = 100000 };

static struct {
    CUresult (*get_device)(CUdevice *);
    CUresult (*synchronize)(void);
    CUresult (*is_capturing)(CUstream, CUstreamCaptureStatus *);
    CUresult (*create_event)(CUevent *, unsigned);
    CUresult (*query_event)(CUevent);
    CUresult (*destroy_event)(CUevent);
    /* Older drivers lack these. */
    CUresult (*record_context)(CUcontext, CUevent);
    CUresult (*function_name)(const char **, CUfunction);
    CUresult (*kernel_name)(const char **, CUkernel);
} driver;

bool probe_open_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return probe_fail("cannot open the driver: %s", dlerror());
    *(void **)&driver.get_device = dlsym(library, "cuCtxGetDevice");
    *(void **)&driver.synchronize = dlsym(library, "cuCtxSynchronize");
    *(void **)&driver.is_capturing = dlsym(library, "cuStreamIsCapturing");
    *(void **)&driver.create_event = dlsym(library, "cuEventCreate");
    *(void **)&driver.query_event = dlsym(library, "cuEventQuery");
    *(void **)&driver.destroy_event = dlsym(library, "cuEventDestroy_v2");
    *(void **)&driver.record_context = dlsym(library, "cuCtxRecordEvent");
    *(void **)&driver.function_name = dlsym(library, "cuFuncGetName");
    *(void **)&driver.kernel_name = dlsym(library, "cuKernelGetName");
    return (driver.get_device && driver.synchronize && driver.is_capturing && driver.create_event &&
            driver.query_event && driver.destroy_event) ||
           probe_fail("the driver is too old");
}

static bool check(const char *function, CUresult result) {
    return result == CUDA_SUCCESS || probe_fail("%s gave CUDA error %d", function, result);
}

bool probe_current_device(CUdevice *device) {
    return check("cuCtxGetDevice", driver.get_device(device));
}

bool probe_is_capturing(CUstream stream) {
    CUstreamCaptureStatus status;
    return stream && stream != CU_STREAM_LEGACY &&
           driver.is_capturing(stream, &status) == CUDA_SUCCESS &&
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

const char *probe_function_name(CUfunction function) {
    const char *name;
    if (driver.function_name && driver.function_name(&name, function) == CUDA_SUCCESS)
        return name;
    if (driver.kernel_name && driver.kernel_name(&name, (CUkernel)function) == CUDA_SUCCESS)
        return name;
    return NULL;
}

bool probe_synchronize(void) {
    return check("cuCtxSynchronize", driver.synchronize());
}

bool probe_wait_until_idle(CUcontext context) {
    CUevent event;
    if (!driver.record_context ||
        driver.create_event(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS)
        return probe_synchronize();
    double deadline = probe_now() + IDLE_SECONDS;
    CUresult result = driver.record_context(context, event);
    if (check("cuCtxRecordEvent", result))
        while ((result = driver.query_event(event)) == CUDA_ERROR_NOT_READY &&
               probe_now() < deadline)
            nanosleep(&(struct timespec){.tv_nsec = POLL_NS}, NULL);
    driver.destroy_event(event);
    if (result == CUDA_ERROR_NOT_READY)
        return probe_fail("the GPU stayed busy for %d s, so its kernels may wait for each other",
                          IDLE_SECONDS);
    return probe_synchronize();
}
