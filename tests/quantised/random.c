/* Seeded random calls against the oracle: as a user makes them, or under forced plans. */
#include <stdio.h>

#include "quantised/quantised.h"

enum { CALLS = IS_GPU ? 5000 : 400 };

/* Half have few SMs, so that each block takes several tiles. */
static tcmm_options random_options(test_rng *rng) {
    tcmm_options options = {.size = sizeof options};
    if (test_one_in(rng, 2))
        options = gpu_options();
    if (test_one_in(rng, 8) && !gpu_is_checked_run()) {
        const size_t bytes = test_one_in(rng, 3) ? 0 : (size_t)1 << test_between(rng, 8, 19);
        options = gpu_options_with_workspace((size_t)test_between(rng, 0, 1) * 24, bytes);
    }
    if (test_one_in(rng, 2))
        options.sm_limit = (int32_t)test_between(rng, 1, test_one_in(rng, 3) ? 24 : 6);
    if (test_one_in(rng, 4))
        options.engine = (tcmm_engine)test_between(rng, TCMM_ENGINE_FMA, TCMM_ENGINE_WGMMA);
    return options;
}

/* Tensor Core engines that are asked for by name may refuse. */
static bool find_plan(const case_run *run, tcmm_options *options, tcmm_plan_info *plan) {
    tcmm_status status = tcmm_query(run->device, &run->op, options, plan);
    if (options->engine > TCMM_ENGINE_FMA &&
        (status == TCMM_UNSUPPORTED || status == TCMM_OUT_OF_MEMORY)) {
        options->engine = TCMM_ENGINE_AUTO;
        status = tcmm_query(run->device, &run->op, options, plan);
    }
    return status == TCMM_OK || case_fail(run, "there is no plan: %s", tcmm_error());
}

static int check_call(void *context, int index) {
    index += *(const int *)context;
    test_rng rng = {test_mix(14, (uint64_t)index)};
    const bool is_large = index % 16 < 2 && !gpu_is_checked_run();
    const bool as_in_models = !test_one_in(&rng, 4);
    test_case call =
        case_random_quantised(&rng, kind_for(index), as_in_models, is_large ? 2e8 : 4e7);
    tcmm_options options = random_options(&rng);
    /* That mode may refuse a small workspace too. */
    if (!options.workspace && kind_for(index) != CASE_RESULT_ONLY && test_one_in(&rng, 10))
        make_reproducible(&call);
    case_sometimes_constant_b(&call);
    (void)snprintf(call.label, sizeof call.label,
                   "TCMM_TEST_CASE=%d sm_limit=%d workspace=%zu engine=%d", index,
                   (int)options.sm_limit, options.workspace_bytes, (int)options.engine);
    if (gpu_only_case() >= 0)
        (void)fprintf(stderr, "%s\n", case_describe(&call).text);
    /* Exact sums are the same under every plan, and are checked only once. */
    const int plans = call.data == CASE_INTEGERS ? 4 : 2;
    plan_survey survey = {.rng = rng,
                          .plans_per_case = index % 2 ? plans : 0,
                          .patience = ENDLESS_PATIENCE,
                          .selected_only = true,
                          .unforced_too = index % 2 == 0};
    case_run run;
    tcmm_plan_info best = {.size = sizeof best};
    if (!case_open(&run, gpu_device(), &call) || !find_plan(&run, &options, &best))
        survey.failures += !ledger_record(&run, false);
    else if (best.launches == 0 && IS_GPU) /* d is empty, so there is no kernel to force */
        survey.failures += !gpu_execute(&run, &options);
    else
        survey_run(&survey, &run, &options);
    case_close(&run);
    return survey.failures;
}

void random_calls(void **state) {
    (void)state;
    gpu_require();
    const bool only = gpu_only_case() >= 0;
    int first = only ? gpu_only_case() : 0;
    assert_int_equal(
        gpu_for_each(only ? 1 : gpu_scaled(CALLS), ENDLESS_PATIENCE, check_call, &first), 0);
}
