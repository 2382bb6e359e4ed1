/* The main loop. A step is cut into turns, each of which multiplies one strip by 8 of k while the
 * next turn's operands come from shared memory, and a share of a later stage from global memory. */
#pragma once

#include "device/ptx/dmma.cuh"
#include "engines/dmma/feed.cuh"
#include "engines/dmma/heads.cuh"

enum {
    TURNS = 2 * STRIPS,
    ARRIVAL_TURN = 1,
    /* The second half of b comes with this turn's a. Any later, and the compiler leaves its loads
     * until they are needed. */
    SECOND_B_TURN = (STRIPS + 1) / 2
};

static_assert(!TCMM_DMMA_SPLITS_BARRIER(THREADS) || ARRIVAL_TURN < TURNS - 1, "see ring.cuh");

/* Two quads of k, in the order of dmma(). */
typedef double a_fragment[4];
typedef double b_fragments[FRAGMENTS][2];

/* A lane's doubles in its warp's first box of an operand, by half of the rows and by quad. */
typedef uint32_t lane_offsets[2][TCMM_DMMA_QUADS];

/* A load adds an offset, the stage and a constant, which it can do by itself. */
typedef struct {
    lane_offsets a, b;
    uint32_t stage;
    /* For the high word of b. A lane always has the same place in a complex element's block. */
    uint32_t b_sign;
} ring_reader;

TCMM_DEVICE void find_offsets(operand_part part, uint32_t box, lane_offsets offsets) {
    const uint32_t first = box + tcmm_dmma_offset(part.layout->k_log2, part.operand->doubles_rows,
                                                  lane_row(), lane_in_row());
#pragma unroll
    for (int i = 0; i < 2 * TCMM_DMMA_QUADS; i++)
        offsets[i % 2][i / 2] = first ^ part.layout->load_offsets[i % 2][i / 2];
}

TCMM_DEVICE ring_reader reader_of(operand_part a, operand_part b, bool is_complex) {
    ring_reader reader = {};
    find_offsets(a, warp_row() * TCMM_PANEL_BYTES, reader.a);
    find_offsets(b, A_BYTES + warp_col() * TCMM_PANEL_BYTES, reader.b);
    reader.b_sign = is_complex ? opaque(sign_flip(b.operand, lane_row(), lane_in_row()) >> 32) : 0;
    return reader;
}

/* `rows` counts the warp's rows of the operand by eights. */
TCMM_DEVICE double load_double(const lane_offsets offsets, uint32_t stage, int rows, int quad) {
    return *(const double *)(shared + stage + offsets[rows % 2][quad] + rows / 2 * BOX_BYTES);
}

/* A minus sign would take the FP64 pipe, which the Tensor Cores share. */
TCMM_DEVICE double with_sign(double value, uint32_t sign) {
    return __hiloint2double(__double2hiint(value) ^ sign, __double2loint(value));
}

TCMM_DEVICE void load_turn(const ring_reader *reader, int turn, a_fragment a[2], b_fragments b[2]) {
#pragma unroll
    for (int i = 0; i < 4; i++)
        a[turn % 2][i] = load_double(reader->a, reader->stage, turn % STRIPS * 2 + i % 2,
                                     turn / STRIPS * 2 + i / 2);
    if (turn != 0 && turn != SECOND_B_TURN)
        return;
    const int half = turn != 0;
#pragma unroll
    for (int i = 0; i < 2 * FRAGMENTS; i++)
        b[half][i / 2][i % 2] = with_sign(
            load_double(reader->b, reader->stage, i / 2, half * 2 + i % 2), reader->b_sign);
}

TCMM_DEVICE void multiply_strip(strip_sums sums, const a_fragment a, const b_fragments b) {
    if (has_dmma_16x8x8()) {
#pragma unroll
        for (int i = 0; i < FRAGMENTS; i++)
            dmma(sums[i], a, b[i]);
        return;
    }
#pragma unroll
    for (int part = 0; part < 4; part++)
#pragma unroll
        for (int i = 0; i < FRAGMENTS; i++)
            dmma_8x8x4(&sums[i][part % 2 * 2], a[part], b[i][part / 2]);
}

TCMM_DEVICE void multiply_step(ring_feed *feed, ring_reader *reader, ring_barrier *barrier,
                               a_fragment a[2], b_fragments b[2], strip_sums sums[STRIPS],
                               int width) {
#pragma unroll
    for (int turn = 0; turn < TURNS; turn++) {
        if (turn == ARRIVAL_TURN)
            arrive_for_next_stage(barrier);
        if (turn == TURNS - 1) { /* its operands are in registers, so it hides the change */
            wait_for_next_stage(barrier);
            reader->stage = next_stage(reader->stage);
        }
        load_turn(reader, (turn + 1) % TURNS, a, b);
        if (turn < TURNS - 1)
            feed_share(feed, width, turn, TURNS - 1);
        multiply_strip(sums[turn % STRIPS], a[turn % 2], b[turn / STRIPS]);
    }
}

/* The last two arguments are constants. */
TCMM_DEVICE void sum_range(const blas_unit *unit, operand_part a_part, operand_part b_part,
                           int run_steps, ring_barrier *barrier, strip_sums sums[STRIPS], int width,
                           bool is_complex) {
    ring_feed feed = feed_of(a_part, b_part, unit, width);
#pragma unroll 1
    while (feed.step < steps_ahead())
        feed_share(&feed, width, 0, 1);
    ring_reader reader = reader_of(a_part, b_part, is_complex);
    const int feed_end = steps_between(unit->k, unit->k_end) + steps_ahead();
    wait_for_whole_block();

#pragma unroll 1
    for (;;) {
        const int run_end = feed.step + min(run_steps, feed_end - feed.step);
        a_fragment a[2];
        b_fragments b[2];
        load_turn(&reader, 0, a, b);
#pragma unroll 1
        do
            multiply_step(&feed, &reader, barrier, a, b, sums, width);
        while (feed.step < run_end);
        if (feed.step > steps_ahead() + run_steps)
            add_heads(sums, 1);
        if (feed.step >= feed_end)
            break;
        take_heads(sums);
    }
    async_copy_wait(0); /* for the stages past the end, which were only cleared */
}
