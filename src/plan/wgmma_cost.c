/* How long a wgmma launch takes: a fixed part, and then the slowest of four limits. These are the
 * busiest SM, the L2 cache, memory, and the power that the GPU may draw. */
#include "core/checked.h"
#include "plan/cost.h"
#include "plan/model.h"
#include "plan/wgmma.h"

static const double loaded_clock = 0.88; /* as a share of the highest */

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
        variant, fmax(l->plan->width / 2.0, model.narrow_instruction + l->plan->width / 4.0));
    if (is_lone && (promotes || turns))
        return busy + model.lone_step + (turns ? model.lone_turning : model.lone_promotion);
    const double clocks = busy + model.step + promotes * model.promotion + turns * model.turning;
    return is_lone ? tcmm_slower(clocks, model.lone_step, model.corner) : clocks;
}

/* What L2 must deliver for `rows` rows of a step. */
static double step_bytes(const launch *l, bool of_a, double rows) {
    const tcmm_view *view = of_a ? &l->params.product.a : &l->params.product.b;
    const tcmm_wgmma_operand *operand = of_a ? &l->params.a : &l->params.b;
    const bool straddles = tcmm_straddles_lines(view, operand->transposed || operand->runs_down);
    return rows * TCMM_PANEL_BYTES * l->variant->depth * (1 + straddles * model.straddling);
}

static double issue_clocks(const launch *l, const tcmm_wgmma_operand *operand, double rows) {
    if (operand->fetch_boxes)
        return (operand->fetch_boxes * model.fetched_box + rows * model.fetched_row) *
               (1 + operand->runs_down * model.fetched_crosswise) /
               (tcmm_wgmma_fetchers(l->variant) == 3 ? model.three_fetchers : 2);
    if (!operand->transposed)
        return model.box * l->variant->depth;
    const double box_rows = (double)TCMM_PANEL_BYTES / tcmm_view_bytes(&l->params.product.a);
    return model.transposed_box * ceil(rows / box_rows);
}

static double step_clocks(const launch *l) {
    const double sharing = l->plan->blocks_per_sm;
    const double bytes = step_bytes(l, true, l->rows) + step_bytes(l, false, l->cols);
    const double issuing =
        issue_clocks(l, &l->params.a, l->rows) + issue_clocks(l, &l->params.b, l->cols);
    const double loading = tcmm_slower(
        sharing * bytes / model.bytes_per_clock,
        tcmm_slower(issuing, model.latency / (l->params.stages - 1), model.corner), model.corner);
    return tcmm_slower(sharing * multiply_clocks(l), loading, model.loading_corner) +
           (l->plan->cluster_m * l->plan->cluster_n - 1) * model.multicast_step;
}

static double pass_clocks_for_element(const tcmm_epilogue *out) {
    const double activation = out->activation > TCMM_RELU
                                  ? smooth_activation_clocks
                                  : (out->activation == TCMM_RELU) * pass_clocks;
    return activation + (out->c.data != NULL) * addend_clocks +
           ((out->bias.data != NULL) + 2 * (out->col_scale.col_stride != 0)) * pass_clocks;
}

/* Of each row of the fullest tile, where TMA does not store it. */
static double spans_in_row(const launch *l) {
    return tcmm_wgmma_spans((int)l->cols, tcmm_view_bytes(&l->params.product.out.d));
}

static double store_clocks(const launch *l) {
    const tcmm_view *d = &l->params.product.out.d;
    const int bytes = tcmm_view_bytes(d);
    /* Each warp stores its strips one after another, and all warps share the way out. */
    const int team = l->variant->mode == TCMM_MODE_PINGPONG ? 1 : l->variant->groups;
    const double strips =
        fmin(ceil(l->rows / TCMM_WGMMA_ROWS), (double)l->variant->tile_m / TCMM_WGMMA_ROWS / team);
    const double row_bytes = l->cols * bytes;
    if (l->params.store_limit && l->params.store_transposed)
        return row_bytes *
               (l->rows * model.transposed_byte +
                strips * (bytes == 4 ? model.wide_turned_strip_byte : model.turned_strip_byte));
    if (l->params.store_limit)
        return row_bytes * (l->rows * model.box_byte + strips * model.strip_byte) +
               strips * (l->plan->width * bytes % TCMM_PANEL_BYTES != 0) * model.narrow_box;
    if (d->col_stride != 1 || bytes == 1)
        return strips * TCMM_WGMMA_ROWS * l->cols * model.scattered;
    return row_bytes * l->rows * model.row_byte + strips * spans_in_row(l) * model.row_span;
}

