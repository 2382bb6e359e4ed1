/* The estimate of cuBLAS's time, and what the policy makes of it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cublas/estimate.h"
#include "cublas/policy.h"

static const dropin_gpu h100 = {
    .compute_capability = 90, .sms = 132, .clock_mhz = 1980, .memory_gbps = 3352};
static const dropin_gpu h200 = {
    .compute_capability = 90, .sms = 132, .clock_mhz = 1980, .memory_gbps = 4814};

static tcmm_op product(tcmm_dtype dtype, int64_t m, int64_t n, int64_t k) {
    return tcmm_matmul(tcmm_row_major(NULL, dtype, m, k), tcmm_col_major(NULL, dtype, k, n),
                       tcmm_row_major(NULL, dtype, m, n));
}

static tcmm_op cube(tcmm_dtype dtype, int64_t size) {
    return product(dtype, size, size, size);
}

static tcmm_op triangle_of(tcmm_op op) {
    op.triangle = TCMM_LOWER;
    return op;
}

static tcmm_op batch_of(tcmm_op op, int64_t batch) {
    op.batch = batch;
    return op;
}

/* As the drop-in states it. Nothing reads the pointers. */
static tcmm_op by_pointers(tcmm_op op, int64_t batch) {
    static void *items[3];
    op.batch = batch;
    op.a.batch_stride = op.b.batch_stride = op.d.batch_stride = 0;
    op.a_items = (const void *const *)&items[0];
    op.b_items = (const void *const *)&items[1];
    op.d_items = &items[2];
    return op;
}

static double cublas_us(tcmm_op op) {
    return dropin_cublas_us(&op, &h100);
}

static bool is_planned(tcmm_op op, tcmm_engine engine) {
    const tcmm_options options = {.size = sizeof options, .engine = engine};
    return dropin_screen(&op, &options, &h100, &(double){0}) == SERVE_FASTER;
}

/* The times are those of cuBLAS 13.1's best algorithm on an H200: one for each term at least. */
static void the_estimate_lies_a_little_under_what_cublas_takes(void **state) {
    (void)state;
    const struct {
        tcmm_op op;
        double measured_us;
    } cases[] = {{cube(TCMM_C64, 1024), 162.8},
                 {cube(TCMM_C64, 4095), 12135},
                 {cube(TCMM_F64, 2048), 291.2},
                 {cube(TCMM_F64, 3001), 1341.6},
                 {cube(TCMM_C128, 2048), 1159.5},
                 {cube(TCMM_C128, 3001), 4465.5},
                 {triangle_of(cube(TCMM_F32, 1024)), 55.1},
                 {triangle_of(cube(TCMM_F32, 2048)), 205.2},
                 {triangle_of(cube(TCMM_C64, 4096)), 5709.7},
                 {by_pointers(cube(TCMM_F32, 1024), 16), 692.8},
                 {batch_of(product(TCMM_F16, 2, 1, 3), 166504), 106.6},
                 {product(TCMM_F32, 1207384, 2, 2), 54.7},
                 {product(TCMM_F16, 2880107, 1, 5), 65.9},
                 {product(TCMM_F16, 1, 1, 39383024), 126.8},
                 {product(TCMM_F32, 4, 4, 23441232), 1721.6},
                 {product(TCMM_F32, 10152, 1, 5992), 66.3},
                 {product(TCMM_F32, 4, 9800, 1120), 21.7},
                 {product(TCMM_F32, 8, 64, 104), 3.7},
                 {product(TCMM_F32, 1, 352, 168), 2.3}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        const double share = dropin_cublas_us(&cases[i].op, &h200) / cases[i].measured_us;
        if (!(share > 0.52 && share <= 1))
            fail_msg("case %zu is estimated at %.2f of its time", i, share);
    }
}

static void a_rank_k_update_moves_one_input_and_half_of_its_output(void **state) {
    (void)state;
    const tcmm_op deep = product(TCMM_F64, 4, 4, 1 << 26);
    const tcmm_op wide = product(TCMM_F64, 1 << 15, 1 << 15, 1);
    assert_float_equal(cublas_us(triangle_of(deep)) / cublas_us(deep), 0.5, 0.01);
    assert_float_equal(cublas_us(triangle_of(wide)) / cublas_us(wide), 0.5, 0.01);
}

