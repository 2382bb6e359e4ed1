/* Where threads wait for each other: in a warp, a block or a cluster, and on an mbarrier. */
#include <stdio.h>
#include <string.h>

#include "simulator/machine/state.h"

static void note_wait(const char *what, int line, uint32_t mask) {
    sim.running->what = what;
    sim.running->line = line;
    sim.running->mask = mask;
}

/* ---- Warps ---- */

static void check_converged(const sim_thread *self) {
    for (uint32_t lane = 0; lane < LANES; lane++) {
        const sim_thread *other = &self->warp->threads[lane];
        if (self->mask >> lane & 1 &&
            (other->line != self->line || other->mask != self->mask ||
             (other->what != self->what && strcmp(other->what, self->what) != 0)))
            sim_fail("a divergent %s on line %d: thread %u is in %s on line %d", self->what,
                     self->line, other->index, other->what, other->line);
    }
}

void sim_meet_with(const char *what, int line, uint32_t mask, void *offer, sim_step *step) {
    sim_thread *self = sim.running;
    sim_warp *warp = self->warp;
    mask &= warp->lanes;
    if (!(mask & self->lane_bit))
        sim_fail("the mask of %s leaves out its caller", what);
    note_wait(what, line, mask);
    self->offer = offer;
    warp->meeting |= self->lane_bit;
    if ((warp->meeting & mask) != mask) {
        sim_sleep(NULL);
        return;
    }
    check_converged(self);
    if (step)
        step(warp->threads);
    warp->meeting &= ~mask;
    warp->ready |= mask;
    sim_sleep(NULL);
}

void sim_meet(const char *what, int line, uint32_t mask) {
    sim_meet_with(what, line, mask, NULL, NULL);
}

typedef struct {
    const void *own;
    char *all;
    size_t size;
} gathering;

static void gather_step(sim_thread lanes[LANES]) {
    const uint32_t mask = sim.running->mask;
    const gathering *own = sim.running->offer;
    memset(own->all, GARBAGE, LANES * own->size);
    for (uint32_t lane = 0; lane < LANES; lane++)
        if (mask >> lane & 1)
            memcpy(own->all + lane * own->size, ((gathering *)lanes[lane].offer)->own, own->size);
    for (uint32_t lane = 0; lane < LANES; lane++)
        if (mask >> lane & 1)
            memmove(((gathering *)lanes[lane].offer)->all, own->all, LANES * own->size);
}

void sim_gather(const char *what, int line, uint32_t mask, const void *own, void *all,
                size_t size) {
    sim_meet_with(what, line, mask, &(gathering){own, all, size}, gather_step);
}

/* ---- Blocks. As in hardware, barriers count whole warps ---- */

static bool try_to_complete(sim_barrier *barrier) {
    sim_block *block = sim.running->block;
    uint32_t expected = barrier->threads;
    for (int warp = 0; warp < MAX_WARPS && !barrier->threads; warp++)
        expected += block->warps[warp].live ? LANES : 0;
    if (barrier->arrived == 0 || barrier->arrived < expected)
        return false;
    *barrier = (sim_barrier){.phase = barrier->phase + 1, .outcome = barrier->any};
    sim_wake(block, barrier);
    return true;
}

bool sim_warp_arrive(sim_barrier *barrier, uint32_t threads, bool waits) {
    const sim_thread *self = sim.running;
    if (threads % LANES != 0 || (barrier->arrived && barrier->threads != threads))
        sim_fail("%s counts %u threads, and the barrier %u", self->what, threads, barrier->threads);
    if (waits && barrier->line && barrier->line != self->line)
        sim_fail("a divergent %s on line %d: another warp waits on line %d", self->what, self->line,
                 barrier->line);
    if (waits)
        barrier->line = self->line;
    barrier->threads = threads;
    barrier->arrived += LANES;
    const bool completes = try_to_complete(barrier);
    if (waits && !completes)
        sim_sleep(barrier);
    return completes;
}

typedef struct {
    uint32_t name, threads;
    bool waits, vote;
} arrival;

static void barrier_step(sim_thread lanes[LANES]) {
    const arrival *own = sim.running->offer;
    if (own->name >= NAMED_BARRIERS)
        sim_fail("there is no barrier %u", own->name);
    sim_barrier *barrier = &sim.running->block->named[own->name];
    const int count = __builtin_popcount(sim.running->mask);
    for (int lane = 0; lane < count; lane++)
        barrier->any |= ((arrival *)lanes[lane].offer)->vote;
    sim_warp_arrive(barrier, own->threads, own->waits);
    for (int lane = 0; lane < count; lane++)
        ((arrival *)lanes[lane].offer)->vote = barrier->outcome;
}

