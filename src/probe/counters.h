/* Reads the counters over one launch, which CUPTI replays once for each group of counters. They are
 * held only meanwhile, so other processes get their turn. One thread at a time calls these. */
#ifndef TCMM_PROBE_COUNTERS_H
#define TCMM_PROBE_COUNTERS_H

#include "probe/metrics.h"

/* Learns what the current device counts. This is where a lack of permission shows. */
bool probe_counters_prepare(CUcontext context);

/* The context must be idle. After a start that succeeded, make one launch and then finish. */
bool probe_counters_start(CUcontext context);
bool probe_counters_finish(probe_reading *reading);

#endif
