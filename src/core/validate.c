/* Each check returns whether it passed, and records the reason if not. */
#include "core/validate.h"

#include "core/checked.h"
#include "core/dtype.h"
#include "core/overlap.h"
#include "core/rules.h"
#include "core/sized.h"
#include "core/validate_blas.h"
#include "core/validate_extended.h"
#include "core/validate_quantised.h"

enum {
    CONJUGATES = TCMM_CONJUGATE_A | TCMM_CONJUGATE_B,
    COMPLEX_FLAGS = CONJUGATES | TCMM_REAL_DIAGONAL,
    KNOWN_FLAGS = TCMM_FAST_ACCUMULATE | TCMM_REPRODUCIBLE | COMPLEX_FLAGS | TCMM_CONSTANT_B
};
/* The matrices of an operation, outputs first. */
enum { D, UP_OUT, GATE_OUT, SCALE_D, A, B, C, BIAS, SCALE_A, SCALE_B, GATE, GATE_BIAS, SCALE_GATE };
enum { OUTPUTS = A, OPERANDS = SCALE_GATE + 1 };

static const char *const operand_names[OPERANDS] = {
    "d",       "preactivation", "gate_preactivation", "scale_d",   "a", "b", "c", "bias", "scale_a",
    "scale_b", "gate",          "gate_bias",          "scale_gate"};

static bool check_settings(const tcmm_op *op) {
    if (op->batch < 0)
        return REFUSE("batch is %" PRId64 ", but must not be negative", op->batch);
    if (!check_activation(op->activation))
        return false;
    if (op->flags & ~(uint32_t)KNOWN_FLAGS)
        return REFUSE("flags has the unknown bits 0x%x", op->flags & ~(uint32_t)KNOWN_FLAGS);
    return true;
}

static bool check_imaginary_part(double value, const char *name, tcmm_dtype out) {
    return value == 0 || tcmm_type_is_complex(out) ||
           REFUSE("%s is %g, but must be 0 when d is %s, which is not complex", name, value,
                  tcmm_type_name(out));
}

static bool check_real_type(tcmm_dtype dtype, const char *name) {
    if (dtype == TCMM_NO_TYPE || tcmm_format_of(dtype).is_real_output)
        return true;
    const char *hint = dtype == TCMM_S32 ? ": s32 is only for s8 inputs with an s32 d" : "";
    return REFUSE("%s is %s, but must be f16, bf16, f32, e4m3 or e5m2%s", name,
                  tcmm_type_name(dtype),
                  tcmm_type_is_blas(dtype) ? ", unless a and b have its type too" : hint);
}

static bool check_integer_scalar(double value, const void *pointer, const char *name) {
    return pointer || (value >= INT32_MIN && value <= INT32_MAX && value == (int32_t)value) ||
           REFUSE("%s is %.17g, but must be a whole number that fits 32 bits when d is s32", name,
                  value);
}

static bool check_integer_epilogue(const tcmm_op *op) {
    if (op->scale_a.dtype || op->scale_b.dtype)
        return REFUSE("%s is set, but there are no scales when d is s32",
                      op->scale_a.dtype ? "scale_a" : "scale_b");
    if (op->activation != TCMM_NO_ACTIVATION && op->activation != TCMM_RELU)
        return REFUSE("activation must be none or ReLU when d is s32");
    return check_exact_type(op->c.dtype, "c", TCMM_S32, " when d is s32") &&
           check_exact_type(op->bias.dtype, "bias", TCMM_S32, " when d is s32") &&
           check_integer_scalar(op->alpha, op->alpha_pointer, "alpha") &&
           check_integer_scalar(op->beta, op->beta_pointer, "beta");
}

