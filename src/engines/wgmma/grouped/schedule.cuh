/* The scheduler: one warp that reads the groups' ends and finds this block's tiles.
 *
 * Tiles are numbered through all groups, and each cluster takes every n-th; an upright kernel does
 * so for each width. Every scheduler works the numbering out for itself, 32 groups at a time, so
 * there is no table and no set-up kernel. */
#pragma once

#include "device/ptx/grid.cuh"
#include "engines/wgmma/grouped/produce.cuh"
#if TCMM_UPRIGHT
#include "engines/wgmma/grouped/upright/slots.cuh"
#endif

enum { GRAIN = TCMM_GROUPED_GRAIN(SPLITS_K, UPRIGHT) };

typedef struct {
    uint32_t index;
    int start, end;     /* along the axis that is cut */
    uint32_t tile_cols; /* how many tiles lie side by side */
} group_span;

/* Some of a group's columns of tiles, side by side. */
typedef struct {
    uint32_t first, count;
} column_run;

/* The greatest, or else the sum, of `value` in this lane and those before it. */
TCMM_DEVICE int scan_lanes(int value, bool greatest) {
#pragma unroll
    for (int apart = 1; apart < 32; apart *= 2) {
        const int other = __shfl_up_sync(~0U, value, apart);
        if (lane_index() >= apart)
            value = greatest ? max(value, other) : value + other;
    }
    return value;
}

/* Past the groups, this is the end of the axis: the columns left over make one more group. */
TCMM_DEVICE int load_end(const tcmm_wgmma_grouped_params *g, uint32_t group) {
    const int extent = (int)(g->cut == TCMM_CUTS_K ? g->core.product.k : g->core.product.n);
    return g->ends && group < g->groups ? min(max(g->ends[group], 0) - g->first_col, extent)
                                        : extent;
}

TCMM_DEVICE uint32_t cols_of_group(const tcmm_wgmma_grouped_params *g, group_span group) {
    if (g->cut == TCMM_CUTS_COLS)
        return group.end - group.start;
    return group.index < g->groups ? (uint32_t)g->core.product.n : 0;
}

TCMM_DEVICE uint32_t grains_of(uint32_t cols) {
    return (cols + GRAIN - 1) / GRAIN;
}

/* A group's columns are shared evenly among its tiles, the wider ones first. The tiles of a run are
 * walked as in device/tile_order.h, but in bands of columns. */
TCMM_DEVICE grouped_tile tile_at(const tcmm_wgmma_grouped_params *g, group_span group,
                                 column_run run, uint32_t index) {
    const tcmm_wgmma_params *p = &g->core;
    const uint32_t cols = cols_of_group(g, group);
    uint32_t row = index;
    uint32_t first = 0;
    uint32_t end = cols;
    if (group.tile_cols > 1) {
        const uint32_t bands = max(1U, (run.count + g->band / 2) / g->band);
        const uint32_t full_width = (run.count + bands - 1) / bands;
        const uint32_t band = index / (full_width * g->row_clusters);
        const uint32_t in_band = index - band * full_width * g->row_clusters;
        const uint32_t width = min(full_width, run.count - band * full_width);
        const uint32_t col = run.first + band * full_width + in_band % width;
        const uint32_t grains = grains_of(cols);
        row = band % 2 ? g->row_clusters - 1 - in_band / width : in_band / width;
        first = GRAIN * tcmm_split_start(grains, group.tile_cols, col);
        end = min(GRAIN * tcmm_split_start(grains, group.tile_cols, col + 1), cols);
    }
    grouped_tile tile;
    tile.is_past_groups = group.index == g->groups;
    tile.has_own_a = group.tile_cols == 1 && (p->a.batched || g->groups == 1);
    tile.item = tile.is_past_groups ? 0 : (int)group.index;
    const uint32_t sharing = sharing_blocks(p);
    tile.row = (int)((row * sharing + (cluster_rank() & (sharing - 1))) * g->tile_rows);
    tile.col = (g->cut == TCMM_CUTS_COLS ? group.start : 0) + (int)first;
    tile.cols = (int)(end - first);
    tile.first_k = g->cut == TCMM_CUTS_K ? group.start : 0;
    tile.end_k = g->cut == TCMM_CUTS_K ? group.end : tile.is_past_groups ? 0 : (int)p->product.k;
    if (cluster_splits_k(p) && !tile.is_past_groups) {
        const uint32_t rank = cluster_rank();
        const uint32_t steps = p->range_steps + (rank < p->longer_ranges);
        tile.first_k = (int)(rank * p->range_steps + min(rank, p->longer_ranges)) * STEP_K;
        tile.end_k = min(tile.first_k + (int)steps * STEP_K, tile.end_k);
    }
    return tile;
}

