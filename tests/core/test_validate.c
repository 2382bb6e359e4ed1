#include <math.h>
#include <string.h>

#include "core/refusals.h"

static float memory[4][64];

/* 2 x 3 x 4 */
static tcmm_op plain(tcmm_dtype in, tcmm_dtype out) {
    return tcmm_matmul(tcmm_row_major(memory[0], in, 2, 4), tcmm_row_major(memory[1], in, 4, 3),
                       tcmm_row_major(memory[2], out, 2, 3));
}

static tcmm_matrix extra(tcmm_dtype dtype, int64_t rows, int64_t cols) {
    return tcmm_row_major(memory[3], dtype, rows, cols);
}

static void bad_fields_are_named(void **state) {
    (void)state;
    const tcmm_op valid = plain(TCMM_F16, TCMM_F32);
    tcmm_op op;
    expect_refusal(NULL, "op is NULL");
    REFUSED_WITH(valid, size, 0, "op.size is 0");
    REFUSED_WITH(valid, size, SIZE_MAX, "op.size");
    REFUSED_WITH(valid, b.dtype, TCMM_NO_TYPE, "b is required");
    REFUSED_WITH(valid, bias.dtype, (tcmm_dtype)77, "bias.dtype is 77");
    REFUSED_WITH(valid, d.reserved, 1, "d.reserved");
    REFUSED_WITH(valid, a.rows, -2, "a is -2 x 4");
    REFUSED_WITH(valid, batch, -1, "batch is -1");
    REFUSED_WITH(valid, activation, (tcmm_activation)5, "activation is 5");
    REFUSED_WITH(valid, flags, 66, "flags has the unknown bits 0x40");
}

static void bad_types_are_named(void **state) {
    (void)state;
    const tcmm_op real = plain(TCMM_F16, TCMM_F32);
    const tcmm_op whole = plain(TCMM_S8, TCMM_S32);
    tcmm_op op = plain(TCMM_S32, TCMM_S32);
    expect_refusal(&op, "only an output type");
    REFUSED_WITH(real, b.dtype, TCMM_BF16, "a is f16 and b is bf16");
    REFUSED_WITH(real, d.dtype, TCMM_TF32, "d is tf32");
    REFUSED_WITH(real, d.dtype, TCMM_S32, "only for s8 inputs");
    REFUSED_WITH(real, c, extra(TCMM_S8, 2, 3), "c is s8");
    REFUSED_WITH(real, bias, extra(TCMM_S32, 1, 3), "bias is s32");
    REFUSED_WITH(real, scale_b, extra(TCMM_F16, 1, 1), "scale_b is f16, but must be f32");
    REFUSED_WITH(whole, bias, extra(TCMM_F32, 1, 3), "bias is f32, but must be s32");
    REFUSED_WITH(whole, scale_a, extra(TCMM_F32, 1, 1), "scale_a is set");
    REFUSED_WITH(whole, activation, TCMM_SILU, "none or ReLU");
    REFUSED_WITH(whole, alpha, 0.5, "alpha is 0.5");
    REFUSED_WITH(whole, alpha, NAN, "alpha is nan");
    REFUSED_WITH(whole, beta, 0x1p31, "beta is 2147483648");
}

static void bad_shapes_name_both(void **state) {
    (void)state;
    const tcmm_op valid = plain(TCMM_F16, TCMM_F32);
    tcmm_op op;
    REFUSED_WITH(valid, b.rows, 5, "a is 2 x 4 and b is 5 x 3");
    REFUSED_WITH(valid, d.cols, 4, "d is 2 x 4, but must be 2 x 3");
    REFUSED_WITH(valid, c, extra(TCMM_F32, 3, 2), "c is 3 x 2 and d (m x n) is 2 x 3");
    REFUSED_WITH(valid, bias, extra(TCMM_F32, 3, 1), "bias is 3 x 1 and d (m x n) is 2 x 3");
    REFUSED_WITH(valid, scale_a, extra(TCMM_F32, 1, 3), "scale_a must be m x 1 or 1 x 1");
    REFUSED_WITH(valid, scale_b, extra(TCMM_F32, 2, 3), "scale_b must be 1 x n or 1 x 1");
    REFUSED_WITH(valid, batch, INT64_MAX, "under 2^63 elements");
    REFUSED_WITH(valid, a.row_stride, INT64_MIN, "must span under 2^63 bytes");
    REFUSED_WITH(valid, d.col_stride, INT64_C(1) << 60, "must span under 2^63 bytes");
}