static bool check_types(const tcmm_op *op) {
    const tcmm_dtype a = op->a.dtype;
    const tcmm_dtype b = op->b.dtype;
    if (a != b && !(tcmm_type_is_fp8(a) && tcmm_type_is_fp8(b)) && !tcmm_types_are_mixed(a, b))
        return REFUSE("a is %s and b is %s, but they must have one type (only e4m3 and e5m2 mix, "
                      "and an f16 or bf16 a takes an s8 or e4m3 b)",
                      tcmm_type_name(a), tcmm_type_name(b));
    if (tcmm_format_of(a).accumulator == TCMM_NO_TYPE)
        return REFUSE("a and b are %s, which is only %s", tcmm_type_name(a),
                      a == TCMM_E8M0 ? "a type of block scales" : "an output type");
    if (!check_imaginary_part(op->alpha_imag, "alpha_imag", op->d.dtype) ||
        !check_imaginary_part(op->beta_imag, "beta_imag", op->d.dtype))
        return false;
    if (tcmm_type_is_blas(a))
        return tcmm_check_blas_epilogue(op);
    if (a == TCMM_S8 && op->d.dtype == TCMM_S32)
        return check_integer_epilogue(op);
    return check_real_type(op->d.dtype, "d") && check_real_type(op->c.dtype, "c") &&
           check_real_type(op->bias.dtype, "bias") &&
           check_real_type(op->gate_bias.dtype, "gate_bias");
}

static bool check_product_shape(const tcmm_op *op) {
    int64_t elements = 0;
    if (op->a.cols != op->b.rows)
        return REFUSE("a is " SHAPE " and b is " SHAPE ", but a.cols must equal b.rows", op->a.rows,
                      op->a.cols, op->b.rows, op->b.cols);
    const int64_t m = op->a_rows ? op->d.rows : op->a.rows;
    if (op->d.rows != m || op->d.cols != op->b.cols)
        return REFUSE("d is " SHAPE ", but must be " SHAPE ", since a is " SHAPE " and b is " SHAPE,
                      op->d.rows, op->d.cols, m, op->b.cols, op->a.rows, op->a.cols, op->b.rows,
                      op->b.cols);
    return tcmm_op_is_empty(op) ||
           (tcmm_checked_mul(op->d.rows, op->d.cols, &elements) &&
            tcmm_checked_mul(elements, tcmm_op_output_items(op), &elements)) ||
           REFUSE("d is " SHAPE " with batch %" PRId64 ", but must have under 2^63 elements",
                  op->d.rows, op->d.cols, op->batch);
}

/* Stretches `matrix` to d's shape, if each of its extents is the one given or 1. */
static bool broadcast(tcmm_matrix *matrix, const char *name, int64_t rows, int64_t cols,
                      const tcmm_matrix *d, const char *shapes) {
    if (matrix->dtype == TCMM_NO_TYPE)
        return true;
    if ((matrix->rows != rows && matrix->rows != 1) || (matrix->cols != cols && matrix->cols != 1))
        return REFUSE("%s is " SHAPE " and d (m x n) is " SHAPE ", but %s must be %s or 1 x 1",
                      name, matrix->rows, matrix->cols, d->rows, d->cols, name, shapes);
    matrix->row_stride = matrix->rows == 1 ? 0 : matrix->row_stride;
    matrix->col_stride = matrix->cols == 1 ? 0 : matrix->col_stride;
    matrix->rows = d->rows;
    matrix->cols = d->cols;
    return true;
}

/* Gathered rows take their scales with them. */
static bool broadcast_scale_a(tcmm_op *op) {
    tcmm_matrix *scale = &op->scale_a;
    if (!op->a_rows || !scale->dtype)
        return broadcast(scale, "scale_a", op->d.rows, 1, &op->d, "m x 1");
    if ((scale->rows != op->a.rows && scale->rows != 1) || scale->cols != 1)
        return REFUSE("scale_a is " SHAPE " and a is " SHAPE
                      ", but with a_rows scale_a must be a.rows x 1 or 1 x 1",
                      scale->rows, scale->cols, op->a.rows, op->a.cols);
    const tcmm_matrix by_rows_of_a = {.rows = op->a.rows, .cols = op->d.cols};
    return broadcast(scale, "scale_a", op->a.rows, 1, &by_rows_of_a, "a.rows x 1");
}

static bool check_plain_scales(tcmm_op *op) {
    const tcmm_matrix *d = &op->d;
    const char *const when = " without scale_block";
    return check_exact_type(op->scale_a.dtype, "scale_a", TCMM_F32, when) &&
           check_exact_type(op->scale_b.dtype, "scale_b", TCMM_F32, when) &&
           check_exact_type(op->scale_gate.dtype, "scale_gate", TCMM_F32, when) &&
           broadcast_scale_a(op) && broadcast(&op->scale_b, "scale_b", 1, d->cols, d, "1 x n") &&
           broadcast(&op->scale_gate, "scale_gate", 1, d->cols, d, "1 x n");
}

