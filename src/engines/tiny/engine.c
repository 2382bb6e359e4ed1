/* The tiny engine, for products whose items are far smaller than a block's tile. */
#include <stdio.h>

#include "core/validate.h"
#include "engines/tiny/params.h"
#include "plan/blas.h"
#include "plan/model.h"
#include "plan/names.h"
#include "plan/search.h"
#include "plan/simple.h"

_Static_assert(sizeof(tcmm_tiny_params) <= TCMM_MAX_PARAMS_BYTES, "the params must fit");

enum {
    WARP = 32,
    MOST_LANES_LOG2 = 5,
    MOST_K = 1 << 30, /* kernels count it in 32 bits */
    FEW_ROWS = 4,
    LEAST_ROUNDS_IN_SPLIT = 4,
    LARGEST_ITEM = 64 * 64,   /* elements of d. Past this, tiles in shared memory win */
    LARGEST_SHARED = 16 * 16, /* elements of the operand that many rows share, likewise */
    /* Instructions, from the machine code. */
    TILE_SLOTS = 290,
    SUM_SLOTS = 12,
    DENSE_SUM_SLOTS = 110, /* for a sum that takes the whole dense epilogue */
    LOAD_SLOTS = 6,
    WARPS_IN_CYCLE = 4
};

struct tcmm_tiny_columns {
    char none;
};

#define TCMM_KERNEL(name, ...) const struct tcmm_tiny_columns name##_columns = {0};
#include "engines/tiny/variants.def"
#undef TCMM_KERNEL

typedef struct __attribute__((may_alias)) {
    int lanes_log2;
} tiny_config;

static int lanes_log2_of(const tcmm_plan *plan) {
    return ((const tiny_config *)&plan->config)->lanes_log2;
}

static bool competes(const tcmm_op *op) {
    const double narrower = (double)tcmm_min(op->d.rows, op->d.cols);
    return (op->batch > 1 && op->d.rows * op->d.cols <= LARGEST_ITEM) ||
           narrower * (double)op->a.cols <= LARGEST_SHARED ||
           (narrower <= FEW_ROWS && tcmm_op_is_blas(op));
}

static bool supports(const tcmm_search *search, const tcmm_variant *variant) {
    const int bytes = variant->input == TCMM_INPUT_F64   ? 8
                      : variant->input == TCMM_INPUT_F16 ? 2
                                                         : 4;
    return tcmm_view_bytes(&search->product.a) == bytes && search->product.k <= MOST_K &&
           !tcmm_search_is_reproducible(search);
}

/* Only the reduce kernel of BLAS products takes tiles this narrow. */
static void offer_splits(tcmm_search *search, tcmm_plan plan) {
    const tcmm_product *product = &search->product;
    const tcmm_variant *variant = &tcmm_variants[plan.variant];
    const int lanes_log2 = lanes_log2_of(&plan);
    const int64_t threads = (int64_t)plan.sms * TCMM_TINY_THREADS *
                            TCMM_TINY_BLOCKS_PER_SM(variant->input, variant->tile_m);
    const int64_t useful =
        (threads >> lanes_log2) / tcmm_tile_count(&plan, product->batch, product->m, product->n);
    const int64_t allowed =
        tcmm_min(tcmm_search_most_splits(search, variant),
                 product->k / (LEAST_ROUNDS_IN_SPLIT * TCMM_TINY_ROUND_K << lanes_log2));
    const tcmm_split_counts counts = tcmm_search_splits(search, useful, allowed);
    for (plan.splits = counts.most; plan.splits >= counts.least; plan.splits /= 2)
        tcmm_search_fit_and_offer(search, plan);
}

