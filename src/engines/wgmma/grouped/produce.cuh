/* The warps that fill the ring asynchronously: one for a, by TMA, and one or two for b, by TMA or,
 * if its rows are gathered, by cp.async. */
#pragma once

#include "engines/wgmma/grouped/queue.cuh"

typedef struct {
    tensor_map of[TCMM_GROUPED_MAPS];
} grouped_maps;

enum {
    A_BOXES = TILE_M / TCMM_WGMMA_ROWS,
    LANE_COLS = (TILE_N + 31) / 32,
    CAN_GATE = ACCS == 2,
    CAN_ALTERNATE = CAN_GATE && IS_16_BIT && OPERANDS == TCMM_OPERANDS_PLAIN
};

/* Where the box at (x, y) lies in a map that clips y at `end`.
 *
 * A group can end anywhere, but a map's extents are fixed. So y has three axes. The first has CLIP
 * elements, and the group is placed against its end, where TMA clips. The second, with the same
 * stride, moves that end to the group's. CLIP strides of the third take back the first's length,
 * since they add up to 2^64 less that. */
TCMM_DEVICE int4 clipped_at(int x, int y, int end) {
    return make_int4(x, TCMM_GROUPED_CLIP - (end - y), end, TCMM_GROUPED_CLIP);
}

/* Loads the box at (row, k), for every block in `ranks` if that is not 0. Where groups split k,
 * what lies past the group's end arrives as zeros. */
TCMM_DEVICE void load_box(const tcmm_wgmma_operand *operand, const tensor_map *map, uint32_t to,
                          int row, int k, int z, int end_k, uint32_t barrier, uint32_t ranks,
                          uint64_t policy) {
    const int x = operand->mn_major ? row : k;
    const int y = operand->mn_major ? k : row;
    if (SPLITS_K)
        tma_load_rank_4(to, map, clipped_at(row, k, end_k), barrier, ranks);
    else if (ranks)
        tma_load_multicast(to, map, x, y, z, barrier, policy, ranks);
    else
        tma_load(to, map, x, y, z, barrier, policy);
}

/* As tcmm_weight_record, in 32 bits. */
TCMM_DEVICE const uint8_t *record_at(const tcmm_wgmma_grouped_params *g,
                                     const tcmm_packed_weight *weight, int item, uint32_t row,
                                     uint32_t k) {
    const uint32_t record = row / TCMM_RECORD_ROWS * g->core.steps + k / STEP_K;
    return weight->data + item * weight->item_bytes + (uint64_t)record * g->record_bytes;
}

/* With a gate apart, boxes of the gate and of up take turns. Boxes outside a are left out. For
 * 4-bit weights, a box is a record. With `only_to_l2`, a constant, no stage is touched. */
TCMM_DEVICE void load_step_of_a(const tcmm_wgmma_grouped_params *g, const grouped_maps *maps,
                                grouped_tile tile, int k, uint32_t stage, bool only_to_l2) {
    const tcmm_wgmma_params *p = &g->core;
    const int apart = g->gate_layout == TCMM_GATE_APART;
    const int alternates = CAN_ALTERNATE && g->gate_layout > TCMM_GATE_APART;
    const uint64_t policy = tile.has_own_a ? g->policy_for_own_a : p->a.l2_policy;
    const int first = tile.row << alternates;
    const int inside = max((int)p->product.m - tile.row, 0) << alternates;
    const int boxes = min((inside + TCMM_WGMMA_ROWS - 1) / TCMM_WGMMA_ROWS << apart, (int)A_BOXES);
    const uint32_t box_bytes =
        OPERANDS == TCMM_OPERANDS_W4 ? g->record_bytes : TCMM_WGMMA_BOX_BYTES;
    const uint32_t barrier = full_barrier(stage);
    if (!elect_one())
        return;
    if (!only_to_l2)
        mbarrier_arrive_expecting(barrier, boxes * box_bytes);
#pragma unroll
    for (int box = 0; box < A_BOXES; box++) {
        if (box >= boxes)
            break;
        const tcmm_grouped_rows *rows = &g->of_acc[box % 2];
        const uint32_t to = stage_start(p, stage) + box * box_bytes;
        const int row = first + (box >> apart) * TCMM_WGMMA_ROWS;
        // NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): 4-bit weights read it
        const uint8_t *record = record_at(g, &rows->quantisation.weight, tile.item, row, k);
        const tensor_map *map = &maps->of[box % 2 == 0 && apart ? TCMM_GROUPED_MAP_OF_GATE : 0];
        const int item = tile.item * (int)rows->batched;
        if (OPERANDS == TCMM_OPERANDS_W4 && only_to_l2)
            tma_prefetch_bytes(record, box_bytes, policy);
        else if (OPERANDS == TCMM_OPERANDS_W4)
            tma_load_bytes(to, record, box_bytes, barrier, policy);
        else if (only_to_l2)
            tma_prefetch(map, p->a.mn_major ? row : k, p->a.mn_major ? k : row, item, policy);
        else
            load_box(&p->a, map, to, row, k, item, tile.end_k, barrier, 0, policy);
    }
}

