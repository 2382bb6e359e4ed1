/* 100,000 mixed calls from 8 threads, beside a kernel that holds a quarter of the SMs. The oracle
 * checks each product once, and a kernel then compares every later result with that one. */
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>

#include "gpu_runtime/runtime.h"

enum { THREADS = 8, JOBS = 20, ROUNDS = 625, WARM_ROUNDS = 50, BLOCK_THREADS = 256 };

/* Counts the bytes of d that differ from `right`, and puts `initial` back into d. */
static const char compare_ptx[] =
    ".version 7.0\n"
    ".target sm_75\n"
    ".address_size 64\n"
    ".visible .entry compare(.param .u64 d, .param .u64 right, .param .u64 initial,\n"
    "                        .param .u64 wrong, .param .u32 bytes) {\n"
    "    .reg .u32 block, width, thread, index, limit, found, wanted;\n"
    "    .reg .u64 offset, output, address;\n"
    "    .reg .pred outside, differs;\n"
    "    mov.u32 block, %ctaid.x;\n"
    "    mov.u32 width, %ntid.x;\n"
    "    mov.u32 thread, %tid.x;\n"
    "    mad.lo.u32 index, block, width, thread;\n"
    "    ld.param.u32 limit, [bytes];\n"
    "    setp.ge.u32 outside, index, limit;\n"
    "    @outside ret;\n"
    "    cvt.u64.u32 offset, index;\n"
    "    ld.param.u64 output, [d];\n"
    "    add.u64 output, output, offset;\n"
    "    ld.u8 found, [output];\n"
    "    ld.param.u64 address, [right];\n"
    "    add.u64 address, address, offset;\n"
    "    ld.u8 wanted, [address];\n"
    "    setp.ne.u32 differs, found, wanted;\n"
    "    ld.param.u64 address, [wrong];\n"
    "    @differs red.add.u64 [address], 1;\n"
    "    ld.param.u64 address, [initial];\n"
    "    add.u64 address, address, offset;\n"
    "    ld.u8 wanted, [address];\n"
    "    st.u8 [output], wanted;\n"
    "    ret;\n"
    "}\n";

typedef struct {
    case_run run;
    tcmm_options options;
    void *right, *initial, *wrong; /* on the GPU */
} job;

typedef struct {
    pthread_t thread;
    CUstream stream;
    job jobs[JOBS];
    int rounds;
    bool passed;
} worker;

static worker workers[THREADS];
static CUfunction compare;
static CUcontext context;
static atomic_int working;

static void *copy_to_gpu(const void *from, size_t bytes) {
    void *copy;
    assert_tcmm(tcmm_alloc(runtime_gpu(), bytes, &copy));
    assert_tcmm(tcmm_copy(runtime_gpu(), copy, from, bytes));
    return copy;
}

/* Small random products seldom need workspace, so each thread gets some that do. */
static test_case case_for(int index, test_rng *rng) {
    switch (index) {
    case 0: return case_plain(TCMM_F16, TCMM_F32, 64, 64, 16384);
    case 1: return case_plain(TCMM_S8, TCMM_S32, 511, 513, 515);
    case 2: return case_plain(TCMM_F16, TCMM_F16, 8, 1024, 2048);
    default: return case_random(rng, TCMM_NO_TYPE, 200);
    }
}

static void open_job(job *self, const test_case *call, const tcmm_options *options) {
    const uint64_t none = 0;
    self->options = *options;
    assert_true(case_open(&self->run, runtime_gpu(), call));
    assert_true(case_execute(&self->run, options) && case_verify(&self->run));
    const case_buffer *d = &self->run.buffers[CASE_D];
    self->right = copy_to_gpu(self->run.downloaded, d->bytes);
    self->initial = copy_to_gpu(d->host, d->bytes);
    self->wrong = copy_to_gpu(&none, sizeof none);
    assert_tcmm(tcmm_copy(runtime_gpu(), d->device, d->host, d->bytes));
}

static void open_worker(worker *self, test_rng *rng) {
    self->stream = runtime_stream();
    for (int i = 0; i < JOBS; i++) {
        const test_case call = case_for(i, rng);
        tcmm_options options = runtime_options(self->stream);
        options.sm_limit = test_one_in(rng, 4) ? (int32_t)test_between(rng, 8, 40) : 0;
        open_job(&self->jobs[i], &call, &options);
    }
}

