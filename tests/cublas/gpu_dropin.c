/* Sends the same seeded calls to cuBLAS and to the drop-in, under TCMM_CUBLAS=all. The oracle
 * judges our results, and cuBLAS's must be close to them, which shows that both mean the same by a
 * call. Where cuBLAS is known to err, the oracle must reject its result, and it must agree once the
 * cause is taken away. */
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cublas/block_calls.h"
#include "cublas/counts.h"
#include "gpu_runtime/runtime.h"

enum { THREADS = 8, CALLS = 3000, CAPTURES = 120, MAX_SIZE = 160, PATIENCE = 40 };

static tcmm_device *gpu;
static CUcontext context;
static blas_library real, ours;
static call_generator *generate;
static atomic_int next_seed, valid_calls, compared_calls, cublas_errors, failures;

/* ---- Comparing ---- */

/* Even where we keep all of FP32, as in a complex product or a rank-k update. */
static bool lets_cublas_use_tf32(const blas_call *call) {
    const tcmm_dtype in = call->meaning.a.dtype;
    const int precision = (int)call->math & CUBLAS_TF32_TENSOR_OP_MATH;
    const bool asked = precision == CUBLAS_TENSOR_OP_MATH ||
                       precision == CUBLAS_TF32_TENSOR_OP_MATH ||
                       call->compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    return in == TCMM_TF32 || (asked && (in == TCMM_F32 || in == TCMM_C64));
}

/* As a share of the largest result. cuBLAS may add partial sums in the output's type. */
static double tolerance_of(const blas_call *call) {
    const test_case *meaning = &call->meaning;
    if (meaning->d.dtype == TCMM_S32)
        return 0;
    if (test_is_fp8(meaning->d.dtype))
        return 0x1p-3;
    if (meaning->d.dtype == TCMM_F64 || meaning->d.dtype == TCMM_C128)
        return 0x1p-44;
    const bool narrow = test_part_bytes(meaning->d.dtype) < 4 || lets_cublas_use_tf32(call) ||
                        test_is_fp8(meaning->a.dtype) || meaning->activation == TCMM_GELU_TANH;
    return narrow ? 0x1p-6 : 0x1p-16;
}

/* The largest difference between the two results, as a share of the largest result. */
static double distance(const blas_call *call, const case_run *run, const tcmm_matrix *theirs) {
    const test_case *meaning = &call->meaning;
    double largest = 1 + hypot(meaning->alpha, meaning->blas.alpha_imag) * sqrt((double)meaning->k);
    double worst = 0;
    for (int part = 0; part <= test_is_complex(theirs->dtype); part++) {
        const tcmm_matrix x = test_part(run->result, part), y = test_part(*theirs, part);
        for (int64_t item = 0; item < meaning->batch; item++)
            for (int64_t i = 0; i < meaning->m * meaning->n; i++) {
                const int64_t row = i % meaning->m, col = i / meaning->m;
                if (!oracle_is_computed(meaning->blas.triangle, row, col))
                    continue;
                const double value = test_get(&x, item, row, col);
                const double error = fabs(value - test_get(&y, item, row, col));
                largest = fmax(largest, fabs(value));
                worst = isnan(error) ? INFINITY : fmax(worst, error);
            }
    }
    return worst / largest;
}

static bool finish(const call_sender *sender, case_run *run) {
    return (tcmm_synchronize(gpu, sender->stream) == TCMM_OK ||
            case_fail(run, "%s failed: %s", sender->library == &ours ? "tcmm" : "cuBLAS",
                      tcmm_error())) &&
           case_download(run);
}

static bool has_aligned_items(const tcmm_matrix *matrix, const case_operand *layout) {
    return !layout->offset && matrix->batch_stride * test_format_of(matrix->dtype)->bytes % 16 == 0;
}

/* With no algorithm given, cuBLASLt may assume aligned addresses, as the int8 kernels do, and
 * those of a batch of pointers. A fault there would end the context. */
