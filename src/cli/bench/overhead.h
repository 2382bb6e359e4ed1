#ifndef TCMM_CLI_BENCH_OVERHEAD_H
#define TCMM_CLI_BENCH_OVERHEAD_H

#include "cli/bench/options.h"

/* Prints the host's time for a call, and the time to a first result, beside cuBLAS's. */
int bench_overhead(const bench_options *options, const shape_list *shapes);

#endif
