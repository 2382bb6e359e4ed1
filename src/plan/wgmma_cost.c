/* How long a wgmma launch takes: a fixed part, and then the slowest of four limits. These are the
 * busiest SM, the L2 cache, memory, and the power that the GPU may draw. */
#include "core/checked.h"
#include "plan/cost.h"
#include "plan/wgmma.h"

/* Fitted to `tcmm bench --all-kernels` on an H100; docs/performance.md says how. */
static const struct {
    double sharpness; /* of the corners between limits */
    double loaded_clock; /* as a share of the highest */
    /* Microseconds, once for a launch. */
    double launch_us, set_up_us, direct_us, multicast_us, cluster_sum_us, cluster_split_us;
    double doubling_us; /* two blocks of a kernel on one SM leave the next kernel none */
    /* Clocks for one step of k. */
    double step, lone_step, narrow_instruction, promotion, lone_promotion, turning, latency;
    double box, fetched_box, fetched_row, fetched_crosswise;
    double bytes_per_clock; /* into one SM */
    double straddling;      /* the extra share of requests, for rows off a 128-byte boundary */
    /* Clocks for a tile, and for each byte or element of it. */
    double tile, pingpong_tile, box_byte, transposed_byte, row_byte, row_span, scattered, partial, summed;
    /* Shared limits. */
    double l2_bytes_per_us, multicast_saving, memory_share, write_weight, reread_weight, queued_saving;
    double crowding; /* the share of memory time lost for each MB of loads in flight */
    double ragged_write_weight;
    /* Microseconds at the power limit: for the instructions' time at full clock, and for each MB. */
    double power_instruction, power_pingpong, power_operand, power_l2, power_memory, power_idle;
    double power_8_bit, power_tf32;
} model = {
    .sharpness = 3.33, .loaded_clock = 0.903,
    .launch_us = 1.93, .set_up_us = 0.474, .direct_us = 1.3, .multicast_us = 0.027, .cluster_sum_us = 0.556, .cluster_split_us = 0.0841,
    .doubling_us = 0.341,
    .step = 13.3, .lone_step = 41.2, .narrow_instruction = 10.3, .promotion = 17.7, .lone_promotion = 31.9, .turning = 37.7, .latency = 1.25e+03,
    .box = 85.5, .fetched_box = 1.44e+03, .fetched_row = 4.14, .fetched_crosswise = 0.0814,
    .bytes_per_clock = 236, .straddling = 0.861,
    .tile = 870, .pingpong_tile = 136, .box_byte = 0.00652, .transposed_byte = 0.0169, .row_byte = 0.00778, .row_span = 2.37e+03, .scattered = 1.11, .partial = 0.212, .summed = 0.378,
    .l2_bytes_per_us = 1.39e+07, .multicast_saving = 0.365, .memory_share = 0.934, .write_weight = 1.15, .reread_weight = 1.47, .queued_saving = 0.03,
    .crowding = 0.0013, .ragged_write_weight = 0.514,
    .power_instruction = 0.414, .power_pingpong = 0.819, .power_operand = 0.319, .power_l2 = 0.0115, .power_memory = 0.0429, .power_idle = 0.335,
    .power_8_bit = 1.14, .power_tf32 = 1.19,
};

/* Clocks for each element of the epilogue's passes, from their instruction counts. */
static const double pass_clocks = 0.015;
static const double addend_clocks = 0.08;
static const double smooth_activation_clocks = 0.16;

typedef struct {
    const tcmm_plan *plan;
    const tcmm_variant *variant;
    const tcmm_facts *facts;
    tcmm_wgmma_params params;
    double blocks;     /* that run at once */
    double rows, cols; /* of the fullest tile */
} launch;

/* Like the larger of the two, but rounded off where they meet, as real limits are. */
static double slower(double x, double y) {
    const double larger = fmax(x, y);
    return larger * pow(1 + pow(fmin(x, y) / larger, model.sharpness), 1 / model.sharpness);
}

/* ---- One SM ---- */

/* What the Tensor Cores need for a step, at 1024 multiply-adds of 16 bits for each of the four. */
static double instruction_clocks(const tcmm_variant *variant, double clocks_each) {
    return 4.0 * tcmm_wgmma_products(variant) * variant->tile_m / TCMM_WGMMA_ROWS * clocks_each;
}

static double multiply_clocks(const launch *l) {
    const tcmm_variant *variant = l->variant;
    const bool promotes = variant->input == TCMM_INPUT_FP8 || variant->depth > 1;
    const bool turns = variant->input == TCMM_INPUT_TF32 && l->params.a.transposed;
    const bool is_lone = variant->groups == 1 || variant->mode == TCMM_MODE_PINGPONG;
    /* A narrow instruction waits for its operands, not for its arithmetic. */
    const double busy = instruction_clocks(
        variant, fmax(variant->tile_n / 2.0, model.narrow_instruction + variant->tile_n / 4.0));
    if (is_lone && (promotes || turns))
        return busy + model.lone_step + model.lone_promotion;
    const double clocks = busy + model.step + promotes * model.promotion + turns * model.turning;
    return is_lone ? slower(clocks, model.lone_step) : clocks;
}

