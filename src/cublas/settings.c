#include "cublas/settings.h"

#include <pthread.h>
#include <stdio.h>

static dropin_settings settings;

static void load(void) {
    settings = dropin_read_settings();
    settings.record = dropin_record_open();
    if (settings.mistake)
        fprintf(stderr, "tcmm: %s, so it is ignored\n", settings.mistake);
}

const dropin_settings *dropin_get_settings(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return &settings;
}