/* Keeps memory busy while the previous kernel ends. It needs no promise about a. */
TCMM_DEVICE void prefetch_a(const tcmm_wgmma_grouped_params *g, const grouped_maps *maps,
                            grouped_tile tile) {
    const int end = min(tile.end_k, tile.first_k + (int)g->prefetched_steps * STEP_K);
#pragma unroll 1
    for (int k = tile.first_k; k < end; k += STEP_K)
        load_step_of_a(g, maps, tile, k, 0, true);
}

TCMM_DEVICE void load_a(const tcmm_wgmma_grouped_params *g, const grouped_maps *maps,
                        grouped_tile tile, ring_position *at) {
#pragma unroll 1
    for (int k = tile.first_k; k < tile.end_k; k += STEP_K, ring_advance(&g->core, at)) {
        wait_until_empty(full_barrier(0), *at);
        load_step_of_a(g, maps, tile, k, at->stage, false);
    }
}

/* The blocks of a cluster take turns to load a step for both. The last box may reach into the next
 * group, whose columns are not stored. */
TCMM_DEVICE void load_b(const tcmm_wgmma_grouped_params *g, const grouped_maps *maps,
                        grouped_tile tile, ring_position *at) {
    const tcmm_wgmma_params *p = &g->core;
    const int narrow = SPLITS_K ? TCMM_WGMMA_ROWS : (int)g->narrow_box;
    const int wide = UPRIGHT ? (int)g->wide_box : TCMM_WGMMA_ROWS;
    const int rows = (tile.cols + narrow - 1) & -narrow;
    const uint32_t turn_mask = sharing_blocks(p) - 1;
    uint32_t turn = cluster_rank();
#pragma unroll 1
    for (int k = tile.first_k; k < tile.end_k; k += STEP_K, turn++, ring_advance(p, at)) {
        const uint32_t barrier = full_barrier(at->stage);
        wait_until_empty(full_barrier(0), *at);
        if (elect_one())
            mbarrier_arrive_expecting(barrier, B_PANELS * rows * TCMM_PANEL_BYTES);
        if (turn & turn_mask)
            continue;
#pragma unroll 1
        for (int row = 0; row < rows;) {
            const bool is_wide = rows - row >= wide;
            const uint32_t to = stage_start(p, at->stage) + p->b.offset + row * TCMM_PANEL_BYTES;
#pragma unroll
            for (int panel = 0; panel < B_PANELS; panel++)
                if (elect_one())
                    load_box(
                        &p->b,
                        &maps->of[is_wide ? TCMM_GROUPED_MAP_OF_B : TCMM_GROUPED_MAP_OF_NARROW_B],
                        to + panel * p->b.panel_bytes, tile.col + row, k + panel * PANEL_ELEMENTS,
                        tile.item * (int)p->b.batched, tile.end_k, barrier, p->b.ranks,
                        p->b.l2_policy);
            row += is_wide ? wide : narrow;
        }
    }
}

/* The row of b for a tile's column; -1 for zeros. */
TCMM_DEVICE int source_of(const tcmm_wgmma_grouped_params *g, grouped_tile tile, int col) {
    if (col >= tile.cols)
        return -1;
    const int source = g->gathered ? g->gathered[tile.col + col] : tile.col + col;
    return source < g->source_rows ? max(source, -1) : -1;
}
