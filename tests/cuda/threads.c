/* Many threads on shared handles, from a cold start. Made for ThreadSanitizer. */
#include <pthread.h>

#include "cuda/child.h"
#include "support/random.h"

enum { THREADS = 8, CALLS = 60, DEVICES = 2 };

static pthread_barrier_t start;
static tcmm_device *devices[DEVICES];
static tcmm_op whole_ops[DEVICES];
static _Atomic int64_t launches_planned;

static void run_threads(void *(*body)(void *)) {
    pthread_t threads[THREADS];
    pthread_barrier_init(&start, NULL, THREADS);
    for (uintptr_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, body, (void *)i), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&start);
}

static void *multiply(void *number) {
    test_rng rng = {(uintptr_t)number};
    CUstream streams[DEVICES] = {child_stream_on(0), child_stream_on(1)};
    pthread_barrier_wait(&start);
    for (int call = 0; call < CALLS; call++) {
        const int gpu = call % DEVICES;
        const tcmm_options options = {.size = sizeof options,
                                      .stream = test_one_in(&rng, 4) ? NULL : streams[gpu]};
        /* Few shapes, so that threads meet in the same entries of the cache. */
        tcmm_op op = whole_ops[gpu];
        if (call >= DEVICES)
            op.a.rows = op.d.rows = op.d.rows >> test_between(&rng, 0, 11);
        tcmm_plan_info plan = {.size = sizeof plan};
        assert_ok(tcmm_gemm(devices[gpu], &op, &options));
        assert_int_equal(fake_last_launch().device, gpu);
        assert_ptr_equal(fake_last_launch().stream, options.stream);
        assert_ok(tcmm_query(devices[gpu], &op, &options, &plan));
        launches_planned += plan.launches;
    }
    return NULL;
}

static void threads_share_two_handles(void) {
    for (int gpu = 0; gpu < DEVICES; gpu++) {
        devices[gpu] = child_open(gpu ? "cuda:1" : "cuda:0");
        whole_ops[gpu] = child_ragged_op(devices[gpu]);
    }
    run_threads(multiply);
    assert_int_equal(fake_count(FAKE_LAUNCHES), launches_planned);
    assert_int_equal(fake_count(FAKE_POOLS), DEVICES);
    for (int gpu = 0; gpu < DEVICES; gpu++) {
        child_free_op(devices[gpu], &whole_ops[gpu]);
        tcmm_device_close(devices[gpu]);
    }
    assert_nothing_held();
}

static void *open_use_and_close(void *number) {
    const bool second = (uintptr_t)number % 2;
    pthread_barrier_wait(&start);
    tcmm_device *device = child_open(second ? "cuda:1" : "cuda:0");
    const tcmm_op op = child_ragged_op(device);
    void *memory;
    assert_ok(tcmm_gemm(device, &op, NULL));
    /* Each thread must read its own message. */
    const tcmm_status status = tcmm_alloc(device, (size_t)(second ? 2 : 1) << 40, &memory);
    pthread_barrier_wait(&start);
    assert_status(status, TCMM_OUT_OF_MEMORY, second ? "2199023255552" : "1099511627776");
    child_free_op(device, &op);
    tcmm_device_close(device);
    return NULL;
}

static void threads_open_the_driver_together(void) {
    run_threads(open_use_and_close);
    assert_nothing_held();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CHILD_TEST("h100,h100", threads_share_two_handles),
        CHILD_TEST("h100,a100", threads_share_two_handles),
        CHILD_TEST("h100,h100", threads_open_the_driver_together),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
