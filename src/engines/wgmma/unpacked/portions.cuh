/* How a producer warpgroup shares an operand's part of a step among its threads.
 *
 * The order of k within a step does not matter as long as a and b agree on it. So word j of a
 * panel's row holds k = j and k = j + 32, which makes a warp's loads adjacent in either layout. */
#pragma once

#include "device/blas/operand.cuh"
#include "device/pack/planes.cuh"
#include "device/ptx/vector_loads.cuh"
#include "engines/wgmma/strip.cuh"
#include "engines/wgmma/unpacked/params.h"

enum {
    ROW_WORDS = TCMM_UNPACKED_ROW_WORDS,
    ROWS_APART = TCMM_UNPACKED_ROWS_APART,
    VECTOR_ROWS = TCMM_UNPACKED_VECTOR_ROWS,
    VECTOR_K = TCMM_UNPACKED_VECTOR_K(TILE_M),
    PLANE_BYTES = TILE_M * TCMM_PANEL_BYTES,
    PORTION = 4,                              /* words that are split and stored together */
    PORTIONS = TILE_M / ROWS_APART / PORTION, /* of a thread, in a step */
    WINDOW = 4                                /* portions whose loads are under way */
};

/* A constant wherever it is used. Single values take over twice the instructions of vectors. */
typedef enum {
    VALUES_ALONG_K, /* a portion is one word in each of four rows. In the rest, it is 16 bytes */
    VALUES_DOWN,
    VECTORS_ALONG_K,
    VECTORS_DOWN /* of two rows, so they fill two portions */
} load_kind;

/* Within a step. */
typedef struct {
    int row, word;
} word_place;

/* Each of these keeps a warp's loads in whole cache lines, and its stores on different banks. */
TCMM_DEVICE word_place own_place(load_kind kind) {
    const int thread = (int)(opaque(threadIdx.x) % 128); /* or every kind's place would be kept */
    switch (kind) {
    case VALUES_ALONG_K: return {thread / 32, thread % 32};
    case VALUES_DOWN: return {thread % TILE_M, thread / TILE_M * PORTIONS * PORTION};
    case VECTORS_ALONG_K: return {thread / 8, thread % 8 * PORTION};
    case VECTORS_DOWN: break;
    }
    return {thread % TILE_M & ~1, (thread / TILE_M * 2 + thread % 2) * PORTION};
}

/* From a thread's own place to word `i` of a portion in the window that starts at portion `first`.
 */
TCMM_DEVICE word_place offset_of(load_kind kind, int first, int portion, int i) {
    switch (kind) {
    case VALUES_ALONG_K: return {((first + portion) * PORTION + i) * ROWS_APART, 0};
    case VALUES_DOWN: return {0, (first + portion) * PORTION + i};
    case VECTORS_ALONG_K: return {(first + portion) * VECTOR_ROWS, i};
    case VECTORS_DOWN: break;
    }
    return {portion % 2, first * (VECTOR_K / 2) + portion / 2 * VECTOR_K + i};
}

/* The words that a thread loads next. Even and odd words may be different parts of a complex b. */
typedef struct {
    uint64_t addresses[2];
    float lifts[2]; /* 2^23, with the sign that the word's place in a complex block gives it */
    int rows;       /* from the thread's first row to the end of the operand */
    int k_left;     /* from its first k in this step to the end of the unit */
    bool is_whole;  /* a constant: no word is outside, so those two are not needed */
} word_cursor;

/* `item` is where the item starts. `rows` and `k` each hold where to start and where to end. */
TCMM_DEVICE word_cursor cursor_at(const tcmm_blas_operand *operand, load_kind kind,
                                  const char *item, int2 rows, int2 k) {
    const word_place own = own_place(kind);
    word_cursor cursor = {};
#pragma unroll
    for (int i = 0; i < 2; i++) {
        const int row = rows.x + own.row + offset_of(kind, 0, 0, i).row;
        const int col = k.x + own.word + offset_of(kind, 0, 0, i).word;
        cursor.addresses[i] =
            (uint64_t)item + (uint64_t)tcmm_element_offset(operand, row, col) * sizeof(float);
        cursor.lifts[i] =
            __uint_as_float(__float_as_uint(power_of_two(TCMM_F32_LIFT_EXPONENT)) ^
                            (kind < VECTORS_ALONG_K ? sign_flip(operand, row, col) : 0));
    }
    cursor.rows = rows.y - rows.x - own.row;
    cursor.k_left = k.y - k.x - own.word;
    return cursor;
}

/* Whether `half` of a word lies in the operand. Values outside it are zeros. */
TCMM_DEVICE bool is_inside(const word_cursor *cursor, word_place offset, int half) {
    return cursor->is_whole ||
           (offset.row < cursor->rows && offset.word + half * ROW_WORDS < cursor->k_left);
}

