/* The fma engine, for CUDA cores: what it can run, its cost and its launch. */
#include <assert.h>
#include <stdio.h>

#include "engines/fma/walk.h"
#include "plan/model.h"
#include "plan/search.h"
#include "plan/simple.h"

static_assert(sizeof(tcmm_fma_params) <= TCMM_MAX_PARAMS_BYTES, "the params must fit");

enum { ISSUE_LANES = 128 }; /* thread instructions that an SM issues in a cycle */

/* This engine's own column of variants.def. */
struct tcmm_fma_columns {
    bool thin; /* for FP32 with few columns: threads share the k of each sum; see thin.cuh */
};

#define TCMM_KERNEL(name, family, target, input, tile_m, tile_n, ...) \
    const struct tcmm_fma_columns name##_columns = {__VA_ARGS__};
#include "engines/fma/variants.def"
#undef TCMM_KERNEL

static const struct tcmm_fma_columns *columns_of(const tcmm_variant *variant) {
    return variant->own_columns;
}

static bool is_fp32(tcmm_dtype dtype) {
    return dtype == TCMM_F32 || dtype == TCMM_F32FAST;
}

/* Tensor Cores must pack FP32 into planes first, which can take longer than the product. */
static bool competes(const tcmm_op *op) {
    return is_fp32(op->a.dtype);
}

static bool supports(const tcmm_search *search, const tcmm_variant *variant) {
    const tcmm_dtype dtype = search->op->a.dtype;
    if (columns_of(variant)->thin) /* its sums are not the one chain that is promised */
        return is_fp32(dtype) && !tcmm_search_is_reproducible(search);
    switch (dtype) {
    case TCMM_F16:
    case TCMM_BF16:
    case TCMM_F32:
    case TCMM_TF32:
    case TCMM_F32FAST:
    case TCMM_E4M3:
    case TCMM_E5M2: return variant->input == TCMM_INPUT_ANY; /* slab.cuh decodes these */
    case TCMM_S8: return variant->input == TCMM_INPUT_S8;
    case TCMM_S32:
    case TCMM_E8M0:
    case TCMM_F64:
    case TCMM_C64:
    case TCMM_C128:
    case TCMM_NO_TYPE: break;
    }
    return false;
}

static void name_instruction(const tcmm_plan *plan, const tcmm_product *product, char *name,
                             size_t bytes) {
    (void)product;
    (void)snprintf(name, bytes, "%s",
                   tcmm_variants[plan->variant].input == TCMM_INPUT_S8 ? "IMAD" : "FFMA");
}

static int input_bytes(const tcmm_view *operand) {
    return (int)tcmm_max(tcmm_type_bytes((tcmm_dtype)operand->dtype), 1);
}

static int64_t step_k_of(const tcmm_product *product) {
    return TCMM_PANEL_BYTES / input_bytes(&product->a);
}

static int round_k_of(const tcmm_variant *variant) {
    return columns_of(variant)->thin ? TCMM_THIN_ROUND_K(variant->tile_n)
                                     : TCMM_FMA_SLAB_K(variant->tile_m, variant->tile_n);
}

/* ---- Cost ---- */

/* What a thread issues for a round of k, and for the rest of a tile. */
typedef struct {
    double round, tile;
    int blocks_per_sm;
} thread_work;

static thread_work work_of(const tcmm_variant *variant, const tcmm_view *a) {
    const double sums = variant->tile_m * variant->tile_n / (double)TCMM_FMA_THREADS;
    const double products = sums * round_k_of(variant);
    const int scalar_k = tcmm_has_vectors(a, !tcmm_runs_down(a)) ? 0 : round_k_of(variant);
    if (columns_of(variant)->thin)
        return (thread_work){products + model.thin_round_slots + scalar_k, model.thin_tile_slots,
                             TCMM_THIN_BLOCKS_PER_SM};
    /* Integer multiply-adds issue at half the rate. */
    return (thread_work){products * (variant->input == TCMM_INPUT_S8 ? 2 : 1) +
                             round_k_of(variant) * model.fma_k_slots,
                         sums * model.fma_sum_slots,
                         TCMM_FMA_BLOCKS_PER_SM(variant->tile_m, variant->tile_n)};
}

