/* From a plan to a launch of a grouped wgmma kernel. */
#include <string.h>

#include "engines/wgmma/grouped/grouped.h"
#include "engines/wgmma/tma.h"
#include "plan/simple.h"

_Static_assert(sizeof(tcmm_wgmma_grouped_params) <= TCMM_MAX_PARAMS_BYTES, "they fit in a launch");

/* ---- Tensor maps ---- */

static tcmm_map_recipe operand_map(tcmm_grouped_load load, const tcmm_view *view, int64_t rows,
                                   const tcmm_product *product, uint32_t box_rows) {
    const tcmm_view turned = tcmm_view_transposed(*view);
    tcmm_map_recipe map = {0};
    if (load == TCMM_LOAD_K_MAJOR)
        map = tcmm_map_of(view, rows, product->k, product->batch, box_rows);
    if (load == TCMM_LOAD_MN_MAJOR)
        map = tcmm_map_of(&turned, product->k, rows, product->batch, TCMM_WGMMA_ROWS);
    map.promotion_bytes = 128;
    return map;
}

static void make_clipping(tcmm_map_recipe *map) {
    map->extent[2] = map->extent[1] + 1;
    map->extent[1] = TCMM_GROUPED_CLIP;
    map->extent[3] = TCMM_GROUPED_CLIP + 1;
    map->stride_bytes[1] = map->stride_bytes[0];
    map->stride_bytes[2] = TCMM_GROUPED_CLIP_WRAP - map->stride_bytes[0];
    map->box[3] = 1;
}

static void make_maps(const tcmm_grouped_layout *layout, const tcmm_wgmma_grouped_params *params,
                      tcmm_map_recipe maps[TCMM_GROUPED_MAPS]) {
    const tcmm_product *product = &layout->product;
    const tcmm_view *gate = &params->of_acc[0].weights;
    const bool alternates = layout->gate_layout > TCMM_GATE_APART;
    const tcmm_view a = alternates ? tcmm_alternating_view(&product->a, gate) : product->a;
    maps[TCMM_GROUPED_MAP_OF_A] =
        operand_map(layout->a, &a, product->m << alternates, product, TCMM_WGMMA_ROWS);
    if (layout->gate_layout == TCMM_GATE_APART)
        maps[TCMM_GROUPED_MAP_OF_GATE] =
            operand_map(layout->a, gate, product->m, product, TCMM_WGMMA_ROWS);
    maps[TCMM_GROUPED_MAP_OF_B] =
        operand_map(layout->b, &product->b, product->n, product, params->wide_box);
    if (layout->cut == TCMM_CUTS_K && layout->a == TCMM_LOAD_MN_MAJOR) {
        make_clipping(&maps[TCMM_GROUPED_MAP_OF_A]);
        make_clipping(&maps[TCMM_GROUPED_MAP_OF_B]);
        return;
    }
    maps[TCMM_GROUPED_MAP_OF_NARROW_B] =
        operand_map(layout->b, &product->b, product->n, product, params->narrow_box);
    /* Weights come from memory, which prefers wide requests. */
    maps[TCMM_GROUPED_MAP_OF_A].promotion_bytes = 256;
    maps[TCMM_GROUPED_MAP_OF_GATE].promotion_bytes = 256;
}

/* Empty unless TMA can store whole buffers of d. */
static tcmm_map_recipe output_map(const tcmm_plan *plan, const tcmm_wgmma_grouped_params *params) {
    const tcmm_wgmma_grouped_columns *columns = tcmm_grouped_columns_of(plan);
    const int cols = columns->upright ? tcmm_grouped_grain(columns)
                                      : TCMM_GROUPED_BUFFER_BYTES / TCMM_PANEL_BYTES;
    const tcmm_product *product = &params->core.product;
    const tcmm_view d = tcmm_view_transposed(product->out.d);
    if (!params->stores_vectors || plan->tiling.width < cols || !tcmm_maps_output(product))
        return (tcmm_map_recipe){0};
    tcmm_map_recipe map = tcmm_map_of(&d, product->n, product->m, product->batch, (uint32_t)cols);
    if (columns->upright && params->cut == TCMM_CUTS_COLS)
        make_clipping(&map);
    return map;
}

