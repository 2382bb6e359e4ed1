/* Watches the program's own heap calls, which the linker diverts with --wrap. */
#ifndef TCMM_TESTS_CUDA_HEAP_H
#define TCMM_TESTS_CUDA_HEAP_H

#include <stdbool.h>
#include <stdint.h>

/* As fake_fail_call. */
void heap_fail_allocation(int64_t n, bool persistent);
int64_t heap_faults(void);
int64_t heap_blocks_held(void);

#endif
