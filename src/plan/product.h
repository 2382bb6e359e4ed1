/* An operation as kernels see it (tcmm_product), and parts of one. */
#ifndef TCMM_PLAN_PRODUCT_H
#define TCMM_PLAN_PRODUCT_H

#include "core/dtype.h"
#include "device/grouped.h"
#include "device/params.h"

/* In a query, an operand that is present but NULL gets an aligned stand-in address. */
tcmm_view tcmm_view_of(const tcmm_matrix *matrix);

/* A batch that shares b and whose items follow each other like rows becomes one taller product,
 * unless the operation is extended or has a triangle. A complex product becomes a real one, which
 * cannot be swapped afterwards. The view of a pointer batch has the stand-in address and a batch
 * stride of 1, which tells its items apart and passes no test of alignment. */
tcmm_product tcmm_product_of(const tcmm_op *op, bool swap);

enum { TCMM_SCALE_BLOCK_SHIFT = 7 };
_Static_assert(1 << TCMM_SCALE_BLOCK_SHIFT == TCMM_SCALE_BLOCK, "it is the logarithm");

/* Whether op->scale_b or op->scale_gate has one column for every 128 of d. */
static inline bool tcmm_spans_column_blocks(const tcmm_op *op, const tcmm_matrix *scales) {
    return op->scale_block && scales->dtype && scales->cols != op->d.cols;
}

/* Whether offsets within an item of some block scales could outgrow 32 bits. */
bool tcmm_has_far_scales(const tcmm_op *op);

/* Makes it the transposed product, d^T = b a^T. */
void tcmm_swap_operands(tcmm_product *product);

/* A box of the index space of a product. */
typedef struct {
    int64_t batch, m, n, k;
} tcmm_extent;

tcmm_product tcmm_product_part(const tcmm_product *product, tcmm_extent first, tcmm_extent size);

tcmm_view tcmm_view_transposed(tcmm_view view);

/* Makes the view start at this element. */
void tcmm_view_move(tcmm_view *view, int64_t item, int64_t row, int64_t col);

/* `base` plus `bytes`, where `base` may be a query's stand-in. */
static inline void *tcmm_address(const void *base, int64_t bytes) {
    return (void *)((uintptr_t)base + (uintptr_t)bytes); // NOLINT(performance-no-int-to-ptr)
}

static inline void *tcmm_stand_in_address(void) {
    return tcmm_address(NULL, 4096);
}

/* The bytes of an element. An absent view gives 1, so that this is always safe to divide by. */
static inline int tcmm_view_bytes(const tcmm_view *view) {
    const int bytes = tcmm_type_bytes((tcmm_dtype)view->dtype);
    return bytes ? bytes : 1;
}

/* Whether b has 8 bits and a has 16. */
static inline bool tcmm_has_narrow_b(const tcmm_grouped_product *grouped) {
    return tcmm_view_bytes(&grouped->product.b) < tcmm_view_bytes(&grouped->product.a);
}

/* Whether it has block scales, a weight, a narrow b or a quantised d. */
static inline bool tcmm_is_quantised(const tcmm_grouped_product *grouped) {
    return grouped->has_block_scales || grouped->quantisation.weight.codes ||
           tcmm_has_narrow_b(grouped) || grouped->d_scales.data;
}

static inline double tcmm_output_bytes(const tcmm_product *product) {
    return (double)product->batch * (double)product->m * (double)product->n *
           tcmm_view_bytes(&product->out.d);
}

enum { TCMM_SECTOR_BYTES = 32 }; /* the least that L2 moves */

/* A power of two divides this if it divides the address of every row, or else every column. */
static inline uintptr_t tcmm_line_offsets(const tcmm_view *view, bool transposed) {
    const int64_t stride = transposed ? view->col_stride : view->row_stride;
    return (uintptr_t)view->data | (uintptr_t)stride * (uintptr_t)tcmm_view_bytes(view);
}

/* Whether the view's rows, or its columns if `transposed`, start off cache-line boundaries. */
static inline bool tcmm_straddles_lines(const tcmm_view *view, bool transposed) {
    return tcmm_line_offsets(view, transposed) % TCMM_PANEL_BYTES;
}

/* Whether a sum may pass 32 bits and must not wrap, as it may for an s32 d. */
static inline bool tcmm_outgrows_s32(const tcmm_product *product) {
    return product->a.dtype == TCMM_S8 && product->out.d.dtype != TCMM_S32 &&
           product->k > TCMM_LONGEST_S32_SUM;
}

/* How many different matrices the view holds. */
static inline int64_t tcmm_view_items(const tcmm_view *view, int64_t batch) {
    return view->batch_stride ? batch : 1;
}

/* The bytes of a and b together, each read once. */
static inline double tcmm_input_bytes(const tcmm_product *product) {
    const double rows = (double)product->m * (double)tcmm_view_items(&product->a, product->batch) +
                        (double)product->n * (double)tcmm_view_items(&product->b, product->batch);
    return rows * (double)product->k * tcmm_view_bytes(&product->a);
}

#endif
