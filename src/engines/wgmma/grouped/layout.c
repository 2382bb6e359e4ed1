/* How a grouped wgmma kernel would load a product, and which of its main loops it would run. */
#include "engines/wgmma/grouped/grouped.h"
#include "engines/wgmma/tma.h"
#include "plan/simple.h"

bool tcmm_has_vector_columns(const tcmm_view *view, int64_t rows) {
    const int64_t elements = 16 / tcmm_view_bytes(view);
    return !view->data || (view->row_stride == 1 && (uintptr_t)view->data % 16 == 0 &&
                           (rows | view->col_stride | view->batch_stride) % elements == 0);
}

static bool is_mn_mappable(const tcmm_view *view, int64_t rows, int64_t k) {
    const tcmm_view turned = tcmm_view_transposed(*view);
    return tcmm_view_bytes(view) == 2 && tcmm_is_mappable(&turned, k, rows);
}

bool tcmm_maps_output(const tcmm_product *product) {
    return is_mn_mappable(&product->out.d, product->m, product->n) &&
           tcmm_has_vector_columns(&product->out.d, product->m);
}

static tcmm_grouped_load load_of_weights(const tcmm_view *view, const tcmm_product *product) {
    if (tcmm_is_mappable(view, product->m, product->k))
        return TCMM_LOAD_K_MAJOR;
    return is_mn_mappable(view, product->m, product->k) ? TCMM_LOAD_MN_MAJOR : TCMM_LOAD_FETCHED;
}

/* cp.async cannot round to tf32, and copies whole vectors. */
static tcmm_grouped_load load_of_tokens(const tcmm_grouped_product *grouped,
                                        const tcmm_product *product) {
    const tcmm_view *b = &product->b;
    if (grouped->source_rows == 0 || !tcmm_is_mappable(b, grouped->source_rows, product->k))
        return TCMM_LOAD_FETCHED;
    if (!grouped->a_rows)
        return TCMM_LOAD_K_MAJOR;
    const bool is_whole = product->k * tcmm_view_bytes(b) % TCMM_TMA_ALIGNMENT == 0;
    return b->dtype != TCMM_TF32 && is_whole && b->row_stride <= INT32_MAX ? TCMM_LOAD_GATHERED
                                                                           : TCMM_LOAD_FETCHED;
}

tcmm_view tcmm_alternating_view(const tcmm_view *up, const tcmm_view *gate) {
    const int64_t apart = (int64_t)((uintptr_t)gate->data - (uintptr_t)up->data);
    tcmm_view both = apart < 0 ? *gate : *up;
    both.row_stride = 1;
    const bool alternates = tcmm_magnitude(apart) == (uint64_t)tcmm_view_bytes(up) &&
                            up->row_stride == 2 && gate->row_stride == 2 &&
                            up->col_stride == gate->col_stride &&
                            up->batch_stride == gate->batch_stride;
    return alternates ? both : (tcmm_view){0};
}

static void lay_out_gate(const tcmm_view *gate, tcmm_grouped_layout *layout) {
    const tcmm_product *product = &layout->product;
    const tcmm_view both = tcmm_alternating_view(&product->a, gate);
    layout->tile_rows /= 2;
    layout->gate_layout = TCMM_GATE_APART;
    if (layout->a == TCMM_LOAD_RECORDS)
        return;
    if (both.data && is_mn_mappable(&both, 2 * product->m, product->k)) {
        layout->gate_layout = both.data == gate->data ? TCMM_GATE_LEADS : TCMM_GATE_FOLLOWS;
        layout->a = TCMM_LOAD_MN_MAJOR;
    } else if (load_of_weights(gate, product) != layout->a) {
        layout->a = TCMM_LOAD_FETCHED;
    }
}

bool tcmm_can_clip(const tcmm_view *view, int64_t rows, int64_t cols) {
    return is_mn_mappable(view, rows, cols) &&
           (uint64_t)view->col_stride < TCMM_GROUPED_CLIP_WRAP / 2;
}

/* Either operand can be a, so it is the one whose rows are neighbours in d. */
static void lay_out_sum(const tcmm_wgmma_grouped_columns *columns, tcmm_grouped_layout *layout) {
    tcmm_product *product = &layout->product;
    if (!tcmm_runs_down(&product->out.d))
        tcmm_swap_operands(product);
    const bool by_tma = columns->splits_k && tcmm_can_clip(&product->a, product->m, product->k) &&
                        tcmm_can_clip(&product->b, product->n, product->k);
    layout->cut = TCMM_CUTS_K;
    layout->a = layout->b = by_tma ? TCMM_LOAD_MN_MAJOR : TCMM_LOAD_FETCHED;
}

