/* The consumers' main loop: from stages to sums. */
#pragma once

#include "kernels/wgmma/strip.cuh"

/* What the main loop needs of stage 0, worked out once. */
typedef struct {
    uint32_t a, b;    /* descriptors */
    uint32_t strip;   /* of a transposed tf32 a: where this lane's first element lies */
    uint32_t full;    /* this block's barrier */
    uint32_t release; /* the empty barrier that this thread signals; 0 for most threads */
} stage_zero;

enum { BAND_ADVANCE = TCMM_WGMMA_BOX_BYTES >> 4 };

/* One warp of the warpgroup answers for each sharing block. */
TCMM_DEVICE stage_zero stage_zero_of(const tcmm_wgmma_params *p, uint32_t warp) {
    const bool releases = warp % 4 < sharing_blocks(p) && lane_index() == 0;
    const uint32_t rank = first_sharing_rank(p) + (releases ? warp % 4 : 0);
    const int row = first_row_in_tile(warp) + row_of(0);
    const int k = lane_index() % 4;
    const uint32_t strip =
        row / 32 * TRANSPOSED_BOX_BYTES + k * TCMM_PANEL_BYTES + (row % 32 * 4 ^ k << 4);
    const stage_zero zero = {
        opaque(wgmma_descriptor(ring_start()) + warp / 4 % TEAM * BANDS * BAND_ADVANCE),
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

/* In descriptor units. */
TCMM_DEVICE uint32_t k_advance(bool transposed) {
    return (transposed ? 16 * TCMM_PANEL_BYTES : 32) >> 4;
}

/* Quarter `i` of a panel's k. */
TCMM_DEVICE void multiply_quarter(sum_t *sums, uint32_t a, uint32_t b, int i, bool accumulate,
                                  int form) {
    wgmma(sums, a + i * k_advance(IS_16_BIT && form & 1), b + i * k_advance(IS_16_BIT && form & 2),
          accumulate || i > 0, form);
}

/* A stage is released as soon as enough of the next step is queued to keep the Tensor Cores busy
 * meanwhile. Issuing blocks while their queue is full, so later would be most of a step later. */
enum {
    STEP_INSTRUCTIONS = 4 * BANDS,
    BEFORE_RELEASE = TILE_N > 128  ? 1
                     : TILE_N > 64 ? 2
                                   : STEP_INSTRUCTIONS
};

/* Sums stay in the Tensor Core over all of k. Returns with the last step still running. */
TCMM_DEVICE void multiply_chained(const tcmm_wgmma_params *p, stage_zero zero, ring_position *at,
                                  uint32_t steps, sum_t sums[BANDS][SUMS], int form) {
    uint32_t previous = 0;
#pragma unroll 1
    for (uint32_t step = 0; step < steps; step++) {
        const uint32_t a = zero.a + at->stage * (p->stage_bytes >> 4);
        const uint32_t b = zero.b + at->stage * (p->stage_bytes >> 4);
        wait_until_full(zero, *at);
        wgmma_fence();
#pragma unroll
        for (int i = 0; i < STEP_INSTRUCTIONS; i++) {
            multiply_quarter(sums[i % BANDS], a + i % BANDS * BAND_ADVANCE, b, i / BANDS, true,
                             form);
            if (i + 1 == BEFORE_RELEASE || i + 1 == STEP_INSTRUCTIONS)
                wgmma_commit();
            if (i + 1 == BEFORE_RELEASE) {
                wgmma_wait_all_but_last();
                if (step > 0)
                    release_stage(zero, previous);
            }
        }
        previous = at->stage;
        ring_advance(p, at);
    }
}

/* wgmma cannot read a transposed tf32 panel, so each warp reads its rows of a itself. While one
 * warpgroup does that, the other multiplies. */
TCMM_DEVICE void multiply_turned(const tcmm_wgmma_params *p, stage_zero zero, ring_position *at,
                                 uint32_t steps, sum_t *sums) {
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
            wgmma_from_registers(sums, a[i], b + i * k_advance(false));
        wgmma_commit();
        wgmma_wait_all(); /* the registers of a are read, before they are loaded again */
        previous = at->stage;
        ring_advance(p, at);
    }
}

/* The products of planes that matter, smallest first, since the Tensor Core truncates what it has
 * already added up. docs/reproducible.md fixes this order. */
TCMM_DEVICE void multiply_planes(const tcmm_wgmma_params *p, sum_t *partial, uint32_t a, uint32_t b,
                                 int form) {
    const int a_planes[6] = {2, 0, 1, 1, 0, 0};
    const int b_planes[6] = {0, 2, 1, 0, 1, 0};
    const int first = 6 - PLANES * (PLANES + 1) / 2;
    const bool swapped = IS_SPLIT && form; /* the order is that of the caller's a and b */
#pragma unroll
    for (int i = 4 * first; i < 4 * 6; i++)
        multiply_quarter(partial,
                         a + (swapped ? b_planes : a_planes)[i / 4] * (p->a.panel_bytes >> 4),
                         b + (swapped ? a_planes : b_planes)[i / 4] * (p->b.panel_bytes >> 4),
                         i % 4, i > 4 * first, IS_SPLIT ? 0 : form);
}

/* Each step starts from zero in the Tensor Core and is added to the sums in FP32, with rounding.
 * While one warpgroup adds, the other multiplies. */
TCMM_DEVICE void multiply_promoted(const tcmm_wgmma_params *p, stage_zero zero, ring_position *at,
                                   uint32_t steps, sum_t sums[BANDS][SUMS], int form) {
#pragma unroll 1
    for (uint32_t step = 0; step < steps; step++) {
        const uint32_t a = zero.a + at->stage * (p->stage_bytes >> 4);
        const uint32_t b = zero.b + at->stage * (p->stage_bytes >> 4);
        wait_until_full(zero, *at);
#pragma unroll
        for (int band = 0; band < BANDS; band++) {
            sum_t partial[SUMS];
            wgmma_fence();
            multiply_planes(p, partial, a + band * BAND_ADVANCE, b, form);
            wgmma_commit();
            wgmma_wait_all();
            wgmma_pin(partial);
            if (band == BANDS - 1)
                release_stage(zero, at->stage);
#pragma unroll
            for (int i = 0; i < SUMS; i++)
                sums[band][i] += partial[i];
            wgmma_pin(sums[band]);
        }
        ring_advance(p, at);
    }
}

TCMM_DEVICE void multiply_as(const tcmm_wgmma_params *p, stage_zero zero, ring_position *at,
                             uint32_t steps, sum_t sums[BANDS][SUMS], int form) {
    if (PROMOTES)
        multiply_promoted(p, zero, at, steps, sums, form);
    else if (TURNS_A && form)
        multiply_turned(p, zero, at, steps, sums[0]);
    else
        multiply_chained(p, zero, at, steps, sums, form);
}

/* Adds `steps` stages to `sums`. The form is part of the
 * instruction, so each has its own copy of the loop. */
TCMM_DEVICE void multiply_begin(const tcmm_wgmma_params *p, stage_zero zero, ring_position *at,
                                uint32_t steps, sum_t sums[BANDS][SUMS]) {
    __builtin_assume(steps > 0);
    switch (p->form & (IS_16_BIT || IS_FP8 ? 3 : IS_SPLIT || TURNS_A)) {
    case 0: multiply_as(p, zero, at, steps, sums, 0); break;
    case 1: multiply_as(p, zero, at, steps, sums, 1); break;
    case 2: multiply_as(p, zero, at, steps, sums, 2); break;
    default: multiply_as(p, zero, at, steps, sums, 3); break;
    }
}

/* After this the sums may be read. */
TCMM_DEVICE void multiply_end(const tcmm_wgmma_params *p, stage_zero zero, ring_position at,
                              sum_t sums[BANDS][SUMS]) {
    if (PROMOTES)
        return;
    wgmma_wait_all();
#pragma unroll
    for (int band = 0; band < BANDS; band++)
        wgmma_pin(sums[band]);
    release_stage(zero, (at.stage == 0 ? p->stages : at.stage) - 1);
}

static_assert(!TURNS_A || BANDS == 1, "multiply_turned sees one band");
