/* Forces every kernel for plain products, at sizes drawn from its own tile. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/checked.h"
#include "engines/gemv/params.h"
#include "engines/table.h"
#include "engines/wgmma/params.h"
#include "gpu/plans.h"
#include "gpu/table.h"
#include "support/case_draws.h"

/* A row of any engine's table. The columns from `least_n` on are those that only some have. */
typedef struct {
    const char *name, *family;
    tcmm_input input;
    int tile_m, tile_n;
    int least_n, consumers, mode, warps, stages, blocks_per_sm;
    bool thin, splits_k;
} kernel_row;

static const kernel_row table[] = {
#define TCMM_KERNEL(name, family, target, input, tile_m, tile_n, ...) \
    {#name, #family, TCMM_INPUT_##input, tile_m, tile_n, __VA_ARGS__},
#include "engines/fma/variants.def"
#include "engines/gemv/variants.def"
#include "engines/mma/variants.def"
#include "engines/wgmma/unpacked/variants.def"
#include "engines/wgmma/variants.def"
#undef TCMM_KERNEL
};

enum { CASES_PER_ROW = 30, PLANS_PER_CASE = 4, FAILURES_PER_ROW = 3, MOST_PANELS = 40 };

typedef enum {
    SHAPE_EDGES,      /* around the edges of a tile or two, with a short k */
    SHAPE_DEEP,       /* k goes several times round the pipeline */
    SHAPE_MANY_TILES, /* more tiles than blocks */
} shape_kind;

/* Their number is odd, so that each meets every layout. */
static const shape_kind shape_cycle[] = {SHAPE_MANY_TILES, SHAPE_DEEP, SHAPE_EDGES, SHAPE_EDGES,
                                         SHAPE_EDGES};

static tcmm_dtype input_type(const kernel_row *row, test_rng *rng) {
    static const tcmm_dtype any[] = {TCMM_F32,  TCMM_F32,  TCMM_F16,  TCMM_BF16,
                                     TCMM_TF32, TCMM_E4M3, TCMM_E5M2, TCMM_F32FAST};
    if (row->thin)
        return TCMM_F32;
    switch (row->input) {
    case TCMM_INPUT_F16: return TCMM_F16;
    case TCMM_INPUT_BF16: return TCMM_BF16;
    case TCMM_INPUT_TF32: return TCMM_TF32;
    case TCMM_INPUT_S8: return TCMM_S8;
    case TCMM_INPUT_FP8:
    case TCMM_INPUT_FP8FAST: return test_one_in(rng, 2) ? TCMM_E4M3 : TCMM_E5M2;
    case TCMM_INPUT_F32: return TCMM_F32;
    case TCMM_INPUT_F32FAST: return TCMM_F32FAST;
    case TCMM_INPUT_F64:
    case TCMM_INPUT_ANY: break;
    }
    return any[test_random(rng) % (sizeof any / sizeof *any)];
}

static int64_t edge_size(test_rng *rng, int64_t tile) {
    if (test_one_in(rng, 8))
        return test_between(rng, 1, 3);
    return case_near_edge(rng, tile, test_between(rng, 1, 2));
}

static bool has_planes(const kernel_row *row) {
    return row->input == TCMM_INPUT_F32 || row->input == TCMM_INPUT_F32FAST;
}

static int64_t panel_of(const kernel_row *row, const test_case *call) {
    return TCMM_PANEL_BYTES / (has_planes(row) ? 2 : test_format_of(call->a.dtype)->bytes);
}

static void choose_shape(test_case *call, const kernel_row *row, shape_kind kind, test_rng *rng) {
    int64_t panels = test_between(rng, 1, 3);
    call->batch = kind != SHAPE_DEEP && test_one_in(rng, 4) ? 2 : 1;
    if (kind == SHAPE_EDGES) {
        call->m = edge_size(rng, row->tile_m);
        call->n = edge_size(rng, row->tile_n);
    } else if (kind == SHAPE_DEEP) {
        call->m = case_near_edge(rng, row->tile_m, 1);
        call->n = case_near_edge(rng, row->tile_n, 1);
        panels = test_between(rng, MOST_PANELS / 2, MOST_PANELS);
    } else {
        call->m = case_near_edge(rng, row->tile_m, test_between(rng, 3, 4) / call->batch);
        call->n = case_near_edge(rng, row->tile_n, 3);
        panels = test_between(rng, 1, 6);
    }
    call->k = case_near_edge(rng, panel_of(row, call), panels);
    if (test_one_in(rng, 3)) { /* for the plans that swap the operands */
        const int64_t m = call->m;
        call->m = call->n;
        call->n = m;
    }
}

static case_operand aligned_layout(tcmm_dtype dtype, bool col_major, int64_t rows, int64_t cols) {
    return (case_operand){
        .dtype = dtype, .col_major = col_major, .padding = -(col_major ? rows : cols) & 15};
}

/* The operand keeps its random, mostly awkward, strides one time in four. */
static void choose_layout(case_operand *operand, bool col_major, int64_t rows, int64_t cols,
                          test_rng *rng) {
    if (test_one_in(rng, 4)) {
        operand->col_major = col_major;
        operand->offset |= test_one_in(rng, 2);
    } else {
        *operand = aligned_layout(operand->dtype, col_major, rows, cols);
    }
}

static void remove_epilogue(test_case *call) {
    call->alpha = 1;
    call->beta = 0;
    call->device_alpha = call->device_beta = false;
    call->c = call->bias = call->scale_a = call->scale_b = (case_operand){0};
    call->activation = TCMM_NO_ACTIVATION;
}

/* A random call gives the types, the epilogue and the data; the row and the index give the rest. */
static test_case case_for(const kernel_row *row, int index, shape_kind kind, test_rng *rng) {
    test_case call = case_random(rng, input_type(row, rng), 64);
    choose_shape(&call, row, kind, rng);
    choose_layout(&call.a, index & 1, call.m, call.k, rng);
    choose_layout(&call.b, !(index & 2), call.k, call.n, rng);
    choose_layout(&call.d, index & 4, call.m, call.n, rng);
    if (test_one_in(rng, 3))
        remove_epilogue(&call);
    if (call.alpha == 0 && !call.device_alpha)
        call.alpha = 2; /* or there would be nothing to multiply */
    call.flags = row->input == TCMM_INPUT_FP8FAST ? TCMM_FAST_ACCUMULATE : 0;
    if (kind == SHAPE_DEEP && !test_one_in(rng, 4))
        call.data = CASE_INTEGERS; /* every split of k gives the same bits, and one check */
    case_sometimes_constant_b(&call);
    return call;
}

/* A wgmma kernel has a loop for each width and flags. The flags say that a and b are
 * MN-major, or for FP8 that they are e5m2, or for planes that they trade places. */
static int loops_per_width(const kernel_row *row) {
    return row->input == TCMM_INPUT_S8                        ? 1
           : row->input == TCMM_INPUT_TF32 || has_planes(row) ? 2
                                                              : 4;
}

static test_case case_for_loop(const kernel_row *row, int width, int flags, test_rng *rng) {
    test_case call = case_for(row, 0, SHAPE_EDGES, rng);
    const bool is_fp8 = row->input == TCMM_INPUT_FP8 || row->input == TCMM_INPUT_FP8FAST;
    const int64_t rows = row->tile_m - test_between(rng, 0, 20);
    const int64_t cols = width + test_between(rng, 1, width);
    const bool swaps = has_planes(row) && flags;
    call.m = swaps ? cols : rows;
    call.n = swaps ? rows : cols;
    call.k = panel_of(row, &call) + test_between(rng, 1, 16);
    call.batch = 1;
    if (is_fp8) {
        call.a.dtype = flags & 1 ? TCMM_E5M2 : TCMM_E4M3;
        call.b.dtype = flags & 2 ? TCMM_E5M2 : TCMM_E4M3;
    }
    call.a = aligned_layout(call.a.dtype, !is_fp8 && flags & 1, call.m, call.k);
    call.b = aligned_layout(call.b.dtype, is_fp8 || !(flags & 2), call.k, call.n);
    choose_layout(&call.d, test_one_in(rng, 2), call.m, call.n, rng);
    return call;
}

typedef struct {
    const kernel_row *rows[TCMM_VARIANT_COUNT];
    int count;
    atomic_int runs, idle_rows;
} row_list;

static int check_row(void *context, int index) {
    row_list *list = context;
    const kernel_row *row = list->rows[index];
    if (gpu_is_checked_run()) /* these are slow enough to be cut short */
        fprintf(stderr, "starting %s\n", row->name);
    test_rng rng = {table_seed(row->name)};
    plan_survey survey = {
        .rng = {test_random(&rng)}, .plans_per_case = PLANS_PER_CASE, .patience = FAILURES_PER_ROW};
    for (int i = 0; i < gpu_scaled(CASES_PER_ROW) || (survey.runs == 0 && i < CASES_PER_ROW); i++) {
        const shape_kind kind = shape_cycle[(size_t)i % (sizeof shape_cycle / sizeof *shape_cycle)];
        const test_case call = case_for(row, i, kind, &rng);
        tcmm_options options = gpu_options();
        options.kernel = row->name;
        options.sm_limit = kind == SHAPE_MANY_TILES ? (int32_t)test_between(&rng, 1, 5) : 0;
        const int failures = survey.failures;
        survey_case(&survey, &call, &options);
        if (survey.failures > failures && options.sm_limit)
            fprintf(stderr, "%s: that was with an SM limit of %d\n", row->name, options.sm_limit);
    }
    if (survey.runs == 0) {
        fprintf(stderr, "%s ran no case: %s\n", row->name, tcmm_error());
        list->idle_rows++;
    }
    list->runs += survey.runs;
    return survey.failures;
}

static int check_loops(void *context, int index) {
    row_list *list = context;
    const kernel_row *row = list->rows[index];
    test_rng rng = {table_seed(row->name) + 1};
    plan_survey survey = {
        .rng = {test_random(&rng)}, .plans_per_case = 2, .patience = FAILURES_PER_ROW};
    tcmm_options options = gpu_options();
    options.kernel = row->name;
    for (survey.width = row->least_n; survey.width <= row->tile_n; survey.width += 8) {
        if (!TCMM_HAS_WIDTH(row->input, row->least_n, row->tile_n, survey.width))
            continue;
        for (int flags = 0; flags < loops_per_width(row) && survey.failures < survey.patience;
             flags++) {
            const test_case call = case_for_loop(row, survey.width, flags, &rng);
            const int runs = survey.runs;
            survey.swaps = has_planes(row) && flags;
            survey_case(&survey, &call, &options);
            if (survey.runs == runs) {
                fprintf(stderr, "%s has no plan of width %d and flags %d\n", row->name,
                        survey.width, flags);
                survey.failures++;
            }
        }
    }
    list->runs += survey.runs;
    return survey.failures;
}

/* Tiles with a plain epilogue, several for each block, whose stores wait for the next. */
static int check_deferred(void *context, int index) {
    row_list *list = context;
    const kernel_row *row = list->rows[index];
    test_rng rng = {table_seed(row->name) + 2};
    plan_survey survey = {.rng = {test_random(&rng)},
                          .plans_per_case = 4,
                          .patience = FAILURES_PER_ROW,
                          .width = TCMM_DEFERRED_WIDTH};
    const bool defers = row->tile_n == TCMM_DEFERRED_WIDTH &&
                        (row->input == TCMM_INPUT_F16 || row->input == TCMM_INPUT_BF16);
    for (int layout = 0; defers && layout < gpu_scaled(8); layout++) {
        test_case call = case_for(row, 0, SHAPE_EDGES, &rng);
        remove_epilogue(&call);
        call.batch = test_between(&rng, 1, 2);
        call.m = 8 * test_between(&rng, 33, 48);
        call.n = 8 * test_between(&rng, 33, 80);
        call.k = panel_of(row, &call) * TCMM_DEFERRED_BOXES + test_between(&rng, -8, 100);
        call.a = aligned_layout(call.a.dtype, layout & 1, call.m, call.k);
        call.b = aligned_layout(call.a.dtype, layout & 2, call.k, call.n);
        call.d = aligned_layout(call.a.dtype, layout & 4, call.m, call.n);
        tcmm_options options = gpu_options();
        options.kernel = row->name;
        options.sm_limit = (int32_t)test_between(&rng, 2, 4);
        const int runs = survey.runs;
        survey_case(&survey, &call, &options);
        survey.failures += survey.runs == runs;
    }
    list->runs += survey.runs;
    return survey.failures;
}

/* ---- The gemv kernels, whose threads lie in another way for each width and layout of b ---- */

typedef enum {
    LINES_WHOLE,   /* aligned, and whole vectors long */
    LINES_RAGGED,  /* aligned, and of any length */
    LINES_SHIFTED, /* adjacent elements, at any alignment */
    LINES_ANY,     /* a random call's strides */
    LINES_KINDS
} lines_kind;

enum { LEAST_GEMV_WIDTHS = 4, VECTOR_MULTIPLE = 8 };

static void lay_out_lines(case_operand *operand, lines_kind kind, bool col_major, int64_t rows,
                          int64_t cols, test_rng *rng) {
    if (kind == LINES_SHIFTED)
        *operand = (case_operand){.dtype = operand->dtype, .offset = test_between(rng, 0, 7)};
    else if (kind != LINES_ANY)
        *operand = aligned_layout(operand->dtype, col_major, rows, cols);
    operand->col_major = col_major;
}

/* With `swaps`, the few rows are the columns of d. */
static test_case case_for_width(const kernel_row *row, int width, bool k_major, lines_kind kind,
                                bool swaps, test_rng *rng) {
    static const tcmm_dtype words[] = {TCMM_F32, TCMM_F32, TCMM_TF32, TCMM_F32FAST};
    const tcmm_dtype in =
        row->input == TCMM_INPUT_TF32 ? words[test_between(rng, 0, 3)] : input_type(row, rng);
    test_case call = case_random(rng, in, 64);
    const int64_t round_k = TCMM_GEMV_THREADS * TCMM_GEMV_ROUND_VECTORS * TCMM_GEMV_VECTOR_BYTES /
                            test_format_of(in)->bytes / width;
    const int64_t few = test_between(rng, 1, test_one_in(rng, 4) ? 3 * row->tile_m : row->tile_m);
    const int64_t unit = kind == LINES_WHOLE ? VECTOR_MULTIPLE : 1;
    const int64_t many = tcmm_round_up(tcmm_max(edge_size(rng, width), !k_major * 2), unit);
    call.k =
        tcmm_round_up(test_one_in(rng, 6) ? test_between(rng, 2, 20)
                                          : case_near_edge(rng, round_k, test_between(rng, 1, 5)),
                      unit);
    call.m = swaps ? many : few;
    call.n = swaps ? few : many;
    call.batch = test_one_in(rng, 4) ? 2 : 1;
    const bool few_is_k_major = kind == LINES_WHOLE || !test_one_in(rng, 3);
    lay_out_lines(&call.a, kind, !(swaps ? k_major : few_is_k_major), call.m, call.k, rng);
    lay_out_lines(&call.b, kind, swaps ? few_is_k_major : k_major, call.k, call.n, rng);
    choose_layout(&call.d, test_one_in(rng, 2), call.m, call.n, rng);
    if (test_one_in(rng, 3))
        remove_epilogue(&call);
    if (call.alpha == 0 && !call.device_alpha)
        call.alpha = 2;
    if (test_one_in(rng, 8))
        call.data = CASE_SPECIAL; /* a neighbour's NaN must not spread */
    return call;
}

/* Returns whether the kernel has this width for this layout. */
static bool check_width(const kernel_row *row, int width, bool k_major, plan_survey *survey,
                        test_rng *rng) {
    char tile[64];
    (void)snprintf(tile, sizeof tile, "%.*s%d/", (int)(strrchr(row->name, 'x') + 1 - row->name),
                   row->name, width);
    survey->tile = tile;
    const int runs = survey->runs;
    const int first = (int)test_between(rng, 0, LINES_KINDS - 1);
    for (int i = 0; i < gpu_scaled(3 * LINES_KINDS); i++) {
        survey->swaps = test_one_in(rng, 3);
        const test_case call = case_for_width(
            row, width, k_major, (lines_kind)((first + i) % LINES_KINDS), survey->swaps, rng);
        tcmm_options options = gpu_options();
        options.kernel = row->name;
        options.sm_limit = test_one_in(rng, 3) ? (int32_t)test_between(rng, 1, 3) : 0;
        survey_case(survey, &call, &options);
    }
    survey->tile = NULL;
    return survey->runs > runs;
}

static int check_widths(void *context, int index) {
    row_list *list = context;
    const kernel_row *row = list->rows[index];
    test_rng rng = {table_seed(row->name)};
    plan_survey survey = {
        .rng = {test_random(&rng)}, .plans_per_case = PLANS_PER_CASE, .patience = FAILURES_PER_ROW};
    int widths[2] = {0};
    for (int width = 1; width <= row->tile_n; width *= 2)
        for (int k_major = 0; k_major < 2; k_major++)
            widths[k_major] += check_width(row, width, k_major, &survey, &rng);
    if (widths[0] < LEAST_GEMV_WIDTHS || widths[1] < LEAST_GEMV_WIDTHS ||
        survey.most_launches < 2) {
        fprintf(stderr, "%s ran %d and %d widths, in at most %d launches\n", row->name, widths[0],
                widths[1], (int)survey.most_launches);
        list->idle_rows++;
    }
    list->runs += survey.runs;
    return survey.failures;
}

/* ---- The tests ---- */

static void check_family(const char *family, int (*check)(void *context, int index)) {
    row_list list = {0};
    for (size_t i = 0; i < sizeof table / sizeof *table; i++)
        if (strcmp(table[i].family, family) == 0 && gpu_is_selected(table[i].name))
            list.rows[list.count++] = &table[i];
    const int failures = gpu_for_each(list.count, INT32_MAX, check, &list);
    print_message("%d kernels, %d runs, %d failures\n", list.count, (int)list.runs, failures);
    assert_int_equal(failures, 0);
    if (gpu_is_hopper())
        assert_int_equal(list.idle_rows, 0);
    if (list.count == 0 || list.idle_rows > 0)
        skip();
}

static void fma_rows(void **state) {
    (void)state;
    gpu_require();
    check_family("fma", check_row);
}

static void mma_rows(void **state) {
    (void)state;
    gpu_require();
    check_family("mma", check_row);
}

static void gemv_rows(void **state) {
    (void)state;
    gpu_require();
    check_family("gemv", check_widths);
}

static void gemv_mma_rows(void **state) {
    (void)state;
    gpu_require();
    check_family("gemv_mma", check_widths);
}

static void wgmma_rows(void **state) {
    (void)state;
    gpu_require_hopper();
    check_family("wgmma", check_row);
}

static void unpacked_rows(void **state) {
    (void)state;
    gpu_require_hopper();
    check_family("wgmma_unpacked", check_row);
}

static void wgmma_loops(void **state) {
    (void)state;
    gpu_require_hopper();
    if (gpu_is_checked_run()) /* they differ in one instruction, and would take too long */
        skip();
    check_family("wgmma", check_loops);
}

static void wgmma_deferred_stores(void **state) {
    (void)state;
    gpu_require_hopper();
    check_family("wgmma", check_deferred);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fma_rows),      cmocka_unit_test(mma_rows),
        cmocka_unit_test(gemv_rows),     cmocka_unit_test(gemv_mma_rows),
        cmocka_unit_test(wgmma_rows),    cmocka_unit_test(wgmma_loops),
        cmocka_unit_test(unpacked_rows), cmocka_unit_test(wgmma_deferred_stores)};
    gpu_filter_tests();
    return cmocka_run_group_tests(tests, gpu_set_up, gpu_tear_down);
}
