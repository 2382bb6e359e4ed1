/* From a sum and its error to the values that d's element may hold. */
#include <float.h>
#include <math.h>

#include "support/oracle_parts.h"

double oracle_scalar(const tcmm_op *op, double value, const void *pointer) {
    if (op->d.dtype == TCMM_S32)
        return pointer ? *(const int32_t *)pointer : value;
    return pointer ? *(const float *)pointer : (float)value;
}

static double get_or(const tcmm_matrix *matrix, int64_t item, int64_t row, int64_t col,
                     double absent) {
    return matrix->dtype ? test_get(matrix, item, row, col) : absent;
}

static double wrapping_product(double x, double y) {
    return (int32_t)(uint32_t)((int64_t)x * (int64_t)y);
}

linear_terms oracle_terms(const tcmm_op *op, int64_t item, int64_t row, int64_t col) {
    const double alpha = oracle_scalar(op, op->alpha, op->alpha_pointer);
    const double beta = oracle_scalar(op, op->beta, op->beta_pointer);
    linear_terms terms = {.bias = get_or(&op->bias, item, row, col, 0)};
    if (alpha != 0 && op->a.cols > 0)
        terms.factor =
            alpha * get_or(&op->scale_a, item, row, 0, 1) * get_or(&op->scale_b, item, 0, col, 1);
    if (beta != 0) {
        const double c = test_get(op->c.dtype ? &op->c : &op->d, item, row, col);
        terms.c = op->d.dtype == TCMM_S32 ? wrapping_product(beta, c) : beta * c;
    }
    return terms;
}

static bool is_float(double value) {
    return value == (float)value;
}

static estimate combine(estimate sum, linear_terms terms) {
    const double scaled = terms.factor * sum.value;
    const double value = scaled + terms.c + terms.bias;
    const double error = fabs(terms.factor) * sum.error;
    const double size = fabs(scaled) + error + fabs(terms.c) + fabs(terms.bias);
    if (isinf(sum.error) || (isfinite(size) && size > FLT_MAX))
        return (estimate){value, INFINITY};
    const bool exact = error == 0 && is_float(sum.value) && is_float(terms.factor) &&
                       is_float(scaled) && is_float(terms.c) && is_float(scaled + terms.c) &&
                       is_float(value);
    if (exact || !isfinite(value))
        return (estimate){value, 0};
    /* At most six roundings, in any order. */
    return (estimate){value, error + 6 * (0x1p-24 * size + 0x1p-150)};
}

static double gate(double x, tcmm_activation activation) {
    if (activation == TCMM_GELU_ERF)
        return erfc(-x * M_SQRT1_2) / 2;
    if (activation == TCMM_GELU_TANH)
        return (1 + tanh(sqrt(M_2_PI) * (x + 0.044715 * x * x * x))) / 2;
    return 1 / (1 + exp(-x));
}

/* No activation's slope passes 1.13, and a gate in FP32 is good to 2^-20. */
static estimate activate_smoothly(estimate x, tcmm_activation activation) {
    if (!isfinite(x.value))
        return (estimate){x.value, x.value < 0 ? INFINITY : x.error};
    return (estimate){x.value * gate(x.value, activation),
                      1.13 * x.error + 0x1p-20 * fabs(x.value) + 0x1p-149};
}

allowed oracle_finish(const tcmm_op *op, estimate sum, linear_terms terms) {
    estimate x = {0};
    if (op->d.dtype == TCMM_S32)
        x.value =
            wrapping_product(wrapping_product(terms.factor, sum.value) + terms.c + terms.bias, 1);
    else
        x = combine(sum, terms);
    if (op->activation > TCMM_RELU)
        x = activate_smoothly(x, op->activation);
    const double least = op->activation == TCMM_RELU ? 0 : -INFINITY;
    const double low = x.value - x.error;
    const double high = x.value + x.error;
    return (allowed){test_round(low < least ? least : low, op->d.dtype),
                     test_round(high < least ? least : high, op->d.dtype), isinf(x.error)};
}
