#pragma once

#include "device/params.h"
#include "device/ptx/wgmma_registers.cuh"
#include "device/ptx/wgmma_widths.h"

#ifdef TCMM_INPUT_IS_S8
typedef uint32_t sum_t;
#else
typedef float sum_t;
#endif

enum { WGMMA_FIRST_ACC, WGMMA_SECOND_ACC, WGMMA_STEP, WGMMA_OTHER_STEP };

#define WGMMA_SUM "m" /* a constraint that the host's asm takes */
#define WGMMA_ENDS_WIDTH(last) TCMM_HAS_WIDTH(TCMM_INPUT, TCMM_LEAST_N, TCMM_TILE_N, 8 * (last) + 8)
#define WGMMA_EACH_OTHER(F) WGMMA_EACH_FRAGMENT(F, other)
#define WGMMA_READ_STEP(name, last) \
    if (width == 8 * (last) + 8)    \
        sim_read_sums(set, width, sums);

#define wgmma_declare_registers() ((void)0)
#define wgmma_fence() ((void)0) /* the real build fails if one is missing */
#define RELEASE_REGISTERS(count) ((void)0)
#define CLAIM_REGISTERS(count) ((void)0)

TCMM_DEVICE uint32_t opaque(uint32_t value) {
    return value;
}

/* ---- Registers ---- */

// clang-format off
TCMM_DEVICE uint32_t sum_bits(sum_t sum) { return sim_bits_as<uint32_t>(sum); }
TCMM_DEVICE float sum_real(sum_t sum) { return sim_bits_as<float>(sum); }
TCMM_DEVICE sum_t sum_from_bits(uint32_t bits) { return sim_bits_as<sum_t>(bits); }
TCMM_DEVICE sum_t sum_from_real(float real) { return sim_bits_as<sum_t>(real); }
// clang-format on

TCMM_DEVICE float sum_value(sum_t sum) {
    return TCMM_INPUT == TCMM_INPUT_S8 ? (float)(int32_t)sum : sum;
}

TCMM_DEVICE void wgmma_write_acc(int set, const sum_t *sums) {
    sim_write_sums(set, TCMM_TILE_N, sums);
}

TCMM_DEVICE void wgmma_read_acc(int set, sum_t *sums) {
    sim_read_sums(set, TCMM_TILE_N, sums);
}

UNCHECKED void wgmma_promote(int set, int width, float factor) {
    float step[TCMM_TILE_N / 2], sums[TCMM_TILE_N / 2];
    sim_read_sums(WGMMA_STEP, width, step);
    sim_read_sums(set, width, sums);
    for (int i = 0; i < width / 2; i++)
        sums[i] = fmaf(step[i], factor, sums[i]);
    sim_write_sums(set, width, sums);
}

/* ---- The instruction ---- */

TCMM_DEVICE uint32_t wgmma_descriptor(uint32_t address) {
    return (address & 0x3ffff) >> 4 | (8192 >> 4) << 16;
}

UNCHECKED sim_panel sim_panel_of(uint32_t descriptor, bool flag) {
    switch (TCMM_INPUT) {
    case TCMM_INPUT_F16:
    case TCMM_INPUT_F32FAST: return {SIM_F16, descriptor, flag};
    case TCMM_INPUT_BF16:
    case TCMM_INPUT_F32: return {SIM_BF16, descriptor, flag};
    case TCMM_INPUT_TF32: return {SIM_TF32, descriptor, false};
    case TCMM_INPUT_S8: return {SIM_S8, descriptor, false};
    case TCMM_INPUT_FP8:
    case TCMM_INPUT_FP8FAST: return {flag ? SIM_E5M2 : SIM_E4M3, descriptor, false};
    }
    sim_fail("no wgmma instruction is listed for this input");
}

UNCHECKED void wgmma(int set, int width, int flags, uint32_t a, uint32_t b, uint32_t accumulate,
                     CALL_LINE, const uint32_t *a_registers = NULL) {
    if (!WGMMA_ENDS_WIDTH(width / 8 - 1))
        sim_fail("the kernel has no wgmma of width %d", width);
    const sim_wgmma_operands operands = {sim_panel_of(a, flags & 1), sim_panel_of(b, flags & 2),
                                         set, width, accumulate != 0};
    sim_wgmma(line, operands, a_registers);
}

TCMM_DEVICE void wgmma_from_registers(int width, const uint32_t a[4], uint32_t b, CALL_LINE) {
    wgmma(WGMMA_FIRST_ACC, width, 0, 0, b, true, line, a);
}

#define WGMMA_HALVES_INTO(name, set)                                                       \
    TCMM_DEVICE void name(int width, const uint32_t a[4], uint32_t b, uint32_t accumulate, \
                          CALL_LINE) {                                                     \
        wgmma(set, width, 0, 0, b, accumulate, line, a);                                   \
    }
WGMMA_HALVES_INTO(wgmma_first_from_registers, WGMMA_FIRST_ACC)
WGMMA_HALVES_INTO(wgmma_second_from_registers, WGMMA_SECOND_ACC)
WGMMA_HALVES_INTO(wgmma_step_from_registers, WGMMA_STEP)

TCMM_DEVICE void wgmma_commit(CALL_LINE) {
    sim_wgmma_commit(line);
}

TCMM_DEVICE void wgmma_wait_all(CALL_LINE) {
    sim_wgmma_wait(line, 0);
}

TCMM_DEVICE void wgmma_wait_all_but_last(CALL_LINE) {
    sim_wgmma_wait(line, 1);
}
