/* What one product asks of the driver: loads, workspace, launches and captures. */
#include <stdlib.h>
#include <string.h>

#include "cuda/child.h"

static void an_empty_product_needs_no_driver(void) {
    tcmm_device *device = child_open("cuda");
    const tcmm_op op = child_op(device, TCMM_F16, 0, 64, 64);
    const int64_t calls = fake_count(FAKE_CALLS);
    assert_ok(tcmm_gemm(device, &op, NULL));
    assert_int_equal(fake_count(FAKE_CALLS), calls);
}

static bool is_one_launch(tcmm_device *device, const tcmm_op *op) {
    const tcmm_plan_info plan = child_plan(device, op, NULL);
    return plan.launches == 1 && plan.workspace_bytes == 0;
}

/* The current context, at most four tensor maps, and the launch. */
static void a_repeated_product_makes_few_calls(void) {
    tcmm_device *device = child_open("cuda");
    const tcmm_op op = child_op_where(device, is_one_launch);
    CUcontext primary;
    assert_int_equal(cuDevicePrimaryCtxRetain(&primary, 0), CUDA_SUCCESS);
    assert_int_equal(cuCtxSetCurrent(primary), CUDA_SUCCESS);
    assert_ok(tcmm_gemm(device, &op, NULL));
    const int64_t calls = fake_count(FAKE_CALLS);
    assert_ok(tcmm_gemm(device, &op, NULL));
    assert_in_range(fake_count(FAKE_CALLS) - calls, 2, 6);
    assert_string_equal(fake_last_launch().kernel, child_plan(device, &op, NULL).kernel);
    assert_int_equal(fake_count(FAKE_EARLY_LAUNCHES), 2);
}

static void prepare_leaves_nothing_to_load(void) {
    tcmm_device *device = child_open("cuda");
    const tcmm_op op = child_ragged_op(device);
    tcmm_op shape = op;
    shape.a.data = shape.b.data = shape.d.data = NULL;
    assert_ok(tcmm_prepare(device, &shape, NULL));
    assert_int_equal(fake_count(FAKE_LAUNCHES), 0);
    assert_int_equal(fake_count(FAKE_POOLS), 1);
    const int64_t loads = fake_count(FAKE_LOADS);
    assert_ok(tcmm_gemm(device, &op, NULL));
    assert_int_equal(fake_count(FAKE_LOADS), loads);
}

static void a_kernel_that_will_not_load_stops_every_launch(void) {
    tcmm_device *device = child_open("cuda");
    const tcmm_op op = child_ragged_op(device);
    fake_fail_function("cuKernelGetFunction", CUDA_ERROR_UNKNOWN);
    assert_status(tcmm_gemm(device, &op, NULL), TCMM_DRIVER_ERROR, "cannot load tcmm_");
    assert_int_equal(fake_count(FAKE_LAUNCHES), 0);
}

