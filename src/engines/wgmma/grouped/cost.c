/* The time of a grouped wgmma launch: its busiest block's work, or memory's, or L2's. */
#include "core/checked.h"
#include "engines/wgmma/grouped/grouped.h"
#include "plan/model.h"

/* Times are in SM clocks, and rates in bytes a clock. They are fitted to an H100 and an H200. */
enum {
    START_CLOCKS = 2700,    /* from the launch to the first stage */
    PREFETCH_CLOCKS = 1050, /* less, if the first weights are prefetched */
    EARLY_CLOCKS = 400,     /* less, if they are constant and blocks are small; see start_clocks */
    SHARING_CLOCKS = 250,   /* more, if two blocks must meet before they load */
    LOAD_LATENCY = 1850,    /* of a stage, when memory is busy */
    SHARED_RATE = 128,      /* of one SM's shared memory */
    SCALED_PERCENT = 117,   /* of its time with block scales, which also cost clock speed */
    SM_LOAD_RATE = 90,      /* from L2 into one SM */
    L2_RATE_PER_SM = 41,    /* when all of them load */
    FETCH_RATE = 12,        /* through one SM's registers */
    GATHER_RATE = 22,       /* by its two gathering warps */
    WIDEN_CLOCKS = 210,     /* of an SM's schedulers, for a box of quantised weights */
    WIDEN_LATENCY = 355,    /* of the same, in one warpgroup */
    SYMMETRIC_PERCENT = 82, /* of those two, in the loop for symmetric int4 */
    UNHIDDEN_PERCENT = 71,  /* of wgmma's time, which widening does not hide */
    PROMOTE_LATENCY = 230,  /* between a warpgroup's wgmmas, beyond the additions */
    TWO_BOXES_PERCENT = 78, /* of that, if two boxes start at once */
    SCALES_CLOCKS = 105,    /* of a consumer's step, for taking its block scales */
    TILE_CLOCKS = 1950,     /* from a tile's last step on, beyond its stores */
    STORE_RATE = 14,        /* of one SM's stores */
    EXCHANGE_LATENCY = 1150,
    EXCHANGE_PER_BLOCK = 190,
    EXCHANGE_RATE = 9,   /* from one SM to the others of its cluster */
    GATE_RATE = 8,       /* elements, bound by the special function unit */
    MEMORY_PERCENT = 97, /* of its nominal rate */
    TOKENS_PERCENT = 11, /* of what a byte of weights costs memory, for one of tokens from L2 */
    CROWDED_BYTES = 96 << 10, /* of weights in flight to an SM, beyond which memory slows */
    CROWDED_PERCENT = 10,     /* by this much when they are doubled */
    REREAD_PERCENT = 9,       /* of a group's weights, which a second tile misses in L2 */
    TAIL_PERCENT = 48, /* of a tile, by which the last block is late where groups cut columns */
    LOADED_CLOCK_PERCENT = 86
};

/* An upright kernel's own figures. */
enum {
    NARROW_STEP_CLOCKS = 630,
    WIDE_STEP_CLOCKS = 1180,
    BORROWING_CLOCKS = 400, /* more for a tile, if a peer must return its borrowed stage too */
    UPRIGHT_LOAD_LATENCY = 2350,
    UPRIGHT_L2_RATE = 52,
    UPRIGHT_TILE_CLOCKS = 1150,
    UPRIGHT_STORE_RATE = 39
};

/* What the groups are likely to look like. */
typedef struct {
    double groups;    /* that have tiles */
    double tile_cols; /* side by side in a group */
    double width;     /* of a tile, on average */
    double steps;
    bool is_exact;
} likely_tiles;

/* Rows that are routed at random miss some groups, and leave the rest a part-filled tile each. */
static likely_tiles likely_tiles_of(const tcmm_plan *plan, const tcmm_grouped_layout *layout) {
    const tcmm_product *product = &layout->product;
    const double most = tcmm_grouped_config_of(plan)->tile_cols;
    likely_tiles likely = {.groups = tcmm_larger((double)product->batch, 1),
                           .steps = ceil((double)product->k / layout->step_k),
                           .is_exact = layout->cut == TCMM_CUTS_NOTHING || product->batch <= 1};
    double cols = (double)product->n;
    likely.tile_cols = ceil(cols / most);
    if (layout->cut == TCMM_CUTS_K && !likely.is_exact) {
        likely.steps = likely.steps / likely.groups + 0.5;
    } else if (!likely.is_exact) {
        likely.groups *= 1 - exp(-cols / likely.groups);
        cols = tcmm_larger(cols / likely.groups, 1);
        likely.tile_cols = (double)product->n <= most ? 1 : 1 / (1 - exp(-most / cols));
    }
    const double grain = tcmm_grouped_grain(tcmm_grouped_columns_of(plan));
    const double padded = layout->cut == TCMM_CUTS_COLS && !likely.is_exact
                              ? cols + grain / 2
                              : ceil(cols / grain) * grain;
    likely.width = tcmm_smaller(padded / likely.tile_cols, plan->tiling.width);
    return likely;
}

