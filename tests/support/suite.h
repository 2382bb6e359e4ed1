/* cmocka, and group fixtures that make a device each test's state. */
#ifndef TCMM_SUPPORT_SUITE_H
#define TCMM_SUPPORT_SUITE_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "support/case.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

static inline void expect_ok(tcmm_status status) {
    if (status != TCMM_OK)
        fail_msg("status %d: %s", status, tcmm_error());
}

static inline int suite_open_cpu(void **state) {
    return tcmm_device_open("cpu", (tcmm_device **)state) != TCMM_OK;
}

/* Leaves the state NULL if there is no GPU. */
static inline int suite_open_gpu(void **state) {
    const tcmm_status status = tcmm_device_open("cuda", (tcmm_device **)state);
    return status != TCMM_OK && status != TCMM_NO_DEVICE;
}

static inline int suite_close(void **state) {
    tcmm_device_close(*state);
    return 0;
}

static inline tcmm_device *device_or_skip(void **state) {
    if (!*state)
        skip();
    return *state;
}

#endif
