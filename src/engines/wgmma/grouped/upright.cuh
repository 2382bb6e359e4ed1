/* The consumers of an upright kernel, for block-scaled FP8 with many tokens.
 *
 * With tokens along an accumulator's columns, each thread reads a scale for every four sums, and
 * shared memory cannot spare that. Here the stages are the same, but wgmma takes them the other way
 * round: an accumulator is 64 tokens by the tile's two boxes of weights, and has two scales of
 * each. The consumers take these slices of tokens in turn. The epilogue has only alpha, biases and
 * a gate, and d has 16 bits. */
#pragma once

#include "engines/wgmma/grouped/finish.cuh"
#include "engines/wgmma/grouped/multiply_scaled.cuh"

enum {
    SLICES = TILE_N / TCMM_WGMMA_ROWS / CONSUMERS, /* of a consumer */
    BOX_SUMS = TCMM_WGMMA_ROWS / 2,                /* of a thread */
    SLICE_SUMS = A_BOXES * BOX_SUMS
};

static_assert(A_BOXES == 2 && SLICES * A_BOXES == TCMM_UPRIGHT_SLOTS,
              "a slot for each box of each slice");

/* The first of the warp's 16 tokens in a slice, within the tile. */
TCMM_DEVICE int first_token(uint32_t warp, int slice) {
    return slice * CONSUMERS * TCMM_WGMMA_ROWS + (int)warp * TCMM_WGMMA_WARP_ROWS;
}

/* The scales of a thread's sums in a step. */
typedef struct {
    float boxes[A_BOXES], tokens[SLICES][2];
} slice_scales;

/* What a consumer keeps from tile to tile. */
typedef struct {
    ring_position at;
    uint32_t steps; /* so far */
} upright_position;

/* Waits for the step, and starts to read its scales. */
TCMM_DEVICE void open_step(const tcmm_wgmma_params *p, stage_zero zero, uint32_t ring,
                           int own_token, upright_position position, int slices, bool by_vectors,
                           slice_scales *scales) {
    const uint32_t stage = ring + position.at.stage * p->stage_bytes;
    const uint32_t buffers = slots_start(p, CONSUMER_WARPS) - ring_start() + ring;
    const uint32_t tokens =
        by_vectors ? buffered_scale(buffers, position.steps) : stage + SCALES_OF_B;
    wait_until_full(zero, position.at);
    const uint2 of_boxes = shared_load_64(stage + SCALES_OF_A);
    scales->boxes[0] = __uint_as_float(of_boxes.x);
    scales->boxes[1] = __uint_as_float(of_boxes.y);
#pragma unroll
    for (int i = 0; i < 2 * slices; i++) {
        const int token = own_token + first_token(0, i / 2) + i % 2 * 8;
        scales->tokens[i / 2][i % 2] = __uint_as_float(
            shared_load(tokens + token * (by_vectors ? SCALE_VECTOR_BYTES : sizeof(float)), 4));
    }
}

TCMM_DEVICE void add_slice(const slice_scales *scales, int slice, float sums[SLICE_SUMS]) {
    float step[SUMS];
    read_step(TILE_M, step);
#pragma unroll
    for (int i = 0; i < SLICE_SUMS; i++)
        sums[i] =
            fmaf(step[i], __fmul_rn(scales->boxes[i / BOX_SUMS], scales->tokens[slice][half_of(i)]),
                 sums[i]);
}

/* A consumer's own chain of wgmmas and additions sets the pace, so all else is done while a wgmma
 * runs. The first slice is multiplied even if it has no tokens, since that keeps the warps in step.
 */
TCMM_DEVICE void multiply_slices(const tcmm_wgmma_params *p, uint32_t warp,
                                 upright_position *position, uint32_t steps, int slices,
                                 bool by_vectors, float sums[SLICES][SLICE_SUMS]) {
    stage_zero zero = read_stage_zero_of(p, warp);
    /* The shuffles keep the compiler from working these out again in the loop. */
    const uint32_t ring = uniform(ring_start());
    zero.a = uniform(wgmma_descriptor(ring));
    zero.b = uniform(zero.b + warp / 4 * ACC_ADVANCE);
    const int own_token = first_token(warp, 0) + row_of(0);
    if (steps == 0)
        return;
    slice_scales next;
    open_step(p, zero, ring, own_token, *position, slices, by_vectors, &next);
#pragma unroll 1
    do {
        const uint32_t stage = position->at.stage;
        const uint32_t advance = stage * (p->stage_bytes >> 4);
        const slice_scales scales = next;
#pragma unroll
        for (int slice = 0; slice < slices; slice++) {
            wgmma_fence();
            multiply_planes(p, loop_kind{TILE_M, 0},
                            zero.b + advance + slice * CONSUMERS * ACC_ADVANCE, zero.a + advance);
            wgmma_commit();
            if (slice == slices - 1) {
                ring_advance(p, &position->at);
                position->steps++;
                if (--steps > 0)
                    open_step(p, zero, ring, own_token, *position, slices, by_vectors, &next);
            }
            wgmma_wait_all();
            if (slice == slices - 1)
                release_read_stage(zero, stage);
            add_slice(&scales, slice, sums[slice]);
        }
    } while (steps > 0);
}

TCMM_DEVICE void multiply_upright(const tcmm_wgmma_grouped_params *g, uint32_t warp,
                                  upright_position *position, grouped_tile tile,
                                  float sums[SLICES][SLICE_SUMS]) {
    const bool has_all = first_token(warp & ~3U, 1) < tile.cols;
    if (has_all && g->has_scale_vectors)
        multiply_slices(&g->core, warp, position, steps_of(tile), SLICES, true, sums);
    else if (has_all)
        multiply_slices(&g->core, warp, position, steps_of(tile), SLICES, false, sums);
    else if (g->has_scale_vectors)
        multiply_slices(&g->core, warp, position, steps_of(tile), 1, true, sums);
    else
        multiply_slices(&g->core, warp, position, steps_of(tile), 1, false, sums);
}