/* How many rounds the busiest of several workers has, if each has `share` tiles on average. */
static double rounds(const likely_tiles *likely, double share) {
    return likely->is_exact || share < 1 ? ceil(share) : share + 0.5;
}

/* An upright tile is one or two grains wide, and each width is dealt evenly. This is the mean width
 * of the busiest block's tiles. */
static double upright_width(const tcmm_plan *plan, const likely_tiles *likely, double clusters,
                            double wave) {
    const double grain = tcmm_grouped_grain(tcmm_grouped_columns_of(plan));
    const double wide = round(clusters * (tcmm_larger(likely->width / grain, 1) - 1));
    return grain *
           (1 + rounds(likely, wide / wave) / rounds(likely, tcmm_larger(clusters, 1) / wave));
}

/* The work of widening a box, beside that of most loops. */
static double widening_share(const tcmm_wgmma_grouped_columns *columns,
                             const tcmm_grouped_layout *layout) {
    if (columns->operands == TCMM_OPERANDS_W4 && layout->loop_flags == TCMM_LOOP_OF_SYMMETRIC_128)
        return SYMMETRIC_PERCENT / 100.0;
    return TCMM_GROUPED_B_PANELS(columns->operands) > 1;
}

/* With block scales along the columns, shared memory also serves those, and TMA's writes have no
 * time to hide in. */
static double shared_bytes(const tcmm_wgmma_grouped_columns *columns, double boxes, double a_bytes,
                           double b_bytes) {
    if (columns->operands != TCMM_OPERANDS_BLOCKS || columns->upright)
        return a_bytes + boxes * b_bytes;
    const double reads = a_bytes + (boxes + columns->consumers) * b_bytes;
    return (reads + a_bytes + b_bytes) * SCALED_PERCENT / 100;
}

/* What a block's step takes of the SM's busiest unit. Blocks that share the SM add theirs up. */
static double busy_clocks(const tcmm_plan *plan, const tcmm_grouped_layout *layout, double width) {
    const tcmm_wgmma_grouped_columns *columns = tcmm_grouped_columns_of(plan);
    const double panels = TCMM_GROUPED_B_PANELS(columns->operands);
    const double boxes = (double)tcmm_variants[plan->variant].tile_m / TCMM_WGMMA_ROWS;
    const double a_bytes = boxes * layout->box_bytes;
    const double b_bytes = panels * width * TCMM_PANEL_BYTES;
    const double tensor = boxes * panels * 2 * width;
    const double widening =
        boxes * WIDEN_CLOCKS * widening_share(columns, layout) + tensor * UNHIDDEN_PERCENT / 100;
    const double shared = shared_bytes(columns, boxes, a_bytes, b_bytes) / SHARED_RATE;
    const double fetched = (layout->a == TCMM_LOAD_FETCHED ? a_bytes : 0) +
                           (layout->b == TCMM_LOAD_FETCHED ? b_bytes : 0);
    const double gathered = layout->b == TCMM_LOAD_GATHERED ? b_bytes : 0;
    const double loads = tcmm_larger((a_bytes + b_bytes) / SM_LOAD_RATE,
                                     tcmm_larger(fetched / FETCH_RATE, gathered / GATHER_RATE));
    return tcmm_larger(tcmm_larger(tcmm_larger(tensor, widening), shared), loads);
}

/* A consumer's own chain of work in a step. */
static double chain_clocks(const tcmm_variant *variant, const tcmm_grouped_layout *layout,
                           double width) {
    const tcmm_wgmma_grouped_columns *columns = variant->own_columns;
    const double tensor = TCMM_GROUPED_B_PANELS(columns->operands) * 2 * width;
    const bool takes_two = TCMM_TAKES_TWO_BOXES(layout->loop_flags, variant->tile_m, width);
    double box = WIDEN_LATENCY * widening_share(columns, layout);
    if (columns->operands == TCMM_OPERANDS_W4)
        box += tensor * UNHIDDEN_PERCENT / 100;
    else if (variant->input == TCMM_INPUT_FP8 || columns->operands == TCMM_OPERANDS_W8)
        box +=
            tensor + 0.75 * width + PROMOTE_LATENCY * (takes_two ? TWO_BOXES_PERCENT / 100.0 : 1);
    return box * variant->tile_m / TCMM_WGMMA_ROWS / columns->consumers +
           TCMM_GROUPED_HAS_SCALES(columns->operands) * SCALES_CLOCKS;
}