static double epilogue_clocks(const launch *l) {
    return model.tile + store_clocks(l) +
           l->variant->tile_m * l->plan->width * pass_clocks_for_element(&l->params.product.out);
}

/* Of the block with the most work: for all waves but the last, and for the last. */
typedef struct {
    double early, last;
} wave_clocks;

static wave_clocks busiest_block(const launch *l) {
    const tcmm_wgmma_params *p = &l->params;
    const double step = step_clocks(l);
    const double epilogue = epilogue_clocks(l);
    const double sum = p->steps * step;
    const double range = (p->range_steps + (p->longer_ranges > 0)) * step;
    const double elements = l->rows * l->plan->width;
    if (p->cluster_k > 1)
        return (wave_clocks){0, range + elements * model.summed + epilogue};
    /* Ping-pong consumers hide each other's epilogues, and so do two blocks on an SM. */
    double each = sum + epilogue / l->plan->blocks_per_sm;
    if (l->variant->mode == TCMM_MODE_PINGPONG)
        each = tcmm_slower(sum + model.pingpong_tile + epilogue * model.pingpong_exposed,
                           (sum + epilogue) / 2, model.corner);
    if (l->plan->queued)
        each += (model.queued_block + epilogue) / TCMM_QUEUED_TILES / l->plan->blocks_per_sm;
    const double last =
        p->whole_units < p->units ? range + elements * model.partial : sum + epilogue;
    return (wave_clocks){(ceil(p->order.tiles / l->blocks) - 1) * each, last};
}

/* ---- All SMs ---- */

/* Multicast saves less than half, since neighbouring SMs' requests for a line are merged anyway. */
static double l2_bytes(const launch *l) {
    const tcmm_wgmma_params *p = &l->params;
    const double a = step_bytes(l, true, (double)p->product.m) * p->order.cols *
                     (p->order.cluster_n > 1 ? model.a_multicast_weight : model.a_weight);
    const double b = step_bytes(l, false, (double)p->product.n) * p->order.rows *
                     (p->order.cluster_m > 1 ? model.b_multicast_weight : 1);
    const double both = p->order.cluster_m * p->order.cluster_n == 4 && p->order.cluster_m == 2
                            ? model.both_multicast_weight
                            : 1;
    const double split = p->cluster_k > 1      ? model.cluster_split_l2_weight
                         : p->whole_units == 0 ? model.split_l2_weight
                                               : 1;
    return both * split * (a + b) * p->steps * (double)p->product.batch;
}

static double read_bytes(const launch *l, bool of_a) {
    const tcmm_product *product = &l->params.product;
    const tcmm_view *view = of_a ? &product->a : &product->b;
    const tcmm_wgmma_operand *operand = of_a ? &l->params.a : &l->params.b;
    const double readers = of_a ? l->params.order.cols : l->params.order.rows;
    double weight = 1 + (1 - 1 / readers) * (of_a ? model.shared_a_weight : model.shared_b_weight);
    if (operand->transposed || operand->runs_down) {
        const double run_bytes = (of_a ? l->rows : l->cols) * tcmm_view_bytes(view);
        const double loss = model.narrow_read_weight +
                            tcmm_straddles_lines(view, true) * model.straddling_read_weight;
        weight += loss * TCMM_PANEL_BYTES / fmax(run_bytes, TCMM_PANEL_BYTES);
    }
    const double bytes = (double)(of_a ? product->m : product->n) *
                         (double)tcmm_view_items(view, product->batch) * (double)product->k *
                         tcmm_view_bytes(view) * l->variant->depth;
    const bool is_packed = (of_a ? l->plan->feed_a : l->plan->feed_b) == TCMM_FEED_PACKED;
    return bytes * weight *
           (is_packed && bytes < l->facts->l2_bytes / 3.0 ? model.packed_read_weight : 1);
}