bool sim_barrier_wait(const char *what, int line, uint32_t name, uint32_t threads, bool vote) {
    arrival own = {name, threads, true, vote};
    sim_meet_with(what, line, ~0U, &own, barrier_step);
    return own.vote;
}

void sim_barrier_arrive(int line, uint32_t name, uint32_t threads) {
    sim_meet_with("bar.arrive", line, ~0U, &(arrival){name, threads, false, false}, barrier_step);
}

/* ---- Clusters ---- */

static void count_in_cluster(void) {
    if (--sim.cluster_absentees > 0)
        return;
    sim.cluster_absentees = sim.live_threads;
    sim.cluster_phase++;
    for (uint32_t rank = 0; rank < sim.launch->cluster_blocks; rank++)
        sim_wake(&sim.blocks[rank], &sim.cluster_phase);
}

void sim_cluster_arrive(void) {
    if (sim.running->cluster_arrivals++ != sim.running->cluster_waits)
        sim_fail("a second barrier.cluster.arrive, with no wait between");
    if (!sim.arrives_at_wait)
        count_in_cluster();
}

void sim_cluster_wait(void) {
    if (++sim.running->cluster_waits != sim.running->cluster_arrivals)
        sim_fail("a barrier.cluster.wait with no arrival");
    if (sim.arrives_at_wait)
        count_in_cluster();
    note_wait("barrier.cluster.wait", 0, 0);
    while (sim.cluster_phase < sim.running->cluster_waits)
        sim_sleep(&sim.cluster_phase);
}

/* Barriers for a whole block or cluster do not wait for threads that have exited. */
void sim_leave_barriers(void) {
    for (int name = 0; name < NAMED_BARRIERS && !sim.running->warp->live; name++)
        if (sim.running->block->named[name].arrived)
            try_to_complete(&sim.running->block->named[name]);
    const sim_thread *self = sim.running;
    if ((sim.arrives_at_wait ? self->cluster_waits : self->cluster_arrivals) <= sim.cluster_phase)
        count_in_cluster();
}

/* ---- mbarriers. Each lies in its 8 bytes of shared memory, so overwriting one shows ---- */

enum { MBARRIER_TAG = 0x5b3, MOST_ARRIVALS = (1 << 14) - 1 };

typedef struct __attribute__((may_alias)) {
    int64_t tag : 12, arrivals : 15, missing_arrivals : 15, missing_bytes : 21;
    uint64_t parity : 1;
} mbarrier;

static mbarrier *initialised(mbarrier *barrier) {
    if (barrier->tag != MBARRIER_TAG)
        sim_fail("an mbarrier is not initialised, or was overwritten");
    return barrier;
}

void sim_mbarrier_init(uint32_t address, uint32_t arrivals) {
    if (arrivals < 1 || arrivals > MOST_ARRIVALS)
        sim_fail("an mbarrier for %u arrivals", arrivals);
    *(mbarrier *)sim_shared(address, sizeof(mbarrier)) =
        (mbarrier){MBARRIER_TAG, arrivals, arrivals, 0, 0};
}

void sim_mbarrier_add(uint32_t address, int32_t arrivals, int32_t bytes) {
    mbarrier *barrier = initialised(sim_cluster_shared(address, sizeof *barrier));
    if (barrier->missing_arrivals + arrivals < 0)
        sim_fail("more arrivals than an mbarrier's phase expects");
    barrier->missing_arrivals += arrivals;
    barrier->missing_bytes += bytes;
    if (barrier->missing_arrivals != 0 || barrier->missing_bytes != 0)
        return;
    barrier->missing_arrivals = barrier->arrivals;
    barrier->parity ^= 1;
    sim_wake(&sim.blocks[address >> SIM_RANK_SHIFT], barrier);
}

void sim_mbarrier_wait(uint32_t address, uint32_t parity) {
    mbarrier *barrier = sim_shared(address, sizeof *barrier);
    note_wait("mbarrier_wait", 0, address);
    while (initialised(barrier)->parity == (parity & 1))
        sim_sleep(barrier);
}

void sim_describe_mbarrier(const void *channel) {
    const mbarrier *barrier = channel;
    const uintptr_t address = (uintptr_t)channel - (uintptr_t)sim.shared;
    if (address >> SIM_RANK_SHIFT < MAX_BLOCKS)
        fprintf(
            stderr, " at byte %d, whose phase of parity %d lacks %d of %d arrivals and %d bytes",
            (int)(address & ADDRESS_MASK) - SHARED_START, (int)barrier->parity,
            (int)barrier->missing_arrivals, (int)barrier->arrivals, (int)barrier->missing_bytes);
}
