/* The count of calls that `tcmm run` sums up. It is one file, which every process of the program
 * maps and updates in place, so it needs no exit handler and outlives any crash. */
#ifndef TCMM_CUBLAS_RECORD_H
#define TCMM_CUBLAS_RECORD_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Holds the path of a file of sizeof(dropin_record) zeros. Private to one release. */
#define DROPIN_RECORD_VARIABLE "TCMM_INTERNAL_CUBLAS_RECORD"

/* X(name, whether the call was served, why) */
#define DROPIN_REASONS(X)                                                 \
    X(SERVE_ALL, true, "TCMM_CUBLAS=all")                                 \
    X(SERVE_REPRODUCIBLE, true, "TCMM_REPRODUCIBLE=1")                    \
    X(SERVE_UNALIGNED, true, "not aligned to 16 bytes")                   \
    X(SERVE_FP32, true, "FP32 on Tensor Cores")                           \
    X(SERVE_TF32, true, "TF32")                                           \
    X(SERVE_INT8, true, "int8")                                           \
    X(SERVE_MEMORY_BOUND, true, "few rows against a large matrix")        \
    X(FORWARD_OFF, false, "TCMM_CUBLAS=off")                              \
    X(FORWARD_INVALID, false, "invalid arguments")                        \
    X(FORWARD_EMPTY, false, "empty")                                      \
    X(FORWARD_TYPES, false, "types not implemented")                      \
    X(FORWARD_SCALARS, false, "form of alpha and beta not implemented")   \
    X(FORWARD_LAYOUT, false, "layout not implemented")                    \
    X(FORWARD_EPILOGUE, false, "epilogue not implemented")                \
    X(FORWARD_SCALES, false, "scales or amax not implemented")            \
    X(FORWARD_SMALL, false, "too small to gain")                          \
    X(FORWARD_NO_GAIN, false, "no gain expected")                         \
    X(FORWARD_UNMEASURED_GPU, false, "speed not measured on this GPU")    \
    X(FORWARD_NO_DEVICE, false, "no context, or a GPU or driver too old") \
    X(FORWARD_WORKSPACE, false, "workspace too small in a graph capture") \
    X(FORWARD_REFUSED, false, "refused by tcmm")

#define DROPIN_REASON(name, served, text) name,
typedef enum { DROPIN_REASONS(DROPIN_REASON) DROPIN_REASON_COUNT } dropin_reason;
#undef DROPIN_REASON

static inline bool dropin_is_served(dropin_reason reason) {
#define DROPIN_SERVED(name, served, text) served,
    static const bool is_served[] = {DROPIN_REASONS(DROPIN_SERVED)};
#undef DROPIN_SERVED
    return is_served[reason];
}

static inline const char *dropin_reason_text(dropin_reason reason) {
#define DROPIN_TEXT(name, served, text) text,
    static const char *const texts[] = {DROPIN_REASONS(DROPIN_TEXT)};
#undef DROPIN_TEXT
    return texts[reason];
}

/* A kind of call, in cuBLAS's terms. It has no padding, since its bytes are hashed. */
typedef struct {
    int64_t m, n, k, batch;
    uint16_t function; /* a dropin_function */
    uint16_t reason;
    uint8_t in, out; /* each a tcmm_dtype, and TCMM_NO_TYPE if tcmm lacks the type */
    uint8_t transa, transb;
} dropin_shape;

typedef struct {
    _Atomic uint64_t hash; /* 0 while the row is free */
    _Atomic uint64_t calls;
    _Atomic uint64_t ready; /* whether `shape` is written */
    dropin_shape shape;
} dropin_row;

enum { DROPIN_ROWS = 16384 };

typedef struct {
    _Atomic uint64_t calls[DROPIN_REASON_COUNT]; /* also those that found no free row */
    dropin_row rows[DROPIN_ROWS];
} dropin_record;

/* NULL unless a record was asked for and can be written. */
dropin_record *dropin_record_open(void);
void dropin_record_add(dropin_record *record, const dropin_shape *shape);

#endif
