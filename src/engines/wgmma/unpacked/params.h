/* The arguments of the kernels that make their own planes. Valid as C and as CUDA. */
#ifndef TCMM_ENGINES_WGMMA_UNPACKED_PARAMS_H
#define TCMM_ENGINES_WGMMA_UNPACKED_PARAMS_H

#include "engines/wgmma/blas/params.h"

/* A tile is square, of `side` rows. A warpgroup fills an operand's part of a stage. With the
 * smaller tile, two pairs of them take the steps in turn. */
#define TCMM_UNPACKED_TURNS(side) (128 / (side))
#define TCMM_UNPACKED_THREADS(side) (2 * (side) + 2 * 128 * TCMM_UNPACKED_TURNS(side))
#define TCMM_UNPACKED_STAGES(side) (2 * TCMM_UNPACKED_TURNS(side))
#define TCMM_UNPACKED_STAGE_BYTES(side) (2 * TCMM_F32_PLANES * TCMM_PANEL_BYTES * (side))

/* A word of a plane holds two values, TCMM_UNPACKED_ROW_WORDS apart along k. Without vectors, a
 * thread's words of a step lie in every fourth row, or side by side in one row if the operand runs
 * down. */
enum { TCMM_UNPACKED_ROW_WORDS = TCMM_PLANE_VALUES / 2, TCMM_UNPACKED_ROWS_APART = 4 };

/* With vectors, a warpgroup takes this many rows at a time or, if they run down, this much of k. */
enum { TCMM_UNPACKED_VECTOR_ROWS = 16 };
#define TCMM_UNPACKED_VECTOR_K(side) (1024 / (side))

/* In bytes. They wrap, since a thread steps past the operand's ends. */
typedef struct {
    uint64_t next;      /* from one load to the next that uses the same address */
    uint64_t next_step; /* more, after the last of a step */
} tcmm_unpacked_strides;

typedef struct {
    tcmm_blas_operand operand;
    uint64_t k_bytes;
    tcmm_unpacked_strides by_value, by_vector;
    uint32_t has_vectors; /* in any item that starts on 16 bytes */
} tcmm_unpacked_walk;

typedef struct {
    tcmm_wgmma_blas_params blas;
    tcmm_unpacked_walk walks[2]; /* of a and of b */
} tcmm_unpacked_params;

#endif
