/* Loaded before the Python package, this takes its calls of tcmm_gemm and notes their flags. */
#include "tcmm.h"

enum { MOST_CALLS = 256 };

TCMM_API tcmm_status (*spy_real_gemm)(tcmm_device *, const tcmm_op *, const tcmm_options *);
TCMM_API uint32_t spy_flags[MOST_CALLS];
TCMM_API int spy_calls;

tcmm_status tcmm_gemm(tcmm_device *device, const tcmm_op *op, const tcmm_options *options) {
    if (spy_calls < MOST_CALLS)
        spy_flags[spy_calls++] = op->flags;
    return spy_real_gemm(device, op, options);
}
