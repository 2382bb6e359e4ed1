/* Checks a caller's structs and puts them into the canonical form that back ends rely on. */
#ifndef TCMM_CORE_VALIDATE_H
#define TCMM_CORE_VALIDATE_H

#include <stdbool.h>

#include "core/format.h"
#include "core/weight.h"

/* In the canonical `op`:
 *  - c, the biases and the scales are absent (all zeros) or m x n, broadcast by zero strides; but
 *    with a_rows, scale_a is a.rows x n;
 *  - with scale_block, a scale that is present keeps its own shape instead: scale_a is
 *    a.rows x blocks, and scale_b and scale_gate are each blocks x n or blocks x ceil(n / 128);
 *  - with a weight, b is k x n of a's type, with no data and no strides, and so is the gate with a
 *    gate_weight. An absent weight is all zeros. The two have the same codes, group_shift and
 *    has_zeros, but may differ in batch, in order, and if either is reordered in steps;
 *  - a host 0 is a scalar with no pointer whose real and imaginary parts are both 0;
 *  - c is absent exactly when beta is a host 0; otherwise it is filled in, with d if need be;
 *  - a host alpha of 0 has become k = 0, and with k = 0 the scales (but for scale_d), the weights,
 *    a_rows and alpha_pointer are absent, alpha and scale_block are 0, and an 8-bit b or gate that
 *    went with a 16-bit a has a's type;
 *  - alpha and beta are rounded as they will be used, and are 1 where a pointer replaces them;
 *  - so are alpha_imag and beta_imag, but they are 0 where a pointer replaces them;
 *  - TCMM_FAST_ACCUMULATE is set only with FP8 inputs, in a product that is not extended or BLAS;
 *  - TCMM_CONSTANT_B is set only with k > 0 and no grouping;
 *  - a BLAS product is never extended or reproducible;
 *  - the conjugate flags are set only with complex inputs and k > 0, and TCMM_REAL_DIAGONAL only
 *    with a complex d and a triangle;
 *  - an operand with items has NULL data and batch_stride 0. Where c is filled in with d, c_items
 * is d_items. An operand that is not read has no items;
 *  - gate_slope is not 0 if there is a gate;
 *  - the stride along an extent of 1, the batch included, is 0, and so is each batch stride that
 *    the grouping ignores;
 *  - TCMM_GROUP_ROWS with no groups has k = 0, and no ends, c or biases;
 *  - every element's byte offset fits in int64_t.
 * Without `check_memory`, NULL pointers and overlaps pass: a query does not need the operands. */
tcmm_status tcmm_validate_op(const tcmm_op *given, bool check_memory, tcmm_op *op);

/* `given` may be NULL. */
tcmm_status tcmm_validate_options(const tcmm_options *given, tcmm_options *options);

/* As a message spells it; NULL if there is no such engine. */
const char *tcmm_engine_name(tcmm_engine engine);

/* Whether each 128 of k is summed by itself, and then added to the total with its scales. */
static inline bool tcmm_op_sums_blocks(const tcmm_op *op) {
    return op->scale_block || tcmm_types_are_mixed(op->a.dtype, op->b.dtype);
}

/* Whether it has groups, gathered rows, a gate, a second output or quantised operands. */
static inline bool tcmm_op_is_extended(const tcmm_op *op) {
    return op->grouping != TCMM_UNGROUPED || op->a_rows || op->gate.dtype ||
           op->preactivation.dtype || tcmm_op_sums_blocks(op) ||
           tcmm_weight_is_present(&op->weight);
}

static inline bool tcmm_op_has_items(const tcmm_op *op) {
    return op->a_items || op->b_items || op->c_items || op->d_items;
}

/* Whether it has an f64 or complex type, a triangle or a batch of pointers. */
static inline bool tcmm_op_is_blas(const tcmm_op *op) {
    return tcmm_type_is_blas(op->a.dtype) || op->triangle != TCMM_WHOLE || tcmm_op_has_items(op);
}

/* How many matrices d holds. */
static inline int64_t tcmm_op_output_items(const tcmm_op *op) {
    return op->grouping == TCMM_GROUP_ROWS ? 1 : op->batch;
}

static inline bool tcmm_op_is_empty(const tcmm_op *op) {
    return tcmm_op_output_items(op) == 0 || op->d.rows == 0 || op->d.cols == 0;
}

#endif
