/* Seeded random numbers (SplitMix64). They use no libm, so every machine draws the same bits. */
#ifndef TCMM_SUPPORT_RANDOM_H
#define TCMM_SUPPORT_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

/* Any value is a good seed: `test_rng rng = {7};` */
typedef struct {
    uint64_t state;
} test_rng;

static inline uint64_t test_random(test_rng *rng) {
    uint64_t x = rng->state += 0x9e3779b97f4a7c15U;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    x = (x ^ x >> 27) * 0x94d049bb133111ebU;
    return x ^ x >> 31;
}

/* Folds `value` into a hash or a seed. */
static inline uint64_t test_mix(uint64_t hash, uint64_t value) {
    test_rng rng = {hash * 0xd1342543de82ef95U + value};
    return test_random(&rng);
}

/* Both ends are included. */
static inline int64_t test_between(test_rng *rng, int64_t low, int64_t high) {
    return low + (int64_t)(test_random(rng) % (uint64_t)(high - low + 1));
}

static inline bool test_one_in(test_rng *rng, int64_t n) {
    return test_between(rng, 1, n) == 1;
}

/* In [0, 1). */
static inline double test_uniform(test_rng *rng) {
    return (double)(test_random(rng) >> 11) * 0x1p-53;
}

/* Close to N(0, 1): a sum of three uniform numbers. */
static inline double test_normal(test_rng *rng) {
    const double first = test_uniform(rng);
    const double second = test_uniform(rng);
    return 2 * (first + second + test_uniform(rng)) - 3;
}

#endif
