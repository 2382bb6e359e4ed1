#include "gpu/sgemm.h"

#include <cublas_v2.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static struct {
    __typeof__(cublasCreate_v2) *create;
    __typeof__(cublasDestroy_v2) *destroy;
    __typeof__(cublasSgemm_v2) *sgemm;
    cublasHandle_t handle;
} cublas;

static bool bind(void *library, const char *name, void *pointer) {
    void *function = dlsym(library, name);
    memcpy(pointer, (void *)&function, sizeof function);
    return function;
}

bool sgemm_open(void) {
    void *library = dlopen("libcublas.so.13", RTLD_NOW);
    if (!library)
        library = dlopen("/usr/local/cuda/lib64/libcublas.so.13", RTLD_NOW);
    if (!library || !bind(library, "cublasCreate_v2", (void *)&cublas.create) ||
        !bind(library, "cublasDestroy_v2", (void *)&cublas.destroy) ||
        !bind(library, "cublasSgemm_v2", (void *)&cublas.sgemm)) {
        fprintf(stderr, "cannot open cuBLAS: %s\n", dlerror());
        return false;
    }
    const cublasStatus_t status = cublas.create(&cublas.handle);
    if (status != CUBLAS_STATUS_SUCCESS)
        fprintf(stderr, "cublasCreate gave status %d\n", status);
    return status == CUBLAS_STATUS_SUCCESS;
}

void sgemm_close(void) {
    (void)cublas.destroy(cublas.handle);
}

bool sgemm_execute(case_run *run) {
    const int m = (int)run->call.m;
    const int n = (int)run->call.n;
    const int k = (int)run->call.k;
    const float one = 1;
    const float zero = 0;
    (void)snprintf(run->plan, sizeof run->plan, "cuBLAS");
    /* cuBLAS is column-major, so it computes the transpose of d. */
    const cublasStatus_t status =
        cublas.sgemm(cublas.handle, CUBLAS_OP_T, CUBLAS_OP_N, n, m, k, &one, run->op.b.data, k,
                     run->op.a.data, k, &zero, run->op.d.data, n);
    if (status != CUBLAS_STATUS_SUCCESS)
        return case_fail(run, "cublasSgemm gave status %d", status);
    return case_download(run);
}
