/* The wgmma engine, for Hopper's Tensor Cores: what it can run, and what its plans are called. */
#include <stdio.h>

#include "engines/wgmma/cost.h"
#include "engines/wgmma/widths.h"
#include "plan/names.h"
#include "plan/search.h"

#define TCMM_KERNEL(name, family, target, input, tile_m, tile_n, ...) \
    const tcmm_wgmma_columns name##_columns = {__VA_ARGS__};
#include "engines/wgmma/variants.def"
#undef TCMM_KERNEL

/* Fast accumulation is a permission, so both kinds of FP8 kernel compete, unless the bits are
 * promised. */
static bool takes_input(const tcmm_search *search, const tcmm_variant *variant) {
    const tcmm_input input = tcmm_input_for(search->op->a.dtype);
    if (input != TCMM_INPUT_FP8 || !(search->op->flags & TCMM_FAST_ACCUMULATE))
        return variant->input == input;
    return variant->input == TCMM_INPUT_FP8FAST ||
           (variant->input == TCMM_INPUT_FP8 && !tcmm_search_is_reproducible(search));
}

static bool supports(const tcmm_search *search, const tcmm_variant *variant) {
    return takes_input(search, variant) && tcmm_wgmma_takes_k(search->product.k) &&
           !(tcmm_wgmma_is_raw(variant) && tcmm_search_is_reproducible(search));
}

unsigned tcmm_wgmma_feeds(const tcmm_search *search, const tcmm_variant *variant, bool is_a) {
    if (is_a && tcmm_wgmma_is_raw(variant))
        return tcmm_wgmma_aligned(variant, &search->product, true) ? TCMM_FEEDS_ALIGNED : 0;
    if (tcmm_planes(variant) > 1)
        return TCMM_FEEDS_PACKED;
    const unsigned direct =
        tcmm_wgmma_columns_of(variant)->mode == TCMM_WGMMA_DIRECT ? TCMM_FEEDS_DIRECT : 0;
    if (tcmm_wgmma_aligned(variant, &search->product, is_a))
        return TCMM_FEEDS_ALIGNED | (search->limits->kernel ? direct : 0);
    return TCMM_FEEDS_PACKED | direct;
}

void tcmm_wgmma_name_instruction(const tcmm_plan *plan, const tcmm_product *product, char *name,
                                 size_t bytes) {
    const int n = plan->tiling.width;
    const char *a = product->a.dtype == TCMM_E5M2 ? "E5M2" : "E4M3";
    const char *b = product->b.dtype == TCMM_E5M2 ? "E5M2" : "E4M3";
    switch (tcmm_variants[plan->variant].input) {
    case TCMM_INPUT_F16:
    case TCMM_INPUT_F32FAST: (void)snprintf(name, bytes, "HGMMA.64x%dx16.F32", n); break;
    case TCMM_INPUT_BF16:
    case TCMM_INPUT_F32: (void)snprintf(name, bytes, "HGMMA.64x%dx16.F32.BF16", n); break;
    case TCMM_INPUT_TF32: (void)snprintf(name, bytes, "HGMMA.64x%dx8.F32.TF32", n); break;
    case TCMM_INPUT_S8: (void)snprintf(name, bytes, "IGMMA.64x%dx32.S8.S8", n); break;
    case TCMM_INPUT_FP8:
    case TCMM_INPUT_FP8FAST:
        (void)snprintf(name, bytes, "QGMMA.64x%dx32.F32.%s.%s", n, a, b);
        break;
    case TCMM_INPUT_F64:
    case TCMM_INPUT_ANY: break; /* config.cuh refuses to compile such a kernel */
    }
}

void tcmm_wgmma_name_config(const tcmm_plan *plan, char name[TCMM_PLAN_NAME_BYTES]) {
    const tcmm_wgmma_config *config = tcmm_wgmma_config_of(plan);
    tcmm_name_count(name, "k", config->cluster_k);
    tcmm_name_count(name, "stages", config->stages);
    tcmm_name_count(name, "blocks", config->blocks_per_sm);
    if (config->queued)
        tcmm_name_flag(name, "queued");
    if (config->may_defer)
        tcmm_name_flag(name, "deferred");
}

const tcmm_engine_ops tcmm_wgmma_engine = {
    .id = TCMM_ENGINE_WGMMA,
    .supports = supports,
    .feeds = tcmm_wgmma_feeds,
    .floor_us = tcmm_wgmma_kernel_floor_us,
    .candidates = tcmm_wgmma_candidates,
    .cost_us = tcmm_wgmma_us,
    .launch = tcmm_wgmma_launch,
    .name_instruction = tcmm_wgmma_name_instruction,
    .name_config = tcmm_wgmma_name_config,
    .has_width = tcmm_wgmma_has_width,
};
