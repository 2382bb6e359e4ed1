/* Lists the legal plans for an operation, and picks the one that the cost model likes best. */
#include <string.h>

#include "core/error.h"
#include "core/validate.h"
#include "plan/cost.h"
#include "plan/grouped.h"
#include "plan/names.h"
#include "plan/search.h"

static bool is_named(const tcmm_variant *variant, const char *forced) {
    return strcmp(forced, variant->name) == 0 || tcmm_named_width(variant, forced);
}

/* ---- Starts: a kernel, a swap and feeds, from which an engine makes its candidates ---- */

typedef struct {
    double floor_us, packing_us;
    int variant;
    bool swap;
    tcmm_feed feed_a, feed_b;
} start;

enum { MOST_STARTS = 64 }; /* that are sorted together; any more wait for a second round */

/* Lowest floor first: those are likeliest to hold a good plan, which then rules out the rest. */
typedef struct {
    start items[MOST_STARTS];
    int count;
    tcmm_product products[2]; /* as it is, and swapped */
} start_queue;

static tcmm_plan plan_from(const tcmm_search *s, const start *from) {
    const int32_t sm_limit = s->limits->sm_limit;
    const bool is_limited = sm_limit > 0 && sm_limit < s->facts->sms;
    return (tcmm_plan){
        .variant = from->variant,
        .swap = from->swap,
        .feed_a = from->feed_a,
        .feed_b = from->feed_b,
        .tiling = {.width = tcmm_variants[from->variant].tile_n, .cluster_m = 1, .cluster_n = 1},
        .splits = 1,
        .must_split = tcmm_outgrows_s32(&s->product),
        .skips_tiles = s->op->triangle != TCMM_WHOLE && !is_limited,
        .constant_b = (s->op->flags & TCMM_CONSTANT_B) != 0,
        .sms = is_limited ? sm_limit : s->facts->sms};
}

static void try_starts(tcmm_search *s, start_queue *queue) {
    for (const start *from = queue->items; from < queue->items + queue->count; from++) {
        s->packing_us = from->packing_us;
        if (!tcmm_search_could_win(s, from->floor_us))
            continue;
        s->product = queue->products[from->swap];
        tcmm_variants[from->variant].engine->candidates(s, plan_from(s, from));
    }
    queue->count = 0;
}

static void enqueue(tcmm_search *s, start_queue *queue, start from) {
    if (queue->count == MOST_STARTS) {
        try_starts(s, queue);
        s->product = queue->products[from.swap];
    }
    const tcmm_plan plan = plan_from(s, &from);
    const tcmm_engine_ops *engine = tcmm_engine_of(&plan);
    from.floor_us = engine->floor_us ? engine->floor_us(&plan, &s->product, s->facts) : 0;
    from.packing_us =
        tcmm_packing_floor_us(&plan, &s->product, s->facts, tcmm_usable_workspace(s->limits));
    start *place = &queue->items[queue->count++];
    for (; place > queue->items &&
           place[-1].floor_us + place[-1].packing_us > from.floor_us + from.packing_us;
         place--)
        *place = place[-1];
    *place = from;
}

static void enqueue_feeds(tcmm_search *s, start_queue *queue, start from) {
    const tcmm_variant *variant = &tcmm_variants[from.variant];
    const unsigned of_a = variant->engine->feeds(s, variant, true);
    const unsigned of_b = variant->engine->feeds(s, variant, false);
    for (int a = TCMM_FEED_ALIGNED; a <= TCMM_FEED_DIRECT; a++) {
        for (int b = TCMM_FEED_ALIGNED; b <= TCMM_FEED_DIRECT; b++) {
            from.feed_a = (tcmm_feed)a;
            from.feed_b = (tcmm_feed)b;
            if (of_a >> a & of_b >> b & 1)
                enqueue(s, queue, from);
        }
    }
}

/* Tries the kernels from `first` up to `end`, which are those of one engine. */
static void try_kernels(tcmm_search *s, int first, int end) {
    const char *forced = s->limits->kernel;
    start_queue queue;
    queue.count = 0;
    for (int swap = 0; swap < 2; swap++) {
        s->product = queue.products[swap] = tcmm_product_of(s->op, swap);
        for (int row = first; row < end; row++) {
            const tcmm_variant *variant = &tcmm_variants[row];
            if (tcmm_runs_on(variant, s->facts->compute_capability) &&
                variant->engine->supports(s, variant) && (!forced || is_named(variant, forced)))
                enqueue_feeds(s, &queue, (start){.variant = row, .swap = swap});
        }
    }
    try_starts(s, &queue);
}

