/* Arithmetic on sizes and offsets. */
#ifndef TCMM_CORE_CHECKED_H
#define TCMM_CORE_CHECKED_H

#include <stdbool.h>
#include <stdint.h>

/* These two return whether the result fits. */
static inline bool tcmm_checked_add(int64_t x, int64_t y, int64_t *sum) {
    return !__builtin_add_overflow(x, y, sum);
}

static inline bool tcmm_checked_mul(int64_t x, int64_t y, int64_t *product) {
    return !__builtin_mul_overflow(x, y, product);
}

/* These two take x, y >= 0, and give INT64_MAX for a result that does not fit. */
static inline int64_t tcmm_saturating_add(int64_t x, int64_t y) {
    int64_t sum = 0;
    return tcmm_checked_add(x, y, &sum) ? sum : INT64_MAX;
}

static inline int64_t tcmm_saturating_mul(int64_t x, int64_t y) {
    int64_t product = 0;
    return tcmm_checked_mul(x, y, &product) ? product : INT64_MAX;
}

/* For x >= 0 and unit > 0. */
static inline int64_t tcmm_ceil_div(int64_t x, int64_t unit) {
    return x / unit + (x % unit != 0);
}

/* For x >= 0 and unit > 0. Saturates. */
static inline int64_t tcmm_round_up(int64_t x, int64_t unit) {
    return tcmm_saturating_mul(tcmm_ceil_div(x, unit), unit);
}

static inline int64_t tcmm_min(int64_t x, int64_t y) {
    return x < y ? x : y;
}

static inline int64_t tcmm_max(int64_t x, int64_t y) {
    return x > y ? x : y;
}

/* |x|, which unlike llabs is defined for INT64_MIN. */
static inline uint64_t tcmm_magnitude(int64_t x) {
    return x < 0 ? 0 - (uint64_t)x : (uint64_t)x;
}

#endif
