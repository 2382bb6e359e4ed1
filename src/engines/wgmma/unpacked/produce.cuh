/* The producers: one warpgroup loads the floats of a, another those of b, and each stores planes.
 */
#pragma once

#include "device/ptx/pairs.cuh"
#include "engines/wgmma/unpacked/portions.cuh"

enum { TURNS = TCMM_UNPACKED_TURNS(TILE_M), PRODUCER_WARPS = 8 /* of one stage */ };

/* For each stage and producer warp, the exponent field of the largest finite value. */
TCMM_DEVICE uint32_t stage_peaks(uint32_t stage) {
    return full_barrier(TCMM_WGMMA_MAX_STAGES) + stage * PRODUCER_WARPS * sizeof(uint32_t);
}

TCMM_DEVICE void lift_and_split(float2 word, float lift, uint32_t planes[TCMM_F32_PLANES]) {
    bf16_planes(__fmul_rn(word.x, lift), __fmul_rn(word.y, lift), planes);
}

/* Makes the planes of device/planes.h, and returns the largest finite magnitude. */
TCMM_DEVICE float split_portion(const float2 words[PORTION], const float lifts[2],
                                uint32_t planes[PORTION][TCMM_F32_PLANES]) {
    float peak = 0;
#pragma unroll
    for (int i = 0; i < PORTION; i++)
        peak = fmaxf(peak, fmaxf(fabsf(words[i].x), fabsf(words[i].y)));
    if (peak < power_of_two(TCMM_F32_LIFT_LIMIT_EXPONENT)) { /* a NaN makes every plane NaN */
#pragma unroll
        for (int i = 0; i < PORTION; i++)
            lift_and_split(words[i], lifts[i % 2], planes[i]);
        return peak;
    }
    uint32_t finite_peak = 0;
#pragma unroll
    for (int i = 0; i < PORTION; i++) {
        const float sign = copysignf(1, lifts[i % 2]);
        planes_of_f32(words[i].x * sign, words[i].y * sign, false, planes[i]);
        finite_peak = max(finite_peak, max(finite_magnitude(__float_as_uint(words[i].x)),
                                           finite_magnitude(__float_as_uint(words[i].y))));
    }
    return __uint_as_float(finite_peak);
}

/* Each portion's registers are loaded again as soon as it is stored, from one step into the next.
 * Returns the warp's entry in stage_peaks. */
TCMM_DEVICE uint32_t fill_stage(const tcmm_unpacked_walk *walk, load_kind kind, uint32_t panel,
                                word_cursor *cursor, word_window window) {
    const tcmm_unpacked_strides *strides =
        kind < VECTORS_ALONG_K ? &walk->by_value : &walk->by_vector;
    float peak = 0;
#pragma unroll 1
    for (int first = 0; first < PORTIONS; first += WINDOW) {
        const int next = (first + WINDOW) % PORTIONS;
        if (next == 0) {
            cursor->addresses[0] += strides->next_step;
            cursor->addresses[1] += strides->next_step;
            cursor->k_left -= TURNS * TCMM_PLANE_VALUES;
        }
#pragma unroll
        for (int portion = 0; portion < WINDOW; portion++) {
            uint32_t planes[PORTION][TCMM_F32_PLANES];
            peak = fmaxf(peak, split_portion(window[portion], cursor->lifts, planes));
            store_portion(panel, kind, first, portion, planes);
            load_portion(walk, kind, cursor, next, portion, window);
        }
    }
    return __reduce_max_sync(~0U, __float_as_uint(peak) >> 23);
}

/* Where a warpgroup is in the block's steps. `warp` is its place among those of a stage. */
typedef struct {
    uint32_t warp;
    uint32_t step; /* its next, within the unit in hand */
    ring_position at;
} producer;

/* What a producer loads of a unit. `rows` holds where to start and where to end. */
typedef struct {
    const tcmm_unpacked_walk *walk;
    const char *item;
    int2 rows;
    work_unit unit;
} unit_part;

/* Starts the loads of the producer's next step. */
TCMM_DEVICE word_cursor open_window(const tcmm_wgmma_params *p, const unit_part *part,
                                    load_kind kind, bool is_whole, const producer *self,
                                    word_window window) {
    const work_unit unit = part->unit;
    const int2 k =
        make_int2((int)(unit.first_step + self->step) * TCMM_PLANE_VALUES,
                  min((int)p->product.k, (int)(unit.first_step + unit.steps) * TCMM_PLANE_VALUES));
    word_cursor cursor = cursor_at(&part->walk->operand, kind, part->item, part->rows, k);
    cursor.is_whole = is_whole;
#pragma unroll
    for (int portion = 0; portion < WINDOW; portion++)
        load_portion(part->walk, kind, &cursor, 0, portion, window);
    return cursor;
}

/* Waits for the producer's next stage, and returns its first panel there. */
TCMM_DEVICE uint32_t open_stage(const tcmm_wgmma_params *p, const producer *self) {
    wait_until_empty(full_barrier(0), self->at);
    return stage_start(p, self->at.stage) + (self->warp < 4 ? 0 : p->b.offset);
}

