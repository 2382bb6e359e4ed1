/* The arguments of a wgmma kernel, after its tensor maps. Valid as C and as CUDA.
 *
 * Shared memory holds, in order: a full and an empty barrier for each stage, the ring of stages,
 * and each consumer warp's output slots. */
#ifndef TCMM_ENGINES_WGMMA_PARAMS_H
#define TCMM_ENGINES_WGMMA_PARAMS_H

#include "device/planes.h"
#include "device/ptx/wgmma_widths.h"
#include "device/span.h"
#include "device/tile_order.h"
#include "device/variant.h"

enum {
    TCMM_WGMMA_ROWS = 64,      /* the m of an instruction, and the rows of a fetched box */
    TCMM_WGMMA_WARP_ROWS = 16, /* the rows of an instruction that one warp holds */
    TCMM_WGMMA_BOX_BYTES = TCMM_WGMMA_ROWS * TCMM_PANEL_BYTES,
    TCMM_WGMMA_SLOT_BYTES = TCMM_WGMMA_WARP_ROWS * TCMM_PANEL_BYTES,
    TCMM_WGMMA_MAX_STAGES = 32,
    TCMM_WGMMA_SMALL_THREADS = 192,
    TCMM_WGMMA_BARRIER_BYTES = 1024 /* keeps the ring aligned for the swizzle */
};

/* How a kernel's warps divide the work. */
typedef enum {
    TCMM_WGMMA_PLAIN,    /* consumers share each tile */
    TCMM_WGMMA_PINGPONG, /* consumers take whole tiles in turn */
    TCMM_WGMMA_DIRECT,   /* as plain, and producers can load operands that TMA cannot */
    TCMM_WGMMA_RAW       /* as plain, for f32, whose a is not packed: consumers make its planes */
} tcmm_wgmma_mode;

/* A warp for each operand is enough for TMA, but only whole warpgroups can give up registers. */
#define TCMM_WGMMA_THREADS(consumers, mode) \
    ((mode) == TCMM_WGMMA_DIRECT ? 512 : (consumers) == 1 ? TCMM_WGMMA_SMALL_THREADS : 384)

/* The 32-bit and the 16-bit format of c and d for which a kernel has fast paths. Both are f32 for
 * an input that has no 16-bit one. */
#define TCMM_WGMMA_WIDE_TYPE(input) ((input) == TCMM_INPUT_S8 ? TCMM_S32 : TCMM_F32)
#define TCMM_WGMMA_NARROW_TYPE(input)                                     \
    ((input) == TCMM_INPUT_F16                                 ? TCMM_F16 \
     : (input) == TCMM_INPUT_TF32 || TCMM_PLANES_OF(input) > 1 ? TCMM_F32 \
                                                               : TCMM_BF16)

/* The tile that can be stored during the next one's first steps, one box in each. */
enum {
    TCMM_DEFERRED_WIDTH = 256,
    TCMM_DEFERRED_BOXES = 2 * TCMM_DEFERRED_WIDTH / TCMM_PANEL_BYTES
};

/* Without TMA, a tile's rows leave in spans of at most this many bytes. */
enum { TCMM_WGMMA_SPAN_BYTES = 480 };

TCMM_SHARED_CODE int tcmm_wgmma_spans(int tile_n, int bytes) {
    return (tile_n * bytes + TCMM_WGMMA_SPAN_BYTES - 1) / TCMM_WGMMA_SPAN_BYTES;
}

/* Main loops take most of the time to compile, so the wide ones with flags come in fewer widths. */
#define TCMM_LOOP_GRAIN(input, flags, width) \
    ((flags) && (width) > 64 ? 16 : TCMM_WIDTH_GRAIN(input, width))

/* The kernel's narrowest instruction that covers `cols` columns, which may be 0 or fewer. A tile at
 * the edge of d uses it to save power. */
TCMM_SHARED_CODE int tcmm_wgmma_instruction_width(int input, uint32_t loop_flags, int least_n,
                                                  int cols) {
    const int width = cols > least_n ? cols : least_n;
    const int grain = TCMM_LOOP_GRAIN(input, loop_flags, width);
    return (width + grain - 1) & -grain;
}

