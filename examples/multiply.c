/* Multiplies two small matrices, on the GPU if there is one.
 *
 *     cc multiply.c $(pkg-config --cflags --libs tcmm) -o multiply */
#include <stdio.h>
#include <stdlib.h>

#include <tcmm.h>

enum { M = 2, K = 3, N = 2 };

static void check(tcmm_status status) {
    if (status != TCMM_OK) {
        fprintf(stderr, "%s\n", tcmm_error());
        exit(EXIT_FAILURE);
    }
}

int main(void) {
    const float a[M][K] = {{1, 2, 3}, {4, 5, 6}};
    const float b[K][N] = {{7, 8}, {9, 10}, {11, 12}};
    float d[M][N];

    tcmm_device *device;
    if (tcmm_device_open("cuda", &device) != TCMM_OK) {
        fprintf(stderr, "using the CPU: %s\n", tcmm_error());
        check(tcmm_device_open("cpu", &device));
    }

    void *device_a, *device_b, *device_d;
    check(tcmm_alloc(device, sizeof a, &device_a));
    check(tcmm_alloc(device, sizeof b, &device_b));
    check(tcmm_alloc(device, sizeof d, &device_d));
    check(tcmm_copy(device, device_a, a, sizeof a));
    check(tcmm_copy(device, device_b, b, sizeof b));

    tcmm_op op = tcmm_matmul(tcmm_row_major(device_a, TCMM_F32, M, K),
                             tcmm_row_major(device_b, TCMM_F32, K, N),
                             tcmm_row_major(device_d, TCMM_F32, M, N));
    check(tcmm_gemm(device, &op, NULL));

    check(tcmm_copy(device, d, device_d, sizeof d)); /* waits for the product */
    printf("%g %g\n%g %g\n", d[0][0], d[0][1], d[1][0], d[1][1]);

    check(tcmm_free(device, device_a));
    check(tcmm_free(device, device_b));
    check(tcmm_free(device, device_d));
    tcmm_device_close(device);
    return EXIT_SUCCESS;
}
