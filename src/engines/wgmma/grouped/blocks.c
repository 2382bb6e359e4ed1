/* The shared memory of a grouped wgmma plan, and how many blocks it has. */
#include "core/checked.h"
#include "engines/wgmma/grouped/grouped.h"

enum { SWIZZLE_BYTES = 1024, RESERVED_BYTES = 1024 /* by the driver, for each block */ };

int tcmm_grouped_b_offset(const tcmm_variant *variant, const tcmm_grouped_layout *layout) {
    return (int)tcmm_round_up(variant->tile_m / TCMM_WGMMA_ROWS * (int64_t)layout->box_bytes,
                              SWIZZLE_BYTES);
}

/* See exchange.cuh. */
static int inbox_bytes(const tcmm_plan *plan) {
    const int blocks = tcmm_grouped_config_of(plan)->cluster_k;
    const int cols = 2 * (int)tcmm_round_up(plan->tiling.width / 2, blocks);
    return blocks > 1 ? cols * tcmm_variants[plan->variant].tile_m * (int)sizeof(float) : 0;
}

int tcmm_grouped_shared_bytes(const tcmm_plan *plan, int slots) {
    const tcmm_wgmma_grouped_config *config = tcmm_grouped_config_of(plan);
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const tcmm_wgmma_grouped_columns *columns = variant->own_columns;
    const int chunk_bytes = TCMM_GROUPED_CHUNK_BYTES(
        columns->operands, columns->upright, variant->tile_m / TCMM_WGMMA_ROWS / columns->consumers,
        variant->tile_n);
    return TCMM_WGMMA_BARRIER_BYTES + config->stages * config->stage_bytes +
           columns->consumers * (4 * slots * TCMM_WGMMA_SLOT_BYTES + 2 * chunk_bytes) +
           inbox_bytes(plan);
}

int tcmm_grouped_shared_limit(const tcmm_plan *plan, const tcmm_facts *facts) {
    return (facts->shared_bytes + RESERVED_BYTES) / tcmm_grouped_config_of(plan)->blocks_per_sm -
           RESERVED_BYTES;
}

bool tcmm_grouped_fit_stages(tcmm_plan *plan, const tcmm_grouped_layout *layout,
                             const tcmm_facts *facts) {
    const tcmm_wgmma_grouped_columns *columns = tcmm_grouped_columns_of(plan);
    /* More than this only crowd memory, which then serves the SMs unevenly. */
    const int most = layout->a == TCMM_LOAD_RECORDS ? 8 : 6;
    tcmm_wgmma_grouped_config *config = (tcmm_wgmma_grouped_config *)&plan->config;
    config->stage_bytes =
        tcmm_grouped_b_offset(&tcmm_variants[plan->variant], layout) +
        TCMM_GROUPED_B_PANELS(columns->operands) * plan->tiling.width * TCMM_PANEL_BYTES;
    config->stages = 0;
    const int room =
        tcmm_grouped_shared_limit(plan, facts) - tcmm_grouped_shared_bytes(plan, config->slots);
    config->stages = (int)tcmm_min(most, room / config->stage_bytes);
    if (columns->mode == TCMM_WGMMA_DIRECT)
        config->stages &= ~1;
    return config->stages >= 3; /* the consumers hold two */
}

int64_t tcmm_grouped_wave(const tcmm_plan *plan, const tcmm_facts *facts) {
    const int cluster = tcmm_grouped_cluster(plan);
    return tcmm_grouped_config_of(plan)->blocks_per_sm *
           tcmm_min(facts->clusters[cluster], plan->sms / cluster);
}

int64_t tcmm_grouped_row_clusters(const tcmm_plan *plan, const tcmm_grouped_layout *layout) {
    return tcmm_ceil_div(layout->product.m, (int64_t)layout->tile_rows * plan->tiling.cluster_m);
}

/* Each end can add a column of tiles. */
int64_t tcmm_grouped_most_tiles(const tcmm_plan *plan, const tcmm_grouped_layout *layout) {
    const tcmm_product *product = &layout->product;
    const int64_t across = tcmm_ceil_div(product->n, tcmm_grouped_config_of(plan)->tile_cols);
    return tcmm_grouped_row_clusters(plan, layout) *
           (layout->cut == TCMM_CUTS_COLS ? tcmm_min(across + product->batch, product->n)
                                          : across * product->batch);
}

/* Groups are unknown by then. Blocks that share weights would only ask for them twice. */
bool tcmm_grouped_prefetches(const tcmm_plan *plan, const tcmm_grouped_layout *layout) {
    return !plan->constant_b && layout->a <= TCMM_LOAD_RECORDS &&
           layout->cut == TCMM_CUTS_NOTHING &&
           layout->product.n <= tcmm_grouped_config_of(plan)->tile_cols;
}
