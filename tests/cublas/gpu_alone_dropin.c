/* With default settings, the drop-in's bits depend on neither free memory nor a capture, and it
 * keeps no memory. These tests fill the GPU and count its free bytes. */
#include <stdlib.h>
#include <string.h>

#include "cublas/counts.h"
#include "cublas/library.h"
#include "gpu_runtime/runtime.h"

enum { WORKSPACE_BYTES = 32 << 20, MOST_FILLERS = 256, SMALLEST_FILLER = 2 << 20 };

/* C = A B, column-major and packed. */
typedef struct {
    tcmm_dtype dtype;
    cudaDataType type;
    int m, n, k;
    size_t workspace_bytes;
} product;

typedef struct {
    const product *shape;
    cublasHandle_t handle;
    CUstream stream;
    void *a, *b, *c, *workspace;
    size_t c_bytes;
} operands;

static tcmm_device *gpu;
static blas_library real, ours;

static void *random_matrix(tcmm_dtype dtype, int64_t rows, int64_t cols) {
    enum { PERIOD = 10007 };
    const size_t element_bytes = tcmm_dtype_bytes(dtype);
    const size_t bytes = (size_t)(rows * cols) * element_bytes;
    char *host = malloc(bytes);
    test_rng rng = {(uint64_t)rows};
    for (size_t i = 0; i < PERIOD; i++) {
        const uint32_t bits = test_encode(test_normal(&rng), dtype);
        memcpy(host + i * element_bytes, &bits, element_bytes);
    }
    for (size_t filled = PERIOD * element_bytes; filled < bytes; filled *= 2)
        memcpy(host + filled, host, filled < bytes - filled ? filled : bytes - filled);
    void *matrix;
    assert_tcmm(tcmm_alloc(gpu, bytes, &matrix));
    assert_tcmm(tcmm_copy(gpu, matrix, host, bytes));
    free(host);
    return matrix;
}

/* They last until the program ends. */
static operands open_operands(const product *shape) {
    operands x = {.shape = shape,
                  .stream = runtime_stream(),
                  .a = random_matrix(shape->dtype, shape->m, shape->k),
                  .b = random_matrix(shape->dtype, shape->k, shape->n),
                  .c = random_matrix(shape->dtype, shape->m, shape->n),
                  .c_bytes = (size_t)shape->m * shape->n * tcmm_dtype_bytes(shape->dtype)};
    assert_int_equal(ours.cublasCreate_v2(&x.handle), 0);
    assert_int_equal(ours.cublasSetStream_v2(x.handle, x.stream), 0);
    if (shape->workspace_bytes) {
        assert_tcmm(tcmm_alloc(gpu, shape->workspace_bytes, &x.workspace));
        assert_int_equal(ours.cublasSetWorkspace_v2(x.handle, x.workspace, shape->workspace_bytes),
                         0);
    }
    return x;
}

static void multiply(const operands *x) {
    const product *p = x->shape;
    const float one = 1;
    const float zero = 0;
    const uint64_t before = counts_of(SERVE_FASTER);
    assert_cuda(cuMemsetD8Async(address_of(x->c), 0xff, x->c_bytes, x->stream));
    assert_int_equal(ours.cublasGemmEx(x->handle, CUBLAS_OP_N, CUBLAS_OP_N, p->m, p->n, p->k, &one,
                                       x->a, p->type, p->m, x->b, p->type, p->k, &zero, x->c,
                                       p->type, p->m, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
                     0);
    assert_int_equal(counts_of(SERVE_FASTER), before + 1);
}

static uint64_t hash_of_result(const operands *x) {
    uint64_t *words = malloc(x->c_bytes);
    assert_cuda(cuStreamSynchronize(x->stream));
    assert_tcmm(tcmm_copy(gpu, words, x->c, x->c_bytes));
    uint64_t hash = 0;
    for (size_t i = 0; i < x->c_bytes / sizeof *words; i++)
        hash = test_mix(hash, words[i]);
    free(words);
    return hash;
}

static size_t free_bytes(void) {
    size_t available;
    size_t total;
    assert_cuda(cuMemGetInfo(&available, &total));
    return available;
}

static uint64_t hash_on_a_full_gpu(const operands *x) {
    void *fillers[MOST_FILLERS];
    int count = 0;
    for (size_t bytes = free_bytes(); bytes >= SMALLEST_FILLER; bytes /= 2)
        while (count < MOST_FILLERS && tcmm_alloc(gpu, bytes, &fillers[count]) == TCMM_OK)
            count++;
    multiply(x);
    const uint64_t hash = hash_of_result(x);
    while (count > 0)
        assert_tcmm(tcmm_free(gpu, fillers[--count]));
    return hash;
}

static uint64_t hash_in_a_graph(const operands *x) {
    assert_cuda(cuStreamBeginCapture(x->stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    multiply(x);
    CUgraphExec graph = runtime_end_capture(x->stream);
    assert_cuda(cuGraphLaunch(graph, x->stream));
    const uint64_t hash = hash_of_result(x);
    assert_cuda(cuGraphExecDestroy(graph));
    return hash;
}

static void check(product shape) {
    enum { KERNEL_ALLOWANCE_BYTES = 16 << 20 };
    const bool first = !gpu;
    gpu = runtime_gpu();
    if (first) {
        assert_true(counts_start() && unsetenv("TCMM_CUBLAS") == 0);
        assert_true(library_bind(loader_open_cublas("cublas"), &real, &ours));
    }
    tcmm_device_info info = {.size = sizeof info};
    assert_tcmm(tcmm_device_describe(gpu, &info));
    if (info.compute_capability != 90 || info.processors != 132)
        skip(); /* nothing is served by default */
    const operands x = open_operands(&shape);
    const size_t free_before = free_bytes();
    multiply(&x);
    const uint64_t hash = hash_of_result(&x);
    assert_true(free_bytes() + KERNEL_ALLOWANCE_BYTES >= free_before);
    assert_int_equal(hash_on_a_full_gpu(&x), hash);
    assert_int_equal(hash_in_a_graph(&x), hash);
}

static void fp32_keeps_its_bits(void **state) {
    (void)state;
    check((product){TCMM_F32, CUDA_R_32F, 4096, 4096, 4096, WORKSPACE_BYTES});
}

static void unaligned_bf16_keeps_its_bits(void **state) {
    (void)state;
    check((product){TCMM_BF16, CUDA_R_16BF, 768, 4096, 50257, WORKSPACE_BYTES});
}

static void fp32_with_no_workspace_keeps_its_bits(void **state) {
    (void)state;
    check((product){TCMM_F32, CUDA_R_32F, 4096, 4096, 4096, 0});
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(fp32_keeps_its_bits),
                                       cmocka_unit_test(unaligned_bf16_keeps_its_bits),
                                       cmocka_unit_test(fp32_with_no_workspace_keeps_its_bits)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
