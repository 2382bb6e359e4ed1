/* The upright kernel deals tiles of each width apart, and its wide tiles borrow a stage for their
 * results. With few SMs, each block has many tiles and reuses those stages. */
#include <stdio.h>

#include "quantised/quantised.h"

enum { CASES = 24, GRAIN = 128 };

static const char kernel[] = "tcmm_wgmma_blocks_fp8_128x256_upright";

/* One product or a few have an odd number of grains. Groups outnumber a warp's lanes. */
static test_case draw_call(int index, test_rng *rng) {
    test_case call = case_plain(TCMM_E4M3, TCMM_BF16, 0, 8 * test_between(rng, 1, 48), 16);
    if (index % 2) {
        call.m = GRAIN * (2 * test_between(rng, 1, 8) + 1) - test_between(rng, 0, GRAIN - 1);
        call.k += TCMM_SCALE_BLOCK * test_between(rng, 0, 2);
        call.batch = test_between(rng, 1, 2);
    } else {
        call.extension.grouping = TCMM_GROUP_ROWS;
        call.extension.ends = (case_ends)((index / 2 + CASE_ENDS_UNEVEN) % CASE_ENDS_KINDS);
        call.batch = gpu_is_checked_run() ? 8 : test_between(rng, 33, 70);
        call.m = call.batch * test_between(rng, GRAIN, 2 * GRAIN);
        call.extension.gathers = index % 4 == 2;
        call.extension.source_rows = GRAIN;
    }
    call.b.col_major = true;
    call.quantisation.has_blocks = true;
    call.scale_a = call.scale_b = (case_operand){.dtype = TCMM_F32};
    call.scale_a.one_item = true;
    call.seed = (uint64_t)index;
    return call;
}

static int check_dealing(void *context, int index) {
    (void)context;
    plan_survey survey = {.rng = {test_mix(GRAIN, (uint64_t)index)},
                          .plans_per_case = 4,
                          .patience = ENDLESS_PATIENCE};
    test_case call = draw_call(index, &survey.rng);
    tcmm_options options = gpu_options();
    options.kernel = kernel;
    options.sm_limit = index % 5 == 4 ? 0 : (int32_t)test_between(&survey.rng, 2, 2 + index);
    (void)snprintf(call.label, sizeof call.label, "dealing %d sm_limit=%d", index,
                   (int)options.sm_limit);
    survey_call(&survey, &call, &options, 1);
    return survey.failures;
}

void tile_dealing(void **state) {
    (void)state;
    gpu_require_hopper();
    if (!gpu_is_selected(kernel))
        skip();
    assert_int_equal(gpu_for_each(gpu_scaled(CASES), ENDLESS_PATIENCE, check_dealing, NULL), 0);
}
