/* Products on many streams, threads and contexts. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "gpu_runtime/runtime.h"
#include "support/parallel.h"

static void every_stream_gives_the_same_bits(void **state) {
    (void)state;
    enum { STREAMS = 4, CALLS = 1000 };
    test_case call = case_plain(TCMM_BF16, TCMM_F32, 64, 64, 65536);
    call.data = CASE_NORMAL;
    const size_t bytes = (size_t)(call.m * call.n) * sizeof(float);
    case_run run;
    assert_true(case_open(&run, runtime_gpu(), &call));
    assert_true(case_execute(&run, NULL) && case_verify(&run));

    char *results = test_allocate(CALLS * bytes);
    void *outputs;
    assert_tcmm(tcmm_alloc(run.device, CALLS * bytes, &outputs));
    assert_tcmm(tcmm_copy(run.device, outputs, results, CALLS * bytes));
    CUstream streams[STREAMS];
    for (int i = 0; i < STREAMS; i++)
        streams[i] = runtime_stream();
    for (int i = 0; i < CALLS; i++) {
        const tcmm_options options = runtime_options(streams[i % STREAMS]);
        tcmm_op op = run.op;
        op.d.data = (char *)outputs + i * bytes;
        assert_tcmm(tcmm_gemm(run.device, &op, &options));
    }
    for (int i = 0; i < STREAMS; i++) {
        assert_tcmm(tcmm_synchronize(run.device, streams[i]));
        assert_cuda(cuStreamDestroy(streams[i]));
    }
    assert_tcmm(tcmm_copy(run.device, results, outputs, CALLS * bytes));
    for (int i = 0; i < CALLS; i++)
        if (memcmp(results + i * bytes, run.result.data, bytes) != 0)
            fail_msg("call %d of %s gave other bits", i, run.plan);
    assert_tcmm(tcmm_free(run.device, outputs));
    free(results);
    case_close(&run);
}

typedef struct {
    pthread_t thread;
    tcmm_device *gpu;
    CUstream stream;
    int number;
    bool passed;
} worker;

static bool is_all(const case_run *run, double wanted) {
    for (int64_t row = 0; row < run->call.m; row++)
        for (int64_t col = 0; col < run->call.n; col++)
            if (test_get(&run->result, 0, row, col) != wanted)
                return case_fail(run, "d(%d, %d) is %g, not %g", (int)row, (int)col,
                                 test_get(&run->result, 0, row, col), wanted);
    return true;
}

static void *multiply_own_number(void *context) {
    enum { SIZE = 64 };
    worker *self = context;
    test_case call = case_plain(TCMM_F16, TCMM_F32, SIZE, SIZE, SIZE);
    call.data = CASE_ONES;
    const tcmm_options options = runtime_options(self->stream);
    case_run run;
    self->passed = case_open(&run, self->gpu, &call);
    for (int i = 0; i < SIZE * SIZE; i++)
        test_set(&run.host.a, 0, i / SIZE, i % SIZE, self->number);
    self->passed = self->passed && case_upload(&run) && case_execute(&run, &options) &&
                   is_all(&run, SIZE * self->number);
    CUcontext current;
    if (driver.cuCtxGetCurrent(&current) != CUDA_SUCCESS || current)
        self->passed = case_fail(&run, "the thread was left with a context");
    case_close(&run);
    return NULL;
}

/* The last two threads use the legacy and the per-thread default stream. */
static void threads_need_no_context(void **state) {
    (void)state;
    enum { OWN_STREAMS = 8, THREADS = OWN_STREAMS + 2 };
    worker workers[THREADS];
    for (int i = 0; i < THREADS; i++)
        workers[i] = (worker){.gpu = runtime_gpu(), .number = i};
    for (int i = 0; i < OWN_STREAMS; i++)
        workers[i].stream = runtime_stream();
    workers[THREADS - 1].stream = CU_STREAM_PER_THREAD;
    for (worker *self = workers; self < workers + THREADS; self++)
        assert_int_equal(pthread_create(&self->thread, NULL, multiply_own_number, self), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    for (int i = 0; i < THREADS; i++)
        assert_true(workers[i].passed);
    for (int i = 0; i < OWN_STREAMS; i++)
        assert_cuda(cuStreamDestroy(workers[i].stream));
}

static void a_green_context_of_eight_sms_is_enough(void **state) {
    (void)state;
    tcmm_device *gpu = runtime_gpu();
    CUdevResource all = {0};
    CUdevResource part = {0};
    unsigned parts = 1;
    CUdevResourceDesc description;
    CUgreenCtx green;
    CUstream stream;
    assert_cuda(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
    assert_cuda(cuDevSmResourceSplitByCount(&part, &parts, &all, NULL, 0, 8));
    assert_cuda(cuDevResourceGenerateDesc(&description, &part, 1));
    assert_cuda(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    assert_cuda(cuGreenCtxStreamCreate(&stream, green, CU_STREAM_NON_BLOCKING, 0));

    const tcmm_options options = runtime_options(stream);
    const test_case calls[] = {runtime_deep_case(), runtime_ragged_case(),
                               case_plain(TCMM_F16, TCMM_F16, 16, 1024, 4096),
                               case_plain(TCMM_F16, TCMM_F16, 2048, 4096, 512)};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        assert_true(case_check(gpu, &calls[i], &options));
    assert_cuda(cuStreamDestroy(stream));
    assert_cuda(cuGreenCtxDestroy(green));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_stream_gives_the_same_bits),
        cmocka_unit_test(threads_need_no_context),
        cmocka_unit_test(a_green_context_of_eight_sms_is_enough),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
