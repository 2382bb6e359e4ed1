/* Forces every kernel that takes quantised operands, at sizes drawn from its own tile. */
#include <stdio.h>
#include <stdlib.h>

#include "gpu/table.h"
#include "quantised/quantised.h"
#include "support/case_draws.h"
#include "support/parallel.h"

enum { FORMS = 256, CASES_PER_KERNEL = 60, PLANS_PER_CASE = 4, WIDTH_STEP = 8, MOST_GROUPS = 3 };
enum { BLOCK = TCMM_SCALE_BLOCK };

/* A form is a call's types and parts. The planner says which ones each kernel takes. */
typedef struct {
    const table_kernel *kernel;
    int forms[FORMS];
    int count;
} subject;

static case_quantised_kind kind_of_form(int form) {
    return (case_quantised_kind)(form % (CASE_BLOCKS + 1));
}

static test_case draw_form(int form) {
    test_rng rng = {test_mix(16, (uint64_t)form)};
    test_case call = case_random_quantised_types(&rng, kind_of_form(form));
    case_random_quantised_parts(&rng, kind_of_form(form), &call);
    if (call.batch == 0 || call.batch > MOST_GROUPS)
        call.batch = MOST_GROUPS;
    return call;
}

static void add_operands(test_rng *rng, int form, bool as_in_models, test_case *call) {
    case_random_quantised_operands(rng, kind_of_form(form), as_in_models, call);
    if (call->alpha == 0 && !call->device_alpha)
        call->alpha = 2; /* or there would be nothing to multiply */
}

/* A query looks only at the alignment of pointers, so the operands may as well be the CPU's. */
static void offer_form(tcmm_device *cpu, int form, subject *subjects, int count) {
    test_rng rng = {(uint64_t)form};
    test_case call = draw_form(form);
    call.m = WIDTH_STEP;
    call.n = 16;
    call.k = BLOCK;
    add_operands(&rng, form, true, &call);
    case_run run;
    assert_true(case_open(&run, cpu, &call));
    for (subject *each = subjects; each < subjects + count; each++) {
        const tcmm_options options = {.size = sizeof options, .kernel = each->kernel->name};
        tcmm_plan_info plan = {.size = sizeof plan};
        if (tcmm_query(gpu_device(), &run.op, &options, &plan) == TCMM_OK && !plan.packs)
            each->forms[each->count++] = form;
    }
    case_close(&run);
}

/* Gates and groups take turns, so that even the few cases of a checked run meet both. */
static int choose_form(const subject *self, int index, test_rng *rng) {
    int form = 0;
    for (int tries = 0; tries < 32; tries++) {
        form = self->forms[test_between(rng, 0, self->count - 1)];
        const test_case call = draw_form(form);
        if (!call.extension.gate.dtype == !(index & 1) && !call.extension.grouping == !(index & 2))
            break;
    }
    return form;
}

/* The widths are 8 and the multiples of 16. Each gets its turn with each kind of shape. */
static int width_for(const table_kernel *kernel, int index) {
    const int width = kernel->tile_n - index / 3 % (kernel->tile_n / 16 + 1) * 16;
    return width ? width : WIDTH_STEP;
}

/* A weight's columns lie along the tile's first side, half of which a gate takes. The tokens lie
 * along its second, which may have any narrower width. Returns an SM limit. */
static int32_t choose_shape(const table_kernel *kernel, int index, test_rng *rng, test_case *call) {
    const int64_t columns = kernel->tile_m / (call->extension.gate.dtype ? 2 : 1);
    const int64_t width = width_for(kernel, index);
    const int64_t groups = call->extension.grouping ? call->batch : 1;
    const bool is_checked = gpu_is_checked_run();
    if (index % 3 == 0) { /* round the pipeline several times, or split k */
        call->m = case_near_edge(rng, index % 9 == 6 ? width : 2 * WIDTH_STEP, 1);
        call->n = case_near_edge(rng, columns, 1);
        call->k = case_near_edge(rng, BLOCK, is_checked ? 9 : test_between(rng, 8, 36));
        return 0;
    }
    const bool many_tiles = index % 6 == 1;
    call->m = many_tiles ? case_near_edge(rng, is_checked ? 3 * WIDTH_STEP : kernel->tile_n, 2)
                         : groups * (width - WIDTH_STEP) + case_near_edge(rng, WIDTH_STEP, groups);
    call->n = case_near_edge(rng, columns, many_tiles ? 3 : test_between(rng, 1, 2));
    call->k = case_near_edge(rng, BLOCK, test_between(rng, 1, 3));
    return many_tiles ? (int32_t)test_between(rng, 1, 3) : 0;
}

