/* The plans that `tcmm bench --all-kernels --json` timed on an H100, ready to be estimated again.
 */
#ifndef TCMM_BENCH_PLAN_SAMPLES_H
#define TCMM_BENCH_PLAN_SAMPLES_H

#include "plan/pieces.h"

typedef struct {
    tcmm_plan plan;
    tcmm_product product;
    tcmm_piece piece;
    bool raced;          /* or else it was only screened, which is rougher */
    double log_time;     /* a screened one's is shifted to agree with the race */
    double log_estimate; /* by the model as sample_estimate last saw it */
} plan_sample;

/* One product. At least one of its plans raced. */
typedef struct {
    plan_sample *plans;
    size_t count;
    double best_log_time;
    int run;
} sample_case;

typedef struct {
    sample_case *cases;
    size_t count;
    int runs;
} sample_set;

/* Adds a run's verified cases, less any plan that the planner no longer lists. */
int samples_read(const char *path, sample_set *set);
void samples_free(sample_set *set);

/* Estimates every plan, and returns the one that the planner would pick. */
const plan_sample *sample_estimate(sample_case *product);

#endif
