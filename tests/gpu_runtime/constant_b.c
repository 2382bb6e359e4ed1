/* Chains of decode-size products with TCMM_CONSTANT_B, each of which reads the last one's output
 * and overwrites that one's input. Only the weights may be loaded early. The bits must be those of
 * the same plans without the flag, run one at a time. */
#include <math.h>
#include <string.h>

#include "gpu_runtime/runtime.h"

enum { STEPS = 13, LAYERS = 2, WIDTH = 2048, MOST_ROWS = 64, PLANS = 5, ELEMENT_BYTES = 2 };

typedef struct {
    case_run layers[LAYERS]; /* the first one's a and d hold the running value */
    CUstream stream;
    int64_t rows;
    void *rewritten; /* if set, the b of odd steps, which is written two launches earlier */
    tcmm_plan_info plans[PLANS];
    size_t first_plan, plan_count; /* the steps cycle through these */
} chain;

typedef enum { ONE_AT_A_TIME, IN_A_STREAM, IN_A_GRAPH } manner;

static tcmm_op op_of(const chain *self, int step, uint32_t flags) {
    const tcmm_op *first = &self->layers[0].op;
    tcmm_op op = self->layers[step % LAYERS].op;
    op.a.data = step % 2 ? first->d.data : first->a.data;
    op.d.data = step % 2 ? first->a.data : first->d.data;
    op.a.rows = op.d.rows = self->rows;
    if (self->rewritten && step % 2)
        op.b.data = self->rewritten;
    op.flags = flags;
    return op;
}

/* A product with an alpha of 0 copies its c. Each copy differs from the one before. */
static tcmm_op rewrite_of(const chain *self, int step) {
    const tcmm_matrix weights = self->layers[step / 2 % LAYERS].op.b;
    tcmm_op op = tcmm_matmul(weights, weights, weights);
    op.d.data = self->rewritten;
    op.c = weights;
    op.alpha = 0;
    op.beta = 1;
    return op;
}

typedef tcmm_status action(tcmm_device *device, const tcmm_op *op, const tcmm_options *options);

static tcmm_status run_and_wait(tcmm_device *device, const tcmm_op *op,
                                const tcmm_options *options) {
    const tcmm_status status = tcmm_gemm(device, op, options);
    return status == TCMM_OK ? tcmm_synchronize(device, options->stream) : status;
}

static void for_each_step(const chain *self, uint32_t flags, action *act) {
    for (int step = 0; step < STEPS; step++) {
        tcmm_options options = runtime_options(self->stream);
        if (self->rewritten && step % 2 == 0) {
            const tcmm_op rewrite = rewrite_of(self, step);
            assert_tcmm(act(runtime_gpu(), &rewrite, &options));
        }
        const tcmm_op op = op_of(self, step, flags);
        options.kernel = self->plans[self->first_plan + (size_t)step % self->plan_count].name;
        runtime_check_status(act(runtime_gpu(), &op, &options), options.kernel);
    }
}

