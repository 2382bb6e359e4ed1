/* The simulated GPU, as the host versions of built-ins and PTX wrappers see it.
 *
 * Each function acts for the running thread. `what` names the caller in reports, and `line` tells
 * one place in a kernel from another. A shared address is 32 bits, with the block's rank on top. */
#ifndef TCMM_SIMULATOR_MACHINE_H
#define TCMM_SIMULATOR_MACHINE_H

#include <stddef.h>

#include "simulator/launch.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- shared_variables.c, in each row ---- */

/* The size of a block's shared memory, static variables included. */
uint32_t sim_shared_bytes(uint32_t dynamic_bytes);

/* ---- threads.c ---- */

bool sim_run(const sim_launch *launch, void (*kernel)(void **arguments),
             uint32_t (*shared_bytes)(uint32_t dynamic_bytes));

typedef enum {
    SIM_THREAD,
    SIM_THREADS,
    SIM_BLOCK,
    SIM_BLOCKS,
    SIM_COMPUTE_CAPABILITY,
    SIM_CLUSTER_BLOCKS
} sim_special;
__attribute__((const)) uint32_t sim_read(sim_special special);

/* Lets other threads run. A loop that waits for one of them must call it. */
void sim_yield(void);

/* ---- faults.c ---- */

/* Ends the launch, with this message and the thread's call stack. */
__attribute__((noreturn, format(printf, 1, 2))) void sim_fail(const char *format, ...);

/* ---- memory.c ---- */

enum { SIM_RANK_SHIFT = 24 };

/* Generic pointers to shared memory are this plus the address. */
__attribute__((const)) char *sim_shared_origin(void);
__attribute__((const)) char *sim_block_variables(void);
uint32_t sim_shared_address(const void *pointer);

/* These check bounds, and alignment to `bytes`. The first refuses another block's memory. */
void *sim_shared(uint32_t address, uint32_t bytes);
void *sim_cluster_shared(uint32_t address, uint32_t bytes);
void *sim_global(const void *pointer, uint32_t bytes);

void sim_wait_for_previous_grid(void);

/* ---- barriers.c ---- */

/* The lanes in `mask` meet, and each gets all of their `own` values, by lane, in `all`. */
void sim_gather(const char *what, int line, uint32_t mask, const void *own, void *all, size_t size);
void sim_meet(const char *what, int line, uint32_t mask);

/* bar.sync and bar.red.or. With 0 `threads`, it is for every warp that has not exited. */
bool sim_barrier_wait(const char *what, int line, uint32_t name, uint32_t threads, bool vote);
void sim_barrier_arrive(int line, uint32_t name, uint32_t threads);

void sim_cluster_arrive(void);
void sim_cluster_wait(void);

void sim_mbarrier_init(uint32_t address, uint32_t arrivals);
/* Adds to the arrivals and the bytes that the phase still waits for. */
void sim_mbarrier_add(uint32_t address, int32_t arrivals, int32_t bytes);
void sim_mbarrier_wait(uint32_t address, uint32_t parity);

/* ---- copies.c ---- */

/* cp.async. A `from` of NULL gives zeros. */
void sim_copy(uint32_t to, const void *from, uint32_t bytes);
void sim_commit_copies(void);
void sim_wait_for_copies(uint32_t pending_groups);

/* st.async and cp.async.bulk: whole units of 16 bytes, counted at the receiver's barrier. */
void sim_send(uint32_t to, const void *from, uint32_t bytes, uint32_t barrier);
void sim_bulk_load(uint32_t to, const void *from, uint32_t bytes, uint32_t barrier);

typedef struct {
    const void *map;
    uint32_t rank;
    int32_t at[SIM_MAX_RANK];
} sim_box;

/* By multicast to the ranks that are set in `blocks`, unless that is 0. */
void sim_tma_load(uint32_t to, sim_box box, uint32_t barrier, uint32_t blocks);
void sim_tma_store(sim_box box, uint32_t from);
void sim_commit_stores(void);
void sim_wait_for_stores(uint32_t pending_groups);

/* ---- tensor_cores.c ---- */

typedef enum { SIM_F16, SIM_BF16, SIM_TF32, SIM_S8, SIM_E4M3, SIM_E5M2 } sim_format;

/* mma.sync of 16 x 8 x 32 bytes. */
void sim_mma(int line, sim_format format, uint32_t sums[4], const uint32_t a[4],
             const uint32_t b[2]);

typedef struct {
    sim_format format;
    uint32_t descriptor; /* its low half */
    bool mn_major;
} sim_panel;

typedef struct {
    sim_panel a, b;
    int set, width;
    bool accumulates;
} sim_wgmma_operands;

/* `a_registers` may be NULL, for a in shared memory. */
void sim_wgmma(int line, sim_wgmma_operands operands, const uint32_t a_registers[4]);
void sim_wgmma_commit(int line);
void sim_wgmma_wait(int line, uint32_t pending_groups);

/* Move the thread's first `width` / 2 registers of a set. */
void sim_read_sums(int set, int width, void *sums);
void sim_write_sums(int set, int width, const void *sums);

#ifdef __cplusplus
}
#endif

#endif
