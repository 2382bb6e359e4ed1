/* tcmm: matrix multiplication on NVIDIA Tensor Cores.
 *
 *     tcmm_device *gpu;
 *     tcmm_device_open("cuda:0", &gpu);
 *     tcmm_op op = tcmm_matmul(tcmm_row_major(a, TCMM_BF16, m, k),
 *                              tcmm_col_major(b, TCMM_BF16, k, n),
 *                              tcmm_row_major(d, TCMM_F32, m, n));
 *     if (tcmm_gemm(gpu, &op, NULL) != TCMM_OK) puts(tcmm_error());
 *
 * Numerical contract
 *  - Sums are FP32 or wider, and FP64 for f64 and c128, split-K partial sums too. Sums of s8 are
 *    exact, or modulo 2^32 for an s32 d. The result is rounded once, to nearest even. FP8 results
 *    saturate to the largest finite value.
 *  - Precision drops only on request: TCMM_TF32, TCMM_F32FAST and TCMM_FAST_ACCUMULATE.
 *  - beta = 0 never reads c, alpha = 0 never reads a or b, k = 0 still runs the epilogue, and an
 *    empty d succeeds. Only the elements of d are written; nothing outside an operand's span is
 *    read.
 *  - The same call on the same GPU gives the same bits on every run and stream.
 *
 * The library never prints or exits, and never moves work to the CPU by itself. Every function is
 * thread-safe. Structs that may grow start with their size: the library reads or writes that many
 * bytes, and takes any field beyond them as zero, which is always its default. */
#ifndef TCMM_H
#define TCMM_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TCMM_VERSION "0.1.0"
#define TCMM_API __attribute__((visibility("default")))

/* ---- Errors ---- */

typedef enum {
    TCMM_OK = 0,
    TCMM_INVALID_ARGUMENT = 1, /* the call breaks a rule of this header; d is untouched */
    TCMM_UNSUPPORTED = 2,      /* this device, engine or kernel cannot do it; d is untouched */
    TCMM_OUT_OF_MEMORY = 3,
    TCMM_NO_DEVICE = 4,   /* no driver, one too old, no such GPU, or a forked child */
    TCMM_DRIVER_ERROR = 5 /* may be the late report of someone else's fault */
} tcmm_status;

/* Why this thread's last failed call failed: one line, naming the field and the rule. */
TCMM_API const char *tcmm_error(void);
TCMM_API const char *tcmm_version(void);

/* ---- Matrices ---- */

typedef enum {
    TCMM_NO_TYPE = 0,
    TCMM_F16 = 1,
    TCMM_BF16 = 2,
    TCMM_F32 = 3,
    TCMM_TF32 = 4,    /* input only: floats, rounded to nearest even at 11 significant bits */
    TCMM_F32FAST = 5, /* input only: floats, multiplied with about 22 significant bits */
    TCMM_E4M3 = 6,
    TCMM_E5M2 = 7,
    TCMM_S8 = 8,    /* input only */
    TCMM_S32 = 9,   /* output only, of s8 inputs */
    TCMM_E8M0 = 10, /* block scales only: 2^(code - 127), or NaN for 255 */
    TCMM_F64 = 11,
    TCMM_C64 = 12, /* complex: two f32 parts, the real one first */
    TCMM_C128 = 13 /* complex: two f64 parts */
} tcmm_dtype;

TCMM_API size_t tcmm_dtype_bytes(tcmm_dtype dtype);         /* 0 if there is no such type */
TCMM_API const char *tcmm_dtype_name(tcmm_dtype dtype);     /* "bf16"; NULL if no such type */
TCMM_API tcmm_dtype tcmm_dtype_from_name(const char *name); /* TCMM_NO_TYPE if unknown */

/* Converts `count` packed elements in host memory, rounding to nearest even. FP8 and integers
 * saturate, and NaN becomes the integer 0. E8M0 rounds a magnitude up. A complex type converts only
 * to a complex type. */
