/* Lists the legal plans for an operation, and picks the one that the cost model likes best. */
#include <string.h>

#include "core/checked.h"
#include "core/error.h"
#include "plan/cost.h"
#include "plan/wgmma.h"
#include "plan/widths.h"

enum {
    LEAST_STEPS_IN_SPLIT = 2,
    MOST_SHARING = 4,      /* blocks that multicast: one for each warp of a consumer to signal */
    MOST_WGMMA_K = 1 << 29 /* TMA's coordinates are 32-bit, and count every plane */
};

typedef struct {
    const tcmm_op *op;
    const tcmm_facts *facts;
    const tcmm_limits *limits;
    tcmm_plan_visitor *visit;
    void *context;
    tcmm_product product; /* swapped or not, as the plans being listed */
    int found;
    bool short_of_workspace;
} search;

static bool is_reproducible(const search *s) {
    return s->op->flags & TCMM_REPRODUCIBLE;
}

/* ---- The last steps: every choice but pieces and stages is made ---- */

static void offer(search *s, tcmm_plan plan, const tcmm_piece *piece) {
    const char *forced = s->limits->kernel;
    if (forced && strchr(forced, '/')) {
        char name[TCMM_PLAN_NAME_BYTES];
        tcmm_plan_name(&plan, s->op, name);
        if (strcmp(name, forced) != 0)
            return;
    }
    plan.estimated_us = tcmm_plan_us(&plan, &s->product, piece, s->facts);
    s->found++;
    s->visit(&plan, s->context);
}

/* Half an SM's shared memory leaves room for a second block: of this kernel, or of the next. */
static void offer_stages(search *s, tcmm_plan plan, const tcmm_piece *piece) {
    const tcmm_variant *variant = &tcmm_variants[plan.variant];
    const int shares = tcmm_wgmma_is_small(variant) ? 2 : 1;
    int previous = 0;
    for (int share = plan.blocks_per_sm; share <= shares; share++) {
        plan.stages = tcmm_wgmma_stages(&plan, &piece->work, s->facts, share);
        if (plan.stages && plan.stages != previous)
            offer(s, plan, piece);
        previous = plan.stages;
    }
}

/* With b small enough to stay in L2, tiles go row by row, as d lies in memory. Otherwise a wave
 * should be about square, or as tall as lets a band of a stay in L2 from wave to wave. */
static int band_for(const search *s, const tcmm_plan *plan) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const double row_bytes =
        (double)plan->piece_k * (tcmm_planes(variant) == 3 ? 6 : tcmm_view_bytes(&s->product.a));
    const double cached_rows = s->facts->l2_bytes / 4.0 / fmax(row_bytes, 1);
    if ((double)plan->piece_n <= cached_rows)
        return 1;
    const double square_rows = sqrt((double)plan->sms * variant->tile_m * plan->width);
    return (int)fmax(1, round(fmax(square_rows, cached_rows) / variant->tile_m / plan->cluster_m));
}

static bool offer_in_pieces(search *s, tcmm_plan *plan, int64_t k_pieces) {
    if (!tcmm_fit_pieces(plan, &s->product, s->facts, k_pieces, tcmm_usable_workspace(s->limits))) {
        s->short_of_workspace = true;
        return false;
    }
    plan->band = band_for(s, plan);
    tcmm_piece piece;
    tcmm_piece_at(plan, &s->product, s->facts, tcmm_stand_in_address(), (tcmm_extent){0}, &piece);
    if (tcmm_variants[plan->variant].family == TCMM_FAMILY_WGMMA)
        offer_stages(s, *plan, &piece);
    else
        offer(s, *plan, &piece);
    return plan->piece_m == s->product.m && plan->piece_n == s->product.n;
}

/* Cuts k ever finer, for as long as m and n must be cut too. Only wgmma carries sums along k. */
static void try_pieces(search *s, tcmm_plan plan) {
    const bool carries = tcmm_variants[plan.variant].family == TCMM_FAMILY_WGMMA &&
                         tcmm_plan_packs(&plan) && plan.splits == 1;
    const int64_t most = carries ? tcmm_max(1, s->product.k / 512) : 1;
    for (int64_t k_pieces = 1; k_pieces <= most; k_pieces += (k_pieces + 1) / 2)
        if (offer_in_pieces(s, &plan, k_pieces))
            return;
}

/* ---- Splitting k ---- */

