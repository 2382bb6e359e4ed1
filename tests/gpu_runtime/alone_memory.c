/* Products on a GPU that has no memory left. */
#include "gpu_runtime/runtime.h"

enum { MAX_BLOCKS = 256, CALLS = 2 };

static int fill_memory(tcmm_device *gpu, void *blocks[MAX_BLOCKS]) {
    int count = 0;
    for (size_t bytes = (size_t)16 << 30; bytes >= 1 << 20 && count < MAX_BLOCKS;) {
        const tcmm_status status = tcmm_alloc(gpu, bytes, &blocks[count]);
        if (status == TCMM_OUT_OF_MEMORY) {
            bytes /= 2;
            continue;
        }
        runtime_check_status(status, "tcmm_alloc");
        count++;
    }
    return count;
}

/* A kernel's code needs device memory too, and no library can do without that. */
static void load_plan_without_workspace(const case_run *run) {
    tcmm_options options = runtime_options(NULL);
    options.workspace = run->op.d.data; /* of 0 bytes */
    assert_tcmm(tcmm_prepare(run->device, &run->op, &options));
}

static void products_do_without_workspace(void **state) {
    (void)state;
    tcmm_device *gpu = runtime_gpu();
    const test_case calls[CALLS] = {runtime_deep_case(), runtime_ragged_case()};
    case_run runs[CALLS];
    for (int i = 0; i < CALLS; i++) {
        assert_true(case_open(&runs[i], gpu, &calls[i]));
        load_plan_without_workspace(&runs[i]);
    }
    tcmm_plan_info packed;
    assert_int_equal(runtime_plans(&runs[1].op, PLAN_PACKED, &packed, 1), 1);
    tcmm_options forced = runtime_options(NULL);
    forced.kernel = packed.name;

    void *blocks[MAX_BLOCKS];
    const int count = fill_memory(gpu, blocks);
    for (int i = 0; i < CALLS; i++)
        assert_true(case_execute(&runs[i], NULL) && case_verify(&runs[i]));
    /* This shows that the pool really had nothing to lend. */
    assert_int_equal(tcmm_gemm(gpu, &runs[1].op, &forced), TCMM_OUT_OF_MEMORY);

    for (int i = 0; i < count; i++)
        assert_tcmm(tcmm_free(gpu, blocks[i]));
    assert_true(case_execute(&runs[1], &forced) && case_verify(&runs[1]));
    for (int i = 0; i < CALLS; i++)
        case_close(&runs[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(products_do_without_workspace)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
