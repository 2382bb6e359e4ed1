/* From a plan to a launch of a wgmma kernel: tensor maps, shared memory and params. */
#include <string.h>

#include "core/checked.h"
#include "engines/wgmma/tma.h"
#include "engines/wgmma/wgmma.h"
#include "plan/simple.h"

_Static_assert(sizeof(tcmm_wgmma_params) <= TCMM_MAX_PARAMS_BYTES, "the params fit in a launch");

enum {
    SWIZZLE_ROWS = 8,
    RESERVED_SHARED_BYTES = 1024 /* that the driver adds to each block */
};

/* ---- What TMA can reach ---- */

bool tcmm_wgmma_aligned(const tcmm_variant *variant, const tcmm_product *product, bool is_a) {
    const tcmm_view *operand = is_a ? &product->a : &product->b;
    const int64_t rows = is_a ? product->m : product->n;
    const tcmm_view mn_major = tcmm_view_transposed(*operand);
    const bool turns = is_a && variant->input == TCMM_INPUT_TF32 &&
                       tcmm_wgmma_columns_of(variant)->mode == TCMM_WGMMA_PLAIN;
    return tcmm_is_mappable(operand, rows, product->k) ||
           ((turns || tcmm_wgmma_is_raw(variant) || tcmm_view_bytes(operand) == 2) &&
            tcmm_is_mappable(&mn_major, product->k, rows));
}

/* The value of tcmm_wgmma_params.store_limit. TMA may write whole 16-byte units, so it is kept away
 * from rows that end inside one. */
static int32_t store_limit_along_cols(const tcmm_view *d, int64_t rows, int64_t cols) {
    if (d->col_stride != 1 || !tcmm_is_mappable(d, rows, cols))
        return 0;
    return cols * tcmm_view_bytes(d) % TCMM_TMA_ALIGNMENT == 0 ? INT32_MAX : (int32_t)cols;
}

static bool is_usual_type(const tcmm_variant *variant, int32_t dtype) {
    return dtype == TCMM_WGMMA_WIDE_TYPE(variant->input) ||
           dtype == TCMM_WGMMA_NARROW_TYPE(variant->input);
}

static int32_t store_limit_of(const tcmm_variant *variant, const tcmm_product *product) {
    const tcmm_view *d = &product->out.d;
    const tcmm_view turned = tcmm_view_transposed(*d);
    if (!is_usual_type(variant, d->dtype))
        return 0;
    return d->col_stride == 1 ? store_limit_along_cols(d, product->m, product->n)
                              : store_limit_along_cols(&turned, product->n, product->m);
}

/* ---- Shared memory ---- */

/* A short a takes only the room that it needs. wgmma then reads on into whatever follows, at worst
 * the output slots, and makes rows that are never stored. */
static int height_of_a(const tcmm_variant *variant, int64_t m) {
    return m < variant->tile_m ? ((int)m + SWIZZLE_ROWS - 1) & -SWIZZLE_ROWS : variant->tile_m;
}

/* An MN-major panel is a run of square boxes. */
static int panel_bytes_of(int height, bool mn_major, int element_bytes) {
    const int box_rows = mn_major ? TCMM_PANEL_BYTES / element_bytes : 1;
    return ((height + box_rows - 1) & -box_rows) * TCMM_PANEL_BYTES;
}

/* Describes an operand of which `height` rows reach each stage. */
static tcmm_wgmma_operand operand_of(const tcmm_product *product, bool is_a, tcmm_feed feed,
                                     int height) {
    const tcmm_view *view = is_a ? &product->a : &product->b;
    const int64_t rows = is_a ? product->m : product->n;
    const int bytes = tcmm_view_bytes(view);
    tcmm_wgmma_operand operand = {.panel_bytes = (uint32_t)height * TCMM_PANEL_BYTES,
                                  .batched = view->batch_stride && product->batch > 1};
    if (feed == TCMM_FEED_DIRECT) {
        operand.fetch_boxes = (uint32_t)tcmm_ceil_div(height, TCMM_WGMMA_ROWS);
        operand.span = tcmm_span_of(view, rows, product->k, product->batch, bytes);
        operand.runs_down = tcmm_runs_down(view);
        return operand;
    }
    operand.mn_major = !tcmm_is_mappable(view, rows, product->k);
    operand.tma_rows = (uint32_t)height;
    operand.panel_bytes = (uint32_t)panel_bytes_of(height, operand.mn_major, bytes);
    return operand;
}

