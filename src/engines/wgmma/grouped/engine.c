/* The wgmma engine's kernels for extended products: what they can run, and their plans. */
#include "core/checked.h"
#include "engines/wgmma/grouped/grouped.h"
#include "engines/wgmma/wgmma.h"
#include "plan/names.h"

enum { MOST_EXTENT = 1 << 29, MOST_TILES = 1 << 30 }; /* the kernels count in 32 bits */

#define TCMM_KERNEL(name, family, target, input, tile_m, tile_n, ...) \
    const tcmm_wgmma_grouped_columns name##_columns = {__VA_ARGS__};
#include "engines/wgmma/grouped/variants.def"
#undef TCMM_KERNEL

static bool has_width(const tcmm_variant *variant, long width) {
    const tcmm_wgmma_grouped_columns *columns = variant->own_columns;
    return width > 0 && width <= variant->tile_n &&
           (width % tcmm_grouped_grain(columns) == 0 ||
            (width == 8 && !tcmm_grouped_is_coarse(columns)));
}

static bool fits_32_bits(const tcmm_grouped_product *grouped, const tcmm_grouped_layout *layout) {
    const tcmm_product *product = &layout->product;
    const double across = ceil((double)product->n / 8);
    const double columns = layout->cut == TCMM_CUTS_COLS ? across + (double)product->batch
                                                         : across * (double)product->batch;
    return tcmm_max(tcmm_max(product->m, product->n), tcmm_max(product->k, grouped->source_rows)) <=
               MOST_EXTENT &&
           columns * ceil((double)product->m / layout->tile_rows) <= MOST_TILES;
}

static tcmm_grouped_operands operands_of(const tcmm_grouped_product *grouped) {
    if (grouped->quantisation.weight.codes)
        return TCMM_OPERANDS_W4;
    if (tcmm_has_narrow_b(grouped))
        return TCMM_OPERANDS_W8;
    return grouped->has_block_scales ? TCMM_OPERANDS_BLOCKS : TCMM_OPERANDS_PLAIN;
}

/* Reproducible mode gives 8-bit weights the arithmetic of CUDA cores. */
static bool takes_operands(const tcmm_grouped_search *search, const tcmm_variant *variant) {
    const tcmm_grouped_operands operands =
        ((const tcmm_wgmma_grouped_columns *)variant->own_columns)->operands;
    const tcmm_grouped_product *grouped = &search->grouped;
    return operands == operands_of(grouped) &&
           variant->input == tcmm_input_for((tcmm_dtype)grouped->product.a.dtype) &&
           !(operands == TCMM_OPERANDS_W8 && search->op->flags & TCMM_REPRODUCIBLE) &&
           !grouped->quantisation.weight.order_offset &&
           !grouped->gate.quantisation.weight.order_offset;
}

static bool fits_upright(const tcmm_grouped_product *grouped, const tcmm_grouped_layout *layout) {
    const tcmm_epilogue *out = &layout->product.out;
    const bool has_activation =
        layout->gate_layout ? out->activation == TCMM_SILU || out->activation == TCMM_GELU_TANH
                            : out->activation == TCMM_NO_ACTIVATION;
    return has_activation && !layout->has_row_scales && tcmm_maps_output(&layout->product) &&
           (layout->cut != TCMM_CUTS_COLS ||
            tcmm_can_clip(&out->d, layout->product.m, layout->product.n)) &&
           !out->c.data && out->bias.col_stride == 0 && !grouped->preactivation.data &&
           !grouped->gate.preactivation.data &&
           (!grouped->a_rows || grouped->source_rows <= TCMM_UPRIGHT_SOURCE_ROWS);
}

/* A gate needs a second accumulator, and a gather a register for each 8 columns. */
static bool takes_extras(const tcmm_variant *variant, const tcmm_grouped_product *grouped,
                         const tcmm_grouped_layout *layout) {
    const tcmm_wgmma_grouped_columns *columns = variant->own_columns;
    if (columns->upright)
        return fits_upright(grouped, layout);
    return variant->tile_m == 2 * TCMM_WGMMA_ROWS * columns->consumers ||
           (!layout->gate_layout && !grouped->a_rows);
}

