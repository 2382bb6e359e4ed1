/* The probe's choice of counters, against the real CUPTI's catalogue for each kind of chip. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "probe/log.h"
#include "probe/metrics.h"

#define BIT(name) (1U << PROBE_##name)
#define ALWAYS (BIT(TIME_NS) | BIT(PIPE_PERCENT) | BIT(f16) | BIT(s8))
#define SINCE_AMPERE (ALWAYS | BIT(bf16) | BIT(tf32) | BIT(f64))

static void each_chip_counts_its_types(void **state) {
    (void)state;
    static const struct {
        const char *name;
        unsigned quantities;
    } chips[] = {
        {"TU104", ALWAYS | BIT(s4) | BIT(b1)},
        {"GA100", SINCE_AMPERE | BIT(s4) | BIT(b1)},
        {"GA102", SINCE_AMPERE | BIT(s4) | BIT(b1)},
        {"AD102", SINCE_AMPERE | BIT(s4) | BIT(b1) | BIT(fp8)},
        {"GH100", SINCE_AMPERE | BIT(b1) | BIT(fp8) | BIT(WGMMA_WARPS)},
        {"GB100", SINCE_AMPERE | BIT(fp8) | BIT(fp4)},
        {"GB202", SINCE_AMPERE | BIT(fp8) | BIT(fp4)},
    };
    setenv("CUDA_HOME", CUDA_ROOT, 1);
    if (!probe_open_cupti() || !probe_open_cupti_counters())
        fail_msg("%s", probe_reason());
    static probe_metrics chosen[sizeof chips / sizeof *chips];
    for (size_t chip = 0; chip < sizeof chips / sizeof *chips; chip++) {
        probe_metrics *metrics = &chosen[chip];
        if (!probe_choose_metrics(chips[chip].name, NULL, metrics))
            fail_msg("%s: %s", chips[chip].name, probe_reason());
        unsigned quantities = 0;
        for (size_t i = 0; i < metrics->count; i++)
            quantities |= 1U << metrics->quantities[i];
        assert_int_equal(quantities, chips[chip].quantities);
        assert_true(metrics->config_bytes > 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_chip_counts_its_types)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
