/* Products inside CUDA graphs. */
#include "gpu_runtime/runtime.h"

/* Gives the runs new inputs, replays the graph and checks every result. */
static void replay(CUgraphExec graph, CUstream stream, case_run *runs, int count) {
    for (case_run *run = runs; run < runs + count; run++) {
        run->call.seed++;
        case_fill(&run->call, CASE_A, &run->host.a);
        assert_true(case_upload(run));
    }
    assert_cuda(cuGraphLaunch(graph, stream));
    assert_cuda(cuStreamSynchronize(stream));
    for (case_run *run = runs; run < runs + count; run++)
        assert_true(case_download(run) && case_verify(run));
}

/* Must be the first case: nothing has been loaded, and there is no pool. */
static void first_calls_inside_a_capture(void **state) {
    (void)state;
    enum { CALLS = 3 };
    const test_case calls[CALLS] = {case_plain(TCMM_F16, TCMM_F32, 32, 32, 32), runtime_deep_case(),
                                    runtime_ragged_case()};
    case_run runs[CALLS];
    for (int i = 0; i < CALLS; i++)
        assert_true(case_open(&runs[i], runtime_gpu(), &calls[i]));
    CUstream stream = runtime_stream();
    const tcmm_options options = runtime_options(stream);

    assert_cuda(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    tcmm_device *fresh;
    assert_tcmm(tcmm_device_open("cuda:0", &fresh));
    for (int i = 0; i < CALLS; i++)
        assert_tcmm(tcmm_gemm(fresh, &runs[i].op, &options));
    CUgraphExec graph = runtime_end_capture(stream);

    replay(graph, stream, runs, CALLS);
    tcmm_device_close(fresh); /* the graph outlives the handle */
    replay(graph, stream, runs, CALLS);
    assert_cuda(cuGraphExecDestroy(graph));
    assert_cuda(cuStreamDestroy(stream));
    for (int i = 0; i < CALLS; i++)
        case_close(&runs[i]);
}

static void a_graph_survives_its_twin(void **state) {
    (void)state;
    const test_case call = runtime_deep_case();
    case_run run;
    tcmm_plan_info plan;
    assert_true(case_open(&run, runtime_gpu(), &call));
    assert_int_equal(runtime_plans(&run.op, PLAN_SPLIT, &plan, 1), 1);
    CUstream stream = runtime_stream();
    tcmm_options options = runtime_options(stream);
    options.kernel = plan.name;
    CUgraphExec graphs[2];
    for (int i = 0; i < 2; i++) {
        assert_cuda(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        assert_tcmm(tcmm_gemm(run.device, &run.op, &options));
        graphs[i] = runtime_end_capture(stream);
    }
    replay(graphs[0], stream, &run, 1);
    assert_cuda(cuGraphExecDestroy(graphs[0]));
    replay(graphs[1], stream, &run, 1);
    replay(graphs[1], stream, &run, 1);
    assert_cuda(cuGraphExecDestroy(graphs[1]));
    assert_cuda(cuStreamDestroy(stream));
    case_close(&run);
}

/* The driver does not know such memory before the graph runs. */
static void graph_memory_is_an_operand(void **state) {
    (void)state;
    const test_case call = case_plain(TCMM_F16, TCMM_F32, 96, 80, 64);
    const size_t bytes = (size_t)(call.m * call.n) * sizeof(float);
    case_run run;
    assert_true(case_open(&run, runtime_gpu(), &call));
    CUstream stream = runtime_stream();
    const tcmm_options options = runtime_options(stream);

    assert_cuda(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CUdeviceptr scratch;
    assert_cuda(cuMemAllocAsync(&scratch, bytes, stream));
    tcmm_op op = run.op;
    op.d.data = (void *)(uintptr_t)scratch;
    assert_tcmm(tcmm_gemm(run.device, &op, &options));
    assert_cuda(cuMemcpyAsync(address_of(run.op.d.data), scratch, bytes, stream));
    assert_cuda(cuMemFreeAsync(scratch, stream));
    CUgraphExec graph = runtime_end_capture(stream);

    replay(graph, stream, &run, 1);
    assert_cuda(cuGraphExecDestroy(graph));
    assert_cuda(cuStreamDestroy(stream));
    case_close(&run);
}

static void another_stream_runs_during_a_capture(void **state) {
    (void)state;
    const test_case call = runtime_deep_case();
    case_run run;
    assert_true(case_open(&run, runtime_gpu(), &call));
    CUstream captured = runtime_stream();
    CUstream other = runtime_stream();
    const tcmm_options options = runtime_options(other);

    assert_cuda(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
    assert_tcmm(tcmm_gemm(run.device, &run.op, &options));
    CUgraphExec graph = runtime_end_capture(captured); /* fails if the call spoilt the capture */

    assert_cuda(cuStreamSynchronize(other));
    assert_true(case_download(&run) && case_verify(&run));
    assert_cuda(cuGraphExecDestroy(graph));
    assert_cuda(cuStreamDestroy(captured));
    assert_cuda(cuStreamDestroy(other));
    case_close(&run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(first_calls_inside_a_capture),
        cmocka_unit_test(a_graph_survives_its_twin),
        cmocka_unit_test(graph_memory_is_an_operand),
        cmocka_unit_test(another_stream_runs_during_a_capture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
