/* The wgmma engine's kernels for FP32 that pack nothing: their plans, their cost and their launch.
 */
#include <string.h>

#include "engines/wgmma/blas/blas.h"
#include "engines/wgmma/unpacked/params.h"
#include "plan/model.h"
#include "plan/names.h"
#include "plan/search.h"
#include "plan/simple.h"

_Static_assert(sizeof(tcmm_unpacked_params) <= TCMM_MAX_PARAMS_BYTES, "the params fit");

enum { STEP_MACS = 6 * TCMM_PLANE_VALUES }; /* for each sum */

/* What a step was measured to lose, if an operand is loaded a value at a time. */
static const double by_value_loss = 0.1;

static const double loaded_clock = 0.85; /* as a share of the highest */

struct tcmm_wgmma_unpacked_columns {
    tcmm_wgmma_columns dense;
};

#define TCMM_KERNEL(name, family, target, input, tile_m, tile_n, ...) \
    const struct tcmm_wgmma_unpacked_columns name##_columns = {{__VA_ARGS__}};
#include "engines/wgmma/unpacked/variants.def"
#undef TCMM_KERNEL

static bool competes(const tcmm_op *op) {
    (void)op;
    return true;
}

static bool supports(const tcmm_search *search, const tcmm_variant *variant) {
    return tcmm_wgmma_blas_supports(search, variant) && !tcmm_search_is_reproducible(search);
}

static unsigned feeds(const tcmm_search *search, const tcmm_variant *variant, bool is_a) {
    (void)search, (void)variant, (void)is_a;
    return TCMM_FEEDS_DIRECT;
}

/* A vector has four floats along k, or two down the rows, and never reaches past a line's end. */
static bool has_vectors(const tcmm_view *view, bool runs_down, int64_t rows, int64_t k) {
    return runs_down ? view->row_stride == 1 && (view->col_stride | rows) % 2 == 0
                     : view->col_stride == 1 && (view->row_stride | k) % 4 == 0;
}

static bool is_likely_by_vector(const tcmm_view *view, int64_t rows, int64_t k) {
    return (uintptr_t)view->data % sizeof(float[4]) == 0 &&
           has_vectors(view, tcmm_runs_down(view), rows, k);
}

static void candidates(tcmm_search *search, tcmm_plan plan) {
    const tcmm_product *product = &search->product;
    tcmm_wgmma_config *config = (tcmm_wgmma_config *)&plan.config;
    *config = (tcmm_wgmma_config){
        .cluster_k = 1, .stages = TCMM_UNPACKED_STAGES(plan.tiling.width), .blocks_per_sm = 1};
    config->loads_values = tcmm_type_is_complex(search->op->a.dtype) ||
                           !is_likely_by_vector(&product->a, product->m, product->k) ||
                           !is_likely_by_vector(&product->b, product->n, product->k);
    tcmm_search_fixed_tile(search, plan);
    const int64_t tiles = tcmm_tile_count(&plan, product->batch, product->m, product->n);
    const int64_t most =
        tcmm_min(TCMM_MAX_CLUSTER, tcmm_search_most_splits(search, &tcmm_variants[plan.variant]));
    while (++config->cluster_k <= most) {
        const int64_t clusters = tcmm_wgmma_wave(&plan, search->facts) / config->cluster_k;
        if (tiles <= clusters * (1 + plan.skips_tiles))
            tcmm_search_fit_and_offer(search, plan);
    }
}

