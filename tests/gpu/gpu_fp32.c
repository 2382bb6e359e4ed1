/* The accuracy of products with FP32 sums: f32 against cuBLAS and IEEE, f32fast, tf32 and FP8. */
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "gpu/plans.h"
#include "gpu/sgemm.h"
#include "support/parallel.h"

/* The ways to run a product that each have arithmetic of their own. */
typedef enum { PLANNED, ON_FMA, ON_WGMMA, UNPACKED, SMALL_UNPACKED } route;

static const struct {
    const char *name;
    tcmm_engine engine;
    const char *kernel;
} routes[] = {{"planned", TCMM_ENGINE_AUTO, NULL},
              {"fma", TCMM_ENGINE_FMA, NULL},
              {"wgmma", TCMM_ENGINE_WGMMA, NULL},
              {"unpacked", TCMM_ENGINE_WGMMA, "tcmm_wgmma_unpacked_f32_128x128"},
              {"unpacked, small", TCMM_ENGINE_WGMMA, "tcmm_wgmma_unpacked_f32_64x64"}};

static bool execute_on(case_run *run, route taken) {
    tcmm_options options = gpu_options();
    options.engine = routes[taken].engine;
    options.kernel = routes[taken].kernel;
    return gpu_execute(run, &options);
}

/* ---- Error against FP64 ---- */

enum { SIDE = 512, SAMPLES = 64, SAMPLE_STEP = SIDE / SAMPLES };

typedef enum { NORMAL, POSITIVE, CANCELLING, WIDE, TINY, DATA_KINDS } data_kind;
static const char *const data_names[] = {"normal", "positive", "cancelling", "wide-range", "tiny"};

/* A product of SIDE x SIDE x k, and the true values of a grid of its elements. */
typedef struct {
    case_run run;
    data_kind data;
    double exact[SAMPLES][SAMPLES];
} trial;

static int64_t sampled(int64_t sample) {
    return sample * SAMPLE_STEP + sample % SAMPLE_STEP;
}

/* Changes a row of a and a column of b. In cancelling data the second half of k takes back all but
 * a thousandth of the first. In wide-range data a runs from 1e-30 to 1e30, and b the other way, so
 * that every product counts. Tiny data has a around the least normal number, and below. */
static void reshape_lines(void *context, int64_t line) {
    const trial *self = context;
    const int64_t k = self->run.call.k;
    float *a = test_element(&self->run.host.a, 0, line, 0);
    float *b = test_element(&self->run.host.b, 0, 0, line);
    for (int64_t l = 0; l < k; l++) {
        if (self->data == WIDE) {
            const int exponent = (int)(test_mix(0, (uint64_t)l) % 201) - 100;
            a[l] = ldexpf(a[l], exponent);
            b[l] = ldexpf(b[l], -exponent);
        } else if (self->data == TINY) {
            a[l] = ldexpf(a[l], -120 - (int)(line % 28));
            b[l] = ldexpf(b[l], 30);
        } else if (l >= k / 2) {
            a[l] = a[l] / 1000 - a[l - k / 2];
            b[l] = b[l - k / 2];
        }
    }
}

typedef struct {
    trial *trial;
    float *rows, *columns; /* SAMPLES x k each */
} sample_lines;

static void decode_lines(void *context, int64_t sample) {
    const sample_lines *lines = context;
    const tcmm_op *op = &lines->trial->run.host;
    for (int64_t l = 0, k = op->a.cols; l < k; l++) {
        lines->rows[sample * k + l] = (float)test_get(&op->a, 0, sampled(sample), l);
        lines->columns[sample * k + l] = (float)test_get(&op->b, 0, l, sampled(sample));
    }
}

static void sum_exactly(void *context, int64_t i) {
    const sample_lines *lines = context;
    const int64_t k = lines->trial->run.call.k;
    for (int64_t j = 0; j < SAMPLES; j++) {
        double sum = 0;
        for (int64_t l = 0; l < k; l++)
            sum += (double)lines->rows[i * k + l] * lines->columns[j * k + l];
        lines->trial->exact[i][j] = sum;
    }
}

