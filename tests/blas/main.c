#include "blas/blas.h"
#include "gpu/ledger.h"

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(complex_products_worked_by_hand),
        cmocka_unit_test(a_real_scalar_keeps_an_infinity_in_its_part),
        cmocka_unit_test(doubles_keep_all_their_bits),
        cmocka_unit_test(an_empty_batch_of_pointers_succeeds),
        cmocka_unit_test(random_calls),
#ifdef ON_GPU
        cmocka_unit_test(tile_edges),
        cmocka_unit_test(late_small_terms_are_kept),
        cmocka_unit_test(tiny_items),
        cmocka_unit_test(a_graph_follows_new_pointers),
#else
        cmocka_unit_test(the_oracle_sees_wrong_values),
        cmocka_unit_test(the_oracle_sees_wrong_products),
        cmocka_unit_test(stray_writes_are_seen),
#endif
    };
    gpu_filter_tests();
    const int failures =
        cmocka_run_group_tests(tests, IS_GPU ? gpu_set_up : gpu_set_up_on_cpu, gpu_tear_down);
    ledger_print();
    return failures;
}
