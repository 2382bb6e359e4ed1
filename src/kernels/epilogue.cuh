/* From a finished sum to an element of d. Every engine takes the same steps, each rounded to FP32:
 *
 *     x = sum * (alpha * (row_scale * col_scale));    or 0, if alpha is 0
 *     x = fma(beta, c, x);                            unless beta is 0
 *     x = activation(x + bias);
 */
#pragma once

#include "kernels/element.cuh"
#include "kernels/ptx/approximate.cuh"

typedef struct {
    tcmm_scalar alpha, beta;
} epilogue_scalars;

/* Reads global memory, so it comes after grid_wait_for_previous. */
TCMM_DEVICE epilogue_scalars load_scalars(const tcmm_epilogue *out) {
    const epilogue_scalars scalars = {out->alpha_pointer ? *out->alpha_pointer : out->alpha,
                                      out->beta_pointer ? *out->beta_pointer : out->beta};
    return scalars;
}

/* x / (1 + 2^exponent) */
TCMM_DEVICE float gate(float x, float exponent) {
    return x * approximate_reciprocal(1.0F + approximate_exp2(exponent));
}

TCMM_DEVICE float activate(float x, int activation) {
    const float log2_e = 1.44269504F;
    /* (1 + tanh u) / 2 = 1 / (1 + e^-2u), which keeps the negative tail accurate. */
    const float linear = -2 * 0.797884561F * log2_e;
    switch (activation) {
    case TCMM_RELU: return x < 0 ? 0.0F : x;
    case TCMM_GELU_TANH: return gate(x, x * fmaf(x * x, linear * 0.044715F, linear));
    case TCMM_GELU_ERF: return 0.5F * x * (1.0F + erff(x * 0.707106781F));
    case TCMM_SILU: return gate(x, -log2_e * x);
    default: return x;
    }
}

TCMM_DEVICE float scale_at(const tcmm_view *scale, int64_t item, int64_t row, int64_t col) {
    return scale->data ? ((const float *)scale->data)[view_offset(scale, item, row, col)] : 1.0F;
}

/* The bits of d's element, for a floating-point d. */
TCMM_DEVICE uint32_t finish_real(const tcmm_epilogue *out, epilogue_scalars scalars, float sum,
                                 int64_t item, int64_t row, int64_t col) {
    const float scale = __fmul_rn(scale_at(&out->row_scale, item, row, col),
                                  scale_at(&out->col_scale, item, row, col));
    float x = scalars.alpha.real == 0 ? 0.0F : __fmul_rn(sum, __fmul_rn(scalars.alpha.real, scale));
    if (scalars.beta.real != 0)
        x = fmaf(scalars.beta.real, view_real(&out->c, item, row, col), x);
    if (out->bias.data)
        x = __fadd_rn(x, view_real(&out->bias, item, row, col));
    return encode_real(activate(x, out->activation), out->d.dtype);
}

/* The bits of d's element, for an s32 d. The arithmetic wraps. */
TCMM_DEVICE uint32_t finish_whole(const tcmm_epilogue *out, epilogue_scalars scalars, uint32_t sum,
                                  int64_t item, int64_t row, int64_t col) {
    uint32_t x = sum * scalars.alpha.whole;
    if (scalars.beta.whole != 0)
        x += scalars.beta.whole * load_bits(out->c.data, view_offset(&out->c, item, row, col), 4);
    if (out->bias.data)
        x += load_bits(out->bias.data, view_offset(&out->bias, item, row, col), 4);
    return out->activation == TCMM_RELU && (int32_t)x < 0 ? 0 : x;
}

/* The bits of d's element, from the bits of a sum that is an integer if `whole_sum`. */
TCMM_DEVICE uint32_t finish_element(const tcmm_epilogue *out, epilogue_scalars scalars,
                                    uint32_t sum, bool whole_sum, int64_t item, int64_t row,
                                    int64_t col) {
    if (whole_sum && out->d.dtype == TCMM_S32)
        return finish_whole(out, scalars, sum, item, row, col);
    const float real = whole_sum ? __int2float_rn((int32_t)sum) : __uint_as_float(sum);
    return finish_real(out, scalars, real, item, row, col);
}