static void a_late_error_is_reported_and_not_retried(void) {
    tcmm_device *device = child_open("cuda");
    const tcmm_op op = child_ragged_op(device);
    fake_fail_function("cuLaunchKernelEx", CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_status(tcmm_gemm(device, &op, NULL), TCMM_DRIVER_ERROR,
                  "CUDA_ERROR_ILLEGAL_ADDRESS, 700");
    assert_int_equal(fake_count(FAKE_FAULTS), 1);
}

/* The fake refuses a tensor map that reaches outside the workspace, which is allocated exactly. */
static void the_callers_workspace_is_all_that_is_used(void) {
    tcmm_device *device = child_open("cuda");
    const tcmm_op op = child_ragged_op(device);
    const size_t best = child_plan(device, &op, NULL).workspace_bytes;
    const struct {
        size_t offset, bytes, usable;
    } cases[] = {{0, best, best},
                 {1, best + 255, best},
                 {1, best + 254, best - 1},
                 {16, 4 << 20, (4 << 20) - 240},
                 {8, 100, 0},
                 {0, 0, 0}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        void *memory;
        assert_ok(tcmm_alloc(device, cases[i].offset + cases[i].bytes + 1, &memory));
        const tcmm_options options = {.size = sizeof options,
                                      .workspace = (char *)memory + cases[i].offset,
                                      .workspace_bytes = cases[i].bytes};
        const size_t used = child_plan(device, &op, &options).workspace_bytes;
        assert_in_range(used, cases[i].usable == best ? best : 0, cases[i].usable);
        assert_ok(tcmm_gemm(device, &op, &options));
    }
    assert_int_equal(fake_count(FAKE_POOLS), 0);
}

static void workspace_is_borrowed_and_returned(void) {
    tcmm_device *device = child_open("cuda");
    const tcmm_op op = child_ragged_op(device);
    for (int i = 0; i < 3; i++)
        assert_ok(tcmm_gemm(device, &op, NULL));
    assert_int_equal(fake_count(FAKE_BORROWS), 3);
    assert_int_equal(fake_count(FAKE_POOLS), 1);
    child_free_op(device, &op);
    tcmm_device_close(device);
    assert_nothing_held();
}

static void without_a_pool_the_plan_needs_no_workspace(void) {
    tcmm_device *device = child_open("cuda");
    const tcmm_op op = child_ragged_op(device);
    const tcmm_plan_info packed = child_plan(device, &op, NULL);
    const tcmm_options forced = {.size = sizeof forced, .kernel = packed.name};
    fake_fail_function("cuMemPoolCreate", CUDA_ERROR_NOT_SUPPORTED);
    assert_ok(tcmm_gemm(device, &op, NULL));
    fake_fail_function("cuMemAllocFromPoolAsync", CUDA_ERROR_OUT_OF_MEMORY);
    assert_ok(tcmm_gemm(device, &op, NULL));
    assert_int_equal(fake_count(FAKE_LAUNCHES), 2);
    assert_status(tcmm_gemm(device, &op, &forced), TCMM_OUT_OF_MEMORY, "workspace");
    assert_int_equal(fake_count(FAKE_LAUNCHES), 2);

    fake_fail_function(NULL, CUDA_SUCCESS);
    assert_ok(tcmm_gemm(device, &op, NULL));
    assert_int_equal(fake_count(FAKE_BORROWS), 1);
}

static bool launches_clusters(tcmm_device *device, const tcmm_op *op) {
    assert_ok(tcmm_gemm(device, op, NULL));
    return fake_count(FAKE_CLUSTER_LAUNCHES) > 0;
}

static void a_context_without_clusters_gets_another_plan(void) {
    tcmm_device *device = child_open("cuda");
    const tcmm_op op = child_op_where(device, launches_clusters);
    const int64_t with_clusters = fake_count(FAKE_CLUSTER_LAUNCHES);
    const tcmm_options options = {.size = sizeof options,
                                  .stream = child_stream_in(fake_context_create(0, 1))};
    const int64_t launches = fake_count(FAKE_LAUNCHES);
    assert_ok(tcmm_gemm(device, &op, &options));
    assert_true(fake_count(FAKE_LAUNCHES) > launches);
    assert_int_equal(fake_count(FAKE_CLUSTER_LAUNCHES), with_clusters);
}

static void first_calls_work_during_a_capture(void) {
    tcmm_device *owner = child_open("cuda");
    const tcmm_op op = child_ragged_op(owner);
    CUstream captured = child_stream_on(0);
    CUstream beside = child_stream_on(0);
    CUcontext primary;
    assert_int_equal(cuStreamGetCtx(captured, &primary), CUDA_SUCCESS);
    assert_int_equal(cuCtxSetCurrent(primary), CUDA_SUCCESS);
    assert_int_equal(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL), CUDA_SUCCESS);

    tcmm_device *device = child_open("cuda");
    tcmm_options options = {.size = sizeof options, .stream = captured};
    assert_ok(tcmm_gemm(device, &op, &options));
    options.stream = beside;
    assert_ok(tcmm_gemm(device, &op, &options));
    tcmm_device_close(device);
    assert_int_equal(fake_count(FAKE_BORROWS), 2);
    assert_int_equal(fake_count(FAKE_RELAXED_THREADS), 0);
}

