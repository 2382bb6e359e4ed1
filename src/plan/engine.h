/* What the planner asks of an engine: a family of kernels with the host code that plans for them.
 *
 * The planner decides what is the same for every engine: swapping a and b, packing, and cutting a
 * product into pieces that fit the workspace. The engine chooses the tiling and its own
 * configuration, says what they cost, and turns each piece into a launch. Every function is pure.
 */
#ifndef TCMM_PLAN_ENGINE_H
#define TCMM_PLAN_ENGINE_H

#include "plan/outline.h"

typedef struct tcmm_search tcmm_search; /* see search.h */
typedef struct tcmm_grouped_ops tcmm_grouped_ops;

/* A set of tcmm_feed values. */
enum {
    TCMM_FEEDS_ALIGNED = 1 << TCMM_FEED_ALIGNED,
    TCMM_FEEDS_PACKED = 1 << TCMM_FEED_PACKED,
    TCMM_FEEDS_DIRECT = 1 << TCMM_FEED_DIRECT
};

/* Which products that are not extended an engine is asked about. */
typedef enum { TCMM_TAKES_DENSE, TCMM_TAKES_BLAS, TCMM_TAKES_BOTH } tcmm_takes;

/* The functions are in the order in which the planner calls them. */
struct tcmm_engine_ops {
    tcmm_engine id; /* what tcmm_options.engine calls it. Engines may share one */

    tcmm_takes takes;

    /* Whether to weigh this engine even though an earlier one has plans. NULL for never. */
    bool (*competes)(const tcmm_op *op);

    /* Whether the kernel can compute search->op on this GPU: its formats, flags and epilogue. */
    bool (*supports)(const tcmm_search *search, const tcmm_variant *variant);

    /* The set of ways in which the kernel can load a, or else b, of search->product. */
    unsigned (*feeds)(const tcmm_search *search, const tcmm_variant *variant, bool is_a);

    /* A time that no candidate below can beat, over all of its pieces, packing aside. It lets the
     * planner try the best kernels first and skip the hopeless. NULL for 0. */
    double (*floor_us)(const tcmm_plan *plan, const tcmm_product *product, const tcmm_facts *facts);

    /* Offers the plans worth weighing, through search.h. `plan` has its kernel, swap, feeds and
     * SMs, the kernel's own tile, and a configuration of zeros. */
    void (*candidates)(tcmm_search *search, tcmm_plan plan);

    /* The time of the launch below for the first piece, in microseconds. Pointers count only for
     * their alignment. */
    double (*cost_us)(const tcmm_plan *plan, const tcmm_outline *piece, const tcmm_facts *facts);

    /* The launch that multiplies one piece. It keeps to plan->sms. */
    void (*launch)(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts,
                   tcmm_launch *launch);

    /* Writes the SASS instruction that multiplies, as nvdisasm spells it. */
    void (*name_instruction)(const tcmm_plan *plan, const tcmm_product *product, char *name,
                             size_t bytes);

    /* Adds the configuration to a plan's name, through names.h. NULL if there is none. */
    void (*name_config)(const tcmm_plan *plan, char name[TCMM_PLAN_NAME_BYTES]);

    /* Whether the kernel can narrow its tile to this many columns. NULL if none can. */
    bool (*has_width)(const tcmm_variant *variant, long width);

    /* Set if the kernels are for extended products, and then in place of `competes` to `launch`. */
    const tcmm_grouped_ops *grouped;
};

static inline const tcmm_engine_ops *tcmm_engine_of(const tcmm_plan *plan) {
    return tcmm_variants[plan->variant].engine;
}

#endif
