/* How long a wgmma launch takes: a fixed part, and then the slowest of four limits. These are the
 * busiest SM, the L2 cache, memory, and the power that the GPU may draw. At the end are floors
 * under that time, which hold whatever the figures are. */
#include "engines/wgmma/cost.h"

#include "plan/cost.h"
#include "plan/model.h"

enum {
    INSTRUCTION_MACS = TCMM_WGMMA_ROWS * 16, /* for each column, counted in 16-bit values */
    STEP_MACS = TCMM_PANEL_BYTES / 2,        /* for each element of a tile, likewise */
    WAVE_ROWS = 3072,     /* of a and b together, under a square wave of large tiles */
    FULL_RATE_MACS = 2048 /* of the GPUs that reach their power limit */
};

static const double loaded_clock = 0.88; /* as a share of the highest */

/* Clocks for each element of the epilogue's passes, from their instruction counts. */
static const double pass_clocks = 0.015;
static const double addend_clocks = 0.08;
static const double smooth_activation_clocks = 0.16;

typedef struct {
    const tcmm_plan *plan;
    const tcmm_product *product;
    const tcmm_outline *piece;
    const tcmm_facts *facts;
    const tcmm_variant *variant;
    const tcmm_wgmma_config *config;
    double m, n;         /* of the piece */
    double rows, cols;   /* of the fullest tile */
    double tiles, units; /* the units are whole tiles, and ranges of split ones */
    double blocks;       /* that run at once */
    int64_t waves;
    double fullness;     /* the share of the SMs that have work */
    double area, inside; /* the elements of all tiles, and those of them that lie in d */
} launch;

static double squared(double x) {
    return x * x;
}

static bool is_pingpong(const tcmm_variant *variant) {
    return tcmm_wgmma_columns_of(variant)->mode == TCMM_WGMMA_PINGPONG;
}

/* The consumers that share a tile. */
static int team_of(const tcmm_variant *variant) {
    return is_pingpong(variant) ? 1 : tcmm_wgmma_columns_of(variant)->consumers;
}

/* Whether the kernel keeps a second set of sums, and adds the Tensor Cores' to it as it goes. */
static bool promotes(const tcmm_variant *variant) {
    return variant->input == TCMM_INPUT_FP8 || tcmm_planes(variant) > 1;
}

static bool multicasts(const tcmm_plan *plan) {
    return plan->tiling.cluster_m * plan->tiling.cluster_n > 1;
}

/* Whether tiles of an MN-major b start inside a unit of this many bytes. */
static bool cuts_b(const launch *l, int unit_bytes) {
    const int width = l->plan->tiling.width;
    return l->piece->b.mn_major && l->plan->feed_b != TCMM_FEED_DIRECT && l->n > width &&
           width * l->piece->element_bytes % unit_bytes != 0;
}

static bool stores_transposed(const launch *l) {
    return l->product->out.d.col_stride != 1;
}

/* ---- One step of k on one SM ---- */

static int instructions_in_step(const tcmm_variant *variant) {
    return 4 * tcmm_wgmma_products(variant) * (variant->tile_m / TCMM_WGMMA_ROWS);
}

/* A narrow instruction waits for its operands, not for its arithmetic. */
static double tensor_clocks(const tcmm_variant *variant, int width, const tcmm_facts *facts) {
    const double arithmetic = (double)(width * INSTRUCTION_MACS) / facts->tensor_macs;
    return instructions_in_step(variant) *
           tcmm_larger(arithmetic, model.narrow_clocks + width / 4.0);
}

static inline double multiply_clocks(const tcmm_plan *plan, bool a_is_mn_major,
                                     const tcmm_facts *facts) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const double clocks = tensor_clocks(variant, plan->tiling.width, facts);
    /* Two blocks on an SM take turns, and hide each other's passes through registers. */
    if (tcmm_wgmma_config_of(plan)->blocks_per_sm > 1)
        return 2 * clocks * (1 + model.shared_sm_loss);
    /* A consumer splits its rows while the other multiplies, if that takes long enough. */
    if (tcmm_wgmma_is_raw(variant))
        return tcmm_larger(clocks, clocks / 2 + model.splitting_clocks);
    const bool transposes_a =
        variant->input == TCMM_INPUT_TF32 && a_is_mn_major && plan->feed_a != TCMM_FEED_DIRECT;
    /* A second consumer hides these passes through registers too. */
    const bool has_pass = (transposes_a || promotes(variant)) && team_of(variant) == 1;
    return clocks + has_pass * model.register_pass_clocks;
}

