/* Lists the wgmma engine's plans. Each function fixes one choice and calls the one above it. */
#include <string.h>

#include "core/checked.h"
#include "engines/wgmma/cost.h"
#include "engines/wgmma/widths.h"
#include "plan/cut.h"
#include "plan/names.h"
#include "plan/search.h"
#include "plan/simple.h"

enum {
    MOST_SHARING = 4,       /* blocks that multicast: one for each warp of a consumer to signal */
    MOST_CARRIED_WAVES = 16 /* past this, a larger piece saves too little packing to matter */
};

/* The plans of one kernel, swap and feeds. */
typedef struct {
    tcmm_search *search;
    const tcmm_product *product;
    const tcmm_variant *variant;
    tcmm_plan plan;            /* the choices so far */
    tcmm_wgmma_config *config; /* of that plan */
    tcmm_wgmma_floors *floors;
    tcmm_widths widths;
    int64_t most_splits;
    int64_t tiles; /* over the whole product, once the width is chosen */
    /* The kernel was named, so list even the combinations that hardly ever win. */
    bool lists_all;
    bool lists_few; /* the product must be cut to fit, which makes each plan slow to work out */
} listing;

static int sharing_blocks(const listing *l) {
    return l->plan.tiling.cluster_m * l->plan.tiling.cluster_n;
}

/* ---- Stages and pieces ---- */

/* Half an SM's shared memory leaves room for a second block: of this kernel, or of the next. Early
 * loads do better without that: a whole ring fills as each SM comes free, and no SM gets two. */
static void offer_stages(listing *l) {
    const int shares = tcmm_wgmma_is_small(l->variant) && !tcmm_wgmma_loads_early(&l->plan)
                           ? 2
                           : l->config->blocks_per_sm;
    tcmm_outline piece;
    tcmm_outline_of(&l->plan, l->product, &piece);
    int previous = 0;
    for (int share = l->config->blocks_per_sm; share <= shares; share++) {
        tcmm_wgmma_size_ring(&l->plan, &piece, l->search->facts, share, l->config);
        if (l->config->stages && l->config->stages != previous)
            tcmm_search_offer(l->search, &l->plan, &piece);
        previous = l->config->stages;
    }
}

/* A split of k within clusters is sized for all of d, and each block needs a step of every piece.
 */
static bool suits_cluster_split(const listing *l) {
    const tcmm_extent counts = tcmm_piece_counts(&l->plan, l->product);
    tcmm_product last = *l->product;
    last.k -= (counts.k - 1) * l->plan.piece_k;
    return counts.batch == 1 && counts.m == 1 && counts.n == 1 &&
           tcmm_steps(l->variant, &last) >= l->config->cluster_k;
}

/* These kernels can carry sums from piece to piece. A piece of more waves packs each operand fewer
 * times, but leaves room for less of k. A plan's name has the count of pieces along k, so no two
 * may have the same. */
static void try_carrying(listing *l) {
    const size_t limit = tcmm_usable_workspace(l->search->limits);
    const int64_t wave = l->plan.tiling.wave;
    int64_t fewest_pieces = 2;
    for (int64_t waves = 1; waves <= MOST_CARRIED_WAVES; waves += (waves + 1) / 2) {
        if (!tcmm_cut_d_and_k(&l->plan, l->product, waves * wave, limit)) {
            if (l->plan.piece_k < l->product->k)
                return; /* larger pieces leave even less room */
        } else if (tcmm_piece_counts(&l->plan, l->product).k >= fewest_pieces &&
                   (l->config->cluster_k == 1 || suits_cluster_split(l))) {
            fewest_pieces = tcmm_piece_counts(&l->plan, l->product).k + 1;
            offer_stages(l);
        }
        if (waves * wave >= l->tiles)
            return;
    }
}

/* As far as a plan can know; launch.c has the last word. One wave has no tile to hide behind. */
static bool may_defer(const listing *l) {
    const tcmm_epilogue *out = &l->product->out;
    const tcmm_input input = l->variant->input;
    return l->plan.tiling.width == TCMM_DEFERRED_WIDTH &&
           (input == TCMM_INPUT_F16 || input == TCMM_INPUT_BF16) &&
           l->tiles > l->plan.tiling.wave && l->plan.splits == 1 && !l->config->queued &&
           l->floors->steps >= TCMM_DEFERRED_BOXES && l->config->access.tma_stores &&
           out->d.dtype == TCMM_WGMMA_NARROW_TYPE(input) && !out->c.data && !out->bias.data &&
           out->activation == TCMM_NO_ACTIVATION;
}

