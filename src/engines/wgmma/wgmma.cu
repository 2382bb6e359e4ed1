/* The Hopper engine: a persistent, warp-specialised product on wgmma and TMA.
 *
 * Producers (produce.cuh) keep a ring of shared-memory stages (ring.cuh) full. One or two consumer
 * warpgroups (consume.cuh) multiply from it and store the result. Blocks of a cluster share
 * operands by multicast, or split k between them; no block ever waits for another cluster. */
#include "engines/wgmma/block.cuh"
#include "engines/wgmma/consume.cuh"
#include "engines/wgmma/deferred.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    TCMM_NAME(const __grid_constant__ tensor_maps maps,
              const __grid_constant__ tcmm_wgmma_params p) {
    wgmma_declare_registers();
    const uint32_t warp = start_block(&p, &maps);
    if (warp < CONSUMER_WARPS) {
        become_consumer(&p);
        if (CAN_DEFER && p.defers_stores)
            consume_deferring(&p, &maps.of[TCMM_MAP_OF_D], warp);
        else
            consume(&p, &maps.of[TCMM_MAP_OF_D], warp);
    } else {
        run_producer(&p, &maps, warp);
    }
}
