/* A tile is one thread's unit of work: a block of one item of d, over all of k. Its operands are
 * decoded into floats a slab of k at a time. No element's bits depend on how d is cut up. */
#ifndef TCMM_CPU_TILE_H
#define TCMM_CPU_TILE_H

#include "core/checked.h"
#include "core/dtype.h"

enum {
    GROUP_ROWS = 6, /* 6 x 16 sums fill 12 of AVX2's 16 registers */
    GROUP_COLS = 16,
    MAX_TILE_ROWS = 192,
    MAX_TILE_COLS = 256,
    /* Whole panels of every type, and few enough s8 products for a float to add them exactly. */
    SLAB_DEPTH = 256
};

typedef struct {
    int64_t item, row, col; /* where it starts in d */
    int64_t rows, cols;
    int64_t stride; /* of `sums` and `spare`: cols, rounded up to whole groups */
    int64_t depth;  /* of the slab in `a` and `b` */
    float *a;       /* [group][depth][GROUP_ROWS], padded with zeros */
    float *b;       /* [group][depth][GROUP_COLS], padded with zeros */
    float *sums;    /* for s8, the bits of integers */
    float *spare;
} tcmm_tile;

static inline void *tcmm_element_at(const tcmm_matrix *matrix, int64_t item, int64_t row,
                                    int64_t col) {
    const int64_t index =
        item * matrix->batch_stride + row * matrix->row_stride + col * matrix->col_stride;
    return (char *)matrix->data + index * tcmm_type_bytes(matrix->dtype);
}

/* Decodes the slab that starts at index `first` of k. */
void tcmm_tile_pack(tcmm_tile *tile, const tcmm_op *op, int64_t first);

/* These two add the slab's products to `sums`: by fmaf in order of k, or as an H100 does. */
void tcmm_tile_fma(const tcmm_tile *tile, float *sums);
void tcmm_tile_hopper(const tcmm_tile *tile, const tcmm_op *op, float *sums);

/* Runs the epilogue and writes d. op's alpha and beta are those to use. */
void tcmm_tile_finish(const tcmm_tile *tile, const tcmm_op *op);

/* All of the above. */
void tcmm_tile_compute(tcmm_tile *tile, const tcmm_op *op, bool as_hopper);

#endif