/* ---- Params ---- */

static tcmm_grouped_rows rows_of(const tcmm_product *product, const tcmm_view *weights,
                                 tcmm_view scale, tcmm_view bias, const tcmm_view *preactivation) {
    return (tcmm_grouped_rows){.weights = *weights,
                               .span = tcmm_span_of(weights, product->m, product->k, product->batch,
                                                    tcmm_view_bytes(weights)),
                               .scale = scale,
                               .bias = bias,
                               .preactivation = tcmm_view_transposed(*preactivation),
                               .runs_down = tcmm_runs_down(weights),
                               .batched = weights->batch_stride != 0};
}

static void describe_epilogue(const tcmm_grouped_product *grouped,
                              tcmm_wgmma_grouped_params *params) {
    const tcmm_product *product = &params->core.product;
    tcmm_epilogue *out = &params->core.product.out;
    const tcmm_gate *gate = &grouped->gate;
    params->core.plain =
        (out->d.dtype == TCMM_S32 ? out->alpha.integer == 1
                                  : out->alpha.real == 1 && product->b.dtype != TCMM_S8) &&
        !out->row_scale.data && !out->col_scale.data && !out->c.data && !out->bias.data &&
        !gate->bias.data && !gate->col_scale.data;
    const bool has_row_bias = out->bias.col_stride == 0 && out->d.dtype != TCMM_S32;
    params->of_acc[0] = params->of_acc[1] =
        rows_of(product, &product->a, out->row_scale, has_row_bias ? out->bias : (tcmm_view){0},
                &grouped->preactivation);
    if (has_row_bias)
        out->bias = (tcmm_view){0};
    if (gate->b.data)
        params->of_acc[0] = rows_of(product, &gate->b, tcmm_view_transposed(gate->col_scale),
                                    tcmm_view_transposed(gate->bias), &gate->preactivation);
    params->of_acc[1].quantisation = grouped->quantisation;
    params->of_acc[0].quantisation = gate->b.data ? gate->quantisation : grouped->quantisation;
    params->gate = gate->constants;
    params->has_preactivation = grouped->preactivation.data || gate->preactivation.data;
    params->stores_vectors =
        tcmm_has_vector_columns(&out->d, product->m) &&
        tcmm_has_vector_columns(&params->of_acc[0].preactivation, product->m) &&
        tcmm_has_vector_columns(&params->of_acc[1].preactivation, product->m);
}

static bool has_f32_scales(const tcmm_wgmma_grouped_params *params,
                           tcmm_grouped_operands operands) {
    return params->of_acc[0].quantisation.blocks.view.dtype == TCMM_F32 &&
           params->of_acc[1].quantisation.blocks.view.dtype == TCMM_F32 &&
           (params->b_scales.view.dtype == TCMM_F32 || operands != TCMM_OPERANDS_BLOCKS);
}

static tcmm_wgmma_operand operand_of(tcmm_grouped_load load, int rows) {
    const bool by_tma = load <= TCMM_LOAD_RECORDS;
    return (tcmm_wgmma_operand){.l2_policy = TCMM_EVICT_NORMAL,
                                .tma_rows = by_tma ? (uint32_t)rows : 0,
                                .fetch_boxes = load == TCMM_LOAD_FETCHED
                                                   ? (uint32_t)tcmm_ceil_div(rows, TCMM_WGMMA_ROWS)
                                                   : 0,
                                .mn_major = load == TCMM_LOAD_MN_MAJOR};
}

