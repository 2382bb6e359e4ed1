/* Seeded random calls: as a user makes them, and with too little workspace to pack in one piece. */
#include <stdatomic.h>
#include <stdio.h>

#include "gpu/plans.h"

enum { RANDOM_CALLS = 2000, LARGEST_SIZE = 700, CRAMPED_CALLS = 240, PATIENCE = 30 };

/* One round of packing, finding ranges, multiplying and reducing has no more launches than this. */
enum { LAUNCHES_IN_ONE_PIECE = 4 };

static int check_call(const test_case *call, const tcmm_options *options) {
    case_run run;
    const bool passed =
        case_open(&run, gpu_device(), call) && gpu_execute(&run, options) && case_verify(&run);
    case_close(&run);
    return !passed;
}

static int check_random_call(void *context, int index) {
    (void)context;
    test_rng rng = {test_mix(1, (uint64_t)index)};
    test_case call = case_random(&rng, TCMM_NO_TYPE, LARGEST_SIZE);
    case_sometimes_constant_b(&call);
    const tcmm_options from_pool = {.size = sizeof from_pool};
    const tcmm_options options = index % 2 ? gpu_options() : from_pool;
    return check_call(&call, &options);
}

static void random_calls(void **state) {
    (void)state;
    gpu_require();
    assert_int_equal(gpu_for_each(gpu_scaled(RANDOM_CALLS), PATIENCE, check_random_call, NULL), 0);
}

/* Its operands are f32 or unaligned, and it is long along m, n, k or the batch. */
static test_case awkward_case(test_rng *rng, int axis) {
    test_case call = case_random(rng, test_one_in(rng, 3) ? TCMM_F32 : TCMM_NO_TYPE, 64);
    call.m = axis == 0 ? test_between(rng, 800, 2000) : test_between(rng, 1, 140);
    call.n = axis == 1 ? test_between(rng, 800, 2000) : test_between(rng, 1, 140);
    call.k = axis == 2 ? test_between(rng, 2000, 6000) : test_between(rng, 1, 300);
    call.batch = axis == 3 ? test_between(rng, 5, 24) : test_between(rng, 1, 2);
    call.a.offset |= !test_one_in(rng, 4);
    call.b.offset |= !test_one_in(rng, 4);
    if (call.alpha == 0)
        call.alpha = 1;
    case_sometimes_constant_b(&call);
    return call;
}

/* The planner's own choice must work in any workspace, and so must each way of packing into it. */
static int check_cramped_call(void *context, int index) {
    atomic_int *calls_in_pieces = context;
    test_rng rng = {test_mix(2, (uint64_t)index)};
    const test_case call = awkward_case(&rng, index % 4);
    const int64_t most = test_one_in(&rng, 12) ? 0 : INT64_C(1) << test_between(&rng, 14, 22);
    const size_t bytes = (size_t)test_between(&rng, most / 2, most);
    const size_t offset = test_one_in(&rng, 3) ? (size_t)test_between(&rng, 1, 255) : 0;
    const tcmm_options options = gpu_options_with_workspace(offset, bytes);
    plan_survey survey = {.rng = rng, .plans_per_case = 3, .patience = 1, .packing_only = true};
    survey_case(&survey, &call, &options);
    *calls_in_pieces += survey.most_launches > LAUNCHES_IN_ONE_PIECE;
    const int failures = survey.failures + check_call(&call, &options);
    if (failures)
        fprintf(stderr, "call %d had %zu bytes of workspace at offset %zu\n", index, bytes, offset);
    return failures;
}

static void small_workspaces(void **state) {
    (void)state;
    gpu_require();
    atomic_int calls_in_pieces = 0;
    const int calls = gpu_scaled(CRAMPED_CALLS);
    assert_int_equal(gpu_for_each(calls, PATIENCE, check_cramped_call, &calls_in_pieces), 0);
    print_message("%d of %d calls were packed in pieces\n", (int)calls_in_pieces, calls);
    assert_true(calls_in_pieces >= calls / 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_calls),
                                       cmocka_unit_test(small_workspaces)};
    gpu_filter_tests();
    return cmocka_run_group_tests(tests, gpu_set_up, gpu_tear_down);
}
