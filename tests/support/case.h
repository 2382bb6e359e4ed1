/* Describes a call, runs it on any device and checks the result.
 *
 *     test_case call = case_plain(TCMM_BF16, TCMM_F32, 129, 65, 200);
 *     call.b.col_major = true;
 *     call.d.offset = 1;
 *     assert_true(case_check(device, &call, NULL));
 *
 * Functions that return false have printed one line on stderr: the case, the plan and the fault.
 * Padding, guard bands, and operands that must not be read (c if beta is 0, a and b if alpha is 0)
 * hold bytes of 0xff, which are NaN. An input's buffer ends with its last element. */
#ifndef TCMM_SUPPORT_CASE_H
#define TCMM_SUPPORT_CASE_H

#include "support/checkpoint.h"
#include "support/numbers.h"
#include "support/oracle.h"
#include "support/random.h"

/* With only a dtype, a packed row-major matrix on a 256-byte boundary. Counts are of elements. */
typedef struct {
    tcmm_dtype dtype; /* TCMM_NO_TYPE leaves the operand out */
    bool col_major;
    int64_t offset;        /* from the boundary to the lowest element */
    int64_t gap;           /* between neighbours in a line (a row, if row-major) */
    int64_t padding;       /* after each line */
    int64_t batch_padding; /* after each item */
    bool interleaved;      /* the items take turns line by line, as attention heads do */
    bool flip_rows, flip_cols, flip_batch; /* negative strides */
    /* Broadcasts, for inputs: one item for the batch, one row for all rows, one column for all.
     * Without block scales, scale_a always has one column, and scale_b one row. */
    bool one_item, one_row, one_col;
    bool part_offset; /* a complex operand lies one part further on */
    /* For a, b, c and d: an array of pointers names the items, which are shuffled. An input's may
     * repeat. */
    bool by_pointer;
} case_operand;

/* An element's value depends on the seed, the operand and its indices, never on the layout, m or n.
 */
typedef enum {
    CASE_INTEGERS, /* -3 to 3, and scales that are powers of two: sums must be exact */
    CASE_NORMAL,   /* for s8, as for every kind below, the whole range */
    CASE_ONES,
    CASE_POSITIVE,  /* uniform in [0, 1) */
    CASE_SPARSE,    /* mostly zeros, of both signs */
    CASE_SUBNORMAL, /* a is around its type's least normal number */
    CASE_TINY,      /* products are around FP32's subnormals, or as small as the type allows */
    CASE_HUGE,      /* sums are around FP32's largest number, or as large as the type allows */
    CASE_WIDE,      /* exponents from -50 to 50, or all that the type has */
    CASE_SPECIAL,   /* normal, with a few infinities and NaNs */
    CASE_DATA_KINDS
} case_data;

/* How a case's ends are drawn. */
typedef enum {
    CASE_ENDS_EVEN,
    CASE_ENDS_UNEVEN,
    CASE_ENDS_EDGES,  /* sizes at or beside the edges of tiles */
    CASE_ENDS_SPARSE, /* most groups are empty */
    CASE_ENDS_SHORT,  /* the last end is well before the extent */
    CASE_ENDS_WILD,   /* some fall, are negative or pass the extent */
    CASE_ENDS_KINDS
} case_ends;

/* How two operands of one shape lie: b and the gate, or the two preactivations. Unless they are
 * apart they are views of one matrix with twice the columns, and the first one's layout. */
typedef enum { CASE_APART, CASE_CONCATENATED, CASE_ALTERNATING } case_pairing;

/* Groups, gathered rows, a gate and second outputs. Rows of a and ranges of k that no group or
 * index names hold NaN, and the batch strides that a grouping ignores hold nonsense. */
typedef struct {
    tcmm_grouping grouping;
    case_ends ends;
    bool nan_group; /* TCMM_GROUP_SUM: one group's range of a and b holds NaN too */
    bool gathers;
    int64_t source_rows; /* of a, if it gathers */
    bool bad_indices;
    case_operand gate, gate_bias, scale_gate, preactivation, gate_preactivation;
    case_pairing weights, outputs;
    bool gate_first; /* in each pairing */
    float gate_limit, gate_slope, up_offset;
} case_extension;

/* With a weight, b and the gate are f32, stand for its elements, and say only `one_item`. */
typedef struct {
    bool has_blocks;
    bool b_by_column, gate_by_column; /* a block scale for each column, not for each 128 */
    case_operand scale_d;
    checkpoint_recipe weight, gate_weight;
} case_quantisation;

/* With TCMM_REAL_DIAGONAL, the imaginary parts of c's diagonal hold NaN. */
typedef struct {
    double alpha_imag, beta_imag;
    tcmm_triangle triangle;
    bool b_is_a;                /* b is a's transpose, in a's memory */
    bool c_is_d;                /* the call passes d as c, where it could have left c out */
    int a_exponent, b_exponent; /* random values are multiplied by these powers of two */
} case_blas;

typedef struct {
    int64_t m, n, k, batch;
    case_operand a, b, d, c, bias, scale_a, scale_b;
    double alpha, beta;
    bool device_alpha, device_beta; /* pass it by pointer */
    tcmm_activation activation;
    uint32_t flags;
    case_data data;
    uint64_t seed;
    case_extension extension;
    case_quantisation quantisation;
    case_blas blas;
    char label[96]; /* optional: starts the case's line */
} test_case;

static inline int64_t case_rows_of_a(const test_case *call) {
    return call->extension.gathers ? call->extension.source_rows : call->m;
}

/* d = a x b, all row-major, of CASE_INTEGERS. */
test_case case_plain(tcmm_dtype in, tcmm_dtype out, int64_t m, int64_t n, int64_t k);

