/* Streams, captures, graphs and events. Each launch takes one microsecond. */
#include "fake_driver/state.h"

enum { MAX_STREAMS = 256, MAX_MARKS = 1 << 16 };

/* A graph, an executable graph or an event: each only holds a number of launches. */
typedef struct {
    atomic_bool used;
    int64_t launches;
} mark;

static struct CUstream_st streams[MAX_STREAMS];
static mark marks[MAX_MARKS];
static atomic_int global_captures, blocking_captures;
static _Thread_local int own_captures; /* that are not relaxed */
static _Thread_local CUstreamCaptureMode thread_mode;

bool fake_capture_forbids(void) {
    if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    return own_captures > 0 ||
           (thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL && global_captures > 0);
}

static bool is_default(CUstream stream) {
    return (uintptr_t)stream <= 2;
}

CUresult fake_stream_use(const char *function, CUstream stream, CUstream *resolved) {
    const bool legacy = (uintptr_t)stream <= 1;
    *resolved = is_default(stream) ? NULL : stream;
    if (legacy && blocking_captures > 0)
        return fake_violation(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, function,
                              "the legacy stream during a capture");
    if (*resolved && (!stream->used || stream->context != fake_current()))
        return fake_violation(CUDA_ERROR_INVALID_HANDLE, function,
                              "the stream is destroyed, or not of the current context");
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags) {
    const CUresult result = fake_begin(__func__, FAKE_IN_CONTEXT);
    if (result != CUDA_SUCCESS)
        return result;
    for (CUstream stream = streams; stream < streams + MAX_STREAMS; stream++) {
        if (atomic_exchange(&stream->used, true))
            continue;
        stream->context = fake_current();
        stream->blocking = !(Flags & CU_STREAM_NON_BLOCKING);
        *phStream = stream;
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuStreamDestroy(CUstream hStream) {
    hStream->used = false;
    return fake_begin(__func__, FAKE_STARTED);
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext *pctx) {
    *pctx = is_default(hStream) ? fake_current() : hStream->context;
    return fake_begin(__func__, is_default(hStream) ? FAKE_IN_CONTEXT : FAKE_STARTED);
}

CUresult cuStreamSynchronize(CUstream hStream) {
    CUstream stream = NULL;
    CUresult result = fake_begin(__func__, FAKE_IN_CONTEXT);
    if (result == CUDA_SUCCESS)
        result = fake_stream_use(__func__, hStream, &stream);
    if (result == CUDA_SUCCESS && stream && stream->capturing)
        return fake_violation(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, __func__, "during a capture");
    return result;
}

/* ---- Captures and graphs ---- */

static mark *new_mark(int64_t launches) {
    for (mark *fresh = marks; fresh < marks + MAX_MARKS; fresh++) {
        if (atomic_exchange(&fresh->used, true))
            continue;
        fresh->launches = launches;
        return fresh;
    }
    return NULL;
}

static CUresult drop_mark(const char *function, void *handle) {
    if (!handle || !atomic_exchange(&((mark *)handle)->used, false))
        return fake_violation(CUDA_ERROR_INVALID_HANDLE, function, "no such handle");
    return fake_begin(function, FAKE_STARTED);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    const CUstreamCaptureMode wanted = *mode;
    const CUresult result = fake_begin(__func__, FAKE_STARTED);
    const bool was_relaxed = thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED;
    const bool relaxes = wanted == CU_STREAM_CAPTURE_MODE_RELAXED;
    if (result != CUDA_SUCCESS && relaxes)
        return result;
    fake_add(FAKE_RELAXED_THREADS, (int)relaxes - (int)was_relaxed);
    *mode = thread_mode;
    thread_mode = wanted;
    return result;
}

static void count_capture(CUstream stream, int change) {
    stream->capturing = change > 0;
    if (stream->blocking)
        blocking_captures += change;
    if (stream->mode == CU_STREAM_CAPTURE_MODE_GLOBAL)
        global_captures += change;
    if (stream->mode != CU_STREAM_CAPTURE_MODE_RELAXED)
        own_captures += change;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
    const CUresult result = fake_begin(__func__, FAKE_IN_CONTEXT);
    if (result != CUDA_SUCCESS)
        return result;
    if (is_default(hStream) || hStream->capturing)
        return fake_violation(CUDA_ERROR_ILLEGAL_STATE, __func__, "the stream cannot capture");
    hStream->mode = mode;
    hStream->captured_launches = 0;
    count_capture(hStream, 1);
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph) {
    if (is_default(hStream) || !hStream->capturing)
        return fake_violation(CUDA_ERROR_ILLEGAL_STATE, __func__, "the stream is not capturing");
    count_capture(hStream, -1);
    const CUresult result = fake_begin(__func__, FAKE_STARTED);
    *phGraph = result == CUDA_SUCCESS ? (CUgraph)new_mark(hStream->captured_launches) : NULL;
    return result;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
                                     unsigned long long flags) {
    (void)flags;
    const CUresult result = fake_begin(__func__, FAKE_IN_CONTEXT);
    if (result == CUDA_SUCCESS)
        *phGraphExec = (CUgraphExec)new_mark(((mark *)hGraph)->launches);
    return result;
}

CUresult cuGraphUpload(CUgraphExec hGraphExec, CUstream hStream) {
    (void)hGraphExec;
    const CUresult result = fake_begin(__func__, FAKE_IN_CONTEXT);
    return result != CUDA_SUCCESS ? result : fake_stream_use(__func__, hStream, &hStream);
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
    CUresult result = fake_begin(__func__, FAKE_IN_CONTEXT);
    if (result == CUDA_SUCCESS)
        result = fake_stream_use(__func__, hStream, &hStream);
    if (result == CUDA_SUCCESS && hStream)
        hStream->launches += ((mark *)hGraphExec)->launches;
    return result;
}

CUresult cuGraphDestroy(CUgraph hGraph) {
    return drop_mark(__func__, hGraph);
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
    return drop_mark(__func__, hGraphExec);
}

/* ---- Events ---- */

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags) {
    (void)Flags;
    const CUresult result = fake_begin(__func__, FAKE_IN_CONTEXT);
    if (result == CUDA_SUCCESS)
        *phEvent = (CUevent)new_mark(0);
    return result;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
    CUresult result = fake_begin(__func__, FAKE_IN_CONTEXT);
    if (result == CUDA_SUCCESS)
        result = fake_stream_use(__func__, hStream, &hStream);
    if (result == CUDA_SUCCESS && hStream)
        ((mark *)hEvent)->launches = hStream->launches;
    return result;
}

CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd) {
    *pMilliseconds = (float)(((mark *)hEnd)->launches - ((mark *)hStart)->launches) / 1000;
    return fake_begin(__func__, FAKE_STARTED);
}

CUresult cuEventDestroy(CUevent hEvent) {
    return drop_mark(__func__, hEvent);
}
