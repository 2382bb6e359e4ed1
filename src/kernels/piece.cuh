/* Reading a piece: up to 16 adjacent bytes at any alignment, as three aligned 8-byte loads.
 *
 * Those loads may take in up to 7 bytes on either side. That is harmless inside an operand, but
 * not at its two ends, where the caller has to read by element. */
#pragma once

#include "kernels/element.cuh"
#include "kernels/ptx/global.cuh"

enum { PIECE_BYTES = 16 };

/* The whole aligned 8-byte words between an operand's lowest and highest elements. */
typedef struct {
    uintptr_t start, end;
} piece_span;

/* A piece as loaded, and as wanted. */
typedef struct {
    uint2 word[3];
} piece_raw;

typedef struct {
    uint32_t word[4];
} piece_bits;

TCMM_DEVICE piece_span piece_span_of(const tcmm_view *view, int64_t rows, int64_t cols,
                                     int64_t batch, int bytes) {
    const int64_t reach[3] = {(rows - 1) * view->row_stride, (cols - 1) * view->col_stride,
                              (batch - 1) * view->batch_stride};
    int64_t lowest = 0;
    int64_t highest = 0;
#pragma unroll
    for (int axis = 0; axis < 3; axis++) {
        lowest += reach[axis] < 0 ? reach[axis] : 0;
        highest += reach[axis] < 0 ? 0 : reach[axis];
    }
    const uintptr_t data = (uintptr_t)view->data;
    const piece_span span = {(data + lowest * bytes + 7) & ~(uintptr_t)7,
                             (data + (highest + 1) * bytes) & ~(uintptr_t)7};
    return span;
}

TCMM_DEVICE bool piece_is_inside(piece_span span, const char *address, int length) {
    return ((uintptr_t)address >= span.start) & ((uintptr_t)address + length <= span.end);
}

TCMM_DEVICE uint32_t piece_shift(const char *address) {
    return (uint32_t)(uintptr_t)address & 7;
}

/* Starts the loads that hold `length` bytes, and does not wait for them. Zeros unless `wanted`. */
TCMM_DEVICE piece_raw piece_load(const char *address, int length, bool wanted, bool stream) {
    const int shift = (int)piece_shift(address);
    const char *aligned = (const char *)((uintptr_t)address & ~(uintptr_t)7);
    const int reach = wanted ? shift + length : 0;
    piece_raw raw = {};
#pragma unroll
    for (int i = 0; i < 3; i++)
        if (8 * i < reach)
            raw.word[i] =
                stream ? global_stream_8(aligned + 8 * i) : global_load_8(aligned + 8 * i);
    return raw;
}

/* The piece's `length` bytes, followed by zeros. Only the low 3 bits of `shift` count. */
TCMM_DEVICE piece_bits piece_align(piece_raw raw, uint32_t shift, int length, int bytes) {
    const uint32_t loaded[6] = {raw.word[0].x, raw.word[0].y, raw.word[1].x,
                                raw.word[1].y, raw.word[2].x, raw.word[2].y};
    uint32_t near[5];
#pragma unroll
    for (int i = 0; i < 5; i++)
        near[i] = shift & 4 ? loaded[i + 1] : loaded[i];
    piece_bits piece;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const uint32_t word =
            bytes == 4 ? near[i] : __funnelshift_r(near[i], near[i + 1], 8 * shift);
        piece.word[i] = word & __funnelshift_lc(~0U, 0, max(8 * length - 32 * i, 0));
    }
    return piece;
}

TCMM_DEVICE uint4 piece_vector(piece_bits piece) {
    return make_uint4(piece.word[0], piece.word[1], piece.word[2], piece.word[3]);
}