static bool supports(const tcmm_grouped_search *search, const tcmm_variant *variant) {
    const tcmm_wgmma_grouped_columns *columns = variant->own_columns;
    const tcmm_grouped_product *grouped = &search->grouped;
    if (!takes_operands(search, variant) || grouped->product.k == 0 ||
        tcmm_outgrows_s32(&grouped->product) || tcmm_has_far_scales(search->op))
        return false;
    const tcmm_grouped_layout layout = tcmm_grouped_layout_of(variant, grouped);
    const bool is_awkward = layout.a == TCMM_LOAD_FETCHED || layout.b == TCMM_LOAD_FETCHED ||
                            (columns->operands == TCMM_OPERANDS_BLOCKS && layout.loop_flags > 0 &&
                             layout.loop_flags < TCMM_LOOP_OF_BOX_SCALES);
    return takes_extras(variant, grouped, &layout) &&
           (!is_awkward || columns->mode == TCMM_WGMMA_DIRECT) &&
           (!grouped->d_scales.data || layout.tile_rows == TCMM_SCALE_BLOCK) &&
           (!columns->splits_k || layout.cut == TCMM_CUTS_K) && fits_32_bits(grouped, &layout);
}

/* A cluster that splits k has room for one tile only. */
static void offer_cluster(tcmm_grouped_search *search, const tcmm_grouped_layout *layout,
                          tcmm_plan plan, int cluster_m, int cluster_k) {
    plan.tiling.cluster_m = cluster_m;
    ((tcmm_wgmma_grouped_config *)&plan.config)->cluster_k = cluster_k;
    const int64_t least_wave = cluster_k > 1 ? tcmm_grouped_most_tiles(&plan, layout) : 1;
    if (tcmm_grouped_wave(&plan, search->facts) >= least_wave &&
        tcmm_grouped_fit_stages(&plan, layout, search->facts))
        tcmm_grouped_offer(search, plan,
                           tcmm_wgmma_grouped_us(&plan, &search->grouped, layout, search->facts));
}

/* The blocks of a cluster can share a b that TMA loads, or split k. */
static void offer_clusters(tcmm_grouped_search *search, const tcmm_grouped_layout *layout,
                           tcmm_plan plan) {
    const bool may_split = layout->cut != TCMM_CUTS_K && !tcmm_grouped_columns_of(&plan)->upright &&
                           tcmm_grouped_columns_of(&plan)->mode != TCMM_WGMMA_DIRECT &&
                           !(search->op->flags & TCMM_REPRODUCIBLE);
    const int64_t most_k =
        may_split ? tcmm_min(TCMM_MAX_CLUSTER, layout->product.k / layout->step_k / 2) : 1;
    offer_cluster(search, layout, plan, 1, 1);
    if (layout->b <= TCMM_LOAD_MN_MAJOR && layout->product.m > layout->tile_rows)
        offer_cluster(search, layout, plan, 2, 1);
    for (int cluster_k = 2; cluster_k <= most_k; cluster_k++)
        offer_cluster(search, layout, plan, 1, cluster_k);
}

/* An upright kernel's slots hold a tile of d, or the half that borrows no stage. */
static int least_slots(const tcmm_plan *plan, const tcmm_grouped_layout *layout) {
    const tcmm_wgmma_grouped_columns *columns = tcmm_grouped_columns_of(plan);
    const int slices = plan->tiling.width / tcmm_grouped_grain(columns);
    return columns->upright ? (int)tcmm_min(slices * layout->tile_rows / TCMM_WGMMA_ROWS, 2) : 1;
}

