/* Adding up the sums of a cluster that splits k.
 *
 * The tile's pairs of columns are dealt to the blocks. Each block sends every pair to its owner's
 * inbox, which lies last in shared memory, and then finishes its own as a narrow tile. */
#pragma once

#include "engines/wgmma/grouped/queue.cuh"

/* An inbox has, for each block and each pair, a thread's four sums for every two rows. */
enum { PAIR_BYTES = TILE_M * 2 * 4, OWN_FRAGMENTS = (FRAGMENTS + 1) / 2 };

TCMM_DEVICE uint32_t inbox_barrier(void) {
    return shared_start() + QUEUE_END;
}

/* The swizzle spreads the four pairs of a fragment over the banks. */
TCMM_DEVICE uint32_t inbox_address(const tcmm_wgmma_params *p, uint32_t warp, uint32_t first_pair,
                                   uint32_t pair) {
    return slots_start(p, CONSUMER_WARPS) + CONSUMERS * 2 * CHUNK_BYTES +
           (first_pair + pair) * PAIR_BYTES +
           (warp * ACCS * 8 + (lane_index() / 4 ^ pair % 4 * 2)) * 16;
}

TCMM_DEVICE void send_sums(const tcmm_wgmma_params *p, uint32_t warp, uint32_t pairs, uint32_t each,
                           const sum_t sums[ACCS][SUMS]) {
    const uint32_t reciprocal =
        (uint32_t)__fdividef(65536, (float)each) + 2; /* exact for so few pairs */
#pragma unroll
    for (int fragment = 0; fragment < FRAGMENTS; fragment++) {
        if (4 * fragment >= pairs)
            break;
        const uint32_t pair = 4 * fragment + opaque(threadIdx.x) % 4;
        const uint32_t owner = pair * reciprocal >> 16;
        const uint32_t to = inbox_address(p, warp, cluster_rank() * each, pair - owner * each);
#pragma unroll
        for (int acc = 0; acc < ACCS && pair < pairs; acc++) {
            const sum_t *four = &sums[acc][4 * fragment];
            cluster_send_128(cluster_address(to, owner) + acc * 8 * 16,
                             make_uint4(sum_bits(four[0]), sum_bits(four[1]), sum_bits(four[2]),
                                        sum_bits(four[3])),
                             cluster_address(inbox_barrier(), owner));
        }
    }
}

/* In order of k. Lanes past the block's own pairs repeat the last, which is not stored. */
TCMM_DEVICE void add_up_inbox(const tcmm_wgmma_params *p, uint32_t warp, uint32_t own,
                              uint32_t each, sum_t sums[ACCS][SUMS]) {
#pragma unroll
    for (int i = 0; i < ACCS * SUMS; i++)
        sums[i / SUMS][i % SUMS] = 0;
#pragma unroll
    for (int fragment = 0; fragment < OWN_FRAGMENTS; fragment++) {
        if (4 * fragment >= own)
            break;
        uint32_t from =
            inbox_address(p, warp, 0, min(4 * fragment + opaque(threadIdx.x) % 4, own - 1));
#pragma unroll(TILE_N <= 64 ? 4 : 1)
        for (uint32_t rank = 0; rank < p->cluster_k; rank++, from += each * PAIR_BYTES) {
#pragma unroll
            for (int acc = 0; acc < ACCS; acc++) {
                const uint4 bits = shared_load_128(from + acc * 8 * 16);
                sum_t *four = &sums[acc][4 * fragment];
                four[0] += sum_from_bits(bits.x);
                four[1] += sum_from_bits(bits.y);
                four[2] += sum_from_bits(bits.z);
                four[3] += sum_from_bits(bits.w);
            }
        }
    }
}

/* Returns the part of the tile that this block owns, with its sums. It may have no columns. */
TCMM_DEVICE grouped_tile exchange_sums(const tcmm_wgmma_grouped_params *g, uint32_t warp,
                                       grouped_tile tile, sum_t sums[ACCS][SUMS]) {
    const tcmm_wgmma_params *p = &g->core;
    const uint32_t pairs = (tile.cols + 1) / 2;
    const uint32_t each = tcmm_quotient(pairs + p->cluster_k - 1, g->cluster_k);
    const int first = (int)(2 * each * cluster_rank());
    tile.col += first;
    tile.cols = min(tile.cols - first, (int)(2 * each));
    cluster_wait(); /* every block's set-up of its barrier, before these sends */
    send_sums(p, warp, pairs, each, sums);
    if (tile.cols <= 0)
        return tile;
    const uint32_t own = (tile.cols + 1) / 2;
    if (threadIdx.x == 0)
        mbarrier_arrive_expecting(inbox_barrier(), p->cluster_k * own * PAIR_BYTES);
    mbarrier_wait(inbox_barrier(), 0); /* all sends to this block, before it reads them or exits */
    add_up_inbox(p, warp, own, each, sums);
    return tile;
}
