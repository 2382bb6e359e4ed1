/* A plan whose packed operands outgrow the workspace works in pieces: boxes of batch x m x n x k,
 * each packed and then multiplied. Along k, sums are carried from piece to piece unrounded, so
 * pieces never change a result's bits. */
#ifndef TCMM_PLAN_PIECES_H
#define TCMM_PLAN_PIECES_H

#include "plan/engine.h"
#include "plan/product.h"

/* The planes that the row's f32 operands are split into; 1 for other types. */
static inline int tcmm_planes(const tcmm_variant *variant) {
    return variant->family == TCMM_FAMILY_WGMMA ? variant->depth : 1;
}

/* The steps, of 128 bytes in each plane, that cover the product's k. */
int64_t tcmm_steps(const tcmm_variant *variant, const tcmm_product *product);

/* Counts the tiles that only fill up a cluster too. */
int64_t tcmm_tile_count(const tcmm_plan *plan, int64_t batch, int64_t m, int64_t n);

/* Sets the plan's piece to the largest that fits in `limit` bytes when k is cut into `k_pieces`,
 * and its workspace_bytes. Returns false if there is none. */
bool tcmm_fit_pieces(tcmm_plan *plan, const tcmm_product *product, const tcmm_facts *facts,
                     int64_t k_pieces, size_t limit);

tcmm_extent tcmm_piece_counts(const tcmm_plan *plan, const tcmm_product *product);

typedef struct {
    tcmm_work work;
    tcmm_pack_job jobs[2]; /* for a and b; `to` is NULL for one that is not packed */
} tcmm_piece;

/* The piece that starts at `first`. */
void tcmm_piece_at(const tcmm_plan *plan, const tcmm_product *product, const tcmm_facts *facts,
                   void *workspace, tcmm_extent first, tcmm_piece *piece);

#endif
