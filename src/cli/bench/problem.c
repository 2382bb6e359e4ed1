#include "cli/bench/problem.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static char problem[BENCH_PROBLEM_BYTES];

bool bench_fail(const char *format, ...) {
    char message[BENCH_PROBLEM_BYTES] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(problem, message, sizeof problem);
    return false;
}

const char *bench_problem(void) {
    return problem;
}
