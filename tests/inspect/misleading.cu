/* Kernels that fool a search of names or of listings. */
#include <mma.h>
#include <stdio.h>

using namespace nvcuda;

__device__ __noinline__ void multiply(const half *a, float *d) {
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> right;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sums;
    wmma::load_matrix_sync(left, a, 16);
    wmma::load_matrix_sync(right, a, 16);
    wmma::fill_fragment(sums, 0.0f);
    wmma::mma_sync(sums, left, right, sums);
    wmma::store_matrix_sync(d, sums, 16, wmma::mem_row_major);
}

extern "C" __global__ void foo(const half *a, float *d) {
    multiply(a, d);
}

/* The compiler loads the constant with HFMA2.MMA. */
extern "C" __global__ void h884gemm_tensorop_HMMA(float *x) {
    x[threadIdx.x] = x[threadIdx.x] * 2.0f + 1.0f;
}

extern "C" __global__ void never_taken(const half *a, float *d, int zero) {
    if (zero)
        multiply(a, d);
}

extern "C" __global__ void prints(void) {
    printf("no matrix here\n");
}

#ifdef __CUDACC_RDC__
extern __device__ void elsewhere(void);
__device__ void (*pointer)(const half *, float *) = multiply;

extern "C" __global__ void calls_out(void) {
    elsewhere();
}

extern "C" __global__ void through_pointer(const half *a, float *d) {
    pointer(a, d);
}
#endif
