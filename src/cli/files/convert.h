/* From a file's elements to the library's, with one rounding. */
#ifndef TCMM_CLI_FILES_CONVERT_H
#define TCMM_CLI_FILES_CONVERT_H

#include "cli/files/array.h"

typedef struct {
    int64_t count;
    double first_value;
} misfits;

/* Adds to `found` the values that an integer `to_type` cannot hold exactly, or that are finite and
 * beyond the range of a real one. Scrambles `from`. */
void convert_elements(void *to, tcmm_dtype to_type, void *from, const array_layout *layout,
                      int64_t count, misfits *found);

#endif
