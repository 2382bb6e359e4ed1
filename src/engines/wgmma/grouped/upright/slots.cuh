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

/* A warp's two slots hold its 16 tokens of two boxes. A wide tile with no gate has four, and slots
 * for all would leave the ring three stages, too few to hide memory's latency. So its second slice
 * borrows the stage of the tile's last step, where each warp overwrites the tokens that only it
 * reads. A tile past the groups has no stage, but its slices are the same zeros. */
TCMM_DEVICE bool borrows_stage(const tcmm_wgmma_grouped_params *g, grouped_tile tile, int slice) {
    return slice > 0 && !g->gate_layout && !tile.is_past_groups;
}

TCMM_DEVICE uint32_t slot_of(const tcmm_wgmma_grouped_params *g, grouped_tile tile,
                             uint32_t last_stage, uint32_t warp, int slice, int box) {
    const tcmm_wgmma_params *p = &g->core;
    if (borrows_stage(g, tile, slice))
        return stage_start(p, last_stage) + p->b.offset + first_token(warp, box) * TCMM_PANEL_BYTES;
    return slots_start(p, warp) + (g->gate_layout ? slice : box) * TCMM_WGMMA_SLOT_BYTES;
}

/* Releases the stage for each consumer that borrowed it, in each sharing block. Orders those
 * consumers' accesses, and TMA's finished reads, before the next load into it. */
TCMM_DEVICE void return_stage(const tcmm_wgmma_params *p, grouped_tile tile, uint32_t stage) {
    const uint32_t consumer = lane_index() % CONSUMERS;
    const uint32_t rank = lane_index() / CONSUMERS;
    if (rank < sharing_blocks(p) && first_token(4 * consumer, 1) < tile.cols)
        cluster_mbarrier_arrive(cluster_address(empty_barrier(stage), rank));
}

/* Called by the scheduler, once every consumer has given back the entry of the block's tile number
 * `count`. The borrowing slice goes first, since the loads wait for its stage. */
TCMM_DEVICE void store_slots(const tcmm_wgmma_grouped_params *g, const grouped_maps *maps,
                             uint32_t count) {
    const tcmm_wgmma_params *p = &g->core;
    const grouped_tile tile = queue_read(count);
    const int item = p->product.out.d.batch_stride ? tile.item : 0;
    /* Tiles past the groups come last, and all others have every step. */
    const uint32_t last_stage = ((count % p->stages + 1) * p->steps - 1) % p->stages;
    grid_wait_for_previous();
#pragma unroll 1
    for (int slice = tile.cols > first_token(0, 1); slice >= 0; slice--) {
        const int strips = (tile.cols - first_token(0, slice)) / TCMM_WGMMA_WARP_ROWS;
#pragma unroll 1
        for (int warp = 0; warp < min(strips, (int)CONSUMER_WARPS); warp++)
#pragma unroll
            for (int box = 0; box < A_BOXES; box++)
                if (box < stored_boxes(g) && elect_one())
                    tma_store(&maps->of[TCMM_GROUPED_MAP_OF_D], tile.row + box * TCMM_WGMMA_ROWS,
                              tile.col + first_token(warp, slice), item,
                              slot_of(g, tile, last_stage, warp, slice, box), p->store_policy);
        tma_commit_stores();
        wait_for_slots(0);
        if (borrows_stage(g, tile, slice))
            return_stage(p, tile, last_stage);
    }
}

/* Orders TMA's reads of the tile before this one before the writes of this one. The scheduler
 * writes that tile's entry again only after them. */
TCMM_DEVICE void wait_until_stored(uint32_t taken) {
    queue_wait(taken + QUEUE_LENGTH - 1);
}