/* An upright kernel first stores the tile whose entry this one takes. */
// NOLINTNEXTLINE(misc-unused-parameters): only that store needs the maps
TCMM_DEVICE void hand_out(const tcmm_wgmma_grouped_params *g, const grouped_maps *maps,
                          uint32_t *pushed, grouped_tile tile) {
#if TCMM_UPRIGHT
    if (*pushed >= QUEUE_LENGTH)
        store_slots(g, maps, *pushed - QUEUE_LENGTH);
#else
    queue_wait_for_room(*pushed);
#endif
    queue_push(pushed, tile);
    /* Orders the set-up of a peer's barriers before return_stage. Other kernels wait too, or
     * racecheck would hold their warps at this barrier, and a full queue would never empty. */
    if (*pushed == 1 && sharing_blocks(&g->core) > 1)
        cluster_wait();
}

/* Between a cluster's tiles. Where clusters split k, any step beyond the last will do. */
TCMM_DEVICE uint32_t tile_stride(const tcmm_wgmma_params *p) {
    return cluster_splits_k(p) ? gridDim.x : gridDim.x >> sharing_blocks(p) / 2;
}

TCMM_DEVICE uint32_t tile_cols_of(const tcmm_wgmma_grouped_params *g, uint32_t cols) {
    return tcmm_quotient(cols + g->tile_cols.value - 1, g->tile_cols);
}

/* One product has no ends to wait for or to add up, so its first load starts sooner. */
TCMM_DEVICE void schedule_product(const tcmm_wgmma_grouped_params *g, const grouped_maps *maps,
                                  uint32_t *pushed) {
    const group_span whole = {0, 0, 0, tile_cols_of(g, (uint32_t)g->core.product.n)};
#pragma unroll 1
    for (uint32_t next = cluster_index(); next < whole.tile_cols * g->row_clusters;
         next += tile_stride(&g->core))
        hand_out(g, maps, pushed, tile_at(g, whole, column_run{0, whole.tile_cols}, next));
}

TCMM_DEVICE group_span group_of_lane(group_span own, int lane) {
    return group_span{own.index - lane_index() + lane, __shfl_sync(~0U, own.start, lane),
                      __shfl_sync(~0U, own.end, lane), __shfl_sync(~0U, own.tile_cols, lane)};
}

/* Each lane has a group. `next` counts from the first tile of these 32, and then of the next 32. */
TCMM_DEVICE void deal_in_turn(const tcmm_wgmma_grouped_params *g, const grouped_maps *maps,
                              uint32_t *pushed, group_span own, uint32_t *next) {
    const uint32_t tiles = own.tile_cols * g->row_clusters;
    const uint32_t tiles_so_far = scan_lanes((int)tiles, false);
    const uint32_t total = __shfl_sync(~0U, tiles_so_far, 31);
#pragma unroll 1
    for (; *next < total; *next += tile_stride(&g->core)) {
        const int lane = __popc(__ballot_sync(~0U, tiles_so_far <= *next));
        const group_span group = group_of_lane(own, lane);
        hand_out(g, maps, pushed,
                 tile_at(g, group, column_run{0, group.tile_cols},
                         *next - __shfl_sync(~0U, tiles_so_far - tiles, lane)));
    }
    *next -= total;
}

/* An upright tile is one grain wide or two. Dealt in turn, some clusters would get far more than
 * their share of the wide ones. So each width has its own numbering, and a cluster takes whichever
 * of its two next tiles is less far through the groups, since that one's weights are in L2. */
