/* The dmma engine, for f64 and c128 from sm_80 on: what it can run, its plans and its launch. */
#include <stdio.h>

#include "engines/dmma/dmma.h"
#include "plan/blas.h"
#include "plan/search.h"

enum {
    MOST_STEPS = 1 << 30,         /* kernels count them in 32 bits */
    RESERVED_SHARED_BYTES = 1024, /* that the driver adds to each block */
    MOST_SPLIT_WAVES = 4
};

_Static_assert(sizeof(tcmm_dmma_params) <= TCMM_MAX_PARAMS_BYTES, "the params fit in a launch");

#define TCMM_KERNEL(name, family, target, input, tile_m, tile_n, ...) \
    const struct tcmm_dmma_columns name##_columns = {__VA_ARGS__};
#include "engines/dmma/variants.def"
#undef TCMM_KERNEL

/* ---- Plans ---- */

/* BLAS libraries split the k of a product with few sums, which also makes their errors smaller.
 * Runs give the same accuracy to whichever plan is fastest here. */
static int run_steps_of(const tcmm_search *search, const tcmm_variant *variant) {
    enum { FEW_SUMS_PER_SM = 2 * 128 * 128, SHORT_RUN_STEPS = 40, MOST_RUNS = 6 };
    const tcmm_product *product = &search->product;
    const double sums = (double)product->batch * (double)product->m * (double)product->n;
    const int64_t steps = tcmm_steps(variant, product);
    const int64_t runs = tcmm_min(tcmm_ceil_div(steps, SHORT_RUN_STEPS), MOST_RUNS);
    return runs > 1 && sums < (double)FEW_SUMS_PER_SM * search->facts->sms
               ? (int)tcmm_ceil_div(steps, runs)
               : 0;
}

static bool supports(const tcmm_search *search, const tcmm_variant *variant) {
    return variant->input == tcmm_input_for(search->op->a.dtype) && search->product.k > 0 &&
           tcmm_steps(variant, &search->product) <= MOST_STEPS &&
           tcmm_dmma_shared_bytes(variant, run_steps_of(search, variant)) <=
               search->facts->shared_bytes;
}

static int blocks_on_an_sm(const tcmm_plan *plan, bool has_runs, const tcmm_facts *facts) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    if (plan->sms < facts->sms)
        return 1;
    return (int)tcmm_min(tcmm_dmma_columns_of(variant)->blocks,
                         (facts->shared_bytes + RESERVED_SHARED_BYTES) /
                             (tcmm_dmma_shared_bytes(variant, has_runs) + RESERVED_SHARED_BYTES));
}

/* The plan as it is, and with the tiles of a part-filled last wave split so that each SM gets one
 * range, or two, and so on. A triangle's tiles make no known waves, so they all split. */
static void candidates(tcmm_search *search, tcmm_plan plan) {
    const int run_steps = run_steps_of(search, &tcmm_variants[plan.variant]);
    const tcmm_dmma_config config = {search->facts->compute_capability,
                                     tcmm_type_is_complex(search->op->a.dtype),
                                     blocks_on_an_sm(&plan, run_steps, search->facts), run_steps};
    memcpy(&plan.config, &config, sizeof config);
    if (!tcmm_search_fit(search, &plan, true))
        return;
    tcmm_outline whole;
    tcmm_outline_of(&plan, &search->product, &whole);
    tcmm_search_offer(search, &plan, &whole);

    plan.tiling.wave = search->op->triangle == TCMM_WHOLE ? plan.sms * config.blocks : 0;
    const int64_t tiles = plan.tiling.wave ? whole.tiles % plan.tiling.wave : whole.tiles;
    const int64_t most = tcmm_search_most_splits(search, &tcmm_variants[plan.variant]);
    for (int64_t ranges = 1; tiles && ranges <= (int64_t)MOST_SPLIT_WAVES * config.blocks;
         ranges++) {
        const int64_t splits = tcmm_min(ranges * plan.sms / tiles, most);
        if (splits > plan.splits) {
            plan.splits = (int)splits;
            tcmm_search_fit_and_offer(search, plan);
        }
    }
}

/* ---- The launch ---- */

typedef struct {
    const char *name;
    int macs;
} instruction;

/* GPUs after sm_90 run the PTX for sm_80. */
static instruction instruction_of(const tcmm_plan *plan) {
    const int capability = tcmm_dmma_config_of(plan).compute_capability;
    if (capability == 90)
        return (instruction){"DMMA.16x8x8", 16 * 8 * 8};
    return (instruction){capability < 90 ? "DMMA.884" : "DMMA.8x8x4", 8 * 8 * 4};
}

static void name_instruction(const tcmm_plan *plan, const tcmm_product *product, char *name,
                             size_t bytes) {
    (void)product;
    (void)snprintf(name, bytes, "%s", instruction_of(plan).name);
}

static tcmm_dmma_layout layout_of(const tcmm_blas_operand *operand) {
    const uint64_t side_bytes = TCMM_DMMA_SIDE * sizeof(double);
    tcmm_dmma_layout layout = {
        .box_bytes = (uint64_t)operand->view.row_stride * side_bytes,
        .step_bytes = (uint64_t)operand->view.col_stride * side_bytes,
        .k_log2 = operand->runs_down ? operand->doubles_cols : TCMM_DMMA_SIDE_LOG2,
        .has_vectors = tcmm_dmma_has_vectors(&operand->view, operand->doubles_cols)};
    for (uint32_t half = 0; half < 2; half++)
        for (uint32_t quad = 0; quad < TCMM_DMMA_QUADS; quad++)
            layout.load_offsets[half][quad] = tcmm_dmma_offset(
                layout.k_log2, operand->doubles_rows, half * TCMM_DMMA_LOAD_ROWS, 4 * quad);
    return layout;
}

static void make_launch(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts,
                        tcmm_launch *launch) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    tcmm_blas_launch(plan, work, facts, tcmm_dmma_threads(variant), launch);
    const tcmm_dmma_layout layouts[] = {layout_of(&work->blas.a), layout_of(&work->blas.b)};
    memcpy(launch->params + offsetof(tcmm_dmma_params, a), &layouts[0], sizeof *layouts);
    memcpy(launch->params + offsetof(tcmm_dmma_params, b), &layouts[1], sizeof *layouts);
    const int32_t planned = tcmm_dmma_config_of(plan).run_steps;
    const int32_t run_steps = planned ? planned : MOST_STEPS;
    memcpy(launch->params + offsetof(tcmm_dmma_params, run_steps), &run_steps, sizeof run_steps);
    launch->shared_bytes = (uint32_t)tcmm_dmma_shared_bytes(variant, planned);

    const int64_t macs = instruction_of(plan).macs;
    const int64_t in_step = (int64_t)variant->tile_m * variant->tile_n * TCMM_DMMA_SIDE / macs;
    launch->instruction_count = tcmm_saturating_mul(tcmm_wanted_tiles(plan, work) * in_step,
                                                    tcmm_steps(variant, &work->product));
    launch->tensor_ops = tcmm_saturating_mul(launch->instruction_count, 2 * macs);
}

const tcmm_engine_ops tcmm_dmma_engine = {
    .id = TCMM_ENGINE_MMA,
    .takes = TCMM_TAKES_BLAS,
    .supports = supports,
    .feeds = tcmm_feeds_anywhere,
    .candidates = candidates,
    .cost_us = tcmm_dmma_cost_us,
    .launch = make_launch,
    .name_instruction = name_instruction,
};
