/* The FP64 Tensor Cores sum a long k in runs, if the product has few sums. */
#include <math.h>
#include <string.h>

#include "blas/blas.h"

enum { LONG_K = 2560, SMALL_TERMS = 256 };

typedef struct {
    case_run run;
    int plans;
} long_sum;

static void check_plan(const tcmm_options *options, void *context) {
    long_sum *self = context;
    if (!strstr(options->kernel, "dmma"))
        return;
    self->plans++;
    assert_true(gpu_execute(&self->run, options));
    const double finite = test_get(&self->run.result, 0, 0, 0);
    const double infinite = test_get(&self->run.result, 0, 1, 0);
    assert_true((finite == 1 + SMALL_TERMS * 0x1p-54 && infinite == -INFINITY) ||
                case_fail(&self->run, "the sums are %a and %a", finite, infinite));
}

/* In one chain of additions, each small term would be lost against the first. */
void late_small_terms_are_kept(void **state) {
    (void)state;
    gpu_require();
    test_case call = case_plain(TCMM_F64, TCMM_F64, 2, 1, LONG_K);
    call.data = CASE_ONES;
    long_sum self = {0};
    assert_true(case_open(&self.run, gpu_device(), &call));
    for (int64_t l = 0; l < LONG_K; l++)
        test_set(&self.run.host.a, 0, 0, l, l == 0 ? 1 : l < LONG_K - SMALL_TERMS ? 0 : 0x1p-54);
    test_set(&self.run.host.a, 0, 1, 0, -INFINITY);
    assert_true(case_upload(&self.run));
    assert_true(for_each_plan(&self.run, true, check_plan, &self));
    case_close(&self.run);
    if (self.plans == 0)
        skip();
}