static void bad_memory_is_named(void **state) {
    (void)state;
    tcmm_op valid = plain(TCMM_F16, TCMM_F32);
    valid.beta = 1;
    tcmm_op op;
    REFUSED_WITH(valid, b.data, (char *)memory[1] + 1, "aligned to 2 bytes");
    REFUSED_WITH(valid, beta_pointer, (char *)memory[3] + 2, "beta_pointer is");
    REFUSED_WITH(valid, a.data, NULL, "a.data is NULL");
    REFUSED_WITH(valid, d.data, NULL, "d.data is NULL");
    REFUSED_WITH(valid, d.row_stride, 2, "d overlaps itself");
    REFUSED_WITH(valid, d.col_stride, 0, "d overlaps itself");
    REFUSED_WITH(valid, b.data, &memory[2][5], "d overlaps b");
    REFUSED_WITH(valid, bias, valid.d, "d overlaps bias");
    REFUSED_WITH(valid, c, tcmm_col_major(memory[2], TCMM_F32, 2, 3), "d overlaps c");
    REFUSED_WITH(valid, alpha_pointer, &memory[2][5], "d overlaps alpha_pointer");
    /* A query needs no operands. */
    valid.a.data = valid.b.data = valid.d.data = NULL;
    expect_ok(tcmm_validate_op(&valid, false, &op));
}

static void what_is_not_read_may_be_null(void **state) {
    (void)state;
    tcmm_op given = plain(TCMM_F16, TCMM_F32);
    given.a.data = given.b.data = NULL;
    given.c = given.scale_a = tcmm_row_major(NULL, TCMM_F32, 1, 1);
    given.alpha = given.beta = 1e-60;
    const tcmm_op op = canonical(&given);
    assert_true(op.a.cols == 0 && op.b.rows == 0 && op.alpha == 0 && op.beta == 0);
    assert_true(!op.c.dtype && !op.scale_a.dtype);
    given.alpha_pointer = memory[3];
    expect_refusal(&given, "a.data is NULL");
    given.a.cols = given.b.rows = 0;
    assert_null(canonical(&given).alpha_pointer);
    given.beta_pointer = memory[3];
    expect_refusal(&given, "c.data is NULL");
    given.batch = 0;
    given.d.data = NULL;
    assert_int_equal(canonical(&given).batch, 0);
}

static void flags_that_do_not_apply_pass(void **state) {
    (void)state;
    tcmm_op given = plain(TCMM_F32FAST, TCMM_F32);
    given.flags = TCMM_FAST_ACCUMULATE | TCMM_REPRODUCIBLE;
    given.activation = TCMM_GELU_ERF;
    assert_int_equal(canonical(&given).flags, TCMM_REPRODUCIBLE);
    given.a.dtype = TCMM_E4M3;
    given.b.dtype = TCMM_E5M2;
    assert_int_equal(canonical(&given).flags, given.flags);
}

static void constant_b_stays_only_where_b_may_be_read_early(void **state) {
    (void)state;
    tcmm_op given = plain(TCMM_BF16, TCMM_F32);
    given.flags = TCMM_CONSTANT_B | TCMM_REPRODUCIBLE;
    assert_int_equal(canonical(&given).flags, given.flags);
    given.alpha = 0;
    assert_int_equal(canonical(&given).flags, TCMM_REPRODUCIBLE);
    given.alpha = 1;
    given.grouping = TCMM_GROUP_ROWS;
    given.ends = (const int32_t *)memory[3];
    assert_int_equal(canonical(&given).flags, TCMM_REPRODUCIBLE);
    given = plain(TCMM_F64, TCMM_F64);
    given.flags = TCMM_CONSTANT_B;
    assert_int_equal(canonical(&given).flags, given.flags);
}

static void longer_structs_pass_if_the_rest_is_zero(void **state) {
    (void)state;
    struct {
        tcmm_op op;
        char later[16];
    } newer = {plain(TCMM_F16, TCMM_F16), {0}};
    newer.op.size = sizeof newer;
    assert_int_equal(canonical(&newer.op).size, sizeof(tcmm_op));
    newer.later[15] = 1;
    expect_refusal(&newer.op, "does not have");
}

static int32_t indices[8];

