/* Checks a result without copying it all back. A sample is a lattice through the whole of d, its
 * last row and its last column. */
#ifndef TCMM_CLI_BENCH_VERIFY_H
#define TCMM_CLI_BENCH_VERIFY_H

#include "cli/bench/arena.h"

enum { SAMPLE_LATTICE = 32768, SAMPLE_EDGE = 256, SAMPLE_MAX = SAMPLE_LATTICE + 2 * SAMPLE_EDGE };

typedef struct {
    size_t count;
    int64_t index[SAMPLE_MAX]; /* into d */
    double value[SAMPLE_MAX];
} result_sample;

/* Fills d with a value that no product of ours gives. */
bool verify_poison(bench_gpu *gpu, const tcmm_op *op);
bool verify_take_sample(bench_gpu *gpu, const tcmm_op *op, result_sample *sample);

/* Holds to FP64, within the rounding that the types allow, as many of the sampled elements as take
 * a few milliseconds, and also every one that is poison or is far from `peer`: a sample of the
 * plain product by other means, or NULL. */
bool verify_sample(const bench_operands *operands, const tcmm_op *op, const result_sample *sample,
                   const result_sample *peer);
/* Shows only that the sample is of the same product: cuBLAS may add partial sums in d's type. */
bool verify_roughly(const bench_operands *operands, const result_sample *sample);

#endif
