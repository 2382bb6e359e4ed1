/* The flags of `tcmm bench`. */
#ifndef TCMM_CLI_BENCH_OPTIONS_H
#define TCMM_CLI_BENCH_OPTIONS_H

#include "cli/bench/race.h"

typedef struct {
    race_rules rules;
    const char *device;
    int ordinal;
    const char *saved, *html, *svg; /* paths, or NULL */
    bool json, dry_run, overhead;
} bench_options;

/* Also gives the cases that the flags select, unless they are in a saved run. */
int bench_read_options(int argc, char **argv, bench_options *options, shape_list *shapes);

#endif