static int fetched_boxes(tcmm_feed feed, int rows) {
    return feed == TCMM_FEED_DIRECT ? (rows + TCMM_WGMMA_ROWS - 1) / TCMM_WGMMA_ROWS : 0;
}

/* For the producers to ask for `rows` rows of one operand. */
static inline double issue_clocks(const tcmm_variant *variant, tcmm_feed feed, bool mn_major,
                                  int rows, int element_bytes) {
    if (feed == TCMM_FEED_DIRECT)
        return fetched_boxes(feed, rows) * model.fetched_box_clocks *
               (1 + mn_major * model.fetched_transpose_loss) /
               (2 + (tcmm_wgmma_fetchers(variant) > 2) * model.third_fetcher_share);
    const int square_boxes = (rows * element_bytes + TCMM_PANEL_BYTES - 1) / TCMM_PANEL_BYTES;
    return model.tma_box_clocks * (mn_major ? square_boxes : tcmm_planes(variant));
}

static double step_clocks(const launch *l) {
    const tcmm_outline *piece = l->piece;
    const double issuing = issue_clocks(l->variant, l->plan->feed_a, piece->a.mn_major,
                                        (int)l->rows, piece->element_bytes) +
                           issue_clocks(l->variant, l->plan->feed_b, piece->b.mn_major,
                                        (int)l->cols, piece->element_bytes);
    const double latency =
        model.latency_clocks + squared(squared(l->fullness)) * model.busy_latency_clocks;
    return tcmm_slowest(multiply_clocks(l->plan, piece->a.mn_major, l->facts), issuing,
                        latency / (l->config->stages - 1));
}

/* ---- One tile's epilogue ---- */

static double pass_clocks_for_element(const tcmm_epilogue *out) {
    const double activation = out->activation > TCMM_RELU
                                  ? smooth_activation_clocks
                                  : (out->activation == TCMM_RELU) * pass_clocks;
    return activation + (out->c.data != NULL) * addend_clocks +
           ((out->bias.data != NULL) + 2 * (out->col_scale.col_stride != 0)) * pass_clocks;
}

/* Each warp prepares its strips one after another, and all warps share the way out of the SM. */
static double store_clocks(const launch *l) {
    const int bytes = tcmm_view_bytes(&l->product->out.d);
    const int strips =
        l->rows > TCMM_WGMMA_ROWS ? l->variant->tile_m / TCMM_WGMMA_ROWS / team_of(l->variant) : 1;
    const double row_bytes = l->cols * bytes;
    const double leaving = l->rows * row_bytes * model.byte_clocks;
    if (l->config->access.tma_stores && stores_transposed(l))
        return leaving + (bytes == 2) * strips * row_bytes * model.transposed_byte_clocks;
    if (l->config->access.tma_stores)
        return leaving + (l->plan->tiling.width * bytes % TCMM_PANEL_BYTES != 0) * strips *
                             model.edge_box_clocks;
    if (stores_transposed(l) || bytes == 1)
        return strips * TCMM_WGMMA_ROWS * l->cols * model.scattered_clocks;
    return leaving + strips * tcmm_wgmma_spans((int)l->cols, bytes) * model.span_clocks;
}

static double epilogue_clocks(const launch *l, bool carries) {
    const double elements = l->variant->tile_m * l->plan->tiling.width;
    /* Carried sums come in by the same way as they leave. */
    const double carrying = carries ? sizeof(float) * model.byte_clocks : 0;
    return model.tile_clocks + store_clocks(l) +
           elements * (pass_clocks_for_element(&l->product->out) + carrying);
}

/* From the start of a block's tile to that of its next. Ping-pong consumers hide each other's
 * epilogues, and deferred stores leave only the wait for the sums. */
static double tile_period(const tcmm_plan *plan, double sum, double epilogue) {
    if (is_pingpong(&tcmm_variants[plan->variant]))
        return tcmm_slower(sum, (sum + epilogue) * model.pingpong_share);
    return tcmm_wgmma_config_of(plan)->may_defer
               ? tcmm_slower(sum + model.tile_clocks / 2, epilogue)
               : sum + epilogue;
}

/* Of the block with the most work: for all waves but the last, and for the last. */
typedef struct {
    double early, last;
} wave_clocks;