static void open_trial(trial *self, tcmm_dtype in, data_kind data, int64_t k) {
    test_case call = case_plain(in, TCMM_F32, SIDE, SIDE, k);
    call.b.col_major = true;
    call.data = data == POSITIVE ? CASE_POSITIVE : CASE_NORMAL;
    self->data = data;
    assert_true(case_open(&self->run, gpu_device(), &call));
    if (data > POSITIVE) {
        test_parallel(SIDE, 16.0 * SIDE * (double)k, reshape_lines, self);
        assert_true(case_upload(&self->run));
    }
    const size_t bytes = SAMPLES * (size_t)k * sizeof(float);
    sample_lines lines = {self, test_allocate(bytes), test_allocate(bytes)};
    test_parallel(SAMPLES, 16.0 * SAMPLES * (double)k, decode_lines, &lines);
    test_parallel(SAMPLES, SAMPLES * SAMPLES * (double)k, sum_exactly, &lines);
    free(lines.rows);
    free(lines.columns);
}

/* The relative root-mean-square error of the last result, or NaN if it was not `computed`. */
static double error_of(const trial *self, bool computed) {
    double error = 0;
    double size = 0;
    for (int i = 0; i < SAMPLES; i++)
        for (int j = 0; j < SAMPLES; j++) {
            const double exact = self->exact[i][j];
            error += pow(test_get(&self->run.result, 0, sampled(i), sampled(j)) - exact, 2);
            size += exact * exact;
        }
    return computed ? sqrt(error / size) : NAN;
}

/* Prints the route's error beside its limit, and returns 1 if it is not within it. */
static int exceeds(trial *self, route taken, double limit) {
    const double error = error_of(self, execute_on(&self->run, taken));
    print_message("%s %s k=%lld %s: error %.2e, limit %.2e%s [%s]\n",
                  tcmm_dtype_name(self->run.call.a.dtype), data_names[self->data],
                  (long long)self->run.call.k, routes[taken].name, error, limit,
                  error <= limit ? "" : " EXCEEDED", self->run.plan);
    return !(error <= limit);
}

static void f32_is_as_accurate_as_cublas(void **state) {
    (void)state;
    gpu_require();
    if (!sgemm_open())
        skip();
    int failures = 0;
    for (int64_t k = 256; k <= 65536; k *= 16)
        for (data_kind data = NORMAL; data < DATA_KINDS; data++) {
            trial self;
            open_trial(&self, TCMM_F32, data, k);
            const double standard = error_of(&self, sgemm_execute(&self.run));
            print_message("f32 %s k=%lld cuBLAS: error %.2e\n", data_names[data], (long long)k,
                          standard);
            failures += exceeds(&self, PLANNED, 1.5 * standard);
            for (route taken = ON_WGMMA; taken <= SMALL_UNPACKED && gpu_is_hopper(); taken++)
                failures += exceeds(&self, taken, 1.5 * standard);
            case_close(&self.run);
        }
    sgemm_close();
    assert_int_equal(failures, 0);
}

static void f32fast_keeps_about_22_bits(void **state) {
    (void)state;
    gpu_require_hopper();
    int failures = 0;
    for (int64_t k = 256; k <= 4096; k *= 16)
        for (data_kind data = NORMAL; data <= POSITIVE; data++) {
            trial self;
            open_trial(&self, TCMM_F32FAST, data, k);
            failures += exceeds(&self, ON_WGMMA, 0x1p-21);
            case_close(&self.run);
        }
    assert_int_equal(failures, 0);
}

/* One instruction's sum has 13 fraction bits. Promoted sums stay there however long k is. Fast ones
 * lose as much again at each of k's 128 instructions, which adds up to 11 times as much in squares,
 * and more since truncation is biased. One SM keeps the planner from shortening k by splitting. */
