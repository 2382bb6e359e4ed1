/* The consumers of an upright kernel, for block-scaled FP8 with many tokens.
 *
 * With tokens along an accumulator's columns, each thread reads a scale for every four sums, and
 * shared memory cannot spare that. Here the stages are the same, but wgmma takes them the other way
 * round: an accumulator is 64 tokens by the tile's two boxes of weights, and has two scales of
 * each. The consumers take these slices of tokens in turn.
 *
 * A consumer's chain of wgmmas and additions leaves the Tensor Cores no slack, so each other
 * instruction that it runs costs time. */
#pragma once

#include "engines/wgmma/grouped/multiply_scaled.cuh"
#include "engines/wgmma/grouped/upright/finish.cuh"

enum { OWN_TOKENS = 2 * SLICES };

typedef struct {
    scale_stream boxes[A_BOXES], tokens;
} upright_feed;

/* Constants of a main loop. The boxes have one scale, unless one of them is a gate. */
typedef struct {
    int slices, box_scales;
} upright_loop;

TCMM_DEVICE void fetch_upright_chunk(const tcmm_wgmma_grouped_params *g, upright_loop loop,
                                     int steps_left, upright_feed *feed, int dtype) {
#pragma unroll
    for (int box = 0; box < loop.box_scales; box++)
        fetch_scales(scales_of_acc(g, box), dtype, steps_left, 1, &feed->boxes[box]);
    fetch_scales(&g->b_scales, dtype, steps_left, 2 * loop.slices, &feed->tokens);
}

TCMM_DEVICE void open_upright_feed(const tcmm_wgmma_grouped_params *g, uint32_t warp,
                                   grouped_tile tile, upright_feed *feed, int dtype) {
    const int first = first_token(warp, 0) + (int)(opaque(threadIdx.x) % 32 / 4);
    const int row = row_in_box(g, tile, 0, 0);
    int tokens[OWN_TOKENS];
#pragma unroll
    for (int i = 0; i < OWN_TOKENS; i++)
        tokens[i] = first + first_token(0, i / 2) + i % 2 * 8;
    find_sources(g, tile, OWN_TOKENS, tokens);
#pragma unroll
    for (int box = 0; box < A_BOXES; box++)
        aim_stream(scales_of_acc(g, box), dtype, tile, &row, 1, &feed->boxes[box]);
    aim_stream(&g->b_scales, dtype, tile, tokens, OWN_TOKENS, &feed->tokens);
    fetch_upright_chunk(g, upright_loop{SLICES, A_BOXES}, (int)steps_of(tile), feed, dtype);
}

/* The products of a box's scale and a token's, at this lane's step of the chunk in use. */
typedef float chunk_products[A_BOXES][OWN_TOKENS];

/* The tile has `steps_left`, with this chunk's. */
TCMM_DEVICE void take_upright_chunk(const tcmm_wgmma_grouped_params *g, upright_loop loop,
                                    int steps_left, upright_feed *feed, chunk_products products,
                                    int dtype) {
#pragma unroll
    for (int box = 0; box < loop.box_scales; box++)
#pragma unroll
        for (int i = 0; i < 2 * loop.slices; i++)
            products[box][i] =
                __fmul_rn(fetched_scale(scales_of_acc(g, box), dtype, &feed->boxes[box], 0),
                          fetched_scale(&g->b_scales, dtype, &feed->tokens, i));
    fetch_upright_chunk(g, loop, steps_left - CHUNK_STEPS, feed, dtype);
}

/* For each box, of a thread's two tokens in a slice. */
typedef struct {
    float of[A_BOXES][2];
} slice_scales;

TCMM_DEVICE slice_scales scales_of_slice(const chunk_products products, upright_loop loop,
                                         uint32_t step, int slice) {
    slice_scales scales;
#pragma unroll
    for (int i = 0; i < 2 * A_BOXES; i++)
        scales.of[i / 2][i % 2] = i / 2 < loop.box_scales
                                      ? scale_of_step(products[i / 2][2 * slice + i % 2], step)
                                      : scales.of[0][i % 2];
    return scales;
}

TCMM_DEVICE void add_slice(slice_scales scales, float sums[SLICE_SUMS]) {
    float step[SUMS];
    read_step(WGMMA_STEP, TILE_M, step);
#pragma unroll
    for (int i = 0; i < SLICE_SUMS; i++)
        sums[i] = fmaf(step[i], scales.of[i / BOX_SUMS][half_of(i)], sums[i]);
}

/* The stage is full already, and the next is waited for while the last wgmma runs. The first slice
 * is multiplied even if it has no tokens, since that keeps the warps in step. */
