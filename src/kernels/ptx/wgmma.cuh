/* The warpgroup matrix instruction, 64 x TCMM_TILE_N x 32 bytes, for this row's input type. */
#pragma once

#include "kernels/params.h"
#include "kernels/ptx/wgmma_registers.cuh"
#include "kernels/variants.h"

#if TCMM_INPUT == TCMM_INPUT_S8
typedef uint32_t sum_t;
#define WGMMA_SUM "+r"
#else
typedef float sum_t;
#define WGMMA_SUM "+f"
#endif

#define WGMMA_JOIN_(left, right) left##right
#define WGMMA_JOIN(left, right) WGMMA_JOIN_(left, right)
#define WGMMA_QUOTE_(text) #text
#define WGMMA_QUOTE(text) WGMMA_QUOTE_(text)

/* The descriptors and the predicate are passed as outputs only so that they come first in the
 * numbering. A descriptor's high half is fixed: 128-byte swizzle, 1024 bytes for each 8 rows. */
// clang-format off
#define WGMMA(types, tail)                                                                    \
    asm volatile("{ .reg .pred p; .reg .b64 a, b; setp.ne.b32 p, %2, 0;"                      \
                 "  mov.b64 a, {%0, 0x40000040}; mov.b64 b, {%1, 0x40000040};"                \
                 "  wgmma.mma_async.sync.aligned.m64n" WGMMA_QUOTE(TCMM_TILE_N) types         \
                 "  {" WGMMA_JOIN(WGMMA_TEXT_, TCMM_TILE_N) "}, a, b, p" tail "; }"           \
                 : "+r"(a), "+r"(b), "+r"(accumulate), WGMMA_JOIN(WGMMA_SUMS_, TCMM_TILE_N)(d))
// clang-format on

/* The low half of the descriptor of a panel at shared `address`. Adding bytes / 16 moves it.
 * A transposed panel continues 8192 bytes on after each 64 of its rows. */
TCMM_DEVICE uint32_t wgmma_descriptor(uint32_t address) {
    return (address & 0x3ffff) >> 4 | (8192 >> 4) << 16;
}

#if TCMM_INPUT == TCMM_INPUT_F16 || TCMM_INPUT == TCMM_INPUT_F32FAST
#define WGMMA_16_BIT "k16.f32.f16.f16"
#elif TCMM_INPUT == TCMM_INPUT_BF16 || TCMM_INPUT == TCMM_INPUT_F32
#define WGMMA_16_BIT "k16.f32.bf16.bf16"
#endif

/* d = a x b^T, plus d if `accumulate`. Bits 0 and 1 of the constant `form` speak of a and b: for
 * 16-bit inputs, that the panel is transposed; for FP8, that the type is e5m2. */
TCMM_DEVICE void wgmma(sum_t *d, uint32_t a, uint32_t b, uint32_t accumulate, int form) {
    (void)form;
#if defined(WGMMA_16_BIT)
    switch (form) {
    case 0: WGMMA(WGMMA_16_BIT, ", 1, 1, 0, 0"); break;
    case 1: WGMMA(WGMMA_16_BIT, ", 1, 1, 1, 0"); break;
    case 2: WGMMA(WGMMA_16_BIT, ", 1, 1, 0, 1"); break;
    default: WGMMA(WGMMA_16_BIT, ", 1, 1, 1, 1"); break;
    }
#elif TCMM_INPUT == TCMM_INPUT_TF32
    WGMMA("k8.f32.tf32.tf32", ", 1, 1");
#elif TCMM_INPUT == TCMM_INPUT_S8
    WGMMA("k32.s32.s8.s8", "");
#else
    switch (form) {
    case 0: WGMMA("k32.f32.e4m3.e4m3", ", 1, 1"); break;
    case 1: WGMMA("k32.f32.e5m2.e4m3", ", 1, 1"); break;
    case 2: WGMMA("k32.f32.e4m3.e5m2", ", 1, 1"); break;
    default: WGMMA("k32.f32.e5m2.e5m2", ", 1, 1"); break;
    }
#endif
}