static int64_t most_splits(const search *s, const tcmm_variant *variant) {
    const bool allowed = !is_reproducible(s) && variant->mode != TCMM_MODE_PINGPONG;
    return allowed ? tcmm_steps(variant, &s->product) / LEAST_STEPS_IN_SPLIT : 1;
}

static void try_workspace_splits(search *s, tcmm_plan plan, int64_t most) {
    most = tcmm_min(most, most_splits(s, &tcmm_variants[plan.variant]));
    for (plan.splits = (int)most; plan.splits >= 2 && plan.splits >= most / 4; plan.splits /= 2)
        try_pieces(s, plan);
}

static void try_in_waves(search *s, tcmm_plan plan) {
    const tcmm_variant *variant = &tcmm_variants[plan.variant];
    const int64_t tiles = tcmm_tile_count(&plan, s->product.batch, s->product.m, s->product.n);
    const int64_t wave = tcmm_wgmma_wave(&plan, s->facts);
    if (wave == 0)
        return;
    if (plan.blocks_per_sm == 1 || tiles > wave / plan.blocks_per_sm)
        try_pieces(s, plan);
    if (tiles >= 16 * wave && tcmm_steps(variant, &s->product) <= 4 && plan.sms == s->facts->sms) {
        tcmm_plan queued = plan;
        queued.queued = true;
        try_pieces(s, queued);
    }
    /* Split f32 sums are finished inside the kernel, not by the reduce kernel. */
    if (tiles % wave && variant->depth == 1 && plan.blocks_per_sm == 1)
        try_workspace_splits(s, plan, wave / (tiles % wave));
}

static void try_split_in_cluster(search *s, tcmm_plan plan) {
    const int64_t tiles = tcmm_tile_count(&plan, s->product.batch, s->product.m, s->product.n);
    const int64_t room = tcmm_wgmma_wave(&plan, s->facts);
    if (tiles <= room / plan.cluster_k &&
        (plan.blocks_per_sm == 1 || 2 * tiles * plan.cluster_k > room))
        try_pieces(s, plan);
}

/* ---- Widths, clusters and feeds ---- */

static bool is_kernel_name(const tcmm_variant *variant, const char *forced) {
    return strcmp(forced, variant->name) == 0;
}

/* At most one block of a cluster of four may have nothing to do. */
static bool fills_cluster(int64_t extent, int tile, int blocks) {
    return extent > blocks / 2 * tile;
}

static tcmm_widths widths_for(const search *s, const tcmm_plan *plan) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const char *forced = s->limits->kernel;
    tcmm_widths widths = tcmm_widths_of(variant);
    if (forced && !is_kernel_name(variant, forced))
        widths &= tcmm_only_width(tcmm_named_width(variant, forced));
    while (widths && !fills_cluster(s->product.n, tcmm_most_width(widths), plan->cluster_n))
        widths &= ~tcmm_only_width(tcmm_most_width(widths));
    return widths;
}

static void try_widths_and_splits(search *s, tcmm_plan plan) {
    const tcmm_widths offered = widths_for(s, &plan);
    const int64_t most = tcmm_min(most_splits(s, &tcmm_variants[plan.variant]),
                                  TCMM_MAX_CLUSTER / (plan.cluster_m * plan.cluster_n));
    do {
        tcmm_widths widths = s->limits->kernel
                                 ? offered
                                 : tcmm_promising_widths(offered, &plan, &s->product, s->facts);
        for (; widths; widths &= ~tcmm_only_width(plan.width)) {
            plan.width = tcmm_most_width(widths);
            (plan.cluster_k > 1 ? try_split_in_cluster : try_in_waves)(s, plan);
        }
    } while (++plan.cluster_k <= most);
}

static void try_clusters(search *s, tcmm_plan plan) {
    const tcmm_variant *variant = &tcmm_variants[plan.variant];
    if (variant->family != TCMM_FAMILY_WGMMA) {
        plan.width = variant->tile_n;
        try_pieces(s, plan);
        const int64_t tiles = tcmm_tile_count(&plan, s->product.batch, s->product.m, s->product.n);
        try_workspace_splits(s, plan, 4 * (int64_t)plan.sms / tiles);
        return;
    }
    /* Blocks can share an operand that TMA loads. */
    const int most_m = plan.feed_b == TCMM_FEED_DIRECT ? 1 : MOST_SHARING;
    const int most_n = plan.feed_a == TCMM_FEED_DIRECT ? 1 : MOST_SHARING;
    const int most_blocks = tcmm_wgmma_is_small(variant) && plan.sms == s->facts->sms ? 2 : 1;
    for (plan.cluster_m = 1;
         plan.cluster_m <= most_m && fills_cluster(s->product.m, variant->tile_m, plan.cluster_m);
         plan.cluster_m *= 2)
        for (plan.cluster_n = 1; plan.cluster_n <= most_n / plan.cluster_m || plan.cluster_n == 1;
             plan.cluster_n *= 2)
            for (plan.blocks_per_sm = 1; plan.blocks_per_sm <= most_blocks; plan.blocks_per_sm++)
                try_widths_and_splits(s, plan);
}

