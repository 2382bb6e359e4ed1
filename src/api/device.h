/* What a tcmm_device is, and the checks that entry points share. */
#ifndef TCMM_API_DEVICE_H
#define TCMM_API_DEVICE_H

#include "core/error.h"
#include "cuda/gpu.h"

typedef enum { TCMM_DEVICE_CPU, TCMM_DEVICE_GPU, TCMM_DEVICE_MODEL } tcmm_device_kind;

struct tcmm_device {
    tcmm_device_kind kind;
    tcmm_gpu *gpu; /* for TCMM_DEVICE_GPU */
};

static inline tcmm_status tcmm_refuse_null(const char *argument) {
    (void)tcmm_fail(TCMM_INVALID_ARGUMENT, "%s is NULL", argument);
    return TCMM_INVALID_ARGUMENT;
}

/* Refuses NULL, and a model, which has no memory and runs nothing. */
tcmm_status tcmm_require_real_device(const tcmm_device *device);

/* Checks the `size` that starts a struct which the library fills in. `oldest` is the size in the
 * first tcmm.h, and `known` in this one. */
tcmm_status tcmm_check_result_size(size_t size, size_t oldest, size_t known, const char *argument);

/* Copies what fits, but for the leading size. Fields from a later version of the header become
 * zero. */
void tcmm_write_result(void *to, size_t size, const void *from, size_t known);

#endif
