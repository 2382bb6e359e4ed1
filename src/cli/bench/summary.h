/* Means over each family, and over all cases. Only verified cases count; a mean of none is NaN. */
#ifndef TCMM_CLI_BENCH_SUMMARY_H
#define TCMM_CLI_BENCH_SUMMARY_H

#include "cli/bench/result.h"

typedef struct {
    const char *family; /* "all" for the total */
    size_t first;       /* the index of its first case */
    size_t cases, compared;
    double speedup, least_speedup; /* geometric mean over those compared with cuBLAS */
    double cost;                   /* geometric mean of result_cost */
    double pick_ratio;             /* arithmetic mean of result_pick_ratio */
} family_summary;

/* The families in order of appearance, then the total. The caller frees it. */
family_summary *summarize(const result_list *results, size_t *count);

#endif
