/* A neural network's layer in one call: y = relu(x w^T + bias), with bf16 inputs and f32 output.
 *
 *     cc linear_layer.c $(pkg-config --cflags --libs tcmm) -o linear_layer */
#include <stdio.h>
#include <stdlib.h>

#include <tcmm.h>

enum { TOKENS = 2, INPUTS = 4, OUTPUTS = 3 };

static void check(tcmm_status status) {
    if (status != TCMM_OK) {
        fprintf(stderr, "%s\n", tcmm_error());
        exit(EXIT_FAILURE);
    }
}

/* Rounds a row-major matrix of floats to bf16, and puts it on the device. */
static tcmm_matrix upload(tcmm_device *device, const void *floats, int64_t rows, int64_t cols) {
    size_t count = (size_t)rows * (size_t)cols, bytes = count * tcmm_dtype_bytes(TCMM_BF16);
    void *rounded = malloc(bytes), *memory;
    check(tcmm_convert(rounded, TCMM_BF16, floats, TCMM_F32, count));
    check(tcmm_alloc(device, bytes, &memory));
    check(tcmm_copy(device, memory, rounded, bytes));
    free(rounded);
    return tcmm_row_major(memory, TCMM_BF16, rows, cols);
}

int main(void) {
    const float x[TOKENS][INPUTS] = {{1, 2, 3, 4}, {-1, 0, 1, 0.5F}};
    const float w[OUTPUTS][INPUTS] = {{1, 1, 1, 1}, {1, 0, -1, 0}, {0, 2, 0, -2}};
    const float bias[OUTPUTS] = {0, 2.5F, 3};
    float y[TOKENS][OUTPUTS];

    tcmm_device *device;
    if (tcmm_device_open("cuda", &device) != TCMM_OK) {
        fprintf(stderr, "using the CPU: %s\n", tcmm_error());
        check(tcmm_device_open("cpu", &device));
    }
    void *device_y;
    check(tcmm_alloc(device, sizeof y, &device_y));

    /* A transpose only swaps strides, and a bias of one row serves every token. */
    tcmm_op op = tcmm_matmul(upload(device, x, TOKENS, INPUTS),
                             tcmm_transpose(upload(device, w, OUTPUTS, INPUTS)),
                             tcmm_row_major(device_y, TCMM_F32, TOKENS, OUTPUTS));
    op.bias = upload(device, bias, 1, OUTPUTS);
    op.activation = TCMM_RELU;
    check(tcmm_gemm(device, &op, NULL));

    check(tcmm_copy(device, y, device_y, sizeof y));
    for (int token = 0; token < TOKENS; token++)
        printf("%g %g %g\n", y[token][0], y[token][1], y[token][2]);

    check(tcmm_free(device, op.a.data));
    check(tcmm_free(device, op.b.data));
    check(tcmm_free(device, op.bias.data));
    check(tcmm_free(device, op.d.data));
    tcmm_device_close(device);
    return EXIT_SUCCESS;
}