static bool enqueue_comparison(job *self) {
    case_buffer *d = &self->run.buffers[CASE_D];
    unsigned bytes = (unsigned)d->bytes;
    void *arguments[] = {&d->device, &self->right, &self->initial, &self->wrong, &bytes};
    const CUresult result =
        driver.cuLaunchKernel(compare, (bytes + BLOCK_THREADS - 1) / BLOCK_THREADS, 1, 1,
                              BLOCK_THREADS, 1, 1, 0, self->options.stream, arguments, NULL);
    return result == CUDA_SUCCESS || case_fail(&self->run, "the comparison gave error %d", result);
}

static bool run_round(worker *self) {
    for (job *next = self->jobs; next < self->jobs + JOBS; next++)
        if (tcmm_gemm(next->run.device, &next->run.op, &next->options) != TCMM_OK)
            return case_fail(&next->run, "%s", tcmm_error());
    for (job *next = self->jobs; next < self->jobs + JOBS; next++)
        if (!enqueue_comparison(next))
            return false;
    return true;
}

static void *work(void *argument) {
    worker *self = argument;
    self->passed = driver.cuCtxSetCurrent(context) == CUDA_SUCCESS;
    for (int round = 0; round < self->rounds && self->passed; round++)
        self->passed = run_round(self);
    self->passed &= driver.cuStreamSynchronize(self->stream) == CUDA_SUCCESS;
    if (--working == 0)
        runtime_release();
    return NULL;
}

static void run_rounds(int rounds, CUstream neighbour, unsigned held_sms) {
    working = THREADS;
    runtime_hold(neighbour, held_sms);
    for (worker *self = workers; self < workers + THREADS; self++) {
        self->rounds = rounds;
        assert_int_equal(pthread_create(&self->thread, NULL, work, self), 0);
    }
    assert_cuda(cuStreamSynchronize(neighbour));
    while (working > 0) {
        runtime_hold(neighbour, held_sms);
        assert_cuda(cuStreamSynchronize(neighbour));
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(workers[i].thread, NULL);
    for (int i = 0; i < THREADS; i++)
        assert_true(workers[i].passed);
}

static bool was_always_right(const job *self) {
    uint64_t wrong;
    assert_tcmm(tcmm_copy(self->run.device, &wrong, self->wrong, sizeof wrong));
    return wrong == 0 ||
           case_fail(&self->run, "%llu wrong bytes in %d calls", (unsigned long long)wrong, ROUNDS);
}

typedef struct {
    double host_mib, gpu_mib;
} usage;

static usage memory_in_use(void) {
    size_t free_bytes;
    size_t total_bytes;
    assert_cuda(cuMemGetInfo(&free_bytes, &total_bytes));
    const struct mallinfo2 heap = mallinfo2();
    return (usage){(double)(heap.uordblks + heap.hblkhd) / (1 << 20),
                   (double)(total_bytes - free_bytes) / (1 << 20)};
}

static void mixed_calls_stay_right_and_hold_no_memory(void **state) {
    (void)state;
    tcmm_device_info info = {.size = sizeof info};
    assert_tcmm(tcmm_device_describe(runtime_gpu(), &info));
    assert_cuda(cuCtxGetCurrent(&context));
    compare = runtime_kernel(compare_ptx, "compare");
    test_rng rng = {100000};
    for (int i = 0; i < THREADS; i++)
        open_worker(&workers[i], &rng);
    CUstream neighbour = runtime_stream();

    run_rounds(WARM_ROUNDS, neighbour, (unsigned)info.processors / 4);
    const usage before = memory_in_use();
    run_rounds(ROUNDS - WARM_ROUNDS, neighbour, (unsigned)info.processors / 4);
    const usage after = memory_in_use();

    int wrong_jobs = 0;
    for (int i = 0; i < THREADS * JOBS; i++)
        wrong_jobs += !was_always_right(&workers[i / JOBS].jobs[i % JOBS]);
    print_message("%d calls; memory grew by %.2f MiB on the host and %.0f MiB on the GPU\n",
                  THREADS * JOBS * ROUNDS, after.host_mib - before.host_mib,
                  after.gpu_mib - before.gpu_mib);
    assert_int_equal(wrong_jobs, 0);
    /* The driver's queues and the pool grow in steps. Leaked workspace would be gigabytes. */
    assert_true(after.host_mib - before.host_mib <= 8);
    assert_true(after.gpu_mib - before.gpu_mib <= 64);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(mixed_calls_stay_right_and_hold_no_memory)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
