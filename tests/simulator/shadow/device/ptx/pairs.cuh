#pragma once

#include "device/ptx/convert.cuh"

TCMM_DEVICE double sim_half_of(uint32_t pair, int half, int dtype) {
    pair >>= 16 * half;
    return dtype == TCMM_F16 ? f16_to_f32(pair) : __uint_as_float(pair << 16);
}

/* bf16 is rounded here, in FP64, so that the way through FP32 does not round a second time. */
TCMM_DEVICE uint32_t sim_to_half(double value, int dtype) {
    if (dtype == TCMM_F16)
        return sim_to_f16(value);
    const double unit = ldexp(1, max(isnormal(value) ? ilogb(value) : 0, -126) - 7);
    return f32_to_bf16x2((float)(rint(value / unit) * unit), 0);
}

TCMM_DEVICE uint32_t pair_multiply_add(uint32_t x, uint32_t y, uint32_t z, int dtype) {
    uint32_t sum = 0;
    for (int half = 0; half < 2; half++) {
        const double product = sim_half_of(x, half, dtype) * sim_half_of(y, half, dtype);
        sum |= sim_to_half(product + sim_half_of(z, half, dtype), dtype) << 16 * half;
    }
    return sum;
}

TCMM_DEVICE uint32_t pair_multiply(uint32_t x, uint32_t y, int dtype) {
    return pair_multiply_add(x, y, 0x80008000, dtype); /* adding -0 changes nothing */
}

TCMM_DEVICE uint32_t pair_subtract(uint32_t x, uint32_t y, int dtype) {
    return pair_multiply_add(y, sim_to_half(-1, dtype) * 0x10001, x, dtype);
}

TCMM_DEVICE uint32_t pair_larger_bf16(uint32_t x, uint32_t y) {
    float larger[2];
    for (int half = 0; half < 2; half++)
        larger[half] = fmaxf(fabsf((float)sim_half_of(x, half, TCMM_BF16)),
                             fabsf((float)sim_half_of(y, half, TCMM_BF16)));
    return f32_to_bf16x2(larger[0], larger[1]) | ((x ^ y) & 0x80008000);
}

TCMM_DEVICE uint32_t pair_of_half(uint32_t pair, int half) {
    return (half ? pair >> 16 : pair & 0xffff) * 0x10001;
}

TCMM_DEVICE uint32_t pair_from_f16(uint32_t pair, int dtype) {
    return dtype == TCMM_BF16 ? f32_to_bf16x2(f16_to_f32(pair), f16_to_f32(pair >> 16)) : pair;
}

TCMM_DEVICE uint32_t pair_from_e4m3(uint32_t two_bytes, int dtype) {
    return pair_from_f16(f32_to_f16x2(e4m3_to_f32(two_bytes), e4m3_to_f32(two_bytes >> 8)), dtype);
}

TCMM_DEVICE uint32_t mask_and_merge(uint32_t bits, uint32_t mask, uint32_t others) {
    return (bits & mask) | others;
}
