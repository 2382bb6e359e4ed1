/* The product on CUDA cores, for any type, strides and GPU. Each sum is one chain of fused
 * multiply-adds in order of k, from +0.
 *
 * A block computes a tile from two pairs of slabs (slab.cuh), filling one pair while it multiplies
 * the other. A thread's rows and columns come in runs of four, spread over the tile, so that it
 * reads them with vector loads that meet on no bank. */
#include "kernels/fma/slab.cuh"
#include "kernels/ptx/grid.cuh"
#include "kernels/quad.cuh"

enum {
    SUMS = TCMM_TILE_M * TCMM_TILE_N / THREADS, /* for each thread */
    COLS = SUMS > 16 ? 8 : 4,
    ROWS = SUMS / COLS,
    ROW_RUN = ROWS < RUN ? ROWS : RUN,
    THREADS_ACROSS = TCMM_TILE_N / COLS,
    ROW_RUNS_APART = THREADS / THREADS_ACROSS * ROW_RUN,
    COL_RUNS_APART = THREADS_ACROSS * RUN,
    BLOCKS_PER_SM = TCMM_FMA_BLOCKS_PER_SM(TCMM_TILE_M, TCMM_TILE_N)
};

typedef struct {
    uint32_t a[TCMM_TILE_M * SLAB_K], b[TCMM_TILE_N * SLAB_K];
} slab_pair;

/* A tile, and the range of k to sum for it. */
typedef struct {
    int64_t item, row, col;
    int64_t k, k_end;
} unit_place;

TCMM_DEVICE int first_own_row(void) {
    return (int)(threadIdx.x / THREADS_ACROSS) * ROW_RUN;
}

TCMM_DEVICE int first_own_col(void) {
    return (int)(threadIdx.x % THREADS_ACROSS) * RUN;
}

TCMM_DEVICE uint32_t multiply_add(uint32_t a, uint32_t b, uint32_t sum) {
    if (WHOLE_SUMS)
        return a * b + sum;
    return __float_as_uint(fmaf(__uint_as_float(a), __uint_as_float(b), __uint_as_float(sum)));
}

TCMM_DEVICE void read_run(const uint32_t *from, int length, uint32_t *to) {
    if (length == 1) {
        to[0] = from[0];
        return;
    }
    const uint4 run = *(const uint4 *)from;
    to[0] = run.x;
    to[1] = run.y;
    to[2] = run.z;
    to[3] = run.w;
}

TCMM_DEVICE void multiply_slabs(const slab_pair *slabs, uint32_t sums[SUMS]) {
#pragma unroll
    for (int k = 0; k < SLAB_K; k++) {
        const uint32_t *own_a = &slabs->a[slab_index(TCMM_TILE_M, first_own_row(), k)];
        const uint32_t *own_b = &slabs->b[slab_index(TCMM_TILE_N, first_own_col(), k)];
        uint32_t a[ROWS];
        uint32_t b[COLS];
#pragma unroll
        for (int i = 0; i < ROWS; i += ROW_RUN)
            read_run(own_a + i / ROW_RUN * ROW_RUNS_APART, ROW_RUN, &a[i]);
#pragma unroll
        for (int j = 0; j < COLS; j += RUN)
            read_run(own_b + j / RUN * COL_RUNS_APART, RUN, &b[j]);
#pragma unroll
        for (int i = 0; i < SUMS; i++)
            sums[i] = multiply_add(a[i / COLS], b[i % COLS], sums[i]);
    }
}

TCMM_DEVICE void sum_range(const tcmm_fma_params *p, unit_place place, uint32_t sums[SUMS]) {
    __shared__ __align__(16) slab_pair slabs[2];
    const tcmm_product *product = &p->product;
    slab_reader a = slab_reader_at(&product->a, &p->walk_a, TCMM_TILE_M, product->m, place.item,
                                   place.row, place.k);
    slab_reader b = slab_reader_at(&product->b, &p->walk_b, TCMM_TILE_N, product->n, place.item,
                                   place.col, place.k);
    /* Each round loads one slab and multiplies the one before, so there is one round to spare. */
    bool filled = false;
    int stage = 0;
#pragma unroll 1
    for (int64_t left = place.k_end - place.k; left > 0 || filled; left -= SLAB_K) {
        slab_runs runs_a;
        slab_runs runs_b;
        const int depth = (int)min(left, (int64_t)SLAB_K);
        slab_load(&a, depth, &runs_a);
        slab_load(&b, depth, &runs_b);
        if (filled)
            multiply_slabs(&slabs[stage], sums);
        stage ^= 1;
        slab_store(&a, &runs_a, slabs[stage].a);
        slab_store(&b, &runs_b, slabs[stage].b);
        /* This round's stores before the next one's reads, and its reads before those stores. */
        __syncthreads();
        filled = left > 0;
    }
}

