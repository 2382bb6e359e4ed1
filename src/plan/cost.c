#include "plan/cost.h"

#include "plan/engine.h"
#include "plan/model.h"

/* ---- Packing ---- */

/* Finding a row's exponent takes a launch of its own, which reads the operand too. */
static int passes_of(const tcmm_variant *variant) {
    return tcmm_exponent_bytes(variant) ? 2 : 1;
}

/* For one piece's part of an operand. */
static double pack_us(const tcmm_plan *plan, const tcmm_outline *piece, bool is_a,
                      const tcmm_facts *facts) {
    if ((is_a ? plan->feed_a : plan->feed_b) != TCMM_FEED_PACKED)
        return 0;
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const tcmm_view *from = is_a ? &piece->product->a : &piece->product->b;
    const tcmm_operand_outline *to = is_a ? &piece->a : &piece->b;
    const double rows = (double)(is_a ? plan->piece_m : plan->piece_n) *
                        (double)tcmm_view_items(from, plan->piece_batch);
    const double read = rows * (double)plan->piece_k * tcmm_view_bytes(from) * passes_of(variant);
    const double padded = rows * (double)piece->steps * TCMM_PANEL_BYTES * tcmm_planes(variant);
    const bool transposes = !to->mn_major && from->col_stride != 1;
    /* Two thirds of the SMs are enough to keep memory busy. */
    const double gbps = facts->memory_gbps * tcmm_smaller(1, 1.5 * plan->sms / facts->sms);
    /* Transposing works on 32 rows at a time, however few there are. */
    const double idling = tcmm_larger(1, 32 / (double)(is_a ? plan->piece_m : plan->piece_n));
    return (read + (to->mn_major ? to->bytes : padded)) *
           (1 + transposes * idling * model.transposing_loss) / (1e3 * gbps);
}

static double packing_us(const tcmm_plan *plan, const tcmm_outline *piece, double pieces,
                         const tcmm_facts *facts) {
    /* A packed operand stays for as long as the next piece needs the same part of it. */
    const tcmm_extent counts = piece->pieces;
    const double a_packs = counts.k > 1 ? pieces : pieces / (double)counts.n;
    const double b_packs = counts.k > 1 || counts.n > 1 ? pieces : (double)counts.batch;
    return pieces * passes_of(&tcmm_variants[plan->variant]) * model.helper_us +
           a_packs * pack_us(plan, piece, true, facts) +
           b_packs * pack_us(plan, piece, false, facts);
}

double tcmm_packing_floor_us(const tcmm_plan *plan, const tcmm_product *product,
                             const tcmm_facts *facts, size_t workspace_bytes) {
    if (!tcmm_plan_packs(plan))
        return 0;
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const double written = tcmm_least_packed_bytes(plan, product);
    const double read = written / (tcmm_loaded_bytes(variant, &product->a) * tcmm_planes(variant)) *
                        tcmm_view_bytes(&product->a) * passes_of(variant);
    const double pieces = tcmm_larger(1, written / tcmm_larger(1, (double)workspace_bytes));
    return pieces * passes_of(variant) * model.helper_us +
           (read + written) / (1e3 * facts->memory_gbps);
}

/* ---- Adding up split sums ---- */

/* The more splits there are, the more threads share them. */
double tcmm_reduce_floor_us(const tcmm_plan *plan) {
    return plan->splits > 1 ? model.helper_us + sqrt(plan->splits) * model.reduce_split_us : 0;
}

static double reduce_us(const tcmm_plan *plan, const tcmm_outline *piece) {
    const int64_t sums = tcmm_min(plan->piece_m, tcmm_variants[plan->variant].tile_m) *
                         tcmm_min(plan->piece_n, plan->tiling.width);
    const double bytes = (double)(piece->split_tiles * sums) * (plan->splits + 1) *
                         tcmm_accumulator_bytes((tcmm_dtype)piece->product->a.dtype);
    return tcmm_reduce_floor_us(plan) + bytes / (model.reduce_bytes_per_sm_us * plan->sms);
}

/* ---- The plan ---- */

double tcmm_plan_us(const tcmm_plan *plan, const tcmm_outline *piece, const tcmm_facts *facts) {
    const tcmm_extent counts = piece->pieces;
    const double pieces =
        (double)counts.batch * (double)counts.m * (double)counts.n * (double)counts.k;
    double us = pieces * tcmm_engine_of(plan)->cost_us(plan, piece, facts);
    if (tcmm_plan_packs(plan))
        us += packing_us(plan, piece, pieces, facts);
    return plan->splits > 1 ? us + reduce_us(plan, piece) : us;
}
