#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>

#include "prove/mock.h"

atomic_bool mock_capturing;

void mock_require(bool condition, const char *rule) {
    if (!condition) {
        fprintf(stderr, "mock: broken rule: %s\n", rule);
        abort();
    }
}

CUresult cuCtxGetDevice(CUdevice *device) {
    *device = 0;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    mock_require(!mock_capturing, "never wait during a capture");
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus) {
    *captureStatus =
        hStream && mock_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags) {
    *phEvent = malloc(1);
    return Flags == CU_EVENT_DISABLE_TIMING ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuCtxRecordEvent(CUcontext hCtx, CUevent hEvent) {
    return hCtx && hEvent ? cuCtxSynchronize() : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuEventQuery(CUevent hEvent) {
    return hEvent ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuEventDestroy(CUevent hEvent) {
    free(hEvent);
    return CUDA_SUCCESS;
}