/* Kernels have loops of their own for this, which few random calls would reach. */
static void make_scales_f32(test_case *call) {
    case_operand *const scales[] = {&call->scale_a, &call->scale_b, &call->extension.scale_gate};
    for (size_t i = 0; i < sizeof scales / sizeof(case_operand *); i++)
        if (scales[i]->dtype)
            scales[i]->dtype = TCMM_F32;
}

static plan_survey try_case(const subject *self, int index, test_rng rng) {
    const int form = choose_form(self, index, &rng);
    test_case call = draw_form(form);
    tcmm_options options = gpu_options();
    options.kernel = self->kernel->name;
    options.sm_limit = choose_shape(self->kernel, index, &rng, &call);
    call.seed += (uint64_t)index;
    if (index % 3 == 0 && !test_one_in(&rng, 4))
        call.data = CASE_INTEGERS; /* every split of k gives the same bits, and one check */
    if (call.quantisation.has_blocks &&
        index % 3 == 1) /* whole chunks of scales, tile after tile */
        call.k = case_near_edge(&rng, BLOCK, test_between(&rng, 4, gpu_is_checked_run() ? 5 : 10));
    add_operands(&rng, form, index % 8 != 7, &call);
    if (index % 5 < 3)
        make_scales_f32(&call);
    (void)snprintf(call.label, sizeof call.label, "edge case %d sm_limit=%d", index,
                   (int)options.sm_limit);
    plan_survey survey = {.rng = rng,
                          .plans_per_case = gpu_is_checked_run() ? 1 : PLANS_PER_CASE,
                          .patience = ENDLESS_PATIENCE};
    if (index % 3 == 2 || index % 6 == 4) { /* the cases whose m fills the width */
        survey.width = width_for(self->kernel, index);
        survey_case(&survey, &call, &options);
        survey.width = 0;
    }
    if (survey.runs == 0)
        survey_case(&survey, &call, &options);
    return survey;
}

/* A kernel need not take every layout and epilogue, so a case has a few tries. */
static int check_case(void *context, int task) {
    enum { TRIES = 12 };
    const subject *self = (const subject *)context + task / gpu_scaled(CASES_PER_KERNEL);
    const int index = task % gpu_scaled(CASES_PER_KERNEL);
    plan_survey survey = {.rng = {test_mix(table_seed(self->kernel->name), (uint64_t)index)}};
    for (int try = 0; try < TRIES && survey.runs + survey.failures == 0; try++)
        survey = try_case(self, index, survey.rng);
    return survey.failures;
}

/* Keeps the kernels that take some form. Returns how many should have, but did not. */
static int find_subjects(subject *subjects, int *count) {
    int offered = 0;
    for (const table_kernel *kernel = table_kernels; kernel < table_kernels + table_kernel_count;
         kernel++)
        if (table_role(kernel) != KERNEL_PLAIN && gpu_is_selected(kernel->name))
            subjects[offered++].kernel = kernel;
    tcmm_device *cpu = NULL;
    assert_int_equal(tcmm_device_open("cpu", &cpu), TCMM_OK);
    for (int form = 0; form < FORMS; form++)
        offer_form(cpu, form, subjects, offered);
    tcmm_device_close(cpu);
    int idle = 0;
    for (const subject *each = subjects; each < subjects + offered; each++)
        if (each->count > 0) {
            subjects[(*count)++] = *each;
        } else if (table_role(each->kernel) == KERNEL_QUANTISED && gpu_is_hopper()) {
            print_error("%s takes no quantised product\n", each->kernel->name);
            idle++;
        }
    return idle;
}

void tile_edges(void **state) {
    (void)state;
    gpu_require();
    subject *subjects = test_allocate(table_kernel_count * sizeof *subjects);
    int count = 0;
    int idle = find_subjects(subjects, &count);
    const int failures =
        gpu_for_each(count * gpu_scaled(CASES_PER_KERNEL), ENDLESS_PATIENCE, check_case, subjects);
    for (int i = 0; i < count; i++)
        idle += ledger_runs(subjects[i].kernel->name) == 0;
    free(subjects);
    assert_int_equal(failures, 0);
    assert_int_equal(idle, 0);
    if (count == 0)
        skip();
}
