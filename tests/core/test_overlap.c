#include <string.h>

#include "core/overlap.h"
#include "support/suite.h"

enum { ARENA_BYTES = 4096 };

static _Alignas(4) unsigned char arena[ARENA_BYTES];

static tcmm_matrix random_view(test_rng *rng) {
    static const tcmm_dtype types[] = {TCMM_S8, TCMM_F16, TCMM_F32};
    tcmm_matrix view = {.dtype = types[test_between(rng, 0, 2)]};
    view.rows = test_between(rng, 1, 5);
    view.cols = test_between(rng, 1, 5);
    view.row_stride = test_between(rng, -24, 24);
    view.col_stride = test_between(rng, -6, 6);
    view.batch_stride = test_between(rng, -40, 40);
    view.data =
        arena + ARENA_BYTES / 2 + test_format_of(view.dtype)->bytes * test_between(rng, -20, 20);
    return view;
}

/* Sets `mark` in each of the view's bytes; returns the marks that were there already. */
static int paint(const tcmm_matrix *view, int64_t batch, unsigned char mark) {
    int found = 0;
    for (int64_t i = 0; i < batch * view->rows * view->cols; i++) {
        unsigned char *element = test_element(view, i / view->cols / view->rows,
                                              i / view->cols % view->rows, i % view->cols);
        for (int byte = 0; byte < test_format_of(view->dtype)->bytes; byte++) {
            found |= element[byte];
            element[byte] |= mark;
        }
    }
    return found;
}

static void small_views_agree_with_painting_their_bytes(void **state) {
    (void)state;
    test_rng rng = {1};
    int overlapping = 0;
    for (int i = 0; i < 50000; i++) {
        const int64_t batch = test_between(&rng, 1, 3);
        const tcmm_matrix x = random_view(&rng);
        const tcmm_matrix y = random_view(&rng);
        memset(arena, 0, sizeof arena);
        assert_int_equal(tcmm_overlaps_itself(&x, batch), paint(&x, batch, 1));
        const int shared = paint(&y, batch, 2) & 1;
        assert_int_equal(tcmm_overlaps(&x, &y, batch), shared);
        overlapping += shared;
    }
    assert_in_range(overlapping, 10000, 40000);
}

/* These are only addresses, which nothing reads. */
static tcmm_matrix view_at(int64_t index, int64_t rows, int64_t cols, int64_t row_stride,
                           int64_t batch_stride) {
    void *data = (void *)(uintptr_t)(4096 + 2 * index);
    return (tcmm_matrix){data, rows, cols, row_stride, 1, batch_stride, TCMM_F16, 0};
}

static void blocks_of_a_large_matrix(void **state) {
    (void)state;
    const int64_t n = 1000000;
    const tcmm_matrix trailing = view_at(128 * n + 128, n - 128, n - 128, n, 0);
    const tcmm_matrix beside = view_at(128 * n, n - 128, 128, n, 0);
    const tcmm_matrix too_wide = view_at(128 * n, n - 128, 129, n, 0);
    const tcmm_matrix last = view_at(n * n - 1, 1, 1, 0, 0);
    assert_false(tcmm_overlaps(&trailing, &beside, 1));
    assert_true(tcmm_overlaps(&trailing, &too_wide, 1));
    assert_true(tcmm_overlaps(&last, &trailing, 1));
}

static void heads_of_a_fused_qkv_buffer(void **state) {
    (void)state;
    const int64_t heads = 32;
    const int64_t row = 3 * heads * 128;
    const tcmm_matrix q = view_at(0, 100000, 128, row, 128);
    const tcmm_matrix k = view_at(heads * 128, 100000, 128, row, 128);
    assert_false(tcmm_overlaps(&q, &k, heads));
    assert_true(tcmm_overlaps(&q, &k, heads + 1));
    assert_false(tcmm_overlaps_itself(&q, 3 * heads));
    assert_true(tcmm_overlaps_itself(&q, 3 * heads + 1));
}

static void a_long_search_gives_up(void **state) {
    (void)state;
    const int64_t n = INT64_C(1) << 29;
    tcmm_matrix even = view_at(0, n, n, 2 * n + 2, 0);
    tcmm_matrix odd = view_at(1, n, n, 2 * n + 6, 0);
    even.col_stride = odd.col_stride = 2;
    assert_false(tcmm_overlaps(&even, &odd, 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_views_agree_with_painting_their_bytes),
        cmocka_unit_test(blocks_of_a_large_matrix),
        cmocka_unit_test(heads_of_a_fused_qkv_buffer),
        cmocka_unit_test(a_long_search_gives_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
