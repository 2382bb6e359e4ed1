#include "probe/sampler.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "core/clock.h"
#include "probe/counters.h"
#include "probe/driver.h"
#include "probe/log.h"
#include "probe/store.h"
#include "probe/trace.h"

enum { MAX_FAILURES = 3, GATE_SECONDS = 2 };

/* Past this much time, only a function's first launch is measured. */
static const double FREE_SECONDS = 5, SHARE_OF_RUN = 0.1;

static atomic_bool enabled;
static atomic_int captures;
static _Atomic double spent_seconds;
static double enabled_at;

/* Ordinary calls share the gate. A measurement holds it alone, and with it these two. */
static pthread_rwlock_t gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static double began_at;
static int failures;

static _Thread_local enum { OUTSIDE, SHARING, MEASURING } state;

void probe_sampler_enable(void) {
    enabled_at = tcmm_now();
    enabled = true;
}

void probe_capture_began(void) {
    captures++;
}

void probe_capture_ended(void) {
    captures--;
}

bool probe_any_capture(void) {
    return captures > 0;
}

/* Kernels that talk to other GPUs would wait for ever in a replay. */
static bool waits_for_peers(const char *name) {
    static const char *const signs[] = {
        "nccl",           "nvshmem",    "deep_ep",     "allreduce",     "all_reduce",
        "reduce_scatter", "all_gather", "allgather",   "alltoall",      "all_to_all",
        "cross_device",   "multimem",   "userbuffers", "barrier_kernel"};
    for (size_t i = 0; i < sizeof signs / sizeof *signs; i++)
        if (strcasestr(name, signs[i]))
            return true;
    return false;
}

static bool should_measure(const probe_launch *launch) {
    if (!launch || probe_any_capture())
        return false;
    probe_interest interest = probe_interest_in(launch);
    if (interest == PROBE_AGAIN &&
        spent_seconds > FREE_SECONDS + SHARE_OF_RUN * (tcmm_now() - enabled_at))
        return false;
    return interest != PROBE_SKIP && !waits_for_peers(launch->name);
}

/* Returns false. `weight` is how much this counts towards giving up on the counters. */
static bool note_failure(int weight) {
    char *text = probe_store_header()->no_counters;
    if (!*text)
        snprintf(text, PROBE_TEXT_BYTES, "%s", probe_reason());
    failures += weight;
    if (failures >= MAX_FAILURES)
        enabled = false;
    return false;
}

static void resume_trace(void) {
    if (!probe_trace_resume()) {
        snprintf(probe_store_header()->failure, PROBE_TEXT_BYTES, "%s", probe_reason());
        enabled = false;
    }
}

static bool start_in_turn(CUcontext context) {
    if (!probe_counters_prepare(context))
        return note_failure(1);
    if (!probe_trace_pause())
        return note_failure(MAX_FAILURES);
    if (probe_counters_start(context))
        return true;
    note_failure(1);
    resume_trace();
    return false;
}

static bool start_measuring(CUcontext context, const probe_launch *launch) {
    if (!enabled || probe_any_capture()) /* either may have changed while we waited at the gate */
        return false;
    probe_log("measuring %s", launch->name);
    if (!probe_wait_until_idle(context))
        return note_failure(MAX_FAILURES);
    began_at = tcmm_now();
    probe_store_take_turn();
    if (start_in_turn(context))
        return true;
    probe_store_end_turn();
    return false;
}

static void finish_measuring(const probe_launch *launch, bool succeeded) {
    probe_reading reading;
    bool measured = probe_counters_finish(&reading);
    if (succeeded && measured) {
        probe_add_reading(launch, reading);
        failures = 0;
    } else if (succeeded) {
        note_failure(1);
    }
    resume_trace();
    probe_store_end_turn();
    spent_seconds = spent_seconds + (tcmm_now() - began_at);
}

/* Another thread's call may be blocked until this launch has run, so the wait has an end. */
static bool close_gate(void) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += GATE_SECONDS;
    if (pthread_rwlock_timedwrlock(&gate, &deadline) == 0)
        return true;
    probe_log("not measured: another thread is inside the driver");
    spent_seconds = spent_seconds + GATE_SECONDS;
    return false;
}

void probe_sampler_enter(CUcontext context, const probe_launch *launch) {
    if (!enabled)
        return;
    if (context && should_measure(launch) && close_gate()) {
        if (start_measuring(context, launch)) {
            state = MEASURING;
            return;
        }
        pthread_rwlock_unlock(&gate);
    }
    if (pthread_rwlock_rdlock(&gate) == 0)
        state = SHARING;
}

void probe_sampler_leave(const probe_launch *launch, bool succeeded) {
    if (state == MEASURING)
        finish_measuring(launch, succeeded);
    if (state != OUTSIDE)
        pthread_rwlock_unlock(&gate);
    state = OUTSIDE;
}
