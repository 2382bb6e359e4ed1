/* How consumers load their own block scales, of any type and strides.
 *
 * Steps come in chunks of four. Each lane of a quad loads one step's scales, a chunk before they
 * are used, and shuffles them to the other three when that step comes. */
#pragma once

#include "device/block_scales.cuh"
#include "device/ptx/global.cuh"
#include "engines/wgmma/grouped/produce.cuh"

enum { CHUNK_STEPS = TCMM_SCALE_CHUNK_STEPS };

static_assert(CHUNK_STEPS == 4, "the lanes that share an accumulator's rows");

/* The row of a that a row of a box has, or -1. */
TCMM_DEVICE int row_in_box(const tcmm_wgmma_grouped_params *g, grouped_tile tile, int box,
                           int row) {
    row += tile.row + (box >> (g->gate_layout == TCMM_GATE_APART)) * TCMM_WGMMA_ROWS;
    return row <= last_row(&g->core) ? row : -1;
}

/* Replaces columns of a tile by their source_of, with one branch and one wait for all. */
TCMM_DEVICE void find_sources(const tcmm_wgmma_grouped_params *g, grouped_tile tile, int count,
                              int *cols) {
#pragma unroll
    for (int i = 0; i < count; i++)
        cols[i] = cols[i] < tile.cols ? tile.col + cols[i] : -1;
    if (!g->gathered)
        return;
#pragma unroll
    for (int i = 0; i < count; i++)
        cols[i] = (int)global_load_or(cols[i] >= 0, g->gathered + cols[i], sizeof(int32_t), ~0U);
#pragma unroll
    for (int i = 0; i < count; i++)
        cols[i] = cols[i] < g->source_rows ? cols[i] : -1;
}

enum { MOST_STREAM_ROWS = 4, NO_SCALE = INT32_MIN };

/* A lane's scales of a few rows, with the next chunk's on their way. */
typedef struct {
    const char *next;              /* the next chunk's first scale of row 0 */
    int offsets[MOST_STREAM_ROWS]; /* from there, in elements; the planner sees that they fit */
    uint32_t bits[MOST_STREAM_ROWS];
} scale_stream;

/* This lane's step in a chunk. Only an upright kernel can spare it a register. */
TCMM_DEVICE int own_step(void) {
    return (int)((UPRIGHT ? threadIdx.x : opaque(threadIdx.x)) % CHUNK_STEPS);
}

/* A negative row has a scale of 1. Here and below, `dtype` is a constant: TCMM_F32 if the scales
 * are known to be that, and else TCMM_NO_TYPE. */
TCMM_DEVICE void aim_stream(const tcmm_block_scales *scales, int dtype, grouped_tile tile,
                            const int *rows, int count, scale_stream *stream) {
    const tcmm_view *view = &scales->view;
    const int64_t first = view_offset(view, tile.item, 0, (uint32_t)tile.first_k / STEP_K);
    stream->next =
        (const char *)view->data + first * block_scale_bytes(dtype ? dtype : view->dtype);
#pragma unroll
    for (int i = 0; i < count; i++) {
        const int offset = (rows[i] >> scales->row_shift) * (int)view->row_stride +
                           own_step() * (int)view->col_stride;
        stream->offsets[i] = (int)opaque(rows[i] >= 0 && (dtype || view->data) ? offset : NO_SCALE);
    }
}

TCMM_DEVICE void fetch_scales_as(const tcmm_block_scales *scales, int dtype, bool has_step,
                                 int count, scale_stream *stream) {
    enum { E8M0_ONE = 127, BF16_ONE = 0x3f80, F32_ONE = BF16_ONE << 16 };
    const int bytes = block_scale_bytes(dtype);
#pragma unroll
    for (int i = 0; i < count; i++)
        stream->bits[i] =
            global_load_or(has_step & (stream->offsets[i] != NO_SCALE),
                           stream->next + (int64_t)(int)opaque(stream->offsets[i]) * bytes, bytes,
                           dtype == TCMM_F32    ? F32_ONE
                           : dtype == TCMM_BF16 ? BF16_ONE
                                                : E8M0_ONE);
    stream->next += scales->view.col_stride * CHUNK_STEPS * bytes;
}

/* Starts to load the next chunk, from which on the tile has `steps_left`. Each type has its own
 * branch, since a predicated load would wait for the one before it. */
TCMM_DEVICE void fetch_scales(const tcmm_block_scales *scales, int dtype, int steps_left, int count,
                              scale_stream *stream) {
    const bool has_step = own_step() < steps_left;
    if (dtype == TCMM_F32 || scales->view.dtype == TCMM_F32)
        fetch_scales_as(scales, TCMM_F32, has_step, count, stream);
    else if (scales->view.dtype == TCMM_BF16)
        fetch_scales_as(scales, TCMM_BF16, has_step, count, stream);
    else
        fetch_scales_as(scales, TCMM_E8M0, has_step, count, stream);
}

/* Waits for what fetch_scales loaded. */
TCMM_DEVICE float fetched_scale(const tcmm_block_scales *scales, int dtype,
                                const scale_stream *stream, int i) {
    if (dtype == TCMM_F32 || scales->view.dtype == TCMM_F32)
        return __uint_as_float(stream->bits[i]);
    return decode_block_scale(stream->bits[i],
                              scales->view.dtype == TCMM_BF16 ? TCMM_BF16 : TCMM_E8M0);
}

/* Calls `function` with a last argument of `dtype`. The usual type gets code with no branches. */
#define WITH_SCALE_TYPE(g, function, ...)                                             \
    (__builtin_expect((g)->has_f32_scales, true) ? function(g, __VA_ARGS__, TCMM_F32) \
                                                 : function(g, __VA_ARGS__, TCMM_NO_TYPE))

TCMM_DEVICE const tcmm_block_scales *scales_of_acc(const tcmm_wgmma_grouped_params *g, int acc) {
    return &g->of_acc[acc].quantisation.blocks;
}

/* `scale` is this lane's share of a chunk, and `step` counts from the start of any chunk. */
TCMM_DEVICE float scale_of_step(float scale, uint32_t step) {
    return __shfl_sync(~0U, scale, (int)step, CHUNK_STEPS);
}
