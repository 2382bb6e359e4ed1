/* The kernels of this process, by name: their code, and what their launches add up to. Any thread
 * may call these. */
#ifndef TCMM_PROBE_KERNELS_H
#define TCMM_PROBE_KERNELS_H

#include "probe/metrics.h"

typedef struct {
    const char *name;
    const void *function; /* tells apart kernels that share a name */
    probe_geometry geometry;
} probe_launch;

void probe_add_module(const void *cubin, size_t bytes);

typedef enum {
    PROBE_SKIP,  /* its code has no matrix work, or enough launches like it were measured */
    PROBE_AGAIN, /* measuring it would refine what we know */
    PROBE_FIRST  /* nothing of this function has been measured */
} probe_interest;

/* Call once, before the launch. */
probe_interest probe_interest_in(const probe_launch *launch);

void probe_add_call(const probe_launch *launch);
void probe_add_reading(const probe_launch *launch, probe_reading reading);
void probe_add_trace(const probe_launch *launch, bool in_graph, bool is_timed, uint64_t ns);
void probe_add_dropped(uint64_t count);

#endif
