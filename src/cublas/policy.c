#include "cublas/policy.h"

#include "core/format.h"
#include "cublas/estimate.h"

/* These cover the error in tcmm's estimate of its own time: in its rates, and in its fixed costs.
 */
static const double margin_factor = 1.1, margin_us = 1;

dropin_reason dropin_screen(const tcmm_op *op, const tcmm_options *options, const dropin_gpu *gpu,
                            double *limit_us) {
    if (!dropin_estimate_knows(gpu))
        return FORWARD_UNMEASURED_GPU;
    *limit_us = (dropin_cublas_us(op, gpu) - margin_us) / margin_factor;
    return dropin_tcmm_best_case_us(op, options->engine, gpu) > *limit_us ? FORWARD_NO_GAIN
                                                                          : SERVE_FASTER;
}
