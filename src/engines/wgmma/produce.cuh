/* The producers: they fill the ring by TMA and, in direct kernels, through their registers. */
#pragma once

#include "device/fetch.cuh"
#include "device/ptx/grid.cuh"
#include "device/ptx/tma.cuh"
#include "engines/wgmma/ring.cuh"

/* The arrivals that complete a stage's full barrier: one for each operand's TMA loads and, in a
 * direct kernel, one for each of the four warps that fetch. */
enum { FULL_ARRIVALS = DIRECT ? 6 : 2 };

typedef struct {
    tensor_map of[TCMM_WGMMA_MAPS];
} tensor_maps;

/* How one operand of one tile is loaded: all that a step needs, worked out once. */
typedef struct {
    const tensor_map *map; /* the operand's tensor map; its edge map follows it */
    uint64_t policy;
    int x, y, z;         /* the coordinates of the first box of step 0 */
    int step_x, step_y;  /* from one step to the next */
    int box_x;           /* from one box to the next */
    uint32_t to, full;   /* that box's place in stage 0, and that stage's barrier */
    uint32_t pitch;      /* from one box to the next in a stage */
    uint32_t boxes;      /* in each step; may be 0 */
    uint32_t full_boxes; /* boxes after this many go through the edge map */
    uint32_t bytes;      /* that arrive in each step */
    /* Blocks that share the operand take turns to load a step for all. */
    uint32_t ranks; /* a bit for each of their cluster ranks; 0 without multicast */
    uint32_t turn, turn_mask;
} tma_feed;

/* A raw a always fills its part of the stage, so that no stale value can pass for a large one. */
TCMM_DEVICE void describe_raw_boxes(const tcmm_wgmma_operand *a, int row, tma_feed *feed) {
    feed->x = a->mn_major ? row : 0;
    feed->y = a->mn_major ? 0 : row;
    feed->step_x = a->mn_major ? 0 : PANEL_ELEMENTS;
    feed->step_y = a->mn_major ? PANEL_ELEMENTS : 0;
    feed->box_x = RAW_BOX_FLOATS;
    feed->boxes = feed->full_boxes = (a->mn_major ? TILE_M : PANEL_ELEMENTS) / RAW_BOX_FLOATS;
    feed->bytes = TILE_M * PANEL_ELEMENTS * sizeof(float);
    feed->pitch = a->mn_major ? MN_MAJOR_BOX_BYTES : TILE_M * TCMM_PANEL_BYTES;
}

/* TMA fills rows outside the operand more slowly than it loads real ones, so they are left out:
 * whatever the stage holds there makes sums that are never stored. */
TCMM_DEVICE tma_feed feed_of(const tcmm_wgmma_params *p, const tensor_maps *maps, bool of_a,
                             corner tile) {
    const tcmm_wgmma_operand *operand = of_a ? &p->a : &p->b;
    const int row = of_a ? tile.row : tile.col;
    const uint32_t rows =
        min(max((int)(of_a ? p->product.m : p->product.n) - row, 0), (int)operand->tma_rows);
    const bool mn_major = TAKES_MN_MAJOR && operand->mn_major;
    tma_feed feed;
    feed.map = &maps->of[of_a ? TCMM_MAP_OF_A : TCMM_MAP_OF_B];
    feed.policy = operand->l2_policy;
    feed.x = mn_major ? row : 0;
    feed.y = mn_major ? 0 : row;
    feed.z = tile.item * (int)operand->batched;
    feed.step_x = mn_major ? 0 : PLANES * PANEL_ELEMENTS;
    feed.step_y = mn_major ? PANEL_ELEMENTS : 0;
    feed.full = full_barrier(0);
    feed.to = ring_start() + operand->offset;
    feed.pitch = HAS_PLANES ? operand->panel_bytes : MN_MAJOR_BOX_BYTES;
    if (mn_major) {
        feed.boxes = (rows + PANEL_ELEMENTS - 1) / PANEL_ELEMENTS;
        feed.full_boxes = operand->tma_rows / PANEL_ELEMENTS;
        feed.bytes = min(feed.boxes * PANEL_ELEMENTS, operand->tma_rows) * TCMM_PANEL_BYTES;
    } else {
        feed.boxes = rows > 0 ? PLANES : 0;
        feed.full_boxes = rows < operand->tma_rows ? 0 : PLANES;
        feed.bytes = rows * PLANES * TCMM_PANEL_BYTES;
    }
    feed.box_x = PANEL_ELEMENTS;
    if (RAW && of_a)
        describe_raw_boxes(operand, row, &feed);
    feed.turn_mask = operand->turn_mask;
    feed.turn = cluster_rank() >> operand->turn_shift & operand->turn_mask;
    feed.ranks = operand->ranks << (cluster_rank() - (feed.turn << operand->turn_shift));
    return feed;
}