/* Each wave reads the rows and columns that it covers, unless L2 holds them from the last. */
static double reread_bytes(const launch *l) {
    const tcmm_product *product = &l->params.product;
    const double row_bytes = (double)product->k * tcmm_view_bytes(&product->a) * l->variant->depth;
    const double shorter = (double)tcmm_min(product->m, product->n);
    if (shorter * row_bytes <= l->facts->l2_bytes / 4.0)
        return 0;
    const double area = l->blocks * l->variant->tile_m * l->plan->width;
    const double waves = (double)product->m * (double)product->n * (double)product->batch / area;
    const double side = fmin(shorter, sqrt(area));
    return fmax(0, waves * (side + area / side) * row_bytes -
                       tcmm_input_bytes(product) * l->variant->depth);
}

static double memory_bytes(const launch *l) {
    const tcmm_wgmma_params *p = &l->params;
    const tcmm_view *d = &p->product.out.d;
    /* Where tiles of d share lines, L2 may write those back twice. */
    const double run_bytes =
        (p->store_transposed ? l->rows : l->cols / (p->store_limit ? 1 : spans_in_row(l))) *
        tcmm_view_bytes(d);
    const double shared_lines = tcmm_straddles_lines(d, p->store_transposed) * TCMM_PANEL_BYTES /
                                fmax(run_bytes, TCMM_PANEL_BYTES);
    const double weight =
        model.write_weight +
        !p->store_limit * (model.ragged_write_weight + shared_lines * model.ragged_line_weight) +
        shared_lines * model.shared_line_weight +
        p->store_transposed * model.transposed_write_weight;
    return read_bytes(l, true) + read_bytes(l, false) + reread_bytes(l) * model.reread_weight +
           tcmm_output_bytes(&p->product) * weight;
}

/* Whether the next kernel has room to set up while this one runs. */
static bool leaves_room(const launch *l) {
    const bool is_half_an_sm =
        tcmm_wgmma_is_small(l->variant) &&
        2 * tcmm_wgmma_shared_bytes(l->variant, &l->params) <= (uint32_t)l->facts->shared_bytes;
    return l->plan->blocks_per_sm == 1 && (is_half_an_sm || 2.0 * l->params.units <= l->blocks);
}

/* Busy memory serves each SM, and each pair of SMs, alike. Those with more blocks finish late. */
static double imbalance_loss(const launch *l) {
    const double for_each_sm = l->params.units * l->plan->blocks_per_sm / l->blocks;
    if (for_each_sm <= 1) {
        const double idle = 1 - l->params.units / (double)l->facts->sms;
        return idle * idle *
               (idle >= 0.5      ? model.idle_sm_loss
                : leaves_room(l) ? model.uneven_pair_loss
                                 : model.uneven_full_pair_loss);
    }
    const double excess = ceil(for_each_sm) / for_each_sm - 1;
    return excess *
           (model.uneven_sm_loss +
            excess * (l->plan->blocks_per_sm > 1 ? model.doubled_sm_loss : model.last_wave_loss));
}

static double memory_us(const launch *l, double bytes) {
    const tcmm_plan *plan = l->plan;
    const double in_flight =
        fmin(l->blocks, l->params.units) * l->params.stages * l->params.stage_bytes;
    /* A short ring runs dry now and then, and so does one that waits for a partner's. */
    const bool multicasts = plan->cluster_m * plan->cluster_n > 1;
    const double dry = (model.shallow_ring_loss + multicasts * model.shallow_multicast_loss) /
                       (l->params.stages * plan->blocks_per_sm);
    /* Over many waves blocks drift apart, and their stores scatter. */
    const double waves = l->params.units / l->blocks;
    const double drift = !plan->queued * model.drift_loss * waves / (waves + model.drift_waves) *
                         tcmm_output_bytes(&l->params.product) / bytes;
    const double loss = imbalance_loss(l) + dry + drift + model.crowding * in_flight / 1e6;
    return bytes * (1 + loss) / (model.memory_share * 1e3 * l->facts->memory_gbps);
}

