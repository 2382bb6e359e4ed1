#ifndef TCMM_SUPPORT_PARALLEL_H
#define TCMM_SUPPORT_PARALLEL_H

#include <stddef.h>
#include <stdint.h>

/* Calls `task` for each index below `count`, on as many threads as `steps` of work are worth. */
typedef void test_task(void *context, int64_t index);
void test_parallel(int64_t count, double steps, test_task *task, void *context);

/* Zeroed memory for free(). Ends the program if there is none. */
void *test_allocate(size_t bytes);

#endif