TCMM_API tcmm_status tcmm_convert(void *to, tcmm_dtype to_type, const void *from,
                                  tcmm_dtype from_type, size_t count);

/* Element (i, j) of batch item t is data[t*batch_stride + i*row_stride + j*col_stride]. Strides
 * count elements and may be negative; in an input, a zero stride broadcasts. `data` needs only the
 * alignment of its element, or of one part of a complex one. A matrix whose dtype is TCMM_NO_TYPE
 * is absent. */
typedef struct {
    void *data;
    int64_t rows, cols;
    int64_t row_stride, col_stride, batch_stride;
    tcmm_dtype dtype;
    int32_t reserved; /* 0 */
} tcmm_matrix;

/* Packed matrices, with batch items one after another. */
TCMM_API tcmm_matrix tcmm_row_major(const void *data, tcmm_dtype dtype, int64_t rows, int64_t cols);
TCMM_API tcmm_matrix tcmm_col_major(const void *data, tcmm_dtype dtype, int64_t rows, int64_t cols);
TCMM_API tcmm_matrix tcmm_transpose(tcmm_matrix matrix);

/* ---- 4-bit weights (docs/quantised.md) ---- */

/* How a checkpoint stores a k x n weight. g is the number of groups, ceil(k / group_size), and
 * each quotient below rounds up. Words are TCMM_S32 and bytes TCMM_S8, whatever their sign. */
typedef enum {
    TCMM_NO_WEIGHT = 0,
    TCMM_WEIGHT_GPTQ = 1,       /* codes k/8 x n words, scales g x n, zeros g x n/8 words, less 1 */
    TCMM_WEIGHT_GPTQ_V2 = 2,    /* the same, with the zeros as they are */
    TCMM_WEIGHT_AWQ = 3,        /* codes k x n/8 words, scales g x n, zeros g x n/8 words */
    TCMM_WEIGHT_COMPRESSED = 4, /* codes n x k/8 words, scales n x g, zeros n/8 x g words */
    TCMM_WEIGHT_MXFP4 = 5,      /* codes n x k/2 bytes, scales n x g E8M0; groups of 32 */
    TCMM_WEIGHT_NVFP4 = 6       /* codes n x k/2 bytes, scales n x g e4m3; groups of 16 */
} tcmm_weight_format;

/* A checkpoint's own tensors for `batch` weights, in host memory. */
typedef struct {
    size_t size; /* sizeof(tcmm_weight_source) */
    tcmm_weight_format format;
    int64_t k, n, batch;
    int64_t group_size; /* at least 16, or all of k; 0 for the format's own, if it has one */
    tcmm_matrix codes;
    tcmm_matrix scales;     /* for the integer formats: f16, bf16 or f32 */
    tcmm_matrix zeros;      /* optional, for the integer formats; if absent, every zero is 8 */
    tcmm_matrix group_of_k; /* optional, likewise: GPTQ's g_idx, 1 x k, s32. No group is larger than
                               group_size */
    tcmm_matrix column_scales; /* optional; f32, 1 x n or 1 x 1. NVFP4's second scale */
} tcmm_weight_source;

/* `batch` matrices of k x n, repacked for the kernels. The bytes are the same on every device, and
 * may be copied between them. Their layout changes between releases, so never store them.
 *
 * In a product, an element is (code - zero) * scale. The scale and then that product are rounded to
 * a's precision, under an exponent that the column shares. */
typedef struct {
    const void *data; /* on a 16-byte boundary */
    size_t bytes;
    int64_t k, n, batch;
    uint64_t layout[3]; /* private; all zeros if the weight is absent */
} tcmm_weight;

/* ---- The operation ---- */

typedef enum {
    TCMM_NO_ACTIVATION = 0,
    TCMM_RELU = 1,
    TCMM_GELU_TANH = 2,
    TCMM_GELU_ERF = 3,
    TCMM_SILU = 4
} tcmm_activation;

