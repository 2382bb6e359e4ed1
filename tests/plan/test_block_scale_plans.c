/* Products with block scales that lie just within, and just beyond, what a kernel can address. */
#include "support/suite.h"
#include "tcmm.h"

enum { ROWS = 8192, N = 1024, K = 1024, BLOCKS = K / TCMM_SCALE_BLOCK };

static tcmm_device *model;

static tcmm_op product_from(int64_t source_rows) {
    tcmm_op op = tcmm_matmul(tcmm_row_major(NULL, TCMM_E4M3, source_rows, K),
                             tcmm_col_major(NULL, TCMM_E4M3, K, N),
                             tcmm_row_major(NULL, TCMM_BF16, ROWS, N));
    op.scale_block = TCMM_SCALE_BLOCK;
    op.scale_a = tcmm_row_major(NULL, TCMM_F32, source_rows, BLOCKS);
    op.scale_b = tcmm_col_major(NULL, TCMM_F32, BLOCKS, N / TCMM_SCALE_BLOCK);
    return op;
}

/* With no pass before it, which could gather the rows. */
static bool can_run(const tcmm_op *op, const char *kernel) {
    const tcmm_options options = {.size = sizeof options, .kernel = kernel};
    tcmm_plan_info plan = {.size = sizeof plan};
    return tcmm_query(model, op, &options, &plan) == TCMM_OK && !plan.packs;
}

static void an_upright_gather_has_16_bit_indices(void **state) {
    (void)state;
    static const int32_t unread[1];
    for (int64_t source_rows = 65535; source_rows <= 65536; source_rows++) {
        tcmm_op op = product_from(source_rows);
        op.a_rows = unread;
        assert_int_equal(can_run(&op, "tcmm_wgmma_blocks_fp8_128x256_upright"),
                         source_rows == 65535);
        assert_true(can_run(&op, "tcmm_wgmma_blocks_fp8_256x112"));
    }
}

static void upright_groups_need_a_stride_that_tma_can_clip(void **state) {
    (void)state;
    static const int32_t unread[2];
    const int64_t too_far = INT64_C(1) << 33;
    for (int64_t stride = too_far - 8; stride <= too_far; stride += 8) {
        tcmm_op op = product_from(ROWS);
        op.d.row_stride = stride;
        assert_true(can_run(&op, "tcmm_wgmma_blocks_fp8_128x256_upright"));
        op.grouping = TCMM_GROUP_ROWS;
        op.ends = unread;
        op.batch = 2;
        op.scale_a.batch_stride = 0;
        assert_int_equal(can_run(&op, "tcmm_wgmma_blocks_fp8_128x256_upright"), stride < too_far);
        assert_true(can_run(&op, "tcmm_wgmma_blocks_fp8_256x112"));
    }
}

/* The second product must not get the first one's plan from the cache. */
static void scales_too_far_apart_leave_wgmma(void **state) {
    (void)state;
    for (int64_t span = INT64_C(1) << 30; span <= INT64_C(1) << 32; span *= 4) {
        tcmm_op op = product_from(ROWS);
        op.scale_a.row_stride = span / ROWS;
        tcmm_plan_info plan = {.size = sizeof plan};
        assert_int_equal(tcmm_query(model, &op, NULL, &plan), TCMM_OK);
        assert_int_equal(plan.engine, span < INT32_MAX ? TCMM_ENGINE_WGMMA : TCMM_ENGINE_FMA);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_upright_gather_has_16_bit_indices),
        cmocka_unit_test(upright_groups_need_a_stride_that_tma_can_clip),
        cmocka_unit_test(scales_too_far_apart_leave_wgmma),
    };
    if (tcmm_device_open("model:h100", &model) != TCMM_OK)
        return 1;
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    tcmm_device_close(model);
    return failures;
}