static void fp8_sums_are_promoted_unless_fast(void **state) {
    (void)state;
    gpu_require_hopper();
    trial self;
    open_trial(&self, TCMM_E4M3, NORMAL, 4096);
    tcmm_options options = gpu_options();
    options.engine = TCMM_ENGINE_WGMMA;
    options.sm_limit = 1;
    const double promoted = error_of(&self, gpu_execute(&self.run, &options));
    self.run.op.flags = TCMM_FAST_ACCUMULATE;
    const double fast = error_of(&self, gpu_execute(&self.run, &options));
    print_message("e4m3 k=4096: error %.2e promoted, %.2e fast [%s]\n", promoted, fast,
                  self.run.plan);
    case_close(&self.run);
    assert_true(promoted <= 0x1p-12);
    assert_true(fast <= 0x1p-8);
    assert_true(promoted <= fast);
}

/* ---- Products with a diagonal matrix, whose results no order of summation changes ---- */

typedef uint32_t bits_source(test_rng *rng, int64_t line);
typedef double factor_source(int64_t l);

enum { DIAGONAL_K = 192, DIAGONAL_LINES = 264 };

/* One operand is `diagonal`, and the other holds `values`. Bits 0 and 1 of `form` make a and b
 * column-major, bit 2 makes a the diagonal one, and bit 3 takes both off their alignment. */
static void open_diagonal(case_run *run, tcmm_dtype in, int form, bits_source *values,
                          factor_source *diagonal) {
    const bool left = form & 4;
    test_case call = case_plain(in, TCMM_F32, left ? DIAGONAL_K : DIAGONAL_LINES,
                                left ? DIAGONAL_LINES : DIAGONAL_K, DIAGONAL_K);
    call.a.col_major = form & 1;
    call.b.col_major = form & 2;
    call.a.offset = call.b.offset = form / 8;
    assert_true(case_open(run, gpu_device(), &call));
    const tcmm_matrix *square = left ? &run->host.a : &run->host.b;
    const tcmm_matrix other = left ? tcmm_transpose(run->host.b) : run->host.a;
    test_rng rng = {(uint64_t)form};
    for (int64_t l = 0; l < DIAGONAL_K; l++) {
        for (int64_t i = 0; i < DIAGONAL_K; i++)
            test_set(square, 0, i, l, i == l ? diagonal(l) : 0);
        for (int64_t line = 0; line < DIAGONAL_LINES; line++)
            test_set_bits(&other, 0, line, l, values(&rng, line));
    }
    assert_true(case_upload(run));
}

static float ieee_chain(const tcmm_op *op, int64_t row, int64_t col) {
    const float *a = test_element(&op->a, 0, row, 0);
    const float *b = test_element(&op->b, 0, 0, col);
    float sum = 0;
    for (int64_t l = 0; l < op->a.cols; l++)
        sum = fmaf(a[l * op->a.col_stride], b[l * op->b.row_stride], sum);
    return sum;
}

static bool equals_ieee(const case_run *run) {
    int64_t wrong = 0;
    for (int64_t row = 0; row < run->call.m; row++)
        for (int64_t col = 0; col < run->call.n; col++) {
            const double right = ieee_chain(&run->host, row, col);
            const double got = test_get(&run->result, 0, row, col);
            if (got != right && !(isnan(got) && isnan(right)) && wrong++ < 2)
                case_fail(run, "d[%lld][%lld] is %a, and IEEE gives %a", (long long)row,
                          (long long)col, got, right);
        }
    return wrong == 0 || case_fail(run, "%lld elements differ from IEEE", (long long)wrong);
}

static void check_against_ieee(bits_source *values, factor_source *diagonal) {
    static const int forms[] = {2, 5};
    int failures = 0;
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++) {
        case_run run;
        open_diagonal(&run, TCMM_F32, forms[i], values, diagonal);
        for (route taken = PLANNED; taken <= (gpu_is_hopper() ? SMALL_UNPACKED : ON_FMA); taken++)
            failures += !(execute_on(&run, taken) && equals_ieee(&run));
        case_close(&run);
    }
    assert_int_equal(failures, 0);
}

static uint32_t with_exponent(test_rng *rng, int64_t lowest, int64_t highest) {
    const uint32_t field = (uint32_t)test_between(rng, lowest, highest);
    return ((uint32_t)test_random(rng) & 0x807fffff) | field << 23;
}

