/* Why the last step of a benchmark failed. A failed case is reported and the rest go on, so the
 * message is kept for the case's result instead of being printed. */
#ifndef TCMM_CLI_BENCH_PROBLEM_H
#define TCMM_CLI_BENCH_PROBLEM_H

#include <stdbool.h>

enum { BENCH_PROBLEM_BYTES = 512 };

/* Records the message and returns false. An argument may be bench_problem() itself. */
bool bench_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
const char *bench_problem(void);

#endif
