/* A whole file in memory, read as it is touched. */
#ifndef TCMM_CLI_SASS_MAPPING_H
#define TCMM_CLI_SASS_MAPPING_H

#include <stddef.h>

typedef struct {
    const void *data;
    size_t size;
} sass_mapping;

int sass_map(const char *path, sass_mapping *mapping);
void sass_unmap(sass_mapping *mapping); /* does nothing to a zeroed one */

#endif