TCMM_DEVICE const float *float_at(uint64_t address) {
    return (const float *)__cvta_global_to_generic(address);
}

TCMM_DEVICE float2 word_of(uint32_t low, uint32_t high) {
    return make_float2(__uint_as_float(low), __uint_as_float(high));
}

typedef float2 word_window[WINDOW][PORTION];

TCMM_DEVICE void load_values(const tcmm_unpacked_walk *walk, load_kind kind, word_cursor *cursor,
                             int first, int portion, word_window window) {
#pragma unroll
    for (int i = 0; i < PORTION; i++) {
        const word_place offset = offset_of(kind, first, portion, i);
        const uint64_t address = cursor->addresses[i % 2];
        window[portion][i] = make_float2(0, 0);
        if (is_inside(cursor, offset, 0))
            window[portion][i].x = *float_at(address);
        if (is_inside(cursor, offset, 1))
            window[portion][i].y = *float_at(address + ROW_WORDS * walk->k_bytes);
        cursor->addresses[i % 2] += walk->by_value.next;
    }
}

TCMM_DEVICE void load_vectors_along_k(const tcmm_unpacked_walk *walk, word_cursor *cursor,
                                      int first, int portion, word_window window) {
    const word_place offset = offset_of(VECTORS_ALONG_K, first, portion, 0);
    const uint64_t address = cursor->addresses[0];
    const uint4 low = global_load_16_if(is_inside(cursor, offset, 0), float_at(address));
    const uint4 high = global_load_16_if(is_inside(cursor, offset, 1),
                                         float_at(address + ROW_WORDS * sizeof(float)));
    window[portion][0] = word_of(low.x, high.x);
    window[portion][1] = word_of(low.y, high.y);
    window[portion][2] = word_of(low.z, high.z);
    window[portion][3] = word_of(low.w, high.w);
    cursor->addresses[0] += walk->by_vector.next;
}

/* Fills `portion` and the one after it. */
TCMM_DEVICE void load_vectors_down(const tcmm_unpacked_walk *walk, word_cursor *cursor, int first,
                                   int portion, word_window window) {
#pragma unroll
    for (int i = 0; i < PORTION; i++) {
        const word_place offset = offset_of(VECTORS_DOWN, first, portion, i);
        const uint64_t address = cursor->addresses[0] + i * walk->k_bytes;
        const uint2 low = global_load_8_if(is_inside(cursor, offset, 0), float_at(address));
        const uint2 high = global_load_8_if(is_inside(cursor, offset, 1),
                                            float_at(address + ROW_WORDS * walk->k_bytes));
        window[portion][i] = word_of(low.x, high.x);
        window[portion + 1][i] = word_of(low.y, high.y);
    }
    cursor->addresses[0] += walk->by_vector.next;
}

/* Starts the loads that can go into the window once all up to `portion` is free. */
TCMM_DEVICE void load_portion(const tcmm_unpacked_walk *walk, load_kind kind, word_cursor *cursor,
                              int first, int portion, word_window window) {
    if (kind < VECTORS_ALONG_K)
        load_values(walk, kind, cursor, first, portion, window);
    else if (kind == VECTORS_ALONG_K)
        load_vectors_along_k(walk, cursor, first, portion, window);
    else if (portion % 2)
        load_vectors_down(walk, cursor, first, portion - 1, window);
}

/* `panel` is the operand's first in the stage. Row r's 16-byte pieces are swizzled by r % 8. */
TCMM_DEVICE void store_portion(uint32_t panel, load_kind kind, int first, int portion,
                               const uint32_t planes[PORTION][TCMM_F32_PLANES]) {
    const word_place own = own_place(kind);
#pragma unroll
    for (int i = 0; i < (kind == VALUES_ALONG_K ? PORTION : 1); i++) {
        const word_place offset = offset_of(kind, first, portion, i);
        /* A window's start never changes the swizzle. */
        const uint32_t swizzle =
            (uint32_t)(own.row + offset_of(kind, 0, portion, i).row % 8) % 8 * 16;
        const uint32_t to = panel + (own.row + offset.row) * TCMM_PANEL_BYTES +
                            ((own.word + offset.word) * 4 ^ swizzle);
#pragma unroll
        for (int plane = 0; plane < TCMM_F32_PLANES; plane++) {
            if (kind == VALUES_ALONG_K)
                shared_store_32(to + plane * PLANE_BYTES, planes[i][plane]);
            else
                shared_store_128(to + plane * PLANE_BYTES,
                                 make_uint4(planes[0][plane], planes[1][plane], planes[2][plane],
                                            planes[3][plane]));
        }
    }
}
