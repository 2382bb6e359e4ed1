/* How long a gemv launch takes: a fixed part, and then the slowest of the busiest SM, L2 and
 * memory. The constants here come from the kernels' instructions and from the hardware's rates. */
#include "engines/gemv/gemv.h"
#include "plan/model.h"

enum {
    WARP = 32,
    WARPS = TCMM_GEMV_THREADS / WARP,
    ISSUE_WARPS = 4, /* whose instructions an SM issues in a clock */
    LINE_BYTES = 128 /* L1 looks up one line in a clock, and delivers this much */
};

/* Opening a page of memory for a run of adjacent bytes takes as long as reading this many. Runs of
 * two cache lines hide it. */
static const double run_loss_bytes = 24;

/* From a block's start to its first load. */
static const double prologue_clocks = 700;

/* A thread's issue slots for each sum of its own, and for each time it goes round totals.cuh. */
static const double sum_slots = 8;
static const double total_slots = 120;

/* A way to load a vector. Integer instructions take two issue slots. */
typedef struct {
    double slots, step_slots; /* for each vector, and for all of an operand's in a step */
    int loads, load_bytes;
} loader;

static loader loader_of(int element_bytes, int64_t element_stride, bool aligned) {
    if (aligned)
        return (loader){9, 2, 1, TCMM_GEMV_VECTOR_BYTES};
    if (element_bytes == 4)
        return (loader){32, 4, 4, 4};
    return element_stride == 1 ? (loader){64, 50, 3, 8} : (loader){160, 150, 8, 2};
}

/* ---- One round of one block ---- */

typedef struct {
    double issuing, looking_up; /* clocks of the SM's schedulers, and of its L1 */
} round_clocks;

/* The lines of memory under `lanes` lanes that lie `apart` elements apart along a stride. */
static double lines_under(double lanes, int apart, int64_t stride, int bytes, bool aligned) {
    const double reach = lanes * apart * (double)tcmm_magnitude(stride) * bytes / LINE_BYTES;
    return tcmm_smaller(lanes, tcmm_larger(1, reach + !aligned));
}

/* Adds the loads of `vectors` vectors for each thread, with `touched` lines under a warp. */
static void add_loads(round_clocks *round, loader way, int steps, double vectors, double touched) {
    round->issuing += (vectors * way.slots + steps * way.step_slots) * WARPS / ISSUE_WARPS;
    round->looking_up += vectors * WARPS * way.loads *
                         tcmm_larger(touched, way.load_bytes * WARP / (double)LINE_BYTES);
}

static double multiplying_slots(const tcmm_variant *variant, const tcmm_product *product,
                                const tcmm_gemv_grid *grid) {
    if (tcmm_gemv_uses_mma(variant))
        return 9.0 * grid->lines; /* moving a vector's words into place, and one instruction */
    const bool converts = product->a.dtype != TCMM_F32 && product->a.dtype != TCMM_F32FAST;
    return grid->vector *
           (grid->lines * grid->a_lines + 2.0 * converts * (grid->lines + grid->a_lines));
}

static round_clocks round_of(const tcmm_plan *plan, const tcmm_outline *piece,
                             const tcmm_gemv_grid *grid, int steps, bool aligned) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const tcmm_view *b = &piece->product->b;
    const tcmm_view packed = {.row_stride = LINE_BYTES, .col_stride = 1};
    const tcmm_view *a = plan->feed_a == TCMM_FEED_PACKED ? &packed : &piece->product->a;
    const int bytes = piece->element_bytes;
    const bool k_major = tcmm_gemv_is_k_major(plan);
    const bool in_mma = tcmm_gemv_uses_mma(variant);
    /* A warp's lanes along k and along n. */
    const double minor = (double)tcmm_min(WARP, 1 << (k_major ? grid->k : grid->n).lanes_log2);
    const double along = in_mma ? 1 << TCMM_GEMV_MMA_K_LANES_LOG2 : k_major ? minor : WARP / minor;
    const double across = WARP / along;
    const int k_apart = 1 << grid->k.lane_log2;
    const double under_a = lines_under(along, k_apart, a->col_stride, bytes, aligned) *
                           lines_under(in_mma ? tcmm_smaller(across, (double)plan->piece_m) : 1, 1,
                                       a->row_stride, bytes, aligned);
    const double under_b =
        lines_under(along, k_apart, b->col_stride, bytes, aligned) *
        lines_under(across, 1 << grid->n.lane_log2, b->row_stride, bytes, aligned);
    round_clocks round = {
        steps * multiplying_slots(variant, piece->product, grid) * WARPS / ISSUE_WARPS, 0};
    add_loads(&round, loader_of(bytes, a->col_stride, aligned), steps, steps * grid->a_lines,
              under_a);
    add_loads(&round, loader_of(bytes, k_major ? b->col_stride : b->row_stride, aligned), steps,
              steps * grid->lines, under_b);
    return round;
}

/* ---- The three limits ---- */

/* Of the busiest SM, but for the first loads' latency and the last totals. A block waits for each
 * round's loads, so only another block can hide them. */
