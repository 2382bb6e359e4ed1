/* Seeded random valid calls on every fake GPU. Each must find a plan, keep the driver's rules, and
 * launch what its query promised. */
#include <stdlib.h>
#include <string.h>

#include "cuda/child.h"
#include "support/case.h"

enum { SMALL_CALLS = 250, LARGE_CALLS = 500, ALTERNATIVES = 3, MAX_PLANS = 64 };

typedef struct {
    tcmm_device *device;
    test_rng rng;
    void *workspace_end;
} rig;

static tcmm_options random_options(rig *self) {
    tcmm_options options = {.size = sizeof options};
    if (test_one_in(&self->rng, 3))
        options.sm_limit = (int32_t)test_between(&self->rng, 1, 160);
    if (test_one_in(&self->rng, 3)) {
        /* It ends with its allocation, so the fake sees a tensor map that overruns it. */
        options.workspace_bytes = (size_t)test_between(&self->rng, 1, TCMM_MAX_WORKSPACE_BYTES) >>
                                  test_between(&self->rng, 0, 10);
        options.workspace = (char *)self->workspace_end - options.workspace_bytes;
    }
    return options;
}

static bool is_named(const tcmm_plan_info *plan, const char *name) {
    return strcmp(plan->name, name) == 0 || strcmp(plan->kernel, name) == 0;
}

static bool launches_as_planned(const rig *self, const tcmm_op *op, const tcmm_options *options) {
    tcmm_plan_info plan = {.size = sizeof plan};
    const int64_t launches = fake_count(FAKE_LAUNCHES);
    const int64_t borrows = fake_count(FAKE_BORROWS);
    if (tcmm_query(self->device, op, options, &plan) != TCMM_OK ||
        tcmm_gemm(self->device, op, options) != TCMM_OK) {
        print_error("[%s] %s\n", plan.name, tcmm_error());
        return false;
    }
    const size_t limit = options->workspace ? options->workspace_bytes : TCMM_MAX_WORKSPACE_BYTES;
    const bool right =
        fake_count(FAKE_LAUNCHES) - launches == plan.launches &&
        fake_count(FAKE_BORROWS) - borrows == (plan.workspace_bytes && !options->workspace) &&
        plan.workspace_bytes <= limit && fake_count(FAKE_LATE_LOADS) == 0 &&
        (!options->kernel || is_named(&plan, options->kernel));
    if (!right)
        print_error("[%s] ran otherwise than its query said\n", plan.name);
    return right;
}

/* Runs the best plan and a few others. */
static bool check_op(rig *self, const tcmm_op *op) {
    tcmm_options options = random_options(self);
    tcmm_plan_info plans[MAX_PLANS] = {{.size = sizeof *plans}};
    tcmm_plan_info cached = {.size = sizeof cached};
    size_t count;
    if (!launches_as_planned(self, op, &options))
        return false;
    assert_ok(tcmm_query_all(self->device, op, &options, plans, MAX_PLANS, &count));
    assert_ok(tcmm_query(self->device, op, &options, &cached));
    assert_string_equal(cached.name, plans[0].name);
    for (int i = 0; i < ALTERNATIVES && cached.launches > 0; i++) {
        const int64_t choices = count < MAX_PLANS ? (int64_t)count : MAX_PLANS;
        options.kernel = plans[test_between(&self->rng, 0, choices - 1)].name;
        if (!launches_as_planned(self, op, &options))
            return false;
    }
    return true;
}

/* Any layout and epilogue. */
static void check_small_call(rig *self) {
    const test_case call = case_random(&self->rng, TCMM_NO_TYPE, 100);
    case_run run;
    assert_true(case_open(&run, self->device, &call));
    if (!check_op(self, &run.op))
        fail_msg("%s", case_describe(&call).text);
    case_close(&run);
}

static int64_t random_extent(test_rng *rng) {
    const int64_t extent = test_between(rng, 1, INT64_C(1) << test_between(rng, 3, 15));
    return test_one_in(rng, 2) ? (extent + 63) / 64 * 64 : extent;
}

/* Sizes that need panels, clusters and many waves. The memory is never touched. */
static void check_large_call(rig *self) {
    test_rng *rng = &self->rng;
    const tcmm_dtype in = (tcmm_dtype)test_between(rng, TCMM_F16, TCMM_S8);
    const int64_t m = random_extent(rng);
    const int64_t n = random_extent(rng);
    const int64_t k = random_extent(rng);
    const tcmm_op owner = child_op(self->device, in, m, n, k);
    tcmm_op op = owner;
    if (test_one_in(rng, 2))
        op.a = tcmm_col_major(op.a.data, in, m, k);
    if (test_one_in(rng, 2))
        op.b = tcmm_col_major(op.b.data, in, k, n);
    if (test_one_in(rng, 2))
        op.d = tcmm_col_major(op.d.data, TCMM_F32, m, n);
    if (test_one_in(rng, 2))
        op.d.dtype = TCMM_BF16;
    if (!check_op(self, &op))
        fail_msg("%s %lldx%lldx%lld", tcmm_dtype_name(in), (long long)m, (long long)n,
                 (long long)k);
    child_free_op(self->device, &owner);
}

static void random_calls_keep_the_rules(void) {
    rig self = {.device = child_open("cuda"), .rng = {7}};
    void *workspace;
    assert_ok(tcmm_alloc(self.device, TCMM_MAX_WORKSPACE_BYTES, &workspace));
    self.workspace_end = (char *)workspace + TCMM_MAX_WORKSPACE_BYTES;
    for (int i = 0; i < SMALL_CALLS; i++)
        check_small_call(&self);
    for (int i = 0; i < LARGE_CALLS; i++)
        check_large_call(&self);
    assert_ok(tcmm_free(self.device, workspace));
    tcmm_device_close(self.device);
    assert_nothing_held();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CHILD_TEST("h100", random_calls_keep_the_rules),
        CHILD_TEST("t4", random_calls_keep_the_rules),
        CHILD_TEST("a100", random_calls_keep_the_rules),
        CHILD_TEST("rtx4090", random_calls_keep_the_rules),
        CHILD_TEST("b200", random_calls_keep_the_rules),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
