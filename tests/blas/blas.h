/* Tests of BLAS products: f64, complex numbers, triangles and batches of pointers. */
#ifndef TCMM_BLAS_BLAS_H
#define TCMM_BLAS_BLAS_H

#include "gpu/plans.h"

enum { PATIENCE = 12 }; /* failures, after which a test stops */

void complex_products_worked_by_hand(void **state);
void a_real_scalar_keeps_an_infinity_in_its_part(void **state);
void doubles_keep_all_their_bits(void **state);
void an_empty_batch_of_pointers_succeeds(void **state);

void random_calls(void **state);

void tile_edges(void **state);
void late_small_terms_are_kept(void **state);
void tiny_items(void **state);
void a_graph_follows_new_pointers(void **state);

void the_oracle_sees_wrong_values(void **state);
void the_oracle_sees_wrong_products(void **state);
void stray_writes_are_seen(void **state);

#endif
