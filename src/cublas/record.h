/* The count of calls that `tcmm run` sums up. It is one file, which every process of the program
 * maps and updates in place, so it needs no exit handler and outlives any crash. */
#ifndef TCMM_CUBLAS_RECORD_H
#define TCMM_CUBLAS_RECORD_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* Holds the path of a file of sizeof(dropin_record) zeros. Private to one release. */
#define DROPIN_RECORD_VARIABLE "TCMM_INTERNAL_CUBLAS_RECORD"

typedef enum {
    DROPIN_SERVED,
    DROPIN_FORWARDED,
    DROPIN_FAILED,
    DROPIN_OUTCOME_COUNT
} dropin_outcome;

/* X(name, what became of the call, why) */
#define DROPIN_REASONS(X)                                                                   \
    X(SERVE_ALL, SERVED, "TCMM_CUBLAS=all")                                                 \
    X(SERVE_REPRODUCIBLE, SERVED, "TCMM_REPRODUCIBLE=1")                                    \
    X(SERVE_FASTER, SERVED, "expected to be faster")                                        \
    X(FORWARD_OFF, FORWARDED, "TCMM_CUBLAS=off")                                            \
    X(FORWARD_INVALID, FORWARDED, "invalid arguments")                                      \
    X(FORWARD_EMPTY, FORWARDED, "empty")                                                    \
    X(FORWARD_TYPES, FORWARDED, "types not implemented")                                    \
    X(FORWARD_SCALARS, FORWARDED, "form of alpha and beta not implemented")                 \
    X(FORWARD_LAYOUT, FORWARDED, "layout not implemented")                                  \
    X(FORWARD_EPILOGUE, FORWARDED, "epilogue not implemented")                              \
    X(FORWARD_SCALES, FORWARDED, "scales or amax not implemented")                          \
    X(FORWARD_EMULATION, FORWARDED, "FP64 emulation not implemented")                       \
    X(FORWARD_NOT_REPRODUCIBLE, FORWARDED, "this kind of product has no reproducible mode") \
    X(FORWARD_UNKNOWN_SETTING, FORWARDED, "unknown attribute or mode")                      \
    X(FORWARD_INVARIANT, FORWARDED, "settings ask for batch invariance")                    \
    X(FORWARD_NO_GAIN, FORWARDED, "no gain expected")                                       \
    X(FORWARD_UNMEASURED_GPU, FORWARDED, "speed not known on this GPU")                     \
    X(FORWARD_OWN_CONTEXT, FORWARDED, "not in the GPU's primary context")                   \
    X(FORWARD_NO_DEVICE, FORWARDED, "no GPU, or a GPU or driver too old")                   \
    X(FORWARD_REFUSED, FORWARDED, "refused by tcmm")                                        \
    X(FAIL_NO_DEVICE, FAILED, "no GPU, or a GPU or driver too old")                         \
    X(FAIL_MEMORY, FAILED, "out of memory")                                                 \
    X(FAIL_DRIVER, FAILED, "driver error")

#define DROPIN_REASON(name, outcome, text) name,
typedef enum { DROPIN_REASONS(DROPIN_REASON) DROPIN_REASON_COUNT } dropin_reason;
#undef DROPIN_REASON

static inline dropin_outcome dropin_outcome_of(dropin_reason reason) {
#define DROPIN_OUTCOME(name, outcome, text) DROPIN_##outcome,
    static const dropin_outcome outcomes[] = {DROPIN_REASONS(DROPIN_OUTCOME)};
#undef DROPIN_OUTCOME
    return outcomes[reason];
}

static inline const char *dropin_outcome_text(dropin_reason reason) {
    static const char *const texts[] = {"served", "forwarded", "failed"};
    return texts[dropin_outcome_of(reason)];
}

static inline const char *dropin_reason_text(dropin_reason reason) {
#define DROPIN_TEXT(name, outcome, text) text,
    static const char *const texts[] = {DROPIN_REASONS(DROPIN_TEXT)};
#undef DROPIN_TEXT
    return texts[reason];
}

/* A kind of call, in cuBLAS's terms. It has no padding, since its bytes are hashed. */
typedef struct {
    int64_t m, n, k, batch;
    uint16_t function; /* a dropin_function */
    uint16_t reason;
    uint8_t in, out;        /* each a tcmm_dtype, and TCMM_NO_TYPE if tcmm lacks the type */
    uint8_t transa, transb; /* each a cublasOperation_t; CUBLAS_OP_C only for a complex type */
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