TCMM_DEVICE void deal_by_width(const tcmm_wgmma_grouped_params *g, const grouped_maps *maps,
                               uint32_t *pushed, group_span own, uint32_t *next_wide,
                               uint32_t *next_narrow) {
    const uint32_t wide_cols = grains_of(cols_of_group(g, own)) - own.tile_cols;
    const uint32_t wide_tiles = wide_cols * g->row_clusters;
    const uint32_t narrow_tiles = (own.tile_cols - wide_cols) * g->row_clusters;
    /* Counted from this lane's group. They wrap to huge numbers while an earlier one has them. */
    uint32_t wide = *next_wide + wide_tiles - scan_lanes((int)wide_tiles, false);
    uint32_t narrow = *next_narrow + narrow_tiles - scan_lanes((int)narrow_tiles, false);
#pragma unroll 1
    while (const uint32_t lanes = __ballot_sync(~0U, wide < wide_tiles || narrow < narrow_tiles)) {
        const int lane = __ffs((int)lanes) - 1;
        const bool wide_is_first =
            wide < wide_tiles && (uint64_t)wide * narrow_tiles <= (uint64_t)narrow * wide_tiles;
        const bool is_wide = __ballot_sync(~0U, wide_is_first) >> lane & 1;
        const group_span group = group_of_lane(own, lane);
        const uint32_t border = __shfl_sync(~0U, wide_cols, lane);
        const column_run run =
            is_wide ? column_run{0, border} : column_run{border, group.tile_cols - border};
        const uint32_t index = __shfl_sync(~0U, is_wide ? wide : narrow, lane);
        wide += is_wide ? tile_stride(&g->core) : 0;
        narrow += is_wide ? 0 : tile_stride(&g->core);
        hand_out(g, maps, pushed, tile_at(g, group, run, index));
    }
    *next_wide = __shfl_sync(~0U, wide - wide_tiles, 31);
    *next_narrow = __shfl_sync(~0U, narrow - narrow_tiles, 31);
}

TCMM_DEVICE void schedule_groups(const tcmm_wgmma_grouped_params *g, const grouped_maps *maps,
                                 uint32_t *pushed) {
    enum { AHEAD = 4 }; /* loads in flight: a model's experts all arrive in one round trip */
    if (g->ends)
        grid_wait_for_previous();
    int ends[AHEAD];
#pragma unroll
    for (int i = 0; i < AHEAD; i++)
        ends[i] = load_end(g, 32 * i + lane_index());
    uint32_t next = cluster_index();
    /* From the other end, so that the two widths' last rounds fall on different clusters. */
    uint32_t next_narrow = tile_stride(&g->core) - 1 - next;
    int reached = 0;
#pragma unroll 1
    for (uint32_t first = 0; first <= g->groups; first += 32) {
        group_span own = {first + lane_index(), 0, scan_lanes(max(ends[0], reached), true), 0};
#pragma unroll
        for (int i = 0; i < AHEAD; i++)
            ends[i] = i + 1 < AHEAD ? ends[i + 1] : load_end(g, own.index + 32 * AHEAD);
        const int end_before = __shfl_up_sync(~0U, own.end, 1);
        own.start = lane_index() > 0 ? end_before : reached;
        reached = __shfl_sync(~0U, own.end, 31);
        own.tile_cols = tile_cols_of(g, cols_of_group(g, own));
        if (UPRIGHT)
            deal_by_width(g, maps, pushed, own, &next, &next_narrow);
        else
            deal_in_turn(g, maps, pushed, own, &next);
    }
}

/* Whether one product has both of an upright kernel's widths. */
TCMM_DEVICE bool has_two_widths(const tcmm_wgmma_grouped_params *g) {
    if (!UPRIGHT)
        return false;
    const uint32_t cols = (uint32_t)g->core.product.n;
    const uint32_t tile_cols = tile_cols_of(g, cols);
    return tile_cols < grains_of(cols) && grains_of(cols) < 2 * tile_cols;
}

/* It sets up its own queue, so that it need not wait for the rest of the block. */
TCMM_DEVICE void schedule(const tcmm_wgmma_grouped_params *g, const grouped_maps *maps) {
    queue_init();
    block_barrier_arrive(GROUPED_THREADS); /* that set-up, before the other warps' waits */
    uint32_t pushed = 0;
    if (!SPLITS_K && g->cut == TCMM_CUTS_NOTHING && g->groups == 1 && !has_two_widths(g))
        schedule_product(g, maps, &pushed);
    else
        schedule_groups(g, maps, &pushed);
    /* An upright kernel goes once round the queue, to store the tiles that are left in it. */
    const int empty_tiles = UPRIGHT ? QUEUE_LENGTH : 1;
#pragma unroll 1
    for (int i = 0; i < empty_tiles; i++)
        hand_out(g, maps, &pushed, grouped_tile{});
    grid_wait_for_previous(); /* as every thread must before it exits */
}
