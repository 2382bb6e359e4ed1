/* A consumer warp's life: for each of its units, multiply and then store. */
#pragma once

#include "device/ptx/grid.cuh"
#include "engines/wgmma/activation.cuh"
#include "engines/wgmma/addends.cuh"
#include "engines/wgmma/floats.cuh"
#include "engines/wgmma/multiply.cuh"
#include "engines/wgmma/partials.cuh"
#include "engines/wgmma/raw.cuh"
#include "engines/wgmma/store_boxes.cuh"
#include "engines/wgmma/store_rows.cuh"
#include "engines/wgmma/vectors.cuh"

TCMM_DEVICE uint32_t accs_inside(const tcmm_wgmma_params *p, corner strip) {
    uint32_t live = 0;
#pragma unroll
    for (int acc = 0; acc < ACCS; acc++)
        live |= (strip.row + acc * TCMM_WGMMA_ROWS < (int)p->product.m) << acc;
    return strip.col < (int)p->product.n ? live : 0;
}

/* The steps of device/epilogue.cuh, each one pass over the registers that costs nothing when it
 * is not asked for. Pinning the sums between passes halves the time to compile. */
TCMM_DEVICE void apply_epilogue(const tcmm_wgmma_params *p, uint32_t warp, corner first,
                                sum_t sums[ACCS][SUMS]) {
    const epilogue_scalars scalars = load_scalars(&p->product.out);
    apply_scales(p, warp, scalars.alpha, sums);
    pin_sums(sums);
    apply_addends(p, scalars.beta, first, sums);
    pin_sums(sums);
    apply_vector_bias(p, warp, sums);
    pin_sums(sums);
    apply_activation(p, sums);
    pin_sums(sums);
}

TCMM_DEVICE void store_unit(const tcmm_wgmma_params *p, output_queue *queue, work_unit unit,
                            corner strip, sum_t sums[ACCS][SUMS]) {
    uint32_t live = accs_inside(p, strip);
    if (!PINGPONG && p->cluster_k > 1)
        live = cluster_sum(p, queue->warp, unit, live, sums);
    if (!live)
        return;
    if (unit.tile >= p->partials.first_tile) {
        store_partials(p, queue->warp, unit, live, sums);
        return;
    }
    if (HAS_PLANES) {
        finish_floats(p, queue->warp, strip, sums[0]);
        stage_vectors(p, queue->warp, strip);
    }
    pin_sums(sums);
    if (!p->plain)
        apply_epilogue(p, queue->warp, strip, sums);
    if (!can_store_boxes(p, strip))
        store_rows(p, queue->warp, strip, live, sums);
    else
        store_boxes(p, queue, strip, live, sums);
}

TCMM_DEVICE void prefetch_epilogue(const tcmm_wgmma_params *p, uint32_t warp, work_unit unit,
                                   corner strip) {
    if (p->plain || unit.tile >= p->partials.first_tile)
        return;
    prefetch_c(p, strip);
    if (!HAS_PLANES)
        stage_vectors(p, warp, strip);
}

TCMM_DEVICE void consume(const tcmm_wgmma_params *p, const tensor_map *d_map, uint32_t warp) {
    const uint32_t consumer = warp / 4;
    const uint32_t turns = PINGPONG ? 2 : 1;
    output_queue queue = {d_map, warp, 0};
    ring_position at = {0, 0};
    const bool is_lifted = INPUT == TCMM_INPUT_F32 && !p->floats.reproducible;
    if (p->carry || is_lifted)
        grid_wait_for_previous();
    const bool in_fp64 = is_lifted && !RAW && needs_fp64(&p->floats);
    const float limit = RAW ? limit_for_a(&p->floats) : 0;
    for (uint32_t index = blockIdx.x + consumer % turns * gridDim.x; index < p->units;
         index += turns * gridDim.x) {
        const work_unit unit = unit_at(p, index);
        sum_t sums[ACCS][SUMS];
        /* A cluster that splits k adds what is carried last, to keep its chains short. */
#pragma unroll
        for (int acc = 0; acc < ACCS; acc++)
            start_strip(p->cluster_k > 1 ? NULL : p->carry, warp, unit.tile, acc, sums[acc]);
        const stage_zero zero = stage_zero_of(p, warp);
        const int width = instruction_width(p, cols_inside(p, tile_corner(p, opaque(unit.tile))));
        /* Ping-pong consumers take turns on the Tensor Cores. That also keeps one from running a
         * whole lap ahead in the ring, where parities would mislead it. */
        if (PINGPONG && index != blockIdx.x) {
            ring_skip(p, &at, p->steps);
            named_barrier_wait(consumer_barrier(consumer), 256);
        }
        if (RAW)
            multiply_raw(p, warp, zero, &at, unit.steps, width, limit, sums[0]);
        else if (in_fp64)
            multiply_in_fp64(p, warp, zero, &at, unit.steps, sums[0]);
        else
            multiply_begin(p, zero, &at, unit.steps, width, sums);
        if (PINGPONG && index + gridDim.x < p->units)
            named_barrier_arrive(consumer_barrier(1 - consumer), 256);

        /* The previous kernel's accesses, before this warp's to c, the vectors and d. Waiting this
         * late lets the way into the loop overlap that kernel. */
        grid_wait_for_previous();
        /* The last step is still running: a free moment to find the tile, and for loads. */
        corner strip = tile_corner(p, unit.tile);
        strip.row += first_row_in_tile(warp);
        prefetch_epilogue(p, warp, unit, strip);
        multiply_end(p, zero, at, sums);
        store_unit(p, &queue, unit, strip, sums);
    }
    wait_for_slots(0); /* TMA's reads of the slots, before the block's memory is given up */
}
