/* The arguments of the dmma kernels, and their layout of shared memory. Valid as C and as CUDA.
 *
 * A stage holds 16 doubles of k for each row of a, and then of b. Each 16 rows are a box of 16
 * lines. A complex b is stored once, not as blocks, so it fills only half of each box. A line is
 * 128 bytes that are adjacent in the operand too:
 *
 *     operand              a line holds
 *     K-major              1 row, at 16 doubles of k
 *     MN-major, complex    8 rows, at 2
 *     MN-major, real       16 rows, at 1
 *
 * Half a warp reads 4 rows at 4 doubles of k, which is the same quarter of 4 lines, or the same
 * half of 2. Each line permutes its quarters, so that these fall into different banks. */
#ifndef TCMM_ENGINES_DMMA_PARAMS_H
#define TCMM_ENGINES_DMMA_PARAMS_H

#include "device/blas/params.h"

enum {
    TCMM_DMMA_SIDE_LOG2 = 4,
    TCMM_DMMA_SIDE = 1 << TCMM_DMMA_SIDE_LOG2, /* of a box: rows, lines, and doubles of k */
    /* One load gives each lane of a warp a double: 8 rows, at a quad of k. */
    TCMM_DMMA_LOAD_ROWS = 8,
    TCMM_DMMA_QUADS = TCMM_DMMA_SIDE / 4
};

/* The ring is followed by the mbarrier of ring.cuh, and then by the heads of heads.cuh. */
enum { TCMM_DMMA_BARRIER_BYTES = 16, TCMM_DMMA_HEAD_BYTES = 2 };

/* See ring.cuh. */
#define TCMM_DMMA_SPLITS_BARRIER(threads) ((threads) > 128)

/* The offset in bytes of the operand's `index`th double in a stage, counted along the lines. */
TCMM_SHARED_CODE uint32_t tcmm_dmma_swizzled(uint32_t index) {
    const uint32_t line = index / TCMM_DMMA_SIDE;
    return (uint32_t)sizeof(double) * (index ^ (line & 1) << 3 ^ (line & 2) << 1);
}

typedef struct {
    uint32_t row, k;
} tcmm_dmma_element;

/* Which double has that index, if a line holds 2^k_log2 of k. */
TCMM_SHARED_CODE tcmm_dmma_element tcmm_dmma_element_at(uint32_t k_log2, uint32_t index) {
    const uint32_t line = index / TCMM_DMMA_SIDE;
    const uint32_t in_line = index % TCMM_DMMA_SIDE;
    const uint32_t in_rows = line & ((TCMM_DMMA_SIDE >> k_log2) - 1);
    const tcmm_dmma_element element = {line - in_rows + (in_line >> k_log2),
                                       (in_rows << k_log2) + (in_line & ((1U << k_log2) - 1))};
    return element;
}

/* The offset of a row and k of the real product. A complex b's odd rows have their parts swapped.
 * The offset of an XOR of rows and of k is the XOR of their offsets. */
TCMM_SHARED_CODE uint32_t tcmm_dmma_offset(uint32_t k_log2, uint32_t doubles_rows, uint32_t row,
                                           uint32_t k) {
    const uint32_t stored = row - row % TCMM_DMMA_SIDE + (row % TCMM_DMMA_SIDE >> doubles_rows);
    const uint32_t in_rows = stored & ((TCMM_DMMA_SIDE >> k_log2) - 1);
    const uint32_t line = stored - in_rows + (k >> k_log2);
    const uint32_t in_line =
        (in_rows << k_log2) + ((k ^ (row & doubles_rows)) & ((1U << k_log2) - 1));
    return tcmm_dmma_swizzled(line * TCMM_DMMA_SIDE + in_line);
}

/* With these as data, one main loop serves every layout. */
typedef struct {
    uint64_t box_bytes, step_bytes; /* in the operand: to the next 16 rows, and the next 16 of k */
    uint32_t k_log2;
    uint32_t has_vectors; /* a line is 8 aligned pairs of doubles, if its item is aligned */
    uint32_t load_offsets[TCMM_DMMA_SIDE / TCMM_DMMA_LOAD_ROWS][TCMM_DMMA_QUADS];
} tcmm_dmma_layout;

typedef struct {
    tcmm_blas_params blas;
    tcmm_dmma_layout a, b;
    int32_t run_steps; /* see heads.cuh */
} tcmm_dmma_params;

#endif