static void candidates(tcmm_search *search, tcmm_plan plan) {
    tiny_config *config = (tiny_config *)&plan.config;
    plan.skips_tiles = false;
    do {
        tcmm_search_fit_and_offer(search, plan);
        if (tcmm_op_is_blas(search->op))
            offer_splits(search, plan);
    } while (++config->lanes_log2 <= MOST_LANES_LOG2 &&
             TCMM_TINY_ROUND_K << (config->lanes_log2 - 1) < search->product.k);
}

/* ---- Cost ---- */

/* How far a warp's threads spread along each axis, in lanes, tiles and items. */
typedef struct {
    double lanes, across, down, items;
} warp_spread;

static warp_spread spread_of(const tcmm_plan *plan, const tcmm_outline *piece) {
    warp_spread warp = {.lanes = 1 << lanes_log2_of(plan)};
    warp.across = tcmm_smaller(WARP / warp.lanes, (double)piece->cols);
    warp.down = tcmm_smaller(WARP / warp.lanes / warp.across, (double)piece->rows);
    warp.items = WARP / warp.lanes / warp.across / warp.down;
    return warp;
}

/* The units of `unit_bytes` under `count` elements of a view that lie `stride` apart. */
static double units_along(const tcmm_view *view, int unit_bytes, double count, int64_t stride) {
    const double apart = (double)tcmm_magnitude(stride) * tcmm_view_bytes(view) / unit_bytes;
    return tcmm_larger(1, count * tcmm_smaller(1, apart));
}

/* So many lanes lie along an axis of a view, `step` elements apart. */
typedef struct {
    double lanes;
    int step;
} lane_axis;

/* What one of a warp's loads or stores touches. */
static double units_under(const tcmm_view *view, int unit_bytes, double items, lane_axis rows,
                          lane_axis cols) {
    const int64_t batch_stride = view->batch_stride == 1 ? TCMM_PANEL_BYTES : view->batch_stride;
    return units_along(view, unit_bytes, items, batch_stride) *
           units_along(view, unit_bytes, rows.lanes * rows.step, view->row_stride) /
           units_along(view, unit_bytes, rows.step, view->row_stride) *
           units_along(view, unit_bytes, cols.lanes * cols.step, view->col_stride) /
           units_along(view, unit_bytes, cols.step, view->col_stride);
}

/* Loads take L1's time for each line. Stores go on to L2, a sector at a time. */
static double access_clocks_for_warp(const tcmm_plan *plan, const tcmm_outline *piece,
                                     double own_k) {
    const tcmm_product *product = piece->product;
    const int side = tcmm_variants[plan->variant].tile_m;
    const warp_spread warp = spread_of(plan, piece);
    const lane_axis down = {warp.down, side};
    const lane_axis across = {warp.across, side};
    const lane_axis along_k = {warp.lanes, 2};
    const double rows = (double)tcmm_min(side, plan->piece_m);
    const double cols = (double)tcmm_min(side, plan->piece_n);
    const double lines =
        rows * units_under(&product->a, TCMM_PANEL_BYTES, warp.items, down, along_k) +
        cols * units_under(&product->b, TCMM_PANEL_BYTES, warp.items, across, along_k);
    const bool stores_pairs = product->n % 2 == 0 && product->out.d.col_stride == 1;
    const double sectors =
        rows * cols / (1 + stores_pairs) *
        units_under(&product->out.d, TCMM_SECTOR_BYTES, warp.items, down, across);
    return own_k * lines * model.tiny_line_clocks + sectors * model.tiny_sector_clocks;
}