/* Under a limit on SMs a block has one to itself, since nothing says where a second would go. */
static void offer_width(tcmm_grouped_search *search, const tcmm_grouped_layout *layout,
                        tcmm_plan plan, int tile_cols) {
    const tcmm_variant *variant = &tcmm_variants[plan.variant];
    const tcmm_wgmma_grouped_columns *columns = variant->own_columns;
    const char *forced = search->limits->kernel;
    plan.tiling.width = layout->product.n <= 8 && !tcmm_grouped_is_coarse(columns)
                            ? 8
                            : (int)tcmm_round_up(tile_cols, tcmm_grouped_grain(columns));
    if (forced && strcmp(forced, variant->name) != 0 &&
        tcmm_named_width(variant, forced) != plan.tiling.width)
        return;
    for (int blocks = plan.sms < search->facts->sms ? 1 : columns->blocks_per_sm; blocks > 0;
         blocks--) {
        *(tcmm_wgmma_grouped_config *)&plan.config = (tcmm_wgmma_grouped_config){
            .tile_cols = tile_cols, .blocks_per_sm = blocks, .slots = least_slots(&plan, layout)};
        offer_clusters(search, layout, plan);
    }
}

/* Where groups cut the columns, a narrower tile leaves room for more stages. Otherwise the columns
 * are known, and the choice is among how many tiles share them, so that the last wave is full. */
static void candidates(tcmm_grouped_search *search, tcmm_plan plan) {
    enum { MOST_CHOICES = 10, CLOSE_CHOICES = 5 };
    const tcmm_variant *variant = &tcmm_variants[plan.variant];
    const tcmm_grouped_layout layout = tcmm_grouped_layout_of(variant, &search->grouped);
    const int64_t grain = tcmm_grouped_grain(tcmm_grouped_columns_of(&plan));
    const int64_t cols = tcmm_round_up(layout.product.n, grain);
    int64_t tile_cols = tcmm_min(cols, variant->tile_n);
    for (int i = 0; i < MOST_CHOICES && tile_cols >= grain; i++) {
        offer_width(search, &layout, plan, (int)tile_cols);
        const int64_t tiles = tcmm_ceil_div(layout.product.n, tile_cols);
        if (layout.cut == TCMM_CUTS_COLS)
            tile_cols = (tile_cols * 2 / 3) / grain * grain;
        else
            tile_cols =
                tcmm_min(tile_cols - 1, tcmm_ceil_div(layout.product.n,
                                                      tiles + (i < CLOSE_CHOICES ? 1 : tiles / 2)));
    }
}

static void name_instruction(const tcmm_plan *plan, const tcmm_product *product, char *name,
                             size_t bytes) {
    tcmm_product swapped = *product;
    tcmm_swap_operands(&swapped);
    tcmm_plan issued = *plan;
    if (tcmm_grouped_columns_of(plan)->upright)
        issued.tiling.width = tcmm_variants[plan->variant].tile_m;
    tcmm_wgmma_name_instruction(&issued, &swapped, name, bytes);
}

static void name_config(const tcmm_plan *plan, char name[TCMM_PLAN_NAME_BYTES]) {
    if (tcmm_grouped_config_of(plan)->tile_cols < plan->tiling.width)
        tcmm_name_count(name, "mean", tcmm_grouped_config_of(plan)->tile_cols);
    tcmm_name_count(name, "k", tcmm_grouped_config_of(plan)->cluster_k);
    tcmm_name_count(name, "stages", tcmm_grouped_config_of(plan)->stages);
    tcmm_name_count(name, "blocks", tcmm_grouped_config_of(plan)->blocks_per_sm);
}

static const tcmm_grouped_ops grouped_ops = {
    .supports = supports,
    .candidates = candidates,
    .launch = tcmm_wgmma_grouped_launch,
};

const tcmm_engine_ops tcmm_wgmma_grouped_engine = {
    .id = TCMM_ENGINE_WGMMA,
    .name_instruction = name_instruction,
    .name_config = name_config,
    .has_width = has_width,
    .grouped = &grouped_ops,
};
