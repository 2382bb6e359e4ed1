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

/* The warps' slots for a box of a slice lie side by side, so that one store takes them all. */
TCMM_DEVICE uint32_t slot_of(const tcmm_wgmma_grouped_params *g, grouped_tile tile,
                             uint32_t last_stage, uint32_t warp, int slice, int box) {
    const tcmm_wgmma_params *p = &g->core;
    const uint32_t first = borrows_stage(g, tile, slice) ? stage_start(p, last_stage) + p->b.offset
                                                         : slots_start(p, 0);
    return first + first_token(warp, g->gate_layout ? slice : box) * TCMM_PANEL_BYTES;
}

/* Releases the stage for each consumer that borrowed it, in each sharing block. Orders those
 * consumers' accesses, and TMA's finished reads, before the next load into it. */
TCMM_DEVICE void return_stage(const tcmm_wgmma_params *p, grouped_tile tile, uint32_t stage) {
    const uint32_t consumer = lane_index() % CONSUMERS;
    const uint32_t rank = lane_index() / CONSUMERS;
    if (rank < sharing_blocks(p) && first_token(4 * consumer, 1) < tile.cols)
        cluster_mbarrier_arrive(cluster_address(empty_barrier(stage), rank));
}

/* The stores stop at the tile's last token. Returns once TMA has read the slots. */
TCMM_DEVICE void store_slice(const tcmm_wgmma_grouped_params *g, const grouped_maps *maps,
                             grouped_tile tile, uint32_t last_stage, int slice) {
    const tensor_map *map = &maps->of[TCMM_GROUPED_MAP_OF_D];
    const int col = tile.col + first_token(0, slice);
    const int item = g->core.product.out.d.batch_stride ? tile.item : 0;
#pragma unroll
    for (int box = 0; box < A_BOXES; box++) {
        const int row = tile.row + box * TCMM_WGMMA_ROWS;
        const uint32_t slots = slot_of(g, tile, last_stage, 0, slice, box);
        if (box >= stored_boxes(g) || !elect_one())
            continue;
        if (g->cut == TCMM_CUTS_COLS)
            tma_store_rank_4(map, clipped_at(row, col, tile.col + tile.cols), slots);
        else
            tma_store(map, row, col, item, slots, g->core.store_policy);
    }
    tma_commit_stores();
    wait_for_slots(0);
}

/* Stores the block's tile number `count` when the consumers have given back its entry. The
 * borrowing slice goes first, since the loads wait for its stage. */
TCMM_DEVICE void store_slots(const tcmm_wgmma_grouped_params *g, const grouped_maps *maps,
                             uint32_t count) {
    const tcmm_wgmma_params *p = &g->core;
    const grouped_tile tile = queue_read(count);
    /* Tiles past the groups come last, and all others have every step. Opaque, or it would be
     * worked out after the wait. */
    const uint32_t last_stage = opaque(((count % p->stages + 1) * p->steps - 1) % p->stages);
    grid_wait_for_previous();
    queue_wait_for_room(count + QUEUE_LENGTH);
    if (tile.cols > first_token(0, 1))
        store_slice(g, maps, tile, last_stage, 1);
    if (borrows_stage(g, tile, 1))
        return_stage(p, tile, last_stage);
    store_slice(g, maps, tile, last_stage, 0);
}

/* Orders TMA's reads of the tile before this one before the writes of this one. The scheduler
 * writes that tile's entry again only after them. */
TCMM_DEVICE void wait_until_stored(uint32_t taken) {
    queue_wait(taken + QUEUE_LENGTH - 1);
}
