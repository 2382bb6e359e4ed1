/* The consumers' main loop: from stages to sums. */
#pragma once

#include "engines/wgmma/strip.cuh"

/* What the main loop needs of stage 0, worked out once. */
typedef struct {
    uint32_t a, b;    /* descriptors */
    uint32_t strip;   /* of an MN-major tf32 a: where this lane's first element lies */
    uint32_t full;    /* this block's barrier */
    uint32_t release; /* the empty barrier that this thread signals; 0 for most threads */
} stage_zero;

enum { ACC_ADVANCE = TCMM_WGMMA_BOX_BYTES >> 4 };

/* One warp of the warpgroup answers for each sharing block. */
TCMM_DEVICE stage_zero stage_zero_of(const tcmm_wgmma_params *p, uint32_t warp) {
    const bool releases = warp % 4 < sharing_blocks(p) && lane_index() == 0;
    const uint32_t rank = first_sharing_rank(p) + (releases ? warp % 4 : 0);
    const int row = first_row_in_tile(warp) + row_of(0);
    const int k = lane_index() % 4;
    const uint32_t strip =
        row / 32 * MN_MAJOR_BOX_BYTES + k * TCMM_PANEL_BYTES + (row % 32 * 4 ^ k << 4);
    const stage_zero zero = {
        opaque(wgmma_descriptor(ring_start()) + warp / 4 % TEAM * ACCS * ACC_ADVANCE),
        opaque(wgmma_descriptor(ring_start() + p->b.offset)), strip, opaque(full_barrier(0)),
        opaque(releases ? cluster_address(empty_barrier(0), rank) : 0)};
    return zero;
}

/* Orders the stage's loads before this warp's reads. */
TCMM_DEVICE void wait_until_full(stage_zero zero, ring_position at) {
    mbarrier_wait(zero.full + at.stage * BARRIER_PAIR_BYTES, at.parity);
}

/* A warpgroup's wgmmas complete as a whole, so one thread's arrival orders all of their reads of
 * the stage before the next load into it. */
TCMM_DEVICE void release_stage(stage_zero zero, uint32_t stage) {
    if (zero.release)
        cluster_mbarrier_arrive(zero.release + stage * BARRIER_PAIR_BYTES);
}

/* Width and flags are part of the instruction, so each pair of them has its own copy of the loop.
 */
typedef struct {
    int width, flags;
} loop_kind;

/* In descriptor units. */
TCMM_DEVICE uint32_t k_advance(bool mn_major) {
    return (mn_major ? 16 * TCMM_PANEL_BYTES : 32) >> 4;
}

/* Quarter `i` of a panel's k. */
TCMM_DEVICE void multiply_quarter(loop_kind kind, int set, uint32_t a, uint32_t b, int i,
                                  bool accumulate) {
    const int flags = HAS_PLANES ? 0 : kind.flags;
    wgmma(set, kind.width, flags, a + i * k_advance(IS_16_BIT && flags & 1),
          b + i * k_advance(IS_16_BIT && flags & 2), accumulate || i > 0);
}

/* A stage is released as soon as enough of the next step is queued to keep the Tensor Cores busy
 * meanwhile. Issuing blocks while their queue is full, so later would be most of a step later. */
TCMM_DEVICE int instructions_before_release(int width) {
    return width > 128 ? 1 : width > 64 ? 2 : 4 * ACCS;
}

/* Starts a step, and releases the `previous` stage unless this is the first. */
TCMM_DEVICE void multiply_chained_step(const tcmm_wgmma_params *p, stage_zero zero,
                                       ring_position *at, loop_kind kind, bool is_first,
                                       uint32_t *previous) {
    const int before_release = instructions_before_release(kind.width);
    const uint32_t a = zero.a + at->stage * (p->stage_bytes >> 4);
    const uint32_t b = zero.b + at->stage * (p->stage_bytes >> 4);
    wait_until_full(zero, *at);
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < 4 * ACCS; i++) {
        multiply_quarter(kind, i % ACCS, a + i % ACCS * ACC_ADVANCE, b, i / ACCS, true);
        if (i + 1 == before_release || i + 1 == 4 * ACCS)
            wgmma_commit();
        if (i + 1 == before_release) {
            wgmma_wait_all_but_last();
            if (!is_first)
                release_stage(zero, *previous);
        }
    }
    *previous = at->stage;
    ring_advance(p, at);
}

