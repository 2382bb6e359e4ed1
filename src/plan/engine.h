/* What the planner asks of each kernel family. The planner itself decides on swapping, packing and
 * pieces; an engine sees one piece, as a product whose packed operands are already in place. */
#ifndef TCMM_PLAN_ENGINE_H
#define TCMM_PLAN_ENGINE_H

#include "kernels/wgmma/params.h"
#include "plan/plan.h"

/* One piece of a plan, ready to launch. */
typedef struct {
    tcmm_product product;
    tcmm_tile_order order;
    tcmm_partials partials; /* without split-K, first_tile is order.tiles and splits is 1 */
    const void *carry;      /* these two are for wgmma alone; see its params.h */
    tcmm_wgmma_floats floats;
} tcmm_work;

/* TCMM_ENGINE_AUTO for a row that does not multiply. */
static inline tcmm_engine tcmm_engine_of(const tcmm_variant *variant) {
    switch (variant->family) {
    case TCMM_FAMILY_FMA: return TCMM_ENGINE_FMA;
    case TCMM_FAMILY_MMA: return TCMM_ENGINE_MMA;
    case TCMM_FAMILY_WGMMA: return TCMM_ENGINE_WGMMA;
    default: return TCMM_ENGINE_AUTO;
    }
}

/* The blocks' worth of work in it: whole tiles, and ranges of split ones. */
static inline int64_t tcmm_work_units(const tcmm_work *work) {
    const int64_t split_tiles = work->order.tiles - work->partials.first_tile;
    return work->partials.first_tile + split_tiles * work->partials.splits;
}

/* ---- fma and mma ---- */

/* Whether row `variant` runs on this GPU at all. */
bool tcmm_mma_fits(const tcmm_variant *variant, const tcmm_facts *facts);

/* Whether the row loads this operand (rows x k) where it lies at full speed. Others it takes
 * through fetch.cuh, unless the planner packs them with k adjacent. */
bool tcmm_mma_aligned(const tcmm_variant *variant, const tcmm_view *operand, int64_t rows,
                      int64_t k);

/* The time of the multiplying launch alone, in microseconds. Pointers are used only for their
 * alignment. */
double tcmm_fma_us(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts);
double tcmm_mma_us(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts);

void tcmm_fma_launch(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts,
                     tcmm_launch *launch);
void tcmm_mma_launch(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts,
                     tcmm_launch *launch);

/* As nvdisasm spells it. */
const char *tcmm_mma_instruction(const tcmm_variant *variant);

/* ---- Launches around the product. Each keeps to plan->sms ---- */

/* One or two jobs, whose `from.dtype` selects the kernel: f32 and f32fast are split into planes if
 * `split`, and everything else is copied bit for bit. */
void tcmm_pack_launch(const tcmm_plan *plan, const tcmm_pack_job *jobs, int count, bool split,
                      const tcmm_facts *facts, tcmm_launch *launch);

/* Fills the `exponents` of one or two f32fast jobs, from all of their columns. */
void tcmm_range_launch(const tcmm_plan *plan, const tcmm_pack_job *jobs, int count,
                       const tcmm_facts *facts, tcmm_launch *launch);

/* Adds up work->partials, whose tiles are those of plan->variant, and runs the epilogue. */
void tcmm_reduce_launch(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts,
                        tcmm_launch *launch);

#endif