/* Each matrix has two tensor maps. The edge map's box is shorter: it fits an operand's last rows,
 * or the last part of a tile of d or of an MN-major operand. Rows stay 128 bytes apart in shared
 * memory under either. */
enum {
    TCMM_MAP_OF_A,
    TCMM_MAP_OF_A_EDGE,
    TCMM_MAP_OF_B,
    TCMM_MAP_OF_B_EDGE,
    TCMM_MAP_OF_D,
    TCMM_MAP_OF_D_EDGE,
    TCMM_WGMMA_MAPS
};

/* The axes along which the bias varies. Any that is not a vector of f16, bf16 or f32 is BOTH. */
enum { TCMM_NO_BIAS, TCMM_BIAS_OF_COLS, TCMM_BIAS_OF_ROWS, TCMM_BIAS_OF_BOTH };

/* How a or b reaches a stage: by TMA, or fetched through the producers' registers. */
typedef struct {
    tcmm_span span;       /* if it is fetched: how far aligned loads may reach */
    uint32_t runs_down;   /* if it is fetched: whether it is MN-major in memory */
    uint64_t l2_policy;   /* the cache hint of its TMA loads */
    uint32_t offset;      /* from the start of a stage to its first panel, in bytes */
    uint32_t panel_bytes; /* from one plane's panel to the next */
    uint32_t tma_rows;    /* the rows that TMA loads for a full tile; 0 if it is fetched */
    uint32_t fetch_boxes; /* the boxes of 64 rows in a fetched panel; 0 if TMA loads it */
    /* Blocks that share it by multicast take turns to load. A block's turn is
     * cluster rank >> turn_shift & turn_mask. */
    uint32_t turn_shift, turn_mask;
    uint32_t ranks;    /* a bit for each block that shares it with rank 0; 0 if it is not shared */
    uint32_t mn_major; /* TMA loads it with m or n adjacent, rather than k */
    uint32_t batched;  /* 0 if every batch item uses the first matrix */
    uint32_t is_early; /* TMA may load it while the previous kernel still runs */
} tcmm_wgmma_operand;

/* A unit is what a block does at a time: a whole tile, or one range of k of a split tile. A step is
 * the part of k that fills one stage. */
typedef struct {
    tcmm_tile_order order;
    tcmm_partials partials;
    const void *carry; /* if set, sums start from these tiles, laid out as partials of one split */
    tcmm_wgmma_operand a, b;
    uint64_t store_policy;               /* the cache hint of TMA's stores to d */
    uint32_t units;                      /* in the launch */
    uint32_t steps;                      /* that cover k */
    uint32_t unsplit_units;              /* the first units are whole tiles: this many */
    uint32_t range_steps, longer_ranges; /* a split tile's first few ranges have one step more */
    tcmm_divisor split_tiles;            /* how many tiles are split through the workspace */
    uint32_t cluster_k; /* blocks of a cluster that split k; if above 1, each has just one unit */
    /* Chooses a main loop. Bit 0 is for a and bit 1 for b: MN-major or, for FP8, e5m2. For planes,
     * bit 0 says that the caller's a and b have traded places. */
    uint32_t loop_flags;
    uint32_t width; /* the columns of a tile: one of the widths that the kernel has */
    uint32_t stages, stage_bytes;
    uint32_t slots; /* buffers through which each consumer warp stores d: 1, 2 or 4 */
    /* TMA may store a strip that ends at or before this index of d's contiguous axis. */
    int32_t store_limit;
    uint32_t store_transposed; /* d's contiguous axis is m, rather than n */
    uint32_t plain;            /* there is no epilogue: the sums are only converted and stored */
    uint32_t bias_kind;        /* TCMM_NO_BIAS, or a TCMM_BIAS_OF value */
    uint32_t maps;             /* a bit for each tensor map that is in use */
    uint32_t admits_late;      /* the next kernel starts after the last load, not the first */
    uint32_t defers_stores;    /* see deferred.cuh */
    uint32_t c_in_pairs;  /* c has the wide or the narrow type, and can be read as aligned pairs */
    tcmm_product product; /* m, n and k are at most 2^30 */
    tcmm_floats floats;
} tcmm_wgmma_params;

#endif
