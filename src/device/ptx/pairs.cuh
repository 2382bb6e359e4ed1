/* Arithmetic on two 16-bit floats in one register, for sm_90. `dtype` is a constant: TCMM_F16 or
 * TCMM_BF16. Results round to nearest even, and keep subnormals. */
#pragma once

#include "device/params.h"

TCMM_DEVICE uint32_t pair_multiply(uint32_t x, uint32_t y, int dtype) {
    uint32_t product;
    if (dtype == TCMM_F16)
        asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(product) : "r"(x), "r"(y));
    else
        asm("mul.rn.bf16x2 %0, %1, %2;" : "=r"(product) : "r"(x), "r"(y));
    return product;
}

TCMM_DEVICE uint32_t pair_subtract(uint32_t x, uint32_t y, int dtype) {
    uint32_t difference;
    if (dtype == TCMM_F16)
        asm("sub.rn.f16x2 %0, %1, %2;" : "=r"(difference) : "r"(x), "r"(y));
    else
        asm("sub.rn.bf16x2 %0, %1, %2;" : "=r"(difference) : "r"(x), "r"(y));
    return difference;
}

TCMM_DEVICE uint32_t pair_multiply_add(uint32_t x, uint32_t y, uint32_t z, int dtype) {
    uint32_t sum;
    if (dtype == TCMM_F16)
        asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(sum) : "r"(x), "r"(y), "r"(z));
    else
        asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(sum) : "r"(x), "r"(y), "r"(z));
    return sum;
}

/* The larger magnitudes, with any signs. NaN loses to a number. */
TCMM_DEVICE uint32_t pair_larger_bf16(uint32_t x, uint32_t y) {
    asm("max.xorsign.abs.bf16x2 %0, %0, %1;" : "+r"(x) : "r"(y));
    return x;
}

/* The low (0) or high (1) value twice. As an operand of those above, it costs no instruction. */
TCMM_DEVICE uint32_t pair_of_half(uint32_t pair, int half) {
    uint32_t twice;
    if (half)
        asm("{ .reg .b16 l, h; mov.b32 {l, h}, %1; mov.b32 %0, {h, h}; }"
            : "=r"(twice)
            : "r"(pair));
    else
        asm("{ .reg .b16 l, h; mov.b32 {l, h}, %1; mov.b32 %0, {l, l}; }"
            : "=r"(twice)
            : "r"(pair));
    return twice;
}

TCMM_DEVICE uint32_t pair_from_f16(uint32_t pair, int dtype) {
    if (dtype == TCMM_BF16)
        asm("{ .reg .b16 l, h; .reg .f32 x, y; mov.b32 {l, h}, %0;"
            "  cvt.f32.f16 x, l; cvt.f32.f16 y, h; cvt.rn.bf16x2.f32 %0, y, x; }"
            : "+r"(pair));
    return pair;
}

TCMM_DEVICE uint32_t pair_from_e4m3(uint32_t two_bytes, int dtype) {
    uint32_t pair;
    asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"((uint16_t)two_bytes));
    return pair_from_f16(pair, dtype);
}

/* (bits & mask) | others, in one instruction even if two of them are constants. */
TCMM_DEVICE uint32_t mask_and_merge(uint32_t bits, uint32_t mask, uint32_t others) {
    uint32_t merged;
    asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(merged) : "r"(bits), "r"(mask), "r"(others));
    return merged;
}
