/* The wgmma engine's side of a plan. */
#ifndef TCMM_PLAN_WGMMA_H
#define TCMM_PLAN_WGMMA_H

#include "plan/engine.h"

enum { TCMM_QUEUED_TILES = 4 }; /* for each block of a queued plan */

/* Whether the row can have TMA load a, or else b, where it lies. */
bool tcmm_wgmma_aligned(const tcmm_variant *variant, const tcmm_product *product, bool is_a);

/* The most blocks that run at once; 0 if not even one cluster fits. */
int64_t tcmm_wgmma_wave(const tcmm_plan *plan, const tcmm_facts *facts);

/* The most stages that fit when a block has 1 / `share` of an SM; 0 if too few do. */
int tcmm_wgmma_stages(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts,
                      int share);

void tcmm_wgmma_params_of(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts,
                          tcmm_wgmma_params *params);

uint32_t tcmm_wgmma_shared_bytes(const tcmm_variant *variant, const tcmm_wgmma_params *params);

void tcmm_wgmma_launch(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts,
                       tcmm_launch *launch);

/* The time of that launch, in microseconds. */
double tcmm_wgmma_us(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts);

/* As nvdisasm spells it. */
void tcmm_wgmma_instruction(const tcmm_plan *plan, const tcmm_product *product, char *name,
                            size_t bytes);

/* Whether two of the row's blocks can share an SM's threads and registers. */
static inline bool tcmm_wgmma_is_small(const tcmm_variant *variant) {
    return TCMM_WGMMA_THREADS(variant->groups, variant->mode) == TCMM_WGMMA_SMALL_THREADS;
}

/* The producer warpgroups of a direct row. */
static inline int tcmm_wgmma_fetchers(const tcmm_variant *variant) {
    return TCMM_WGMMA_THREADS(variant->groups, variant->mode) / 128 - variant->groups;
}

/* The products of planes in each step: 1, 3 or 6. */
static inline int tcmm_wgmma_products(const tcmm_variant *variant) {
    return variant->depth * (variant->depth + 1) / 2;
}

#endif
