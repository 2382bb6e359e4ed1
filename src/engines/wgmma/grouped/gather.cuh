/* Gathering aligned rows of b by cp.async, which Hopper's TMA cannot do. Eight lanes copy a row's
 * panel, so that the two warps copy eight rows in each round. */
#pragma once

#include "device/ptx/async_copy.cuh"
#include "engines/wgmma/grouped/produce.cuh"

enum {
    GATHER_ROUNDS = TILE_N / 8,
    SOURCES_IN_WORD = UPRIGHT ? 2 : 1, /* see TCMM_UPRIGHT_SOURCE_ROWS */
    SOURCE_WORDS = GATHER_ROUNDS / SOURCES_IN_WORD,
    ROUNDS_AT_ONCE = 5 /* between branches, each of which holds up the next copy */
};

static_assert(TCMM_GROUPED_GATHER_WARPS == 2, "a round is one period of the swizzle");

/* This warp's copies have landed in the stage that is `back` before this one. */
TCMM_DEVICE void announce_gathered(const tcmm_wgmma_params *p, uint32_t stage, uint32_t back) {
    fence_shared_for_async();
    __syncwarp(); /* every lane's copies, before wgmma reads them */
    if (elect_one())
        mbarrier_arrive(full_barrier(stage - back + (stage < back ? p->stages : 0)));
}

/* A source outside b gives zeros. k ends on a multiple of 16 bytes. */
TCMM_DEVICE void gather_panel(const tcmm_wgmma_grouped_params *g,
                              const uint32_t sources[SOURCE_WORDS], int cols, int k, uint32_t to) {
    const tcmm_product *product = &g->core.product;
    const int byte = k * ELEMENT_BYTES + lane_index() % 8 * 16;
    const uint32_t rows = byte < (int)product->k * ELEMENT_BYTES ? g->source_rows : 0;
    const char *first = (const char *)product->b.data + byte;
    const uint32_t row_bytes = (uint32_t)product->b.row_stride * ELEMENT_BYTES;
#pragma unroll
    for (int round = 0; round < GATHER_ROUNDS; round++) {
        if (round % ROUNDS_AT_ONCE == 0 && 8 * round >= cols)
            break;
        const uint32_t word =
            opaque(sources[round / SOURCES_IN_WORD]); /* or each address would be kept */
        const uint32_t source = SOURCES_IN_WORD == 1 ? word : word >> round % 2 * 16 & 0xffff;
        async_copy_or_clear(to + round * 8 * TCMM_PANEL_BYTES, first + (uint64_t)source * row_bytes,
                            source >= rows, 8 * round < cols);
    }
}

/* A stage is announced a few steps after its copies began, so that several are in flight. The
 * consumers hold two stages, which bounds that lag. */
TCMM_DEVICE void gather_b(const tcmm_wgmma_grouped_params *g, grouped_tile tile,
                          ring_position *at) {
    const tcmm_wgmma_params *p = &g->core;
    const uint32_t lag = p->stages >= 6 ? 2 : 1;
    const int row = (int)(opaque(threadIdx.x) / 8 % 8); /* in a round */
    const uint32_t offset = p->b.offset + row * TCMM_PANEL_BYTES + (lane_index() % 8 ^ row) * 16;
    /* In registers, since shuffles and shared memory are slow while wgmma runs. */
    uint32_t sources[SOURCE_WORDS];
    const int32_t *first_source = g->gathered + tile.col + row;
#pragma unroll
    for (int round = 0; round < GATHER_ROUNDS; round++) {
        const uint32_t source = 8 * round < tile.cols - row ? first_source[8 * round] : ~0U;
        uint32_t *word = &sources[round / SOURCES_IN_WORD];
        const uint32_t kept =
            SOURCES_IN_WORD == 1 ? source : min(source, (uint32_t)TCMM_UPRIGHT_SOURCE_ROWS);
        *word = round % SOURCES_IN_WORD ? *word | kept << 16 : kept;
    }
    uint32_t pending = 0;
#pragma unroll 1
    for (int k = tile.first_k; k < tile.end_k; ring_advance(p, at)) {
        uint32_t to = stage_start(p, at->stage) + offset;
        wait_until_empty(full_barrier(0), *at);
#pragma unroll 1
        do {
            gather_panel(g, sources, tile.cols, k, to);
            k += PANEL_ELEMENTS;
            // NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): a second panel reads it
            to += p->b.panel_bytes;
        } while (B_PANELS > 1 && k & PANEL_ELEMENTS);
        async_copy_commit();
        if (pending < lag) {
            pending++;
            continue;
        }
        async_copy_wait(lag);
        announce_gathered(p, at->stage, lag);
    }
    async_copy_wait(0);
#pragma unroll 1
    for (; pending > 0; pending--)
        announce_gathered(p, at->stage, pending);
}
