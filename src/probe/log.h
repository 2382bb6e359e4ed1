/* The probe's only output in the program: the lines of `tcmm prove --verbose`. */
#ifndef TCMM_PROBE_LOG_H
#define TCMM_PROBE_LOG_H

#include <stdbool.h>

void probe_log_enable(void);
void probe_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Logs why a step failed, keeps that for probe_reason in this thread, and returns false. */
bool probe_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *probe_reason(void);

#endif
