#include "plan/product.h"

#include "core/checked.h"
#include "core/validate.h"
#include "plan/plan.h"
#include "plan/weight.h"

/* Kernels branch on a view's format and on the activation at run time, and take a value that they
 * do not know for another. These two list the values that device/element.cuh and
 * device/epilogue.cuh handle, so that a new one fails to compile until it is handled there. */
static int32_t kernel_dtype(tcmm_dtype dtype) {
    switch (dtype) {
    case TCMM_NO_TYPE:
    case TCMM_F16:
    case TCMM_BF16:
    case TCMM_F32:
    case TCMM_TF32:
    case TCMM_F32FAST:
    case TCMM_E4M3:
    case TCMM_E5M2:
    case TCMM_S8:
    case TCMM_S32:
    case TCMM_F64: /* only device/blas meets it */
    case TCMM_C64: /* make_real replaces these two */
    case TCMM_C128:
    case TCMM_E8M0: break; /* only device/block_scales.cuh meets it */
    }
    return (int32_t)dtype;
}

static int32_t kernel_activation(tcmm_activation activation) {
    switch (activation) {
    case TCMM_NO_ACTIVATION:
    case TCMM_RELU:
    case TCMM_GELU_TANH:
    case TCMM_GELU_ERF:
    case TCMM_SILU: break;
    }
    return (int32_t)activation;
}

tcmm_view tcmm_view_of(const tcmm_matrix *matrix) {
    const bool stands_in = matrix->dtype != TCMM_NO_TYPE && !matrix->data;
    return (tcmm_view){stands_in ? tcmm_stand_in_address() : matrix->data, matrix->row_stride,
                       matrix->col_stride, matrix->batch_stride, kernel_dtype(matrix->dtype)};
}

tcmm_view tcmm_view_transposed(tcmm_view view) {
    return (tcmm_view){view.data, view.col_stride, view.row_stride, view.batch_stride, view.dtype};
}

static tcmm_scalar scalar_of(double value, tcmm_dtype output) {
    return output == TCMM_S32 ? (tcmm_scalar){.integer = (int32_t)value}
                              : (tcmm_scalar){.real = (float)value};
}

void tcmm_swap_operands(tcmm_product *product) {
    const tcmm_product given = *product;
    product->a = given.b;
    product->b = given.a;
    product->m = given.n;
    product->n = given.m;
    product->out.d = tcmm_view_transposed(given.out.d);
    product->out.c = tcmm_view_transposed(given.out.c);
    product->out.bias = tcmm_view_transposed(given.out.bias);
    product->out.row_scale = tcmm_view_transposed(given.out.col_scale);
    product->out.col_scale = tcmm_view_transposed(given.out.row_scale);
}

static bool items_follow_like_rows(const tcmm_view *view, int64_t rows) {
    int64_t stride = 0;
    return rows == 1 ||
           (tcmm_checked_mul(view->row_stride, rows, &stride) && stride == view->batch_stride);
}

static void fold_batch_into_rows(tcmm_product *product) {
    tcmm_epilogue *out = &product->out;
    tcmm_view *const views[] = {&product->a, &out->d, &out->c, &out->bias, &out->row_scale};
    enum { VIEWS = sizeof views / sizeof views[0] };
    if (product->b.batch_stride || out->col_scale.batch_stride)
        return;
    for (int i = 0; i < VIEWS; i++)
        if (!items_follow_like_rows(views[i], product->m))
            return;
    for (int i = 0; i < VIEWS; i++) {
        if (product->m == 1)
            views[i]->row_stride = views[i]->batch_stride;
        views[i]->batch_stride = 0;
    }
    product->m *= product->batch;
    product->batch = 1;
}

/* For a view of a complex product, whose columns double. The rows of b double too. */
static void take_parts(tcmm_view *view, bool doubles_rows) {
    view->dtype = (int32_t)tcmm_part_type((tcmm_dtype)view->dtype);
    view->row_stride *= doubles_rows ? 1 : 2;
    view->batch_stride *= 2;
}