enum {
    /* FP8 only: leave whole sums in the Tensor Core, which keeps 14 bits of them. */
    TCMM_FAST_ACCUMULATE = 1,
    /* An element's bits depend only on its row of a, its column of b and its epilogue operands,
     * and the CPU computes the same bits as an H100. See docs/reproducible.md. */
    TCMM_REPRODUCIBLE = 2,
    /* Multiply by the complex conjugate of a, or of b. Real types ignore these and the next. */
    TCMM_CONJUGATE_A = 4,
    TCMM_CONJUGATE_B = 8,
    /* Needs a triangle. As in HERK, the diagonal's imaginary parts count as 0 in c, and are +0 in
     * d. */
    TCMM_REAL_DIAGONAL = 16,
    /* A promise that no earlier work in the stream that writes b, gate or a weight is still
     * running, so they may be loaded before the previous kernel ends. Groups ignore it. See
     * docs/api.md. */
    TCMM_CONSTANT_B = 32
};

/* The part of a square d that is computed, diagonal included. The rest of d stays as it is. */
typedef enum { TCMM_WHOLE = 0, TCMM_LOWER = 1, TCMM_UPPER = 2 } tcmm_triangle;

/* How a product is cut into `batch` groups, such as the experts of a layer. Group g covers
 * [e(g-1), e(g)) of one axis, where e(-1) = 0 and e(g) = min(max(e(g-1), ends[g]), extent), so ends
 * that fall or pass the extent are harmless. That axis has under 2^31 elements. */
typedef enum {
    TCMM_UNGROUPED = 0,
    /* d[rows of g] = a[rows of g] x b[g]. The batch strides of a, c and the outputs are ignored.
     * The other operands step by theirs from group to group, but a bias or scale_a with more than
     * one row must have batch_stride 0. The outputs' rows from the last end on are +0. */
    TCMM_GROUP_ROWS = 1,
    /* d[g] = a[:, range of g] x b[range of g, :], the weight gradient. The batch strides of a and b
     * are ignored, and an empty group has k = 0. There is no a_rows, gate or preactivation. */
    TCMM_GROUP_SUM = 2
} tcmm_grouping;

enum { TCMM_MAX_GROUPS = 4096, TCMM_SCALE_BLOCK = 128 };