static double sm_clocks(const tcmm_plan *plan, const tcmm_outline *piece, const tcmm_facts *facts,
                        const tcmm_gemv_grid *grid, bool aligned) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const int steps =
        TCMM_GEMV_STEPS(grid->lines, grid->a_lines, !aligned && piece->element_bytes == 2);
    const round_clocks round = round_of(plan, piece, grid, steps, aligned);
    const double range_rounds =
        (double)tcmm_ceil_div(tcmm_ceil_div(plan->piece_k, grid->round_k), plan->splits);
    const double filled =
        tcmm_smaller((double)plan->piece_k, range_rounds * grid->round_k) / (steps * grid->step_k);
    const double rounds = ceil(filled);
    const double summing = tcmm_slower(rounds * round.issuing, filled * round.looking_up);
    const double passes = ceil(variant->tile_m * plan->tiling.width / (double)TCMM_GEMV_THREADS);
    const double totals =
        (grid->lines * grid->a_lines * sum_slots + passes * total_slots) * WARPS / ISSUE_WARPS;
    const int64_t blocks = tcmm_ceil_div(piece->tiles * plan->splits, plan->sms);
    const int together = plan->sms < facts->sms ? 1 : tcmm_gemv_blocks_per_sm(variant);
    const double hidden = prologue_clocks + model.latency_clocks + model.tile_clocks;
    const double alone = (rounds - 1) * (model.latency_clocks + model.busy_latency_clocks) +
                         summing + totals / 2 + hidden;
    return tcmm_larger((double)blocks * (summing + totals / 2),
                       (double)tcmm_ceil_div(blocks, together) * alone - hidden);
}

/* The adjacent bytes of b that a block reads at a time. */
static double run_bytes(const tcmm_plan *plan, const tcmm_outline *piece,
                        const tcmm_gemv_grid *grid) {
    const tcmm_view *b = &piece->product->b;
    const bool k_major = tcmm_gemv_is_k_major(plan);
    const int64_t run = k_major ? tcmm_min(grid->round_k, plan->piece_k)
                                : tcmm_min(plan->tiling.width, plan->piece_n);
    const bool lines_touch =
        tcmm_magnitude(k_major ? b->row_stride : b->col_stride) <= (uint64_t)run;
    return (double)(lines_touch ? (int64_t)plan->tiling.width * grid->round_k : run) *
           piece->element_bytes;
}

static double l2_us(const tcmm_plan *plan, const tcmm_outline *piece, double run,
                    const tcmm_facts *facts) {
    const double rows =
        (double)plan->piece_m * (double)piece->cols +
        (double)plan->piece_n * (double)piece->rows * tcmm_larger(1, TCMM_SECTOR_BYTES / run);
    return rows * (double)plan->piece_batch * (double)plan->piece_k * piece->element_bytes /
           (model.l2_share * 1e3 * facts->l2_gbps);
}

static double memory_us(const tcmm_plan *plan, const tcmm_outline *piece, double run,
                        const tcmm_facts *facts) {
    const double b_reads = piece->b.bytes > facts->l2_bytes / 4.0 ? (double)piece->rows : 1;
    const double run_loss = run_loss_bytes * tcmm_larger(0, 1 / run - 1 / (2.0 * LINE_BYTES));
    const double bytes =
        piece->a.bytes + piece->b.bytes * b_reads * (1 + run_loss) + piece->d_bytes;
    /* Busy memory serves each SM alike, so those with more blocks finish late. */
    const int64_t units = piece->tiles * plan->splits;
    const double excess =
        units > plan->sms ? (double)tcmm_round_up(units, plan->sms) / (double)units - 1 : 0;
    return bytes * (1 + excess * model.idle_sm_loss) / (1e3 * facts->memory_gbps);
}

/* A k that ends inside a vector costs one more round, of the slow loads. */
static double ragged_end_clocks(const tcmm_plan *plan, const tcmm_outline *piece,
                                const tcmm_gemv_grid *grid) {
    const int steps = TCMM_GEMV_STEPS(grid->lines, grid->a_lines, piece->element_bytes == 2);
    return plan->piece_k % grid->vector
               ? model.latency_clocks + round_of(plan, piece, grid, steps, false).issuing
               : 0;
}

double tcmm_gemv_cost_us(const tcmm_plan *plan, const tcmm_outline *piece,
                         const tcmm_facts *facts) {
    enum { PASSES_OVER_SUMS = 3 }; /* to multiply them, store them and add them up */
    const bool aligned = plan->feed_a != TCMM_FEED_DIRECT && plan->feed_b != TCMM_FEED_DIRECT;
    const tcmm_gemv_grid grid = tcmm_gemv_grid_of(plan, aligned);
    const double run = run_bytes(plan, piece, &grid);
    const bool leaves_room = piece->tiles * plan->splits <= facts->sms;
    const int sums = grid.lines * tcmm_variants[plan->variant].tile_m;
    /* With a constant b, a wgmma kernel would hide its launch behind early loads. */
    const double start_us = (1 + plan->constant_b) * model.launch_us +
                            !leaves_room * model.set_up_us +
                            PASSES_OVER_SUMS * sums * model.cold_sum_us;
    const double end_clocks =
        model.tile_clocks + (aligned ? ragged_end_clocks(plan, piece, &grid) : 0);
    return start_us + end_clocks / facts->clock_mhz +
           tcmm_slowest(sm_clocks(plan, piece, facts, &grid, aligned) / facts->clock_mhz,
                        l2_us(plan, piece, run, facts), memory_us(plan, piece, run, facts));
}
