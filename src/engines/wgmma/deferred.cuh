/* A consumer that hides a plain epilogue behind the next tile. It rounds the sums to 16 bits, which
 * halves their registers, and stores a box of them in each of that tile's first steps. No tile's k
 * is split, and TMA stores them all, clipping those at d's edges. */
#pragma once

#include "engines/wgmma/multiply.cuh"
#include "engines/wgmma/store_boxes.cuh"

enum {
    CAN_DEFER = IS_16_BIT && ACCS == 1 && TILE_N == TCMM_DEFERRED_WIDTH,
    BOX_PAIRS = SUMS / 2 / TCMM_DEFERRED_BOXES
};

typedef struct {
    uint32_t pairs[TCMM_DEFERRED_BOXES][BOX_PAIRS];
    corner strip; /* its row is past d's last if there is nothing to store */
} held_strip;

TCMM_DEVICE void store_held_box(const tcmm_wgmma_params *p, output_queue *queue,
                                const held_strip *held, int box) {
    const corner strip = held->strip;
    const int col = strip.col + box * 4 * BOX_PAIRS;
    if (strip.row > last_row(p))
        return;
    const uint32_t slot = take_slot(p, queue);
#pragma unroll
    for (int pair = 0; pair < BOX_PAIRS; pair += 4)
        stage_pairs(slot, pair / 2, &held->pairs[box][pair], p->store_transposed);
    send_slot(p, queue, slot, false, p->store_transposed ? strip.row : col,
              p->store_transposed ? col : strip.row, strip.item);
}

TCMM_DEVICE void multiply_and_store(const tcmm_wgmma_params *p, stage_zero zero, ring_position *at,
                                    int flags, output_queue *queue, const held_strip *held) {
    uint32_t previous = 0;
#pragma unroll
    for (int box = 0; box < TCMM_DEFERRED_BOXES; box++) {
        multiply_chained_step(p, zero, at, loop_kind{TILE_N, flags}, box == 0, &previous);
        store_held_box(p, queue, held, box);
    }
#pragma unroll 1
    for (uint32_t step = TCMM_DEFERRED_BOXES; step < p->steps; step++)
        multiply_chained_step(p, zero, at, loop_kind{TILE_N, flags}, false, &previous);
}

TCMM_DEVICE void consume_deferring(const tcmm_wgmma_params *p, const tensor_map *d_map,
                                   uint32_t warp) {
    output_queue queue = {d_map, warp, 0};
    ring_position at = {0, 0};
    held_strip held = {{}, {0, INT32_MAX, 0}};
    const stage_zero zero = stage_zero_of(p, warp);
    grid_wait_for_previous(); /* the previous kernel's accesses, before this warp's to d */
    for (uint32_t tile = blockIdx.x; tile < p->units; tile += gridDim.x) {
        sum_t sums[ACCS][SUMS] = {};
        wgmma_write_acc(WGMMA_FIRST_ACC, sums[0]);
        switch (p->loop_flags) {
        case 0: multiply_and_store(p, zero, &at, 0, &queue, &held); break;
        case 1: multiply_and_store(p, zero, &at, 1, &queue, &held); break;
        case 2: multiply_and_store(p, zero, &at, 2, &queue, &held); break;
        default: multiply_and_store(p, zero, &at, 3, &queue, &held); break;
        }
        held.strip = tile_corner(p, tile);
        held.strip.row += first_row_in_tile(warp);
        multiply_end(p, zero, at, sums);
#pragma unroll
        for (int pair = 0; pair < SUMS / 2; pair++)
            held.pairs[pair / BOX_PAIRS][pair % BOX_PAIRS] = encode_real_pair(
                sum_real(sums[0][2 * pair]), sum_real(sums[0][2 * pair + 1]), NARROW_TYPE);
    }
#pragma unroll
    for (int box = 0; box < TCMM_DEFERRED_BOXES; box++)
        store_held_box(p, &queue, &held, box);
    wait_for_slots(0); /* TMA's reads of the slots, before the block's memory is given up */
}