static tcmm_op grouped(tcmm_grouping grouping) {
    const tcmm_op op = plain(TCMM_F16, TCMM_F32);
    return tcmm_grouped_matmul(op.a, op.b, op.d, grouping, indices, 2);
}

static void bad_groups_are_named(void **state) {
    (void)state;
    const tcmm_op dense = plain(TCMM_F16, TCMM_F32);
    const tcmm_op rows = grouped(TCMM_GROUP_ROWS);
    const tcmm_op sum = grouped(TCMM_GROUP_SUM);
    tcmm_op op;
    REFUSED_WITH(rows, grouping, (tcmm_grouping)3, "grouping is 3");
    REFUSED_WITH(dense, ends, indices, "ends is set");
    REFUSED_WITH(rows, ends, NULL, "ends is NULL");
    REFUSED_WITH(rows, ends, (int32_t *)((char *)indices + 2), "aligned to 4");
    REFUSED_WITH(rows, ends, (int32_t *)memory[2] + 5, "d overlaps ends");
    REFUSED_WITH(rows, batch, TCMM_MAX_GROUPS + 1, "at most 4096 groups");
    REFUSED_WITH(rows, bias, extra(TCMM_F32, 2, 3), "bias has 2 rows and batch_stride 6");
    REFUSED_WITH(rows, scale_a, extra(TCMM_F32, 2, 1), "scale_a has 2 rows");
    REFUSED_WITH(rows, a_rows, (int32_t *)memory[2] + 5, "d overlaps a_rows");
    REFUSED_WITH(sum, a_rows, indices, "a_rows is set, but TCMM_GROUP_SUM");
    REFUSED_WITH(sum, gate, sum.b, "gate is set, but TCMM_GROUP_SUM");
    REFUSED_WITH(sum, preactivation, extra(TCMM_F32, 2, 3), "preactivation is set");
    REFUSED_WITH(sum, d.batch_stride, 0, "d overlaps itself");
    op = rows;
    op.a.rows = op.d.rows = INT64_C(1) << 31;
    expect_refusal(&op, "d.rows is 2147483648");
    op = sum;
    op.a.cols = op.b.rows = INT64_C(1) << 31;
    expect_refusal(&op, "a.cols is 2147483648");

    tcmm_op gathered = dense;
    gathered.a_rows = indices;
    gathered.a.rows = 5;
    REFUSED_WITH(gathered, batch, 2, "a_rows needs");
    REFUSED_WITH(gathered, scale_a, extra(TCMM_F32, 2, 1), "a.rows x 1");
    gathered.scale_a = extra(TCMM_F32, 5, 1);
    assert_int_equal(canonical(&gathered).scale_a.rows, 5);
}

static void bad_gates_are_named(void **state) {
    (void)state;
    const tcmm_op dense = plain(TCMM_F16, TCMM_F32);
    tcmm_op gated = dense;
    gated.gate = gated.b;
    tcmm_op op;
    REFUSED_WITH(dense, gate_bias, extra(TCMM_F32, 1, 3), "gate_bias is set, but it needs a gate");
    REFUSED_WITH(dense, scale_gate, extra(TCMM_F32, 1, 3), "scale_gate is set");
    REFUSED_WITH(dense, gate_preactivation, extra(TCMM_F32, 2, 3), "gate_preactivation is set");
    REFUSED_WITH(dense, gate_limit, 7, "gate_limit is set");
    REFUSED_WITH(dense, gate_slope, 2, "gate_slope is set");
    REFUSED_WITH(dense, up_offset, 1, "up_offset is set");
    REFUSED_WITH(gated, gate.dtype, TCMM_BF16, "gate is 4 x 3 bf16, but must have b's");
    REFUSED_WITH(gated, gate.cols, 1, "gate is 4 x 1");
    REFUSED_WITH(gated, gate.data, NULL, "gate.data is NULL");
    REFUSED_WITH(gated, gate.data, memory[2], "d overlaps gate");
    REFUSED_WITH(gated, beta, 1, "beta is 1");
    REFUSED_WITH(gated, beta_pointer, indices, "beta_pointer is set");
    REFUSED_WITH(gated, bias, extra(TCMM_F32, 2, 3), "with a gate it must be 1 x n");
    REFUSED_WITH(gated, gate_bias, extra(TCMM_F32, 2, 3), "gate_bias must be 1 x n");
    REFUSED_WITH(gated, gate_bias, extra(TCMM_S8, 1, 3), "gate_bias is s8");
    REFUSED_WITH(gated, scale_gate, extra(TCMM_F16, 1, 3), "scale_gate is f16");
    REFUSED_WITH(gated, gate_limit, -1, "gate_limit is -1");
    REFUSED_WITH(gated, gate_limit, NAN, "gate_limit is nan");
    REFUSED_WITH(gated, gate_slope, 2, "needs the activation TCMM_SILU");
    REFUSED_WITH(gated, up_offset, INFINITY, "up_offset is inf");
    REFUSED_WITH(gated, preactivation, extra(TCMM_F16, 2, 3), "must have d's shape and type");
    REFUSED_WITH(gated, preactivation, gated.d, "preactivation overlaps d");
    gated.preactivation = extra(TCMM_F32, 2, 3);
    REFUSED_WITH(gated, gate_preactivation, gated.preactivation, "overlaps preactivation");
    REFUSED_WITH(gated, bias, extra(TCMM_F32, 1, 3), "preactivation overlaps bias");
    REFUSED_WITH(gated, preactivation.row_stride, 0, "preactivation overlaps itself");
    op = plain(TCMM_S8, TCMM_S32);
    op.gate = op.b;
    expect_refusal(&op, "no gate when d is s32");

    gated.preactivation.row_stride = 6;
    gated.preactivation.col_stride = 2;
    gated.gate_preactivation = gated.preactivation;
    gated.gate_preactivation.data = memory[3] + 1;
    assert_true(canonical(&gated).gate_slope == 1);
}

