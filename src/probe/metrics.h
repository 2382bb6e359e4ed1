/* Which counters a chip has, and what their values mean. Needs no GPU. */
#ifndef TCMM_PROBE_METRICS_H
#define TCMM_PROBE_METRICS_H

#include "probe/cupti_table.h"
#include "probe/record.h"

enum { PROBE_MAX_METRICS = 24, PROBE_METRIC_BYTES = 160 };

/* What a metric adds to: a probe_type's operations, or one of these. */
enum { PROBE_TIME_NS = PROBE_TYPE_COUNT, PROBE_PIPE_PERCENT, PROBE_WGMMA_WARPS, PROBE_QUANTITIES };

/* What the counters showed for one launch. */
typedef struct {
    double of[PROBE_QUANTITIES];
} probe_reading;

typedef struct {
    CUpti_Profiler_Host_Object *host;
    size_t count;
    const char *names[PROBE_MAX_METRICS];
    int quantities[PROBE_MAX_METRICS];
    char text[PROBE_MAX_METRICS][PROBE_METRIC_BYTES];
    uint8_t *config;
    size_t config_bytes;
} probe_metrics;

/* `metrics` starts zeroed and must not move. `availability` may be NULL. */
bool probe_choose_metrics(const char *chip, const uint8_t *availability, probe_metrics *metrics);

bool probe_evaluate(probe_metrics *metrics, const uint8_t *data, size_t data_bytes,
                    probe_reading *reading);

#endif
