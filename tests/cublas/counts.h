/* Reads the drop-in's record while it runs. */
#ifndef TCMM_TESTS_CUBLAS_COUNTS_H
#define TCMM_TESTS_CUBLAS_COUNTS_H

#include "cublas/record.h"

/* Sets the environment so that the drop-in serves all that it can, and counts. */
bool counts_start(void);

uint64_t counts_of(dropin_reason reason);

/* One line for each reason so far. */
void counts_print(void);

#endif
