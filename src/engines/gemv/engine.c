/* The gemv engine, for products with few rows: what it can run, and its candidates. The kernels
 * that use Tensor Cores have a table of functions of their own, since they answer to another id. */
#include <stdio.h>
#include <string.h>

#include "engines/gemv/gemv.h"
#include "plan/names.h"
#include "plan/search.h"
#include "plan/simple.h"

enum {
    MOST_TILES_DOWN = 2, /* of a product with few rows: each reads all of b */
    MOST_ROWS = 8 * MOST_TILES_DOWN,
    MOST_BLOCKS_FOR_SM = 4 /* that splitting k may make */
};

struct tcmm_gemv_mma_columns {
    int blocks_per_sm;
};

#define TCMM_KERNEL(name, family, target, input, tile_m, tile_n, ...) \
    const struct tcmm_##family##_columns name##_columns = {__VA_ARGS__};
#include "engines/gemv/variants.def"
#undef TCMM_KERNEL

int tcmm_gemv_blocks_per_sm(const tcmm_variant *variant) {
    const struct tcmm_gemv_columns *plain = variant->own_columns;
    const struct tcmm_gemv_mma_columns *mma = variant->own_columns;
    return tcmm_gemv_uses_mma(variant) ? mma->blocks_per_sm : plain->blocks_per_sm;
}

/* With a shorter k, a block spends its time adding up and storing, which the tiny engine spares. */
static bool competes(const tcmm_op *op) {
    enum { LEAST_K = 32 };
    return tcmm_min(op->d.rows, op->d.cols) <= MOST_ROWS && op->a.cols >= LEAST_K;
}

static bool takes_type(const tcmm_variant *variant, tcmm_dtype dtype) {
    return variant->input ==
           (dtype == TCMM_F32 || dtype == TCMM_F32FAST ? TCMM_INPUT_TF32 : tcmm_input_for(dtype));
}

static bool has_few_rows(const tcmm_product *product, const tcmm_variant *variant) {
    return product->m <= (int64_t)MOST_TILES_DOWN * variant->tile_m;
}

/* With few columns instead, a is the large operand. That suits a small one that lies across k,
 * which only b can load as vectors. Sums are not the one chain that reproducible mode promises. */
static bool supports(const tcmm_search *search, const tcmm_variant *variant) {
    const tcmm_product *product = &search->product;
    const bool is_skinny = has_few_rows(product, variant) || product->n <= MOST_ROWS;
    return takes_type(variant, search->op->a.dtype) && product->k > 0 &&
           !tcmm_search_is_reproducible(search) && (is_skinny || search->limits->kernel);
}

static bool is_k_major(const tcmm_product *product) {
    return product->n == 1 || !tcmm_runs_down(&product->b);
}

/* Packing pays only for a few rows, which every block reads. */
static unsigned feeds(const tcmm_search *search, const tcmm_variant *variant, bool is_a) {
    const tcmm_product *product = &search->product;
    if (is_a ? tcmm_gemv_has_vectors(&product->a, product, product->m, true)
             : tcmm_gemv_has_vectors(&product->b, product, product->n, is_k_major(product)))
        return TCMM_FEEDS_ALIGNED;
    return TCMM_FEEDS_DIRECT | (is_a && has_few_rows(product, variant) ? TCMM_FEEDS_PACKED : 0);
}

/* ---- Candidates ---- */

static bool has_width(const tcmm_variant *variant, long width) {
    return width > 0 && width <= variant->tile_n && (width & (width - 1)) == 0;
}

/* The counts that come nearest to giving each SM one block, two or four. A range has a round at
 * least. */
static void try_splits(tcmm_search *search, tcmm_plan plan) {
    const tcmm_product *product = &search->product;
    const int64_t tiles = tcmm_tile_count(&plan, product->batch, product->m, product->n);
    const int64_t rounds = tcmm_ceil_div(product->k, tcmm_gemv_grid_of(&plan, true).round_k);
    tcmm_search_fit_and_offer(search, plan);
    for (int64_t blocks = 1; blocks <= MOST_BLOCKS_FOR_SM; blocks *= 2) {
        const int splits = (int)tcmm_min(blocks * plan.sms / tiles, rounds);
        if (splits > plan.splits) {
            plan.splits = splits;
            tcmm_search_fit_and_offer(search, plan);
        }
    }
}

static void candidates(tcmm_search *search, tcmm_plan plan) {
    const tcmm_variant *variant = &tcmm_variants[plan.variant];
    const bool k_major = is_k_major(&search->product);
    plan.config = tcmm_gemv_config_for(k_major);
    const int own_cols = TCMM_GEMV_LINES(variant->tile_m, tcmm_gemv_vector(variant), k_major);
    const bool in_warps = tcmm_gemv_uses_mma(variant);
    const int least = own_cols << (in_warps ? TCMM_GEMV_MMA_N_LANES_LOG2 : 0);
    const int most = own_cols * TCMM_GEMV_THREADS >> (in_warps ? TCMM_GEMV_MMA_K_LANES_LOG2 : 0);
    const char *forced = search->limits->kernel;
    const int named =
        forced && strcmp(forced, variant->name) != 0 ? tcmm_named_width(variant, forced) : 0;
    for (int width = least; width <= most && width <= variant->tile_n; width *= 2) {
        plan.tiling.width = width;
        if (!named || width == named)
            try_splits(search, plan);
        if (!forced && width >= search->product.n)
            break; /* a wider tile would only leave lanes idle */
    }
}

static void name_instruction(const tcmm_plan *plan, const tcmm_product *product, char *name,
                             size_t bytes) {
    const char *mma = product->a.dtype == TCMM_BF16 ? "HMMA.16816.F32.BF16" : "HMMA.16816.F32";
    (void)snprintf(name, bytes, "%s",
                   tcmm_gemv_uses_mma(&tcmm_variants[plan->variant]) ? mma : "FFMA");
}

#define GEMV_ENGINE(engine_id)                                                              \
    {                                                                                       \
        .id = (engine_id), .competes = competes, .supports = supports, .feeds = feeds,      \
        .candidates = candidates, .cost_us = tcmm_gemv_cost_us, .launch = tcmm_gemv_launch, \
        .name_instruction = name_instruction, .has_width = has_width                        \
    }

const tcmm_engine_ops tcmm_gemv_engine = GEMV_ENGINE(TCMM_ENGINE_FMA);
const tcmm_engine_ops tcmm_gemv_mma_engine = GEMV_ENGINE(TCMM_ENGINE_MMA);
