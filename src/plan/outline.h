/* A plan's first piece in outline: all that its cost depends on, and far quicker to work out than
 * the piece itself. */
#ifndef TCMM_PLAN_OUTLINE_H
#define TCMM_PLAN_OUTLINE_H

#include "plan/pieces.h"

/* The piece's part of a or b, as the engine finds it: packed, if the plan packs it. */
typedef struct {
    double bytes;
    bool mn_major;
    bool straddles;    /* its runs of adjacent elements start off cache-line boundaries */
    bool cuts_sectors; /* and even off those of 32 bytes */
} tcmm_operand_outline;

/* The piece's sizes are the plan's piece_m, piece_n, piece_k and piece_batch. */
typedef struct {
    const tcmm_product *product; /* all of it, not only the piece */
    tcmm_extent pieces;          /* how many there are along each axis */
    tcmm_operand_outline a, b;
    int element_bytes; /* of a and b; of one plane, if they are planes */
    double d_bytes;
    int64_t steps;
    int64_t rows, cols; /* of clusters, in one item of the batch */
    int64_t tiles, split_tiles;
    double share; /* of the tiles that are not skipped. The two counts and d_bytes are of those */
} tcmm_outline;

/* The plan must have its pieces; see cut.h. `product` must outlive the outline. */
void tcmm_outline_of(const tcmm_plan *plan, const tcmm_product *product, tcmm_outline *outline);

/* The bytes of a, b and d, each moved once. */
static inline double tcmm_outline_bytes(const tcmm_outline *outline) {
    return outline->a.bytes + outline->b.bytes + outline->d_bytes;
}

#endif