TCMM_DEVICE void close_stage(const tcmm_wgmma_params *p, uint32_t peak_exponent, producer *self) {
    if (elect_one())
        shared_store_32(stage_peaks(self->at.stage) + self->warp * sizeof(uint32_t), peak_exponent);
    fence_shared_for_async();
    /* This thread's stores, before wgmma reads them. */
    mbarrier_arrive(full_barrier(self->at.stage));
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++)
        ring_advance(p, &self->at);
    self->step += TURNS;
}

/* As fill_stage with no test and no branch, so the stage is spoilt if a value cannot be lifted.
 * Returns the exponent field of the warp's largest lifted value. */
TCMM_DEVICE uint32_t fill_stage_boldly(const tcmm_unpacked_walk *walk, load_kind kind,
                                       uint32_t panel, bool is_last, word_cursor *cursor,
                                       word_window window) {
    uint32_t peaks = 0;
#pragma unroll
    for (int first = 0; first < PORTIONS; first += WINDOW) {
        const int next = (first + WINDOW) % PORTIONS;
        if (next == 0) /* after the last step, the loads stay in bounds by repeating it */
            cursor->addresses[0] += walk->by_vector.next_step -
                                    (is_last ? TURNS * TCMM_PLANE_VALUES * walk->k_bytes : 0);
#pragma unroll
        for (int portion = 0; portion < WINDOW; portion++) {
            uint32_t planes[PORTION][TCMM_F32_PLANES];
#pragma unroll
            for (int i = 0; i < PORTION; i++) {
                lift_and_split(window[portion][i], cursor->lifts[0], planes[i]);
                peaks = pair_larger_bf16(peaks, planes[i][0]);
            }
            store_portion(panel, kind, first, portion, planes);
            load_portion(walk, kind, cursor, next, portion, window);
        }
    }
    return __reduce_max_sync(~0U, max(peaks >> 7 & 0xff, peaks >> 23 & 0xff));
}

/* For whole vectors, which halves the instructions. It stops at a step that it cannot fill. */
TCMM_DEVICE void produce_boldly(const tcmm_wgmma_params *p, const unit_part *part, load_kind kind,
                                producer *self) {
    enum { BIAS = 127, LIFT = TCMM_F32_LIFT_EXPONENT };
    word_window window;
    word_cursor cursor = open_window(p, part, kind, true, self, window);
#pragma unroll 1
    do {
        const bool is_last = self->step + TURNS >= part->unit.steps;
        const uint32_t exponent =
            fill_stage_boldly(part->walk, kind, open_stage(p, self), is_last, &cursor, window);
        if (exponent >= BIAS + TCMM_F32_LIFT_LIMIT_EXPONENT + LIFT)
            return;
        close_stage(p, max(exponent, (uint32_t)LIFT) - LIFT, self);
    } while (self->step < part->unit.steps);
}

TCMM_DEVICE void produce_unit(const tcmm_wgmma_params *p, const unit_part *part, load_kind kind,
                              producer *self) {
    const work_unit unit = part->unit;
    const bool is_whole = part->rows.x + TILE_M <= part->rows.y &&
                          (unit.first_step + unit.steps) * TCMM_PLANE_VALUES <= p->product.k;
    if (kind >= VECTORS_ALONG_K && is_whole && self->step < unit.steps)
        produce_boldly(p, part, kind, self);
    if (self->step < unit.steps) {
        word_window window;
        word_cursor cursor = open_window(p, part, kind, false, self, window);
#pragma unroll 1
        do
            close_stage(p, fill_stage(part->walk, kind, open_stage(p, self), &cursor, window),
                        self);
        while (self->step < unit.steps);
    }
    self->step = TURNS > 1 ? self->step - unit.steps : 0;
}

/* `warp` counts from the first producer warp. */
TCMM_DEVICE void produce_planes(const tcmm_unpacked_params *unpacked, uint32_t warp) {
    const tcmm_wgmma_params *p = &unpacked->blas.ring;
    const uint32_t turn = TURNS > 1 ? warp / PRODUCER_WARPS : 0;
    producer self = {warp % PRODUCER_WARPS, turn, {turn, 0}};
    const tcmm_unpacked_walk *walk = &unpacked->walks[self.warp / 4];
    for (uint32_t index = blockIdx.x; index < p->units; index += gridDim.x) {
        const work_unit unit = unit_at(p, index);
        const corner tile = tile_corner(p, unit.tile);
        const int2 rows = self.warp < 4 ? make_int2(tile.row, (int)p->product.m)
                                        : make_int2(tile.col, (int)p->product.n);
        const char *item =
            item_start(&walk->operand.view, walk->operand.items, tile.item, sizeof(float));
        const unit_part part = {walk, item, rows, unit};
        const bool by_vector =
            walk->has_vectors && __all_sync(~0U, (uintptr_t)item % sizeof(float4) == 0);
        if (by_vector && walk->operand.runs_down)
            produce_unit(p, &part, VECTORS_DOWN, &self);
        else if (by_vector)
            produce_unit(p, &part, VECTORS_ALONG_K, &self);
        else if (walk->operand.runs_down)
            produce_unit(p, &part, VALUES_DOWN, &self);
        else
            produce_unit(p, &part, VALUES_ALONG_K, &self);
    }
}