static bool broadcast_epilogue(tcmm_op *op) {
    const tcmm_matrix *d = &op->d;
    return broadcast(&op->c, "c", d->rows, d->cols, d, "m x n, m x 1, 1 x n") &&
           broadcast(&op->bias, "bias", d->rows, d->cols, d, "m x n, m x 1, 1 x n") &&
           broadcast(&op->gate_bias, "gate_bias", 1, d->cols, d, "1 x n") &&
           (op->scale_block ? tcmm_check_block_scales(op) : check_plain_scales(op));
}

/* A scalar that a pointer replaces becomes 1, so that nothing takes it for a zero. */
static void round_scalar(double *real, double *imag, const void *pointer, tcmm_dtype out) {
    if (pointer) {
        *real = 1;
        *imag = 0;
    } else if (tcmm_part_type(tcmm_scalar_type(out)) == TCMM_F32) {
        *real = (float)*real;
        *imag = (float)*imag;
    }
}

static void drop_product(tcmm_op *op) {
    op->a = (tcmm_matrix){.rows = op->d.rows, .dtype = op->a.dtype};
    const bool mixed = tcmm_types_are_mixed(op->a.dtype, op->b.dtype);
    op->b = (tcmm_matrix){.cols = op->b.cols, .dtype = mixed ? op->a.dtype : op->b.dtype};
    if (op->gate.dtype)
        op->gate = op->b;
    op->scale_a = op->scale_b = op->scale_gate = (tcmm_matrix){0};
    op->weight = op->gate_weight = (tcmm_weight){0};
    op->scale_block = 0;
    op->a_rows = NULL;
    op->a_items = op->b_items = NULL;
    op->alpha = op->alpha_imag = 0;
    op->alpha_pointer = NULL;
    op->flags &= ~(uint32_t)(CONJUGATES | TCMM_CONSTANT_B);
}

static void drop_what_is_not_read(tcmm_op *op) {
    if (!tcmm_type_is_fp8(op->a.dtype) || tcmm_op_is_extended(op) || tcmm_op_is_blas(op))
        op->flags &= ~(uint32_t)TCMM_FAST_ACCUMULATE;
    if (!tcmm_type_is_complex(op->a.dtype))
        op->flags &= ~(uint32_t)COMPLEX_FLAGS;
    if (op->grouping != TCMM_UNGROUPED)
        op->flags &= ~(uint32_t)TCMM_CONSTANT_B;
    if (op->gate.dtype && op->gate_slope == 0)
        op->gate_slope = 1;
    if (op->grouping == TCMM_GROUP_ROWS && op->batch == 0) { /* every row is past the last end */
        op->alpha = op->beta = 0;
        op->alpha_pointer = op->beta_pointer = op->ends = NULL;
        op->bias = op->gate_bias = (tcmm_matrix){0};
    }
    round_scalar(&op->alpha, &op->alpha_imag, op->alpha_pointer, op->d.dtype);
    round_scalar(&op->beta, &op->beta_imag, op->beta_pointer, op->d.dtype);
    if (op->beta == 0 && op->beta_imag == 0) {
        op->c = (tcmm_matrix){0};
        op->c_items = NULL;
    } else if (op->c.dtype == TCMM_NO_TYPE) {
        op->c = op->d;
        op->c_items = (const void *const *)op->d_items;
    }
    if ((op->alpha == 0 && op->alpha_imag == 0) || op->a.cols == 0)
        drop_product(op);
}

/* An output with no data has items, and where those lie is not known here. */
static bool check_input_memory(const tcmm_op *op, tcmm_matrix *const outputs[OUTPUTS],
                               const tcmm_matrix *input, const char *name) {
    if (input->rows == 0 || input->cols == 0)
        return true;
    if (!input->data)
        return REFUSE("%s.data is NULL, but %s is read", name, name);
    if (input == &op->c && is_same_view(input, &op->d))
        return true;
    for (int i = 0; i < OUTPUTS; i++)
        if (outputs[i]->data && tcmm_overlaps(input, outputs[i], tcmm_max(op->batch, 1)))
            return REFUSE("%s overlaps %s, but must not overlap an input%s", operand_names[i], name,
                          i == D ? ", except that c may be d exactly" : "");
    return true;
}