/* A set of tcmm_feed bits. */
static unsigned feeds_for(const search *s, const tcmm_variant *variant, bool is_a) {
    const tcmm_view *operand = is_a ? &s->product.a : &s->product.b;
    const int64_t rows = is_a ? s->product.m : s->product.n;
    enum {
        ALIGNED = 1 << TCMM_FEED_ALIGNED,
        PACKED = 1 << TCMM_FEED_PACKED,
        DIRECT = 1 << TCMM_FEED_DIRECT
    };
    if (variant->family == TCMM_FAMILY_FMA)
        return ALIGNED;
    if (variant->family == TCMM_FAMILY_MMA)
        return tcmm_mma_aligned(variant, operand, rows, s->product.k) ? ALIGNED : PACKED | DIRECT;
    if (variant->depth > 1)
        return PACKED;
    const unsigned direct = variant->mode == TCMM_MODE_DIRECT ? DIRECT : 0;
    if (tcmm_wgmma_aligned(variant, &s->product, is_a))
        return ALIGNED | (s->limits->kernel ? direct : 0);
    return PACKED | direct;
}

static void try_feeds(search *s, tcmm_plan plan) {
    const tcmm_variant *variant = &tcmm_variants[plan.variant];
    const unsigned of_a = feeds_for(s, variant, true);
    const unsigned of_b = feeds_for(s, variant, false);
    for (int a = TCMM_FEED_ALIGNED; a <= TCMM_FEED_DIRECT; a++) {
        for (int b = TCMM_FEED_ALIGNED; b <= TCMM_FEED_DIRECT; b++) {
            const bool fetches = a == TCMM_FEED_DIRECT || b == TCMM_FEED_DIRECT;
            plan.feed_a = (tcmm_feed)a;
            plan.feed_b = (tcmm_feed)b;
            if (of_a >> a & of_b >> b & 1 && (fetches || variant->mode != TCMM_MODE_DIRECT))
                try_clusters(s, plan);
        }
    }
}

/* ---- Rows of the variant table ---- */

static bool takes_input(const search *s, const tcmm_variant *variant) {
    const tcmm_dtype dtype = s->op->a.dtype;
    const bool fast = s->op->flags & TCMM_FAST_ACCUMULATE;
    if (variant->mode == TCMM_MODE_THIN) /* its sums are not the one chain that is promised */
        return (dtype == TCMM_F32 || dtype == TCMM_F32FAST) && !is_reproducible(s);
    if (variant->family == TCMM_FAMILY_FMA)
        return (variant->input == TCMM_INPUT_S8) == (dtype == TCMM_S8);
    switch (variant->input) {
    case TCMM_INPUT_F16: return dtype == TCMM_F16;
    case TCMM_INPUT_BF16: return dtype == TCMM_BF16;
    case TCMM_INPUT_TF32: return dtype == TCMM_TF32;
    case TCMM_INPUT_S8: return dtype == TCMM_S8;
    case TCMM_INPUT_F32: return dtype == TCMM_F32;
    case TCMM_INPUT_F32FAST: return dtype == TCMM_F32FAST;
    case TCMM_INPUT_FP8FAST: return tcmm_type_is_fp8(dtype) && fast;
    default: /* Fast accumulation is a permission, unless the bits are promised. */
        return tcmm_type_is_fp8(dtype) &&
               !(fast && is_reproducible(s) && variant->family == TCMM_FAMILY_WGMMA);
    }
}

