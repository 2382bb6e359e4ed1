/* The arguments of a grouped wgmma kernel, after its tensor maps. Valid as C and as CUDA.
 *
 * The kernel's a is the weights and its b the tokens, so it computes the transpose of the caller's
 * d. Groups then cut the side of the tile that can be as narrow as 8, and waste little of it. */
#ifndef TCMM_ENGINES_WGMMA_GROUPED_PARAMS_H
#define TCMM_ENGINES_WGMMA_GROUPED_PARAMS_H

#include "device/grouped.h"
#include "engines/wgmma/params.h"

/* A warpgroup that schedules and loads, the consumers, and in a direct kernel two that fetch. */
#define TCMM_GROUPED_FETCHERS(mode) ((mode) == TCMM_WGMMA_DIRECT ? 2 : 0)
#define TCMM_GROUPED_THREADS(consumers, mode) \
    (128 * (1 + (consumers) + TCMM_GROUPED_FETCHERS(mode)))

/* Groups' columns are dealt to tiles in multiples of this. Where groups split k, b is MN-major and
 * comes in boxes of 64 columns. An upright kernel's two consumers take 64 each at a time. */
#define TCMM_GROUPED_GRAIN(splits_k, upright) ((upright) ? 128 : (splits_k) ? 64 : 16)

/* What a kernel's operands are, beyond its input type. */
typedef enum {
    TCMM_OPERANDS_PLAIN,
    TCMM_OPERANDS_BLOCKS, /* FP8, with scales for each step */
    TCMM_OPERANDS_W8,     /* 16-bit tokens; a is s8 or e4m3, with scales for each step */
    TCMM_OPERANDS_W4      /* 16-bit tokens; a is the records of device/weight.h */
} tcmm_grouped_operands;

/* A step is 128 of k for every quantised kernel, which for 16-bit tokens is two panels. */
#define TCMM_GROUPED_B_PANELS(operands) \
    ((operands) == TCMM_OPERANDS_W8 || (operands) == TCMM_OPERANDS_W4 ? 2 : 1)

/* See scales.cuh. */
#define TCMM_GROUPED_HAS_SCALES(operands) \
    ((operands) == TCMM_OPERANDS_BLOCKS || (operands) == TCMM_OPERANDS_W8)

/* After the slots, each consumer has room for two chunks of b's scales; see scale_chunks.cuh. */
#define TCMM_GROUPED_CHUNK_BYTES(operands, upright, accs, tile_n)        \
    ((operands) == TCMM_OPERANDS_BLOCKS && !(upright)                    \
         ? TCMM_SCALE_CHUNK_STEPS * (((tile_n) + 31) & -32) * 4 * (accs) \
         : 0)

/* The main loops of each kind of kernel, as core.loop_flags. For FP8, bits 0 and 1 say that a and
 * b are e5m2. Two more loops are for e4m3 whose a has few scales. */
enum { TCMM_LOOP_OF_BOX_SCALES = 4, TCMM_LOOP_OF_CONSUMER_SCALES };
enum { TCMM_LOOP_OF_S8, TCMM_LOOP_OF_E4M3 };
enum {
    TCMM_LOOP_OF_INT4_128,
    TCMM_LOOP_OF_SYMMETRIC_128, /* only for bf16 */
    TCMM_LOOP_OF_MXFP4,
    TCMM_LOOP_OF_INT4_32, /* and groups of 64 */
    TCMM_LOOP_OF_INT4_16,
    TCMM_LOOP_OF_NVFP4
};

/* Whether a loop for block scales runs multiply_two_boxes. */
#define TCMM_TAKES_TWO_BOXES(flags, tile_m, width) \
    ((flags) >= TCMM_LOOP_OF_BOX_SCALES && (width) <= ((tile_m) > 128 ? 48 : 64))

/* The instruction's width for a tile of `cols` columns. To keep the kernels small, the less common
 * loops come in fewer widths. */
#define TCMM_GROUPED_IS_RARE_LOOP(operands, flags) \
    ((operands) == TCMM_OPERANDS_W8 ||             \
     ((operands) == TCMM_OPERANDS_W4 && (flags) > TCMM_LOOP_OF_MXFP4))