/* The inputs may all be one matrix, but the outputs cannot be. */
static void a_batch_of_pointers_takes_what_a_broadcast_does(void **state) {
    (void)state;
    tcmm_op broadcast = product(TCMM_F64, 512, 512, 2);
    const tcmm_op pointers = by_pointers(broadcast, 4096);
    broadcast.batch = pointers.batch;
    broadcast.a.batch_stride = broadcast.b.batch_stride = 0;
    assert_float_equal(cublas_us(pointers) / cublas_us(broadcast), 1, 1e-6);
}

static void large_fp32_forms_are_worth_planning_unless_pedantic(void **state) {
    (void)state;
    for (int64_t size = 1024; size <= 8192; size *= 2) {
        const tcmm_op forms[] = {
            cube(TCMM_F32, size), cube(TCMM_C64, size), triangle_of(cube(TCMM_C64, size)),
            triangle_of(cube(TCMM_F32, 2 * size)), by_pointers(cube(TCMM_F32, size), 16)};
        for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
            assert_true(is_planned(forms[i], TCMM_ENGINE_AUTO));
            assert_false(is_planned(forms[i], TCMM_ENGINE_FMA));
        }
    }
}

static void fp64_is_worth_planning_only_if_both_inputs_are_misaligned(void **state) {
    (void)state;
    static const tcmm_dtype dtypes[] = {TCMM_F64, TCMM_C128};
    for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++) {
        tcmm_op op = cube(dtypes[i], 4095);
        assert_true(is_planned(op, TCMM_ENGINE_AUTO));
        assert_false(is_planned(op, TCMM_ENGINE_FMA));
        op.a.row_stride++;
        assert_false(is_planned(op, TCMM_ENGINE_AUTO));
        assert_false(is_planned(cube(dtypes[i], 4096), TCMM_ENGINE_AUTO));
    }
}

static void what_wastes_a_tile_of_cublas_is_worth_planning_even_if_pedantic(void **state) {
    (void)state;
    const tcmm_op ops[] = {
        batch_of(cube(TCMM_BF16, 3), 100000), by_pointers(cube(TCMM_F64, 4), 100000),
        product(TCMM_F32, 1000000, 3, 3),     product(TCMM_F16, 1, 1, 10000000),
        product(TCMM_F32, 4, 4, 1000000),     product(TCMM_F32, 4, 4096, 4096),
        product(TCMM_BF16, 4, 4096, 4095)};
    for (size_t i = 0; i < sizeof ops / sizeof *ops; i++)
        if (!is_planned(ops[i], TCMM_ENGINE_AUTO) || !is_planned(ops[i], TCMM_ENGINE_FMA))
            fail_msg("case %zu is not planned", i);
}

static void what_is_small_or_at_the_limit_of_the_gpu_is_never_planned(void **state) {
    (void)state;
    const tcmm_op ops[] = {cube(TCMM_F32, 64),
                           cube(TCMM_C64, 64),
                           triangle_of(cube(TCMM_F32, 64)),
                           batch_of(cube(TCMM_F32, 4), 100),
                           product(TCMM_F32, 1, 8192, 8192),
                           product(TCMM_C64, 4, 8192, 8192),
                           product(TCMM_BF16, 4, 8192, 8192),
                           product(TCMM_BF16, 4, 1024, 1024),
                           product(TCMM_BF16, 1000000, 8, 8),
                           by_pointers(cube(TCMM_F16, 1024), 16)};
    for (size_t i = 0; i < sizeof ops / sizeof *ops; i++)
        if (is_planned(ops[i], TCMM_ENGINE_AUTO))
            fail_msg("case %zu is planned", i);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_estimate_lies_a_little_under_what_cublas_takes),
        cmocka_unit_test(a_rank_k_update_moves_one_input_and_half_of_its_output),
        cmocka_unit_test(a_batch_of_pointers_takes_what_a_broadcast_does),
        cmocka_unit_test(large_fp32_forms_are_worth_planning_unless_pedantic),
        cmocka_unit_test(fp64_is_worth_planning_only_if_both_inputs_are_misaligned),
        cmocka_unit_test(what_wastes_a_tile_of_cublas_is_worth_planning_even_if_pedantic),
        cmocka_unit_test(what_is_small_or_at_the_limit_of_the_gpu_is_never_planned)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