/* d = activation(alpha * scale_a * scale_b * (a x b) + beta * c + bias), for each batch item.
 *
 * a and b have one type, except that e4m3 and e5m2 mix, and that an f16 or bf16 a takes an s8 or
 * e4m3 b. d, c and bias are each f16, bf16, f32, e4m3 or e5m2. With s8 inputs d may be s32 instead:
 * then c and bias are s32, alpha and beta are whole numbers, there are no scales, and the only
 * activation is ReLU. With f64, c64 or c128 inputs, d, c and bias have that type too, and there are
 * no scales and no activation.
 *
 * With a gate, d = activation(g) * (u + up_offset). u is the value that the activation would get
 * above, and g is the same with gate, scale_gate and gate_bias for b, scale_b and bias. Then beta
 * is 0, the biases are 1 x n or 1 x 1, and d is not s32.
 *
 * An output must not overlap itself, another output or any input, except that c may be d exactly.
 * Interleaved views of one buffer do not overlap. */
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it grows only at its end
typedef struct {
    size_t size;         /* sizeof(tcmm_op) */
    tcmm_matrix a, b, d; /* m x k, k x n, m x n */
    tcmm_matrix c;       /* m x n, m x 1, 1 x n or 1 x 1; if absent, d itself */
    tcmm_matrix bias;    /* optional; the same shapes as c */
    tcmm_matrix scale_a; /* optional; f32, m x 1 or 1 x 1 */
    tcmm_matrix scale_b; /* optional; f32, 1 x n or 1 x 1 */
    int64_t batch;
    double alpha, beta; /* rounded to float unless d is s32, f64 or c128 */
    /* If set, these replace alpha and beta: a float in the device's memory, or an element of d's
     * type if that is s32, f64 or complex. It is read when the product runs, so a, b and c must be
     * valid even if the value is 0. */
    const void *alpha_pointer, *beta_pointer;
    tcmm_activation activation;
    uint32_t flags;

    /* The rest is optional. A product that uses any of it ignores TCMM_FAST_ACCUMULATE. */
    tcmm_grouping grouping;
    const int32_t *ends; /* `batch` of them in the device's memory, read when the product runs */
    /* d.rows indices in the device's memory: row i of d uses row a_rows[i] of a and of scale_a,
     * which may have any number of rows. An index outside a reads zeros, with a scale of 1. It
     * needs TCMM_GROUP_ROWS or a batch of 1. */
    const int32_t *a_rows;
    tcmm_matrix gate;       /* b's shape and type, with strides of its own */
    tcmm_matrix gate_bias;  /* 1 x n or 1 x 1 */
    tcmm_matrix scale_gate; /* f32, 1 x n or 1 x 1 */
    float gate_limit;       /* if above 0, g is first cut to at most this, and u to within +-this */
    float gate_slope;       /* makes SiLU g * sigmoid(gate_slope * g); 0 means 1 */
    float up_offset;
    /* Outputs with d's shape and type: u and g, before any limit. Without a gate, `preactivation`
     * gets the value before the activation. */
    tcmm_matrix preactivation, gate_preactivation;

    /* 0, or TCMM_SCALE_BLOCK for an FP8 or s8 b whose scales change along k; a is then FP8, f16 or
     * bf16. With blocks = ceil(k / 128), scale_a is a.rows x blocks, and scale_b and scale_gate are
     * each blocks x ceil(n / 128) or blocks x n. Each is optional, and f32, bf16 or E8M0, and an
     * extent of 1 broadcasts. A 16-bit a has no scale_a. The scales multiply each block's sum, in
     * FP32. There is no TCMM_GROUP_SUM. */
    int64_t scale_block;
    /* With a gate and no preactivation: makes the e4m3 d and this the two outputs of tcmm_quantize
     * of the FP32 result, whose rows from the last end on are +0. */
    tcmm_matrix scale_d;
    /* In place of b and of gate, for an f16 or bf16 a. The two have one format and group size, and
     * zeros in both or neither. Each has a batch of 1 or `batch`. There is no scale_block or
     * TCMM_GROUP_SUM. */
    tcmm_weight weight, gate_weight;

    /* A product with an f64 or complex type, or with any of the fields below, is a BLAS product
     * (docs/blas.md). It has none of the fields from `grouping` to here, no 8-bit b under a 16-bit
     * a, and no TCMM_REPRODUCIBLE. */
    double alpha_imag, beta_imag; /* 0 unless d is complex; a scalar with 0 multiplies as a real */
    tcmm_triangle triangle;
    /* Each is optional: `batch` pointers in the device's memory, read when the product runs. Item t
     * of that operand starts at the t-th, and the operand's `data` and `batch_stride` are ignored.
     * The library cannot see the items, so the caller vouches that they are aligned and keep the
     * rule on overlap. An absent c takes d_items. */
    const void *const *a_items, *const *b_items, *const *c_items;
    void *const *d_items;
} tcmm_op;

/* d = a x b: a batch of 1, alpha 1, and nothing else. Inline, since only the caller's own header
 * knows how long its tcmm_op is. */
static inline tcmm_op tcmm_matmul(tcmm_matrix a, tcmm_matrix b, tcmm_matrix d) {
    tcmm_op op;
    memset(&op, 0, sizeof op);
    op.size = sizeof op;
    op.a = a;
    op.b = b;
    op.d = d;
    op.batch = 1;
    op.alpha = 1;
    return op;
}

