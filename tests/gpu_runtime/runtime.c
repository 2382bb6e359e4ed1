#include "gpu_runtime/runtime.h"

#include <stdlib.h>
#include <string.h>

#include "support/parallel.h"

#define SYMBOL(name) LOADER_SYMBOL(&driver, name)

driver_table driver;

void runtime_check(CUresult result, const char *call) {
    const char *name = NULL;
    if (result == CUDA_SUCCESS)
        return;
    (void)driver.cuGetErrorName(result, &name);
    fail_msg("%s gave %s (%d)", call, name ? name : "an unknown error", result);
}

void runtime_check_status(tcmm_status status, const char *call) {
    if (status != TCMM_OK)
        fail_msg("%s gave status %d: %s", call, status, tcmm_error());
}

static void open_driver(void) {
    const char *missing =
        loader_bind(loader_open_driver(), (loader_symbol[]){RUNTIME_FUNCTIONS(SYMBOL){0}});
    if (missing)
        fail_msg("libcuda.so.1 has no %s", missing);
    CUcontext primary;
    assert_cuda(cuDevicePrimaryCtxRetain(&primary, 0));
    assert_cuda(cuCtxSetCurrent(primary));
}

tcmm_device *runtime_gpu(void) {
    static tcmm_device *gpu;
    if (gpu)
        return gpu;
    /* With the default of 8 hardware queues, a stream could end up behind runtime_hold's kernel. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
    const tcmm_status status = tcmm_device_open("cuda:0", &gpu);
    if (status == TCMM_NO_DEVICE)
        skip();
    runtime_check_status(status, "tcmm_device_open");
    open_driver();
    return gpu;
}

CUstream runtime_stream(void) {
    CUstream stream;
    assert_cuda(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

tcmm_options runtime_options(CUstream stream) {
    return (tcmm_options){.size = sizeof(tcmm_options), .stream = stream};
}

CUgraphExec runtime_end_capture(CUstream stream) {
    CUgraph graph;
    CUgraphExec ready;
    assert_cuda(cuStreamEndCapture(stream, &graph));
    assert_cuda(cuGraphInstantiateWithFlags(&ready, graph, 0));
    assert_cuda(cuGraphDestroy(graph));
    return ready;
}

test_case runtime_deep_case(void) {
    test_case call = case_plain(TCMM_F16, TCMM_F32, 64, 64, 65536);
    call.b.col_major = true;
    return call;
}

test_case runtime_ragged_case(void) {
    return case_plain(TCMM_F16, TCMM_F32, 1535, 1537, 1023);
}

static bool is_of_kind(const tcmm_plan_info *plan, plan_kind kind) {
    if (kind == PLAN_PACKED)
        return plan->packs;
    return kind == PLAN_ANY || (!plan->packs && plan->workspace_bytes > 0);
}

size_t runtime_plans(const tcmm_op *op, plan_kind kind, tcmm_plan_info *plans, size_t capacity) {
    size_t count;
    assert_tcmm(tcmm_query_all(runtime_gpu(), op, NULL, NULL, 0, &count));
    tcmm_plan_info *all = test_allocate(count * sizeof *all);
    all->size = sizeof *all;
    assert_tcmm(tcmm_query_all(runtime_gpu(), op, NULL, all, count, &count));
    size_t matches = 0;
    for (size_t i = 0; i < count; i++)
        if (is_of_kind(&all[i], kind))
            all[matches++] = all[i];
    const size_t taken = matches < capacity ? matches : capacity;
    for (size_t i = 0; i < taken; i++)
        plans[i] = all[i * matches / taken];
    free(all);
    return taken;
}

CUfunction runtime_kernel(const char *ptx, const char *name) {
    CUmodule module;
    CUfunction function;
    assert_cuda(cuModuleLoadData(&module, ptx));
    assert_cuda(cuModuleGetFunction(&function, module, name));
    return function;
}

static const char hold_ptx[] = ".version 7.0\n"
                               ".target sm_75\n"
                               ".address_size 64\n"
                               ".visible .entry hold(.param .u64 flag_address) {\n"
                               "    .reg .u64 flag, now, deadline;\n"
                               "    .reg .u32 released;\n"
                               "    .reg .pred waiting;\n"
                               "    ld.param.u64 flag, [flag_address];\n"
                               "    mov.u64 now, %globaltimer;\n"
                               "    add.u64 deadline, now, 1000000000;\n"
                               "again:\n"
                               "    nanosleep.u32 20000;\n"
                               "    ld.volatile.u32 released, [flag];\n"
                               "    mov.u64 now, %globaltimer;\n"
                               "    setp.eq.u32 waiting, released, 0;\n"
                               "    setp.lt.and.u64 waiting, now, deadline, waiting;\n"
                               "    @waiting bra again;\n"
                               "    ret;\n"
                               "}\n";

static volatile uint32_t *released; /* in pinned memory */

void runtime_hold(CUstream stream, unsigned sms) {
    static CUfunction hold;
    static int shared_bytes; /* all of an SM's, so that no product fits beside the block */
    if (!hold) {
        hold = runtime_kernel(hold_ptx, "hold");
        assert_cuda(
            cuMemHostAlloc((void **)&released, sizeof *released, CU_MEMHOSTALLOC_DEVICEMAP));
        assert_cuda(cuDeviceGetAttribute(&shared_bytes,
                                         CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 0));
        assert_cuda(cuFuncSetAttribute(hold, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                       shared_bytes));
    }
    *released = 0;
    void *arguments[] = {(void *)&released};
    assert_cuda(
        cuLaunchKernel(hold, sms, 1, 1, 1, 1, 1, (unsigned)shared_bytes, stream, arguments, NULL));
}

void runtime_release(void) {
    *released = 1;
}
