/* How an upright kernel's tiles leave: consumers fill slots, and the scheduler stores them.
 *
 * Starting a TMA store blocks a warp until the stores before it have left the SM, which a consumer
 * has no time for. The scheduler waits for each tile's end anyway, to reuse its queue entry. */
#pragma once

#include "engines/wgmma/grouped/produce.cuh"

enum {
    SLICES = TILE_N / TCMM_WGMMA_ROWS / CONSUMERS, /* of a consumer */
    BOX_SUMS = TCMM_WGMMA_ROWS / 2,                /* of a thread */
    SLICE_SUMS = A_BOXES * BOX_SUMS
};

static_assert(A_BOXES == 2 && SLICES == 2, "the loops and the epilogue count on these");

/* The first of the warp's 16 tokens in a slice, within the tile. */
TCMM_DEVICE int first_token(uint32_t warp, int slice) {
    return slice * CONSUMERS * TCMM_WGMMA_ROWS + (int)warp * TCMM_WGMMA_WARP_ROWS;
}

/* The boxes that reach d: a gate leaves one. */
TCMM_DEVICE int stored_boxes(const tcmm_wgmma_grouped_params *g) {
    return g->gate_layout ? 1 : A_BOXES;
}

/* A warp has a slot for its 16 tokens of each such box in each slice. */
TCMM_DEVICE uint32_t slot_of(const tcmm_wgmma_grouped_params *g, uint32_t warp, int slice,
                             int box) {
    return slots_start(&g->core, warp) + (slice * stored_boxes(g) + box) * TCMM_WGMMA_SLOT_BYTES;
}

/* Called by the scheduler, once every consumer has given back the tile's entry. */
TCMM_DEVICE void store_slots(const tcmm_wgmma_grouped_params *g, const grouped_maps *maps,
                             grouped_tile tile) {
    const int item = g->core.product.out.d.batch_stride ? tile.item : 0;
    grid_wait_for_previous();
#pragma unroll 1
    for (int strip = 0; strip < tile.cols / TCMM_WGMMA_WARP_ROWS; strip++)
#pragma unroll
        for (int box = 0; box < A_BOXES; box++)
            if (box < stored_boxes(g) && elect_one())
                tma_store(&maps->of[TCMM_GROUPED_MAP_OF_D], tile.row + box * TCMM_WGMMA_ROWS,
                          tile.col + strip * TCMM_WGMMA_WARP_ROWS, item,
                          slot_of(g, strip % CONSUMER_WARPS, strip / CONSUMER_WARPS, box),
                          g->core.store_policy);
    tma_commit_stores();
    wait_for_slots(0);
}

/* Orders TMA's reads of the tile before this one before the writes of this one. The scheduler
 * writes that tile's entry again only after them. */
TCMM_DEVICE void wait_until_stored(uint32_t taken) {
    queue_wait(taken + QUEUE_LENGTH - 1);
}