/* Starts the loads of one step into `stage`; a whole warp calls it. The boxes follow each other
 * along x, whether they are planes or parts of an MN-major panel. */
TCMM_DEVICE void load_step(const tcmm_wgmma_params *p, const tma_feed *feed, uint32_t step,
                           uint32_t stage, uint32_t boxes, bool multicasts) {
    const uint32_t barrier = feed->full + stage * BARRIER_PAIR_BYTES;
    const int y = feed->y + (int)step * feed->step_y;
    int x = feed->x + (int)step * feed->step_x;
    uint32_t to = feed->to + stage * p->stage_bytes;
    if (elect_one())
        mbarrier_arrive_expecting(barrier, feed->bytes);
    if (multicasts && (step & feed->turn_mask) != feed->turn)
        return;
#pragma unroll 1
    for (uint32_t box = 0; box < boxes; box++, x += feed->box_x, to += feed->pitch) {
        const tensor_map *map = feed->map + (box >= feed->full_boxes);
        if (!elect_one())
            continue;
        if (multicasts)
            tma_load_multicast(to, map, x, y, feed->z, barrier, feed->policy, feed->ranks);
        else
            tma_load(to, map, x, y, feed->z, barrier, feed->policy);
    }
}

/* Loads every step of a unit. With a small tile this loop sets the kernel's pace, so load_unit
 * makes a copy of it for each usual value of `boxes` and `multicasts`. */
TCMM_DEVICE void load_unit_as(const tcmm_wgmma_params *p, const tma_feed *feed, work_unit unit,
                              bool waits, ring_position *at, uint32_t boxes, bool multicasts) {
    uint32_t step = unit.first_step;
    if (waits) /* this late, so that all before it overlaps the previous kernel */
        wait_to_load(p);
#pragma unroll 1
    do {
        wait_until_empty(feed->full, *at);
        load_step(p, feed, step, at->stage, boxes, multicasts);
        ring_advance(p, at);
    } while (++step != unit.first_step + unit.steps);
}

TCMM_DEVICE void load_unit(const tcmm_wgmma_params *p, tma_feed feed, work_unit unit, bool waits,
                           ring_position *at) {
    feed.full = opaque(feed.full); /* or the loop would work it out again at every step */
    if (feed.boxes == 1 && !feed.ranks)
        load_unit_as(p, &feed, unit, waits, at, 1, false);
    else if (feed.boxes == 1)
        load_unit_as(p, &feed, unit, waits, at, 1, true);
    else if (!feed.ranks)
        load_unit_as(p, &feed, unit, waits, at, feed.boxes, false);
    else
        load_unit_as(p, &feed, unit, waits, at, feed.boxes, true);
}

TCMM_DEVICE void produce_by_tma(const tcmm_wgmma_params *p, const tensor_maps *maps, bool of_a) {
    ring_position at = {0, 0};
    uint32_t index = blockIdx.x;
    do {
        const work_unit unit = unit_at(p, index);
        const tma_feed feed = feed_of(p, maps, of_a, tile_corner(p, unit.tile));
        if (index == blockIdx.x) /* this late, so that the work above overlaps the set-up */
            wait_for_set_up(p, THREADS);
        load_unit(p, feed, unit, index == blockIdx.x && !(of_a ? p->a : p->b).is_early, &at);
    } while ((index += gridDim.x) < p->units);
    finish_loading();
    outlast_peers(p, at, 0, 1);
}

/* ---- Direct kernels: producer warpgroups take whole stages in turn ---- */

/* One of a stage's fetched boxes: those of a come first. */
typedef struct {
    fetch_source source;
    fetch_window window;
    uint32_t offset;
    int height;
} fetched_box;

