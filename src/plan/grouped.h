/* Plans for extended products: those with groups, gathered rows, a gate, second outputs or
 * quantised operands.
 *
 * The host cannot see the groups' sizes, so such a plan is one launch on the operands where they
 * lie, with no split of k. Only the pass of arrange.h may come before it. Kernels for them are a
 * family of their own, whose tcmm_engine_ops sets `grouped`, `id` and the functions that give
 * names.
 */
#ifndef TCMM_PLAN_GROUPED_H
#define TCMM_PLAN_GROUPED_H

#include "device/grouped.h"
#include "plan/engine.h"

typedef struct {
    const tcmm_op *op;
    const tcmm_facts *facts;
    const tcmm_limits *limits;
    tcmm_grouped_product grouped; /* what an engine must look at: it may be an arranged piece */
    double pieces;                /* if so, of how many */
    tcmm_plan_visitor *visit;
    void *context;
    int found;
    bool short_of_workspace;
} tcmm_grouped_search;

/* A choice may depend on the shapes, the types, the strides of a, b, the gate and the outputs,
 * their addresses modulo 128, and the distance from b to the gate if that is under 128 bytes. Of
 * a weight it may know the codes, steps, group_shift and has_zeros, whether it is reordered, and
 * whether item_bytes is 0. Of the other operands, block scales and d_scales among them, it may know
 * only the type, the row_shift, which strides are 0, and tcmm_has_far_scales. Plans are cached by
 * these. */
struct tcmm_grouped_ops {
    /* Whether the kernel can compute search->grouped: its formats, layouts and epilogue. In
     * reproducible mode it must give the bits of docs/reproducible.md. */
    bool (*supports)(const tcmm_grouped_search *search, const tcmm_variant *variant);

    /* Calls tcmm_grouped_offer for each plan worth weighing. `plan` has its kernel and SMs, the
     * kernel's own tile, and a configuration of zeros. Only `tiling` and `config` may change. */
    void (*candidates)(tcmm_grouped_search *search, tcmm_plan plan);

    /* It keeps to plan->sms. */
    void (*launch)(const tcmm_plan *plan, const tcmm_grouped_product *grouped,
                   const tcmm_facts *facts, tcmm_launch *launch);

    /* Whether its kernels load a however it lies, and so gain nothing from the arrange pass. */
    bool loads_any_a;
};

/* Hands the plan to the visitor, unless another was forced by name. `launch_us` is the time of the
 * engine's launch for search->grouped. */
void tcmm_grouped_offer(tcmm_grouped_search *search, tcmm_plan plan, double launch_us);

tcmm_grouped_product tcmm_grouped_product_of(const tcmm_op *op);

/* The plain products that it amounts to if its groups are of one size. n does not count the gate.
 */
tcmm_extent tcmm_even_groups(const tcmm_grouped_product *grouped);

/* ---- What plan.h's functions do for an extended product ---- */

/* Lists the plans of the first engine that has any. */
void tcmm_grouped_enumerate(tcmm_search *search);

/* Sends the launches of the piece that starts at `first`. */
tcmm_status tcmm_grouped_run(const tcmm_plan *plan, const tcmm_grouped_product *grouped,
                             tcmm_extent first, const tcmm_facts *facts, void *workspace,
                             tcmm_launcher *send, void *context);

#endif
