/* The times of kernels, those in graphs too. Tracing needs no permission. */
#ifndef TCMM_PROBE_TRACE_H
#define TCMM_PROBE_TRACE_H

#include <stdbool.h>

/* Also starts a thread that collects the records often, so that a crash loses few. */
bool probe_trace_start(void);

/* Keeps a measured launch's replays out of the trace. Resume after each pause that succeeded. */
bool probe_trace_pause(void);
bool probe_trace_resume(void);

#endif