/* The part of a stage that holds a raw a, whatever its layout and height. */
static int raw_bytes(const tcmm_variant *variant) {
    return variant->tile_m * TCMM_PLANE_VALUES * (int)sizeof(float);
}

static void lay_out_stage(const tcmm_plan *plan, const tcmm_product *product,
                          tcmm_wgmma_params *params) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    params->a = operand_of(product, true, plan->feed_a, height_of_a(variant, product->m));
    params->b = operand_of(product, false, plan->feed_b, plan->tiling.width);
    params->b.offset = params->a.panel_bytes * (uint32_t)tcmm_planes(variant);
    if (tcmm_wgmma_is_raw(variant)) {
        params->a.tma_rows = (uint32_t)variant->tile_m;
        params->b.offset = (uint32_t)raw_bytes(variant);
    }
    params->stage_bytes = params->b.offset + params->b.panel_bytes * (uint32_t)tcmm_planes(variant);
}

/* The bytes that give every consumer warp one output slot. */
static int slot_set_bytes(const tcmm_variant *variant) {
    return 4 * tcmm_wgmma_columns_of(variant)->consumers * TCMM_WGMMA_SLOT_BYTES;
}

static int room_for(const tcmm_facts *facts, int share) {
    return (facts->shared_bytes + RESERVED_SHARED_BYTES) / share - RESERVED_SHARED_BYTES -
           TCMM_WGMMA_BARRIER_BYTES;
}

/* The fewest output slots that a warp needs. Storing by TMA works with one. Every other use needs
 * two, and so does an a so short that wgmma would read past the first. */
static int least_slots(const tcmm_variant *variant, const tcmm_product *product) {
    const int64_t missing_rows = tcmm_max(0, variant->tile_m - product->m);
    const bool one_will_do = tcmm_planes(variant) == 1 &&
                             tcmm_wgmma_columns_of(variant)->consumers == 2 &&
                             (variant->tile_n <= 224 || !product->out.col_scale.data) &&
                             missing_rows * TCMM_PANEL_BYTES <= slot_set_bytes(variant) &&
                             store_limit_of(variant, product) == INT32_MAX;
    return one_will_do ? 1 : 2;
}

tcmm_wgmma_access tcmm_wgmma_access_of(const tcmm_variant *variant, const tcmm_product *product) {
    return (tcmm_wgmma_access){.k_major_a = tcmm_is_mappable(&product->a, product->m, product->k),
                               .k_major_b = tcmm_is_mappable(&product->b, product->n, product->k),
                               .tma_stores = store_limit_of(variant, product) != 0,
                               .needs_two_slots = least_slots(variant, product) > 1};
}

static int64_t inbox_bytes(const tcmm_plan *plan) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const int64_t strips = tcmm_round_up(variant->tile_m / TCMM_WGMMA_WARP_ROWS,
                                         tcmm_wgmma_config_of(plan)->cluster_k);
    return strips * TCMM_WGMMA_WARP_ROWS * variant->tile_n * (int64_t)sizeof(float);
}

/* Whether TMA loads the operand MN-major, as operand_of will find. */
static bool loads_mn_major(tcmm_feed feed, const tcmm_operand_outline *operand, bool is_k_major) {
    return feed == TCMM_FEED_PACKED ? operand->mn_major : feed == TCMM_FEED_ALIGNED && !is_k_major;
}

static int stage_bytes_of(const tcmm_plan *plan, const tcmm_outline *piece) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const tcmm_wgmma_access *access = &tcmm_wgmma_config_of(plan)->access;
    const int a = panel_bytes_of(height_of_a(variant, plan->piece_m),
                                 loads_mn_major(plan->feed_a, &piece->a, access->k_major_a),
                                 piece->element_bytes);
    const int b = panel_bytes_of(plan->tiling.width,
                                 loads_mn_major(plan->feed_b, &piece->b, access->k_major_b),
                                 piece->element_bytes);
    return tcmm_wgmma_is_raw(variant) ? raw_bytes(variant) + b * tcmm_planes(variant)
                                      : (a + b) * tcmm_planes(variant);
}