/* Whole tiles come first, and then the ranges of each split tile. */
TCMM_DEVICE unit_place unit_at(const tcmm_fma_params *p, uint32_t unit) {
    const tcmm_partials *partials = &p->partials;
    unit_place place = {0, 0, 0, 0, p->product.k};
    uint32_t index = unit;
    if (unit >= partials->first_tile) {
        const uint32_t split = (unit - partials->first_tile) % partials->splits;
        index = partials->first_tile + (unit - partials->first_tile) / partials->splits;
        place.k = (int64_t)tcmm_split_start(p->steps, partials->splits, split) * p->step_k;
        place.k_end =
            min(place.k_end,
                (int64_t)tcmm_split_start(p->steps, partials->splits, split + 1) * p->step_k);
    }
    const tcmm_tile tile = tcmm_tile_at(&p->order, index);
    place.item = tile.item;
    place.row = (int64_t)tile.row * TCMM_TILE_M;
    place.col = (int64_t)tile.col * TCMM_TILE_N;
    return place;
}

/* Sends the sums through the epilogue, or to the workspace. Moving them down a quad each round
 * lets the loop stay rolled. */
TCMM_DEVICE void put_sums(const tcmm_fma_params *p, uint32_t unit, unit_place place,
                          uint32_t sums[SUMS]) {
    const tcmm_product *product = &p->product;
    const epilogue_scalars scalars = load_scalars(&product->out);
    const int rows = (int)min(product->m - place.row, (int64_t)TCMM_TILE_M);
    const int cols = (int)min(product->n - place.col, (int64_t)TCMM_TILE_N);
#pragma unroll 1
    for (uint32_t at = 0; at < SUMS; at += TCMM_QUAD) {
        const uint4 quad = make_uint4(sums[0], sums[1], sums[2], sums[3]);
#pragma unroll
        for (int i = 0; i + TCMM_QUAD < SUMS; i++)
            sums[i] = sums[i + TCMM_QUAD];
        const int row =
            first_own_row() + (int)(at / COLS / ROW_RUN * ROW_RUNS_APART + at / COLS % ROW_RUN);
        const int col = first_own_col() + (int)(at % COLS / RUN * COL_RUNS_APART);
        if (row >= rows || col >= cols)
            continue;
        if (unit < p->partials.first_tile) {
            finish_quad(&product->out, p->form, scalars, quad, WHOLE_SUMS, place.item,
                        place.row + row, place.col + col, min(cols - col, (int)TCMM_QUAD));
        } else {
            uint32_t *tile = (uint32_t *)p->partials.sums +
                             (uint64_t)(unit - p->partials.first_tile) * TCMM_TILE_M * TCMM_TILE_N;
            *(uint4 *)&tile[row * TCMM_TILE_N + col] = quad;
        }
    }
}

TCMM_DEVICE bool alpha_is_zero(const tcmm_epilogue *out) {
    const tcmm_scalar alpha = load_scalars(out).alpha;
    return out->d.dtype == TCMM_S32 ? alpha.whole == 0 : alpha.real == 0;
}

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    TCMM_NAME(const __grid_constant__ tcmm_fma_params p) {
    grid_admit_next();
    for (uint64_t unit = blockIdx.x; unit < p.units; unit += gridDim.x) {
        const unit_place place = unit_at(&p, (uint32_t)unit);
        if (place.row >= p.product.m || place.col >= p.product.n)
            continue;
        grid_wait_for_previous(); /* this late, so that the divisions above overlap other work */
        uint32_t sums[SUMS] = {};
        if (!alpha_is_zero(&p.product.out))
            sum_range(&p, place, sums);
        put_sums(&p, (uint32_t)unit, place, sums);
    }
    grid_wait_for_previous(); /* for a block that had nothing to do */
}