static void try_pieces(listing *l) {
    tcmm_search *search = l->search;
    tcmm_plan *plan = &l->plan;
    l->config->may_defer = may_defer(l);
    /* The floor counts every tile. */
    if (!plan->skips_tiles &&
        !tcmm_search_could_win(search, tcmm_wgmma_plan_floor_us(plan, l->floors, l->tiles)))
        return;
    if (tcmm_search_fit(search, plan,
                        plan->must_split || (plan->splits == 1 && l->config->cluster_k == 1))) {
        offer_stages(l);
        const bool has_whole_items =
            plan->piece_m == l->product->m && plan->piece_n == l->product->n;
        if (has_whole_items &&
            (plan->piece_batch == l->product->batch ||
             l->tiles / l->product->batch * plan->piece_batch >= plan->tiling.wave))
            return;
    }
    if (tcmm_plan_packs(plan) && plan->splits == 1)
        try_carrying(l);
}

/* ---- Splitting k ---- */

static void try_workspace_splits(listing *l, int64_t useful) {
    const tcmm_split_counts counts = tcmm_search_splits(l->search, useful, l->most_splits);
    for (l->plan.splits = counts.most; l->plan.splits >= counts.least; l->plan.splits /= 2)
        try_pieces(l);
    l->plan.splits = 1;
}

static void try_in_waves(listing *l) {
    const int blocks_per_sm = l->config->blocks_per_sm;
    const int64_t wave = l->plan.tiling.wave;
    if (l->plan.must_split) {
        if (blocks_per_sm == 1)
            try_workspace_splits(l, wave / l->tiles);
        return;
    }
    if (blocks_per_sm == 1 || l->tiles > wave / blocks_per_sm)
        try_pieces(l);
    if (l->plan.skips_tiles) /* it has a block for each tile, and no last wave to speak of */
        return;
    if (l->tiles >= 16 * wave && l->floors->steps <= 4 && l->plan.sms == l->search->facts->sms &&
        (sharing_blocks(l) == 1 || l->lists_all)) {
        l->config->queued = true;
        try_pieces(l);
        l->config->queued = false;
    }
    /* Sums of planes must be finished by this kernel, which the reduce kernel cannot stand in for.
     */
    const int64_t last_wave = l->tiles % wave;
    if (last_wave && tcmm_planes(l->variant) == 1 && blocks_per_sm == 1 &&
        (sharing_blocks(l) <= 2 || l->tiles < wave || l->lists_all))
        try_workspace_splits(l, wave / last_wave);
}

static void try_split_in_cluster(listing *l) {
    const int cluster_k = l->config->cluster_k;
    const int64_t wave = l->plan.tiling.wave;
    if (l->tiles <= wave / cluster_k &&
        (l->config->blocks_per_sm == 1 || 2 * l->tiles * cluster_k > wave))
        try_pieces(l);
}

/* ---- Widths and clusters ---- */

static void try_widths(listing *l, tcmm_widths widths) {
    tcmm_plan *plan = &l->plan;
    plan->tiling.wave = (int)tcmm_wgmma_wave(plan, l->search->facts);
    if (plan->tiling.wave == 0)
        return;
    if (!l->lists_all)
        widths = tcmm_promising_widths(widths, plan, l->product);
    for (; widths; widths &= ~tcmm_only_width(plan->tiling.width)) {
        plan->tiling.width = tcmm_most_width(widths);
        l->tiles = tcmm_tile_count(plan, l->product->batch, l->product->m, l->product->n);
        if (l->config->cluster_k > 1)
            try_split_in_cluster(l);
        else
            try_in_waves(l);
    }
}

/* At most one block of a cluster of four may have nothing to do. */
static bool fills_cluster(int64_t extent, int tile, int blocks) {
    return extent > blocks / 2 * tile;
}

/* The most blocks of a cluster that may split k. Beside multicast among four, or a second block on
 * each SM, that hardly ever wins. */