static int most_stages(const tcmm_plan *plan, const tcmm_outline *piece, int stage_bytes,
                       int room) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const int set_bytes = slot_set_bytes(variant);
    const int least_sets = tcmm_wgmma_config_of(plan)->access.needs_two_slots ? 2 : 1;
    int stages = (room - least_sets * set_bytes) / stage_bytes;
    /* With a long k, more stages help more than more output slots do. */
    const bool is_long = piece->steps > 32;
    for (int slots = 2; slots <= 4 && !is_long; slots *= 2)
        if ((room - slots * set_bytes) / stage_bytes >= 2 * slots)
            stages = (room - slots * set_bytes) / stage_bytes;
    stages = (int)tcmm_min(stages, TCMM_WGMMA_MAX_STAGES);
    /* A stage keeps its producer warpgroup, whose own program order then orders its writes. */
    if (tcmm_wgmma_columns_of(variant)->mode == TCMM_WGMMA_DIRECT)
        stages -= stages % tcmm_wgmma_fetchers(variant);
    /* No producer warpgroup may lap another, and a chained consumer holds two stages at a time. */
    const int least = tcmm_planes(variant) > 1 ? 2 : 3;
    const bool holds_inbox = tcmm_wgmma_config_of(plan)->cluster_k == 1 ||
                             inbox_bytes(plan) <= (int64_t)stages * stage_bytes;
    return stages >= least && holds_inbox ? stages : 0;
}

static bool fits_half_sm(const tcmm_variant *variant, int ring_bytes, const tcmm_facts *facts) {
    return ring_bytes + 2 * slot_set_bytes(variant) <= room_for(facts, 2);
}

void tcmm_wgmma_size_ring(const tcmm_plan *plan, const tcmm_outline *piece, const tcmm_facts *facts,
                          int share, tcmm_wgmma_config *config) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    config->stage_bytes = stage_bytes_of(plan, piece);
    config->stages = most_stages(plan, piece, config->stage_bytes, room_for(facts, share));
    config->takes_half_sm = tcmm_wgmma_is_small(variant) &&
                            fits_half_sm(variant, config->stages * config->stage_bytes, facts);
}

uint32_t tcmm_wgmma_shared_bytes(const tcmm_variant *variant, const tcmm_wgmma_params *params) {
    return TCMM_WGMMA_BARRIER_BYTES + params->stages * params->stage_bytes +
           params->slots * (uint32_t)slot_set_bytes(variant);
}

/* The output slots for each warp: as many as fit, without taking the block from half an SM to a
 * whole one. */
static uint32_t slots_for(const tcmm_variant *variant, const tcmm_wgmma_params *params,
                          const tcmm_facts *facts) {
    const int ring_bytes = (int)(params->stages * params->stage_bytes);
    const int set_bytes = slot_set_bytes(variant);
    const int share = fits_half_sm(variant, ring_bytes, facts) ? 2 : 1;
    const int sets = (room_for(facts, share) - ring_bytes) / set_bytes;
    return sets >= 4 ? 4 : (uint32_t)tcmm_min(sets, 2);
}

/* ---- The launch ---- */

static int cluster_blocks(const tcmm_plan *plan) {
    return plan->tiling.cluster_m * plan->tiling.cluster_n * tcmm_wgmma_config_of(plan)->cluster_k;
}

int64_t tcmm_wgmma_wave(const tcmm_plan *plan, const tcmm_facts *facts) {
    const int size = cluster_blocks(plan);
    return tcmm_min(facts->clusters[size], plan->sms / size) * size *
           tcmm_wgmma_config_of(plan)->blocks_per_sm;
}

static uint32_t bias_kind_of(const tcmm_view *bias) {
    if (!bias->data)
        return TCMM_NO_BIAS;
    if (bias->dtype == TCMM_S32 || tcmm_view_bytes(bias) == 1 ||
        (bias->row_stride && bias->col_stride))
        return TCMM_BIAS_OF_BOTH;
    return bias->col_stride ? TCMM_BIAS_OF_COLS : TCMM_BIAS_OF_ROWS;
}