static bool is_safe_for_cublas(const blas_call *call, const tcmm_op *host) {
    const test_case *x = &call->meaning;
    if (x->d.by_pointer)
        return has_aligned_items(&host->a, &x->a) && has_aligned_items(&host->b, &x->b) &&
               has_aligned_items(&host->d, &x->d);
    const bool offset = x->a.offset || x->b.offset || x->c.offset || x->d.offset ||
                        (x->bias.dtype && !x->bias.one_item && x->batch > 1 && x->m % 16 != 0);
    return !offset || (call->function != ID_cublasLtMatmul && x->a.dtype != TCMM_S8);
}

/* Many of cuBLAS's kernels read A and B at alpha = 0, where ours hold NaN. */
static bool clear_unread_inputs(case_run *run) {
    if (run->call.alpha != 0 || run->call.blas.alpha_imag != 0)
        return false;
    for (int i = CASE_A; i <= (run->call.blas.b_is_a ? CASE_A : CASE_B); i++)
        memset(run->buffers[i].host, 0, run->buffers[i].bytes);
    return true;
}

/* cuBLASLt misreads an integer C that is not D, when it is pedantic or alpha is 0. */
static bool move_c_into_d(const blas_call *call, case_run *run) {
    const bool misreads = call->compute == CUBLAS_COMPUTE_32I_PEDANTIC ||
                          (call->compute == CUBLAS_COMPUTE_32I && run->call.alpha == 0);
    if (!misreads || !run->op.c.dtype)
        return false;
    for (int64_t item = 0; item < run->call.batch; item++)
        for (int64_t row = 0; row < run->call.m; row++)
            for (int64_t col = 0; col < run->call.n; col++)
                test_set_bits(&run->host.d, item, row, col,
                              test_get_bits(&run->host.c, item, row, col));
    run->op.c = (tcmm_matrix){0};
    return true;
}

/* If cuBLAS's result is wrong for a known cause, restates the call without that cause. */
static bool explain_error(const blas_call *call, case_run *theirs) {
    oracle_report report;
    if (oracle_check(&theirs->host, &theirs->result, ORACLE_BY_SIZE, &report))
        return false;
    const bool cleared = clear_unread_inputs(theirs), moved = move_c_into_d(call, theirs);
    return cleared || moved;
}

/* For BLAS products, cuBLAS gets nothing that its manual leaves
 * open: no NaN in what need not be read, and no complex scalar that is aligned only to a part. */
static blas_call restate_blas_product(blas_call call, case_run *run) {
    clear_unread_inputs(run);
    const tcmm_matrix imaginary = test_part(run->host.d, 1);
    for (int64_t i = 0; call.meaning.flags & TCMM_REAL_DIAGONAL && i < imaginary.rows; i++)
        test_set(&imaginary, 0, i, i, 0);
    if (test_is_complex(call.meaning.d.dtype))
        call.meaning.device_alpha = call.meaning.device_beta = false;
    return call;
}

static bool compare(const call_sender *to_real, const blas_call *call, const case_run *run,
                    case_run *theirs) {
    if (!case_upload(theirs))
        return false;
    if (call_send(to_real, call, theirs) != CUBLAS_STATUS_SUCCESS)
        return true; /* we accept more than it does */
    compared_calls++;
    if (!finish(to_real, theirs))
        return false;
    const bool errs = !call_is_blas(call) &&
                      distance(call, run, &theirs->result) > tolerance_of(call) &&
                      explain_error(call, theirs);
    cublas_errors += errs;
    if (errs &&
        !(case_upload(theirs) && call_send(to_real, call, theirs) == CUBLAS_STATUS_SUCCESS &&
          finish(to_real, theirs)))
        return case_fail(run, "cuBLAS erred, and then failed on the restated call");
    const double apart = distance(call, run, &theirs->result);
    return apart <= tolerance_of(call) ||
           case_fail(run, "cuBLAS differs by %g of the largest result%s", apart,
                     errs ? ", even on the restated call" : "");
}