static double cost_us(const tcmm_plan *plan, const tcmm_outline *piece, const tcmm_facts *facts) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const int lanes_log2 = lanes_log2_of(plan);
    const int sums = variant->tile_m * variant->tile_n;
    const double rounds = (double)tcmm_ceil_div(
        plan->piece_k, (int64_t)plan->splits * TCMM_TINY_ROUND_K << lanes_log2);
    const double own_k = rounds * TCMM_TINY_ROUND_K;
    const int sum_slots =
        tcmm_blas_route_of(&piece->product->out) == TCMM_ROUTE_DENSE ? DENSE_SUM_SLOTS : SUM_SLOTS;
    const double slots = TILE_SLOTS + own_k * (2 * variant->tile_m * LOAD_SLOTS + sums) +
                         sums * (sum_slots + 2 * lanes_log2);
    const double warps_on_sm =
        ceil((double)(piece->tiles * plan->splits << lanes_log2) / WARP / plan->sms);
    const int blocks =
        plan->sms < facts->sms ? 1 : TCMM_TINY_BLOCKS_PER_SM(variant->input, variant->tile_m);
    const double turns = ceil(warps_on_sm * WARP / TCMM_TINY_THREADS / blocks);
    const double cycles = tcmm_slowest(warps_on_sm * slots / WARPS_IN_CYCLE,
                                       warps_on_sm * access_clocks_for_warp(plan, piece, own_k),
                                       turns * (rounds * model.latency_clocks + slots));
    return model.launch_us + model.set_up_us +
           tcmm_slower(cycles / facts->clock_mhz, tcmm_outline_bytes(piece) *
                                                      (1 + model.transposing_loss) /
                                                      (1e3 * facts->memory_gbps));
}

/* ---- The launch ---- */

/* A distance that leaves the operand is never used, and could overflow. */
static int64_t distance_to(const tcmm_blas_operand *operand, int row, int64_t rows, int k,
                           int64_t k_end) {
    return row < rows && k < k_end
               ? tcmm_element_offset(operand, row, k) * tcmm_view_bytes(&operand->view)
               : 0;
}

static tcmm_tiny_walk walk_of(const tcmm_blas_operand *operand, int64_t rows, int64_t k,
                              uint32_t lanes_log2) {
    tcmm_tiny_walk walk = {.next_round =
                               distance_to(operand, 0, rows, TCMM_TINY_ROUND_K << lanes_log2, k)};
    for (int i = 0; i < TCMM_TINY_ROUND_K; i++)
        for (int row = 0; row < TCMM_TINY_MOST_SIDE; row++)
            walk.elements[i][row] = distance_to(operand, row, rows, tcmm_tiny_k(i, lanes_log2), k);
    return walk;
}

static void make_launch(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts,
                        tcmm_launch *launch) {
    const tcmm_blas_product *product = &work->blas;
    const uint32_t lanes_log2 = (uint32_t)lanes_log2_of(plan);
    const tcmm_tiny_params params = {
        .blas = tcmm_blas_params_of(work),
        .walk_a = walk_of(&product->a, product->out.m, product->k, lanes_log2),
        .walk_b = walk_of(&product->b, product->out.n, product->k, lanes_log2),
        .tiles = tcmm_divisor_of(work->order.tiles),
        .lanes_log2 = lanes_log2};
    tcmm_launch_units(plan, facts, plan->variant, TCMM_TINY_THREADS,
                      tcmm_ceil_div(params.blas.units, TCMM_TINY_THREADS >> params.lanes_log2),
                      &params, sizeof params, launch);
}

static void name_instruction(const tcmm_plan *plan, const tcmm_product *product, char *name,
                             size_t bytes) {
    (void)plan;
    (void)snprintf(name, bytes, "%s", product->a.dtype == TCMM_F64 ? "DFMA" : "FFMA");
}

static void name_config(const tcmm_plan *plan, char name[TCMM_PLAN_NAME_BYTES]) {
    tcmm_name_count(name, "lanes", 1 << lanes_log2_of(plan));
}

const tcmm_engine_ops tcmm_tiny_engine = {
    .id = TCMM_ENGINE_FMA,
    .takes = TCMM_TAKES_BOTH,
    .competes = competes,
    .supports = supports,
    .feeds = tcmm_feeds_anywhere,
    .candidates = candidates,
    .cost_us = cost_us,
    .launch = make_launch,
    .name_instruction = name_instruction,
    .name_config = name_config,
};