static void describe_epilogue(const tcmm_variant *variant, tcmm_wgmma_params *params) {
    const tcmm_epilogue *out = &params->product.out;
    const tcmm_view *c = &out->c;
    const bool is_unscaled = out->d.dtype == TCMM_S32
                                 ? out->alpha.integer == 1
                                 : out->alpha.real == 1 && variant->input != TCMM_INPUT_S8;
    params->plain = is_unscaled && !out->row_scale.data && !out->col_scale.data && !c->data &&
                    !out->bias.data && out->activation == TCMM_NO_ACTIVATION;
    params->bias_kind = bias_kind_of(&out->bias);
    params->c_in_pairs = is_usual_type(variant, c->dtype) && c->col_stride == 1 &&
                         (uintptr_t)c->data % (2 * (size_t)tcmm_view_bytes(c)) == 0 &&
                         c->row_stride % 2 == 0 && c->batch_stride % 2 == 0;
    params->store_limit = store_limit_of(variant, &params->product);
    params->store_transposed = out->d.col_stride != 1;
}

static uint32_t loop_flags_of(const tcmm_plan *plan, const tcmm_wgmma_params *params) {
    const tcmm_product *product = &params->product;
    if (tcmm_planes(&tcmm_variants[plan->variant]) > 1)
        return plan->swap;
    return (params->a.mn_major || product->a.dtype == TCMM_E5M2) |
           (params->b.mn_major || product->b.dtype == TCMM_E5M2) << 1;
}

/* An operand that only one cluster reads should not push the other out of L2. A cache line that
 * two tiles or two steps share must stay, though. */
static uint64_t policy_of(const tcmm_wgmma_operand *operand, const tcmm_view *view, int64_t batch,
                          uint32_t clusters_reading) {
    const bool read_once = clusters_reading == 1 && (operand->batched || batch == 1);
    const bool shares_lines = tcmm_straddles_lines(view, operand->mn_major);
    return read_once && !shares_lines ? TCMM_EVICT_FIRST : TCMM_EVICT_NORMAL;
}

static void share_among(tcmm_wgmma_operand *operand, int blocks, int rank_step) {
    operand->turn_shift = (uint32_t)__builtin_ctz((unsigned)rank_step);
    operand->turn_mask = (uint32_t)blocks - 1;
    for (int i = 0; i < blocks && blocks > 1; i++)
        operand->ranks |= 1U << i * rank_step;
}

void tcmm_wgmma_deal_units(const tcmm_plan *plan, const tcmm_work *work,
                           tcmm_wgmma_params *params) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    *params = (tcmm_wgmma_params){
        .product = work->product,
        .order = work->order,
        .partials = work->partials,
        .carry = work->carry,
        .floats = work->floats,
        .store_policy = TCMM_EVICT_NORMAL,
        .units = (uint32_t)(tcmm_work_units(work) * tcmm_wgmma_config_of(plan)->cluster_k),
        .steps = (uint32_t)tcmm_steps(variant, &work->product),
        .cluster_k = (uint32_t)tcmm_wgmma_config_of(plan)->cluster_k,
        .width = (uint32_t)plan->tiling.width,
        .stages = (uint32_t)tcmm_wgmma_config_of(plan)->stages,
    };
    const uint32_t ranges = (uint32_t)(tcmm_wgmma_config_of(plan)->cluster_k * plan->splits);
    params->unsplit_units = ranges == 1        ? params->units
                            : plan->splits > 1 ? work->partials.first_tile
                                               : 0;
    params->range_steps = params->steps / ranges;
    params->longer_ranges = params->steps % ranges;
    if (plan->splits > 1)
        params->split_tiles = tcmm_divisor_of(work->order.tiles - work->partials.first_tile);
}