/* Lanes load a box's biases side by side, and shuffle them to where they are needed. */
TCMM_DEVICE void preactivate_box(const tcmm_wgmma_grouped_params *g, grouped_tile tile, int box,
                                 float alpha, float sums[BOX_SUMS]) {
    const tcmm_view *bias = &g->of_acc[box].bias;
    float biases[2];
#pragma unroll
    for (int i = 0; i < 2; i++) {
        const int row = row_in_box(g, tile, box, 32 * i + lane_index());
        biases[i] = bias->data && row >= 0 ? view_real(bias, tile.item, row, 0) : -0.0F;
    }
#pragma unroll
    for (int i = 0; i < BOX_SUMS; i++)
        sums[i] = __fadd_rn(alpha == 0 ? 0 : __fmul_rn(sums[i], alpha),
                            __shfl_sync(~0U, biases[i / 16], col_of(i) % 32));
}

/* Leaves the result in the first box. */
TCMM_DEVICE void gate_slice(tcmm_gate_constants constants, int activation, float sums[SLICE_SUMS]) {
#pragma unroll
    for (int i = 0; i < BOX_SUMS; i++)
        sums[i] = apply_gate(constants, activation, sums[i], sums[BOX_SUMS + i]);
}

/* Stores the warp's 16 tokens of a box through `slot`: by TMA, unless the group ends among them. */
TCMM_DEVICE void store_box(const tcmm_wgmma_grouped_params *g, const grouped_maps *maps,
                           grouped_tile tile, int row, int token, uint32_t slot,
                           const float sums[BOX_SUMS]) {
    const tcmm_view *d = &g->core.product.out.d;
    const int lane = (int)(opaque(threadIdx.x) % 32);
#pragma unroll
    for (int i = 0; i < BOX_SUMS; i += 8) {
        uint32_t matrices[4];
#pragma unroll
        for (int j = 0; j < 4; j++)
            matrices[j] = encode_real_pair(sums[i + 2 * j], sums[i + 2 * j + 1], d->dtype);
        shared_store_matrices(slot + buffer_offset(2 * i + lane / 16 * 8, lane % 16, 2), matrices);
    }
    fence_shared_for_async();
    __syncwarp(); /* every lane's writes, before TMA or another lane reads them */
    if (token + TCMM_WGMMA_WARP_ROWS <= tile.cols) {
        if (lane == 0)
            tma_store(&maps->of[TCMM_GROUPED_MAP_OF_D], row, tile.col + token,
                      d->batch_stride ? tile.item : 0, slot, g->core.store_policy);
        return;
    }
#pragma unroll 1
    for (int first = 0; token + first < tile.cols; first += 4) {
        const int own_row = lane % 8 * 8;
        const int own_token = first + lane / 8;
        global_store_128_if((row + own_row <= last_row(&g->core)) & (token + own_token < tile.cols),
                            (uint16_t *)d->data + view_offset(d, tile.item, row + own_row,
                                                              tile.col + token + own_token),
                            shared_load_128(slot + buffer_offset(own_row, own_token, 2)));
    }
}

TCMM_DEVICE void finish_slice(const tcmm_wgmma_grouped_params *g, const grouped_maps *maps,
                              uint32_t warp, grouped_tile tile, int slice, float sums[SLICE_SUMS]) {
    const tcmm_wgmma_params *p = &g->core;
    const int activation = p->product.out.activation;
    if (first_token(warp, slice) >= tile.cols)
        return;
#pragma unroll
    for (int box = 0; box < A_BOXES; box++)
        if (!p->plain && !tile.is_past_groups)
            preactivate_box(g, tile, box, load_scalars(&p->product.out).alpha.real,
                            sums + box * BOX_SUMS);
    if (g->gate_layout && !tile.is_past_groups && activation == TCMM_SILU)
        gate_slice(g->gate, TCMM_SILU, sums);
    else if (g->gate_layout && !tile.is_past_groups)
        gate_slice(g->gate, TCMM_GELU_TANH, sums);
#pragma unroll
    for (int box = 0; box < A_BOXES; box++) {
        const int row = row_in_box(g, tile, box, 0);
        if (row < 0 || (box > 0 && g->gate_layout))
            continue;
        if (p->slots == 1) {
            tma_commit_stores();
            wait_for_slots(0);
        }
        const uint32_t slot = (slice * A_BOXES + box) & (p->slots - 1);
        store_box(g, maps, tile, row, first_token(warp, slice),
                  slots_start(p, warp) + slot * TCMM_WGMMA_SLOT_BYTES, sums + box * BOX_SUMS);
    }
}

TCMM_DEVICE void consume_upright(const tcmm_wgmma_grouped_params *g, const grouped_maps *maps,
                                 uint32_t warp) {
    upright_position position = {};
    for (uint32_t taken = 0;; queue_pop(&taken)) {
        const grouped_tile tile = queue_front(taken);
        if (tile.cols == 0)
            break;
        float sums[SLICES][SLICE_SUMS] = {};
        multiply_upright(g, warp, &position, tile, sums);
        wait_for_slots(0);
#pragma unroll
        for (int slice = 0; slice < SLICES; slice++) /* with the tile read again, as in consume */
            finish_slice(g, maps, warp, queue_front(taken), slice, sums[slice]);
        tma_commit_stores();
    }
    finish_stores();
}
