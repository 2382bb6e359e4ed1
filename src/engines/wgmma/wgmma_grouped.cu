/* Grouped, gathered, gated and quantised products on Hopper.
 *
 * The ring and the main loop are those of wgmma.cu. Here the host cannot know the tiles, so one
 * warp finds them (grouped/schedule.cuh) and queues them for the warps that load and multiply. The
 * blocks of a cluster either take neighbouring rows and share b by multicast, or split k. */
#define TCMM_EPILOGUE_REGISTERS 16 /* the tile, and its scales and biases */

#include "engines/wgmma/grouped/consume.cuh"
#include "engines/wgmma/grouped/fetch.cuh"
#include "engines/wgmma/grouped/gather.cuh"
#include "engines/wgmma/grouped/schedule.cuh"
#if TCMM_UPRIGHT
#include "engines/wgmma/grouped/upright/consume.cuh"
#endif

/* The warps after the consumers. The fetchers follow these four. */
enum { SCHEDULER, LOADS_A, LOADS_B, HELPS_GATHER, CONTROL_WARPS };

/* The registers of each thread, once the warpgroups have dealt them out. */
enum {
    OF_BLOCK = 65536 / TCMM_BLOCKS_PER_SM / GROUPED_THREADS / 8 * 8 * (GROUPED_THREADS / 128),
    FOR_CONTROL = IS_INTEGER && !DIRECT ? 56 : 40,
    FOR_FETCHERS = ELEMENT_BYTES == 1 ? 144 : 120,
    FOR_CONSUMERS = (OF_BLOCK - FOR_CONTROL - FETCHERS * FOR_FETCHERS) / CONSUMERS / 8 * 8
};

static_assert(FOR_CONSUMERS <= 256, "that is the most that a thread can have");

/* The hardware does these one at a time for each warp, so all consumer warps share them. */
TCMM_DEVICE void set_up(const tcmm_wgmma_grouped_params *g, const grouped_maps *maps,
                        uint32_t warp) {
    const tcmm_wgmma_params *p = &g->core;
    if (!elect_one())
        return;
#pragma unroll 1
    for (uint32_t map = warp; map < TCMM_GROUPED_MAPS; map += CONSUMER_WARPS)
        if (p->maps >> map & 1)
            tma_prefetch_map(&maps->of[map]);
    if (warp == 0)
        mbarrier_init(inbox_barrier(), 1);
#pragma unroll 1
    for (uint32_t stage = warp; stage < p->stages; stage += CONSUMER_WARPS) {
        mbarrier_init(full_barrier(stage), g->full_arrivals);
        mbarrier_init(empty_barrier(stage), CONSUMERS * (sharing_blocks(p) - 1 + STAGE_READERS));
    }
    fence_mbarrier_init();
}

TCMM_DEVICE void wait_unless_early(const tcmm_wgmma_params *p, uint32_t role) {
    if (role != LOADS_A || !p->a.is_early)
        wait_to_load(p);
}

TCMM_DEVICE void load(const tcmm_wgmma_grouped_params *g, const grouped_maps *maps, uint32_t role) {
    const tcmm_wgmma_params *p = &g->core;
    const bool gathers = (CAN_GATE || UPRIGHT) && g->gathered && !p->b.fetch_boxes;
    ring_position at = {0, 0};
    uint32_t taken = 0;
    grouped_tile tile;
    wait_for_set_up(p, GROUPED_THREADS);
    if (!SPLITS_K && role == LOADS_A && g->prefetched_steps)
        prefetch_a(g, maps, queue_front(0));
    wait_unless_early(p, role);
    /* A loop for each job, or each would hold the others' constants in its registers. */
    if (role != LOADS_A && gathers) {
        while (queue_take(&taken, &tile))
            gather_b(g, tile, &at);
    } else if (role == LOADS_A && p->a.tma_rows) {
        while (queue_take(&taken, &tile))
            load_a(g, maps, tile, &at);
        finish_loading();
    } else if (role == LOADS_B && p->b.tma_rows) {
        while (queue_take(&taken, &tile))
            load_b(g, maps, tile, &at);
        outlast_peers(p, at, 0, 1);
    } else {
        while (queue_take(&taken, &tile))
            continue;
    }
}

extern "C" __global__ void __launch_bounds__(GROUPED_THREADS, TCMM_BLOCKS_PER_SM)
    TCMM_NAME(const __grid_constant__ grouped_maps maps,
              const __grid_constant__ tcmm_wgmma_grouped_params g) {
    wgmma_declare_registers();
    const uint32_t warp = warp_index();
    if (warp < CONSUMER_WARPS)
        set_up(&g, &maps, warp);
    if (sharing_blocks(&g.core) > 1 || cluster_splits_k(&g.core))
        cluster_arrive(); /* see wait_for_set_up and exchange_sums */
    if (warp < CONSUMER_WARPS) {
        wait_for_set_up(&g.core, GROUPED_THREADS);
        CLAIM_REGISTERS(FOR_CONSUMERS);
        grid_wait_for_previous();
#if TCMM_UPRIGHT
        consume_upright(&g, warp_index());
#else
        consume(&g, &maps, warp_index());
#endif
    } else if (!DIRECT || warp < CONSUMER_WARPS + CONTROL_WARPS) {
        RELEASE_REGISTERS(FOR_CONTROL);
        if (warp_index() == CONSUMER_WARPS + SCHEDULER)
            schedule(&g, &maps);
        else
            load(&g, &maps, warp_index() - CONSUMER_WARPS);
    } else {
        if (FOR_FETCHERS > 65536 / GROUPED_THREADS)
            CLAIM_REGISTERS(FOR_FETCHERS);
        else
            RELEASE_REGISTERS(FOR_FETCHERS);
        wait_for_set_up(&g.core, GROUPED_THREADS);
        grid_wait_for_previous();
        fetch(&g, (warp_index() - CONSUMER_WARPS - CONTROL_WARPS) / 4);
    }
}
