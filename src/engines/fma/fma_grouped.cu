/* Extended products on CUDA cores, for any strides and GPU. Each sum is one chain of fused
 * multiply-adds, as in tiled.cuh, or a total of scaled chains. s8 sums are exact.
 *
 * Blocks stay for the whole product, since each must first index the groups. A gate is a second
 * pass over the tile. */
#include "device/ptx/grid.cuh"
#include "engines/fma/grouped_epilogue.cuh"

/* Returns the scalars for the tile's epilogue. */
TCMM_DEVICE epilogue_scalars sum_tile(const tcmm_fma_grouped_params *p, tile_place place,
                                      uint32_t sums[SUMS], uint32_t gates[SUMS]) {
    const tcmm_grouped_product *grouped = &p->grouped;
    const tcmm_epilogue *out = &grouped->product.out;
    epilogue_scalars scalars = load_scalars(out);
    if (place.strip.k == place.strip.k_end || is_past_last_end(grouped, place.strip) ||
        place.col >= grouped->product.n)
        scalars.alpha.integer = 0;
    const bool multiplies =
        out->d.dtype == TCMM_S32 ? scalars.alpha.integer != 0 : scalars.alpha.real != 0;
#pragma unroll 1
    for (int pass = !multiplies ? 0 : grouped->gate.b.data ? 2 : 1; pass > 0; pass--) {
#pragma unroll
        for (int i = 0; i < SUMS; i++) {
            gates[i] = sums[i];
            sums[i] = 0;
        }
        const right_operand b = {pass == 2 ? grouped->gate.b : grouped->product.b,
                                 pass == 2 ? p->walk_gate : p->walk_b,
                                 pass == 2 ? &grouped->gate.quantisation : &grouped->quantisation};
        if (INTEGER_SUMS)
            sum_exactly(p, &b, place, sums);
        else if (SCALED_SUMS)
            sum_scaled(p, &b, place, sums);
        else
            add_products(p, &b, place, sums);
    }
    return scalars;
}

/* One tile, or the two that share the scales of a quantised d. */
TCMM_DEVICE void compute_unit(const tcmm_fma_grouped_params *p, tile_place first) {
    const bool quantises = TCMM_QUANTISED && p->grouped.d_scales.data;
    uint32_t left[SUMS] = {};
#pragma unroll 1
    for (tile_place place = first;; place.col += TCMM_TILE_N) {
        uint32_t sums[SUMS] = {};
        uint32_t gates[SUMS] = {};
        const epilogue_scalars scalars = sum_tile(p, place, sums, gates);
        if (!quantises) {
            put_tile(p, scalars, place, sums, gates);
            return;
        }
        finish_tile(&p->grouped, scalars, place, sums, gates);
        if (place.col != first.col) {
            put_blocks(&p->grouped, first, left, sums);
            return;
        }
#pragma unroll
        for (int i = 0; i < SUMS; i++)
            left[i] = sums[i];
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, TCMM_BLOCKS_PER_SM)
    TCMM_NAME(const __grid_constant__ tcmm_fma_grouped_params p) {
    __shared__ group_index index;
    grid_wait_for_previous();
    grid_admit_next(); /* second, as TCMM_CONSTANT_B promises of a gated product */
    const int64_t units = index_groups(&p.grouped, &index) * p.units_across;
    for (int64_t unit = blockIdx.x; unit < units; unit += gridDim.x) {
        const int64_t strip = unit / p.units_across;
        const tile_place place = {strip_at(&p.grouped, &index, strip),
                                  (unit - strip * p.units_across) * p.unit_cols};
        compute_unit(&p, place);
    }
}
