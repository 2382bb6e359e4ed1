/* The per-thread message behind tcmm_error(). */
#ifndef TCMM_CORE_ERROR_H
#define TCMM_CORE_ERROR_H

#include "tcmm.h"

/* Records the message and returns `status`, as in `return tcmm_fail(...)`. */
tcmm_status tcmm_fail(tcmm_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

const char *tcmm_last_message(void);

#endif
