#include "cuda/child.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void child_test(void **state) {
    const child_case *self = *state;
    (void)fflush(NULL);
    const pid_t child = fork();
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1); /* or a failure would go on to the next case */
        setenv("TCMM_FAKE_GPUS", self->gpus, 1);
        self->body();
        assert_int_equal(fake_count(FAKE_VIOLATIONS), 0);
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

void assert_status(tcmm_status status, tcmm_status wanted, const char *words) {
    if (status != wanted || (status != TCMM_OK && !strstr(tcmm_error(), words)))
        fail_msg("status %d (\"%s\"), but wanted %d (\"%s\")", status, tcmm_error(), wanted, words);
}

void assert_ok(tcmm_status status) {
    assert_status(status, TCMM_OK, "");
}

void assert_nothing_held(void) {
    assert_int_equal(fake_count(FAKE_ALLOCATIONS), 0);
    assert_int_equal(fake_count(FAKE_POOLS), 0);
    assert_int_equal(fake_count(FAKE_RETAINS), 0);
    assert_int_equal(fake_count(FAKE_PUSHES), 0);
    assert_int_equal(fake_count(FAKE_RELAXED_THREADS), 0);
}

tcmm_device *child_open(const char *name) {
    tcmm_device *device;
    assert_ok(tcmm_device_open(name, &device));
    return device;
}

static tcmm_matrix new_matrix(tcmm_device *device, tcmm_dtype dtype, int64_t rows, int64_t cols) {
    void *data;
    assert_ok(tcmm_alloc(device, (size_t)(rows * cols) * tcmm_dtype_bytes(dtype), &data));
    return tcmm_row_major(data, dtype, rows, cols);
}

tcmm_op child_op(tcmm_device *device, tcmm_dtype in, int64_t m, int64_t n, int64_t k) {
    return tcmm_matmul(new_matrix(device, in, m, k), new_matrix(device, in, k, n),
                       new_matrix(device, TCMM_F32, m, n));
}

void child_free_op(tcmm_device *device, const tcmm_op *op) {
    assert_ok(tcmm_free(device, op->a.data));
    assert_ok(tcmm_free(device, op->b.data));
    assert_ok(tcmm_free(device, op->d.data));
}

tcmm_op child_op_where(tcmm_device *device, child_condition *holds) {
    static const int64_t shapes[][3] = {{1024, 1024, 512},  {4095, 4097, 4099}, {4096, 4096, 4096},
                                        {8191, 8193, 8195}, {8192, 8192, 8192}, {16, 4096, 16384},
                                        {128, 128, 64}};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++) {
        const tcmm_op op = child_op(device, TCMM_F16, shapes[i][0], shapes[i][1], shapes[i][2]);
        if (holds(device, &op))
            return op;
        child_free_op(device, &op);
    }
    fail_msg("no shape gets a plan of the kind that this case needs");
    return (tcmm_op){0};
}

tcmm_plan_info child_plan(tcmm_device *device, const tcmm_op *op, const tcmm_options *options) {
    tcmm_plan_info plan = {.size = sizeof plan};
    assert_ok(tcmm_query(device, op, options, &plan));
    return plan;
}

static bool packs(tcmm_device *device, const tcmm_op *op) {
    return child_plan(device, op, NULL).packs;
}

tcmm_op child_ragged_op(tcmm_device *device) {
    return child_op_where(device, packs);
}

CUstream child_stream_in(CUcontext context) {
    CUstream stream;
    assert_int_equal(cuCtxPushCurrent(context), CUDA_SUCCESS);
    assert_int_equal(cuStreamCreate(&stream, CU_STREAM_DEFAULT), CUDA_SUCCESS);
    assert_int_equal(cuCtxPopCurrent(NULL), CUDA_SUCCESS);
    return stream;
}

CUstream child_stream_on(CUdevice device) {
    CUcontext primary;
    assert_int_equal(cuDevicePrimaryCtxRetain(&primary, device), CUDA_SUCCESS);
    CUstream stream = child_stream_in(primary);
    assert_int_equal(cuDevicePrimaryCtxRelease(device), CUDA_SUCCESS);
    return stream;
}