static void extended_products_promote_fp8_sums(void **state) {
    (void)state;
    tcmm_op op = plain(TCMM_E4M3, TCMM_F32);
    op.flags = TCMM_FAST_ACCUMULATE;
    op.preactivation = extra(TCMM_F32, 2, 3);
    assert_int_equal(canonical(&op).flags, 0);
}

static void what_a_shorter_struct_lacks_is_zero(void **state) {
    (void)state;
    tcmm_op op = plain(TCMM_F16, TCMM_F16);
    op.size = offsetof(tcmm_op, activation);
    memset((char *)&op + op.size, 0xff, sizeof op - op.size);
    const tcmm_op known = canonical(&op);
    assert_true(known.activation == TCMM_NO_ACTIVATION && known.flags == 0);
    assert_false(tcmm_op_is_extended(&known));
    assert_ptr_equal(known.d.data, op.d.data);
    op.size += 2;
    expect_refusal(&op, "set it to the struct's size");

    tcmm_options options = {.size = offsetof(tcmm_options, sm_limit), .stream = &op, .sm_limit = 7};
    tcmm_options read;
    expect_ok(tcmm_validate_options(&options, &read));
    assert_true(read.size == sizeof read && read.stream == &op && read.sm_limit == 0);
    options.size = sizeof(tcmm_options *);
    expect_message(tcmm_validate_options(&options, &read), "options.size is 8");
}

static void options_are_checked(void **state) {
    (void)state;
    const size_t size = sizeof(tcmm_options);
    tcmm_options out = {.sm_limit = 5};
    expect_ok(tcmm_validate_options(NULL, &out));
    assert_true(out.size == size && out.sm_limit == 0);
    expect_message(tcmm_validate_options(&(tcmm_options){0}, &out), "options.size");
    expect_message(tcmm_validate_options(&(tcmm_options){.size = size, .sm_limit = -1}, &out),
                   "options.sm_limit");
    expect_message(tcmm_validate_options(&(tcmm_options){.size = size, .engine = 4}, &out),
                   "options.engine");
    expect_message(tcmm_validate_options(&(tcmm_options){.size = size, .workspace_bytes = 8}, &out),
                   "options.workspace");
}

/* The canonical matrix is `rows` x `cols`, and its last element is the given one's. */
static void expect_same_view(const tcmm_matrix *matrix, const tcmm_matrix *given, int64_t rows,
                             int64_t cols, int64_t batch) {
    if (!matrix->dtype) {
        assert_memory_equal(matrix, &(tcmm_matrix){0}, sizeof *matrix);
        return;
    }
    assert_true(matrix->rows == rows && matrix->cols == cols);
    assert_true((rows > 1 || !matrix->row_stride) && (cols > 1 || !matrix->col_stride) &&
                (batch > 1 || !matrix->batch_stride));
    if (rows > 0 && cols > 0)
        assert_ptr_equal(test_element(matrix, batch - 1, rows - 1, cols - 1),
                         test_element(given, batch - 1, rows - 1, cols - 1));
}

