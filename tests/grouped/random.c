/* Seeded random calls against the oracle, under several plans each. */
#include <stdio.h>

#include "gpu/ledger.h"
#include "gpu/table.h"
#include "grouped/grouped.h"

enum { CALLS = IS_GPU ? 5000 : 500, PLANS_PER_CASE = 3 };

/* One call in eight is larger, and half have few SMs, so that each block takes several tiles. */
static int check_call(void *context, int index) {
    index += *(const int *)context;
    test_rng rng = {test_mix(13, (uint64_t)index)};
    const bool is_large = IS_GPU && index % 16 < 2;
    if (is_large && gpu_is_checked_run())
        return 0;
    test_case call = case_random_extended(&rng, index % 2,
                                          is_large               ? 4e8
                                          : gpu_is_checked_run() ? 2e6
                                                                 : 5e7);
    if (test_one_in(&rng, 10) && IS_GPU)
        call.flags |= TCMM_REPRODUCIBLE;
    case_sometimes_constant_b(&call);
    const int32_t sm_limit = test_one_in(&rng, 2) ? (int32_t)test_between(&rng, 1, 6) : 0;
    const tcmm_options options[] = {
        {.size = sizeof *options, .sm_limit = sm_limit},
        {.size = sizeof *options, .sm_limit = sm_limit, .engine = TCMM_ENGINE_FMA}};
    plan_survey survey = {.rng = rng,
                          .plans_per_case = PLANS_PER_CASE,
                          .patience = 1,
                          .selected_only = true,
                          .unforced_too = true};
    survey_call(&survey, &call, options, 1 + IS_GPU);
    if (survey.failures)
        (void)fprintf(stderr, "  that was TCMM_TEST_CASE=%d, with an SM limit of %d\n", index,
                      (int)sm_limit);
    return survey.failures;
}

/* How many of the selected kernels for these calls never ran. */
static int idle_kernels(void) {
    int idle = 0;
    for (const table_kernel *row = table_kernels; row < table_kernels + table_kernel_count; row++)
        idle += table_role(row) == KERNEL_GROUPED && gpu_is_selected(row->name) &&
                ledger_runs(row->name) == 0;
    return idle;
}

void random_calls(void **state) {
    (void)state;
    gpu_require();
    const bool only = gpu_only_case() >= 0;
    int first = only ? gpu_only_case() : 0;
    const int failures = gpu_for_each(only ? 1 : gpu_scaled(CALLS), PATIENCE, check_call, &first);
    const int idle = IS_GPU ? idle_kernels() : 0;
    ledger_print();
    assert_int_equal(failures, 0);
    if (gpu_is_hopper() && !only && !gpu_is_checked_run())
        assert_int_equal(idle, 0);
}