/* ---- Engines ---- */

static bool is_wanted(const tcmm_search *s, const tcmm_engine_ops *engine) {
    const bool is_blas = tcmm_op_is_blas(s->op);
    if (engine->takes == (is_blas ? TCMM_TAKES_DENSE : TCMM_TAKES_BLAS))
        return false;
    /* With k = 0 there is nothing for Tensor Cores to do, whichever were asked for. */
    const bool multiplies = s->op->a.cols > 0 || s->limits->kernel;
    if (s->limits->engine != TCMM_ENGINE_AUTO && multiplies && engine->id != s->limits->engine)
        return false;
    if (tcmm_search_is_reproducible(s))
        return !s->found && !s->short_of_workspace; /* a second engine would give other bits */
    return !s->found || (engine->competes && engine->competes(s->op));
}

/* Tries the first engine that can run the product, and any later one that competes for it. */
static void try_engines(tcmm_search *s) {
    if (tcmm_op_is_extended(s->op)) {
        tcmm_grouped_enumerate(s);
        return;
    }
    for (int first = 0, end = 0; first < tcmm_variant_count; first = end) {
        const tcmm_engine_ops *engine = tcmm_variants[first].engine;
        while (end < tcmm_variant_count && tcmm_variants[end].engine == engine)
            end++;
        if (engine && !engine->grouped && is_wanted(s, engine))
            try_kernels(s, first, end);
    }
    /* With no workspace for partial sums, such a product needs a kernel whose own have 64 bits. */
    if (!s->found && !tcmm_op_is_blas(s->op) && tcmm_outgrows_s32(&s->product))
        tcmm_grouped_enumerate(s);
}

static tcmm_search search_of(const tcmm_op *op, const tcmm_facts *facts, const tcmm_limits *limits,
                             tcmm_plan_visitor *visit, void *context) {
    return (tcmm_search){.op = op,
                         .facts = facts,
                         .limits = limits,
                         .visit = visit,
                         .context = context,
                         .best_us = INFINITY};
}

void tcmm_plan_enumerate(const tcmm_op *op, const tcmm_facts *facts, const tcmm_limits *limits,
                         tcmm_plan_visitor *visit, void *context) {
    tcmm_search s = search_of(op, facts, limits, visit, context);
    try_engines(&s);
}

/* ---- The choice ---- */

static void keep_best(const tcmm_plan *plan, void *context) {
    tcmm_plan *best = context;
    if (plan->estimated_us < best->estimated_us)
        *best = *plan;
}

static const char *kind_of(const tcmm_op *op) {
    if (tcmm_op_is_extended(op))
        return "grouped, gathered, gated, quantised or two-output ";
    return tcmm_op_is_blas(op) && !tcmm_type_is_blas(op->a.dtype) ? "triangular or pointer-batch "
                                                                  : "";
}

static tcmm_status explain_refusal(const tcmm_search *s) {
    const char *forced = s->limits->kernel;
    const char *type = tcmm_type_name(s->op->a.dtype);
    bool exists = false;
    for (int row = 0; forced && row < tcmm_variant_count; row++)
        exists |= is_named(&tcmm_variants[row], forced);
    if (forced && !exists)
        return tcmm_fail(TCMM_UNSUPPORTED, "options.kernel: there is no kernel named '%s'", forced);
    if (s->short_of_workspace)
        return tcmm_fail(TCMM_OUT_OF_MEMORY,
                         "options.workspace_bytes: this %s product must pack its operands, and %zu "
                         "bytes are too few for that",
                         type, s->limits->workspace_bytes);
    return tcmm_fail(TCMM_UNSUPPORTED, "options.%s: '%s' cannot run this %s%s product on sm_%d",
                     forced ? "kernel" : "engine",
                     forced ? forced : tcmm_engine_name(s->limits->engine), kind_of(s->op), type,
                     s->facts->compute_capability);
}

tcmm_status tcmm_plan_choose(const tcmm_op *op, const tcmm_facts *facts, const tcmm_limits *limits,
                             tcmm_plan *plan) {
    tcmm_search s = search_of(op, facts, limits, keep_best, plan);
    plan->estimated_us = INFINITY;
    s.wants_best_only = true;
    try_engines(&s);
    return s.found ? TCMM_OK : explain_refusal(&s);
}
