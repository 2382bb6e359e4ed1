/* The --arch and --kernel filters. */
#ifndef TCMM_CLI_SASS_SELECTION_H
#define TCMM_CLI_SASS_SELECTION_H

#include <regex.h>

#include "inspect/inspect.h"

enum { SASS_MAX_VALUES = 64 }; /* of a flag that may be repeated */

typedef struct {
    int sm;
    char suffix; /* 'a', 'f', or 0 for any */
} sass_arch;

typedef struct {
    const char *text;
    regex_t regex;
    bool is_regex;
} sass_pattern;

typedef struct {
    sass_arch archs[SASS_MAX_VALUES];
    sass_pattern patterns[SASS_MAX_VALUES];
    size_t arch_count, pattern_count;
} sass_selection;

/* "sm_90a", "compute_90" or "90"; false if it is none. */
bool sass_parse_arch(const char *text, size_t length, sass_arch *arch);

int sass_select_archs(sass_selection *selection, const char *list); /* separated by commas */
int sass_select_kernels(sass_selection *selection, const char *pattern);
void sass_selection_free(sass_selection *selection);

/* `suffix` is 0 for a plain target, and '*' if it is not yet known. */
bool sass_wants_arch(const sass_selection *selection, int sm, char suffix);
bool sass_wants_name(const sass_selection *selection, const char *name);

#endif
