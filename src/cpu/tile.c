#include "cpu/tile.h"

static int64_t padded_elements(const tcmm_tile *tile) {
    return tcmm_round_up(tile->rows, GROUP_ROWS) * tile->stride;
}

static void clear(const tcmm_tile *tile, float *sums) {
    memset(sums, 0, (size_t)padded_elements(tile) * sizeof *sums);
}

static void add_wrapping(const tcmm_tile *tile, float *sums) {
    clear(tile, tile->spare);
    tcmm_tile_fma(tile, tile->spare);
    for (int64_t i = 0; i < tile->rows * tile->stride; i++) {
        const uint32_t total = tcmm_float_bits(sums[i]) + (uint32_t)(int32_t)tile->spare[i];
        memcpy(&sums[i], &total, sizeof total);
    }
}

static void sum_over_k(tcmm_tile *tile, const tcmm_op *op, bool as_hopper, float *sums) {
    clear(tile, sums);
    for (int64_t first = 0; op->alpha != 0 && first < op->a.cols; first += tile->depth) {
        tcmm_tile_pack(tile, op, first);
        if (op->a.dtype == TCMM_S8)
            add_wrapping(tile, sums);
        else if (as_hopper)
            tcmm_tile_hopper(tile, op, sums);
        else
            tcmm_tile_fma(tile, sums);
    }
}

/* One IEEE chain for each panel of k, added up in order. */
static float ieee_panels(const tcmm_op *op, int64_t item, int64_t row, int64_t col) {
    enum { PANEL = 64 };
    const float *a = tcmm_element_at(&op->a, item, row, 0);
    const float *b = tcmm_element_at(&op->b, item, 0, col);
    float total = 0;
    for (int64_t first = 0; first < op->a.cols; first += PANEL) {
        float chain = 0;
        for (int64_t l = first; l < first + PANEL && l < op->a.cols; l++)
            chain = fmaf(a[l * op->a.col_stride], b[l * op->b.row_stride], chain);
        total += chain;
    }
    return total;
}

/* Split floats cannot be trusted with sums that overflow, or that come near to underflow. */
static void redo_extreme_sums(tcmm_tile *tile, const tcmm_op *op) {
    for (int64_t row = 0; row < tile->rows; row++)
        for (int64_t col = 0; col < tile->cols; col++) {
            float *sum = &tile->sums[row * tile->stride + col];
            const float size = fabsf(*sum);
            if (size != 0 && !(size >= 0x1p-100F && size < INFINITY))
                *sum = ieee_panels(op, tile->item, tile->row + row, tile->col + col);
        }
}

void tcmm_tile_compute(tcmm_tile *tile, const tcmm_op *op, bool as_hopper) {
    sum_over_k(tile, op, as_hopper, tile->sums);
    if (as_hopper && op->a.dtype == TCMM_F32)
        redo_extreme_sums(tile, op);
    tcmm_tile_finish(tile, op);
}
