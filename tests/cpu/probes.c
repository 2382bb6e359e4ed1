/* Each right answer here is worked out from the specification, not taken from the model. */
#include <float.h>
#include <math.h>
#include <stdio.h>

#include "cpu/reproducible.h"

typedef struct {
    int index; /* in k */
    double a, b;
} product;

typedef struct {
    const char *rule;
    double right;
    product products[4]; /* the rest are zeros */
} probe;

typedef struct {
    tcmm_dtype dtype;
    uint32_t flags;
    int64_t k;
    const probe *probes;
    int count;
} probe_set;

// clang-format off
static const probe f16_probes[] = {
    {"25 bits are kept", 0x1p-25, {{0, 1, 1}, {1, -1, 1}, {2, 0x1p-12, 0x1p-13}}},
    {"the 26th bit is cut", 0, {{0, 1, 1}, {1, -1, 1}, {2, 0x1p-13, 0x1p-13}}},
    {"terms are cut toward zero", 1, {{0, 1, 1}, {1, -0x1p-13, 0x1p-13}}},
    {"the sum is cut, not rounded", 1, {{0, 1, 1}, {1, 0x3p-12, 0x1p-13}}},
    {"products are not normalised", 0x1p-25, {{0, 1.5, 1.5}, {1, -1.5, 1.5}, {2, 0x1p-12, 0x1p-13}}},
    {"a block holds 16", 0, {{0, 1, 1}, {1, -1, 1}, {15, 0x1p-13, 0x1p-13}}},
    {"a block ends at 16", 0x1p-26, {{0, 1, 1}, {1, -1, 1}, {16, 0x1p-13, 0x1p-13}}},
    {"c is cut as a term", 0, {{0, 0x1p-13, 0x1p-13}, {16, 1, 1}, {17, -1, 1}}},
    {"c sets the alignment", 0, {{0, 1, 1}, {16, -0.5, 1}, {17, -0.5, 1}, {18, 0x1p-13, 0x1p-13}}},
    {"the chain crosses panels", 1, {{0, 1, 1}, {64, 0x3p-12, 0x1p-13}}},
    {"a zero factor aligns nothing", 0x1p-48, {{0, 0, 0x1p15}, {1, 0x1p-24, 0x1p-24}}},
    {"a subnormal aligns as the least normal", 0,
     {{0, 0x1p-24, 0x1p15}, {1, -0x1p-24, 0x1p15}, {2, 0x1p-12, 0x1p-13}}},
    {"a subnormal aligns no higher", 0x1p-24,
     {{0, 0x1p-24, 0x1p15}, {1, -0x1p-24, 0x1p15}, {2, 0x1p-12, 0x1p-12}}},
    {"cancelling gives +0", 0, {{126, -1, 1}, {127, 1, 1}}},
    {"Inf x 0 is NaN", NAN, {{0, INFINITY, 0}}},
    {"Inf - Inf is NaN", NAN, {{0, INFINITY, 1}, {16, -INFINITY, 1}}},
    {"Inf x a subnormal is Inf", -INFINITY, {{0, INFINITY, -0x1p-24}, {1, 1, 1}}},
};

/* bf16 and tf32, whose products can leave FP32's range. k is 64. */
static const probe range_probes[] = {
    {"a zero factor aligns nothing", 0x1p-40, {{0, 0, 0x1p127}, {1, 0x1p-20, 0x1p-20}}},
    {"a subnormal input is kept", 0x1p-120, {{0, 0x1p-130, 0x1p10}}},
    {"a subnormal aligns as the least normal", 0,
     {{0, 0x1p-130, 0x1p126}, {1, -0x1p-130, 0x1p126}, {2, 0x1p-13, 0x1p-13}}},
    {"a subnormal sum is cut", 0x1p-149, {{0, 0x3p-75, 0x1p-75}}},
    {"a zero c aligns nothing", 0x1ffp-149, {{0, 0x1p-70, 0x1p-70}, {1, -0x1p-76, 0x1p-76}}},
    {"2^-157 is kept", 0x1ffp-149, {{0, 0x1p-70, 0x1p-70}, {1, -0x1p-79, 0x1p-78}}},
    {"2^-158 is kept", 0x1ffp-149, {{0, 0x1p-70, 0x1p-70}, {1, -0x1p-79, 0x1p-79}}},
    {"2^-159 is cut", 0x1p-140, {{0, 0x1p-70, 0x1p-70}, {1, -0x1p-79, 0x1p-80}}},
    {"2^-160 is cut", 0x1p-140, {{0, 0x1p-70, 0x1p-70}, {1, -0x1p-80, 0x1p-80}}},
    {"2^-165 is cut", 0x1p-140, {{0, 0x1p-70, 0x1p-70}, {1, -0x1p-85, 0x1p-80}}},
    {"a subnormal c aligns as 2^-126", 0x1p-140, {{0, 0x1p-70, 0x1p-70}, {16, -0x1p-76, 0x1p-76}}},
    {"a subnormal c aligns no higher", 0x1ffp-149, {{0, 0x1p-70, 0x1p-70}, {16, -0x1p-76, 0x1p-75}}},
    {"underflow in the first block gives +0", 0, {{0, -0x1p-75, 0x1p-75}}},
    {"underflow in the last block gives +0", 0, {{63, -0x1p-75, 0x1p-75}}},
    {"a product that is cut away gives +0", 0, {{63, -0x1p-100, 0x1p-100}}},
    {"2^128 is Inf", INFINITY, {{0, 0x1p64, 0x1p64}}},
    {"-2^200 is -Inf", -INFINITY, {{63, -0x1p100, 0x1p100}}},
    {"just under 2^128 is cut", FLT_MAX,
     {{0, 0x1p64, 0x1p63}, {1, 0x1p64, 0x1p63}, {2, -0x1p53, 0x1p50}}},
    {"a product does not overflow", 0x1p127, {{0, 0x1p64, 0x1p64}, {1, -0x1p64, 0x1p63}}},
    {"huge products cancel", 0, {{0, 0x1p127, 0x1p127}, {1, -0x1p127, 0x1p127}}},
    {"an overflowed c stays Inf", INFINITY, {{0, 0x1p64, 0x1p64}, {16, -0x1p100, 0x1p100}}},
};

