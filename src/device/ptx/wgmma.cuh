/* The warpgroup matrix instruction, 64 x width x 32 bytes of k, for the kernel's input. */
#pragma once

#include "device/params.h"
#include "device/ptx/wgmma_registers.cuh"
#include "device/ptx/wgmma_widths.h"

#ifdef TCMM_INPUT_IS_S8
typedef uint32_t sum_t;
#define WGMMA_SUM "r"
#define WGMMA_SUM_TYPE ".s32"
#else
typedef float sum_t;
#define WGMMA_SUM "f"
#define WGMMA_SUM_TYPE ".f32"
#endif

/* Whether the kernel has a width whose last fragment is this one. */
#define WGMMA_ENDS_WIDTH(last) TCMM_HAS_WIDTH(TCMM_INPUT, TCMM_LEAST_N, TCMM_TILE_N, 8 * (last) + 8)

/* ---- Registers. `set` and `width` must be constants by the time that a call is inlined ---- */

/* The sets of registers: a consumer's two accumulators, and a scratch one for a single step of k.
 * FP8 has a second of those. Each width has its own, or ptxas serialises the instructions. */
enum { WGMMA_FIRST_ACC, WGMMA_SECOND_ACC, WGMMA_STEP, WGMMA_OTHER_STEP };

#ifdef TCMM_INPUT_IS_FP8
#define WGMMA_EACH_OTHER(F) WGMMA_EACH_FRAGMENT(F, other)
#else
#define WGMMA_EACH_OTHER(F)
#endif

// clang-format off
#define WGMMA_DECLARE(set, fragment) ".reg " WGMMA_SUM_TYPE " " WGMMA_FRAGMENT(set, fragment) ";"

#define WGMMA_WRITE(set, fragment)                                                             \
    if (8 * (fragment) < TCMM_TILE_N)                                                          \
        asm volatile("mov.b32 " WGMMA_NAME(set, fragment, 0) ", %0;"                           \
                     "mov.b32 " WGMMA_NAME(set, fragment, 1) ", %1;"                           \
                     "mov.b32 " WGMMA_NAME(set, fragment, 2) ", %2;"                           \
                     "mov.b32 " WGMMA_NAME(set, fragment, 3) ", %3;"                           \
                     :: WGMMA_SUM(sums[4 * (fragment)]), WGMMA_SUM(sums[4 * (fragment) + 1]),     \
                        WGMMA_SUM(sums[4 * (fragment) + 2]), WGMMA_SUM(sums[4 * (fragment) + 3]));

#define WGMMA_READ(set, fragment)                                                                 \
    if (8 * (fragment) < TCMM_TILE_N)                                                             \
        asm volatile("mov.b32 %0, " WGMMA_NAME(set, fragment, 0) ";"                              \
                     "mov.b32 %1, " WGMMA_NAME(set, fragment, 1) ";"                              \
                     "mov.b32 %2, " WGMMA_NAME(set, fragment, 2) ";"                              \
                     "mov.b32 %3, " WGMMA_NAME(set, fragment, 3) ";"                              \
                     : "=" WGMMA_SUM(sums[4 * (fragment)]), "=" WGMMA_SUM(sums[4 * (fragment) + 1]), \
                       "=" WGMMA_SUM(sums[4 * (fragment) + 2]), "=" WGMMA_SUM(sums[4 * (fragment) + 3]));

