/* Two views meet if a sum of stride * index, with bounded indices, can reach some distance. That is
 * a bounded linear Diophantine equation, which a short search solves for strides that nest. */
#include "core/overlap.h"

#include "core/checked.h"
#include "core/dtype.h"

enum { AXES = 3, MAX_TERMS = 2 * AXES + 1, SEARCH_STEPS = 1 << 14 };

typedef struct {
    uint64_t stride, last; /* stride * (0 to last) */
} term;

typedef struct {
    term terms[MAX_TERMS]; /* by rising stride */
    int count;
} sum;

static void add_term(sum *s, uint64_t stride, uint64_t last) {
    if (last == 0)
        return;
    int i = s->count++;
    for (; i > 0 && s->terms[i - 1].stride > stride; i--)
        s->terms[i] = s->terms[i - 1];
    s->terms[i] = (term){stride, last};
}

static void add_axes(sum *s, const tcmm_matrix *matrix, int64_t batch) {
    const uint64_t bytes = (uint64_t)tcmm_type_bytes(matrix->dtype);
    add_term(s, tcmm_magnitude(matrix->col_stride) * bytes, (uint64_t)matrix->cols - 1);
    add_term(s, tcmm_magnitude(matrix->row_stride) * bytes, (uint64_t)matrix->rows - 1);
    add_term(s, tcmm_magnitude(matrix->batch_stride) * bytes, (uint64_t)batch - 1);
}

/* Drops zero strides, and joins terms that together make one unbroken progression. */
static void simplify(sum *s) {
    int kept = 0;
    for (int i = 0; i < s->count; i++) {
        const term next = s->terms[i];
        term *previous = kept ? &s->terms[kept - 1] : NULL;
        if (previous && next.stride % previous->stride == 0 &&
            next.stride / previous->stride - 1 <= previous->last)
            previous->last += next.stride / previous->stride * next.last;
        else if (next.stride != 0)
            s->terms[kept++] = next;
    }
    s->count = kept;
}

static uint64_t reach(const term *terms, int count) {
    uint64_t total = 0;
    for (int i = 0; i < count; i++)
        total += terms[i].stride * terms[i].last;
    return total;
}

/* Tries each index of the largest stride that leaves a remainder within the others' reach. */
// NOLINTNEXTLINE(misc-no-recursion): at most MAX_TERMS deep
static bool search(const term *terms, int count, uint64_t target, int *steps_left) {
    if (count == 0)
        return target == 0;
    const term top = terms[count - 1];
    const uint64_t rest = reach(terms, count - 1);
    uint64_t index = target > rest ? (target - rest - 1) / top.stride + 1 : 0;
    for (; index <= top.last && index * top.stride <= target && --*steps_left > 0; index++)
        if (search(terms, count - 1, target - index * top.stride, steps_left))
            return true;
    return false;
}

static bool can_equal(sum *s, uint64_t target) {
    int steps_left = SEARCH_STEPS;
    simplify(s);
    return search(s->terms, s->count, target, &steps_left);
}

bool tcmm_span_bytes(const tcmm_matrix *matrix, int64_t batch, int64_t *bytes) {
    const int64_t strides[AXES] = {matrix->row_stride, matrix->col_stride, matrix->batch_stride};
    const int64_t extents[AXES] = {matrix->rows, matrix->cols, batch};
    int64_t elements = 1;
    for (int i = 0; i < AXES; i++) {
        int64_t step = 0;
        if (__builtin_mul_overflow(tcmm_magnitude(strides[i]), extents[i] - 1, &step) ||
            !tcmm_checked_add(elements, step, &elements))
            return false;
    }
    return tcmm_checked_mul(elements, tcmm_type_bytes(matrix->dtype), bytes);
}

typedef struct {
    uint64_t first, last; /* addresses of bytes */
} range;

static inline range address_range(const tcmm_matrix *matrix, int64_t batch) {
    const int64_t bytes = tcmm_type_bytes(matrix->dtype);
    const int64_t rows = matrix->row_stride * (matrix->rows - 1);
    const int64_t cols = matrix->col_stride * (matrix->cols - 1);
    const int64_t items = matrix->batch_stride * (batch - 1);
    const int64_t below = tcmm_min(rows, 0) + tcmm_min(cols, 0) + tcmm_min(items, 0);
    const int64_t above = rows + cols + items - below;
    const uint64_t origin = (uintptr_t)matrix->data;
    return (range){origin + (uint64_t)(below * bytes),
                   origin + (uint64_t)((above + 1) * bytes - 1)};
}

bool tcmm_overlaps(const tcmm_matrix *x, const tcmm_matrix *y, int64_t batch) {
    const range x_range = address_range(x, batch);
    const range y_range = address_range(y, batch);
    if (x_range.last < y_range.first || y_range.last < x_range.first)
        return false;
    /* Count up from x's first byte and down from y's last, so that every term is positive. */
    sum s = {0};
    add_term(&s, 1, (uint64_t)(tcmm_type_bytes(x->dtype) + tcmm_type_bytes(y->dtype) - 2));
    add_axes(&s, x, batch);
    add_axes(&s, y, batch);
    return can_equal(&s, y_range.last - x_range.first);
}

/* Two elements meet if forward steps along one axis are undone by steps along the shorter ones. */
bool tcmm_overlaps_itself(const tcmm_matrix *matrix, int64_t batch) {
    sum axes = {0};
    add_axes(&axes, matrix, batch);
    for (int i = 0; i < axes.count; i++) {
        const term axis = axes.terms[i];
        const uint64_t shorter = reach(axes.terms, i);
        if (axis.stride > shorter)
            continue;
        sum s = {0};
        add_term(&s, axis.stride, axis.last - 1);
        for (int j = 0; j < i; j++)
            add_term(&s, axes.terms[j].stride, 2 * axes.terms[j].last);
        if (can_equal(&s, shorter - axis.stride))
            return true;
    }
    return false;
}
