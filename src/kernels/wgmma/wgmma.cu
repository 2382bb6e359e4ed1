/* The Hopper engine: a persistent, warp-specialised product on wgmma and TMA.
 *
 * Producers (produce.cuh) keep a ring of shared-memory stages (ring.cuh) full. One or two consumer
 * warpgroups (consume.cuh) multiply from it and store the result. Blocks of a cluster share
 * operands by multicast, or split k between them; no block ever waits for another cluster. */
#include "kernels/ptx/grid.cuh"
#include "kernels/wgmma/consume.cuh"
#include "kernels/wgmma/produce.cuh"

/* The hardware sets up one barrier at a time for each warp, so all warps share the work. */
TCMM_DEVICE void set_up_barriers(const tcmm_wgmma_params *p, uint32_t warp) {
    if (elect_one()) {
#pragma unroll 1
        for (uint32_t stage = warp; stage < p->stages; stage += THREADS / 32) {
            mbarrier_init(full_barrier(stage), FULL_ARRIVALS);
            mbarrier_init(empty_barrier(stage), TEAM * sharing_blocks(p));
        }
        fence_mbarrier_init();
    }
    __syncthreads(); /* the set-up, before any use in this block */
    if (sharing_blocks(p) > 1)
        cluster_arrive();
}

TCMM_DEVICE void prefetch_maps(const tcmm_wgmma_params *p, const tensor_maps *maps) {
#pragma unroll
    for (int i = 0; i < TCMM_WGMMA_MAPS; i++)
        if (p->maps >> i & 1 && elect_one())
            tma_prefetch_map(&maps->of[i]);
}

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    TCMM_NAME(const __grid_constant__ tensor_maps maps,
              const __grid_constant__ tcmm_wgmma_params p) {
    /* The shuffle tells the compiler that this is uniform, which keeps descriptors out of the
     * threads' own registers. */
    const uint32_t warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
    set_up_barriers(&p, warp);
    if (warp == 1)
        prefetch_maps(&p, &maps);
    if (warp < CONSUMER_WARPS) {
        if (MOVES_REGISTERS)
            CLAIM_REGISTERS(CONSUMER_REGISTERS);
        wait_for_peers(&p);
        grid_wait_for_previous();
        grid_admit_next();
        consume(&p, &maps.of[TCMM_MAP_OF_D], warp);
    } else {
        if (MOVES_REGISTERS)
            RELEASE_REGISTERS(PRODUCER_REGISTERS);
        produce(&p, &maps, warp - CONSUMER_WARPS);
        if (p.cluster_k > 1)
            join_cluster_sum();
    }
}