/* Sums stay in the Tensor Core over all of k. Returns with the last step still running. */
TCMM_DEVICE void multiply_chained(const tcmm_wgmma_params *p, stage_zero zero, ring_position *at,
                                  uint32_t steps, loop_kind kind) {
    uint32_t previous = 0;
#pragma unroll 1
    for (uint32_t step = 0; step < steps; step++)
        multiply_chained_step(p, zero, at, kind, step == 0, &previous);
}

/* wgmma cannot read an MN-major tf32 panel, so each warp reads its rows of a itself. While one
 * warpgroup does that, the other multiplies. */
TCMM_DEVICE void multiply_turned(const tcmm_wgmma_params *p, stage_zero zero, ring_position *at,
                                 uint32_t steps, int width) {
    uint32_t previous = 0;
#pragma unroll 1
    for (uint32_t step = 0; step < steps; step++) {
        const uint32_t b = zero.b + at->stage * (p->stage_bytes >> 4);
        uint32_t a[4][4];
        if (step > 0)
            release_stage(zero, previous);
        wait_until_full(zero, *at);
#pragma unroll
        for (int i = 0; i < 16; i++) {
            /* Under the swizzle, 8 rows on and 4 of k on each flip one bit. */
            const uint32_t offset = zero.strip ^ i % 2 * 32 ^ i / 2 % 2 * 64;
            a[i / 4][i % 4] =
                shared_load(stage_start(p, at->stage) + offset + i / 2 * 4 * TCMM_PANEL_BYTES, 4);
        }
        wgmma_fence();
#pragma unroll
        for (int i = 0; i < 4; i++)
            wgmma_from_registers(width, a[i], b + i * k_advance(false));
        wgmma_commit();
        wgmma_wait_all(); /* the registers of a are read, before they are loaded again */
        previous = at->stage;
        ring_advance(p, at);
    }
}

/* The products of planes that matter, smallest first, since the Tensor Core truncates what it has
 * already added up. docs/reproducible.md fixes this order. */
TCMM_DEVICE void multiply_planes(const tcmm_wgmma_params *p, loop_kind kind, uint32_t a,
                                 uint32_t b) {
    const int a_planes[6] = {2, 0, 1, 1, 0, 0};
    const int b_planes[6] = {0, 2, 1, 0, 1, 0};
    const int first = 6 - PLANES * (PLANES + 1) / 2;
    const bool swapped = HAS_PLANES && kind.flags; /* the order is that of the caller's a and b */
#pragma unroll
    for (int i = 4 * first; i < 4 * 6; i++)
        multiply_quarter(kind, WGMMA_STEP,
                         a + (swapped ? b_planes : a_planes)[i / 4] * (p->a.panel_bytes >> 4),
                         b + (swapped ? a_planes : b_planes)[i / 4] * (p->b.panel_bytes >> 4),
                         i % 4, i > 4 * first);
}

/* Takes back the factor that the planes of f32 carry, one from a and one from b. */
TCMM_DEVICE float promotion_factor(const tcmm_wgmma_params *p) {
    const float lift = 1 << TCMM_F32_LIFT_EXPONENT;
    return INPUT == TCMM_INPUT_F32 && !p->floats.reproducible ? 1 / (lift * lift) : 1;
}

/* Each step starts from zero in the Tensor Core and is added to the sums in FP32, with rounding.
 * While one warpgroup adds, the other multiplies. */
