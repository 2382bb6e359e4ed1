/* The smallest Tensor Core program: one warp multiplies two 16 x 16 matrices.
 *
 *     tcmm sass examples/wmma.cu --arch sm_75,sm_90a
 *     nvcc -arch=native examples/wmma.cu -o wmma && tcmm prove -- ./wmma */
#include <mma.h>
#include <stdio.h>

using namespace nvcuda;

enum { N = 16, WARP = 32 };

/* d = a x b. Each fragment is spread over the registers of the warp's 32 threads. */
__global__ void multiply(const half *a, const half *b, float *d) {
    wmma::fragment<wmma::matrix_a, N, N, N, half, wmma::row_major> a_tile;
    wmma::fragment<wmma::matrix_b, N, N, N, half, wmma::row_major> b_tile;
    wmma::fragment<wmma::accumulator, N, N, N, float> sums;
    wmma::load_matrix_sync(a_tile, a, N);
    wmma::load_matrix_sync(b_tile, b, N);
    wmma::fill_fragment(sums, 0.0f);
    wmma::mma_sync(sums, a_tile, b_tile, sums);
    wmma::store_matrix_sync(d, sums, N, wmma::mem_row_major);
}

struct matrices {
    half a[N][N], b[N][N];
    float d[N][N];
};

static int fail(cudaError_t error) {
    fprintf(stderr, "wmma: %s\n", cudaGetErrorString(error));
    return 1;
}

int main(void) {
    static matrices host;
    for (int i = 0; i < N; i++) {
        for (int j = 0; j < N; j++) {
            host.a[i][j] = __int2half_rn(i + 1);
            host.b[i][j] = __int2half_rn(j + 1);
        }
    }

    matrices *device;
    cudaError_t error;
    if ((error = cudaMalloc(&device, sizeof host)) ||
        (error = cudaMemcpy(device, &host, sizeof host, cudaMemcpyHostToDevice)))
        return fail(error);
    multiply<<<1, WARP>>>(device->a[0], device->b[0], device->d[0]);
    if ((error = cudaGetLastError()) ||
        (error = cudaMemcpy(&host, device, sizeof host, cudaMemcpyDeviceToHost)) ||
        (error = cudaFree(device)))
        return fail(error);

    int right = 0;
    for (int i = 0; i < N; i++)
        for (int j = 0; j < N; j++)
            right += host.d[i][j] == N * (i + 1) * (j + 1);
    printf("%d of %d elements are right\n", right, N * N);
    return right != N * N;
}