/* A grouped product of `groups` groups, alpha 1, and nothing else. */
static inline tcmm_op tcmm_grouped_matmul(tcmm_matrix a, tcmm_matrix b, tcmm_matrix d,
                                          tcmm_grouping grouping, const int32_t *ends,
                                          int64_t groups) {
    tcmm_op op = tcmm_matmul(a, b, d);
    op.grouping = grouping;
    op.ends = ends;
    op.batch = groups;
    return op;
}

/* ---- Devices ---- */

typedef struct tcmm_device tcmm_device;

/* `name` is "cuda", "cuda:N", "cpu", or a model such as "model:h100", which needs no GPU and only
 * answers queries. A GPU handle shares the primary context with the CUDA runtime, and holds no
 * settings. */
TCMM_API tcmm_status tcmm_device_open(const char *name, tcmm_device **device);
TCMM_API void tcmm_device_close(tcmm_device *device);

typedef struct {
    size_t size;                /* set to sizeof(tcmm_device_info) before the call */
    char name[128];             /* "NVIDIA H100 80GB HBM3" */
    int32_t ordinal;            /* CUDA's number for it; -1 for the CPU or a model */
    int32_t compute_capability; /* 90 for sm_90; 0 for the CPU */
    int32_t processors;         /* SMs, or CPU threads */
    int32_t driver_version;     /* 13000 for CUDA 13.0; 0 without a driver */
    uint64_t memory_bytes;
} tcmm_device_info;

TCMM_API tcmm_status tcmm_device_describe(const tcmm_device *device, tcmm_device_info *info);

/* Enough to use a GPU with no CUDA toolkit. tcmm_copy takes host or device memory on either side,
 * is ordered after earlier work on the default stream, and returns when the copy is done. */
TCMM_API tcmm_status tcmm_alloc(tcmm_device *device, size_t bytes, void **memory);
TCMM_API tcmm_status tcmm_free(tcmm_device *device, void *memory);
TCMM_API tcmm_status tcmm_copy(tcmm_device *device, void *to, const void *from, size_t bytes);
TCMM_API tcmm_status tcmm_synchronize(tcmm_device *device, void *stream);

/* ---- Running ---- */

typedef enum {
    TCMM_ENGINE_AUTO = 0,
    TCMM_ENGINE_FMA = 1,  /* CUDA cores, plain IEEE arithmetic: any GPU, and the CPU */
    TCMM_ENGINE_MMA = 2,  /* Tensor Cores through mma.sync: Turing and later */
    TCMM_ENGINE_WGMMA = 3 /* Tensor Cores through wgmma and TMA: Hopper */
} tcmm_engine;

/* How to run one call. NULL, or zeros after `size`, is the default. */
typedef struct {
    size_t size;  /* sizeof(tcmm_options) */
    void *stream; /* a CUstream or cudaStream_t; NULL is the legacy default stream */
    /* Device scratch memory. With it the library allocates no GPU memory, and picks the best plan
     * that fits. Without it the library borrows from a stream-ordered pool, and failing that picks
     * a plan that needs none. No plan needs more than TCMM_MAX_WORKSPACE_BYTES. */
    void *workspace;
    size_t workspace_bytes;
    int32_t sm_limit; /* occupy at most this many SMs (on the CPU, threads); 0 is all */
    tcmm_engine engine;
    const char *kernel; /* force a kernel by its name, or one plan by tcmm_plan_info.name */
} tcmm_options;

#define TCMM_MAX_WORKSPACE_BYTES ((size_t)256 << 20)

/* Runs `op`. On a GPU it only enqueues work, never waits, and may be captured in a CUDA graph. */
TCMM_API tcmm_status tcmm_gemm(tcmm_device *device, const tcmm_op *op, const tcmm_options *options);

/* Loads the kernels that tcmm_gemm would use, so that the first call is as quick as the rest. */
TCMM_API tcmm_status tcmm_prepare(tcmm_device *device, const tcmm_op *op,
                                  const tcmm_options *options);

