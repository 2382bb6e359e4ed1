/* The Hopper kernel for BLAS products: the ring and the main loops of wgmma.cu, with another
 * epilogue. */
#include "engines/wgmma/blas/finish.cuh"
#include "engines/wgmma/block.cuh"
#include "engines/wgmma/raw.cuh"

TCMM_DEVICE void consume(const tcmm_wgmma_blas_params *blas, uint32_t warp) {
    const tcmm_wgmma_params *p = &blas->ring;
    ring_position at = {0, 0};
    grid_wait_for_previous(); /* its accesses, before this warp's to the workspace, c and d */
    const bool in_fp64 = HAS_PLANES && !RAW && needs_fp64(&p->floats);
    const float limit = RAW ? limit_for_a(&p->floats) : 0;
    for (uint32_t index = blockIdx.x; index < p->units; index += gridDim.x) {
        const work_unit unit = unit_at(p, index);
        sum_t sums[ACCS][SUMS];
        start_strip(p->cluster_k > 1 ? NULL : p->carry, warp, unit.tile, 0, sums[0]);
        const stage_zero zero = stage_zero_of(p, warp);
        const int width = instruction_width(p, cols_inside(p, tile_corner(p, opaque(unit.tile))));
        if (RAW)
            multiply_raw(p, warp, zero, &at, unit.steps, width, limit, sums[0]);
        else if (in_fp64)
            multiply_in_fp64(p, warp, zero, &at, unit.steps, sums[0]);
        else
            multiply_begin(p, zero, &at, unit.steps, width, sums);
        multiply_end(p, zero, at, sums);
        store_unit(blas, warp, unit, sums);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    TCMM_NAME(const __grid_constant__ tensor_maps maps,
              const __grid_constant__ tcmm_wgmma_blas_params p) {
    wgmma_declare_registers();
    if (has_nothing_to_do(&p)) {
        grid_wait_for_previous();
        return;
    }
    const uint32_t warp = start_block(&p.ring, &maps);
    if (warp < CONSUMER_WARPS) {
        become_consumer(&p.ring);
        consume(&p, warp);
    } else {
        run_producer(&p.ring, &maps, warp);
    }
}
