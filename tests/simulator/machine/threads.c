/* Runs a launch, with a fiber for each thread.
 *
 * A thread runs until it waits, and the next comes from the first ready warp in an order that is
 * shuffled now and then. So some warps get as far ahead as the barriers let them. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "simulator/machine/state.h"

enum { FIBERS = MAX_BLOCKS * MAX_THREADS, TURNS_PER_SHUFFLE = 64, TURNS_PER_TRANSFER = 32 };

typedef struct {
    jmp_buf start, paused;
    bool exists;
} fiber;

sim_machine sim;
static sim_thread threads[FIBERS];
static fiber fibers[FIBERS];
static jmp_buf scheduler;

/* ---- Fibers. swapcontext makes a system call, so ucontext only gives each its stack ---- */

static void run_thread(void) {
    sim.kernel(sim.launch->arguments);
    sim_leave_copies();
    sim.running->warp->live &= ~sim.running->lane_bit;
    sim.running->block->live_threads--;
    sim.live_threads--;
    sim_leave_barriers();
}

static void fiber_main(void) {
    (void)_setjmp(fibers[sim.running - threads].start); /* for the threads of later clusters */
    run_thread();
    _longjmp(scheduler, 1);
}

static void create_fiber(size_t index) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = sim.stacks + index * STACK_BYTES, .ss_size = STACK_BYTES};
    makecontext(&context, fiber_main, 0);
    fibers[index].exists = true;
    setcontext(&context);
}

void sim_resume(sim_thread *thread) {
    sim.running = thread;
    if (_setjmp(scheduler))
        return;
    fiber *own = &fibers[thread - threads];
    if (thread->has_started)
        _longjmp(own->paused, 1);
    thread->has_started = true;
    if (own->exists)
        _longjmp(own->start, 1);
    create_fiber((size_t)(thread - threads));
}

void sim_sleep(const void *channel) {
    sim.running->channel = channel;
    if (!_setjmp(fibers[sim.running - threads].paused))
        _longjmp(scheduler, 1);
    if (sim.is_deadlocked) {
        sim_print_stack();
        _longjmp(scheduler, 1);
    }
}

void sim_wake(sim_block *block, const void *channel) {
    for (sim_thread *thread = block->threads; thread < block->threads + sim.launch->threads;
         thread++)
        if (thread->channel == channel) {
            thread->channel = NULL;
            thread->warp->ready |= thread->lane_bit;
        }
}

void sim_yield(void) {
    sim.running->warp->ready |= sim.running->lane_bit;
    sim_sleep(NULL);
}

uint32_t sim_read(sim_special special) {
    switch (special) {
    case SIM_THREAD: return sim.running->index;
    case SIM_THREADS: return sim.launch->threads;
    case SIM_BLOCK: return sim.running->block->index;
    case SIM_BLOCKS: return sim.launch->blocks;
    case SIM_COMPUTE_CAPABILITY: return sim.launch->compute_capability;
    case SIM_CLUSTER_BLOCKS: break;
    }
    return sim.launch->cluster_blocks;
}

/* ---- Clusters ---- */

static void start_block(uint32_t index, uint32_t rank) {
    const uint32_t count = sim.launch->threads;
    sim_block *block = &sim.blocks[rank];
    *block = (sim_block){index, rank, count, .threads = &threads[rank * count]};
    for (uint32_t i = 0; i < count; i++) {
        sim_warp *warp = &block->warps[i / LANES];
        block->threads[i] = (sim_thread){block, warp, i, 1U << i % LANES,
                                         .follows_previous_grid = !sim.launch->starts_early};
        warp->threads = &block->threads[i - i % LANES];
        warp->ready = warp->live = warp->lanes |= 1U << i % LANES;
    }
    memset(sim.shared + (rank << SIM_RANK_SHIFT) + SHARED_START, GARBAGE, sim.shared_bytes);
}

static void shuffle(sim_warp **order, int count) {
    for (int i = count - 1; i > 0; i--) {
        const int64_t other = test_between(&sim.rng, 0, i);
        sim_warp *warp = order[other];
        order[other] = order[i];
        order[i] = warp;
    }
}

/* Each lane that is ready now runs once. */
static void take_turn(sim_warp *warp) {
    const uint32_t ready = warp->ready;
    const uint32_t scramble = test_random(&sim.rng) % LANES;
    warp->ready = 0;
    for (uint32_t i = 0; i < LANES; i++)
        if (ready >> (i ^ scramble) & 1)
            sim_resume(&warp->threads[i ^ scramble]);
}

static void run_cluster(uint32_t first_block) {
    sim_warp *order[MAX_BLOCKS * MAX_WARPS];
    int warps = 0;
    for (uint32_t rank = 0; rank < sim.launch->cluster_blocks; rank++) {
        start_block(first_block + rank, rank);
        for (uint32_t warp = 0; warp * LANES < sim.launch->threads; warp++)
            order[warps++] = &sim.blocks[rank].warps[warp];
    }
    sim.live_threads = sim.cluster_absentees = sim.launch->cluster_blocks * sim.launch->threads;
    sim.cluster_phase = 0;
    sim.arrives_at_wait = test_one_in(&sim.rng, 2);
    shuffle(order, warps);
    while (sim.live_threads > 0 || sim.transfers.first) {
        if (test_one_in(&sim.rng, TURNS_PER_SHUFFLE))
            shuffle(order, warps);
        int next = 0;
        while (next < warps && !order[next]->ready)
            next++;
        if (sim.transfers.first && (next == warps || test_one_in(&sim.rng, TURNS_PER_TRANSFER)))
            sim_finish_a_transfer();
        else if (next < warps)
            take_turn(order[next]);
        else
            sim_report_deadlock();
    }
}

/* ---- Launches ---- */

static char *reserve(size_t bytes) {
    char *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        sim_fail("no room for the simulator's stacks and shared memory");
    (void)madvise(memory, bytes, MADV_NOHUGEPAGE); /* little of it is ever touched */
    return memory;
}

static void run_grid(void) {
    if (!sim.shared) {
        const char *seed = getenv("TCMM_SIMULATE");
        sim.rng.state = seed ? strtoull(seed, NULL, 10) : 0;
        sim.stacks = reserve((size_t)FIBERS * STACK_BYTES);
        sim.shared = reserve((size_t)MAX_BLOCKS << SIM_RANK_SHIFT);
    }
    if (sim.shared_bytes > sim.launch->shared_limit)
        sim_fail("%u bytes of shared memory do not fit in this GPU", sim.shared_bytes);
    sim_forget_allocations();
    const uint32_t clusters = sim.launch->blocks / sim.launch->cluster_blocks;
    const bool backwards = test_one_in(&sim.rng, 2);
    for (uint32_t i = 0; i < clusters; i++)
        run_cluster((backwards ? clusters - 1 - i : i) * sim.launch->cluster_blocks);
}

static bool try_grid(void) {
    if (_setjmp(sim.abandon))
        return false;
    run_grid();
    return true;
}

bool sim_run(const sim_launch *launch, void (*kernel)(void **arguments),
             uint32_t (*shared_bytes)(uint32_t dynamic_bytes)) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    sim.launch = launch;
    sim.kernel = kernel;
    sim.running = NULL;
    sim.shared_bytes = shared_bytes(launch->shared_bytes);
    sim.transfers = (sim_queue){0};
    sim.is_deadlocked = false;
    const bool finished = try_grid();
    pthread_mutex_unlock(&lock);
    return finished;
}
