/* The producers: they fill the ring by TMA and, in direct kernels, through their registers. */
#pragma once

#include "kernels/fetch.cuh"
#include "kernels/ptx/grid.cuh"
#include "kernels/ptx/tma.cuh"
#include "kernels/wgmma/ring.cuh"

/* One for each operand's TMA loads and, in a direct kernel, one for each warp that fetches. */
enum { FULL_ARRIVALS = DIRECT ? 6 : 2 };

typedef struct {
    tensor_map of[TCMM_WGMMA_MAPS];
} tensor_maps;

/* This block's part in loading one operand of one tile. */
typedef struct {
    const tensor_map *map;
    uint64_t policy;
    bool transposed;
    uint32_t pitch;  /* from one box to the next in a stage */
    int x, y, z;     /* of the first box of step 0 */
    uint32_t offset; /* of that box in a stage */
    uint32_t boxes;  /* in each step; may be 0 */
    uint32_t bytes;  /* that arrive in each step, a partner's too */
    uint32_t blocks; /* a mask of the ranks that receive it; 0 without multicast */
} tma_feed;

/* Where two blocks of a cluster need the same panel, each loads half of it for both.
 *
 * TMA fills rows outside the operand more slowly than it loads real ones, so they are left out:
 * whatever the stage holds there makes sums that are never stored. */
TCMM_DEVICE tma_feed feed_of(const tcmm_wgmma_params *p, const tensor_maps *maps, bool of_a,
                             corner tile) {
    const tcmm_wgmma_operand *operand = of_a ? &p->a : &p->b;
    const bool shared = (of_a ? p->order.cluster_n : p->order.cluster_m) == 2;
    const uint32_t rank = cluster_rank();
    const uint32_t partner = rank ^ (of_a ? p->order.cluster_m : 1);
    const int skipped = shared && partner < rank ? (int)operand->share_rows : 0;
    const int row = of_a ? tile.row : tile.col;
    const int rows =
        min(max((int)(of_a ? p->product.m : p->product.n) - row, 0), (int)operand->tma_rows);
    tma_feed feed;
    feed.map = &maps->of[of_a ? TCMM_MAP_OF_A : TCMM_MAP_OF_B];
    feed.policy = operand->l2_policy;
    feed.transposed = TRANSPOSES && operand->transposed;
    feed.pitch = IS_SPLIT ? operand->panel_bytes : TRANSPOSED_BOX_BYTES;
    feed.z = tile.item * (int)operand->batched;
    feed.offset = operand->offset + skipped * TCMM_PANEL_BYTES;
    feed.blocks = shared ? 1U << rank | 1U << partner : 0;
    if (feed.transposed) {
        feed.x = row;
        feed.y = skipped;
        feed.boxes = (rows + PANEL_ELEMENTS - 1) / (uint32_t)PANEL_ELEMENTS;
        feed.bytes = feed.boxes * TRANSPOSED_BOX_BYTES;
        return feed;
    }
    if (rows - skipped < (int)operand->share_rows)
        feed.map = &maps->of[of_a ? TCMM_MAP_OF_A_EDGE : TCMM_MAP_OF_B_EDGE];
    feed.x = 0;
    feed.y = row + skipped;
    feed.boxes = rows > skipped ? PLANES : 0;
    feed.bytes = rows * PLANES * TCMM_PANEL_BYTES;
    return feed;
}

/* Called by a whole warp. */
TCMM_DEVICE void load_step(const tcmm_wgmma_params *p, const tma_feed *feed, uint32_t step,
                           uint32_t stage) {
    const int k = (int)step * PLANES * PANEL_ELEMENTS;
    const int y = feed->y + (feed->transposed ? k : 0);
    int x = feed->x + (feed->transposed ? 0 : k);
    uint32_t to = stage_start(p, stage) + feed->offset;
    const uint32_t barrier = full_barrier(stage);
    if (elect_one())
        mbarrier_arrive_expecting(barrier, feed->bytes);
        /* Planes follow each other along x just as the boxes of a transposed panel do. */
#pragma unroll 1
    for (uint32_t box = 0; box < feed->boxes; box++) {
        if (feed->blocks) {
            if (elect_one())
                tma_load_multicast(to, feed->map, x, y, feed->z, barrier, feed->policy,
                                   feed->blocks);
        } else if (elect_one()) {
            tma_load(to, feed->map, x, y, feed->z, barrier, feed->policy);
        }
        x += PANEL_ELEMENTS;
        to += feed->pitch;
    }
}

/* Orders the consumers' reads of the stage before new writes. The first lap passes at once. */
TCMM_DEVICE void wait_until_empty(ring_position at) {
    mbarrier_wait(empty_barrier(at.stage), at.parity ^ 1);
}

/* Peers release stages on this block's barriers, so it must not exit until they have. */
TCMM_DEVICE void outlast_peers(const tcmm_wgmma_params *p, ring_position at, uint32_t turn) {
    if (sharing_blocks(p) == 1)
        return;
#pragma unroll 1
    for (uint32_t i = 0; i < p->stages; i++, ring_advance(p, &at))
        if (i % PRODUCERS == turn)
            wait_until_empty(at);
}

TCMM_DEVICE void produce_by_tma(const tcmm_wgmma_params *p, const tensor_maps *maps, bool of_a) {
    ring_position at = {0, 0};
    for (uint32_t index = blockIdx.x; index < p->units; index += gridDim.x) {
        const work_unit unit = unit_at(p, index);
        const tma_feed feed = feed_of(p, maps, of_a, tile_corner(p, unit.tile));
        if (index == blockIdx.x) { /* as late as can be, since the work above needs neither */
            wait_for_peers(p);
            grid_wait_for_previous();
        }
#pragma unroll 1
        for (uint32_t step = unit.first_step; step < unit.first_step + unit.steps; step++) {
            wait_until_empty(at);
            load_step(p, &feed, step, at.stage);
            ring_advance(p, &at);
        }
    }
    outlast_peers(p, at, 0);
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
    box.source.span = operand->span; /* these two cost less to read than to work out */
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
            wait_until_empty(at);
            if (warp % 4 < 2) {
                const tma_feed feed = feed_of(p, maps, warp % 4 == 0, tile);
                load_step(p, &feed, step, at.stage);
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
    wait_for_peers(p);
    grid_wait_for_previous();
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
    outlast_peers(p, at, turn);
}

/* `warp` counts from the first producer warp. */
TCMM_DEVICE void produce(const tcmm_wgmma_params *p, const tensor_maps *maps, uint32_t warp) {
    if (DIRECT)
        produce_directly(p, maps, warp);
    else if (warp < 2)
        produce_by_tma(p, maps, warp == 0);
    else
        wait_for_peers(p);
}
