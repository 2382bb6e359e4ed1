/* The cases of a benchmark: from a shape file, the built-in suite, or a seed. */
#ifndef TCMM_CLI_BENCH_SHAPES_H
#define TCMM_CLI_BENCH_SHAPES_H

#include <stdbool.h>

#include "tcmm.h"

enum {
    SHAPES_MAX_ROWS = 100000,
    SHAPES_MAX_FILE_BYTES = 16 << 20,
    SHAPE_MAX_SIZE = INT32_MAX, /* cuBLAS takes an int */
    SHAPE_FAMILY_BYTES = 64
};

/* d = a x b with packed operands and a row-major d. */
typedef struct {
    char family[SHAPE_FAMILY_BYTES];
    tcmm_dtype in, out;
    int64_t m, n, k, batch;
    bool a_col_major, b_col_major;
} bench_shape;

typedef struct {
    bench_shape *items; /* the owner frees it */
    size_t count;
} shape_list;

typedef enum {
    COLUMN_M,
    COLUMN_N,
    COLUMN_K,
    COLUMN_FAMILY, /* from here on they are optional */
    COLUMN_IN,
    COLUMN_OUT,
    COLUMN_A,
    COLUMN_B,
    COLUMN_BATCH,
    COLUMNS
} shape_column;

extern const char *const shape_column_names[COLUMNS];

/* What a case is when only its sizes are given. Its `out` is left to shape_complete. */
bench_shape shape_default(void);
/* `what` starts the message if `value` is bad. */
int shape_set(bench_shape *shape, shape_column column, const char *value, const char *what);
/* Gives the shape the usual `out` for its `in`, if it has none. */
void shape_complete(bench_shape *shape);
/* The product, with null pointers. */
tcmm_op shape_op(const bench_shape *shape);
double shape_operations(const bench_shape *shape);
double shape_bytes(const bench_shape *shape);
const char *shape_layout_name(bool col_major);

/* Reads a table as a spreadsheet saves it. `name` starts any message. */
int shapes_parse(const char *name, const char *text, size_t length, shape_list *shapes);
int shapes_read(const char *path, shape_list *shapes);
int shapes_suite(shape_list *shapes);
/* Mixed sizes, types, layouts, alignments and batches, each about 1 ms or less on an H100. */
shape_list shapes_random(size_t count, uint64_t seed);
/* Keeps the cases of the comma-separated families, each of which must have some. */
int shapes_keep_families(shape_list *shapes, const char *families);

#endif
