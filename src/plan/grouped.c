#include "plan/grouped.h"

#include <string.h>

#include "core/checked.h"
#include "plan/arrange.h"
#include "plan/names.h"
#include "plan/pieces.h"
#include "plan/search.h"
#include "plan/weight.h"

/* ---- The product ---- */

static tcmm_block_scales column_blocks_of(const tcmm_op *op, const tcmm_matrix *scales) {
    return (tcmm_block_scales){tcmm_view_transposed(tcmm_view_of(scales)),
                               tcmm_spans_column_blocks(op, scales) ? TCMM_SCALE_BLOCK_SHIFT : 0};
}

/* Scales that change along k leave the epilogue for the main loop. */
static void take_block_scales(const tcmm_op *op, tcmm_grouped_product *grouped) {
    tcmm_epilogue *out = &grouped->product.out;
    grouped->has_block_scales = true;
    grouped->a_blocks.view = out->row_scale;
    grouped->quantisation.blocks = column_blocks_of(op, &op->scale_b);
    grouped->gate.quantisation.blocks = column_blocks_of(op, &op->scale_gate);
    out->row_scale = out->col_scale = grouped->gate.col_scale = (tcmm_view){0};
}

tcmm_grouped_product tcmm_grouped_product_of(const tcmm_op *op) {
    const float log2_e = 1.44269504F;
    const tcmm_product product = tcmm_product_of(op, false);
    tcmm_grouped_product grouped = {
        .product = product,
        .grouping = (int32_t)op->grouping,
        .is_reproducible = (op->flags & TCMM_REPRODUCIBLE) != 0,
        .ends = op->ends,
        .a_rows = op->a_rows,
        .source_rows = op->a_rows ? op->a.rows : product.m,
        .preactivation = tcmm_view_of(&op->preactivation),
        .gate = {.b = tcmm_view_transposed(tcmm_view_of(&op->gate)),
                 .quantisation.weight = tcmm_packed_weight_of(&op->gate_weight),
                 .bias = tcmm_view_of(&op->gate_bias),
                 .col_scale = tcmm_view_of(&op->scale_gate),
                 .preactivation = tcmm_view_of(&op->gate_preactivation),
                 .constants = {.limit = op->gate_limit > 0 ? op->gate_limit : INFINITY,
                               .silu_factor = -log2_e * op->gate_slope,
                               .up_offset = op->up_offset != 0 ? op->up_offset : -0.0F}},
        .quantisation.weight = tcmm_packed_weight_of(&op->weight),
        .d_scales = tcmm_view_of(&op->scale_d)};
    if (op->scale_block)
        take_block_scales(op, &grouped);
    return grouped;
}

tcmm_extent tcmm_even_groups(const tcmm_grouped_product *grouped) {
    const tcmm_product *product = &grouped->product;
    tcmm_extent each = {product->batch, product->m, product->n, product->k};
    if (grouped->grouping == TCMM_GROUP_ROWS) {
        each.batch = tcmm_max(tcmm_min(product->batch, product->m), 1);
        each.m = tcmm_ceil_div(product->m, each.batch);
    } else if (grouped->grouping == TCMM_GROUP_SUM) {
        each.k = tcmm_ceil_div(product->k, product->batch);
    }
    return each;
}

/* ---- The search ---- */

void tcmm_grouped_offer(tcmm_grouped_search *search, tcmm_plan plan, double launch_us) {
    const char *forced = search->limits->kernel;
    if (forced && strchr(forced, '/')) {
        char name[TCMM_PLAN_NAME_BYTES];
        tcmm_plan_name(&plan, search->op, name);
        if (strcmp(name, forced) != 0)
            return;
    }
    if (plan.workspace_bytes > tcmm_usable_workspace(search->limits)) {
        search->short_of_workspace = true;
        return;
    }
    plan.estimated_us = tcmm_plan_packs(&plan)
                            ? search->pieces * (launch_us + tcmm_arrange_us(&plan, search->facts))
                            : launch_us;
    search->found++;
    search->visit(&plan, search->context);
}

static void try_kernel(tcmm_grouped_search *search, tcmm_plan plan, int row) {
    const tcmm_variant *variant = &tcmm_variants[row];
    const char *forced = search->limits->kernel;
    if (!tcmm_runs_on(variant, search->facts->compute_capability) ||
        (forced && strcmp(forced, variant->name) != 0 && !tcmm_named_width(variant, forced)) ||
        !variant->engine->grouped->supports(search, variant))
        return;
    plan.variant = row;
    plan.tiling = (tcmm_tiling){.width = variant->tile_n, .cluster_m = 1, .cluster_n = 1};
    variant->engine->grouped->candidates(search, plan);
}