/* See device/blas/params.h. */
static void make_real(tcmm_product *product) {
    take_parts(&product->a, false);
    take_parts(&product->b, true);
    take_parts(&product->out.d, false);
    take_parts(&product->out.c, false);
    take_parts(&product->out.bias, false);
    product->n *= 2;
    product->k = tcmm_saturating_mul(product->k, 2);
}

static void mark_pointer_batches(const tcmm_op *op, bool swap, tcmm_product *product) {
    const void *const pointers[] = {op->a_items, op->b_items, op->c_items, op->d_items};
    tcmm_view *const views[] = {swap ? &product->b : &product->a, swap ? &product->a : &product->b,
                                &product->out.c, &product->out.d};
    for (size_t i = 0; i < sizeof views / sizeof views[0]; i++)
        if (pointers[i])
            views[i]->batch_stride = 1;
}

static bool may_fold_batch(const tcmm_op *op) {
    return op->batch > 1 && !tcmm_op_is_extended(op) && op->triangle == TCMM_WHOLE &&
           !tcmm_op_has_items(op);
}

tcmm_product tcmm_product_of(const tcmm_op *op, bool swap) {
    tcmm_product product = {
        .a = tcmm_view_of(&op->a),
        .b = tcmm_view_transposed(tcmm_view_of(&op->b)),
        .m = op->d.rows,
        .n = op->d.cols,
        .k = op->a.cols,
        .batch = op->batch,
        .out = {.d = tcmm_view_of(&op->d),
                .c = tcmm_view_of(&op->c),
                .bias = tcmm_view_of(&op->bias),
                .row_scale = tcmm_view_of(&op->scale_a),
                .col_scale = tcmm_view_of(&op->scale_b),
                .alpha_pointer = op->alpha_pointer,
                .beta_pointer = op->beta_pointer,
                .alpha = scalar_of(op->alpha_pointer ? 0 : op->alpha, op->d.dtype),
                .beta = scalar_of(op->beta_pointer ? 0 : op->beta, op->d.dtype),
                .activation = kernel_activation(op->activation)},
    };
    /* Either operand may be the one that the batch shares. The two swaps cancel. */
    for (int side = 0; side < 2 && may_fold_batch(op); side++) {
        fold_batch_into_rows(&product);
        tcmm_swap_operands(&product);
    }
    if (swap)
        tcmm_swap_operands(&product);
    if (tcmm_type_is_complex(op->d.dtype))
        make_real(&product);
    if (tcmm_op_has_items(op))
        mark_pointer_batches(op, swap, &product);
    return product;
}

void tcmm_view_move(tcmm_view *view, int64_t item, int64_t row, int64_t col) {
    const int64_t offset =
        item * view->batch_stride + row * view->row_stride + col * view->col_stride;
    view->data = tcmm_address(view->data, offset * tcmm_view_bytes(view));
}

tcmm_product tcmm_product_part(const tcmm_product *product, tcmm_extent first, tcmm_extent size) {
    tcmm_product part = *product;
    part.batch = tcmm_min(size.batch, product->batch - first.batch);
    part.m = tcmm_min(size.m, product->m - first.m);
    part.n = tcmm_min(size.n, product->n - first.n);
    part.k = tcmm_min(size.k, product->k - first.k);
    tcmm_view_move(&part.a, first.batch, first.m, first.k);
    tcmm_view_move(&part.b, first.batch, first.n, first.k);
    tcmm_epilogue *out = &part.out;
    tcmm_view *const views[] = {&out->d, &out->c, &out->bias, &out->row_scale, &out->col_scale};
    for (size_t i = 0; i < sizeof views / sizeof views[0]; i++)
        tcmm_view_move(views[i], first.batch, first.m, first.n);
    return part;
}

static int64_t *put_view(int64_t *words, const tcmm_view *view) {
    *words++ = (int64_t)((uintptr_t)view->data % TCMM_PANEL_BYTES) << 8 | view->dtype;
    *words++ = view->row_stride;
    *words++ = view->col_stride;
    *words++ = view->batch_stride;
    return words;
}

