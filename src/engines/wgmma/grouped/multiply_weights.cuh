/* The main loop for 4-bit weights. Each warp widens its rows of a record in registers, a batch of
 * fragments at a time, while the Tensor Core multiplies the batch before. */
#pragma once

#include "engines/wgmma/grouped/finish.cuh"
#include "engines/wgmma/grouped/release.cuh"
#include "engines/wgmma/grouped/widen.cuh"

enum { BATCH_FRAGMENTS = 4 /* one 16-byte load, and one panel of b */ };

TCMM_DEVICE void multiply_fragment(int acc, int width, const uint32_t a[4], uint32_t b) {
    if (acc == WGMMA_FIRST_ACC)
        wgmma_first_from_registers(width, a, b, true);
    else
        wgmma_second_from_registers(width, a, b, true);
}

/* How many fragments share a group's scale, as far as the loop knows. */
TCMM_DEVICE int fragments_in_group(int loop) {
    return loop == TCMM_LOOP_OF_INT4_128 || loop == TCMM_LOOP_OF_SYMMETRIC_128 ? 8
           : loop == TCMM_LOOP_OF_MXFP4 || loop == TCMM_LOOP_OF_INT4_32        ? 2
                                                                               : 1;
}

TCMM_DEVICE bool is_e2m1(int loop) {
    return loop == TCMM_LOOP_OF_MXFP4 || loop == TCMM_LOOP_OF_NVFP4;
}

/* `rows` is the index of the thread's two among a group's scales. */
TCMM_DEVICE weight_group load_group(const tcmm_packed_weight *weight, uint32_t record,
                                    uint32_t rows, int fragment, int loop) {
    const int shift = loop == TCMM_LOOP_OF_INT4_32 ? weight->group_shift
                                                   : __ffs(16 * fragments_in_group(loop)) - 1;
    const uint32_t index = (16 * fragment >> shift) * TCMM_RECORD_ROWS + rows;
    const uint32_t scales = record + TCMM_RECORD_CODE_BYTES;
    if (is_e2m1(loop))
        return e2m1_group(shared_load(scales + index, 2), loop == TCMM_LOOP_OF_MXFP4);
    if (loop == TCMM_LOOP_OF_SYMMETRIC_128)
        return symmetric_group(shared_load(scales + 2 * index, 4));
    const uint32_t zeros = scales + (2 * TCMM_RECORD_ROWS * TCMM_RECORD_K >> shift);
    return int4_group(shared_load(scales + 2 * index, 4),
                      weight->has_zeros ? shared_load(zeros + index, 2) : 0x0808);
}

/* A step takes turns: for each panel of b, a batch for each accumulator. */
typedef struct {
    uint32_t fragments[ACCS][BATCH_FRAGMENTS][4];
    weight_group groups[ACCS]; /* one may last for both panels */
    uint4 codes[ACCS];
} widened_batches;

TCMM_DEVICE void widen_batch(const tcmm_wgmma_grouped_params *g, uint32_t warp, uint32_t stage,
                             int turn, int loop, widened_batches *batches) {
    const int acc = turn % ACCS;
    const int panel = turn / ACCS;
    const uint32_t thread = threadIdx.x % 128;
    const uint32_t record =
        stage_start(&g->core, stage) + (warp / 4 * ACCS + acc) * g->record_bytes;
    /* A narrow tile has no wgmma to hide the load behind, but has registers to make it early. */
    const bool loads_early = TILE_N <= 64;
    uint4 *codes = &batches->codes[acc];
    if (panel == 0 || !loads_early)
        *codes = shared_load_128(record + (panel * 128 + thread) * 16);
    const uint32_t words[BATCH_FRAGMENTS] = {codes->x, codes->y, codes->z, codes->w};
    if (panel == 0 && loads_early)
        *codes = shared_load_128(record + (128 + thread) * 16);
    weight_group *group = &batches->groups[acc];
#pragma unroll
    for (int i = 0; i < BATCH_FRAGMENTS; i++) {
        const int fragment = panel * BATCH_FRAGMENTS + i;
        if (fragment % fragments_in_group(loop) == 0)
            *group = load_group(&g->of_acc[0].quantisation.weight, record, thread / 4 * 2, fragment,
                                loop);
#pragma unroll
        for (int slot = 0; slot < 4; slot++)
            batches->fragments[acc][i][slot] = is_e2m1(loop) ? widen_e2m1(words[i], slot, *group)
                                               : loop == TCMM_LOOP_OF_SYMMETRIC_128
                                                   ? widen_symmetric(words[i], slot, *group)
                                                   : widen_int4(words[i], slot, *group);
    }
}