/* The same for an upright kernel's mix of widths. Only its narrow tiles outrun the loads. */
static double upright_clocks(const tcmm_plan *plan, double width) {
    const double wide_share = width / tcmm_grouped_grain(tcmm_grouped_columns_of(plan)) - 1;
    const double wait = (double)UPRIGHT_LOAD_LATENCY / (tcmm_grouped_config_of(plan)->stages - 1);
    return wide_share * WIDE_STEP_CLOCKS + (1 - wide_share) * tcmm_larger(NARROW_STEP_CLOCKS, wait);
}

/* What a step takes however idle the SM is: that chain, or the wait for a stage. */
static double serial_clocks(const tcmm_plan *plan, const tcmm_grouped_layout *layout,
                            double width) {
    if (tcmm_grouped_columns_of(plan)->upright)
        return upright_clocks(plan, width);
    return tcmm_larger(chain_clocks(&tcmm_variants[plan->variant], layout, width),
                       (double)LOAD_LATENCY / (tcmm_grouped_config_of(plan)->stages - 1));
}

/* How long after the others the last block ends, because groups differ. */
static double lateness(const tcmm_plan *plan, const tcmm_grouped_layout *layout,
                       const likely_tiles *likely, double clusters, double wave) {
    if (likely->is_exact || clusters <= wave)
        return 0;
    const double width = tcmm_smaller(2 * likely->width, plan->tiling.width);
    const double tile = likely->steps * tcmm_larger(busy_clocks(plan, layout, width),
                                                    serial_clocks(plan, layout, width));
    if (layout->cut == TCMM_CUTS_COLS)
        return tile * TAIL_PERCENT / 100;
    /* Unless a group's tiles make whole waves, each cluster has one more in a sample of groups. */
    const double sampled = fmod(clusters / likely->groups / wave, 1);
    return tile * sqrt(sampled * (1 - sampled) * likely->groups);
}

static double output_bytes(const tcmm_grouped_product *grouped) {
    const double outputs =
        1 + (grouped->preactivation.data != NULL) + (grouped->gate.preactivation.data != NULL);
    return outputs * tcmm_view_bytes(&grouped->product.out.d);
}

static double weight_bytes(const tcmm_grouped_layout *layout) {
    return (double)layout->box_bytes / TCMM_WGMMA_ROWS / layout->step_k;
}

static double epilogue_clocks(const tcmm_plan *plan, const tcmm_grouped_product *grouped,
                              const tcmm_grouped_layout *layout, const likely_tiles *likely) {
    const bool upright = tcmm_grouped_columns_of(plan)->upright;
    const double elements =
        layout->tile_rows * likely->width / tcmm_grouped_config_of(plan)->cluster_k;
    const bool borrows = upright && !layout->gate_layout &&
                         likely->width > tcmm_grouped_grain(tcmm_grouped_columns_of(plan));
    return (upright ? UPRIGHT_TILE_CLOCKS : TILE_CLOCKS) +
           (borrows && plan->tiling.cluster_m > 1) * BORROWING_CLOCKS +
           elements * (output_bytes(grouped) / (upright ? UPRIGHT_STORE_RATE : STORE_RATE) +
                       (layout->gate_layout ? 1.0 / GATE_RATE : 0));
}

/* Up to its last epilogue. `share` is the tiles that a block has on average. */
static double busiest_clocks(const tcmm_plan *plan, const tcmm_grouped_product *grouped,
                             const tcmm_grouped_layout *layout, const likely_tiles *likely,
                             double share) {
    const tcmm_wgmma_grouped_config *config = tcmm_grouped_config_of(plan);
    const double waves = rounds(likely, share);
    double tiles_of_sm = rounds(likely, share * config->blocks_per_sm);
    if (tiles_of_sm > 1 &&
        tiles_of_sm < config->blocks_per_sm) /* some SMs get more than their share */
        tiles_of_sm += (config->blocks_per_sm - tiles_of_sm) / 3;
    return ceil(likely->steps / config->cluster_k) *
               tcmm_larger(tiles_of_sm * busy_clocks(plan, layout, likely->width),
                           waves * serial_clocks(plan, layout, likely->width)) +
           (waves - 1) * epilogue_clocks(plan, grouped, layout, likely);
}

