/* Decides which launches are measured, and gives each the GPU to itself. A replay saves and
 * restores device memory, so meanwhile no other thread may launch, copy, allocate or capture. */
#ifndef TCMM_PROBE_SAMPLER_H
#define TCMM_PROBE_SAMPLER_H

#include "probe/kernels.h"

void probe_sampler_enable(void);

/* Bracket each driver call that must not overlap a measurement. `launch` is NULL unless the call
 * runs a kernel now. */
void probe_sampler_enter(CUcontext context, const probe_launch *launch);
void probe_sampler_leave(const probe_launch *launch, bool succeeded);

/* Nothing is measured while a stream is being captured, since waiting would ruin the capture. Call
 * the first inside a bracket. */
void probe_capture_began(void);
void probe_capture_ended(void);
bool probe_any_capture(void);

#endif
