/* Whether strided matrices share memory. The answers are exact for interleaved views of one
 * buffer too, except that a search that grows long, which takes contrived strides, answers no.
 * Matrices are not empty, and their spans fit in int64_t. */
#ifndef TCMM_CORE_OVERLAP_H
#define TCMM_CORE_OVERLAP_H

#include <stdbool.h>

#include "tcmm.h"

/* Bytes from the lowest element's start to the highest one's end; false if that passes int64_t. */
bool tcmm_span_bytes(const tcmm_matrix *matrix, int64_t batch, int64_t *bytes);

bool tcmm_overlaps(const tcmm_matrix *x, const tcmm_matrix *y, int64_t batch);
bool tcmm_overlaps_itself(const tcmm_matrix *matrix, int64_t batch);

#endif