/* Plans care only whether an epilogue operand is there, and along which axes it varies. */
static int64_t outline(const tcmm_view *view) {
    return view->dtype << 2 | (view->row_stride != 0) << 1 | (view->col_stride != 0);
}

static int64_t weight_outline(const tcmm_weight *weight) {
    const tcmm_weight_layout layout = tcmm_layout_of(weight);
    return (int64_t)layout.steps << 24 | layout.codes << 16 | layout.group_shift << 8 |
           layout.has_zeros << 2 | (layout.order_hash != 0) << 1 | (weight->batch > 1);
}

static bool is_far(const tcmm_matrix *scales) {
    const double span = (double)tcmm_magnitude(scales->row_stride) * (double)scales->rows +
                        (double)tcmm_magnitude(scales->col_stride) * (double)scales->cols;
    return scales->dtype && span >= INT32_MAX;
}

bool tcmm_has_far_scales(const tcmm_op *op) {
    return op->scale_block &&
           (is_far(&op->scale_a) || is_far(&op->scale_b) || is_far(&op->scale_gate));
}

static int64_t *put_quantisation(int64_t *words, const tcmm_op *op) {
    const tcmm_view d_scales = tcmm_view_of(&op->scale_d);
    *words++ = weight_outline(&op->weight);
    *words++ = weight_outline(&op->gate_weight);
    *words++ = outline(&d_scales) << 5 | tcmm_has_far_scales(op) << 4 |
               tcmm_weights_share_order(op) << 3 |
               tcmm_spans_column_blocks(op, &op->scale_gate) << 2 |
               tcmm_spans_column_blocks(op, &op->scale_b) << 1 | (op->scale_block != 0);
    return words;
}

/* The rest of what plan/grouped.h lets a choice depend on. */
static void put_extension(int64_t *words, const tcmm_op *op) {
    const tcmm_matrix *const outlined[] = {&op->c,       &op->bias,      &op->scale_a,
                                           &op->scale_b, &op->gate_bias, &op->scale_gate};
    const tcmm_matrix *const whole[] = {&op->gate, &op->preactivation, &op->gate_preactivation};
    const int64_t to_gate = (int64_t)((uintptr_t)op->gate.data - (uintptr_t)op->b.data);
    *words++ = op->gate.dtype && tcmm_magnitude(to_gate) < TCMM_PANEL_BYTES ? to_gate : INT64_MAX;
    *words++ = op->a.rows;
    *words = op->grouping << 1 | (op->a_rows != NULL);
    for (size_t i = 0; i < sizeof outlined / sizeof outlined[0]; i++) {
        const tcmm_view view = tcmm_view_of(outlined[i]);
        *words = *words << 8 | outline(&view) << 1 | (view.batch_stride != 0);
    }
    words = put_quantisation(words + 1, op);
    for (size_t i = 0; i < sizeof whole / sizeof whole[0]; i++) {
        const tcmm_view view = tcmm_view_of(whole[i]);
        words = put_view(words, &view);
    }
}

tcmm_plan_key tcmm_plan_key_of(const tcmm_op *op, const tcmm_limits *limits) {
    const tcmm_product product = tcmm_product_of(op, false);
    const tcmm_epilogue *out = &product.out;
    tcmm_plan_key key = {{product.m, product.n, product.k, product.batch}};
    int64_t *words = put_view(put_view(put_view(key.words + 4, &product.a), &product.b), &out->d);
    *words++ = outline(&out->c) | outline(&out->bias) << 8 | outline(&out->row_scale) << 16 |
               outline(&out->col_scale) << 24;
    *words++ =
        out->activation << 2 | (out->alpha_pointer != NULL) << 1 | (out->beta_pointer != NULL);
    *words++ = op->flags;
    *words++ = (int64_t)tcmm_usable_workspace(limits);
    *words++ = limits->sm_limit;
    *words++ = limits->engine;
    if (tcmm_op_is_extended(op))
        put_extension(words, op);
    else if (tcmm_op_is_blas(op))
        *words = op->a.dtype << 8 | op->triangle << 4 | (op->a_items != NULL) << 1 |
                 (op->b_items != NULL);
    return key;
}
