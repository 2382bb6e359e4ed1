/* What quantised products and their steps ask of the planner and the driver. */
#include <string.h>

#include "core/validate.h"
#include "cuda/child.h"
#include "plan/plan.h"
#include "support/case.h"

enum { TOKENS = 100, WIDTH = 256, ROW_BYTES = WIDTH * 2, WORKSPACE_BYTES = 1 << 15 };

static const char *const on_cuda_cores = "tcmm_fma_grouped_quantised_64x64";

/* Runs it, and checks that the query told the truth. */
static tcmm_plan_info run_as_planned(tcmm_device *device, const tcmm_op *op,
                                     const tcmm_options *options) {
    const tcmm_plan_info plan = child_plan(device, op, options);
    assert_ok(tcmm_prepare(device, op, options));
    const int64_t launches = fake_count(FAKE_LAUNCHES);
    assert_ok(tcmm_gemm(device, op, options));
    assert_int_equal(fake_count(FAKE_LAUNCHES) - launches, plan.launches);
    assert_int_equal(fake_count(FAKE_LATE_LOADS), 0);
    assert_string_equal(fake_last_launch().kernel, plan.kernel);
    assert_true(plan.estimated_us > 0 && plan.estimated_us < 1e9);
    assert_int_equal(plan.packs, plan.workspace_bytes > 0);
    assert_int_equal(plan.packs, strstr(plan.name, "/pack-a") != NULL);
    if (options->workspace)
        assert_in_range(plan.workspace_bytes, 0, options->workspace_bytes);
    return plan;
}

static tcmm_options with_workspace(tcmm_device *device, size_t bytes) {
    tcmm_options options = {.size = sizeof options, .workspace_bytes = bytes};
    assert_ok(tcmm_alloc(device, WORKSPACE_BYTES, &options.workspace));
    return options;
}

static void every_product_has_a_plan_in_any_workspace(void) {
    tcmm_device *device = child_open("cuda");
    tcmm_options options[] = {{.size = sizeof *options},
                              with_workspace(device, WORKSPACE_BYTES),
                              with_workspace(device, 0),
                              {.size = sizeof *options, .engine = TCMM_ENGINE_FMA}};
    test_rng rng = {14};
    for (int i = 0; i < 160; i++) {
        test_case call = case_random_quantised(&rng, (case_quantised_kind)(i % 4), i / 4 % 2, 1e6);
        case_sometimes_constant_b(&call);
        case_run run;
        tcmm_op op;
        assert_true(case_open(&run, device, &call));
        assert_ok(tcmm_validate_op(&run.op, true, &op));
        for (size_t j = 0; j < sizeof options / sizeof *options && !tcmm_op_is_empty(&op); j++) {
            tcmm_options forced = options[j];
            const tcmm_plan_info plan = run_as_planned(device, &run.op, &forced);
            forced.kernel = plan.name;
            assert_string_equal(run_as_planned(device, &run.op, &forced).name, plan.name);
        }
        case_close(&run);
    }
}

static void open_weight_layer(case_run *run, tcmm_device *device, checkpoint_order order) {
    test_case call = case_plain(TCMM_BF16, TCMM_BF16, TOKENS, WIDTH, WIDTH);
    call.b.dtype = TCMM_F32;
    call.extension.gate = call.b;
    call.quantisation.weight = call.quantisation.gate_weight =
        (checkpoint_recipe){.format = TCMM_WEIGHT_GPTQ,
                            .group_size = 64,
                            .scale_type = TCMM_F16,
                            .scales = SCALES_WHOLE,
                            .order = order};
    assert_true(case_open(run, device, &call));
}

/* Gated, with scales for each 128 columns, and a quantised d. */
static void open_block_layer(case_run *run, tcmm_device *device) {
    test_case call = case_plain(TCMM_E4M3, TCMM_E4M3, TOKENS, WIDTH, WIDTH);
    call.b.col_major = true;
    call.extension.gate = call.b;
    call.scale_a.dtype = call.scale_b.dtype = call.extension.scale_gate.dtype = TCMM_F32;
    call.quantisation = (case_quantisation){.has_blocks = true, .scale_d.dtype = TCMM_F32};
    assert_true(case_open(run, device, &call));
}