static void random_calls_keep_their_meaning(void **state) {
    test_rng rng = {1};
    for (int i = 0; i < 3000; i++) {
        const test_case call = case_random(&rng, TCMM_NO_TYPE, 5);
        case_run run;
        assert_true(case_open(&run, *state, &call));
        const tcmm_op *given = &run.op;
        const tcmm_op op = canonical(given);
        const int64_t k = call.alpha == 0 && !call.device_alpha ? 0 : call.k;
        assert_int_equal(op.c.dtype != TCMM_NO_TYPE, call.beta != 0 || call.device_beta);
        expect_same_view(&op.a, &given->a, call.m, k, call.batch);
        expect_same_view(&op.b, &given->b, k, call.n, call.batch);
        expect_same_view(&op.d, &given->d, call.m, call.n, call.batch);
        expect_same_view(&op.c, call.c.dtype ? &given->c : &given->d, call.m, call.n, call.batch);
        expect_same_view(&op.bias, &given->bias, call.m, call.n, call.batch);
        expect_same_view(&op.scale_a, &given->scale_a, call.m, call.n, call.batch);
        expect_same_view(&op.scale_b, &given->scale_b, call.m, call.n, call.batch);
        case_close(&run);
    }
}

/* Under UBSan, this shows that no size or stride overflows the checks themselves. */
static void extreme_sizes_pass_only_if_offsets_fit(void **state) {
    (void)state;
    static const int64_t values[] = {0,
                                     1,
                                     1,
                                     2,
                                     3,
                                     -1,
                                     1 << 20,
                                     INT32_MAX,
                                     INT64_C(1) << 40,
                                     -(INT64_C(1) << 60),
                                     INT64_C(1) << 61,
                                     INT64_MAX,
                                     INT64_MIN};
    test_rng rng = {1};
    int passed = 0;
    for (int i = 0; i < 200000; i++) {
        tcmm_op op = plain(TCMM_S8, TCMM_F16);
        int64_t *const fields[] = {&op.a.rows,       &op.a.cols,       &op.b.cols,
                                   &op.batch,        &op.a.row_stride, &op.a.batch_stride,
                                   &op.d.row_stride, &op.d.col_stride, &op.d.batch_stride};
        for (int j = 0; j < COUNT_OF(fields); j++)
            if (test_one_in(&rng, 2))
                *fields[j] = values[test_between(&rng, 0, COUNT_OF(values) - 1)];
        op.b.rows = op.a.cols;
        op.d.rows = op.a.rows;
        op.d.cols = op.b.cols;
        tcmm_op out;
        if (tcmm_validate_op(&op, true, &out) != TCMM_OK || tcmm_op_is_empty(&out))
            continue;
        passed++;
        assert_true(fabsl((long double)op.d.row_stride * (op.d.rows - 1)) +
                        fabsl((long double)op.d.col_stride * (op.d.cols - 1)) +
                        fabsl((long double)op.d.batch_stride * (op.batch - 1)) <
                    0x1p62L);
    }
    assert_true(passed > 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_fields_are_named),
        cmocka_unit_test(bad_types_are_named),
        cmocka_unit_test(bad_shapes_name_both),
        cmocka_unit_test(bad_memory_is_named),
        cmocka_unit_test(what_is_not_read_may_be_null),
        cmocka_unit_test(flags_that_do_not_apply_pass),
        cmocka_unit_test(constant_b_stays_only_where_b_may_be_read_early),
        cmocka_unit_test(longer_structs_pass_if_the_rest_is_zero),
        cmocka_unit_test(bad_groups_are_named),
        cmocka_unit_test(bad_gates_are_named),
        cmocka_unit_test(extended_products_promote_fp8_sums),
        cmocka_unit_test(what_a_shorter_struct_lacks_is_zero),
        cmocka_unit_test(options_are_checked),
        cmocka_unit_test(random_calls_keep_their_meaning),
        cmocka_unit_test(extreme_sizes_pass_only_if_offsets_fit),
    };
    return cmocka_run_group_tests(tests, suite_open_cpu, suite_close);
}
