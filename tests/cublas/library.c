#include "cublas/library.h"

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

/* A sanitizer's dlopen would not use the program's run path. */
void *library_open_beside(const char *path) {
    char program[PATH_MAX] = "";
    char whole[2 * PATH_MAX];
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return NULL;
    snprintf(whole, sizeof whole, "%s/%s", dirname(program), path);
    return dlopen(whole, RTLD_NOW | RTLD_LOCAL);
}

static void *find(void *first, void *second, const char *name, bool *complete) {
    void *function = dlsym(first, name);
    if (!function)
        function = dlsym(second, name);
    if (!function)
        fprintf(stderr, "found no %s\n", name);
    *complete &= function != NULL;
    return function;
}

bool library_bind(void *cublas, blas_library *real, blas_library *ours) {
    void *drop_in = cublas ? library_open_beside("../lib/libtcmm_cublas.so") : NULL;
    if (!drop_in) {
        fprintf(stderr, "%s\n", cublas ? dlerror() : "found no cuBLAS");
        return false;
    }
    bool complete = true;
#define BIND(name)                                       \
    real->name = find(cublas, cublas, #name, &complete); \
    ours->name = find(drop_in, cublas, #name, &complete);
    LIBRARY_FUNCTIONS(BIND)
#undef BIND
    return complete;
}
