/* Stores strips by TMA, a slot at a time, for an aligned d of WIDE_TYPE or NARROW_TYPE. */
#pragma once

#include "device/element.cuh"
#include "engines/wgmma/strip.cuh"

typedef struct {
    const tensor_map *map; /* d's tensor map; its edge map follows it */
    uint32_t warp;
    uint32_t slots_sent;
} output_queue;

TCMM_DEVICE uint32_t take_slot(const tcmm_wgmma_params *p, output_queue *queue) {
    wait_for_slots(p->slots - 1);
    return slots_start(p, queue->warp) +
           (queue->slots_sent++ & (p->slots - 1)) * TCMM_WGMMA_SLOT_BYTES;
}

TCMM_DEVICE void send_slot(const tcmm_wgmma_params *p, const output_queue *queue, uint32_t slot,
                           bool at_edge, int x, int y, int item) {
    fence_shared_for_async();
    __syncwarp(); /* every lane's writes to the slot, before TMA reads it */
    if (elect_one())
        tma_store(queue->map + at_edge, x, y, item, slot, p->store_policy);
    tma_commit_stores();
}

/* Where a byte lies in a slot of rows `pitch` bytes long, under the swizzle of that size. */
TCMM_DEVICE uint32_t swizzled(int row, int byte, int pitch) {
    return row * pitch + (byte ^ row * pitch / 128 % (pitch / 16) << 4);
}

/* Writes two fragments of 16-bit pairs to the slot. */
TCMM_DEVICE void stage_pairs(uint32_t slot, int fragment, const uint32_t pairs[4],
                             bool transposed) {
    const int lane = lane_index();
    const int col = 8 * (fragment + lane / 16);
    if (transposed)
        shared_store_matrices_transposed(slot + swizzled(col + lane % 8, lane / 8 % 2 * 16, 32),
                                         pairs);
    else
        shared_store_matrices(slot + swizzled(lane % 16, 2 * col, 128), pairs);
}

TCMM_DEVICE void stage_narrow(uint32_t slot, const sum_t *sums, int fragments, bool transposed) {
#pragma unroll
    for (int fragment = 0; fragment < fragments; fragment += 2) {
        uint32_t matrices[4];
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const sum_t *pair = sums + 4 * fragment + 2 * i;
            matrices[i] = encode_real_pair(sum_real(pair[0]), sum_real(pair[1]), NARROW_TYPE);
        }
        stage_pairs(slot, fragment, matrices, transposed);
    }
}

TCMM_DEVICE void stage_wide(uint32_t slot, const sum_t *sums, int fragments, bool transposed) {
#pragma unroll
    for (int i = 0; i < 4 * fragments; i += 2) {
        if (transposed) {
            const uint32_t to = slot + i / 4 * 8 * 64 + swizzled(col_of(0), 4 * row_of(i), 64);
            shared_store_32(to, sum_bits(sums[i]));
            shared_store_32(to + 64, sum_bits(sums[i + 1]));
        } else {
            shared_store_64(slot + half_of(i) * 8 * 128 + swizzled(row_of(0), 4 * col_of(i), 128),
                            sum_bits(sums[i]), sum_bits(sums[i + 1]));
        }
    }
}

TCMM_DEVICE void store_strip_boxes(const tcmm_wgmma_params *p, output_queue *queue, corner strip,
                                   const sum_t *sums, int bytes, bool transposed) {
    const int box_fragments = TCMM_PANEL_BYTES / bytes / 8;
    const int cols = cols_inside(p, strip);
#pragma unroll
    for (int first = 0; first < FRAGMENTS; first += box_fragments) {
        if (8 * first >= cols)
            break;
        const int fragments = min(box_fragments, FRAGMENTS - first);
        const uint32_t slot = take_slot(p, queue);
        if (bytes == 2)
            stage_narrow(slot, sums + 4 * first, fragments, transposed);
        else
            stage_wide(slot, sums + 4 * first, fragments, transposed);
        const int col = strip.col + 8 * first;
        send_slot(p, queue, slot, is_past_width(p, first + box_fragments - 1),
                  transposed ? strip.row : col, transposed ? col : strip.row, strip.item);
    }
}

TCMM_DEVICE void store_boxes_as(const tcmm_wgmma_params *p, output_queue *queue, corner first,
                                uint32_t live, const sum_t sums[ACCS][SUMS], int bytes,
                                bool transposed) {
#pragma unroll
    for (int acc = 0; acc < ACCS; acc++)
        if (live >> acc & 1)
            store_strip_boxes(p, queue, strip_of(first, acc), sums[acc], bytes, transposed);
}

TCMM_DEVICE bool can_store_boxes(const tcmm_wgmma_params *p, corner first) {
    const int end = p->store_transposed ? strip_of(first, ACCS - 1).row + TCMM_WGMMA_WARP_ROWS
                                        : first.col + tile_width(p);
    return end <= p->store_limit;
}

TCMM_DEVICE void store_boxes(const tcmm_wgmma_params *p, output_queue *queue, corner first,
                             uint32_t live, const sum_t sums[ACCS][SUMS]) {
    const bool narrow = NARROW_TYPE != WIDE_TYPE && p->product.out.d.dtype == NARROW_TYPE;
    if (narrow && !p->store_transposed)
        store_boxes_as(p, queue, first, live, sums, 2, false);
    else if (narrow)
        store_boxes_as(p, queue, first, live, sums, 2, true);
    else if (!p->store_transposed)
        store_boxes_as(p, queue, first, live, sums, 4, false);
    else
        store_boxes_as(p, queue, first, live, sums, 4, true);
}
