/* What the host files of the dmma engine share. */
#ifndef TCMM_ENGINES_DMMA_DMMA_H
#define TCMM_ENGINES_DMMA_DMMA_H

#include "engines/dmma/params.h"
#include "plan/outline.h"
#include "plan/simple.h"

/* This engine's own columns of variants.def. */
struct tcmm_dmma_columns {
    int warps_m, warps_n, stages, blocks;
};

static inline const struct tcmm_dmma_columns *tcmm_dmma_columns_of(const tcmm_variant *variant) {
    return variant->own_columns;
}

static inline int tcmm_dmma_threads(const tcmm_variant *variant) {
    return 32 * tcmm_dmma_columns_of(variant)->warps_m * tcmm_dmma_columns_of(variant)->warps_n;
}

static inline int tcmm_dmma_shared_bytes(const tcmm_variant *variant, bool has_runs) {
    return tcmm_dmma_columns_of(variant)->stages * (variant->tile_m + variant->tile_n) *
               TCMM_PANEL_BYTES +
           TCMM_DMMA_BARRIER_BYTES +
           has_runs * variant->tile_m * variant->tile_n * TCMM_DMMA_HEAD_BYTES;
}

/* The engine's part of a plan. */
typedef struct {
    int32_t compute_capability; /* which decides the instruction */
    int32_t is_complex;
    int32_t blocks;    /* that share an SM */
    int32_t run_steps; /* 0 if k is summed in one run; see heads.cuh */
} tcmm_dmma_config;

_Static_assert(sizeof(tcmm_dmma_config) <= sizeof(tcmm_engine_config), "it fits in a plan");

static inline tcmm_dmma_config tcmm_dmma_config_of(const tcmm_plan *plan) {
    tcmm_dmma_config config;
    memcpy(&config, &plan->config, sizeof config);
    return config;
}

/* As tcmm_dmma_layout's field of that name. */
static inline bool tcmm_dmma_has_vectors(const tcmm_view *view, bool is_complex) {
    const bool runs_down = tcmm_runs_down(view);
    return is_complex || ((runs_down ? view->row_stride : view->col_stride) == 1 &&
                          (runs_down ? view->col_stride : view->row_stride) % 2 == 0);
}

double tcmm_dmma_cost_us(const tcmm_plan *plan, const tcmm_outline *piece, const tcmm_facts *facts);

#endif
