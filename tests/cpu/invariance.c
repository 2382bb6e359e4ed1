/* What a result must not depend on. */
#include <stdlib.h>
#include <string.h>

#include "cpu/reproducible.h"
#include "support/parallel.h"

/* Multiplies the first m rows of a, into d from row `first` on. */
static tcmm_op rows_of(const case_run *run, int64_t m, int64_t first) {
    tcmm_op op = run->op;
    op.d.data = test_element(&run->op.d, 0, first, 0);
    op.a.rows = op.d.rows = m;
    return op;
}

/* Each call leaves one row that no later call overwrites, so one download checks them all. Row
 * m - 1 of d ends up as the first or the last row of the product with m rows. */
static bool kept_rows_match(case_run *run, int64_t most_rows, bool last, const float *right) {
    assert_true(case_upload(run));
    for (int64_t step = 0; step < most_rows; step++) {
        const tcmm_op op = last ? rows_of(run, most_rows - step, 0) : rows_of(run, step + 1, step);
        expect_ok(tcmm_gemm(run->device, &op, NULL));
    }
    assert_true(case_download(run));
    for (int64_t row = 0; row < most_rows; row++) {
        if (memcmp(test_element(&run->result, 0, row, 0), right + (last ? row * run->call.n : 0),
                   (size_t)run->call.n * sizeof *right) == 0)
            continue;
        const tcmm_op op = rows_of(run, row + 1, 0);
        tcmm_plan_info plan = {.size = sizeof plan};
        expect_ok(tcmm_query(run->device, &op, NULL, &plan));
        return case_fail(run, "the %s row differs with m = %ld, under %s", last ? "last" : "first",
                         row + 1, plan.name);
    }
    return true;
}

bool rows_ignore_m(tcmm_device *device, tcmm_dtype in, int64_t most_rows, int64_t width) {
    test_case call = case_plain(in, TCMM_F32, 2 * most_rows, width, width);
    call.b.col_major = true;
    call.data = CASE_NORMAL;
    call.flags = TCMM_REPRODUCIBLE;
    case_run run;
    assert_true(case_open(&run, device, &call) && case_execute(&run, NULL) && case_verify(&run));
    const size_t bytes = (size_t)(most_rows * width) * sizeof(float);
    float *right = memcpy(test_allocate(bytes), run.result.data, bytes);
    const bool same = kept_rows_match(&run, most_rows, true, right) &&
                      kept_rows_match(&run, most_rows, false, right);
    free(right);
    case_close(&run);
    return same;
}

static bool gives(case_run *run, tcmm_options options, uint64_t right) {
    options.size = sizeof options;
    return case_execute(run, &options) &&
           (case_hash(run) == right ||
            case_fail(run, "the bits changed (workspace_bytes %zu, sm_limit %d)",
                      options.workspace_bytes, options.sm_limit));
}

static bool every_plan_gives(case_run *run, uint64_t right) {
    size_t count = 0;
    expect_ok(tcmm_query_all(run->device, &run->op, NULL, NULL, 0, &count));
    assert_true(count > 0);
    tcmm_plan_info *plans = test_allocate(count * sizeof *plans);
    plans[0].size = sizeof *plans;
    expect_ok(tcmm_query_all(run->device, &run->op, NULL, plans, count, &count));
    int failures = 0;
    for (size_t i = 0; i < count && failures < 3; i++)
        failures += !gives(run, (tcmm_options){.kernel = plans[i].name}, right);
    free(plans);
    return failures == 0;
}

/* Floats are split in the workspace, and no other way gives their bits, so a GPU may refuse. */
static bool is_refused_for_space(const case_run *run, const tcmm_options *options) {
    tcmm_plan_info plan = {.size = sizeof plan};
    return (run->call.a.dtype == TCMM_F32 || run->call.a.dtype == TCMM_F32FAST) &&
           tcmm_query(run->device, &run->op, options, &plan) == TCMM_OUT_OF_MEMORY;
}

static bool every_limit_gives(case_run *run, uint64_t right) {
    enum { AMPLE_BYTES = 32 << 20 };
    static const size_t sizes[] = {0, 4 << 10, 256 << 10, 1 << 20, AMPLE_BYTES};
    static const int32_t limits[] = {1, 2, 3, 16, 100};
    tcmm_options options = {.size = sizeof options};
    expect_ok(tcmm_alloc(run->device, AMPLE_BYTES, &options.workspace));
    bool same = true;
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        options.workspace_bytes = sizes[i];
        if (sizes[i] == AMPLE_BYTES || !is_refused_for_space(run, &options))
            same &= gives(run, options, right);
    }
    for (int i = 0; i < COUNT_OF(limits); i++)
        same &= gives(run, (tcmm_options){.sm_limit = limits[i]}, right);
    expect_ok(tcmm_free(run->device, options.workspace));
    return same;
}

static bool every_layout_gives(tcmm_device *device, test_case call, uint64_t right) {
    bool same = true;
    for (int form = 0; form < 6; form++) {
        call.a.col_major = form & 1;
        call.b.col_major = form & 2;
        call.d.col_major = form % 3 == 1;
        call.a.offset = call.b.offset = call.d.offset = form >= 4;
        call.a.flip_cols = call.b.flip_rows = form == 5;
        case_run run;
        same &= case_open(&run, device, &call) && gives(&run, (tcmm_options){0}, right);
        case_close(&run);
    }
    return same;
}

bool bits_ignore_how_it_is_run(tcmm_device *device, const test_case *call) {
    case_run run;
    assert_true(case_open(&run, device, call) && case_execute(&run, NULL) && case_verify(&run));
    const uint64_t right = case_hash(&run);
    bool same = every_plan_gives(&run, right);
    same &= every_limit_gives(&run, right);
    case_close(&run);
    return every_layout_gives(device, *call, right) && same;
}
