/* The Hopper engine: a persistent, warp-specialised product on wgmma and TMA.
 *
 * Producers (produce.cuh) keep a ring of shared-memory stages (ring.cuh) full. One or two consumer
 * warpgroups (consume.cuh) multiply from it and store the result. Blocks of a cluster share
 * operands by multicast, or split k between them; no block ever waits for another cluster. */
#include "kernels/ptx/grid.cuh"
#include "kernels/wgmma/consume.cuh"
#include "kernels/wgmma/produce.cuh"

TCMM_DEVICE void set_up_barriers(const tcmm_wgmma_params *p) {
    if (threadIdx.x < p->stages) {
        mbarrier_init(full_barrier(threadIdx.x), FULL_ARRIVALS);
        mbarrier_init(empty_barrier(threadIdx.x), TEAM * sharing_blocks(p));
        fence_mbarrier_init();
    }
    __syncthreads(); /* the initialisation, before any use in this block */
    if (sharing_blocks(p) > 1)
        cluster_meet(); /* and before a peer's multicast or release reaches it */
}

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    TCMM_NAME(const __grid_constant__ tensor_map a_map, const __grid_constant__ tensor_map b_map,
              const __grid_constant__ tensor_map d_map, const __grid_constant__ tcmm_wgmma_params p) {
    /* The shuffle tells the compiler that this is uniform, which keeps descriptors out of the
     * threads' own registers. */
    const uint32_t warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
    if (warp == CONSUMER_WARPS && elect_one()) {
        if (p.a.tma_boxes)
            tma_prefetch_map(&a_map);
        if (p.b.tma_boxes)
            tma_prefetch_map(&b_map);
        if (p.store_limit)
            tma_prefetch_map(&d_map);
    }
    set_up_barriers(&p);
    if (warp < CONSUMER_WARPS) {
        if (MOVES_REGISTERS)
            CLAIM_REGISTERS(CONSUMER_REGISTERS);
        grid_wait_for_previous();
        grid_admit_next();
        consume(&p, &d_map, warp);
    } else {
        if (MOVES_REGISTERS)
            RELEASE_REGISTERS(PRODUCER_REGISTERS);
        produce(&p, &a_map, &b_map, warp - CONSUMER_WARPS);
        if (p.cluster_k > 1)
            join_cluster_sum();
    }
}
