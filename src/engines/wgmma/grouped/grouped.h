/* What the host files of the grouped wgmma kernels share. */
#ifndef TCMM_ENGINES_WGMMA_GROUPED_GROUPED_H
#define TCMM_ENGINES_WGMMA_GROUPED_GROUPED_H

#include "engines/wgmma/grouped/params.h"
#include "plan/grouped.h"

/* These kernels' own columns of variants.def. */
typedef struct tcmm_wgmma_grouped_columns {
    int least_n;
    int consumers;
    int blocks_per_sm; /* the most that its registers allow */
    tcmm_grouped_operands operands;
    tcmm_wgmma_mode mode;
    bool splits_k; /* it is only for groups along k, of 16-bit MN-major operands */
    bool upright;  /* see upright/consume.cuh */
} tcmm_wgmma_grouped_columns;

static inline bool tcmm_grouped_is_coarse(const tcmm_wgmma_grouped_columns *columns) {
    return columns->splits_k || columns->upright;
}

static inline int tcmm_grouped_grain(const tcmm_wgmma_grouped_columns *columns) {
    return TCMM_GROUPED_GRAIN(columns->splits_k, columns->upright);
}

static inline const tcmm_wgmma_grouped_columns *tcmm_grouped_columns_of(const tcmm_plan *plan) {
    return tcmm_variants[plan->variant].own_columns;
}

typedef struct __attribute__((may_alias)) {
    int tile_cols; /* as in the params; the plan's width is this, rounded up */
    int cluster_k; /* blocks that split a tile's k */
    int blocks_per_sm;
    int stages, stage_bytes;
    int slots; /* for each consumer warp, at least */
} tcmm_wgmma_grouped_config;

static inline const tcmm_wgmma_grouped_config *tcmm_grouped_config_of(const tcmm_plan *plan) {
    return (const tcmm_wgmma_grouped_config *)&plan->config;
}

/* How an operand reaches shared memory. */
typedef enum {
    TCMM_LOAD_K_MAJOR,  /* by TMA */
    TCMM_LOAD_MN_MAJOR, /* likewise */
    TCMM_LOAD_RECORDS,  /* likewise, as the records of a 4-bit weight */
    TCMM_LOAD_GATHERED, /* by cp.async */
    TCMM_LOAD_FETCHED   /* through registers, which only a direct kernel can do */
} tcmm_grouped_load;

/* A product in the kernel's orientation, and the way that a kernel would load it. */
typedef struct {
    tcmm_product product;
    tcmm_grouped_cut cut;
    tcmm_gate_layout gate_layout;
    tcmm_grouped_load a, b;
    int tile_rows; /* of d */
    int step_k;
    int box_bytes; /* of 64 rows of a in a stage */
    int loop_flags;
    bool has_row_scales;  /* a's block scales differ within a box */
    bool has_own_weights; /* in each group or batch item */
} tcmm_grouped_layout;

/* The stride of the last axis of a clipping map is this less a row's; see clipped_at. */
#define TCMM_GROUPED_CLIP_WRAP ((UINT64_C(1) << 63) / TCMM_GROUPED_CLIP * 2)

/* ---- layout.c ---- */

/* Whether an output's columns, in the kernel's orientation, are whole, aligned runs of 16 bytes. */
bool tcmm_has_vector_columns(const tcmm_view *view, int64_t rows);

/* Whether a map can clip the columns of this 16-bit view; see clipped_at in produce.cuh. */
bool tcmm_can_clip(const tcmm_view *view, int64_t rows, int64_t cols);

/* Whether TMA can store d. */
bool tcmm_maps_output(const tcmm_product *product);

/* The gate and up as one matrix of twice the rows. Absent unless their elements alternate. */
tcmm_view tcmm_alternating_view(const tcmm_view *up, const tcmm_view *gate);

tcmm_grouped_layout tcmm_grouped_layout_of(const tcmm_variant *variant,
                                           const tcmm_grouped_product *grouped);

static inline int64_t tcmm_grouped_loop_width(const tcmm_wgmma_grouped_columns *columns,
                                              const tcmm_grouped_layout *layout, int64_t cols) {
    return TCMM_GROUPED_LOOP_WIDTH(TCMM_GROUPED_IS_RARE_LOOP(columns->operands, layout->loop_flags),
                                   tcmm_grouped_is_coarse(columns), cols);
}

/* ---- blocks.c: a plan's shared memory and its blocks ---- */

/* Where b starts in a stage. */
int tcmm_grouped_b_offset(const tcmm_variant *variant, const tcmm_grouped_layout *layout);

/* Sets the plan's stages from the rest of it. Returns false if too few fit. */
bool tcmm_grouped_fit_stages(tcmm_plan *plan, const tcmm_grouped_layout *layout,
                             const tcmm_facts *facts);

/* With `slots` for each consumer warp. */
int tcmm_grouped_shared_bytes(const tcmm_plan *plan, int slots);
int tcmm_grouped_shared_limit(const tcmm_plan *plan, const tcmm_facts *facts);

static inline int tcmm_grouped_cluster(const tcmm_plan *plan) {
    return plan->tiling.cluster_m * tcmm_grouped_config_of(plan)->cluster_k;
}

/* The most clusters that run at once. */
int64_t tcmm_grouped_wave(const tcmm_plan *plan, const tcmm_facts *facts);

/* Whether blocks bring their first weights into L2 before the previous kernel ends. */
bool tcmm_grouped_prefetches(const tcmm_plan *plan, const tcmm_grouped_layout *layout);

/* The clusters that cover the rows, and the most tiles that they can have in all. */
int64_t tcmm_grouped_row_clusters(const tcmm_plan *plan, const tcmm_grouped_layout *layout);
int64_t tcmm_grouped_most_tiles(const tcmm_plan *plan, const tcmm_grouped_layout *layout);

/* ---- launch.c and cost.c ---- */

void tcmm_wgmma_grouped_launch(const tcmm_plan *plan, const tcmm_grouped_product *grouped,
                               const tcmm_facts *facts, tcmm_launch *launch);

double tcmm_wgmma_grouped_us(const tcmm_plan *plan, const tcmm_grouped_product *grouped,
                             const tcmm_grouped_layout *layout, const tcmm_facts *facts);

#endif