static wave_clocks busiest_block(const launch *l) {
    const double step = step_clocks(l);
    const double epilogue = epilogue_clocks(l, l->piece->pieces.k > 1);
    const double sum = (double)l->piece->steps * step;
    const int ranges = l->config->cluster_k * l->plan->splits;
    double last = sum + epilogue;
    if (ranges > 1)
        last = (double)tcmm_ceil_div(l->piece->steps, ranges) * step +
               l->rows * l->plan->tiling.width * model.partial_sum_clocks +
               (l->config->cluster_k > 1) * epilogue;
    double each = tile_period(l->plan, sum, epilogue);
    if (l->config->queued)
        each += (model.tile_clocks + epilogue) / TCMM_QUEUED_TILES / l->config->blocks_per_sm;
    return (wave_clocks){(double)(l->waves - 1) * each, last};
}

/* ---- L2 ---- */

/* What a byte counts for, by how the blocks share their operands. */
static double sharing_weight(const launch *l) {
    const tcmm_tiling *tiling = &l->plan->tiling;
    const bool a_is_larger = l->m > l->n;
    double weight = 1;
    if ((a_is_larger ? l->piece->cols : l->piece->rows) <= 2)
        weight *= model.l2_few_readers_weight;
    if ((a_is_larger ? tiling->cluster_m : tiling->cluster_n) > 1)
        weight *= 1 + model.l2_lesser_multicast_loss;
    if (l->config->cluster_k > 1)
        weight *= 1 + l->config->cluster_k * model.l2_cluster_split_loss;
    return weight;
}

/* A row of a panel that lies across two cache lines takes two requests, and one that starts inside
 * a sector takes a sector more. */
static double straddling_weight(const tcmm_operand_outline *operand, int sharing_blocks) {
    return 1 + ((operand->straddles && !operand->mn_major) * model.l2_straddling_loss +
                operand->cuts_sectors * model.l2_cut_sector_loss) /
                   sharing_blocks;
}

static double l2_us(const launch *l) {
    const tcmm_outline *piece = l->piece;
    const double a_rows = l->m * (double)piece->cols * model.l2_a_weight *
                          (tcmm_wgmma_is_raw(l->variant) ? 2.0 / TCMM_F32_PLANES : 1);
    const double b_rows =
        l->n * (double)piece->rows * (1 + cuts_b(l, TCMM_SECTOR_BYTES) * model.l2_cut_sector_loss);
    const double bytes = (a_rows * straddling_weight(&piece->a, l->plan->tiling.cluster_n) +
                          b_rows * straddling_weight(&piece->b, l->plan->tiling.cluster_m)) *
                         piece->share * (double)l->plan->piece_batch * (double)piece->steps *
                         (TCMM_PANEL_BYTES * tcmm_planes(l->variant));
    return bytes * sharing_weight(l) * (1 + stores_transposed(l) * model.l2_transposed_d_loss) /
           (model.l2_share * 1e3 * l->facts->l2_gbps);
}

/* ---- Memory ---- */

/* `readers` clusters each read `rows` rows of the operand at a time. */
static inline double read_bytes(const launch *l, const tcmm_operand_outline *operand,
                                int64_t readers, double rows, bool is_cut) {
    double weight = 1 + (1 - 1 / (double)readers) * model.shared_read_loss;
    if (operand->mn_major && (operand->straddles || is_cut))
        weight += model.straddling_loss * TCMM_PANEL_BYTES /
                  tcmm_larger(rows * l->piece->element_bytes, TCMM_PANEL_BYTES);
    return operand->bytes * weight;
}

/* Each wave reads the rows and columns that it covers, unless L2 holds them from the last. */
static double reread_bytes(const launch *l) {
    const double row_bytes =
        (double)l->plan->piece_k * l->piece->element_bytes * tcmm_planes(l->variant);
    const double shorter = tcmm_smaller(l->m, l->n);
    if (shorter * row_bytes <= l->facts->l2_bytes / 4.0)
        return 0;
    const double area = l->blocks * l->variant->tile_m * l->plan->tiling.width;
    const double waves = l->m * l->n * (double)l->plan->piece_batch / area;
    const double side = tcmm_smaller(shorter, sqrt(area));
    const double bytes = waves * (side + area / side) * row_bytes;
    return tcmm_larger(0, bytes - l->piece->a.bytes - l->piece->b.bytes);
}

/* Whether the next kernel has room to set up while this one runs. */
static bool leaves_room(const launch *l) {
    return l->config->blocks_per_sm == 1 && (l->config->takes_half_sm || 2 * l->units <= l->blocks);
}

