/* From registers to d, through shared memory. Each warp fills its own slots of 16 rows x 128 bytes
 * and sends them off by itself, so the epilogue needs no barrier between warps. */
#pragma once

#include "kernels/element.cuh"
#include "kernels/ptx/shared.cuh"
#include "kernels/ptx/tma.cuh"
#include "kernels/wgmma/ring.cuh"

typedef struct {
    const tensor_map *map;
    uint32_t warp;
    uint32_t slots_sent;
} output_queue;

/* The 128-byte swizzle. */
TCMM_DEVICE uint32_t slot_offset(int row, int byte) {
    return row * TCMM_PANEL_BYTES + (byte ^ row % 8 << 4);
}

TCMM_DEVICE uint32_t current_slot(const tcmm_wgmma_params *p, const output_queue *queue) {
    return slots_start(p, queue->warp) +
           (queue->slots_sent & (p->slots - 1)) * TCMM_WGMMA_SLOT_BYTES;
}

/* Waits until no more than `pending` slots are still being read. */
TCMM_DEVICE void wait_for_slots(uint32_t pending) {
    tma_wait_stores_read(pending);
    __syncwarp(); /* those reads, and other lanes' own, before any lane's new writes */
}

/* Stores what TMA cannot: rows of d at any alignment, a lane to each element. */
TCMM_DEVICE void copy_slot(const tcmm_wgmma_params *p, uint32_t slot, corner box, int cols,
                           int bytes) {
    const tcmm_view *d = &p->product.out.d;
    const int rows = (int)p->product.m - box.row;
#pragma unroll 1
    for (int col = lane_index(); col < cols; col += 32) {
        char *to = (char *)d->data +
                   (box.item * d->batch_stride + box.row * d->row_stride + box.col + col) * bytes;
#pragma unroll 1
        for (int first = 0; first < TCMM_WGMMA_WARP_ROWS; first += 8) {
            uint32_t bits[8];
#pragma unroll
            for (int row = 0; row < 8; row++)
                bits[row] = shared_load(
                    slot + first * TCMM_PANEL_BYTES + slot_offset(row, col * bytes), bytes);
#pragma unroll
            for (int row = 0; row < 8; row++, to += d->row_stride * bytes)
                if (first + row < rows)
                    store_bits(to, 0, bytes, bits[row]);
        }
    }
}

/* Both ways of sending a slot commit a group, so that wait_for_slots can count slots by groups. */
TCMM_DEVICE void send_by_tma(const tcmm_wgmma_params *p, output_queue *queue, corner box) {
    fence_shared_for_async();
    __syncwarp(); /* every lane's writes to the slot, before TMA reads it */
    if (elect_one())
        tma_store(queue->map, box.col, box.row, box.item, current_slot(p, queue), p->store_policy);
    tma_commit_stores();
    queue->slots_sent++;
}

TCMM_DEVICE void send_by_copy(const tcmm_wgmma_params *p, output_queue *queue, corner box, int cols,
                              int bytes) {
    __syncwarp(); /* every lane's writes to the slot, before other lanes read it */
    if (bytes == 2)
        copy_slot(p, current_slot(p, queue), box, cols, 2);
    else if (bytes == 4)
        copy_slot(p, current_slot(p, queue), box, cols, 4);
    else
        copy_slot(p, current_slot(p, queue), box, cols, 1);
    __syncwarp();
    tma_commit_stores();
    queue->slots_sent++;
}

/* Two adjacent elements in a narrow type, given as the bits of floats. */
TCMM_DEVICE uint32_t encode_pair(uint32_t first, uint32_t second, int dtype) {
    const float low = __uint_as_float(first);
    const float high = __uint_as_float(second);
    switch (dtype) {
    case TCMM_F16: return f32_to_f16x2(low, high);
    case TCMM_BF16: return f32_to_bf16x2(low, high);
    default: return encode_real(low, dtype) | encode_real(high, dtype) << 8;
    }
}

/* Writes `groups` groups of finished values into the slot, from byte `first` of each row on. */
TCMM_DEVICE void stage_groups(uint32_t slot, int first, const uint32_t *values, int groups,
                              int dtype) {
    const int bytes = element_bytes(dtype);
    const int lane = lane_index();
    if (bytes == 2 && groups % 2 == 0) {
#pragma unroll
        for (int group = 0; group < groups; group += 2) {
            uint32_t matrices[4];
#pragma unroll
            for (int i = 0; i < 4; i++)
                matrices[i] =
                    encode_pair(values[4 * group + 2 * i], values[4 * group + 2 * i + 1], dtype);
            shared_store_matrices(slot + slot_offset(lane % 16, first + (group + lane / 16) * 16),
                                  matrices);
        }
        return;
    }
#pragma unroll
    for (int pair = 0; pair < 2 * groups; pair++) {
        const int col = pair / 2 * 8 + lane % 4 * 2;
        const uint32_t to =
            slot + pair % 2 * 8 * TCMM_PANEL_BYTES + slot_offset(lane / 4, first + col * bytes);
        if (bytes == 4)
            shared_store_64(to, values[2 * pair], values[2 * pair + 1]);
        else if (bytes == 2)
            shared_store_32(to, encode_pair(values[2 * pair], values[2 * pair + 1], dtype));
        else
            shared_store_16(to, encode_pair(values[2 * pair], values[2 * pair + 1], dtype));
    }
}
