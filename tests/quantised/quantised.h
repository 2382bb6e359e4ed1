/* Tests of 4-bit and 8-bit weights, block scales and quantised results. They carry on after a wrong
 * result, and end with the table of gpu/ledger.h. */
#ifndef TCMM_QUANTISED_QUANTISED_H
#define TCMM_QUANTISED_QUANTISED_H

#include "gpu/ledger.h"
#include "gpu/plans.h"

enum { ENDLESS_PATIENCE = INT32_MAX };

/* Mostly 4-bit weights, which have the most variety. The cycle's length is a prime. */
static inline case_quantised_kind kind_for(int index) {
    static const case_quantised_kind cycle[] = {
        CASE_WEIGHTS, CASE_BLOCKS, CASE_WEIGHTS, CASE_BYTES, CASE_WEIGHTS,    CASE_BLOCKS,
        CASE_WEIGHTS, CASE_BLOCKS, CASE_WEIGHTS, CASE_BYTES, CASE_WEIGHTS,    CASE_BLOCKS,
        CASE_WEIGHTS, CASE_BLOCKS, CASE_WEIGHTS, CASE_BYTES, CASE_RESULT_ONLY};
    return cycle[(size_t)index % (sizeof cycle / sizeof *cycle)];
}

/* Reproducible mode may refuse scale_d, and a gate with an order of its own. */
static inline void make_reproducible(test_case *call) {
    call->flags = TCMM_REPRODUCIBLE;
    call->quantisation.scale_d = (case_operand){0};
    call->quantisation.gate_weight.shuffle = 0;
}

void known_part_of_a_block(void **state);
void known_block_of_zeros(void **state);
void known_zero_points(void **state);
void known_groups_that_do_not_divide_k(void **state);
void known_ends_of_e8m0(void **state);

void step_quantize(void **state);
void step_unpack(void **state);

void random_calls(void **state);
void tile_edges(void **state);
void tile_dealing(void **state);

void bits_are_the_cpus(void **state);
void bits_depend_on_neither_routing_nor_m(void **state);

void graphs_follow_new_inputs(void **state);

void the_oracle_sees_one_wrong_code(void **state);
void the_oracle_sees_unrounded_weights(void **state);
void the_oracle_sees_one_wrong_block_scale(void **state);
void the_oracle_sees_a_wrong_quantised_result(void **state);

#endif
