/* The CPU back end under what its callers do: threads, forks and floating-point modes. */
#include <fenv.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __x86_64__
#include <pmmintrin.h>
#endif

#include "support/suite.h"

enum { CALLERS = 8 };

typedef struct {
    case_run run;
    pthread_t thread;
    bool succeeded;
} caller;

static void *call_repeatedly(void *argument) {
    caller *self = argument;
    self->succeeded = true;
    for (int i = 0; i < 10; i++)
        self->succeeded &= case_execute(&self->run, NULL);
    return NULL;
}

static void threads_share_one_handle(void **state) {
    test_case call = case_plain(TCMM_F16, TCMM_F32, 64, 64, 64);
    call.data = CASE_ONES;
    caller callers[CALLERS];
    for (int t = 0; t < CALLERS; t++) {
        assert_true(case_open(&callers[t].run, *state, &call));
        for (int i = 0; i < 64 * 64; i++)
            test_set(&callers[t].run.host.a, 0, i / 64, i % 64, t);
        assert_true(case_upload(&callers[t].run));
        assert_int_equal(pthread_create(&callers[t].thread, NULL, call_repeatedly, &callers[t]), 0);
    }
    for (int t = 0; t < CALLERS; t++) {
        assert_int_equal(pthread_join(callers[t].thread, NULL), 0);
        assert_true(callers[t].succeeded);
        for (int i = 0; i < 64 * 64; i++)
            assert_true(test_get(&callers[t].run.result, 0, i / 64, i % 64) == 64 * t);
        case_close(&callers[t].run);
    }
}

/* Runs a product that is worth several threads, and returns its result's hash. */
static uint64_t open_long_product(case_run *run, tcmm_device *cpu, case_data data) {
    test_case call = case_plain(TCMM_BF16, TCMM_F32, 64, 64, 4096);
    call.data = data;
    assert_true(case_open(run, cpu, &call) && case_execute(run, NULL) && case_verify(run));
    return case_hash(run);
}

static void thread_count_changes_no_bit(void **state) {
    case_run run;
    const uint64_t right = open_long_product(&run, *state, CASE_NORMAL);
    for (int32_t threads = 1; threads <= 4; threads++) {
        const tcmm_options options = {.size = sizeof options, .sm_limit = threads};
        assert_true(case_execute(&run, &options));
        assert_int_equal(case_hash(&run), right);
    }
    case_close(&run);
}

static void forked_child_can_multiply(void **state) {
    case_run run;
    const uint64_t right = open_long_product(&run, *state, CASE_NORMAL);
    const pid_t child = fork();
    if (child == 0)
        _exit(!case_execute(&run, NULL) || case_hash(&run) != right);
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    case_close(&run);
}

static void floating_point_modes_are_ignored_and_kept(void **state) {
    case_run run;
    const uint64_t right = open_long_product(&run, *state, CASE_SUBNORMAL);
    assert_int_equal(fesetround(FE_UPWARD), 0);
#ifdef __x86_64__
    _MM_SET_FLUSH_ZERO_MODE(_MM_FLUSH_ZERO_ON);
    _MM_SET_DENORMALS_ZERO_MODE(_MM_DENORMALS_ZERO_ON);
#endif
    const bool succeeded = case_execute(&run, NULL);
    const int rounding = fegetround();
    assert_int_equal(fesetenv(FE_DFL_ENV), 0);
    assert_true(succeeded);
    assert_int_equal(rounding, FE_UPWARD);
    assert_int_equal(case_hash(&run), right);
    case_close(&run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_one_handle),
        cmocka_unit_test(thread_count_changes_no_bit),
        cmocka_unit_test(forked_child_can_multiply),
        cmocka_unit_test(floating_point_modes_are_ignored_and_kept),
    };
    return cmocka_run_group_tests(tests, suite_open_cpu, suite_close);
}