static const probe tf32_probes[] = {
    {"a block holds 8", 0, {{0, 1, 1}, {1, -1, 1}, {7, 0x1p-13, 0x1p-13}}},
    {"a block ends at 8", 0x1p-26, {{0, 1, 1}, {1, -1, 1}, {8, 0x1p-13, 0x1p-13}}},
    {"a tie rounds down to even", 1, {{0, 1 + 0x1p-11, 1}}},
    {"a tie rounds up to even", 1 + 0x1p-9, {{0, 1, 1 + 0x3p-11}}},
    {"a subnormal input is rounded", 0x1p-35, {{0, 0x3p-137, 0x1p100}}},
    {"FLT_MAX rounds to Inf", INFINITY, {{0, FLT_MAX, 0.25}}},
};

static const probe fp8_probes[] = {
    {"13 bits are kept", 0x1p-13, {{0, 1, 1}, {1, -1, 1}, {2, 0x1p-6, 0x1p-7}}},
    {"a block holds 32", 0, {{0, 1, 1}, {1, -1, 1}, {31, 0x1p-7, 0x1p-7}}},
    {"a block ends at 32", 0x1p-14, {{0, 1, 1}, {1, -1, 1}, {32, 0x1p-7, 0x1p-7}}},
    {"the sum is cut to 13 bits", 2, {{0, 1, 1}, {1, 1, 1}, {2, 0x1p-6, 0x1p-7}}},
    {"c is cut as a term", 1, {{0, 1, 1}, {1, 0x1p-6, 0x1p-7}, {32, 2, 1}, {33, -2, 1}}},
    {"a negative c is cut toward zero", -1,
     {{0, -1, 1}, {1, -0x1p-6, 0x1p-7}, {32, 2, 1}, {33, -2, 1}}},
    {"c sets the alignment", 0, {{0, 1, 1}, {32, -0.5, 1}, {33, -0.5, 1}, {34, 0x1p-7, 0x1p-7}}},
    {"a zero factor aligns nothing", 0x1p-18, {{0, 0, 256}, {1, 0x1p-9, 0x1p-9}}},
    {"a panel is one chain", 1, {{0, 1, 1}, {127, 0x1p-9, 0x1p-9}}},
    {"panels are added in FP32", 1 + 0x1p-18, {{0, 1, 1}, {128, 0x1p-9, 0x1p-9}}},
    {"panels are added to nearest", 256 + 0x1p-15, {{0, 16, 16}, {128, 0x3p-8, 0x1p-9}}},
};

static const probe e4m3_fast_probes[] = {
    {"the chain crosses panels", 1, {{0, 1, 1}, {128, 0x1p-9, 0x1p-9}}},
    {"a subnormal aligns as the least normal", 0,
     {{0, 0x1p-9, 256}, {1, -0x1p-9, 256}, {2, 0x1p-6, 0x1p-6}}},
    {"a subnormal aligns no higher", 0x1p-11,
     {{0, 0x1p-9, 256}, {1, -0x1p-9, 256}, {2, 0x1p-6, 0x1p-5}}},
    {"cancelling gives +0", 0, {{254, -1, 1}, {255, 1, 1}}},
    {"NaN x 0 is NaN", NAN, {{0, NAN, 0}}},
};

static const probe e5m2_fast_probes[] = {
    {"a subnormal aligns as the least normal", 0,
     {{0, 0x1p-16, 0x1p15}, {1, -0x1p-16, 0x1p15}, {2, 0x1p-6, 0x1p-7}}},
    {"a subnormal aligns no higher", 0x1p-12,
     {{0, 0x1p-16, 0x1p15}, {1, -0x1p-16, 0x1p15}, {2, 0x1p-6, 0x1p-6}}},
    {"the least product is kept", 0x1p-32, {{0, 0x1p-16, 0x1p-16}}},
};