/* An odd number of steps ends in d. */
static void run_chain(const chain *self, manner how, void *result, size_t bytes) {
    const case_run *first = &self->layers[0];
    CUgraphExec graph = NULL;
    assert_tcmm(tcmm_copy(first->device, first->op.a.data, first->host.a.data, bytes));
    switch (how) {
    case ONE_AT_A_TIME: for_each_step(self, 0, run_and_wait); break;
    case IN_A_STREAM:
        for_each_step(self, TCMM_CONSTANT_B, tcmm_prepare);
        runtime_hold(self->stream, 1); /* lets the steps queue up, so that they run back to back */
        for_each_step(self, TCMM_CONSTANT_B, tcmm_gemm);
        runtime_release();
        break;
    case IN_A_GRAPH:
        assert_cuda(cuStreamBeginCapture(self->stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        for_each_step(self, TCMM_CONSTANT_B, tcmm_gemm);
        graph = runtime_end_capture(self->stream);
        assert_cuda(cuGraphLaunch(graph, self->stream));
        break;
    }
    assert_cuda(cuStreamSynchronize(self->stream));
    if (graph)
        assert_cuda(cuGraphExecDestroy(graph));
    assert_tcmm(tcmm_copy(first->device, result, first->op.d.data, bytes));
}

/* A chain that overflowed or died away would agree with any other. */
static void check_is_alive(const chain *self, const void *result) {
    const tcmm_matrix values = tcmm_row_major(result, TCMM_BF16, self->rows, WIDTH);
    int nonzero = 0;
    for (int64_t col = 0; col < WIDTH; col++) {
        const double value = test_get(&values, 0, self->rows - 1, col);
        assert_true(isfinite(value));
        nonzero += value != 0;
    }
    assert_in_range(nonzero, WIDTH / 2, WIDTH);
}

static void check_plans(chain *self, size_t first_plan, size_t plan_count) {
    static unsigned char wanted[MOST_ROWS * WIDTH * ELEMENT_BYTES], got[sizeof wanted];
    const size_t bytes = (size_t)self->rows * WIDTH * ELEMENT_BYTES;
    self->first_plan = first_plan;
    self->plan_count = plan_count;
    run_chain(self, ONE_AT_A_TIME, wanted, bytes);
    check_is_alive(self, wanted);
    for (manner how = IN_A_STREAM; how <= IN_A_GRAPH; how++) {
        run_chain(self, how, got, bytes);
        if (memcmp(got, wanted, bytes) == 0)
            continue;
        for (size_t i = 0; i < plan_count; i++)
            print_error("    %s\n", self->plans[first_plan + i].name);
        fail_msg("%s, cut to %d rows, in a %s with the plans above: the flag changed the bits",
                 case_describe(&self->layers[0].call).text, (int)self->rows,
                 how == IN_A_GRAPH ? "graph" : "stream");
    }
}

static void check_chains(test_case call, bool rewrites) {
    static const int64_t row_counts[] = {1, 16, MOST_ROWS};
    static chain self;
    tcmm_device *gpu = runtime_gpu();
    self.stream = runtime_stream();
    for (int i = 0; i < LAYERS; i++, call.seed++)
        assert_true(case_open(&self.layers[i], gpu, &call));
    self.rewritten = NULL;
    if (rewrites)
        assert_tcmm(tcmm_alloc(gpu, (size_t)WIDTH * WIDTH * ELEMENT_BYTES, &self.rewritten));
    for (size_t i = 0; i < sizeof row_counts / sizeof *row_counts; i++) {
        self.rows = row_counts[i];
        const tcmm_op op = op_of(&self, 0, TCMM_CONSTANT_B);
        const size_t count = runtime_plans(&op, PLAN_ANY, self.plans, PLANS);
        assert_true(count > 0);
        for (size_t plan = 0; plan < count; plan++)
            check_plans(&self, plan, 1);
        if (count > 1)
            check_plans(&self, 0, count);
    }
    if (rewrites)
        assert_tcmm(tcmm_free(gpu, self.rewritten));
    for (int i = 0; i < LAYERS; i++)
        case_close(&self.layers[i]);
    assert_cuda(cuStreamDestroy(self.stream));
}

static test_case dense_case(bool col_major) {
    test_case call = case_plain(TCMM_BF16, TCMM_BF16, MOST_ROWS, WIDTH, WIDTH);
    call.b.col_major = col_major;
    call.data = CASE_NORMAL;
    call.alpha = 1 / sqrt(WIDTH);
    return call;
}

static test_case four_bit_case(void) {
    test_case call = dense_case(false);
    call.b.dtype = TCMM_F32;
    call.quantisation.weight = (checkpoint_recipe){.format = TCMM_WEIGHT_GPTQ,
                                                   .group_size = 128,
                                                   .scale_type = TCMM_F16,
                                                   .scales = SCALES_USUAL,
                                                   .has_zeros = true};
    return call;
}

/* A gate squares the magnitudes. The offset keeps them from 0, and the limit from infinity. */
static test_case with_gate(test_case call) {
    call.extension.gate = call.b;
    call.quantisation.gate_weight = call.quantisation.weight;
    call.activation = TCMM_SILU;
    call.extension.gate_limit = 2;
    call.extension.up_offset = 3;
    return call;
}

static void dense_steps(void **state) {
    (void)state;
    check_chains(dense_case(true), false);
    check_chains(dense_case(false), false);
}

static void gated_steps(void **state) {
    (void)state;
    check_chains(with_gate(dense_case(true)), false);
}

static void four_bit_steps(void **state) {
    (void)state;
    check_chains(four_bit_case(), false);
    check_chains(with_gate(four_bit_case()), false);
}

static void a_gated_product_after_the_writer_is_enough(void **state) {
    (void)state;
    check_chains(with_gate(dense_case(true)), true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dense_steps),
        cmocka_unit_test(gated_steps),
        cmocka_unit_test(four_bit_steps),
        cmocka_unit_test(a_gated_product_after_the_writer_is_enough),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