static void describe_loads(const tcmm_plan *plan, const tcmm_grouped_layout *layout,
                           tcmm_wgmma_grouped_params *params) {
    enum { FETCHING_WARPS = 4 };
    enum { PREFETCHED_BYTES = 48 << 10 }; /* by an SM; more only delays its loads */
    tcmm_wgmma_params *core = &params->core;
    const tcmm_product *product = &layout->product;
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    core->a = operand_of(layout->a, variant->tile_m);
    core->b = operand_of(layout->b, plan->tiling.width);
    core->b.offset = (uint32_t)tcmm_grouped_b_offset(variant, layout);
    core->b.panel_bytes = (uint32_t)plan->tiling.width * TCMM_PANEL_BYTES;
    core->a.batched = layout->has_own_weights;
    core->b.batched = product->b.batch_stride != 0;
    core->b.ranks = plan->tiling.cluster_m > 1 ? 3 : 0;
    core->b.span = tcmm_span_of(&product->b, params->source_rows, product->k, product->batch,
                                tcmm_view_bytes(&product->b));
    core->b.runs_down = tcmm_runs_down(&product->b);
    core->a.is_early = plan->constant_b && core->a.tma_rows;
    if (tcmm_grouped_prefetches(plan, layout))
        params->prefetched_steps =
            PREFETCHED_BYTES /
            (core->b.offset * (uint32_t)tcmm_grouped_config_of(plan)->blocks_per_sm);
    core->admits_late = core->a.is_early || params->prefetched_steps;
    /* The loading warp gets few turns beside an upright kernel's additions, so it has few boxes. */
    const bool upright = tcmm_grouped_columns_of(plan)->upright;
    params->wide_box = upright ? (uint32_t)plan->tiling.width : TCMM_WGMMA_ROWS;
    params->narrow_box = upright ? TCMM_WGMMA_ROWS : plan->tiling.width == 8 ? 8 : 16;
    params->full_arrivals = (core->a.tma_rows != 0) + (core->b.tma_rows != 0) +

                            (layout->b == TCMM_LOAD_GATHERED ? TCMM_GROUPED_GATHER_WARPS : 0) +
                            (core->a.fetch_boxes || core->b.fetch_boxes ? FETCHING_WARPS : 0);
}

/* A wave should be about square, or as wide as lets a band of b stay in L2 from wave to wave. */
static uint32_t band_for(const tcmm_plan *plan, int64_t k, int element_bytes,
                         const tcmm_facts *facts) {
    const double cached = facts->l2_bytes / 4.0 / ((double)k * element_bytes);
    const double square =
        sqrt((double)plan->sms * tcmm_variants[plan->variant].tile_m * plan->tiling.width);
    return (uint32_t)fmax(1, round(fmax(cached, square) / plan->tiling.width));
}

/* The groups' sizes are not known here, so this counts groups of one size. */
static void count_instructions(const tcmm_plan *plan, const tcmm_grouped_layout *layout,
                               tcmm_extent each, tcmm_launch *launch) {
    const tcmm_wgmma_grouped_columns *columns = tcmm_grouped_columns_of(plan);
    const int64_t cols = layout->cut == TCMM_CUTS_K ? layout->product.n : each.m;
    const int64_t in_step = 4 * (int64_t)TCMM_GROUPED_B_PANELS(columns->operands);
    const int64_t boxes = tcmm_grouped_row_clusters(plan, layout) * plan->tiling.cluster_m *
                          (tcmm_variants[plan->variant].tile_m / TCMM_WGMMA_ROWS);
    const int64_t in_column = boxes * tcmm_ceil_div(each.k, layout->step_k) * in_step;
    const int64_t in_row = columns->upright
                               ? tcmm_ceil_div(cols, TCMM_WGMMA_ROWS)
                               : tcmm_ceil_div(cols, tcmm_grouped_config_of(plan)->tile_cols);
    launch->instruction_count =
        tcmm_saturating_mul(columns->upright ? in_column / 2 : in_column, each.batch * in_row);
    launch->tensor_ops = tcmm_saturating_mul(
        tcmm_saturating_mul(in_column, 2 * layout->step_k / in_step * TCMM_WGMMA_ROWS),
        each.batch * tcmm_grouped_loop_width(columns, layout, cols));
}