/* Busy memory serves each SM, and each pair of SMs, alike. Those with more blocks finish late. */
static double imbalance_loss(const launch *l) {
    const double sms = l->blocks / l->config->blocks_per_sm;
    if (l->units > sms) {
        const double most = (double)tcmm_ceil_div((int64_t)l->units, (int64_t)sms);
        return (most * sms / l->units - 1) * model.idle_sm_loss;
    }
    const double idle = 1 - l->fullness;
    return squared(idle) *
           (idle >= 0.5 || leaves_room(l) ? model.idle_sm_loss : model.uneven_pair_loss);
}

static double memory_us(const launch *l) {
    const tcmm_outline *piece = l->piece;
    const double bytes =
        read_bytes(l, &piece->a, piece->cols, l->rows, false) +
        read_bytes(l, &piece->b, piece->rows, l->cols, cuts_b(l, TCMM_PANEL_BYTES)) +
        reread_bytes(l) * (1 + model.shared_read_loss) + piece->d_bytes;
    const double in_flight_mb =
        tcmm_smaller(l->blocks, l->units) * l->config->stages * l->config->stage_bytes * 1e-6;
    const double loss = imbalance_loss(l) + in_flight_mb * model.crowding_loss;
    /* Over many waves blocks drift apart, and their stores scatter. Queued ones start in order. */
    const double drift =
        l->config->queued ? 0 : l->units / (l->units + model.drift_waves * l->blocks);
    return (bytes * (1 + loss) + piece->d_bytes * drift * model.drift_loss) /
           (1e3 * l->facts->memory_gbps);
}

/* ---- Power ---- */

/* What the Tensor Cores add to the time at the power limit, for `area` elements of tiles, of which
 * `inside` lie in d. The rest are multiplied too, but zeros draw about half the power. */
static inline double tensor_power_us(const tcmm_plan *plan, double area, double inside,
                                     double steps, const tcmm_facts *facts) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const double macs = (area + inside) / 2 * steps * (STEP_MACS * tcmm_wgmma_products(variant));
    /* Ping-pong tiles draw power evenly, but spend it on loading more if they are narrow, or if a
     * wave's operands outgrow L2. */
    const bool rereads = steps * TCMM_PANEL_BYTES * WAVE_ROWS > facts->l2_bytes;
    const double evenness =
        is_pingpong(variant) && !rereads ? tcmm_larger(0, plan->tiling.width / 64.0 - 2) : 0;
    return macs / ((double)FULL_RATE_MACS * facts->sms * facts->clock_mhz) *
           model.tensor_power_loss * (1 - evenness);
}

/* ---- Once for a launch ---- */

static double start_us(const launch *l) {
    const tcmm_plan *plan = l->plan;
    const int team = team_of(l->variant);
    const int sums =
        plan->tiling.width * l->variant->tile_m / 128 / team * (1 + promotes(l->variant));
    return model.launch_us + (team > 1) * model.second_consumer_us + sums * model.cold_sum_us;
}

static double cluster_sum_us(const tcmm_plan *plan) {
    const int cluster_k = tcmm_wgmma_config_of(plan)->cluster_k;
    return cluster_k > 1 ? model.cluster_sum_us + cluster_k * model.cluster_block_us : 0;
}

/* A pack kernel must leave every SM before the last block can start. */
static double fixed_us(const launch *l) {
    return start_us(l) + cluster_sum_us(l->plan) + !leaves_room(l) * model.set_up_us +
           tcmm_plan_packs(l->plan) * squared(l->fullness) * model.launch_us;
}

/* Whether tiles that TMA stores by rows start inside a sector. */
static bool cuts_d(const launch *l) {
    const int width = l->plan->tiling.width;
    return l->config->access.tma_stores && !stores_transposed(l) && l->n > width &&
           width * tcmm_view_bytes(&l->product->out.d) % TCMM_SECTOR_BYTES != 0;
}

/* The part of overall_loss that the plan alone decides. */
static double plan_loss(const tcmm_plan *plan, int64_t waves) {
    double loss = 0;
    if (multicasts(plan))
        loss += model.multicast_loss * (waves == 1 ? 2 : 1); /* with no later tile to catch up on */
    if (tcmm_variants[plan->variant].tile_m > 2 * TCMM_WGMMA_ROWS)
        loss += model.tall_tile_loss;
    return plan->splits > 1 ? loss + model.split_loss : loss;
}