/* d += a x b^T for tf32, with a in registers: rows lane / 4 and + 8, at k = lane % 4 and then + 4.
 * They travel in pairs so that three operands come first, as above. */
TCMM_DEVICE void wgmma_from_registers(sum_t *d, const uint32_t a[4], uint32_t b) {
#if TCMM_INPUT == TCMM_INPUT_TF32
    uint64_t pairs[2];
    asm("mov.b64 %0, {%2, %3}; mov.b64 %1, {%4, %5};"
        : "=l"(pairs[0]), "=l"(pairs[1])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));
    // clang-format off
    asm volatile("{ .reg .b32 a<4>; .reg .b64 b;"
                 "  mov.b64 {a0, a1}, %0; mov.b64 {a2, a3}, %1; mov.b64 b, {%2, 0x40000040};"
                 "  wgmma.mma_async.sync.aligned.m64n" WGMMA_QUOTE(TCMM_TILE_N) "k8.f32.tf32.tf32"
                 "  {" WGMMA_JOIN(WGMMA_TEXT_, TCMM_TILE_N) "}, {a0, a1, a2, a3}, b, 1, 1, 1; }"
                 : "+l"(pairs[0]), "+l"(pairs[1]), "+r"(b), WGMMA_JOIN(WGMMA_SUMS_, TCMM_TILE_N)(d));
    // clang-format on
#else
    (void)d, (void)a, (void)b;
#endif
}

/* Orders ordinary accesses to accumulator registers before the wgmmas that follow. */
TCMM_DEVICE void wgmma_fence(void) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

TCMM_DEVICE void wgmma_commit(void) {
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

TCMM_DEVICE void wgmma_wait_all(void) {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

TCMM_DEVICE void wgmma_wait_all_but_last(void) {
    asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
}

/* Keeps the compiler from moving uses of these registers across a wait or a fence. */
TCMM_DEVICE void wgmma_pin(sum_t *d) {
    asm volatile("" : WGMMA_JOIN(WGMMA_SUMS_, TCMM_TILE_N)(d)::"memory");
}

/* sum_value is the number that a wgmma left in a register; sum_bits and sum_real only look at its
 * bits. With plain casts the compiler would keep sums in the other type, and copy them at every
 * wgmma. */
#if TCMM_INPUT == TCMM_INPUT_S8
TCMM_DEVICE uint32_t sum_bits(sum_t sum) {
    return sum;
}
TCMM_DEVICE sum_t sum_from_bits(uint32_t bits) {
    return bits;
}
TCMM_DEVICE float sum_value(sum_t sum) {
    return __int2float_rn((int32_t)sum);
}
TCMM_DEVICE float sum_real(sum_t sum) {
    float real;
    asm("mov.b32 %0, %1;" : "=f"(real) : "r"(sum));
    return real;
}
TCMM_DEVICE sum_t sum_from_real(float real) {
    sum_t sum;
    asm("mov.b32 %0, %1;" : "=r"(sum) : "f"(real));
    return sum;
}
#else
TCMM_DEVICE uint32_t sum_bits(sum_t sum) {
    uint32_t bits;
    asm("mov.b32 %0, %1;" : "=r"(bits) : "f"(sum));
    return bits;
}
TCMM_DEVICE sum_t sum_from_bits(uint32_t bits) {
    sum_t sum;
    asm("mov.b32 %0, %1;" : "=f"(sum) : "r"(bits));
    return sum;
}
TCMM_DEVICE float sum_value(sum_t sum) {
    return sum;
}
TCMM_DEVICE float sum_real(sum_t sum) {
    return sum;
}
TCMM_DEVICE sum_t sum_from_real(float real) {
    return real;
}
#endif

/* A whole warpgroup hands registers back, or waits for more. `count` is a constant. */
#define RELEASE_REGISTERS(count) asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(+(count)))
#define CLAIM_REGISTERS(count) asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(+(count)))

/* A copy that the compiler cannot see through: it neither works the value out again nor turns a
 * comparison with it into an array index. */
TCMM_DEVICE uint32_t opaque(uint32_t value) {
    uint32_t copy;
    asm volatile("mov.b32 %0, %1;" : "=r"(copy) : "r"(value));
    return copy;
}