static uint32_t ordinary_bits(test_rng *rng, int64_t line) {
    (void)line;
    return with_exponent(rng, 127 - 60, 127 + 60);
}

static uint32_t finite_bits(test_rng *rng, int64_t line) {
    (void)line;
    return with_exponent(rng, 0, 254);
}

/* Each line has its own kind of extreme value among ordinary ones, and some lines have none. */
static uint32_t extreme_bits(test_rng *rng, int64_t line) {
    const uint32_t sign = (uint32_t)test_one_in(rng, 2) << 31;
    if (!test_one_in(rng, line % 8 < 2 ? DIAGONAL_K : 8))
        return ordinary_bits(rng, line);
    switch (line % 8) {
    case 0: return sign | test_encode(INFINITY, TCMM_F32);
    case 1: return sign | (test_one_in(rng, 2) ? 0x7f800001 : 0x7fc00000);
    case 2: return with_exponent(rng, 0, 0);
    case 3: return with_exponent(rng, 1, 24);
    case 4: return sign | (test_encode(FLT_MAX, TCMM_F32) - (uint32_t)test_between(rng, 0, 3));
    case 5: return with_exponent(rng, 254, 254);
    default: return ordinary_bits(rng, line);
    }
}

/* The same without large values, which would take the whole product off the bf16 Tensor Cores. */
static uint32_t small_or_special_bits(test_rng *rng, int64_t line) {
    const uint32_t bits = extreme_bits(rng, line);
    const uint32_t field = bits >> 23 & 0xff;
    return field > 127 + 30 && field < 255 ? with_exponent(rng, 0, 127) : bits;
}

/* Values just under, or just at, the least magnitude whose planes are laid out otherwise. */
static uint32_t bits_under_2_104(test_rng *rng, int64_t line) {
    return with_exponent(rng, 127 + 103, 127 + 103) | (line % 2 ? 0x7fffff : 0);
}

static uint32_t bits_at_2_104(test_rng *rng, int64_t line) {
    return line == 0 ? with_exponent(rng, 127 + 104, 127 + 104) : bits_under_2_104(rng, line);
}

/* Exactly between two tf32 values, or one bit to either side. */
static uint32_t tie_bits(test_rng *rng, int64_t line) {
    const uint32_t bits = ordinary_bits(rng, line) & ~0x1fffU;
    return bits + 0x1000 + (uint32_t)test_between(rng, -1, 1);
}

static double one(int64_t l) {
    (void)l;
    return 1;
}

static double power_of_two(int64_t l) {
    static const double factors[] = {1, -0.5, 2, 0x1p-20, 0x1p30};
    return factors[(size_t)l % (sizeof factors / sizeof *factors)];
}

static double very_small(int64_t l) {
    return ldexp(power_of_two(l), -70);
}

static void identity_returns_the_other_operand(void **state) {
    (void)state;
    gpu_require();
    check_against_ieee(ordinary_bits, one);
    check_against_ieee(finite_bits, one);
}

static void extreme_values_follow_ieee(void **state) {
    (void)state;
    gpu_require();
    check_against_ieee(extreme_bits, power_of_two);
    check_against_ieee(small_or_special_bits, power_of_two);
    check_against_ieee(small_or_special_bits, very_small);
    check_against_ieee(bits_under_2_104, very_small);
    check_against_ieee(bits_at_2_104, very_small);
}

/* Every panel's sum is as large as its operands allow, on both sides of where it would overflow. */
static void large_sums_do_not_overflow_early(void **state) {
    (void)state;
    gpu_require_hopper();
    case_run run;
    const test_case call = case_plain(TCMM_F32, TCMM_F32, 130, 40, 128);
    assert_true(case_open(&run, gpu_device(), &call));
    for (int exponent = 70; exponent < 80; exponent++) {
        for (int64_t l = 0; l < call.k; l++) {
            for (int64_t i = 0; i < call.m; i++)
                test_set(&run.host.a, 0, i, l, ldexp(255, 40 - 8));
            for (int64_t j = 0; j < call.n; j++)
                test_set(&run.host.b, 0, l, j, ldexp(255, exponent - 40 - 8));
        }
        assert_true(case_upload(&run));
        for (route taken = ON_WGMMA; taken <= SMALL_UNPACKED; taken++)
            assert_true(execute_on(&run, taken) && equals_ieee(&run));
    }
    case_close(&run);
}

