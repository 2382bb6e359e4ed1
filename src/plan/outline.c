#include "plan/outline.h"

#include "plan/simple.h"

static inline tcmm_operand_outline outline_operand(const tcmm_plan *plan, const tcmm_view *view,
                                                   bool is_a, double row_bytes) {
    const int64_t rows = is_a ? plan->piece_m : plan->piece_n;
    tcmm_operand_outline operand = {
        .bytes = (double)rows * (double)tcmm_view_items(view, plan->piece_batch) * row_bytes};
    if ((is_a ? plan->feed_a : plan->feed_b) == TCMM_FEED_PACKED) {
        operand.mn_major = tcmm_packs_mn_major(
            view, rows, is_a ? tcmm_variants[plan->variant].tile_m : plan->tiling.width);
    } else {
        if (tcmm_planes(&tcmm_variants[plan->variant]) > 1) /* it is loaded as floats */
            operand.bytes *= (double)sizeof(float) / (2 * TCMM_F32_PLANES);
        operand.mn_major = plan->piece_k > 1 && tcmm_runs_down(view);
        operand.straddles = tcmm_straddles_lines(view, operand.mn_major);
        operand.cuts_sectors = (is_a ? plan->feed_a : plan->feed_b) == TCMM_FEED_ALIGNED &&
                               tcmm_line_offsets(view, operand.mn_major) % TCMM_SECTOR_BYTES;
    }
    return operand;
}

/* Half of a square d's clusters, and half of those along its diagonal. */
static void keep_triangle(tcmm_outline *outline) {
    const int64_t along =
        tcmm_min(outline->rows * outline->pieces.m, outline->cols * outline->pieces.n);
    outline->share = 0.5 + 0.5 / (double)along;
    outline->d_bytes *= outline->share;
    outline->tiles = (int64_t)ceil((double)outline->tiles * outline->share);
    outline->split_tiles = (int64_t)ceil((double)outline->split_tiles * outline->share);
}

void tcmm_outline_of(const tcmm_plan *plan, const tcmm_product *product, tcmm_outline *outline) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const tcmm_tiling *tiling = &plan->tiling;
    outline->product = product;
    outline->pieces = tcmm_piece_counts(plan, product);
    outline->element_bytes = tcmm_loaded_bytes(variant, &product->a);
    const double row_bytes = (double)plan->piece_k * outline->element_bytes * tcmm_planes(variant);
    outline->a = outline_operand(plan, &product->a, true, row_bytes);
    outline->b = outline_operand(plan, &product->b, false, row_bytes);
    outline->d_bytes = (double)plan->piece_batch * (double)plan->piece_m * (double)plan->piece_n *
                       tcmm_view_bytes(&product->out.d);
    outline->steps = tcmm_ceil_div(plan->piece_k, TCMM_PANEL_BYTES / outline->element_bytes);
    outline->rows = tcmm_clusters_along(plan->piece_m, variant->tile_m, tiling->cluster_m);
    outline->cols = tcmm_clusters_along(plan->piece_n, tiling->width, tiling->cluster_n);
    outline->tiles =
        outline->rows * tiling->cluster_m * outline->cols * tiling->cluster_n * plan->piece_batch;
    outline->split_tiles = outline->tiles - tcmm_first_split_tile(plan, outline->tiles);
    outline->share = 1;
    if (plan->skips_tiles)
        keep_triangle(outline);
}
