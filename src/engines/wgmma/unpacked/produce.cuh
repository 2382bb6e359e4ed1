/* The producers: one warpgroup loads the floats of a, another those of b, and each stores planes.
 */
#pragma once

#include "engines/wgmma/unpacked/portions.cuh"

enum { TURNS = TCMM_UNPACKED_TURNS(TILE_M), PRODUCER_WARPS = 8 /* of one stage */ };

/* For each stage and producer warp, the exponent field of the largest finite value. */
TCMM_DEVICE uint32_t stage_peaks(uint32_t stage) {
    return full_barrier(TCMM_WGMMA_MAX_STAGES) + stage * PRODUCER_WARPS * sizeof(uint32_t);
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
            bf16_planes(__fmul_rn(words[i].x, lifts[i % 2]), __fmul_rn(words[i].y, lifts[i % 2]),
                        planes[i]);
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
 */
TCMM_DEVICE void fill_stage(const tcmm_unpacked_walk *walk, load_kind kind, uint32_t panel,
                            uint32_t peak_slot, word_cursor *cursor, word_window window) {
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
    const uint32_t exponent = __reduce_max_sync(~0U, __float_as_uint(peak) >> 23);
    if (lane_index() == 0)
        shared_store_32(peak_slot, exponent);
}

/* Where a warpgroup is in the block's steps. `warp` is its place among those of a stage. */
typedef struct {
    uint32_t warp;
    uint32_t step; /* its next, within the unit in hand */
    ring_position at;
} producer;

TCMM_DEVICE void produce_unit(const tcmm_unpacked_params *unpacked, load_kind kind, work_unit unit,
                              int first_row, const char *item, producer *self) {
    const tcmm_wgmma_params *p = &unpacked->blas.ring;
    const bool is_a = self->warp < 4;
    const tcmm_unpacked_walk *walk = &unpacked->walks[!is_a];
    const int2 rows = make_int2(first_row, (int)(is_a ? p->product.m : p->product.n));
    const int2 k =
        make_int2((int)(unit.first_step + self->step) * TCMM_PLANE_VALUES,
                  min((int)p->product.k, (int)(unit.first_step + unit.steps) * TCMM_PLANE_VALUES));
    word_cursor cursor = cursor_at(&walk->operand, kind, item, rows, k);
    word_window window;
#pragma unroll
    for (int portion = 0; portion < WINDOW; portion++)
        load_portion(walk, kind, &cursor, 0, portion, window);
#pragma unroll 1
    for (; self->step < unit.steps; self->step += TURNS) {
        const uint32_t stage = self->at.stage;
        wait_until_empty(full_barrier(0), self->at);
        fill_stage(walk, kind, stage_start(p, stage) + (is_a ? 0 : p->b.offset),
                   stage_peaks(stage) + self->warp * sizeof(uint32_t), &cursor, window);
        fence_shared_for_async();
        mbarrier_arrive(full_barrier(stage)); /* this thread's stores, before wgmma reads them */
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++)
            ring_advance(p, &self->at);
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
        const int row = self.warp < 4 ? tile.row : tile.col;
        const char *item =
            item_start(&walk->operand.view, walk->operand.items, tile.item, sizeof(float));
        const bool by_vector =
            walk->has_vectors && __all_sync(~0U, (uintptr_t)item % sizeof(float4) == 0);
        if (by_vector && walk->operand.runs_down)
            produce_unit(unpacked, VECTORS_DOWN, unit, row, item, &self);
        else if (by_vector)
            produce_unit(unpacked, VECTORS_ALONG_K, unit, row, item, &self);
        else if (walk->operand.runs_down)
            produce_unit(unpacked, VALUES_DOWN, unit, row, item, &self);
        else
            produce_unit(unpacked, VALUES_ALONG_K, unit, row, item, &self);
    }
}
