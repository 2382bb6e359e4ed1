/* Operation + device facts -> plan -> launches. Pure: no driver, no heap, no environment.
 * Operations are canonical (core/validate.h) and not empty. */
#ifndef TCMM_PLAN_PLAN_H
#define TCMM_PLAN_PLAN_H

#include "plan/facts.h"
#include "plan/launch.h"

typedef struct {
    size_t workspace_bytes; /* the most that the plan may use, from a 256-byte boundary on */
    int32_t sm_limit;       /* 0 for none */
    tcmm_engine engine;
    const char *kernel; /* as in tcmm_options */
} tcmm_limits;

static inline size_t tcmm_usable_workspace(const tcmm_limits *limits) {
    return limits->workspace_bytes < TCMM_MAX_WORKSPACE_BYTES ? limits->workspace_bytes
                                                              : TCMM_MAX_WORKSPACE_BYTES;
}

/* How an operand reaches shared memory. */
typedef enum {
    TCMM_FEED_ALIGNED, /* where it lies, by TMA or cp.async */
    TCMM_FEED_PACKED,  /* the same, from an aligned copy in the workspace */
    TCMM_FEED_DIRECT   /* where it lies, through registers */
} tcmm_feed;

/* How an engine covers d with tiles, as far as the tile order and the workspace must know. */
typedef struct {
    int width;                /* a tile's columns: the kernel's tile_n, or fewer if it can narrow */
    int cluster_m, cluster_n; /* tiles along m and n that must run together */
    /* The tiles that run at once, if only those of a part-filled last wave split k; else 0. */
    int wave;
} tcmm_tiling;

/* Room for the choices that only the engine understands. It lays a struct of its own over this. */
typedef struct {
    int32_t words[8];
} tcmm_engine_config;

/* A plan holds no pointers: it serves every operation with the same tcmm_plan_key. */
typedef struct {
    int variant; /* the kernel that multiplies, as an index of tcmm_variants */
    bool swap;   /* compute d^T = b^T a^T */
    tcmm_feed feed_a, feed_b;
    tcmm_tiling tiling;
    tcmm_engine_config config;
    int splits;       /* ranges of k that meet in the workspace; see tcmm_partials */
    bool must_split;  /* every tile does, since its sums would not fit 32 bits */
    bool skips_tiles; /* each unit has its own block, which ends at once outside d's triangle */
    bool constant_b;  /* the caller's b, as TCMM_CONSTANT_B promises */
    int band;         /* the rows of clusters in a band of device/tile_order.h */
    int sms;          /* the most that it may occupy */
    int64_t piece_m, piece_n, piece_k, piece_batch; /* how much one round of launches covers */
    size_t workspace_bytes;
    double estimated_us;
} tcmm_plan;

static inline bool tcmm_plan_packs(const tcmm_plan *plan) {
    return plan->feed_a == TCMM_FEED_PACKED || plan->feed_b == TCMM_FEED_PACKED;
}

/* Everything about an operation and its limits, but for a forced kernel, that a choice of plan
 * depends on. Equal bytes give equal plans, so plans can be cached. */
typedef struct {
    int64_t words[40];
} tcmm_plan_key;

tcmm_plan_key tcmm_plan_key_of(const tcmm_op *op, const tcmm_limits *limits);

/* The plan with the least estimated time. Fails with TCMM_UNSUPPORTED if the limits leave none,
 * or with TCMM_OUT_OF_MEMORY if only the workspace limit is at fault. */
tcmm_status tcmm_plan_choose(const tcmm_op *op, const tcmm_facts *facts, const tcmm_limits *limits,
                             tcmm_plan *plan);

/* Calls `visit` for each plan that tcmm_plan_choose chooses from. Of equals, it takes the first. */
typedef void tcmm_plan_visitor(const tcmm_plan *plan, void *context);
void tcmm_plan_enumerate(const tcmm_op *op, const tcmm_facts *facts, const tcmm_limits *limits,
                         tcmm_plan_visitor *visit, void *context);

/* Calls `launch` for each of the plan's launches, in stream order, until one fails. `workspace` is
 * on a 256-byte boundary, and its contents do not matter. It may be NULL if the plan needs none. */
typedef tcmm_status tcmm_launcher(const tcmm_launch *launch, void *context);
tcmm_status tcmm_plan_run(const tcmm_plan *plan, const tcmm_op *op, const tcmm_facts *facts,
                          void *workspace, tcmm_launcher *launch, void *context);

/* Lists the launches of at most 81 pieces, however many the plan has. Each launch stands for
 * `repeats` that differ from it only in where they work. */
typedef tcmm_status tcmm_surveyor(const tcmm_launch *launch, int64_t repeats, void *context);
tcmm_status tcmm_plan_survey(const tcmm_plan *plan, const tcmm_op *op, const tcmm_facts *facts,
                             tcmm_surveyor *visit, void *context);

/* Tells the plans of one operation apart. docs/architecture.md explains the spelling. */
enum { TCMM_PLAN_NAME_BYTES = sizeof(((tcmm_plan_info *)0)->name) };
void tcmm_plan_name(const tcmm_plan *plan, const tcmm_op *op, char name[TCMM_PLAN_NAME_BYTES]);

/* Fills all of `info`. */
void tcmm_plan_describe(const tcmm_plan *plan, const tcmm_op *op, const tcmm_facts *facts,
                        tcmm_plan_info *info);

#endif