static double memory_bytes(const tcmm_grouped_product *grouped, const tcmm_grouped_layout *layout,
                           const likely_tiles *likely) {
    const tcmm_product *product = &layout->product;
    const double matrices = layout->cut == TCMM_CUTS_COLS ? 1 : likely->groups;
    const double weights = (layout->gate_layout ? 2 : 1) * (double)product->m *
                           (layout->has_own_weights ? likely->groups : 1) *
                           (1 + tcmm_smaller(likely->tile_cols - 1, 1) * REREAD_PERCENT / 100);
    const double tokens = (double)product->n * (product->b.batch_stride ? likely->groups : 1);
    return (weights * weight_bytes(layout) + tokens * tcmm_view_bytes(&product->b)) *
               (double)product->k +
           matrices * (double)product->m * (double)product->n * output_bytes(grouped);
}

/* A block that needs a whole SM cannot load early there while the previous kernel has a block on
 * it, nor let the next kernel do so. Timing a product alone hardly shows that. */
static double start_clocks(const tcmm_plan *plan, const tcmm_grouped_layout *layout) {
    const bool loads_early = plan->constant_b && tcmm_grouped_config_of(plan)->blocks_per_sm > 1;
    return START_CLOCKS - tcmm_grouped_prefetches(plan, layout) * PREFETCH_CLOCKS -
           loads_early * EARLY_CLOCKS + (plan->tiling.cluster_m > 1) * SHARING_CLOCKS;
}

static double eighth_power(double x) {
    return tcmm_fourth_power(x * x);
}

double tcmm_wgmma_grouped_us(const tcmm_plan *plan, const tcmm_grouped_product *grouped,
                             const tcmm_grouped_layout *layout, const tcmm_facts *facts) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const tcmm_wgmma_grouped_config *config = tcmm_grouped_config_of(plan);
    likely_tiles likely = likely_tiles_of(plan, layout);
    const double sharing = plan->tiling.cluster_m;
    const double clusters =
        likely.groups * likely.tile_cols * (double)tcmm_grouped_row_clusters(plan, layout);
    const double wave = (double)tcmm_grouped_wave(plan, facts);
    if (tcmm_grouped_columns_of(plan)->upright)
        likely.width = upright_width(plan, &likely, clusters, wave);
    const double busiest = busiest_clocks(plan, grouped, layout, &likely, clusters / wave);

    const double step_of_a = variant->tile_m * weight_bytes(layout) * layout->step_k;
    const double step_of_b = likely.width * tcmm_view_bytes(&layout->product.b) * layout->step_k;
    const double l2_rate =
        tcmm_grouped_columns_of(plan)->upright ? UPRIGHT_L2_RATE : L2_RATE_PER_SM;
    const double l2 =
        clusters * likely.steps * (sharing * step_of_a + step_of_b) / l2_rate / facts->sms;

    const double mhz = facts->clock_mhz * (LOADED_CLOCK_PERCENT / 100.0);
    const double in_flight = tcmm_smaller(clusters, wave) * tcmm_grouped_cluster(plan) *
                             config->stages * step_of_a / facts->sms;
    const double tokens = clusters * likely.steps * step_of_b * TOKENS_PERCENT / 100;
    const double memory =
        (memory_bytes(grouped, layout, &likely) + tokens) /
        (facts->memory_gbps * (MEMORY_PERCENT * 10.0)) * mhz *
        (1 + tcmm_larger(in_flight / CROWDED_BYTES - 1, 0) * CROWDED_PERCENT / 100);

    const double sums = variant->tile_m * likely.width * sizeof(float);
    const double exchange =
        config->cluster_k > 1
            ? EXCHANGE_LATENCY + EXCHANGE_PER_BLOCK * config->cluster_k + sums / EXCHANGE_RATE
            : 0;
    /* Limits that are close to each other add up a little. */
    const double limit =
        sqrt(sqrt(sqrt(eighth_power(busiest) + eighth_power(l2) + eighth_power(memory))));
    return (start_clocks(plan, layout) + limit + exchange +
            epilogue_clocks(plan, grouped, layout, &likely) +
            lateness(plan, layout, &likely, clusters, wave)) /
           mhz;
}
