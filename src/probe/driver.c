#include "probe/driver.h"

#include <dlfcn.h>
#include <time.h>

#include "core/clock.h"
#include "loader/loader.h"
#include "probe/log.h"

enum { IDLE_SECONDS = 5, POLL_NS = 100000 };

#define NEEDED_FUNCTIONS(X) \
    X(cuCtxGetDevice)       \
    X(cuCtxSynchronize)     \
    X(cuStreamIsCapturing)  \
    X(cuEventCreate)        \
    X(cuEventQuery)         \
    X(cuEventDestroy)

/* Older drivers lack these. */
#define NEWER_FUNCTIONS(X) \
    X(cuCtxRecordEvent)    \
    X(cuFuncGetName)       \
    X(cuKernelGetName)

#define SYMBOL(name) LOADER_SYMBOL(&driver, name)

static struct {
    NEEDED_FUNCTIONS(LOADER_MEMBER)
    NEWER_FUNCTIONS(LOADER_MEMBER)
} driver;

bool probe_open_driver(void) {
    void *library = loader_open_driver();
    if (!library)
        return probe_fail("cannot open the driver: %s", dlerror());
    loader_bind(library, (loader_symbol[]){NEWER_FUNCTIONS(SYMBOL){0}});
    const char *missing = loader_bind(library, (loader_symbol[]){NEEDED_FUNCTIONS(SYMBOL){0}});
    return !missing || probe_fail("the driver is too old: it lacks %s", missing);
}

static bool check(const char *function, CUresult result) {
    return result == CUDA_SUCCESS || probe_fail("%s gave CUDA error %d", function, result);
}

bool probe_current_device(CUdevice *device) {
    return check("cuCtxGetDevice", driver.cuCtxGetDevice(device));
}

bool probe_is_capturing(CUstream stream) {
    CUstreamCaptureStatus status;
    return stream && stream != CU_STREAM_LEGACY &&
           driver.cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

const char *probe_function_name(CUfunction function) {
    const char *name;
    if (driver.cuFuncGetName && driver.cuFuncGetName(&name, function) == CUDA_SUCCESS)
        return name;
    if (driver.cuKernelGetName && driver.cuKernelGetName(&name, (CUkernel)function) == CUDA_SUCCESS)
        return name;
    return NULL;
}

bool probe_synchronize(void) {
    return check("cuCtxSynchronize", driver.cuCtxSynchronize());
}

bool probe_wait_until_idle(CUcontext context) {
    CUevent event;
    if (!driver.cuCtxRecordEvent ||
        driver.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS)
        return probe_synchronize();
    double deadline = tcmm_now() + IDLE_SECONDS;
    CUresult result = driver.cuCtxRecordEvent(context, event);
    if (check("cuCtxRecordEvent", result))
        while ((result = driver.cuEventQuery(event)) == CUDA_ERROR_NOT_READY &&
               tcmm_now() < deadline)
            nanosleep(&(struct timespec){.tv_nsec = POLL_NS}, NULL);
    driver.cuEventDestroy(event);
    if (result == CUDA_ERROR_NOT_READY)
        return probe_fail("the GPU stayed busy for %d s, so its kernels may wait for each other",
                          IDLE_SECONDS);
    return probe_synchronize();
}