static void lay_out_rows(const tcmm_grouped_product *grouped, tcmm_grouped_layout *layout) {
    const tcmm_packed_weight *weight = &grouped->quantisation.weight;
    tcmm_product *product = &layout->product;
    tcmm_swap_operands(product);
    layout->cut = grouped->grouping == TCMM_GROUP_ROWS ? TCMM_CUTS_COLS : TCMM_CUTS_NOTHING;
    layout->a = weight->codes ? TCMM_LOAD_RECORDS : load_of_weights(&product->a, product);
    layout->b = load_of_tokens(grouped, product);
    if (weight->codes)
        layout->box_bytes = tcmm_record_bytes(weight);
    if (grouped->gate.b.data)
        lay_out_gate(&grouped->gate.b, layout);
}

static int loop_of_weight(const tcmm_grouped_product *grouped) {
    const tcmm_packed_weight *weight = &grouped->quantisation.weight;
    switch ((tcmm_weight_codes)weight->codes) {
    case TCMM_CODES_MXFP4: return TCMM_LOOP_OF_MXFP4;
    case TCMM_CODES_NVFP4: return TCMM_LOOP_OF_NVFP4;
    case TCMM_CODES_INT4: break;
    }
    const int group = 1 << weight->group_shift;
    /* That loop's sums underflow sooner than the documented ones. */
    if (group == 128 && !weight->has_zeros && grouped->product.a.dtype == TCMM_BF16 &&
        !grouped->is_reproducible)
        return TCMM_LOOP_OF_SYMMETRIC_128;
    return group == 128  ? TCMM_LOOP_OF_INT4_128
           : group == 16 ? TCMM_LOOP_OF_INT4_16
                         : TCMM_LOOP_OF_INT4_32;
}

static int loop_flags(const tcmm_wgmma_grouped_columns *columns,
                      const tcmm_grouped_product *grouped, const tcmm_grouped_layout *layout) {
    const tcmm_product *product = &layout->product;
    const int flags = (layout->a == TCMM_LOAD_MN_MAJOR || product->a.dtype == TCMM_E5M2) |
                      (layout->b == TCMM_LOAD_MN_MAJOR || product->b.dtype == TCMM_E5M2) << 1;
    switch (columns->operands) {
    case TCMM_OPERANDS_W4: return loop_of_weight(grouped);
    case TCMM_OPERANDS_W8: return product->a.dtype == TCMM_S8 ? TCMM_LOOP_OF_S8 : TCMM_LOOP_OF_E4M3;
    case TCMM_OPERANDS_BLOCKS:
        if (flags || layout->has_row_scales || columns->mode == TCMM_WGMMA_DIRECT)
            return flags;
        return layout->gate_layout ? TCMM_LOOP_OF_BOX_SCALES : TCMM_LOOP_OF_CONSUMER_SCALES;
    case TCMM_OPERANDS_PLAIN: break;
    }
    return flags;
}

static bool varies_by_row(const tcmm_block_scales *scales) {
    return scales->row_shift == 0 && scales->view.row_stride != 0;
}

tcmm_grouped_layout tcmm_grouped_layout_of(const tcmm_variant *variant,
                                           const tcmm_grouped_product *grouped) {
    const tcmm_wgmma_grouped_columns *columns = variant->own_columns;
    tcmm_grouped_layout layout = {.product = grouped->product,
                                  .tile_rows = variant->tile_m,
                                  .step_k = TCMM_GROUPED_B_PANELS(columns->operands) *
                                            TCMM_PANEL_BYTES / tcmm_view_bytes(&grouped->product.a),
                                  .box_bytes = TCMM_WGMMA_BOX_BYTES,
                                  .has_row_scales =
                                      varies_by_row(&grouped->quantisation.blocks) ||
                                      varies_by_row(&grouped->gate.quantisation.blocks)};
    if (grouped->grouping == TCMM_GROUP_SUM)
        lay_out_sum(columns, &layout);
    else
        lay_out_rows(grouped, &layout);
    layout.has_own_weights =
        layout.product.a.batch_stride || grouped->quantisation.weight.item_bytes;
    layout.loop_flags = loop_flags(columns, grouped, &layout);
    return layout;
}
