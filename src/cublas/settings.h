/* The drop-in's environment variables. */
#ifndef TCMM_CUBLAS_SETTINGS_H
#define TCMM_CUBLAS_SETTINGS_H

#include <stdlib.h>
#include <string.h>

#include "cublas/record.h"

typedef struct {
    bool off, all, reproducible;
    bool no_tf32;
    const char *mistake;   /* what is wrong with a variable, or NULL */
    dropin_record *record; /* NULL if nobody counts */
} dropin_settings;

static inline bool dropin_variable_is(const char *variable, const char *value) {
    const char *set = getenv(variable);
    return strcmp(set ? set : "", value) == 0;
}

/* Leaves out `record`. `tcmm run` reads them too, to refuse a mistake before the program starts. */
static inline dropin_settings dropin_read_settings(void) {
    dropin_settings settings = {.off = dropin_variable_is("TCMM_CUBLAS", "off"),
                                .all = dropin_variable_is("TCMM_CUBLAS", "all"),
                                .reproducible = dropin_variable_is("TCMM_REPRODUCIBLE", "1"),
                                .no_tf32 = dropin_variable_is("NVIDIA_TF32_OVERRIDE", "0")};
    if (!settings.off && !settings.all && !dropin_variable_is("TCMM_CUBLAS", "auto") &&
        !dropin_variable_is("TCMM_CUBLAS", ""))
        settings.mistake = "TCMM_CUBLAS must be auto, all or off";
    if (!settings.reproducible && !dropin_variable_is("TCMM_REPRODUCIBLE", "0") &&
        !dropin_variable_is("TCMM_REPRODUCIBLE", ""))
        settings.mistake = "TCMM_REPRODUCIBLE must be 0 or 1";
    return settings;
}

/* As they were at the process's first product. */
const dropin_settings *dropin_get_settings(void);

#endif
