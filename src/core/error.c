#include "core/error.h"

#include <stdarg.h>
#include <stdio.h>

static _Thread_local char message[512];

tcmm_status tcmm_fail(tcmm_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return status;
}

const char *tcmm_last_message(void) {
    return message;
}