static int64_t most_cluster_splits(const listing *l, int64_t fewest_tiles) {
    const int blocks_per_sm = l->config->blocks_per_sm;
    if (l->plan.must_split || (!l->lists_all && (sharing_blocks(l) > 2 || blocks_per_sm > 1)))
        return 1;
    return tcmm_min(tcmm_min(l->most_splits, TCMM_MAX_CLUSTER / sharing_blocks(l)),
                    (int64_t)blocks_per_sm * l->plan.sms / fewest_tiles);
}

static void try_blocks_and_cluster_splits(listing *l) {
    tcmm_widths widths = l->widths;
    while (widths &&
           !fills_cluster(l->product->n, tcmm_most_width(widths), l->plan.tiling.cluster_n))
        widths &= ~tcmm_only_width(tcmm_most_width(widths));
    if (!widths)
        return;
    l->plan.tiling.width = tcmm_most_width(widths);
    const int64_t fewest_tiles =
        tcmm_tile_count(&l->plan, l->product->batch, l->product->m, l->product->n);
    /* Pieces are cut to fill their waves, so a narrower tile has nothing to add. */
    if (l->lists_few && fewest_tiles > 2 * (int64_t)l->plan.sms)
        widths = tcmm_only_width(l->plan.tiling.width);
    const bool can_share_sm = tcmm_wgmma_is_small(l->variant) &&
                              l->plan.sms == l->search->facts->sms &&
                              (sharing_blocks(l) == 1 || l->lists_all);
    for (int blocks = 1; blocks <= 1 + can_share_sm; blocks++) {
        l->config->blocks_per_sm = blocks;
        const int64_t most = most_cluster_splits(l, fewest_tiles);
        l->config->cluster_k = 1;
        do
            try_widths(l, widths);
        while (++l->config->cluster_k <= most);
    }
}

/* A width that the main loop lacks runs as the next that it has, so it is offered only by name. */
static tcmm_widths widths_for(const tcmm_variant *variant, const tcmm_product *product,
                              const char *forced) {
    if (forced && strcmp(forced, variant->name) != 0)
        return tcmm_only_width(tcmm_named_width(variant, forced));
    const bool has_flags = tcmm_runs_down(&product->a) || tcmm_runs_down(&product->b);
    return tcmm_widths_of(variant, has_flags && !forced);
}

void tcmm_wgmma_candidates(tcmm_search *search, tcmm_plan plan) {
    const tcmm_variant *variant = &tcmm_variants[plan.variant];
    const tcmm_wgmma_mode mode = tcmm_wgmma_columns_of(variant)->mode;
    const bool fetches = plan.feed_a == TCMM_FEED_DIRECT || plan.feed_b == TCMM_FEED_DIRECT;
    if (mode == TCMM_WGMMA_DIRECT && !fetches)
        return; /* another kernel does the same with fewer threads */
    if (mode == TCMM_WGMMA_PINGPONG && plan.must_split)
        return;
    tcmm_wgmma_floors floors;
    tcmm_wgmma_floors_init(&floors, &plan, &search->product, search->facts);
    listing l = {.search = search,
                 .product = &search->product,
                 .variant = variant,
                 .plan = plan,
                 .floors = &floors,
                 .widths = widths_for(variant, &search->product, search->limits->kernel),
                 /* Ping-pong consumers take only whole tiles. */
                 .most_splits =
                     mode == TCMM_WGMMA_PINGPONG ? 1 : tcmm_search_most_splits(search, variant),
                 .lists_all = search->limits->kernel != NULL};
    l.config = (tcmm_wgmma_config *)&l.plan.config;
    l.config->access = tcmm_wgmma_access_of(variant, l.product);
    l.lists_few = !l.lists_all && tcmm_least_packed_bytes(&plan, l.product) >
                                      (double)tcmm_usable_workspace(search->limits);
    /* Blocks can share an operand that TMA loads. */
    const int most = l.lists_few ? 2 : MOST_SHARING;
    const int most_m = plan.feed_b == TCMM_FEED_DIRECT ? 1 : most;
    const int most_n = plan.feed_a == TCMM_FEED_DIRECT ? 1 : most;
    for (int m = 1; m <= most_m && fills_cluster(l.product->m, variant->tile_m, m); m *= 2) {
        for (int n = 1; n <= most_n / m || n == 1; n *= 2) {
            l.plan.tiling.cluster_m = m;
            l.plan.tiling.cluster_n = n;
            try_blocks_and_cluster_splits(&l);
        }
    }
}