#define WGMMA_READ_STEP(set, last)                           \
    if (WGMMA_ENDS_WIDTH(last) && width == 8 * (last) + 8) { \
        WGMMA_READ(set##last, 0) WGMMA_UP_TO_##last(WGMMA_READ, set##last) \
    }

#define WGMMA_ADD(to, from, fragment, i)                                    \
    "fma.rn.f32 " WGMMA_NAME(to, fragment, i) ", " WGMMA_NAME(from, fragment, i) ", %0, " \
                  WGMMA_NAME(to, fragment, i) ";"
#define WGMMA_ADD_FOUR(...) \
    WGMMA_ADD(__VA_ARGS__, 0) WGMMA_ADD(__VA_ARGS__, 1) WGMMA_ADD(__VA_ARGS__, 2) WGMMA_ADD(__VA_ARGS__, 3)
#define WGMMA_PROMOTE(set, last)                           \
    if (WGMMA_ENDS_WIDTH(last) && width == 8 * (last) + 8) \
        asm volatile(WGMMA_ADD_FOUR(set, step##last, 0) WGMMA_UP_TO_##last(WGMMA_ADD_FOUR, set, step##last) \
                     :: "f"(factor));

#define WGMMA_DECLARE_STEP(set, last) \
    if (WGMMA_ENDS_WIDTH(last))       \
        asm volatile(WGMMA_DECLARE(set##last, 0) WGMMA_UP_TO_##last(WGMMA_DECLARE, set##last));
// clang-format on

/* Once, at the start of the kernel. Registers that are not used cost nothing. */
TCMM_DEVICE void wgmma_declare_registers(void) {
    asm volatile(WGMMA_EACH_FRAGMENT(WGMMA_DECLARE, first)
                     WGMMA_EACH_FRAGMENT(WGMMA_DECLARE, second));
    WGMMA_EACH_FRAGMENT(WGMMA_DECLARE_STEP, step)
    WGMMA_EACH_OTHER(WGMMA_DECLARE_STEP)
}

TCMM_DEVICE void wgmma_write_acc(int set, const sum_t *sums) {
    if (set == WGMMA_FIRST_ACC) {
        WGMMA_EACH_FRAGMENT(WGMMA_WRITE, first)
    } else {
        WGMMA_EACH_FRAGMENT(WGMMA_WRITE, second)
    }
}

TCMM_DEVICE void wgmma_read_acc(int set, sum_t *sums) {
    if (set == WGMMA_FIRST_ACC) {
        WGMMA_EACH_FRAGMENT(WGMMA_READ, first)
    } else {
        WGMMA_EACH_FRAGMENT(WGMMA_READ, second)
    }
}

/* Adds the step's sums, times `factor`, to an accumulator, with one rounding. */
TCMM_DEVICE void wgmma_promote(int set, int width, float factor) {
    if (set == WGMMA_FIRST_ACC) {
        WGMMA_EACH_FRAGMENT(WGMMA_PROMOTE, first)
    } else {
        WGMMA_EACH_FRAGMENT(WGMMA_PROMOTE, second)
    }
}

/* ---- The instruction ---- */

/* The low half of the descriptor of a panel at shared `address`. Adding bytes / 16 moves it.
 * An MN-major panel continues 8192 bytes on after each 64 of its rows. */
TCMM_DEVICE uint32_t wgmma_descriptor(uint32_t address) {
    return (address & 0x3ffff) >> 4 | (8192 >> 4) << 16;
}

/* A descriptor's high half is fixed: 128-byte swizzle, 1024 bytes for each 8 rows. */
// clang-format off
#define WGMMA(list, last, types, tail)                                                \
    asm volatile("{ .reg .pred p; .reg .b64 a, b; setp.ne.b32 p, %2, 0;"              \
                 "  mov.b64 a, {%0, 0x40000040}; mov.b64 b, {%1, 0x40000040};"        \
                 "  wgmma.mma_async.sync.aligned.m64n%3" types " " list ", a, b, p" tail "; }" \
                 :: "r"(a), "r"(b), "r"(accumulate), "n"(8 * (last) + 8))

#if defined(TCMM_INPUT_IS_F16) || defined(TCMM_INPUT_IS_F32FAST)
#define WGMMA_16_BIT "k16.f32.f16.f16"
#elif defined(TCMM_INPUT_IS_BF16) || defined(TCMM_INPUT_IS_F32)
#define WGMMA_16_BIT "k16.f32.bf16.bf16"
#endif

#ifdef WGMMA_16_BIT
#define WGMMA_WITH_FLAGS(list, last)                                       \
    switch (flags) {                                                   \
    case 0: WGMMA(list, last, WGMMA_16_BIT, ", 1, 1, 0, 0"); break;   \
    case 1: WGMMA(list, last, WGMMA_16_BIT, ", 1, 1, 1, 0"); break;   \
    case 2: WGMMA(list, last, WGMMA_16_BIT, ", 1, 1, 0, 1"); break;   \
    default: WGMMA(list, last, WGMMA_16_BIT, ", 1, 1, 1, 1"); break;  \
    }
#elif defined(TCMM_INPUT_IS_TF32)
#define WGMMA_WITH_FLAGS(list, last) WGMMA(list, last, "k8.f32.tf32.tf32", ", 1, 1");
#elif defined(TCMM_INPUT_IS_S8)
#define WGMMA_WITH_FLAGS(list, last) WGMMA(list, last, "k32.s32.s8.s8", "");
#elif defined(TCMM_INPUT_IS_FP8) || defined(TCMM_INPUT_IS_FP8FAST)
#define WGMMA_WITH_FLAGS(list, last)                                         \
    switch (flags) {                                                     \
    case 0: WGMMA(list, last, "k32.f32.e4m3.e4m3", ", 1, 1"); break;    \
    case 1: WGMMA(list, last, "k32.f32.e5m2.e4m3", ", 1, 1"); break;    \
    case 2: WGMMA(list, last, "k32.f32.e4m3.e5m2", ", 1, 1"); break;    \
    default: WGMMA(list, last, "k32.f32.e5m2.e5m2", ", 1, 1"); break;   \
    }
#else
#error "no wgmma instruction is listed for this input"
#endif

#define WGMMA_OF_WIDTH(set, last)                            \
    if (WGMMA_ENDS_WIDTH(last) && width == 8 * (last) + 8) { \
        WGMMA_WITH_FLAGS(WGMMA_LIST(set, last), last)             \
    }

#define WGMMA_OF_STEP(set, last) WGMMA_OF_WIDTH(set##last, last)

#define WGMMA_FROM_REGISTERS(set, last)                                                       \
    if (TCMM_INPUT == TCMM_INPUT_TF32 && WGMMA_ENDS_WIDTH(last) && width == 8 * (last) + 8)   \
        asm volatile("{ .reg .b64 b; mov.b64 b, {%4, 0x40000040};"                            \
                     "  wgmma.mma_async.sync.aligned.m64n%5k8.f32.tf32.tf32 "                 \
                     WGMMA_LIST(set, last) ", {%0, %1, %2, %3}, b, 1, 1, 1; }"                \
                     :: "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b), "n"(8 * (last) + 8));

#ifdef WGMMA_16_BIT
#define WGMMA_HALVES_OF_WIDTH(set, last)                                                      \
    if (WGMMA_ENDS_WIDTH(last) && width == 8 * (last) + 8)                                    \
        asm volatile("{ .reg .pred p; .reg .b64 b; setp.ne.b32 p, %6, 0;"                     \
                     "  mov.b64 b, {%4, 0x40000040};"                                         \
                     "  wgmma.mma_async.sync.aligned.m64n%5" WGMMA_16_BIT " "                 \
                     WGMMA_LIST(set, last) ", {%0, %1, %2, %3}, b, p, 1, 1, 0; }"             \
                     :: "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b), "n"(8 * (last) + 8), \
                        "r"(accumulate));
#else
#define WGMMA_HALVES_OF_WIDTH(set, last) (void)width, (void)a, (void)b, (void)accumulate;
#endif

#define WGMMA_HALVES_OF_STEP(set, last) WGMMA_HALVES_OF_WIDTH(set##last, last)
// clang-format on

#define WGMMA_INTO(name, each, set)                                                            \
    TCMM_DEVICE void name(int width, int flags, uint32_t a, uint32_t b, uint32_t accumulate) { \
        (void)flags;                                                                           \
        WGMMA_EACH_FRAGMENT(each, set)                                                         \
    }
WGMMA_INTO(wgmma_into_first, WGMMA_OF_WIDTH, first)
WGMMA_INTO(wgmma_into_second, WGMMA_OF_WIDTH, second)
WGMMA_INTO(wgmma_into_step, WGMMA_OF_STEP, step)

TCMM_DEVICE void wgmma_into_other(int width, int flags, uint32_t a, uint32_t b,
                                  uint32_t accumulate) {
    (void)width, (void)flags, (void)a, (void)b, (void)accumulate;
    WGMMA_EACH_OTHER(WGMMA_OF_STEP)
}

/* set = a x b^T, plus set if `accumulate`. Bits 0 and 1 of the constant `flags` speak of a and b:
 * for 16-bit inputs, that the panel is MN-major; for FP8, that the type is e5m2. */
TCMM_DEVICE void wgmma(int set, int width, int flags, uint32_t a, uint32_t b, uint32_t accumulate) {
    if (set == WGMMA_FIRST_ACC)
        wgmma_into_first(width, flags, a, b, accumulate);
    else if (set == WGMMA_SECOND_ACC)
        wgmma_into_second(width, flags, a, b, accumulate);
    else if (set == WGMMA_STEP)
        wgmma_into_step(width, flags, a, b, accumulate);
    else
        wgmma_into_other(width, flags, a, b, accumulate);
}

/* Adds a x b^T to the first accumulator, for tf32 with a in registers: rows lane / 4 and + 8, at
 * k = lane % 4 and then + 4. */
TCMM_DEVICE void wgmma_from_registers(int width, const uint32_t a[4], uint32_t b) {
    WGMMA_EACH_FRAGMENT(WGMMA_FROM_REGISTERS, first);
}

/* As wgmma, for 16-bit inputs with a in registers: rows lane / 4 and + 8, at the pair of k from
 * 2 * (lane % 4), and then at that + 8. */
#define WGMMA_HALVES_INTO(name, each, set)                                                   \
    TCMM_DEVICE void name(int width, const uint32_t a[4], uint32_t b, uint32_t accumulate) { \
        WGMMA_EACH_FRAGMENT(each, set)                                                       \
    }
WGMMA_HALVES_INTO(wgmma_first_from_registers, WGMMA_HALVES_OF_WIDTH, first)
WGMMA_HALVES_INTO(wgmma_second_from_registers, WGMMA_HALVES_OF_WIDTH, second)
WGMMA_HALVES_INTO(wgmma_step_from_registers, WGMMA_HALVES_OF_STEP, step)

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

/* sum_value is the number that a wgmma left in a register; sum_bits and sum_real only look at its
 * bits. With plain casts the compiler would keep sums in the other type, and copy them at every
 * wgmma. */
#ifdef TCMM_INPUT_IS_S8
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
