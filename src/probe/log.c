#include "probe/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "core/clock.h"
#include "probe/record.h"

static bool verbose;
static double started;
static _Thread_local char reason[PROBE_TEXT_BYTES];

void probe_log_enable(void) {
    verbose = true;
    started = tcmm_now();
}

void probe_log(const char *format, ...) {
    if (!verbose)
        return;
    char line[2 * PROBE_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "tcmm probe %d %7.3f s: %s\n", getpid(), tcmm_now() - started, line);
}

bool probe_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    probe_log("failed: %s", reason);
    return false;
}

const char *probe_reason(void) {
    return reason;
}