/* Any valid call with sizes from 0 to `max_size`, of CASE_INTEGERS, CASE_NORMAL or CASE_POSITIVE.
 * `in` may be TCMM_NO_TYPE, for any. It never sets TCMM_REPRODUCIBLE. */
test_case case_random(test_rng *rng, tcmm_dtype in, int64_t max_size);

/* Any valid call with an extension. With `as_in_models`, its operands are aligned to 16 bytes and
 * lie as those of an experts layer do. It makes at most `most_products` multiplications. */
test_case case_random_extended(test_rng *rng, bool as_in_models, double most_products);

typedef enum {
    CASE_WEIGHTS,    /* 4 bits, times f16 or bf16 */
    CASE_BYTES,      /* s8 or e4m3, times f16 or bf16, with or without block scales */
    CASE_BLOCKS,     /* FP8 with block scales */
    CASE_RESULT_ONLY /* plain operands, with scale_d */
} case_quantised_kind;

/* The same, for a call of this kind. It may be of CASE_SPECIAL. */
test_case case_random_quantised(test_rng *rng, case_quantised_kind kind, bool as_in_models,
                                double most_products);

enum { CASE_TRIANGLE = 1, CASE_POINTERS = 2 };

/* Any valid BLAS product of these sizes that has these two features, and no other of them. With a
 * triangle, n is m. Only an f64 or complex `in` may have no feature. */
test_case case_random_blas(test_rng *rng, tcmm_dtype in, unsigned features, int64_t m, int64_t n,
                           int64_t k);

/* Sets TCMM_CONSTANT_B on one call in three, going by its seed, so that no other draw changes.
 * case_open and case_upload wait for their copies, which keeps the promise. */
static inline void case_sometimes_constant_b(test_case *call) {
    if (test_mix(call->seed, TCMM_CONSTANT_B) % 3 == 0)
        call->flags |= TCMM_CONSTANT_B;
}

typedef struct {
    char text[1536];
} case_text;

case_text case_describe(const test_case *call);
const char *case_data_name(case_data data);

/* The weight's format, or else the types of a and b, and whether they have block scales. */
case_text case_format(const test_case *call);

/* Opens, executes, verifies and closes. `options` may be NULL. */
bool case_check(tcmm_device *device, const test_case *call, const tcmm_options *options);

/* ---- The same in steps ---- */

typedef struct {
    unsigned char *host;
    void *device;
    size_t bytes;
} case_buffer;

/* The second outputs lie in d's buffer, between guard bands. A paired gate lies in b's.
 * The buffers of b and the gate hold any packed weights. */
enum { CASE_A, CASE_B, CASE_D, CASE_C, CASE_BIAS, CASE_SCALE_A, CASE_SCALE_B, CASE_GATE };
enum { CASE_GATE_BIAS = CASE_GATE + 1, CASE_SCALE_GATE, CASE_SCALARS, CASE_ENDS, CASE_A_ROWS };
enum { CASE_ITEMS = CASE_A_ROWS + 1, CASE_BUFFERS };

typedef struct {
    test_case call;
    tcmm_device *device;
    tcmm_op op;         /* in the device's memory: for tcmm_gemm and tcmm_query */
    tcmm_op host;       /* in host memory, as before the call: for test_get and test_set */
    tcmm_matrix result; /* in host memory: d, as last downloaded */
    tcmm_matrix preactivation, gate_preactivation, scale_d; /* the same */
    checkpoint weight, gate_weight; /* their elements are host.b and host.gate */
    case_buffer buffers[CASE_BUFFERS];
    /* For a, b, d and c, if by pointer: which of the host matrix's items each pointer names. */
    int64_t *slots[CASE_C + 1];
    unsigned char *downloaded; /* all of d's buffer */
    char plan[128];            /* the last one that case_execute ran */
    char kernel[64];           /* and its kernel */
} case_run;

/* Builds the operands and uploads them. Call case_close whether or not it succeeds. */
bool case_open(case_run *run, tcmm_device *device, const test_case *call);
void case_close(case_run *run);

/* Uploads every operand again, after test_set has changed some. */
bool case_upload(case_run *run);

/* Packs the checkpoints again, after a test has changed their codes, zeros or scales. */
bool case_pack(case_run *run);

/* Points the arrays of pointers at other items, in host memory. case_upload must follow. */
void case_shuffle_items(case_run *run, uint64_t seed);

/* Restores d, calls tcmm_gemm, waits for its stream and downloads. */
bool case_execute(case_run *run, const tcmm_options *options);

/* Fetches `result` after a call of one's own has finished, and checks the guard bands, the padding
 * and the other triangle. */
bool case_download(case_run *run);

/* Checks `result` with the oracle. */
bool case_verify(const case_run *run);

/* A hash of the bits of `result` and the second outputs, whatever their layout. */
uint64_t case_hash(const case_run *run);

/* Prints the case's line with this fault, and returns false. */
bool case_fail(const case_run *run, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* If set, case_fail prints only where this returns true. */
extern bool (*case_fault_filter)(const case_run *run, const char *format);

/* Fills the operand with this index (CASE_A, ...) in host memory, as case_open does. */
void case_fill(const test_case *call, int operand, const tcmm_matrix *matrix);

/* Draw the case's `batch` ends, and its m indices, as case_open does. */
void case_draw_ends(const test_case *call, int32_t *ends);
void case_draw_rows(const test_case *call, int32_t *rows);

/* Writes NaN to the parts of a, its block scales and b, in host memory, that `op`'s ends and
 * indices leave out. */
void case_poison_unused(const test_case *call, const tcmm_op *op);

#endif