void tcmm_wgmma_params_of(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts,
                          tcmm_wgmma_params *params) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    tcmm_wgmma_deal_units(plan, work, params);
    lay_out_stage(plan, &work->product, params);
    share_among(&params->a, plan->tiling.cluster_n, plan->tiling.cluster_m);
    share_among(&params->b, plan->tiling.cluster_m, 1);
    params->a.l2_policy =
        policy_of(&params->a, &work->product.a, work->product.batch, work->order.cols);
    params->b.l2_policy =
        policy_of(&params->b, &work->product.b, work->product.batch, work->order.rows);
    /* Where storing is most of the work, a d too large for L2 should leave it in order. */
    if (params->steps <= 8 && tcmm_output_bytes(&work->product) > facts->l2_bytes)
        params->store_policy = TCMM_EVICT_FIRST;
    if (tcmm_wgmma_loads_early(plan)) {
        (plan->swap ? &params->a : &params->b)->is_early = true;
        params->admits_late = true;
    }
    params->loop_flags = loop_flags_of(plan, params);
    params->slots = slots_for(variant, params, facts);
    describe_epilogue(variant, params);
}

static tcmm_map_recipe operand_map(const tcmm_variant *variant, const tcmm_wgmma_params *params,
                                   bool is_a, int32_t l2_bytes) {
    const tcmm_product *product = &params->product;
    const tcmm_wgmma_operand *operand = is_a ? &params->a : &params->b;
    if (!operand->tma_rows)
        return (tcmm_map_recipe){0};
    const bool is_raw = is_a && tcmm_wgmma_is_raw(variant);
    const tcmm_view view = is_a ? product->a : product->b;
    const tcmm_view mn_major = tcmm_view_transposed(view);
    const int64_t rows = is_a ? product->m : product->n;
    const int64_t k =
        tcmm_planes(variant) > 1 && !is_raw ? view.row_stride : product->k; /* all planes */
    tcmm_map_recipe map =
        operand->mn_major
            ? tcmm_map_of(&mn_major, k, rows, product->batch,
                          (uint32_t)(TCMM_PANEL_BYTES / tcmm_loaded_bytes(variant, &view)))
            : tcmm_map_of(&view, rows, k, product->batch, operand->tma_rows);
    /* Wider requests suit what comes from memory, but delay the first stage, and multiply the
     * traffic of rows that lie across lines. */
    const bool is_large = (double)rows * (double)k * tcmm_view_bytes(&view) > l2_bytes / 4.0;
    const bool widens = operand->l2_policy == TCMM_EVICT_FIRST ||
                        (is_large && !operand->mn_major && !tcmm_straddles_lines(&view, false));
    map.promotion_bytes = widens ? 256 : 128;
    return map;
}

/* The same map with its box cut along `axis` to what is left of `extent` after whole boxes. */
static tcmm_map_recipe edge_map(tcmm_map_recipe map, int axis, uint64_t extent) {
    if (map.base)
        map.box[axis] = (uint32_t)(extent % map.box[axis]);
    return map.box[axis] ? map : (tcmm_map_recipe){0};
}

static tcmm_map_recipe operand_edge_map(tcmm_map_recipe map, const tcmm_wgmma_operand *operand) {
    return operand->mn_major ? edge_map(map, 0, operand->tma_rows)
                             : edge_map(map, 1, map.extent[1]);
}

static tcmm_map_recipe output_map(const tcmm_wgmma_params *params) {
    const tcmm_product *product = &params->product;
    if (!params->store_limit)
        return (tcmm_map_recipe){0};
    if (!params->store_transposed)
        return tcmm_map_of(&product->out.d, product->m, product->n, product->batch,
                           TCMM_WGMMA_WARP_ROWS);
    const tcmm_view turned = tcmm_view_transposed(product->out.d);
    const int bytes = tcmm_view_bytes(&turned);
    tcmm_map_recipe map = tcmm_map_of(&turned, product->n, product->m, product->batch,
                                      (uint32_t)(TCMM_PANEL_BYTES / bytes));
    map.box[0] = TCMM_WGMMA_WARP_ROWS;
    map.swizzle_bytes = (uint32_t)(TCMM_WGMMA_WARP_ROWS * bytes);
    return map;
}

static int instruction_width(const tcmm_variant *variant, const tcmm_wgmma_params *params,
                             int64_t cols) {
    if (params->defers_stores)
        return TCMM_DEFERRED_WIDTH;
    return tcmm_wgmma_instruction_width(variant->input, params->loop_flags,
                                        tcmm_wgmma_columns_of(variant)->least_n, (int)cols);
}