typedef struct {
    size_t size;          /* set to sizeof(tcmm_plan_info) before the call */
    char name[128];       /* the kernel and how it is run; the spelling may change by release */
    char kernel[64];      /* the kernel that multiplies, as a profiler shows it */
    char instruction[48]; /* the SASS instruction that multiplies a whole tile */
    tcmm_engine engine;
    int32_t packs;             /* whether operands are first copied into the workspace */
    int64_t launches;          /* kernel launches, packing and reduction included */
    int64_t instruction_count; /* Tensor Core instructions run; a wgmma counts once, not per warp */
    size_t workspace_bytes;
    double estimated_us; /* the cost model's figure */
    int64_t tensor_ops;  /* two for each multiply-add of those instructions, padding included */
} tcmm_plan_info;

/* The plan that tcmm_gemm would follow. Pointers in `op` are looked at only for their alignment,
 * and may be NULL, which counts as aligned. */
TCMM_API tcmm_status tcmm_query(tcmm_device *device, const tcmm_op *op, const tcmm_options *options,
                                tcmm_plan_info *plan);

/* Every plan that the planner weighs, best first. Fills up to `capacity` of `plans`, whose first
 * `size` must be set, and sets `*count` to how many there are. */
TCMM_API tcmm_status tcmm_query_all(tcmm_device *device, const tcmm_op *op,
                                    const tcmm_options *options, tcmm_plan_info *plans,
                                    size_t capacity, size_t *count);

/* ---- Around the products of an experts layer (docs/experts.md) ----
 *
 * These run like tcmm_gemm, but read only `stream` and `sm_limit` of the options, and need no
 * workspace. Each matrix is f16, bf16 or f32, in any mix, and has no batch. Outputs must not
 * overlap each other or an input. A pair is one choice of one token, and becomes one row of the
 * products. */

/* Sorts the pairs by expert, keeping their order within each. A pair whose index is outside
 * [0, experts) is dropped. There must be under 2^31 pairs. */
typedef struct {
    size_t size;         /* sizeof(tcmm_route_op) */
    const void *choices; /* tokens x top_k indices of experts */
    int64_t tokens, top_k;
    int64_t token_stride, choice_stride; /* in elements */
    int32_t index_bytes;                 /* 4 for int32_t, or 8 for int64_t */
    int32_t experts;                     /* at most TCMM_MAX_GROUPS */
    int32_t *ends;                       /* out, `experts` of them: where each expert's rows end */
    int32_t *row_tokens; /* out, tokens * top_k: each row's token; -1 from the last end on */
    int32_t *pair_rows;  /* out, tokens x top_k, packed: each pair's row; -1 if dropped */
} tcmm_route_op;

TCMM_API tcmm_status tcmm_route(tcmm_device *device, const tcmm_route_op *op,
                                const tcmm_options *options);

/* out[t] = the sum over j, in order, of weights[t, j] * y[pair_rows[t, j]]. A pair whose row is
 * outside y adds nothing, whatever its weight. */
typedef struct {
    size_t size; /* sizeof(tcmm_combine_op) */
    const int32_t *pair_rows;
    int64_t top_k;
    tcmm_matrix y;       /* rows x n */
    tcmm_matrix weights; /* tokens x top_k; if absent, ones */
    tcmm_matrix out;     /* tokens x n */
} tcmm_combine_op;

TCMM_API tcmm_status tcmm_combine(tcmm_device *device, const tcmm_combine_op *op,
                                  const tcmm_options *options);

/* With row = pair_rows[t, j]:  y_gradient[row] = weights[t, j] * out_gradient[t], and
 * weights_gradient[t, j] = dot(out_gradient[t], y[row]). Rows with no token, and dropped pairs, get
 * zeros. With no weights, y_gradient is a plain gather of rows. */