static const probe f32_probes[] = {
    {"all 24 bits of a pass", 0x1.921fb6p1, {{0, 0x1.921fb6p1, 1}}},
    {"all 24 bits of b pass", -0x1.fffffep-100, {{5, 1, -0x1.fffffep-100}}},
    {"a panel is one chain", 1, {{0, 1, 1}, {63, 0x3p-12, 0x1p-13}}},
    {"panels are added to nearest", 1 + 0x1p-23, {{0, 1, 1}, {64, 0x3p-12, 0x1p-13}}},
    {"a tiny input takes the IEEE chain", 1 + 0x1p-23,
     {{0, 1, 1}, {1, 0x3p-12, 0x1p-13}, {2, 0x1p-104, 0}}},
    {"2^-103 is split", 1, {{0, 1, 1}, {1, 0x3p-12, 0x1p-13}, {2, 0x1p-103, 0}}},
    {"a subnormal input is kept", 0x3p-129, {{0, 0x3p-149, 0x1p20}}},
    {"a tiny total takes the IEEE chain", 0x1p-148, {{0, 0x3p-75, 0x1p-75}}},
    {"FLT_MAX is kept", FLT_MAX, {{0, FLT_MAX, 1}}},
    {"Inf stays Inf", -INFINITY, {{0, INFINITY, -2}, {1, 1, 1}}},
    {"Inf x 0 is NaN", NAN, {{0, INFINITY, 0}}},
};
// clang-format on

static const probe_set sets[] = {
    {TCMM_F16, 0, 128, f16_probes, COUNT_OF(f16_probes)},
    {TCMM_BF16, 0, 64, range_probes, COUNT_OF(range_probes)},
    {TCMM_TF32, 0, 64, range_probes, COUNT_OF(range_probes)},
    {TCMM_TF32, 0, 32, tf32_probes, COUNT_OF(tf32_probes)},
    {TCMM_E4M3, 0, 256, fp8_probes, COUNT_OF(fp8_probes)},
    {TCMM_E5M2, 0, 256, fp8_probes, COUNT_OF(fp8_probes)},
    {TCMM_E4M3, TCMM_FAST_ACCUMULATE, 256, e4m3_fast_probes, COUNT_OF(e4m3_fast_probes)},
    {TCMM_E5M2, TCMM_FAST_ACCUMULATE, 256, e5m2_fast_probes, COUNT_OF(e5m2_fast_probes)},
    {TCMM_F32, 0, 128, f32_probes, COUNT_OF(f32_probes)},
};

/* `zero` is the a of every other product, whose b is +0. */
static void set_probe(const case_run *run, int64_t item, const probe *one, double zero) {
    for (int64_t l = 0; l < run->call.k; l++) {
        test_set(&run->host.a, item, 0, l, zero);
        test_set(&run->host.b, item, l, 0, 0);
    }
    for (int i = 0; i < COUNT_OF(one->products); i++) {
        const product *term = &one->products[i];
        if (term->a == 0 && term->b == 0)
            continue;
        test_set(&run->host.a, item, 0, term->index, term->a);
        test_set(&run->host.b, item, term->index, 0, term->b);
    }
}

static bool passes(const case_run *run, int64_t item, const probe *one) {
    const uint32_t bits = test_get_bits(&run->result, item, 0, 0);
    if (bits != test_encode(one->right, TCMM_F32))
        (void)fprintf(stderr, "%s%s, %s, among %c0: %a (0x%08x), not %a\n",
                      test_format_of(run->call.a.dtype)->name,
                      run->call.flags & TCMM_FAST_ACCUMULATE ? " fast" : "", one->rule,
                      item % 2 ? '-' : '+', test_decode(bits, TCMM_F32), bits, one->right);
    return bits == test_encode(one->right, TCMM_F32);
}

/* Each probe is two batch items: among products of +0, and among products of -0. */
static int count_failed_in(tcmm_device *device, const probe_set *set) {
    static const probe zeros = {.rule = "zeros add up to +0"};
    test_case call = case_plain(set->dtype, TCMM_F32, 1, 1, set->k);
    call.batch = 2 * (set->count + 1);
    call.flags = set->flags | TCMM_REPRODUCIBLE;
    case_run run;
    assert_true(case_open(&run, device, &call));
    for (int item = 0; item < call.batch; item++)
        set_probe(&run, item, item < 2 ? &zeros : &set->probes[item / 2 - 1], item % 2 ? -0.0 : 0);
    assert_true(case_upload(&run) && case_execute(&run, NULL));
    int failed = 0;
    for (int item = 0; item < call.batch; item++)
        failed += !passes(&run, item, item < 2 ? &zeros : &set->probes[item / 2 - 1]);
    case_close(&run);
    return failed;
}

int count_failed_probes(tcmm_device *device) {
    int failed = 0;
    for (int i = 0; i < COUNT_OF(sets); i++)
        failed += count_failed_in(device, &sets[i]);
    return failed;
}
