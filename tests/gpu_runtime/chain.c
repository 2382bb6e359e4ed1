/* Chains of products in one stream, each of which reads the last one's output and overwrites that
 * one's input. A kernel may start before its predecessor ends, and must not touch memory until
 * then.
 *
 * Each step multiplies by a matrix that negates and rotates the columns, which is exact in every
 * type. A step that reads too early sees the values of two steps before, and the error stays. */
#include <string.h>

#include "gpu_runtime/runtime.h"

enum { STEPS = 61, ROTATION = 67, PLANS_OF_A_KIND = 6, MAX_PLANS = 3 * PLANS_OF_A_KIND };

typedef struct {
    case_run run;
    CUstream stream;
    /* For steps in which the running value is a, and those in which it is b. */
    tcmm_plan_info plans[2][MAX_PLANS];
    size_t plan_counts[2];
} chain;

static int side_of(int step) {
    return step / 2 % 2;
}

static tcmm_op op_of(const chain *self, int step) {
    tcmm_op op = self->run.op;
    if (step % 2) {
        op.a.data = self->run.op.d.data;
        op.d.data = self->run.op.a.data;
    }
    if (side_of(step) == 0)
        return op;
    return tcmm_matmul(tcmm_transpose(op.b), tcmm_transpose(op.a), tcmm_transpose(op.d));
}

static void open_chain(chain *self, const test_case *call) {
    case_run *run = &self->run;
    assert_true(case_open(run, runtime_gpu(), call));
    self->stream = runtime_stream();
    memset(run->buffers[CASE_B].host, 0, run->buffers[CASE_B].bytes);
    for (int64_t col = 0; col < call->n; col++)
        test_set(&run->host.b, 0, (col + ROTATION) % call->n, col, -1);
    for (int side = 0; side < 2; side++) {
        const tcmm_op op = op_of(self, 2 * side);
        size_t count = 0;
        for (plan_kind kind = PLAN_ANY; kind <= PLAN_SPLIT; kind++)
            count += runtime_plans(&op, kind, self->plans[side] + count, PLANS_OF_A_KIND);
        self->plan_counts[side] = count;
    }
}

typedef tcmm_status action(tcmm_device *device, const tcmm_op *op, const tcmm_options *options);

/* With `mixed`, the steps go through plans of every kind; without, each takes the best. */
static void for_each_step(const chain *self, bool mixed, action *act) {
    size_t turns[2] = {0};
    for (int step = 0; step < STEPS; step++) {
        const int side = side_of(step);
        const tcmm_op op = op_of(self, step);
        tcmm_options options = runtime_options(self->stream);
        if (mixed)
            options.kernel = self->plans[side][turns[side]++ % self->plan_counts[side]].name;
        runtime_check_status(act(self->run.device, &op, &options),
                             mixed ? options.kernel : "a step");
    }
}

static void check_result(chain *self, bool mixed, const char *how) {
    case_run *run = &self->run;
    assert_cuda(cuStreamSynchronize(self->stream));
    assert_true(case_download(run));
    const int64_t cols = run->call.n;
    int64_t wrong = 0;
    for (int64_t row = 0; row < run->call.m; row++)
        for (int64_t col = 0; col < cols; col++) /* an odd number of steps ends in d, negated */
            wrong += test_get(&run->result, 0, row, col) !=
                     -test_get(&run->host.a, 0, row, (col + STEPS * ROTATION) % cols);
    if (wrong == 0)
        return;
    for (int side = 0; side < 2; side++)
        for (size_t i = 0; i < (mixed ? self->plan_counts[side] : 1); i++)
            print_error("    %s\n", self->plans[side][i].name);
    fail_msg("%s, %s with the plans above: %lld wrong elements", case_describe(&run->call).text,
             how, (long long)wrong);
}

static void check_chain(tcmm_dtype in, tcmm_dtype out, int64_t m, int64_t n) {
    static chain self;
    const test_case call = case_plain(in, out, m, n, n);
    open_chain(&self, &call);
    for (int mixed = 0; mixed < 2; mixed++) {
        for_each_step(&self, mixed, tcmm_prepare);
        assert_true(case_upload(&self.run));
        runtime_hold(self.stream, 1); /* lets the steps queue up, so that they run back to back */
        for_each_step(&self, mixed, tcmm_gemm);
        runtime_release();
        check_result(&self, mixed, "in a stream");

        assert_true(case_upload(&self.run));
        assert_cuda(cuStreamBeginCapture(self.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        for_each_step(&self, mixed, tcmm_gemm);
        CUgraphExec graph = runtime_end_capture(self.stream);
        assert_cuda(cuGraphLaunch(graph, self.stream));
        check_result(&self, mixed, "in a graph");
        assert_cuda(cuGraphExecDestroy(graph));
    }
    assert_cuda(cuStreamDestroy(self.stream));
    case_close(&self.run);
}

static void skinny_steps(void **state) {
    (void)state;
    check_chain(TCMM_F16, TCMM_F16, 16, 2048);
    check_chain(TCMM_E4M3, TCMM_E4M3, 64, 2048);
}

static void square_steps(void **state) {
    (void)state;
    check_chain(TCMM_BF16, TCMM_BF16, 1024, 1024);
    check_chain(TCMM_TF32, TCMM_F32, 256, 512);
}

static void ragged_steps(void **state) {
    (void)state;
    check_chain(TCMM_F16, TCMM_F16, 333, 1001);
}

static void steps_that_split_floats(void **state) {
    (void)state;
    check_chain(TCMM_F32, TCMM_F32, 256, 768);
    check_chain(TCMM_F32FAST, TCMM_F32, 256, 768);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(skinny_steps),
        cmocka_unit_test(square_steps),
        cmocka_unit_test(ragged_steps),
        cmocka_unit_test(steps_that_split_floats),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
