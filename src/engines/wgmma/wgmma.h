/* What the host files of the wgmma engine share. Private to this folder and its tests. */
#ifndef TCMM_ENGINES_WGMMA_WGMMA_H
#define TCMM_ENGINES_WGMMA_WGMMA_H

#include "engines/wgmma/params.h"
#include "plan/engine.h"

/* This engine's own columns of variants.def. */
typedef struct tcmm_wgmma_columns {
    int least_n;   /* the narrowest that a plan may make the tile */
    int consumers; /* warpgroups that multiply */
    tcmm_wgmma_mode mode;
} tcmm_wgmma_columns;

static inline const tcmm_wgmma_columns *tcmm_wgmma_columns_of(const tcmm_variant *variant) {
    return variant->own_columns;
}

/* How a kernel can reach a product's matrices where they lie. */
typedef struct {
    bool k_major_a, k_major_b; /* TMA can load it so */
    bool tma_stores;
    bool needs_two_slots; /* output slots, for each consumer warp */
} tcmm_wgmma_access;

/* This engine's own choices in a plan. */
typedef struct __attribute__((may_alias)) {
    int cluster_k; /* blocks of a cluster that split k, and add up through shared memory */
    int stages, stage_bytes;
    int blocks_per_sm;
    bool takes_half_sm; /* or less, so that the next kernel's block can set up beside it */
    bool queued;    /* many short blocks, not one wave of long ones, so that faster SMs do more */
    bool may_defer; /* each tile's stores until the next tile runs, if the epilogue allows */
    bool loads_values; /* of an unpacked kernel: an operand is unlikely to allow vectors */
    tcmm_wgmma_access access;
} tcmm_wgmma_config;

_Static_assert(sizeof(tcmm_wgmma_config) <= sizeof(tcmm_engine_config), "it fits in a plan");

static inline const tcmm_wgmma_config *tcmm_wgmma_config_of(const tcmm_plan *plan) {
    return (const tcmm_wgmma_config *)&plan->config;
}

enum { TCMM_QUEUED_TILES = 4 }; /* for each block of a queued plan */

/* TMA's coordinates are 32-bit, and count every plane. */
static inline bool tcmm_wgmma_takes_k(int64_t k) {
    return k > 0 && k <= 1 << 29;
}

unsigned tcmm_wgmma_feeds(const tcmm_search *search, const tcmm_variant *variant, bool is_a);

void tcmm_wgmma_candidates(tcmm_search *search, tcmm_plan plan);

/* Whether the kernel can have TMA load a, or else b, where it lies. */
bool tcmm_wgmma_aligned(const tcmm_variant *variant, const tcmm_product *product, bool is_a);

/* The most blocks that run at once; 0 if not even one cluster fits. */
int64_t tcmm_wgmma_wave(const tcmm_plan *plan, const tcmm_facts *facts);

tcmm_wgmma_access tcmm_wgmma_access_of(const tcmm_variant *variant, const tcmm_product *product);

/* Sets stages, stage_bytes and takes_half_sm in the plan's `config`, for a block that has 1 /
 * `share` of an SM. It gets the most stages that fit, or 0 if too few do. */
void tcmm_wgmma_size_ring(const tcmm_plan *plan, const tcmm_outline *piece, const tcmm_facts *facts,
                          int share, tcmm_wgmma_config *config);

/* Sets all of `params` but the layout of a stage and the epilogue, which tcmm_wgmma_params_of adds.
 */
void tcmm_wgmma_deal_units(const tcmm_plan *plan, const tcmm_work *work, tcmm_wgmma_params *params);

void tcmm_wgmma_params_of(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts,
                          tcmm_wgmma_params *params);

uint32_t tcmm_wgmma_shared_bytes(const tcmm_variant *variant, const tcmm_wgmma_params *params);

/* Sets all of `launch` but its tensor maps and params, which tcmm_wgmma_launch adds. */
void tcmm_wgmma_launch_blocks(const tcmm_plan *plan, const tcmm_wgmma_params *params,
                              const tcmm_facts *facts, tcmm_launch *launch);

void tcmm_wgmma_launch(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts,
                       tcmm_launch *launch);

void tcmm_wgmma_name_instruction(const tcmm_plan *plan, const tcmm_product *product, char *name,
                                 size_t bytes);

void tcmm_wgmma_name_config(const tcmm_plan *plan, char name[TCMM_PLAN_NAME_BYTES]);

static inline int tcmm_wgmma_threads(const tcmm_variant *variant) {
    const tcmm_wgmma_columns *columns = tcmm_wgmma_columns_of(variant);
    return TCMM_WGMMA_THREADS(columns->consumers, columns->mode);
}

/* Whether two of the kernel's blocks can share an SM's threads and registers. */
static inline bool tcmm_wgmma_is_small(const tcmm_variant *variant) {
    return tcmm_wgmma_threads(variant) == TCMM_WGMMA_SMALL_THREADS;
}

/* Whether the kernel loads the floats of a, not its planes. */
static inline bool tcmm_wgmma_is_raw(const tcmm_variant *variant) {
    return tcmm_wgmma_columns_of(variant)->mode == TCMM_WGMMA_RAW;
}

/* Whether TMA starts on the caller's b while the previous kernel still runs. */
static inline bool tcmm_wgmma_loads_early(const tcmm_plan *plan) {
    return plan->constant_b && (plan->swap ? plan->feed_a : plan->feed_b) == TCMM_FEED_ALIGNED;
}

/* The producer warpgroups of a direct kernel. */
static inline int tcmm_wgmma_fetchers(const tcmm_variant *variant) {
    return tcmm_wgmma_threads(variant) / 128 - tcmm_wgmma_columns_of(variant)->consumers;
}

/* The products of planes in each step: 1, 3 or 6. */
static inline int tcmm_wgmma_products(const tcmm_variant *variant) {
    return tcmm_planes(variant) * (tcmm_planes(variant) + 1) / 2;
}

#endif