static bool straddles_lines(const tcmm_view *view, bool transposed) {
    const int64_t stride = transposed ? view->col_stride : view->row_stride;
    return ((uintptr_t)view->data | (uintptr_t)stride * (uintptr_t)tcmm_view_bytes(view)) % TCMM_PANEL_BYTES;
}

/* What L2 must deliver for `rows` rows of a step. */
static double step_bytes(const launch *l, bool of_a, double rows) {
    const tcmm_view *view = of_a ? &l->params.product.a : &l->params.product.b;
    const tcmm_wgmma_operand *operand = of_a ? &l->params.a : &l->params.b;
    const bool straddles = straddles_lines(view, operand->transposed || operand->runs_down);
    return rows * TCMM_PANEL_BYTES * l->variant->depth * (1 + straddles * model.straddling);
}

static double issue_clocks(const launch *l, const tcmm_wgmma_operand *operand, double rows) {
    if (operand->fetch_boxes)
        return (operand->fetch_boxes * model.fetched_box + rows * model.fetched_row) *
               (1 + operand->runs_down * model.fetched_crosswise) / (4 - l->variant->groups);
    const double box_rows = l->variant->input == TCMM_INPUT_TF32 ? 32 : 64;
    return model.box * (operand->transposed ? ceil(rows / box_rows) : l->variant->depth);
}

static double step_clocks(const launch *l) {
    const double sharing = l->plan->blocks_per_sm;
    const double bytes = step_bytes(l, true, l->rows) + step_bytes(l, false, l->cols);
    const double issuing = issue_clocks(l, &l->params.a, l->rows) + issue_clocks(l, &l->params.b, l->cols);
    const double loading = slower(sharing * bytes / model.bytes_per_clock,
                                  slower(issuing, model.latency / (l->params.stages - 1)));
    return slower(sharing * multiply_clocks(l), loading);
}

static double pass_clocks_for_element(const tcmm_epilogue *out) {
    const double activation = out->activation > TCMM_RELU ? smooth_activation_clocks
                                                          : (out->activation == TCMM_RELU) * pass_clocks;
    return activation + (out->c.data != NULL) * addend_clocks +
           ((out->bias.data != NULL) + 2 * (out->col_scale.col_stride != 0)) * pass_clocks;
}

static double store_clocks(const launch *l) {
    const tcmm_view *d = &l->params.product.out.d;
    const int bytes = tcmm_view_bytes(d);
    /* Warps work side by side, so a tile takes as long as if all had rows. */
    const double elements = fmax(l->rows, TCMM_WGMMA_ROWS) * l->cols;
    if (l->params.store_limit)
        return elements * bytes * (l->params.store_transposed ? model.transposed_byte : model.box_byte);
    if (d->col_stride != 1 || bytes == 1)
        return elements * model.scattered;
    return elements * bytes * model.row_byte + model.row_span * ceil(l->cols * bytes / 480);
}

static double epilogue_clocks(const launch *l) {
    return model.tile + store_clocks(l) +
           l->variant->tile_m * l->variant->tile_n * pass_clocks_for_element(&l->params.product.out);
}

static double busiest_block_clocks(const launch *l) {
    const tcmm_wgmma_params *p = &l->params;
    const double step = step_clocks(l);
    const double epilogue = epilogue_clocks(l);
    const double range = (p->range_steps + (p->longer_ranges > 0)) * step;
    if (p->cluster_k > 1)
        return range + l->rows * l->variant->tile_n * model.summed + epilogue;
    const double tiles = ceil(p->whole_units / l->blocks);
    if (l->variant->mode == TCMM_MODE_PINGPONG) {
        const double sum = p->steps * step + model.pingpong_tile;
        return sum + epilogue + (tiles - 1) * fmax(sum, (sum + epilogue) / 2);
    }
    const double last = p->whole_units < p->units ? range + l->rows * l->variant->tile_n * model.partial : 0;
    /* Two blocks on an SM hide each other's epilogues. */
    return tiles * (p->steps * step + epilogue / l->plan->blocks_per_sm) + last;
}

/* ---- All SMs ---- */