/* Runs the call on cuBLAS, after ours has run. */
static bool agrees(const call_sender *to_real, const blas_call *call, const case_run *run) {
    if (!is_safe_for_cublas(call, &run->host))
        return true;
    case_run theirs = *run;
    theirs.downloaded = malloc(run->buffers[CASE_D].bytes);
    theirs.result.data = theirs.downloaded + ((unsigned char *)run->result.data - run->downloaded);
    const blas_call sent = call_is_blas(call) ? restate_blas_product(*call, &theirs) : *call;
    const bool passed = compare(to_real, &sent, run, &theirs);
    free(theirs.downloaded);
    return passed;
}

static bool is_right(const call_sender *sender, case_run *run, cublasStatus_t status) {
    if (status != CUBLAS_STATUS_SUCCESS)
        return case_fail(run, "our status is %d", status);
    return finish(sender, run) && case_verify(run);
}

/* cuBLAS prints a line for each bad argument, which would bury the test's own. */
static cublasStatus_t send_quietly(const call_sender *sender, const blas_call *call,
                                   case_run *run) {
    fflush(NULL);
    const int kept[] = {dup(STDOUT_FILENO), dup(STDERR_FILENO)};
    const int nowhere = open("/dev/null", O_WRONLY);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
    const cublasStatus_t status = call_send(sender, call, run);
    fflush(NULL);
    dup2(kept[0], STDOUT_FILENO);
    dup2(kept[1], STDERR_FILENO);
    close(kept[0]);
    close(kept[1]);
    close(nowhere);
    return status;
}

/* cuBLAS lets some flaws of BLAS products pass, and then runs the call. With a negative count of
 * pointers it can fault, which would end the context. */
static bool has_equal_statuses(call_sender sender, blas_call call, case_run *run) {
    const bool overruns = call.flaw == FLAW_NEGATIVE_BATCH && call.meaning.d.by_pointer;
    if (overruns || (call_is_blas(&call) && !is_safe_for_cublas(&call, &run->host)))
        return true;
    if (call_is_blas(&call))
        call = restate_blas_product(call, run);
    const cublasStatus_t our_status = send_quietly(&sender, &call, run);
    sender.library = &real;
    const cublasStatus_t status = send_quietly(&sender, &call, run);
    return finish(&sender, run) &&
           (status == our_status ||
            case_fail(run, "our status is %d, and cuBLAS's %d", our_status, status));
}

/* ---- Running ---- */

/* They last until the program ends. */
static bool open_sender(call_sender *sender) {
    *sender = (call_sender){.library = &ours};
    return driver.cuCtxSetCurrent(context) == CUDA_SUCCESS &&
           driver.cuStreamCreate((CUstream *)&sender->stream, CU_STREAM_NON_BLOCKING) ==
               CUDA_SUCCESS &&
           tcmm_alloc(gpu, CALL_WORKSPACE_BYTES, &sender->workspace) == TCMM_OK &&
           ours.cublasCreate_v2(&sender->handle) == CUBLAS_STATUS_SUCCESS;
}

static void *compare_seeded_calls(void *unused) {
    call_sender to_ours;
    if (!open_sender(&to_ours))
        failures += PATIENCE;
    call_sender to_real = to_ours;
    to_real.library = &real;
    for (int seed = next_seed++; seed < CALLS && failures < PATIENCE; seed = next_seed++) {
        const blas_call call = generate((uint64_t)seed, MAX_SIZE);
        if (call.flaw)
            continue;
        valid_calls++;
        case_run run;
        failures += !(case_open(&run, gpu, &call.meaning) &&
                      is_right(&to_ours, &run, call_send(&to_ours, &call, &run)) &&
                      agrees(&to_real, &call, &run));
        case_close(&run);
    }
    return unused;
}

static void start(void) {
    gpu = runtime_gpu();
    next_seed = valid_calls = compared_calls = cublas_errors = failures = 0;
    if (context)
        return;
    assert_true(counts_start());
    assert_true(library_bind(loader_open_cublas("cublas"), &real, &ours));
    /* While one small buffer lives, the driver keeps the block that the cases' buffers share. */
    void *small;
    assert_tcmm(tcmm_alloc(gpu, 1, &small));
    assert_cuda(cuDevicePrimaryCtxRetain(&context, 0));
}