/* The cycles that `units` tiles take, each over `k`. A round is bound by issue slots or, with few
 * blocks on an SM to hide it, by latency. */
static double units_cycles(const tcmm_plan *plan, const tcmm_view *a, int64_t units, int64_t k,
                           bool alone_on_sm) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const thread_work work = work_of(variant, a);
    const double cycles_each = (double)TCMM_FMA_THREADS / ISSUE_LANES;
    const double rounds = (double)tcmm_ceil_div(k, round_k_of(variant));
    const double issuing = (rounds * work.round + work.tile) * cycles_each;
    const double alone = rounds * tcmm_larger(model.latency_clocks,
                                              work.round * cycles_each * model.fma_lone_weight) +
                         (work.round + work.tile) * cycles_each;
    const int64_t on_each_sm = tcmm_ceil_div(units, plan->sms);
    return tcmm_larger((double)on_each_sm * issuing,
                       (double)tcmm_ceil_div(on_each_sm, alone_on_sm ? 1 : work.blocks_per_sm) *
                           alone);
}

/* Threads store along rows, so a d that runs down its columns costs a transaction an element. */
static double scatter_cycles(const tcmm_plan *plan, const tcmm_product *product) {
    if (!tcmm_runs_down(&product->out.d) || product->n == 1)
        return 0;
    return (double)plan->piece_batch * (double)plan->piece_m * (double)plan->piece_n / plan->sms /
           2;
}

static double cost_us(const tcmm_plan *plan, const tcmm_outline *piece, const tcmm_facts *facts) {
    /* Either every tile splits k, or none does. */
    const int64_t k = plan->splits > 1
                          ? tcmm_ceil_div(piece->steps, plan->splits) * step_k_of(piece->product)
                          : plan->piece_k;
    const double cycles = units_cycles(plan, &piece->product->a, piece->tiles * plan->splits, k,
                                       plan->sms < facts->sms) +
                          scatter_cycles(plan, piece->product);
    const double memory_us =
        tcmm_outline_bytes(piece) * (1 + model.transposing_loss) / (1e3 * facts->memory_gbps);
    return model.launch_us + model.set_up_us + tcmm_slower(cycles / facts->clock_mhz, memory_us);
}

/* ---- The launch ---- */

static tcmm_fma_walk walk_of(const tcmm_view *operand, int slab_k, bool negative_padding) {
    return tcmm_fma_walk_of(operand, !tcmm_runs_down(operand), slab_k, negative_padding);
}

static void make_launch(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts,
                        tcmm_launch *launch) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const tcmm_product *product = &work->product;
    const tcmm_partials *partials = &work->partials;
    const int slab_k = round_k_of(variant);
    const int64_t step_k = step_k_of(product);
    const tcmm_fma_params params = {.product = *product,
                                    .walk_a = walk_of(&product->a, slab_k, true),
                                    .walk_b = walk_of(&product->b, slab_k, false),
                                    .quad_path = tcmm_quad_path_of(&product->out),
                                    .order = work->order,
                                    .partials = *partials,
                                    .units = (uint32_t)tcmm_work_units(work),
                                    .steps = (uint32_t)tcmm_ceil_div(product->k, step_k),
                                    .step_k = (uint32_t)step_k};
    tcmm_launch_units(plan, facts, plan->variant, TCMM_FMA_THREADS, params.units, &params,
                      sizeof params, launch);
}

const tcmm_engine_ops tcmm_fma_engine = {
    .id = TCMM_ENGINE_FMA,
    .competes = competes,
    .supports = supports,
    .feeds = tcmm_feeds_anywhere,
    .candidates = tcmm_search_fixed_tile,
    .cost_us = cost_us,
    .launch = make_launch,
    .name_instruction = name_instruction,
};
