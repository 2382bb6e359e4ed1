#include "quantised/quantised.h"

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(step_quantize),
        cmocka_unit_test(step_unpack),
        cmocka_unit_test(known_part_of_a_block),
        cmocka_unit_test(known_block_of_zeros),
        cmocka_unit_test(known_zero_points),
        cmocka_unit_test(known_groups_that_do_not_divide_k),
        cmocka_unit_test(known_ends_of_e8m0),
        cmocka_unit_test(random_calls),
        cmocka_unit_test(bits_depend_on_neither_routing_nor_m),
#ifdef ON_GPU
        cmocka_unit_test(tile_edges),
        cmocka_unit_test(tile_dealing),
        cmocka_unit_test(bits_are_the_cpus),
        cmocka_unit_test(graphs_follow_new_inputs),
#else
        cmocka_unit_test(the_oracle_sees_one_wrong_code),
        cmocka_unit_test(the_oracle_sees_unrounded_weights),
        cmocka_unit_test(the_oracle_sees_one_wrong_block_scale),
        cmocka_unit_test(the_oracle_sees_a_wrong_quantised_result),
#endif
    };
    gpu_filter_tests();
    ledger_open();
    const int failures =
        cmocka_run_group_tests(tests, IS_GPU ? gpu_set_up : gpu_set_up_on_cpu, gpu_tear_down);
    ledger_print();
    return failures;
}