static double power_us(const launch *l, double busy_us, double l2, double memory) {
    const tcmm_variant *variant = l->variant;
    const double steps_for_sm = (double)l->params.order.tiles * l->params.steps / l->facts->sms;
    /* Rows outside d are multiplied too, but their operands hardly change. */
    const double used = (double)l->params.product.m * (double)l->params.product.n *
                        (double)l->params.product.batch /
                        ((double)l->params.order.tiles * variant->tile_m * l->plan->width);
    const double filled = (double)l->params.order.tiles * l->params.steps * l->params.stage_bytes;
    double factor = variant->mode != TCMM_MODE_PINGPONG ? 1
                    : l->plan->width > 128              ? model.power_pingpong
                                                        : model.power_narrow_pingpong;
    if (variant->tile_m > 128)
        factor *= model.power_tall;
    if (tcmm_view_bytes(&l->params.product.a) != 2)
        factor *= variant->input == TCMM_INPUT_TF32 ? model.power_tf32 : model.power_8_bit;
    const double each = l->plan->width / 2.0 * model.power_instruction * (0.5 + 0.5 * used) +
                        32 * model.power_operand;
    return steps_for_sm * instruction_clocks(variant, each) * factor / l->facts->clock_mhz +
           (filled * model.power_fill + tcmm_output_bytes(&l->params.product) * model.power_store +
            l2 * model.power_l2 + memory * model.power_memory) /
               1e6 +
           busy_us * model.power_idle;
}

static double fixed_us(const launch *l) {
    const tcmm_plan *plan = l->plan;
    const double set_up_us =
        model.set_up_us +
        (plan->cluster_m * plan->cluster_n * plan->cluster_k - 1) * model.cluster_set_up_us;
    return model.launch_us + !leaves_room(l) * set_up_us +
           (plan->blocks_per_sm > 1) * model.doubling_us +
           (l->params.a.fetch_boxes + l->params.b.fetch_boxes) * model.direct_us +
           (leaves_room(l) && plan->splits > 1) * model.crowded_reduce_us +
           l->plan->width * l->variant->tile_m / 128.0 /
               (l->variant->mode == TCMM_MODE_PINGPONG ? 1 : l->variant->groups) *
               model.cold_sum_us +
           (plan->cluster_m * plan->cluster_n * plan->cluster_k > 5) * model.large_cluster_us +
           (plan->cluster_m * plan->cluster_n - 1) * model.multicast_us +
           (plan->cluster_k > 1 ? model.cluster_sum_us + plan->cluster_k * model.cluster_split_us
                                : 0);
}

double tcmm_wgmma_us(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts) {
    launch l = {.plan = plan, .variant = &tcmm_variants[plan->variant], .facts = facts};
    tcmm_wgmma_params_of(plan, work, facts, &l.params);
    l.blocks = (double)tcmm_wgmma_wave(plan, facts);
    l.rows = (double)tcmm_min(work->product.m, l.variant->tile_m);
    l.cols = (double)tcmm_min(work->product.n, plan->width);
    const wave_clocks clocks = busiest_block(&l);
    const double clock_mhz = loaded_clock * facts->clock_mhz;
    const double l2 = l2_bytes(&l);
    const double memory = memory_bytes(&l);
    const double moving_us =
        tcmm_slower(l2 / model.l2_bytes_per_us, memory_us(&l, memory), model.l2_corner);
    /* A part-filled last wave cannot use the bandwidth that the others left over. */
    const double last_share = (fmod(l.params.order.tiles - 1, l.blocks) + 1) / l.params.order.tiles;
    const double early_us = last_share < 1
                                ? tcmm_slower(clocks.early / clock_mhz,
                                              (1 - last_share) * moving_us, model.moving_corner)
                                : 0;
    const double busy_us = early_us + tcmm_slower(clocks.last / clock_mhz, last_share * moving_us,
                                                  model.moving_corner);
    const double active_us = (clocks.early + clocks.last) / clock_mhz;
    const double us =
        fixed_us(&l) + tcmm_slower(busy_us, model.power_level * power_us(&l, active_us, l2, memory),
                                   model.power_corner);
    const bool splits_last_wave = plan->splits > 1 && l.params.whole_units > 0;
    const bool turns_in_pingpong =
        l.variant->mode == TCMM_MODE_PINGPONG && l.params.store_transposed;
    return us * (1 + splits_last_wave * model.last_wave_split_loss +
                 turns_in_pingpong * model.turned_pingpong_loss);
}