/* Small costs that show whichever limit holds, as a share of the whole time. */
static double overall_loss(const launch *l) {
    return plan_loss(l->plan, l->waves) + (1 - l->inside / l->area) * model.padding_loss +
           (cuts_b(l, TCMM_PANEL_BYTES) + cuts_d(l)) * model.cut_line_loss;
}

/* ---- The whole launch ---- */

static launch launch_of(const tcmm_plan *plan, const tcmm_outline *piece, const tcmm_facts *facts) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const tcmm_wgmma_config *config = tcmm_wgmma_config_of(plan);
    const double m = (double)plan->piece_m;
    const double n = (double)plan->piece_n;
    const double tiles = (double)piece->tiles;
    const double units =
        (tiles + (double)piece->split_tiles * (plan->splits - 1)) * config->cluster_k;
    return (launch){.plan = plan,
                    .product = piece->product,
                    .piece = piece,
                    .facts = facts,
                    .variant = variant,
                    .config = config,
                    .m = m,
                    .n = n,
                    .rows = tcmm_smaller(m, variant->tile_m),
                    .cols = tcmm_smaller(n, plan->tiling.width),
                    .tiles = tiles,
                    .units = units,
                    .blocks = plan->tiling.wave,
                    .waves = tcmm_ceil_div(piece->tiles, plan->tiling.wave),
                    .fullness = tcmm_smaller(1, units / facts->sms),
                    .area = tiles * (variant->tile_m * plan->tiling.width),
                    .inside = m * n * (double)plan->piece_batch * piece->share};
}

static double us_of(double clocks, const tcmm_facts *facts) {
    return clocks / (loaded_clock * facts->clock_mhz);
}

double tcmm_wgmma_us(const tcmm_plan *plan, const tcmm_outline *piece, const tcmm_facts *facts) {
    const launch l = launch_of(plan, piece, facts);
    const wave_clocks clocks = busiest_block(&l);
    const double early_us = us_of(clocks.early, facts);
    const double last_us = us_of(clocks.last, facts);
    const double moving_us = tcmm_slower(l2_us(&l), memory_us(&l));
    /* A part-filled last wave cannot use the bandwidth that the others left over. */
    const double early_share = (double)(l.waves - 1) * l.blocks / l.tiles;
    const double busy_us = tcmm_slower(early_us, early_share * moving_us) +
                           tcmm_slower(last_us, (1 - early_share) * moving_us);
    const double power_us = (early_us + last_us) * model.throttled_weight +
                            tensor_power_us(plan, l.area, l.inside, (double)piece->steps, facts);
    return (fixed_us(&l) + tcmm_larger(busy_us, power_us)) * (1 + overall_loss(&l));
}

/* ---- Floors. Cutting a product into pieces only adds to each of their terms ---- */

static double least_memory_us(const tcmm_product *product, const tcmm_facts *facts) {
    return (tcmm_input_bytes(product) + tcmm_output_bytes(product)) / (1e3 * facts->memory_gbps);
}

static double least_busy_us(double active_us, double moving_us, double tensor_us) {
    return tcmm_larger(tcmm_slower(active_us, moving_us),
                       active_us * model.throttled_weight + tensor_us);
}

/* As if the work were spread evenly over the SMs, in tiles of the most efficient width. */
double tcmm_wgmma_kernel_floor_us(const tcmm_plan *plan, const tcmm_product *product,
                                  const tcmm_facts *facts) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const double row_clocks = tcmm_larger(
        (double)product->n / variant->tile_n * tensor_clocks(variant, variant->tile_n, facts),
        tensor_clocks(variant, tcmm_wgmma_columns_of(variant)->least_n, facts));
    const double clocks = row_clocks * (double)tcmm_ceil_div(product->m, variant->tile_m) *
                          (double)product->batch * (double)tcmm_steps(variant, product) / plan->sms;
    return model.launch_us + (team_of(variant) > 1) * model.second_consumer_us +
           least_busy_us(us_of(clocks, facts), least_memory_us(product, facts), 0);
}

void tcmm_wgmma_floors_init(tcmm_wgmma_floors *floors, const tcmm_plan *plan,
                            const tcmm_product *product, const tcmm_facts *facts) {
    floors->product = product;
    floors->facts = facts;
    floors->steps = (double)tcmm_steps(&tcmm_variants[plan->variant], product);
    floors->inside = (double)product->batch * (double)product->m * (double)product->n;
    floors->memory_us = least_memory_us(product, facts);
    floors->known[0] = floors->known[1] = 0;
}