#define REFUSES_HOST(field)                  \
    (op = run.op, op.field = run.host.field, \
     assert_status(tcmm_gemm(device, &op, NULL), TCMM_INVALID_ARGUMENT, #field " (0x"))

static void host_pointers_are_refused(void) {
    tcmm_device *device = child_open("cuda");
    case_run run;
    tcmm_op op;
    open_weight_layer(&run, device, ORDER_NONE);
    REFUSES_HOST(weight.data);
    REFUSES_HOST(gate_weight.data);
    const tcmm_matrix out = child_op(device, TCMM_F32, WIDTH, WIDTH, 1).d;
    assert_status(tcmm_weight_unpack(device, &op.gate_weight, out, NULL), TCMM_INVALID_ARGUMENT,
                  "weight.data (0x");
    case_close(&run);
    open_block_layer(&run, device);
    REFUSES_HOST(scale_d.data);
    assert_int_equal(fake_count(FAKE_LAUNCHES), 0);
    case_close(&run);
}

static void each_step_is_one_launch(void) {
    tcmm_device *device = child_open("cuda");
    const tcmm_options options = {.size = sizeof options, .sm_limit = 3};
    case_run weights;
    case_run blocks;
    open_weight_layer(&weights, device, ORDER_SHUFFLED);
    open_block_layer(&blocks, device);
    const tcmm_quantize_op op = {sizeof op, weights.op.a, blocks.op.d, blocks.op.scale_d};
    assert_ok(tcmm_quantize(device, &op, &options));
    assert_string_equal(fake_last_launch().kernel, "tcmm_quantize_blocks");
    assert_int_equal(fake_last_launch().blocks, 3);
    const tcmm_matrix out = child_op(device, TCMM_F32, WIDTH, WIDTH, 1).d;
    assert_ok(tcmm_weight_unpack(device, &weights.op.weight, out, &options));
    assert_string_equal(fake_last_launch().kernel, "tcmm_unpack_records");
    assert_int_equal(fake_last_launch().blocks, 3);
    assert_int_equal(fake_count(FAKE_LAUNCHES), 2);
    case_close(&weights);
    case_close(&blocks);
}

static void act_order_is_arranged_in_the_workspace_that_there_is(void) {
    tcmm_device *device = child_open("cuda");
    tcmm_options options = {.size = sizeof options};
    case_run run;
    open_weight_layer(&run, device, ORDER_SHUFFLED);
    tcmm_plan_info plan = run_as_planned(device, &run.op, &options);
    assert_true(plan.engine == TCMM_ENGINE_WGMMA && plan.launches == 2);
    assert_int_equal(plan.workspace_bytes, TOKENS * ROW_BYTES);
    options = with_workspace(device, (size_t)20 * ROW_BYTES);
    plan = run_as_planned(device, &run.op, &options);
    assert_true(plan.engine == TCMM_ENGINE_WGMMA && plan.launches == 2 * TOKENS / 20);
    options.workspace_bytes = ROW_BYTES - 1;
    assert_string_equal(run_as_planned(device, &run.op, &options).kernel, on_cuda_cores);
    run.op.flags = TCMM_REPRODUCIBLE;
    assert_status(tcmm_gemm(device, &run.op, &options), TCMM_OUT_OF_MEMORY, "workspace_bytes");
    case_close(&run);
}

static void reproducible_8_bit_weights_run_on_cuda_cores(void) {
    tcmm_device *device = child_open("cuda");
    test_case call = case_plain(TCMM_BF16, TCMM_BF16, TOKENS, WIDTH, WIDTH);
    call.b = (case_operand){.dtype = TCMM_S8, .col_major = true};
    call.flags = TCMM_REPRODUCIBLE;
    case_run run;
    assert_true(case_open(&run, device, &call));
    assert_string_equal(child_plan(device, &run.op, NULL).kernel, on_cuda_cores);
    case_close(&run);
}

static bool same_key(const tcmm_op *x, const tcmm_op *y) {
    tcmm_plan_key keys[2];
    for (int i = 0; i < 2; i++) {
        tcmm_op op;
        assert_ok(tcmm_validate_op(i ? y : x, false, &op));
        keys[i] = tcmm_plan_key_of(&op, &(tcmm_limits){0});
    }
    return memcmp(&keys[0], &keys[1], sizeof *keys) == 0;
}

#define KEY_SEES(field, value) (op = run.op, op.field = (value), !same_key(&op, &run.op))

static void the_key_holds_what_a_choice_may_depend_on(void) {
    tcmm_device *device = child_open("cuda");
    case_run run;
    case_run reordered;
    tcmm_op op;
    open_block_layer(&run, device);
    assert_true(KEY_SEES(scale_d, (tcmm_matrix){0}));
    assert_true(KEY_SEES(scale_d.dtype, TCMM_E8M0));
    assert_true(KEY_SEES(scale_a.dtype, TCMM_BF16));
    assert_true(KEY_SEES(scale_b.cols, WIDTH));
    assert_true(KEY_SEES(scale_gate.cols, WIDTH));
    case_close(&run);
    open_weight_layer(&run, device, ORDER_NONE);
    open_weight_layer(&reordered, device, ORDER_SHUFFLED);
    assert_true(KEY_SEES(weight, reordered.op.weight));
    assert_true(KEY_SEES(gate_weight, reordered.op.weight));
    assert_false(KEY_SEES(weight.data, reordered.op.weight.data));
    case_close(&run);
    case_close(&reordered);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CHILD_TEST("h100", every_product_has_a_plan_in_any_workspace),
        CHILD_TEST("t4", every_product_has_a_plan_in_any_workspace),
        CHILD_TEST("h100", host_pointers_are_refused),
        CHILD_TEST("h100", each_step_is_one_launch),
        CHILD_TEST("t4", each_step_is_one_launch),
        CHILD_TEST("h100", act_order_is_arranged_in_the_workspace_that_there_is),
        CHILD_TEST("h100", reproducible_8_bit_weights_run_on_cuda_cores),
        CHILD_TEST("h100", the_key_holds_what_a_choice_may_depend_on),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