static void valid_calls_from_many_threads_agree_with_cublas(void **state) {
    generate = *state;
    start();
    const uint64_t before = counts_of(SERVE_ALL);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, compare_seeded_calls, NULL), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    counts_print();
    print_error("%d valid calls, %d of them compared with cuBLAS, which erred in %d\n", valid_calls,
                compared_calls, cublas_errors);
    assert_int_equal(failures, 0);
    assert_int_equal(counts_of(SERVE_ALL) - before, valid_calls);
    assert_true(compared_calls > CALLS / 3);
}

/* The graph runs twice, and the operands are put back before each run. */
static bool replays(const call_sender *sender, const blas_call *call, case_run *run) {
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    CUresult result = driver.cuStreamBeginCapture(sender->stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    const cublasStatus_t status = call_send(sender, call, run);
    if (result == CUDA_SUCCESS)
        result = driver.cuStreamEndCapture(sender->stream, &graph);
    if (result == CUDA_SUCCESS)
        result = driver.cuGraphInstantiateWithFlags(&executable, graph, 0);
    for (int i = 0; i < 2 && result == CUDA_SUCCESS; i++)
        result = finish(sender, run) && case_upload(run)
                     ? driver.cuGraphLaunch(executable, sender->stream)
                     : CUDA_ERROR_UNKNOWN;
    const bool passed = result == CUDA_SUCCESS ? is_right(sender, run, status)
                                               : case_fail(run, "the graph gave error %d", result);
    if (executable)
        driver.cuGraphExecDestroy(executable);
    if (graph)
        driver.cuGraphDestroy(graph);
    return passed;
}

static void captured_calls_replay(void **state) {
    generate = *state;
    start();
    const uint64_t before = counts_of(SERVE_ALL);
    call_sender sender;
    assert_true(open_sender(&sender));
    for (int i = 0; i < CAPTURES && failures < PATIENCE; i++) {
        blas_call call = generate(CALLS + (uint64_t)i, 2 * MAX_SIZE);
        call.flaw = FLAW_NONE;
        case_run run;
        failures += !(case_open(&run, gpu, &call.meaning) && replays(&sender, &call, &run));
        case_close(&run);
    }
    assert_int_equal(failures, 0);
    assert_int_equal(counts_of(SERVE_ALL) - before, CAPTURES);
}

static void flawed_calls_get_the_status_of_cublas(void **state) {
    generate = *state;
    start();
    const uint64_t before = counts_of(SERVE_ALL);
    call_sender sender;
    assert_true(open_sender(&sender));
    for (uint64_t seed = 0; seed < CALLS && failures < PATIENCE; seed++) {
        const blas_call call = generate(seed, MAX_SIZE);
        if (!call.flaw)
            continue;
        case_run run;
        failures +=
            !(case_open(&run, gpu, &call.meaning) && has_equal_statuses(sender, call, &run));
        case_close(&run);
    }
    assert_int_equal(failures, 0);
    assert_int_equal(counts_of(SERVE_ALL), before);
}

static void int8_sums_into_a_float_do_not_wrap(void **state) {
    (void)state;
    enum { K = 140000, SIDE = 16 };
    start();
    const uint64_t before = counts_of(SERVE_ALL);
    call_sender sender;
    assert_true(open_sender(&sender));
    void *lines;
    void *sums;
    assert_tcmm(tcmm_alloc(gpu, (size_t)K * SIDE, &lines));
    assert_tcmm(tcmm_alloc(gpu, sizeof(float[SIDE][SIDE]), &sums));
    assert_cuda(cuMemsetD8Async(address_of(lines), INT8_MAX, (size_t)K * SIDE, NULL));
    const float one = 1;
    const float zero = 0;
    assert_int_equal(ours.cublasGemmEx(sender.handle, CUBLAS_OP_T, CUBLAS_OP_N, SIDE, SIDE, K, &one,
                                       lines, CUDA_R_8I, K, lines, CUDA_R_8I, K, &zero, sums,
                                       CUDA_R_32F, SIDE, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
                     CUBLAS_STATUS_SUCCESS);
    float results[SIDE * SIDE];
    assert_tcmm(tcmm_copy(gpu, results, sums, sizeof results));
    for (int i = 0; i < SIDE * SIDE; i++)
        assert_true(fabs(results[i] / ((double)INT8_MAX * INT8_MAX * K) - 1) < 0x1p-22);
    assert_int_equal(counts_of(SERVE_ALL), before + 1);
}

static size_t cublas_version(void) {
    size_t (*get_version)(void);
    const loader_symbol symbols[] = {{"cublasLtGetVersion", (void *)&get_version}, {0}};
    assert_null(loader_bind(loader_open_cublas("cublas"), symbols));
    return get_version();
}

/* Ours must be exact. cuBLAS may round twice, but a scale from the wrong place is far further off.
 */
static void block_scales_agree_with_cublas(void **state) {
    (void)state;
    enum { PAIRS = 3, BLOCK_CALLS = 24 * PAIRS };
    start();
    const uint64_t before = counts_of(SERVE_ALL);
    call_sender to_ours;
    assert_true(open_sender(&to_ours));
    call_sender to_real = to_ours;
    to_real.library = &real;
    tcmm_device_info info = {.size = sizeof info};
    assert_tcmm(tcmm_device_describe(gpu, &info));
    const bool has_modes = info.compute_capability == 90 && cublas_version() >= 120900;
    int compared[PAIRS] = {0};
    for (uint64_t seed = 0; seed < BLOCK_CALLS; seed++) {
        block_call block = block_call_random(seed);
        if (seed % 4 == 3) /* which makes ours reproducible */
            block.call.workspace_bytes = 0;
        double our_error, their_error;
        const cublasStatus_t our_status = block_call_check(to_ours, gpu, &block, &our_error);
        const cublasStatus_t status = block_call_check(to_real, gpu, &block, &their_error);
        const bool accepted = status == CUBLAS_STATUS_SUCCESS;
        const bool failed = our_error != 0 || (accepted && their_error > 0x1p-6);
        compared[seed % PAIRS] += accepted;
        failures += failed;
        if (failed || (!accepted && has_modes))
            print_error("modes %d and %d, workspace %zu: we give %d, off by %g, and cuBLAS %d, off "
                        "by %g: %s\n",
                        block.modes[0], block.modes[1], block.call.workspace_bytes, our_status,
                        our_error, status, their_error, case_describe(&block.call.meaning).text);
    }
    assert_int_equal(failures, 0);
    assert_int_equal(counts_of(SERVE_ALL) - before, BLOCK_CALLS);
    /* cuBLAS has these modes only on Hopper, and from 12.9. */
    for (int pair = 0; pair < PAIRS && has_modes; pair++)
        assert_true(compared[pair] > BLOCK_CALLS / PAIRS / 4);
}

#define SEEDED_TEST(test, generator) \
    { #test " (" #generator ")", test, NULL, NULL, generator }

int main(void) {
    const struct CMUnitTest tests[] = {
        SEEDED_TEST(captured_calls_replay, call_random),
        SEEDED_TEST(valid_calls_from_many_threads_agree_with_cublas, call_random),
        cmocka_unit_test(block_scales_agree_with_cublas),
        cmocka_unit_test(int8_sums_into_a_float_do_not_wrap),
        SEEDED_TEST(flawed_calls_get_the_status_of_cublas, call_random),
        SEEDED_TEST(captured_calls_replay, call_random_blas),
        SEEDED_TEST(valid_calls_from_many_threads_agree_with_cublas, call_random_blas),
        SEEDED_TEST(flawed_calls_get_the_status_of_cublas, call_random_blas)};
    const char *filter = getenv("TCMM_TEST_NAME");
    if (filter)
        cmocka_set_test_filter(filter);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