TCMM_DEVICE void multiply_promoted(const tcmm_wgmma_params *p, stage_zero zero, ring_position *at,
                                   uint32_t steps, loop_kind kind) {
#pragma unroll 1
    for (uint32_t step = 0; step < steps; step++) {
        const uint32_t a = zero.a + at->stage * (p->stage_bytes >> 4);
        const uint32_t b = zero.b + at->stage * (p->stage_bytes >> 4);
        wait_until_full(zero, *at);
#pragma unroll
        for (int acc = 0; acc < ACCS; acc++) {
            wgmma_fence();
            multiply_planes(p, kind, a + acc * ACC_ADVANCE, b);
            wgmma_commit();
            wgmma_wait_all();
            if (acc == ACCS - 1)
                release_stage(zero, at->stage);
            wgmma_promote(acc, kind.width, promotion_factor(p));
        }
        ring_advance(p, at);
    }
}

TCMM_DEVICE void multiply_as(const tcmm_wgmma_params *p, stage_zero zero, ring_position *at,
                             uint32_t steps, loop_kind kind) {
    if (PROMOTES)
        multiply_promoted(p, zero, at, steps, kind);
    else if (TURNS_A && kind.flags)
        multiply_turned(p, zero, at, steps, kind.width);
    else
        multiply_chained(p, zero, at, steps, kind);
}

enum { LOOPS_PER_WIDTH = IS_16_BIT || IS_FP8 ? 4 : HAS_PLANES || TURNS_A ? 2 : 1 };

#define MULTIPLY_CASE(flags, last)                                                      \
    case 4 * (last) + (flags):                                                          \
        if (!WGMMA_ENDS_WIDTH(last) || (flags) >= LOOPS_PER_WIDTH ||                    \
            (8 * (last) + 8) % TCMM_LOOP_GRAIN(TCMM_INPUT, flags, 8 * (last) + 8) != 0) \
            __builtin_unreachable();                                                    \
        else                                                                            \
            multiply_as(p, zero, at, steps, loop_kind{8 * (last) + 8, flags});          \
        break;

TCMM_DEVICE int instruction_width(const tcmm_wgmma_params *p, int cols) {
    return LEAST_N == TILE_N
               ? TILE_N
               : tcmm_wgmma_instruction_width(TCMM_INPUT, p->loop_flags, LEAST_N, cols);
}

/* Starts adding `steps` stages to the first `width` columns of `sums`. */
TCMM_DEVICE void multiply_begin(const tcmm_wgmma_params *p, stage_zero zero, ring_position *at,
                                uint32_t steps, int width, const sum_t sums[ACCS][SUMS]) {
#pragma unroll
    for (int acc = 0; acc < ACCS; acc++)
        wgmma_write_acc(acc, sums[acc]);
    __builtin_assume(steps > 0);
    switch (width / 2 - 4 + (p->loop_flags & (LOOPS_PER_WIDTH - 1))) {
        WGMMA_EACH_FRAGMENT(MULTIPLY_CASE, 0)
        WGMMA_EACH_FRAGMENT(MULTIPLY_CASE, 1)
        WGMMA_EACH_FRAGMENT(MULTIPLY_CASE, 2)
        WGMMA_EACH_FRAGMENT(MULTIPLY_CASE, 3)
    default: __builtin_unreachable();
    }
}

/* Waits for the last step, and gives the sums. */
TCMM_DEVICE void multiply_end(const tcmm_wgmma_params *p, stage_zero zero, ring_position at,
                              sum_t sums[ACCS][SUMS]) {
    if (!PROMOTES) {
        wgmma_wait_all();
        release_stage(zero, previous_stage(p, at));
    }
#pragma unroll
    for (int acc = 0; acc < ACCS; acc++)
        wgmma_read_acc(acc, sums[acc]);
}

static_assert(!TURNS_A || ACCS == 1, "multiply_turned sees one acc");