typedef struct {
    size_t size; /* sizeof(tcmm_combine_gradient_op) */
    const int32_t *pair_rows,
        *row_tokens; /* from one tcmm_route; only y_gradient needs the second */
    int64_t top_k;
    tcmm_matrix y, weights;       /* as in tcmm_combine; only weights_gradient needs y */
    tcmm_matrix out_gradient;     /* tokens x n */
    tcmm_matrix y_gradient;       /* optional output, rows x n */
    tcmm_matrix weights_gradient; /* optional output, tokens x top_k */
} tcmm_combine_gradient_op;

TCMM_API tcmm_status tcmm_combine_gradient(tcmm_device *device, const tcmm_combine_gradient_op *op,
                                           const tcmm_options *options);

/* From the gradient of a product's d to those of its preactivations. The matrices have one shape,
 * and an output may be an input exactly. A value exactly at a limit passes its gradient, and ReLU
 * passes none at 0. */
typedef struct {
    size_t size; /* sizeof(tcmm_activation_gradient_op) */
    tcmm_matrix d_gradient;
    tcmm_matrix preactivation, gate_preactivation; /* the second only with a gate */
    tcmm_matrix up_gradient, gate_gradient;        /* outputs: one for each of those */
    tcmm_activation activation;
    float gate_limit, gate_slope, up_offset; /* as in tcmm_op */
} tcmm_activation_gradient_op;

TCMM_API tcmm_status tcmm_activation_gradient(tcmm_device *device,
                                              const tcmm_activation_gradient_op *op,
                                              const tcmm_options *options);

/* sums[g] = the sum of group g's rows of x, which is the gradient of a bias. */
typedef struct {
    size_t size;         /* sizeof(tcmm_sum_rows_op) */
    const int32_t *ends; /* as in tcmm_op; NULL for one group of all rows */
    tcmm_matrix x;       /* rows x n */
    tcmm_matrix sums;    /* groups x n */
} tcmm_sum_rows_op;

TCMM_API tcmm_status tcmm_sum_rows(tcmm_device *device, const tcmm_sum_rows_op *op,
                                   const tcmm_options *options);

/* ---- Making quantised operands (docs/quantised.md) ---- */

/* Each 128 elements of a row of x get the scale max(largest magnitude / 448, 2^-126), and become
 * x * (1 / scale), all in FP32. An E8M0 scale is first rounded up. A NaN makes its scale NaN. It
 * runs like the steps of an experts layer. */
typedef struct {
    size_t size;        /* sizeof(tcmm_quantize_op) */
    tcmm_matrix x;      /* m x k; f16, bf16 or f32 */
    tcmm_matrix values; /* out: m x k, e4m3 */
    tcmm_matrix scales; /* out: m x ceil(k / 128), f32 or E8M0 */
} tcmm_quantize_op;

TCMM_API tcmm_status tcmm_quantize(tcmm_device *device, const tcmm_quantize_op *op,
                                   const tcmm_options *options);

/* Checks `source` and sets all of `*weight`, with NULL for its data. Of the tensors it reads only
 * group_of_k, so the others may be NULL. */
TCMM_API tcmm_status tcmm_weight_describe(const tcmm_weight_source *source, tcmm_weight *weight);

/* As tcmm_weight_describe, and repacks into `memory` on the host, which becomes weight->data and
 * must hold weight->bytes. For a GPU, copy those bytes there and point weight->data at the copy. */
TCMM_API tcmm_status tcmm_weight_pack(const tcmm_weight_source *source, void *memory, size_t bytes,
                                      tcmm_weight *weight);

/* Writes the weight's elements to `out`: weight->batch matrices of k x n, in f16, bf16 or f32, with
 * the roundings of an `a` of that type. It runs like the steps of an experts layer. */
TCMM_API tcmm_status tcmm_weight_unpack(tcmm_device *device, const tcmm_weight *weight,
                                        tcmm_matrix out, const tcmm_options *options);

#ifdef __cplusplus
}
#endif

#endif
