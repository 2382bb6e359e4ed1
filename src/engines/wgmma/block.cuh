/* How a block starts, and divides its warps into consumers and producers. */
#pragma once

#include "engines/wgmma/partials.cuh"
#include "engines/wgmma/produce.cuh"

/* Prefetches the tensor maps and initialises the barriers. A warp does such things one at a time,
 * so the consumer warps share them out. */
TCMM_DEVICE void set_up(const tcmm_wgmma_params *p, const tensor_maps *maps, uint32_t warp) {
    if (!elect_one())
        return;
#pragma unroll 1
    for (uint32_t map = warp; map < TCMM_WGMMA_MAPS; map += CONSUMER_WARPS)
        if (p->maps >> map & 1)
            tma_prefetch_map(&maps->of[map]);
#pragma unroll 1
    for (uint32_t stage = warp; stage < p->stages; stage += CONSUMER_WARPS) {
        mbarrier_init(full_barrier(stage), FULL_ARRIVALS);
        mbarrier_init(empty_barrier(stage), TEAM * sharing_blocks(p));
    }
    fence_mbarrier_init();
}

/* Returns the index of the warp. The first CONSUMER_WARPS are consumers. */
TCMM_DEVICE uint32_t start_block(const tcmm_wgmma_params *p, const tensor_maps *maps) {
    const uint32_t warp = uniform(threadIdx.x / 32); /* or descriptors take threads' registers */
    if (warp < CONSUMER_WARPS)
        set_up(p, maps, warp);
    if (sharing_blocks(p) > 1)
        cluster_arrive(); /* see wait_for_set_up */
    return warp;
}

TCMM_DEVICE void become_consumer(const tcmm_wgmma_params *p) {
    wait_for_set_up(p, THREADS);
    if (MOVES_REGISTERS)
        CLAIM_REGISTERS(CONSUMER_REGISTERS);
}

TCMM_DEVICE void run_producer(const tcmm_wgmma_params *p, const tensor_maps *maps, uint32_t warp) {
    if (MOVES_REGISTERS)
        RELEASE_REGISTERS(PRODUCER_REGISTERS);
    produce(p, maps, warp - CONSUMER_WARPS);
    if (p->cluster_k > 1)
        join_cluster_sum();
}