/* The summed widths of the instructions along one row of tiles. A cluster may include tiles wholly
 * outside d. */
static int64_t total_width(const tcmm_variant *variant, const tcmm_wgmma_params *params) {
    const int64_t full_tiles = params->product.n / params->width;
    int64_t total = full_tiles * instruction_width(variant, params, params->width);
    for (int64_t tile = full_tiles; tile < (int64_t)params->order.cols * params->order.cluster_n;
         tile++)
        total += instruction_width(variant, params, params->product.n - tile * params->width);
    return total;
}

static int64_t tensor_ops_of(const tcmm_variant *variant, const tcmm_wgmma_params *params) {
    const int64_t rows =
        params->product.batch * params->order.rows * params->order.cluster_m * variant->tile_m;
    const int64_t k =
        (int64_t)params->steps * TCMM_PANEL_BYTES / tcmm_loaded_bytes(variant, &params->product.a);
    return tcmm_saturating_mul(rows * total_width(variant, params),
                               2 * k * tcmm_wgmma_products(variant));
}

void tcmm_wgmma_launch_blocks(const tcmm_plan *plan, const tcmm_wgmma_params *params,
                              const tcmm_facts *facts, tcmm_launch *launch) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const int64_t in_each_step =
        4 * (int64_t)tcmm_wgmma_products(variant) * (variant->tile_m / TCMM_WGMMA_ROWS);
    const int64_t blocks =
        tcmm_wgmma_config_of(plan)->queued
            ? tcmm_round_up(tcmm_ceil_div(params->units, TCMM_QUEUED_TILES), cluster_blocks(plan))
            : tcmm_min(params->units, tcmm_wgmma_wave(plan, facts));
    *launch = (tcmm_launch){
        .variant = plan->variant,
        .blocks = (uint32_t)blocks,
        .threads = (uint32_t)tcmm_wgmma_threads(variant),
        .cluster = (uint32_t)cluster_blocks(plan),
        .shared_bytes = tcmm_wgmma_shared_bytes(variant, params),
        .instruction_count =
            tcmm_saturating_mul((int64_t)params->order.tiles * params->steps, in_each_step),
        .tensor_ops = tensor_ops_of(variant, params),
    };
}

/* What deferred.cuh needs of a piece, beyond what its plan has checked. */
static bool can_defer_stores(const tcmm_wgmma_params *params) {
    return params->plain && params->store_limit == INT32_MAX &&
           params->steps >= TCMM_DEFERRED_BOXES && !params->carry &&
           params->partials.first_tile == params->order.tiles;
}

void tcmm_wgmma_launch(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts,
                       tcmm_launch *launch) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    tcmm_wgmma_params params;
    tcmm_wgmma_params_of(plan, work, facts, &params);
    params.defers_stores = tcmm_wgmma_config_of(plan)->may_defer && can_defer_stores(&params);
    tcmm_wgmma_launch_blocks(plan, &params, facts, launch);
    tcmm_map_recipe *maps = launch->maps;
    maps[TCMM_MAP_OF_A] = operand_map(variant, &params, true, facts->l2_bytes);
    maps[TCMM_MAP_OF_A_EDGE] = operand_edge_map(maps[TCMM_MAP_OF_A], &params.a);
    maps[TCMM_MAP_OF_B] = operand_map(variant, &params, false, facts->l2_bytes);
    maps[TCMM_MAP_OF_B_EDGE] = operand_edge_map(maps[TCMM_MAP_OF_B], &params.b);
    maps[TCMM_MAP_OF_D] = output_map(&params);
    maps[TCMM_MAP_OF_D_EDGE] =
        edge_map(maps[TCMM_MAP_OF_D], (int)params.store_transposed, params.width);
    launch->map_count = TCMM_WGMMA_MAPS;
    for (int i = 0; i < TCMM_WGMMA_MAPS; i++)
        params.maps |= (uint32_t)(maps[i].base != NULL) << i;
    memcpy(launch->params, &params, sizeof params);
}