TCMM_DEVICE void multiply_slices(const tcmm_wgmma_params *p, stage_zero zero, ring_position *at,
                                 upright_loop loop, const chunk_products products, uint32_t step,
                                 bool is_last, float sums[SLICES][SLICE_SUMS]) {
    const uint32_t stage = at->stage;
    const uint32_t advance = stage * (p->stage_bytes >> 4);
    const bool borrows = loop.slices > 1 && loop.box_scales == 1; /* see borrows_stage */
    ring_advance(p, at);
#pragma unroll
    for (int slice = 0; slice < loop.slices; slice++) {
        const slice_scales scales = scales_of_slice(products, loop, step, slice);
        wgmma_fence();
        multiply_planes(p, loop_kind{TILE_M, 0}, zero.b + advance + slice * CONSUMERS * ACC_ADVANCE,
                        zero.a + advance);
        wgmma_commit();
        if (slice == loop.slices - 1 && !is_last)
            wait_until_full(zero, *at);
        wgmma_wait_all();
        if (slice == loop.slices - 1 && !(is_last && borrows))
            release_stage(zero, stage);
        add_slice(scales, sums[slice]);
    }
}

/* Whole chunks of f32 scales have a loop with no branches between steps. */
TCMM_DEVICE void multiply_chunks(const tcmm_wgmma_grouped_params *g, stage_zero zero,
                                 ring_position *at, upright_feed *feed, int steps,
                                 upright_loop loop, float sums[SLICES][SLICE_SUMS]) {
    chunk_products products = {};
    if (steps > 0)
        wait_until_full(zero, *at);
#pragma unroll 1
    for (; g->has_f32_scales && steps >= CHUNK_STEPS; steps -= CHUNK_STEPS) {
        take_upright_chunk(g, loop, steps, feed, products, TCMM_F32);
#pragma unroll
        for (int step = 0; step < CHUNK_STEPS; step++)
            multiply_slices(&g->core, zero, at, loop, products, step,
                            step == CHUNK_STEPS - 1 && steps == CHUNK_STEPS, sums);
    }
#pragma unroll 1
    for (uint32_t step = 0; steps > 0; step++, steps--) {
        if (step % CHUNK_STEPS == 0)
            WITH_SCALE_TYPE(g, take_upright_chunk, loop, steps, feed, products);
        multiply_slices(&g->core, zero, at, loop, products, step, steps == 1, sums);
    }
}

TCMM_DEVICE void multiply_upright(const tcmm_wgmma_grouped_params *g, stage_zero zero,
                                  uint32_t warp, ring_position *at, upright_feed *feed,
                                  grouped_tile tile, float sums[SLICES][SLICE_SUMS]) {
    const bool has_all = first_token(warp & ~3U, 1) < tile.cols;
    const int steps = (int)steps_of(tile);
    if (has_all && !g->gate_layout)
        multiply_chunks(g, zero, at, feed, steps, upright_loop{SLICES, 1}, sums);
    else if (has_all)
        multiply_chunks(g, zero, at, feed, steps, upright_loop{SLICES, A_BOXES}, sums);
    else if (!g->gate_layout)
        multiply_chunks(g, zero, at, feed, steps, upright_loop{1, 1}, sums);
    else
        multiply_chunks(g, zero, at, feed, steps, upright_loop{1, A_BOXES}, sums);
}

TCMM_DEVICE void consume_upright(const tcmm_wgmma_grouped_params *g, uint32_t warp) {
    stage_zero zero = stage_zero_of(&g->core, warp);
    /* The shuffles keep the compiler from working these out again in the loop. */
    zero.a = uniform(wgmma_descriptor(ring_start()));
    zero.b = uniform(zero.b + warp / 4 * ACC_ADVANCE);
    ring_position at = {0, 0};
    grouped_tile tile = queue_front(0);
    upright_feed feed;
    WITH_SCALE_TYPE(g, open_upright_feed, warp, tile, &feed);
    for (uint32_t taken = 0; tile.cols > 0; queue_pop(&taken)) {
        float sums[SLICES][SLICE_SUMS] = {};
        multiply_upright(g, zero, warp, &at, &feed, tile, sums);
        /* Read again, as in consume. The next tile's first scales come while this one is stored. */
        const grouped_tile done = queue_front(taken);
        tile = queue_front(taken + 1);
        if (tile.cols > 0)
            WITH_SCALE_TYPE(g, open_upright_feed, warp, tile, &feed);
        finish_upright(g, warp, taken, done, previous_stage(&g->core, at), sums);
    }
}