#define TCMM_GROUPED_LOOP_WIDTH(is_rare, is_coarse, cols) \
    ((is_coarse)                ? ((cols) + 63) & -64     \
     : (is_rare) && (cols) > 16 ? ((cols) + 31) & -32     \
     : (is_rare) || (cols) > 8  ? ((cols) + 15) & -16     \
                                : 8)

enum {
    TCMM_GROUPED_GATHER_WARPS = 2,
    TCMM_GROUPED_BUFFER_BYTES = 2 * TCMM_WGMMA_SLOT_BYTES, /* see store.cuh */
    TCMM_SCALE_CHUNK_STEPS = 4,
    /* The most that an upright kernel gathers from: its gathering warps have registers only for
     * indices of 16 bits. */
    TCMM_UPRIGHT_SOURCE_ROWS = 0xffff,
    TCMM_GROUPED_CLIP = 1 << 30 /* see clipped_at in produce.cuh */
};

/* a's boxes have 64 rows. b's are wide, and then narrow. */
enum {
    TCMM_GROUPED_MAP_OF_A,
    TCMM_GROUPED_MAP_OF_GATE,
    TCMM_GROUPED_MAP_OF_B,
    TCMM_GROUPED_MAP_OF_NARROW_B,
    TCMM_GROUPED_MAP_OF_D,
    TCMM_GROUPED_MAPS
};

/* What the groups cut up. */
typedef enum { TCMM_CUTS_NOTHING, TCMM_CUTS_COLS, TCMM_CUTS_K } tcmm_grouped_cut;

/* Where a tile's gate comes from. A consumer ends up with it in its first accumulator, and with up
 * in its second. */
typedef enum {
    TCMM_NO_GATE,
    TCMM_GATE_APART,  /* from boxes of its own */
    TCMM_GATE_LEADS,  /* a's map covers both, whose elements alternate in memory, gate first */
    TCMM_GATE_FOLLOWS /* the same, up first */
} tcmm_gate_layout;

/* The operands that go with an accumulator's rows. */
typedef struct {
    tcmm_view weights; /* these two are for fetch.cuh */
    tcmm_span span;
    tcmm_view scale, bias; /* vectors along the rows */
    tcmm_view preactivation;
    tcmm_quantisation quantisation;
    uint32_t runs_down, batched; /* of the weights */
} tcmm_grouped_rows;

typedef struct {
    /* Its order holds only cluster_m, and cluster_n = 1. If cluster_k is above 1, each cluster has
     * at most one tile. Its product's bias is one that is no vector of floats along the rows, or
     * else absent. */
    tcmm_wgmma_params core;
    tcmm_grouped_rows of_acc[2];
    uint64_t policy_for_own_a; /* in L2, for weights that one tile reads */
    tcmm_block_scales b_scales;
    tcmm_view d_scales; /* as the caller has them; absent unless d is quantised */
    const int32_t *ends;
    const int32_t *gathered; /* the row of b for each column; NULL if they are in order */
    int32_t source_rows;     /* of b */
    int32_t first_col;       /* from which the ends count */
    uint32_t cut, groups;
    uint32_t record_bytes;
    uint32_t prefetched_steps;     /* of a, before the previous kernel has ended */
    uint32_t has_f32_scales;       /* every operand that can have block scales does, of that type */
    tcmm_divisor cluster_k;        /* as in core */
    tcmm_divisor tile_cols;        /* the most that a group's tiles have on average */
    uint32_t tile_rows;            /* of d: half of tile_m if there is a gate */
    uint32_t row_clusters;         /* that cover the rows */
    uint32_t band;                 /* the columns of tiles in a band; see tile_at in schedule.cuh */
    uint32_t wide_box, narrow_box; /* of b, in rows */
    uint32_t full_arrivals;        /* at each stage's barrier */
    uint32_t gate_layout;
    tcmm_gate_constants gate;
    uint32_t has_preactivation;
    uint32_t stores_vectors; /* every output's columns are whole, aligned runs of 16 bytes */
} tcmm_wgmma_grouped_params;

#endif