void tcmm_wgmma_grouped_launch(const tcmm_plan *plan, const tcmm_grouped_product *grouped,
                               const tcmm_facts *facts, tcmm_launch *launch) {
    const tcmm_wgmma_grouped_columns *columns = tcmm_grouped_columns_of(plan);
    const tcmm_wgmma_grouped_config *config = tcmm_grouped_config_of(plan);
    const tcmm_grouped_layout layout =
        tcmm_grouped_layout_of(&tcmm_variants[plan->variant], grouped);
    const tcmm_product *product = &layout.product;
    const tcmm_extent each = tcmm_even_groups(grouped);
    const uint32_t steps = (uint32_t)tcmm_ceil_div(product->k, layout.step_k);
    tcmm_wgmma_grouped_params params = {
        .core = {.order = {.cluster_m = (uint32_t)plan->tiling.cluster_m, .cluster_n = 1},
                 .steps = steps,
                 .range_steps = steps / (uint32_t)config->cluster_k,
                 .longer_ranges = steps % (uint32_t)config->cluster_k,
                 .cluster_k = (uint32_t)config->cluster_k,
                 .loop_flags = (uint32_t)layout.loop_flags,
                 .width = (uint32_t)plan->tiling.width,
                 .stages = (uint32_t)config->stages,
                 .stage_bytes = (uint32_t)config->stage_bytes,
                 .slots = (uint32_t)config->slots,
                 .store_policy = TCMM_EVICT_NORMAL,
                 .product = *product},
        .policy_for_own_a = TCMM_EVICT_FIRST, /* so that they leave L2 to the tokens */
        .b_scales = grouped->a_blocks,
        .d_scales = grouped->d_scales,
        .ends = grouped->ends,
        .gathered = grouped->a_rows,
        .source_rows = (int32_t)(grouped->a_rows ? grouped->source_rows : product->n),
        .first_col = grouped->first_row,
        .cut = layout.cut,
        .groups = (uint32_t)product->batch,
        .record_bytes = (uint32_t)layout.box_bytes,
        .cluster_k = tcmm_divisor_of((uint32_t)config->cluster_k),
        .tile_cols = tcmm_divisor_of((uint32_t)config->tile_cols),
        .tile_rows = (uint32_t)layout.tile_rows,
        .row_clusters = (uint32_t)tcmm_grouped_row_clusters(plan, &layout),
        .band = band_for(plan, each.k, tcmm_view_bytes(&product->b), facts),
        .gate_layout = layout.gate_layout};
    describe_loads(plan, &layout, &params);
    describe_epilogue(grouped, &params);
    params.has_f32_scales = has_f32_scales(&params, columns->operands);
    const tcmm_map_recipe d_map = output_map(plan, &params);
    if (d_map.base && !columns->upright && config->cluster_k == 1 &&
        tcmm_grouped_shared_bytes(plan, 2) <= tcmm_grouped_shared_limit(plan, facts))
        params.core.slots = 2;

    const int64_t clusters =
        tcmm_min(tcmm_grouped_most_tiles(plan, &layout), tcmm_grouped_wave(plan, facts));
    *launch = (tcmm_launch){.variant = plan->variant,
                            .blocks = (uint32_t)(clusters * tcmm_grouped_cluster(plan)),
                            .threads = TCMM_GROUPED_THREADS(columns->consumers, columns->mode),
                            .cluster = (uint32_t)tcmm_grouped_cluster(plan),
                            .shared_bytes =
                                (uint32_t)tcmm_grouped_shared_bytes(plan, (int)params.core.slots),
                            .map_count = TCMM_GROUPED_MAPS};
    make_maps(&layout, &params, launch->maps);
    if (params.core.slots > 1 || columns->upright)
        launch->maps[TCMM_GROUPED_MAP_OF_D] = d_map;
    for (int i = 0; i < TCMM_GROUPED_MAPS; i++)
        params.core.maps |= (uint32_t)(launch->maps[i].base != NULL) << i;
    memcpy(launch->params, &params, sizeof params);
    count_instructions(plan, &layout, each, launch);
}