/* An infinity keeps its sign against a value far too small for the planes, and zero makes it NaN.
 */
static void f32fast_spreads_infinities_as_ieee_does(void **state) {
    (void)state;
    gpu_require_hopper();
    static const float first_row[] = {1, -0x1p-60F, 0, 0x1.002p0F, -INFINITY, NAN};
    enum { COLS = sizeof first_row / sizeof *first_row };
    case_run run;
    test_case call = case_plain(TCMM_F32FAST, TCMM_F32, 2, COLS, 64);
    call.data = CASE_ONES;
    assert_true(case_open(&run, gpu_device(), &call));
    test_set(&run.host.a, 0, 0, 0, INFINITY);
    test_set(&run.host.a, 0, 1, 0, 0);
    for (int j = 0; j < COLS; j++)
        test_set(&run.host.b, 0, 0, j, first_row[j]);
    assert_true(case_upload(&run) && execute_on(&run, ON_WGMMA) && equals_ieee(&run));
    case_close(&run);
}

/* Whole sums of such values depend on their order, so the oracle's bound is the judge. */
static void sums_of_extreme_values_are_within_bounds(void **state) {
    (void)state;
    gpu_require();
    plan_survey survey = {.plans_per_case = 4, .patience = 10};
    for (case_data data = CASE_SPARSE; data < CASE_DATA_KINDS; data++) {
        test_case call = case_plain(TCMM_F32, TCMM_F32, 200, 136, 520);
        call.data = data;
        tcmm_options options = gpu_options();
        survey_case(&survey, &call, &options);
        options.engine = TCMM_ENGINE_WGMMA;
        survey_case(&survey, &call, &options);
        for (route taken = UNPACKED; taken <= SMALL_UNPACKED; taken++) {
            options.kernel = routes[taken].kernel;
            survey_case(&survey, &call, &options);
        }
    }
    assert_int_equal(survey.failures, 0);
    assert_true(survey.runs > 0);
}

/* The oracle's bound here is far below a unit of tf32, so it tells which way each tie went. */
static void tf32_rounds_to_nearest_even(void **state) {
    (void)state;
    gpu_require();
    int failures = 0;
    for (int form = 0; form < 16; form++) {
        case_run run;
        open_diagonal(&run, TCMM_TF32, form, tie_bits, one);
        for (tcmm_engine engine = TCMM_ENGINE_FMA; engine <= TCMM_ENGINE_WGMMA; engine++) {
            plan_survey survey = {.rng = {(uint64_t)form}, .plans_per_case = 16, .patience = 2};
            tcmm_options options = gpu_options();
            options.engine = engine;
            survey_run(&survey, &run, &options);
            failures += survey.failures;
            assert_true(survey.runs > 0 || (engine != TCMM_ENGINE_FMA && !gpu_is_hopper()));
        }
        case_close(&run);
    }
    assert_int_equal(failures, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(identity_returns_the_other_operand),
        cmocka_unit_test(extreme_values_follow_ieee),
        cmocka_unit_test(large_sums_do_not_overflow_early),
        cmocka_unit_test(f32fast_spreads_infinities_as_ieee_does),
        cmocka_unit_test(sums_of_extreme_values_are_within_bounds),
        cmocka_unit_test(tf32_rounds_to_nearest_even),
        cmocka_unit_test(f32fast_keeps_about_22_bits),
        cmocka_unit_test(fp8_sums_are_promoted_unless_fast),
        cmocka_unit_test(f32_is_as_accurate_as_cublas),
    };
    gpu_filter_tests();
    return cmocka_run_group_tests(tests, gpu_set_up, gpu_tear_down);
}
