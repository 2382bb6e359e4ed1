/* What the machine's files share. It runs one cluster at a time, and one thread of that. */
#ifndef TCMM_SIMULATOR_STATE_H
#define TCMM_SIMULATOR_STATE_H

#include <setjmp.h>

#include "support/random.h"

#pragma GCC visibility push(default)
#include "simulator/machine/machine.h"
#pragma GCC visibility pop

enum {
    LANES = 32,
    WARPGROUP = 128,
    MAX_THREADS = 1024,
    MAX_WARPS = MAX_THREADS / LANES,
    MAX_BLOCKS = 8,
    NAMED_BARRIERS = 16,
    REGISTER_SETS = 4,
    STACK_BYTES = (256 << 10) + 1088, /* the odd size spreads stacks over the cache's sets */
    SHARED_START = 1024,              /* as on Hopper, which keeps what lies below for itself */
    ADDRESS_MASK = (1 << SIM_RANK_SHIFT) - 1,
    GARBAGE = 0xff /* NaN, in every format */
};

typedef struct sim_thread sim_thread;

/* The first member of an asynchronous operation. It is freed after it has run. */
typedef struct sim_work {
    void (*run)(struct sim_work *work);
    struct sim_work *next;
    sim_thread *issuer;
    uint32_t group;
} sim_work;

typedef struct {
    sim_work *first, *last;
    uint32_t groups; /* committed so far */
} sim_queue;

typedef struct {
    uint32_t arrived, threads, phase;
    int line; /* of those that wait; 0 if none does */
    bool any, outcome;
} sim_barrier;

typedef struct {
    uint32_t lanes, live, ready, meeting; /* a bit for each lane */
    sim_thread *threads;
    sim_queue wgmmas;
    uint32_t wgmmas_into[REGISTER_SETS]; /* not yet waited for */
} sim_warp;

typedef struct {
    uint32_t index, rank, live_threads;
    sim_thread *threads;
    sim_warp warps[MAX_WARPS];
    sim_barrier named[NAMED_BARRIERS], warpgroups[MAX_THREADS / WARPGROUP];
} sim_block;

struct sim_thread {
    sim_block *block;
    sim_warp *warp;
    uint32_t index, lane_bit;
    bool has_started, follows_previous_grid;
    /* Its latest wait. */
    const char *what;
    const void *channel;
    int line;
    uint32_t mask;
    void *offer;
    uint32_t cluster_arrivals, cluster_waits;
    sim_queue copies, stores;
};

typedef struct {
    const sim_launch *launch;
    void (*kernel)(void **arguments);
    uint32_t shared_bytes; /* static and dynamic */
    test_rng rng;
    sim_thread *running;
    char *stacks, *shared;
    sim_block blocks[MAX_BLOCKS];
    uint32_t live_threads, cluster_phase, cluster_absentees;
    /* A thread counts at the cluster's barrier when it waits, as under racecheck, and not when it
     * arrives. Each way shows other faults, so each cluster draws one. */
    bool arrives_at_wait;
    sim_queue transfers; /* those that end at an mbarrier */
    bool is_deadlocked;
    jmp_buf abandon;
} sim_machine;

extern sim_machine sim;

/* ---- threads.c ---- */

/* Stops the running thread until `channel` is woken, or its bit is set in its warp's `ready`. */
void sim_sleep(const void *channel);
void sim_wake(sim_block *block, const void *channel);
void sim_resume(sim_thread *thread);

/* ---- faults.c ---- */

void sim_print_stack(void);
__attribute__((noreturn)) void sim_report_deadlock(void);

/* ---- memory.c ---- */

void sim_forget_allocations(void);
void sim_check_allocated(uintptr_t address, uint64_t bytes);
void *sim_allocate(size_t bytes);

/* ---- barriers.c ---- */

/* The last lane to come calls `step`, if there is one, while the others still wait. */
typedef void sim_step(sim_thread lanes[LANES]);
void sim_meet_with(const char *what, int line, uint32_t mask, void *offer, sim_step *step);

/* For a step: the whole warp arrives. It returns true in the warp that completes the barrier. */
bool sim_warp_arrive(sim_barrier *barrier, uint32_t threads, bool waits);
void sim_leave_barriers(void);

/* Prints the state of an mbarrier, if the channel is one. */
void sim_describe_mbarrier(const void *channel);

/* ---- copies.c ---- */

void sim_enqueue(sim_queue *queue, sim_work *work, void (*run)(sim_work *work));
void sim_drain(sim_queue *queue, uint32_t pending_groups);
void sim_finish_a_transfer(void);
void sim_leave_copies(void);

static inline uint32_t sim_swizzle(uint32_t address, uint32_t swizzle_bytes) {
    return swizzle_bytes ? address ^ (address >> 7) % (swizzle_bytes / 16) << 4 : address;
}

#endif