/* The producers set the pace of a step. */
static double cost_us(const tcmm_plan *plan, const tcmm_outline *piece, const tcmm_facts *facts) {
    const tcmm_wgmma_config *config = tcmm_wgmma_config_of(plan);
    const int cluster_k = config->cluster_k;
    const int64_t ranges = (int64_t)cluster_k * plan->splits;
    const double waves = (double)tcmm_ceil_div(piece->tiles * ranges, tcmm_wgmma_wave(plan, facts));
    const int side = plan->tiling.width;
    const double sums = side * side;
    const double step = tcmm_larger(TCMM_UNPACKED_TURNS(side) > 1 ? model.small_unpacked_step_clocks
                                                                  : model.unpacked_step_clocks,
                                    sums * STEP_MACS / facts->tensor_macs);
    /* Producers that take turns are no quicker with one step than with one each. */
    const int64_t steps = tcmm_max(tcmm_ceil_div(piece->steps, ranges), TCMM_UNPACKED_TURNS(side));
    const double tile = model.latency_clocks +
                        (double)steps * step * (1 + config->loads_values * by_value_loss) +
                        sums * model.partial_sum_clocks;
    const double clocks = waves * tile + (cluster_k > 1) * sums * model.unpacked_exchange_clocks;
    return model.launch_us + model.set_up_us +
           (cluster_k > 1) * (model.cluster_sum_us + cluster_k * model.cluster_block_us) +
           tcmm_slower(clocks / (loaded_clock * facts->clock_mhz),
                       tcmm_outline_bytes(piece) / (1e3 * facts->memory_gbps));
}

/* A thread makes `loads` in a step, `next` bytes apart. */
static tcmm_unpacked_strides strides_of(uint64_t next, int loads, uint64_t k_bytes, int side) {
    return (tcmm_unpacked_strides){next, k_bytes * TCMM_PLANE_VALUES * TCMM_UNPACKED_TURNS(side) -
                                             next * (uint64_t)loads};
}

static tcmm_unpacked_walk walk_of(const tcmm_blas_operand *operand, int64_t rows, int64_t k,
                                  int side) {
    const uint64_t row_bytes = (uint64_t)operand->view.row_stride * sizeof(float);
    const uint64_t k_bytes = (uint64_t)operand->view.col_stride * sizeof(float);
    const uint64_t word = operand->runs_down ? k_bytes : TCMM_UNPACKED_ROWS_APART * row_bytes;
    const int vector_k = TCMM_UNPACKED_VECTOR_K(side);
    return (tcmm_unpacked_walk){
        .operand = *operand,
        .k_bytes = k_bytes,
        .by_value = strides_of(2 * word, side / TCMM_UNPACKED_ROWS_APART / 2, k_bytes, side),
        .by_vector = operand->runs_down
                         ? strides_of(k_bytes * (uint64_t)vector_k,
                                      TCMM_UNPACKED_ROW_WORDS / vector_k, k_bytes, side)
                         : strides_of(row_bytes * TCMM_UNPACKED_VECTOR_ROWS,
                                      side / TCMM_UNPACKED_VECTOR_ROWS, k_bytes, side),
        .has_vectors = has_vectors(&operand->view, operand->runs_down, rows, k) &&
                       !operand->doubles_rows && !operand->negated &&
                       !(operand->doubles_cols && operand->runs_down)};
}

static void make_launch(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts,
                        tcmm_launch *launch) {
    const int side = plan->tiling.width;
    tcmm_unpacked_params params = {
        .blas.out = work->blas.out,
        .walks = {walk_of(&work->blas.a, work->product.m, work->product.k, side),
                  walk_of(&work->blas.b, work->product.n, work->product.k, side)}};
    tcmm_wgmma_params *ring = &params.blas.ring;
    tcmm_wgmma_deal_units(plan, work, ring);
    ring->stage_bytes = TCMM_UNPACKED_STAGE_BYTES(side);
    ring->a.panel_bytes = ring->b.panel_bytes = side * TCMM_PANEL_BYTES;
    ring->b.offset = ring->stage_bytes / 2;
    tcmm_wgmma_launch_blocks(plan, ring, facts, launch);
    launch->threads = TCMM_UNPACKED_THREADS(side);
    memcpy(launch->params, &params, sizeof params);
    tcmm_wgmma_skip_tiles(plan, work, launch);
}

static void name_config(const tcmm_plan *plan, char name[TCMM_PLAN_NAME_BYTES]) {
    tcmm_name_count(name, "k", tcmm_wgmma_config_of(plan)->cluster_k);
}

const tcmm_engine_ops tcmm_wgmma_unpacked_engine = {
    .id = TCMM_ENGINE_WGMMA,
    .takes = TCMM_TAKES_BOTH,
    .competes = competes,
    .supports = supports,
    .feeds = feeds,
    .candidates = candidates,
    .cost_us = cost_us,
    .launch = make_launch,
    .name_instruction = tcmm_wgmma_name_instruction,
    .name_config = name_config,
};
