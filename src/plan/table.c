/* The variant table as data, and the GPU that "model:h100" stands for. */
#include "plan/plan.h"

const tcmm_variant tcmm_variants[TCMM_VARIANT_COUNT] = {
#define TCMM_KERNEL(name, family, target, input, tile_m, tile_n, groups, mode, depth, least_n) \
    {#name,                                                                                    \
     TCMM_FAMILY_##family,                                                                     \
     TCMM_TARGET_##target,                                                                     \
     TCMM_INPUT_##input,                                                                       \
     tile_m,                                                                                   \
     tile_n,                                                                                   \
     groups,                                                                                   \
     TCMM_MODE_##mode,                                                                         \
     depth,                                                                                    \
     least_n},
#include "kernels/variants.def"
#undef TCMM_KERNEL
};

/* An H100 SXM. Its SMs sit in groups of uneven size, so large clusters leave some unused. */
const tcmm_facts tcmm_h100_facts = {
    .compute_capability = 90,
    .sms = 132,
    .shared_bytes = 232448,
    .l2_bytes = 50 << 20,
    .clock_mhz = 1980,
    .memory_gbps = 3352,
    .clusters = {0, 132, 66, 39, 30, 22, 17, 15, 15},
};
