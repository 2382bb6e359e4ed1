/* Summing k in runs, with no second set of registers.
 *
 * A sum's rounding errors grow with its size. So after each run its head, which is its first 16
 * bits, moves to shared memory, and only what is left of it stays in the Tensor Core. */
#pragma once

#include "engines/dmma/config.cuh"

enum { OWN_SUMS = STRIPS * FRAGMENTS * 4 };

/* A word holds the heads of two sums. A thread reads only its own. */
TCMM_DEVICE uint32_t *own_heads(int sum) {
    return (uint32_t *)(shared + RING_BYTES + TCMM_DMMA_BARRIER_BYTES) + sum / 2 * THREADS +
           threadIdx.x;
}

TCMM_DEVICE double *sum_at(strip_sums sums[STRIPS], int i) {
    return &sums[i / 4 / FRAGMENTS][i / 4 % FRAGMENTS][i % 4];
}

/* Inf and NaN stay in the sum, since taking Inf from itself would make NaN. */
TCMM_DEVICE uint32_t head_word(double sum) {
    const uint32_t exponent = 0x7ff00000;
    const uint32_t high = (uint32_t)__double2hiint(sum);
    return (high & exponent) == exponent ? 0 : high;
}

TCMM_DEVICE void add_heads(strip_sums sums[STRIPS], double sign) {
#pragma unroll
    for (int i = 0; i < OWN_SUMS; i++) {
        const uint32_t high = i % 2 ? *own_heads(i) & 0xffff0000 : *own_heads(i) << 16;
        *sum_at(sums, i) += sign * __hiloint2double((int)high, 0);
    }
}

/* The subtraction is exact. */
TCMM_DEVICE void take_heads(strip_sums sums[STRIPS]) {
#pragma unroll
    for (int i = 0; i < OWN_SUMS; i += 2)
        *own_heads(i) =
            __byte_perm(head_word(*sum_at(sums, i)), head_word(*sum_at(sums, i + 1)), 0x7632);
    __syncwarp(); /* orders those stores before the loads, or all heads are held in registers */
    add_heads(sums, -1);
}
