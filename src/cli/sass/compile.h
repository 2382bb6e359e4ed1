/* Compiles a .cu or .ptx file with nvcc. */
#ifndef TCMM_CLI_SASS_COMPILE_H
#define TCMM_CLI_SASS_COMPILE_H

#include "cli/sass/mapping.h"
#include "cli/sass/selection.h"

typedef struct {
    const char *values[SASS_MAX_VALUES];
    size_t count;
} sass_nvcc_flags;

bool sass_is_source(const char *path);

/* With an `arch` of sm 0, PTX is compiled for its own target, and CUDA C for sm_90a. The caller
 * closes both results, which start zeroed. */
int sass_compile(const char *path, sass_arch arch, const sass_nvcc_flags *flags, sass_mapping *ptx,
                 sass_mapping *cubin);

#endif