/* For `count` packed elements that a pointer field may hold. */
static bool check_array_memory(const tcmm_op *op, tcmm_matrix *const outputs[OUTPUTS],
                               const void *pointer, tcmm_dtype dtype, int64_t count,
                               const char *name) {
    if (!pointer)
        return true;
    const tcmm_matrix array = {
        .data = (void *)pointer, .rows = 1, .cols = count, .col_stride = 1, .dtype = dtype};
    int64_t span = 0;
    if (count > 0 && !tcmm_span_bytes(&array, 1, &span))
        return REFUSE("%s has %" PRId64 " elements, but must span under 2^63 bytes", name, count);
    return check_input_memory(op, outputs, &array, name);
}

/* Only an operand that is read or written has items. Two that share them overlap for certain. */
static bool check_items_memory(const tcmm_op *op, tcmm_matrix *const operands[OPERANDS], int which,
                               const void *items, const char *name) {
    _Static_assert(sizeof(void *) == sizeof(double), "an f64 stands in for a pointer");
    if (items && which != D && items == op->d_items &&
        !(which == C && is_same_view(&op->c, &op->d)))
        return REFUSE("%s is d_items, but d must not overlap an input, except that c may be d "
                      "exactly",
                      name);
    return check_array_memory(op, operands, items, TCMM_F64, op->batch, name);
}

static bool check_output_memory(const tcmm_op *op, tcmm_matrix *const outputs[OUTPUTS], int which) {
    const tcmm_matrix *output = outputs[which];
    const char *name = operand_names[which];
    const int64_t items = op->d_items ? 1 : tcmm_op_output_items(op);
    if (!output->data && !op->d_items)
        return REFUSE("%s.data is NULL, but %s is not empty", name, name);
    if (tcmm_overlaps_itself(output, items))
        return REFUSE("%s overlaps itself: it is " SHAPE " with batch %" PRId64 " and " STRIDES
                      ", but each element needs its own address",
                      name, output->rows, output->cols, items, output->row_stride,
                      output->col_stride, output->batch_stride);
    for (int i = 0; i < which; i++)
        if (outputs[i]->dtype && tcmm_overlaps(output, outputs[i], items))
            return REFUSE("%s overlaps %s, but outputs must not overlap each other", name,
                          operand_names[i]);
    return true;
}

static bool check_operand_memory(const tcmm_op *op, tcmm_matrix *const operands[OPERANDS],
                                 int which) {
    if (which < OUTPUTS)
        return check_output_memory(op, operands, which);
    if ((which == A && op->a_items) || (which == B && op->b_items) || (which == C && op->c_items))
        return true;
    if ((which != B && which != GATE) || !tcmm_weight_is_present(&op->weight))
        return check_input_memory(op, operands, operands[which], operand_names[which]);
    const tcmm_matrix bytes = tcmm_weight_memory(which == B ? &op->weight : &op->gate_weight);
    return check_input_memory(op, operands, &bytes, which == B ? "weight" : "gate_weight");
}

static bool check_all_memory(const tcmm_op *op, tcmm_matrix *const operands[OPERANDS]) {
    for (int i = 0; i < OPERANDS; i++)
        if (operands[i]->dtype && !check_operand_memory(op, operands, i))
            return false;
    if (op->grouping != TCMM_UNGROUPED && op->batch > 0 && !op->ends)
        return REFUSE("ends is NULL, but a grouped product reads `batch` of them");
    const tcmm_dtype scalar = tcmm_scalar_type(op->d.dtype);
    return check_array_memory(op, operands, op->alpha_pointer, scalar, 1, "alpha_pointer") &&
           check_array_memory(op, operands, op->beta_pointer, scalar, 1, "beta_pointer") &&
           check_array_memory(op, operands, op->ends, TCMM_S32, op->batch, "ends") &&
           check_array_memory(op, operands, op->a_rows, TCMM_S32, op->d.rows, "a_rows") &&
           (!tcmm_op_is_blas(op) || (check_items_memory(op, operands, A, op->a_items, "a_items") &&
                                     check_items_memory(op, operands, B, op->b_items, "b_items") &&
                                     check_items_memory(op, operands, C, op->c_items, "c_items") &&
                                     check_items_memory(op, operands, D, op->d_items, "d_items")));
}

