/* Fills a table of function pointers from a library that was opened at run time. */
#ifndef TCMM_CLI_BENCH_SYMBOLS_H
#define TCMM_CLI_BENCH_SYMBOLS_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *name; /* NULL ends a list */
    size_t offset;    /* of its pointer in the table */
} bench_symbol;

bool bench_bind(void *library, const char *library_name, const bench_symbol *symbols, void *table);

#endif