/* K-major operands take the fewest boxes, but for a raw a. */
static double least_issue_clocks(const launch *l, int cols) {
    return issue_clocks(l->variant, l->plan->feed_a, tcmm_wgmma_is_raw(l->variant), (int)l->rows,
                        1) +
           issue_clocks(l->variant, l->plan->feed_b, false, cols, 1);
}

static tcmm_wgmma_tile_floor close_tile_floor(const launch *l) {
    const int width = l->plan->tiling.width;
    const int least_stage_bytes = ((int)l->rows + width) * TCMM_PANEL_BYTES;
    const int64_t most_stages =
        tcmm_min(TCMM_WGMMA_MAX_STAGES,
                 l->facts->shared_bytes / l->config->blocks_per_sm / least_stage_bytes);
    return (tcmm_wgmma_tile_floor){
        .step = tcmm_slowest(multiply_clocks(l->plan, false, l->facts),
                             least_issue_clocks(l, (int)l->cols),
                             model.latency_clocks / (double)tcmm_max(most_stages - 1, 1)),
        .epilogue = epilogue_clocks(l, false),
        .handing_on = l->rows * width * model.partial_sum_clocks,
        .start_us = start_us(l) + (l->config->blocks_per_sm > 1) * model.set_up_us};
}

/* For a plan that must split k. Each of its pieces ends in a short wave, where the floor counts
 * only one, so a close floor would rule out good plans. */
static tcmm_wgmma_tile_floor loose_tile_floor(const launch *l) {
    const double element_clocks = tcmm_smaller(
        tcmm_view_bytes(&l->product->out.d) * model.byte_clocks, model.scattered_clocks / 2);
    return (tcmm_wgmma_tile_floor){
        .step = tcmm_slower(multiply_clocks(l->plan, false, l->facts), least_issue_clocks(l, 1)),
        .epilogue = model.tile_clocks + l->cols * l->rows * element_clocks,
        .start_us = start_us(l)};
}

/* The fullest tile is the same however the product is cut, since pieces hold whole tiles. */
static tcmm_wgmma_tile_floor work_out_tile_floor(const tcmm_plan *plan,
                                                 const tcmm_wgmma_floors *floors) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const launch l = {.plan = plan,
                      .product = floors->product,
                      .facts = floors->facts,
                      .variant = variant,
                      .config = tcmm_wgmma_config_of(plan),
                      .rows = (double)tcmm_min(floors->product->m, variant->tile_m),
                      .cols = (double)tcmm_min(floors->product->n, plan->tiling.width)};
    return plan->must_split ? loose_tile_floor(&l) : close_tile_floor(&l);
}

static const tcmm_wgmma_tile_floor *tile_floor(const tcmm_plan *plan, tcmm_wgmma_floors *floors) {
    const int shares_sm = tcmm_wgmma_config_of(plan)->blocks_per_sm > 1;
    const tcmm_widths width = tcmm_only_width(plan->tiling.width);
    tcmm_wgmma_tile_floor *tile = &floors->tiles[shares_sm][__builtin_ctz(width)];
    if (!(floors->known[shares_sm] & width))
        *tile = work_out_tile_floor(plan, floors);
    floors->known[shares_sm] |= width;
    return tile;
}

double tcmm_wgmma_plan_floor_us(const tcmm_plan *plan, tcmm_wgmma_floors *floors, int64_t tiles) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const tcmm_wgmma_tile_floor *tile = tile_floor(plan, floors);
    const int cluster_k = tcmm_wgmma_config_of(plan)->cluster_k;
    const int ranges = cluster_k * plan->splits;
    const int64_t waves = tcmm_ceil_div(tiles, plan->tiling.wave);
    const double sum = floors->steps * tile->step;
    const double whole = sum + tile->epilogue;
    const double last =
        ranges == 1 ? whole : sum / ranges + tile->handing_on + (cluster_k > 1) * tile->epilogue;
    const double each = tile_period(plan, sum, tile->epilogue);
    const double active_us = us_of((double)(waves - 1) * each + last, floors->facts);
    const double area = (double)tiles * (variant->tile_m * plan->tiling.width);
    const double tensor_us =
        tensor_power_us(plan, area, floors->inside, floors->steps, floors->facts);
    return (tile->start_us + cluster_sum_us(plan) +
            least_busy_us(active_us, floors->memory_us, tensor_us)) *
               (1 + plan_loss(plan, waves)) +
           tcmm_reduce_floor_us(plan);
}