/* How many matrices an operand holds. Groups cut up one matrix of each operand along their axis. */
static int64_t items_of(const tcmm_op *op, int operand) {
    switch (op->grouping) {
    case TCMM_UNGROUPED: break;
    case TCMM_GROUP_ROWS: return operand < OUTPUTS || operand == A || operand == C ? 1 : op->batch;
    case TCMM_GROUP_SUM: return operand == A || operand == B ? 1 : op->batch;
    }
    return op->batch;
}

static bool canonicalise(tcmm_op *op, bool check_memory) {
    tcmm_matrix *const operands[OPERANDS] = {&op->d,
                                             &op->preactivation,
                                             &op->gate_preactivation,
                                             &op->scale_d,
                                             &op->a,
                                             &op->b,
                                             &op->c,
                                             &op->bias,
                                             &op->scale_a,
                                             &op->scale_b,
                                             &op->gate,
                                             &op->gate_bias,
                                             &op->scale_gate};
    const bool needs_b = !tcmm_weight_is_present(&op->weight);
    for (int i = 0; i < OPERANDS; i++)
        if (!check_fields(operands[i], operand_names[i], i == D || i == A || (i == B && needs_b)))
            return false;
    if (!check_settings(op) || (tcmm_op_is_blas(op) && !tcmm_check_blas(op)) ||
        !tcmm_check_weights(op) || !check_types(op) || !check_product_shape(op) ||
        !tcmm_check_extended(op) || !tcmm_check_scale_d(op) || !broadcast_epilogue(op))
        return false;
    drop_what_is_not_read(op);
    for (int i = 0; i < OPERANDS; i++)
        if (operands[i]->dtype && !check_layout(operands[i], operand_names[i], items_of(op, i)))
            return false;
    const int scalar_alignment = tcmm_part_bytes(tcmm_scalar_type(op->d.dtype));
    return check_alignment(op->alpha_pointer, scalar_alignment, "alpha_pointer", "") &&
           check_alignment(op->beta_pointer, scalar_alignment, "beta_pointer", "") &&
           check_alignment(op->ends, 4, "ends", "") &&
           check_alignment(op->a_rows, 4, "a_rows", "") &&
           (!check_memory || tcmm_op_is_empty(op) || check_all_memory(op, operands));
}

tcmm_status tcmm_validate_op(const tcmm_op *given, bool check_memory, tcmm_op *op) {
    if (!given)
        return tcmm_fail(TCMM_INVALID_ARGUMENT, "op is NULL");
    if (tcmm_read_struct(op, sizeof *op, given, "op") != TCMM_OK)
        return TCMM_INVALID_ARGUMENT;
    return canonicalise(op, check_memory) ? TCMM_OK : TCMM_INVALID_ARGUMENT;
}

const char *tcmm_engine_name(tcmm_engine engine) {
    switch (engine) {
    case TCMM_ENGINE_AUTO: return "auto";
    case TCMM_ENGINE_FMA: return "fma";
    case TCMM_ENGINE_MMA: return "mma";
    case TCMM_ENGINE_WGMMA: return "wgmma";
    }
    return NULL;
}

static bool check_options(const tcmm_options *options) {
    if (options->sm_limit < 0)
        return REFUSE("options.sm_limit is %d, but must not be negative", (int)options->sm_limit);
    if (!tcmm_engine_name(options->engine))
        return REFUSE("options.engine is %d, which is no engine", (int)options->engine);
    if (!options->workspace && options->workspace_bytes != 0)
        return REFUSE("options.workspace is NULL, so workspace_bytes must be 0, not %zu",
                      options->workspace_bytes);
    return true;
}

tcmm_status tcmm_validate_options(const tcmm_options *given, tcmm_options *options) {
    *options = (tcmm_options){.size = sizeof *options};
    if (given && tcmm_read_struct(options, sizeof *options, given, "options") != TCMM_OK)
        return TCMM_INVALID_ARGUMENT;
    return check_options(options) ? TCMM_OK : TCMM_INVALID_ARGUMENT;
}