/* No wgmma runs on from one step into the next, or ptxas would serialise them all. Instead the next
 * step's first batch is ready by then. */
TCMM_DEVICE void multiply_weights(const tcmm_wgmma_grouped_params *g, stage_zero zero,
                                  uint32_t warp, ring_position *at, uint32_t steps,
                                  loop_kind kind) {
    enum { TURNS = B_PANELS * ACCS };
    const tcmm_wgmma_params *p = &g->core;
    widened_batches batches;
    if (steps == 0)
        return;
    wait_until_full(zero, *at);
    widen_batch(g, warp, at->stage, 0, kind.flags, &batches);
#pragma unroll 1
    do {
        const uint32_t stage = at->stage;
#pragma unroll
        for (int turn = 0; turn < TURNS; turn++) {
            const uint32_t b =
                zero.b + stage * (p->stage_bytes >> 4) + turn / ACCS * (p->b.panel_bytes >> 4);
            if (turn > 0)
                widen_batch(g, warp, stage, turn, kind.flags, &batches);
            wgmma_fence();
#pragma unroll
            for (int i = 0; i < BATCH_FRAGMENTS; i++)
                multiply_fragment(turn % ACCS, kind.width, batches.fragments[turn % ACCS][i],
                                  b + i * k_advance(false));
            wgmma_commit();
            if (turn > 0)
                wgmma_wait_all_but_last(); /* the batch before is read, before it is overwritten */
        }
        ring_advance(p, at);
        if (--steps > 0) {
            wait_until_full(zero, *at);
            widen_batch(g, warp, at->stage, 0, kind.flags, &batches);
        }
        wgmma_wait_all();
        release_read_stage(zero, stage);
    } while (steps > 0);
}

/* The row scales of device/weight.h. They are loaded before the loop, which hides their latency. */
typedef struct {
    float of[ACCS][2];
} row_factors;

TCMM_DEVICE row_factors load_row_factors(const tcmm_wgmma_grouped_params *g, uint32_t warp,
                                         grouped_tile tile) {
    row_factors factors = {};
    if (OPERANDS == TCMM_OPERANDS_W4)
        warp = uniform(warp); /* or the thread's row is kept from tile to tile */
#pragma unroll
    for (int i = 0; i < 2 * ACCS && OPERANDS == TCMM_OPERANDS_W4; i++) {
        const float *scales =
            tcmm_weight_row_scales(&g->of_acc[i / 2].quantisation.weight, tile.item);
        const int row = first_row_of_acc(g, warp / 4, tile, i / 2) +
                        (int)warp % 4 * TCMM_WGMMA_WARP_ROWS + row_of(2 * (i % 2));
        if (!tile.is_past_groups && row <= last_row(&g->core))
            factors.of[i / 2][i % 2] = scales[row];
    }
    return factors;
}

TCMM_DEVICE float shortfall(int loop) {
    return loop == TCMM_LOOP_OF_SYMMETRIC_128 ? SYMMETRIC_SHORTFALL : 1;
}

TCMM_DEVICE void apply_row_factors(const row_factors *factors, int loop, sum_t sums[ACCS][SUMS]) {
#pragma unroll
    for (int i = 0; i < ACCS * SUMS && OPERANDS == TCMM_OPERANDS_W4; i++) {
        sum_t *sum = &sums[i / SUMS][i % SUMS];
        *sum = sum_from_real(
            __fmul_rn(sum_real(*sum), factors->of[i / SUMS][half_of(i)] * shortfall(loop)));
    }
}
