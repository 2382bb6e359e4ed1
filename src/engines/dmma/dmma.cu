/* An f64 or c128 product on the FP64 Tensor Cores, for any strides. A block takes a unit at a time,
 * and all of its warps both fill the ring and multiply. */
#include "device/ptx/grid.cuh"
#include "engines/dmma/finish.cuh"
#include "engines/dmma/multiply.cuh"

/* Each call is a main loop of its own. */
TCMM_DEVICE void sum_unit(const tcmm_dmma_params *p, const blas_unit *unit, ring_barrier *barrier,
                          strip_sums sums[STRIPS]) {
    const tcmm_blas_product *product = &p->blas.product;
    const operand_part a = part_of(&product->a, &p->a, unit->item, unit->row, unit->rows);
    const operand_part b = part_of(&product->b, &p->b, unit->item, unit->col, unit->cols);
    const bool is_wide = has_vectors(a, unit) && has_vectors(b, unit);
    const bool is_complex = product->b.doubles_rows;
    if (is_wide && !is_complex)
        sum_range(unit, a, b, p->run_steps, barrier, sums, 2, false);
    else if (is_wide)
        sum_range(unit, a, b, p->run_steps, barrier, sums, 2, true);
    else if (!is_complex)
        sum_range(unit, a, b, p->run_steps, barrier, sums, 1, false);
    else
        sum_range(unit, a, b, p->run_steps, barrier, sums, 1, true);
}

extern "C" __global__ void __launch_bounds__(THREADS, TCMM_BLOCKS)
    TCMM_NAME(const __grid_constant__ tcmm_dmma_params p) {
    ring_barrier barrier = make_ring_barrier();
    grid_admit_next();
    grid_wait_for_previous();
    for (uint64_t index = blockIdx.x; index < p.blas.units; index += gridDim.x) {
        const blas_unit unit = blas_unit_at(&p.blas, (uint32_t)index);
        if (!is_wanted(&p.blas, &unit))
            continue;
        strip_sums sums[STRIPS] = {};
        sum_unit(&p, &unit, &barrier, sums);
        finish_unit(&p.blas, &unit, sums);
        __syncthreads(); /* this unit's use of the ring, before the next one's copies */
    }
}
