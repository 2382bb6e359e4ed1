/* The few calls that the probe makes to the driver which loaded it. */
#ifndef TCMM_PROBE_DRIVER_H
#define TCMM_PROBE_DRIVER_H

#include <cuda.h>
#include <stdbool.h>

/* Those that fail leave a probe_reason. */
bool probe_open_driver(void);
bool probe_current_device(CUdevice *device);
bool probe_is_capturing(CUstream stream);

/* Of a CUfunction or a CUkernel; NULL if the driver does not say. */
const char *probe_function_name(CUfunction function);

/* Waits for the current context's work. The first gives up after a while, since that work may be
 * waiting for the very launch that we are holding back. Never call either during a capture. */
bool probe_wait_until_idle(CUcontext context);
bool probe_synchronize(void);

#endif