static void try_kernels(tcmm_grouped_search *search, const tcmm_plan *start,
                        const tcmm_engine_ops *engine) {
    for (int row = 0; row < tcmm_variant_count; row++)
        if (tcmm_variants[row].engine == engine)
            try_kernel(search, *start, row);
}

/* The engine chooses for the first piece, which is the largest. */
static void try_arranged(tcmm_grouped_search *search, tcmm_plan start,
                         const tcmm_engine_ops *engine) {
    const tcmm_grouped_product whole = search->grouped;
    tcmm_arrange_fit(&whole, tcmm_usable_workspace(search->limits), &start);
    const tcmm_extent counts = tcmm_piece_counts(&start, &whole.product);
    const tcmm_grouped_product piece = tcmm_grouped_piece(&start, &whole, (tcmm_extent){0});
    search->pieces = (double)counts.batch * (double)counts.m;
    search->grouped = tcmm_arranged(&piece, tcmm_stand_in_address());
    try_kernels(search, &start, engine);
    search->grouped = whole;
}

static void try_engine(tcmm_grouped_search *search, const tcmm_plan *start,
                       const tcmm_engine_ops *engine) {
    const tcmm_limits *limits = search->limits;
    /* With k = 0 there is nothing for Tensor Cores to do, whichever were asked for. */
    const bool multiplies = search->op->a.cols > 0 || limits->kernel;
    if (limits->engine != TCMM_ENGINE_AUTO && limits->engine != engine->id && multiplies)
        return;
    try_kernels(search, start, engine);
    if (!search->found && !engine->grouped->loads_any_a &&
        tcmm_can_arrange(search->op, &search->grouped))
        try_arranged(search, *start, engine);
}

void tcmm_grouped_enumerate(tcmm_search *s) {
    tcmm_grouped_search search = {.op = s->op,
                                  .facts = s->facts,
                                  .limits = s->limits,
                                  .grouped = tcmm_grouped_product_of(s->op),
                                  .visit = s->visit,
                                  .context = s->context};
    const int32_t sm_limit = s->limits->sm_limit;
    const tcmm_plan start = {.splits = 1,
                             .constant_b = (s->op->flags & TCMM_CONSTANT_B) != 0,
                             .band = 1,
                             .sms = sm_limit > 0 && sm_limit < s->facts->sms ? sm_limit
                                                                             : s->facts->sms,
                             .piece_m = INT64_MAX,
                             .piece_n = INT64_MAX,
                             .piece_k = INT64_MAX,
                             .piece_batch = INT64_MAX};
    const tcmm_engine_ops *tried = NULL;
    for (int row = 0; row < tcmm_variant_count && !search.found; row++) {
        const tcmm_engine_ops *engine = tcmm_variants[row].engine;
        if (engine && engine->grouped && engine != tried)
            try_engine(&search, &start, engine);
        tried = engine;
    }
    s->found = search.found;
    s->short_of_workspace |= search.short_of_workspace;
}

/* ---- Running ---- */

static tcmm_status multiply(const tcmm_plan *plan, const tcmm_grouped_product *grouped,
                            const tcmm_facts *facts, tcmm_launcher *send, void *context) {
    tcmm_launch launch;
    tcmm_engine_of(plan)->grouped->launch(plan, grouped, facts, &launch);
    return send(&launch, context);
}

tcmm_status tcmm_grouped_run(const tcmm_plan *plan, const tcmm_grouped_product *grouped,
                             tcmm_extent first, const tcmm_facts *facts, void *workspace,
                             tcmm_launcher *send, void *context) {
    if (!tcmm_plan_packs(plan))
        return multiply(plan, grouped, facts, send, context);
    const tcmm_grouped_product piece = tcmm_grouped_piece(plan, grouped, first);
    const tcmm_grouped_product arranged = tcmm_arranged(&piece, workspace);
    tcmm_launch launch;
    tcmm_arrange_launch(plan, &piece, workspace, facts, &launch);
    const tcmm_status status = send(&launch, context);
    return status != TCMM_OK ? status : multiply(plan, &arranged, facts, send, context);
}