TCMM_DEVICE fetched_box box_at(const tcmm_wgmma_params *p, corner tile, uint32_t step,
                               uint32_t index) {
    const bool of_a = index < p->a.fetch_boxes;
    const tcmm_wgmma_operand *operand = of_a ? &p->a : &p->b;
    const int first = (int)(of_a ? index : index - p->a.fetch_boxes) * FETCH_ROWS;
    fetched_box box;
    box.source =
        fetch_source_of(of_a ? &p->product.a : &p->product.b, of_a ? p->product.m : p->product.n,
                        p->product.k, p->product.batch, ELEMENT_BYTES);
    box.source.span = operand->span; /* the host works out these two, to save instructions */
    box.source.transposed = operand->runs_down;
    box.source.round_to_tf32 = INPUT == TCMM_INPUT_TF32;
    box.window = fetch_window_at(&box.source, tile.item, (of_a ? tile.row : tile.col) + first,
                                 (int)step * PANEL_ELEMENTS);
    box.offset = operand->offset + first * TCMM_PANEL_BYTES;
    box.height = min((int)operand->panel_bytes / TCMM_PANEL_BYTES - first, (int)FETCH_ROWS);
    box.window.rows = min(box.window.rows, box.height);
    return box;
}

/* The first boxes' loads start before the stage is free, and wait in registers. */
TCMM_DEVICE void fetch_stage(const tcmm_wgmma_params *p, const tensor_maps *maps, uint32_t warp,
                             corner tile, uint32_t step, ring_position at) {
    enum { AT_ONCE = CONSUMERS == 1 ? 3 : 2 };
    const uint32_t thread = threadIdx.x % FETCH_THREADS;
    const uint32_t boxes = p->a.fetch_boxes + p->b.fetch_boxes;
    uint32_t first = 0;
#pragma unroll 1
    do {
        fetch_panel panels[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            if (first + i < boxes) {
                const fetched_box box = box_at(p, tile, step, first + i);
                panels[i] = fetch_begin(&box.source, box.window, thread);
            }
        }
        if (first == 0) {
            wait_until_empty(full_barrier(0), at);
            if (warp % 4 < 2) {
                const tma_feed feed = feed_of(p, maps, warp % 4 == 0, tile);
                load_step(p, &feed, step, at.stage, feed.boxes, feed.ranks != 0);
            }
        }
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++) {
            if (first + i < boxes) {
                const fetched_box box = box_at(p, tile, opaque(step), opaque(first + i));
                fetch_finish(&box.source, box.window, opaque(thread), &panels[i],
                             __cvta_shared_to_generic(stage_start(p, at.stage) + box.offset),
                             box.height);
            }
        }
        first += AT_ONCE;
    } while (first < boxes);
    fence_shared_for_async();
    __syncwarp(); /* every lane's stores, before wgmma reads them */
    if (elect_one())
        mbarrier_arrive(full_barrier(at.stage));
}

TCMM_DEVICE void produce_directly(const tcmm_wgmma_params *p, const tensor_maps *maps,
                                  uint32_t warp) {
    ring_position at = {0, 0};
    uint32_t turn = warp / 4; /* how many stages are left until this warpgroup's */
    wait_for_set_up(p, THREADS);
    grid_wait_for_previous();
    grid_admit_next();
    for (uint32_t index = blockIdx.x; index < p->units; index += gridDim.x) {
        const work_unit unit = unit_at(p, index);
        const corner tile = tile_corner(p, unit.tile);
#pragma unroll 1
        for (uint32_t step = unit.first_step; step < unit.first_step + unit.steps; step++) {
            if (turn == 0)
                fetch_stage(p, maps, warp, tile, step, at);
            turn = (turn == 0 ? PRODUCERS : turn) - 1;
            ring_advance(p, &at);
        }
    }
    outlast_peers(p, at, turn, PRODUCERS);
}

/* `warp` counts from the first producer warp. */
TCMM_DEVICE void produce(const tcmm_wgmma_params *p, const tensor_maps *maps, uint32_t warp) {
    if (DIRECT)
        produce_directly(p, maps, warp);
    else if (warp < 2)
        produce_by_tma(p, maps, warp == 0);
    else
        wait_for_set_up(p, THREADS);
}