static void host_memory_is_refused_in_every_field(void) {
    tcmm_device *device = child_open("cuda");
    tcmm_op op = child_op(device, TCMM_F16, 8, 8, 8);
    op.c = op.bias = child_op(device, TCMM_F32, 8, 8, 8).d;
    op.scale_a = op.scale_b = tcmm_row_major(op.c.data, TCMM_F32, 1, 1);
    op.alpha_pointer = op.beta_pointer = op.c.data;
    tcmm_options options = {.size = sizeof options, .workspace_bytes = 1024};
    assert_ok(tcmm_alloc(device, options.workspace_bytes, &options.workspace));
    const struct {
        const char *name;
        void *slot;
    } fields[] = {{"a.data", &op.a.data},
                  {"b.data", &op.b.data},
                  {"c.data", &op.c.data},
                  {"d.data", &op.d.data},
                  {"bias.data", &op.bias.data},
                  {"scale_a.data", &op.scale_a.data},
                  {"scale_b.data", &op.scale_b.data},
                  {"alpha_pointer", &op.alpha_pointer},
                  {"beta_pointer", &op.beta_pointer},
                  {"workspace", &options.workspace}};
    void *host = calloc(1, options.workspace_bytes);
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        void **slot = fields[i].slot;
        void *own = *slot;
        *slot = host;
        assert_status(tcmm_gemm(device, &op, &options), TCMM_INVALID_ARGUMENT, "is host memory");
        assert_memory_equal(tcmm_error(), fields[i].name, strlen(fields[i].name));
        *slot = own;
    }
    assert_int_equal(fake_count(FAKE_LAUNCHES), 0);

    op.a.data = host;
    op.alpha_pointer = NULL;
    op.alpha = 0; /* so a is not read */
    assert_ok(tcmm_gemm(device, &op, &options));
    free(host);
}

static void pinned_and_graph_memory_pass(void) {
    tcmm_device *device = child_open("cuda");
    tcmm_op op = child_op(device, TCMM_F16, 8, 8, 8);
    const tcmm_options options = {.size = sizeof options, .stream = child_stream_on(0)};
    const CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUcontext primary;
    CUmemoryPool pool;
    CUdeviceptr of_graph;
    assert_int_equal(cuStreamGetCtx(options.stream, &primary), CUDA_SUCCESS);
    assert_int_equal(cuCtxSetCurrent(primary), CUDA_SUCCESS);
    assert_int_equal(cuMemHostAlloc(&op.a.data, 1024, 0), CUDA_SUCCESS);
    assert_int_equal(cuMemPoolCreate(&pool, &properties), CUDA_SUCCESS);
    assert_int_equal(cuStreamBeginCapture(options.stream, CU_STREAM_CAPTURE_MODE_GLOBAL),
                     CUDA_SUCCESS);
    assert_int_equal(cuMemAllocFromPoolAsync(&of_graph, 1024, pool, options.stream), CUDA_SUCCESS);
    op.d.data = (void *)(uintptr_t)of_graph;
    assert_ok(tcmm_gemm(device, &op, &options));
}

static void an_output_over_an_input_is_refused(void) {
    tcmm_device *device = child_open("cuda");
    tcmm_op op = child_op(device, TCMM_F32, 8, 8, 8);
    op.d.data = op.b.data;
    assert_status(tcmm_gemm(device, &op, NULL), TCMM_INVALID_ARGUMENT, "overlap");
    assert_int_equal(fake_count(FAKE_LAUNCHES), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        CHILD_TEST("h100", an_empty_product_needs_no_driver),
        CHILD_TEST("h100", a_repeated_product_makes_few_calls),
        CHILD_TEST("h100", prepare_leaves_nothing_to_load),
        CHILD_TEST("h100", a_kernel_that_will_not_load_stops_every_launch),
        CHILD_TEST("h100", a_late_error_is_reported_and_not_retried),
        CHILD_TEST("h100", the_callers_workspace_is_all_that_is_used),
        CHILD_TEST("h100", workspace_is_borrowed_and_returned),
        CHILD_TEST("h100", without_a_pool_the_plan_needs_no_workspace),
        CHILD_TEST("t4", without_a_pool_the_plan_needs_no_workspace),
        CHILD_TEST("h100", a_context_without_clusters_gets_another_plan),
        CHILD_TEST("h100", first_calls_work_during_a_capture),
        CHILD_TEST("h100", host_memory_is_refused_in_every_field),
        CHILD_TEST("h100", pinned_and_graph_memory_pass),
        CHILD_TEST("h100", an_output_over_an_input_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
