/* Which memory, and which process, the real driver lets a product use. */
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gpu_runtime/runtime.h"

static void open_run(case_run *run) {
    const test_case call = case_plain(TCMM_F16, TCMM_F32, 128, 96, 64);
    assert_true(case_open(run, runtime_gpu(), &call));
}

static void host_memory_is_refused(void **state) {
    (void)state;
    case_run run;
    open_run(&run);
    int reaches_host;
    assert_cuda(cuDeviceGetAttribute(
        &reaches_host, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES, 0));
    const float on_stack = 1;
    tcmm_op ops[] = {run.op, run.op};
    const char *const fields[] = {"a.data", "alpha_pointer"};
    ops[0].a = run.host.a;
    ops[1].alpha_pointer = &on_stack;
    for (int i = 0; i < 2; i++) {
        assert_int_equal(tcmm_gemm(run.device, &ops[i], NULL),
                         reaches_host ? TCMM_OK : TCMM_INVALID_ARGUMENT);
        assert_true(reaches_host || strstr(tcmm_error(), fields[i]));
    }
    assert_true(case_execute(&run, NULL) && case_verify(&run)); /* the context is unharmed */
    case_close(&run);
}

static void managed_and_pinned_memory_pass(void **state) {
    (void)state;
    case_run run;
    open_run(&run);
    const case_buffer *a = &run.buffers[CASE_A];
    const case_buffer *b = &run.buffers[CASE_B];
    CUdeviceptr managed;
    void *pinned;
    assert_cuda(cuMemAllocManaged(&managed, a->bytes, CU_MEM_ATTACH_GLOBAL));
    assert_cuda(cuMemHostAlloc(&pinned, b->bytes, CU_MEMHOSTALLOC_DEVICEMAP));
    run.op.a.data = memcpy((void *)(uintptr_t)managed, a->host, a->bytes);
    run.op.b.data = memcpy(pinned, b->host, b->bytes);
    assert_true(case_execute(&run, NULL) && case_verify(&run));
    assert_cuda(cuMemFree(managed));
    assert_cuda(cuMemFreeHost(pinned));
    case_close(&run);
}

static void a_forked_child_is_refused(void **state) {
    (void)state;
    case_run run;
    open_run(&run);
    const pid_t child = fork();
    if (child == 0) {
        tcmm_device *again;
        const bool refused = tcmm_gemm(run.device, &run.op, NULL) == TCMM_NO_DEVICE &&
                             tcmm_device_open("cuda", &again) == TCMM_NO_DEVICE &&
                             strstr(tcmm_error(), "fork");
        tcmm_device_close(run.device);
        _exit(!refused);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    assert_true(case_execute(&run, NULL) && case_verify(&run));
    case_close(&run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(host_memory_is_refused),
        cmocka_unit_test(managed_and_pinned_memory_pass),
        cmocka_unit_test(a_forked_child_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
