/* A toy GPU for `tcmm bench`. Its memory is the host's, tcmm's CPU back end does its products, and
 * its clock advances by a fixed cost for each, so that a whole race has one right answer. */
#ifndef TCMM_TESTS_BENCH_TOY_GPU_H
#define TCMM_TESTS_BENCH_TOY_GPU_H

#include "tcmm.h"

/* Computes `op` now; or, during a capture, only adds `us` to the graph. */
TCMM_API tcmm_status toy_multiply(const tcmm_op *op, double us);

#endif