static double l2_bytes(const launch *l) {
    const tcmm_wgmma_params *p = &l->params;
    const tcmm_product *product = &p->product;
    const double a = step_bytes(l, true, (double)product->m) * p->order.cols *
                     (p->order.cluster_n == 2 ? 2 - 2 * model.multicast_saving : 1);
    const double b = step_bytes(l, false, (double)product->n) * p->order.rows *
                     (p->order.cluster_m == 2 ? 2 - 2 * model.multicast_saving : 1);
    return (a + b) * p->steps * (double)product->batch;
}

/* Each wave reads the rows and columns that it covers, unless L2 holds them from the last. */
static double memory_bytes(const launch *l) {
    const tcmm_wgmma_params *p = &l->params;
    const tcmm_product *product = &p->product;
    const double row_bytes = (double)product->k * tcmm_view_bytes(&product->a) * l->variant->depth;
    const double m = (double)product->m;
    const double n = (double)product->n;
    const double once = tcmm_input_bytes(product) * l->variant->depth;
    const double area = l->blocks * l->variant->tile_m * l->variant->tile_n;
    const double waves = m * n * (double)product->batch / area;
    const double narrow = fmin(fmin(m, n), sqrt(area));
    const bool stays = fmin(m, n) * row_bytes <= l->facts->l2_bytes / 4.0;
    const double again = stays ? 0 : fmax(0, waves * (narrow + area / narrow) * row_bytes - once);
    const double weight = model.write_weight + (p->store_limit ? 0 : model.ragged_write_weight);
    return once + again * model.reread_weight + tcmm_output_bytes(product) * weight;
}

static double memory_us(const launch *l, double bytes) {
    const double in_flight = fmin(l->blocks, l->params.units) * l->params.stages * l->params.stage_bytes;
    const double saving = l->plan->queued ? model.queued_saving : 0;
    return bytes / (model.memory_share * 1e3 * l->facts->memory_gbps) *
           (1 - saving + model.crowding * in_flight / 1e6);
}

static double power_us(const launch *l, double busy_us, double l2, double memory) {
    const tcmm_variant *variant = l->variant;
    const double steps_for_sm = (double)l->params.order.tiles * l->params.steps / l->facts->sms;
    /* Rows outside d are multiplied too, but their operands hardly change. */
    const double used = (double)l->params.product.m * (double)l->params.product.n * (double)l->params.product.batch /
                        ((double)l->params.order.tiles * variant->tile_m * variant->tile_n);
    double factor = variant->mode == TCMM_MODE_PINGPONG ? model.power_pingpong : 1;
    if (tcmm_view_bytes(&l->params.product.a) != 2)
        factor *= variant->input == TCMM_INPUT_TF32 ? model.power_tf32 : model.power_8_bit;
    const double each = variant->tile_n / 2.0 * model.power_instruction * (0.5 + 0.5 * used) + 32 * model.power_operand;
    return steps_for_sm * instruction_clocks(variant, each) * factor / l->facts->clock_mhz +
           (l2 * model.power_l2 + memory * model.power_memory) / 1e6 + busy_us * model.power_idle;
}

static double fixed_us(const launch *l) {
    const tcmm_plan *plan = l->plan;
    /* With room for it beside the kernel before, a kernel sets up while that one runs. */
    const bool has_room = tcmm_wgmma_is_small(l->variant) &&
                          2 * tcmm_wgmma_shared_bytes(l->variant, &l->params) <= (uint32_t)l->facts->shared_bytes;
    const bool overlaps = 2 * l->params.units <= (uint32_t)l->facts->sms || (has_room && plan->blocks_per_sm == 1);
    return model.launch_us + !overlaps * model.set_up_us + (plan->blocks_per_sm > 1) * model.doubling_us +
           (l->variant->mode == TCMM_MODE_DIRECT) * model.direct_us +
           (plan->cluster_m * plan->cluster_n - 1) * model.multicast_us +
           (plan->cluster_k > 1 ? model.cluster_sum_us + plan->cluster_k * model.cluster_split_us : 0);
}

double tcmm_wgmma_us(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts) {
    launch l = {.plan = plan, .variant = &tcmm_variants[plan->variant], .facts = facts};
    tcmm_wgmma_params_of(plan, work, facts, &l.params);
    l.blocks = (double)tcmm_wgmma_wave(plan, facts);
    l.rows = (double)tcmm_min(work->product.m, l.variant->tile_m);
    l.cols = (double)tcmm_min(work->product.n, l.variant->tile_n);
    const double busy_us = busiest_block_clocks(&l) / (model.loaded_clock * facts->clock_mhz);
    const double l2 = l2_bytes(&l);
    const double memory = memory_bytes(&l);
    const double moving_us = slower(l2 / model.l2_bytes_per_us, memory_us(&l, memory));
    return fixed_us(&l) + slower(slower(busy_us, power_us(&l, busy_us, l2, memory)), moving_us) + plan->tweak * 1e-3;
}