static bool runs_here(const search *s, const tcmm_variant *variant) {
    const int64_t k = s->op->a.cols;
    switch (variant->family) {
    case TCMM_FAMILY_FMA: return true;
    case TCMM_FAMILY_MMA:
        /* Turing's instructions add in other blocks, so they are for Turing, or on request. */
        return k > 0 && tcmm_mma_fits(variant, s->facts) &&
               (variant->target != TCMM_TARGET_SM75 || s->facts->compute_capability < 80 ||
                s->limits->kernel);
    case TCMM_FAMILY_WGMMA: return s->facts->compute_capability == 90 && k > 0 && k <= MOST_WGMMA_K;
    default: return false;
    }
}

static bool is_named(const tcmm_variant *variant, const char *forced) {
    return is_kernel_name(variant, forced) || tcmm_named_width(variant, forced);
}

static void try_engine(search *s, tcmm_engine engine) {
    const int32_t sm_limit = s->limits->sm_limit;
    tcmm_plan plan = {
        .cluster_m = 1, .cluster_n = 1, .cluster_k = 1, .splits = 1, .blocks_per_sm = 1};
    plan.sms = sm_limit > 0 && sm_limit < s->facts->sms ? sm_limit : s->facts->sms;
    for (int swap = 0; swap < 2; swap++) {
        plan.swap = swap;
        s->product = tcmm_product_of(s->op, plan.swap);
        for (plan.variant = 0; plan.variant < TCMM_VARIANT_COUNT; plan.variant++) {
            const tcmm_variant *variant = &tcmm_variants[plan.variant];
            if (tcmm_engine_of(variant) == engine && takes_input(s, variant) &&
                runs_here(s, variant) &&
                (!s->limits->kernel || is_named(variant, s->limits->kernel)))
                try_feeds(s, plan);
        }
    }
}

/* The newest engine that can do it. For FP32, CUDA cores compete too: they need no packing. */
static void try_engines(search *s) {
    const tcmm_dtype dtype = s->op->a.dtype;
    if (s->limits->engine != TCMM_ENGINE_AUTO) {
        /* With k = 0 there is nothing for Tensor Cores to do, whichever were asked for. */
        try_engine(s,
                   s->op->a.cols == 0 && !s->limits->kernel ? TCMM_ENGINE_FMA : s->limits->engine);
        return;
    }
    try_engine(s, TCMM_ENGINE_WGMMA);
    if (is_reproducible(s) && (s->found || s->short_of_workspace))
        return; /* another engine would give other bits */
    if (!s->found)
        try_engine(s, TCMM_ENGINE_MMA);
    if (!s->found || dtype == TCMM_F32 || dtype == TCMM_F32FAST)
        try_engine(s, TCMM_ENGINE_FMA);
}

void tcmm_plan_enumerate(const tcmm_op *op, const tcmm_facts *facts, const tcmm_limits *limits,
                         tcmm_plan_visitor *visit, void *context) {
    search s = {.op = op, .facts = facts, .limits = limits, .visit = visit, .context = context};
    try_engines(&s);
}

/* ---- The choice ---- */

static void keep_best(const tcmm_plan *plan, void *context) {
    tcmm_plan *best = context;
    if (plan->estimated_us < best->estimated_us)
        *best = *plan;
}

static tcmm_status explain_refusal(const search *s) {
    static const char *const engines[] = {"auto", "fma", "mma", "wgmma"};
    const char *forced = s->limits->kernel;
    const char *type = tcmm_type_name(s->op->a.dtype);
    bool exists = false;
    for (int row = 0; forced && row < TCMM_VARIANT_COUNT; row++)
        exists |= is_named(&tcmm_variants[row], forced);
    if (forced && !exists)
        return tcmm_fail(TCMM_UNSUPPORTED, "options.kernel: there is no kernel named '%s'", forced);
    if (s->short_of_workspace)
        return tcmm_fail(TCMM_OUT_OF_MEMORY,
                         "options.workspace_bytes: this %s product must pack its operands, and %zu "
                         "bytes are too few for that",
                         type, s->limits->workspace_bytes);
    return tcmm_fail(TCMM_UNSUPPORTED, "options.%s: '%s' cannot run this %s product on sm_%d",
                     forced ? "kernel" : "engine", forced ? forced : engines[s->limits->engine],
                     type, s->facts->compute_capability);
}

tcmm_status tcmm_plan_choose(const tcmm_op *op, const tcmm_facts *facts, const tcmm_limits *limits,
                             tcmm_plan *plan) {
    search s = {.op = op, .facts = facts, .limits = limits, .visit = keep_best, .context = plan};
    plan->estimated_us = INFINITY;
    try_engines(&s);
    return s.found ? TCMM_OK : explain_refusal(&s);
}
