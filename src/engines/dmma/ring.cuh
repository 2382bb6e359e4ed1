/* How a block's warps keep in step on the ring.
 *
 * In a block of four warps they meet at a barrier once a step, and another block keeps the Tensor
 * Cores busy meanwhile. A block of eight has its SM to itself, so on sm_90 the barrier is split: a
 * warp arrives early in a step and waits late in it. The two warps of a Tensor Core can then drift
 * apart, and each fills the other's gaps. That keeps one more stage from being refilled. */
#pragma once

#include "device/ptx/barrier.cuh"
#include "device/ptx/doubles.cuh"
#include "engines/dmma/config.cuh"

typedef struct {
    uint32_t address, parity;
} ring_barrier;

TCMM_DEVICE bool is_split(void) {
    return TCMM_DMMA_SPLITS_BARRIER(THREADS) && has_dmma_16x8x8();
}

/* From the step that is being multiplied to the one whose copies start. */
TCMM_DEVICE int steps_ahead(void) {
    return TCMM_STAGES - 1 - is_split();
}

TCMM_DEVICE uint32_t next_stage(uint32_t offset) {
    return offset == RING_BYTES - STAGE_BYTES ? 0 : offset + STAGE_BYTES;
}

TCMM_DEVICE ring_barrier make_ring_barrier(void) {
    const ring_barrier barrier = {(uint32_t)__cvta_generic_to_shared(shared) + RING_BYTES, 0};
    if (is_split() && threadIdx.x == 0)
        mbarrier_init(barrier.address, THREADS);
    return barrier;
}

/* Once steps_ahead() groups of copies are on their way, this waits for the oldest. */
TCMM_DEVICE void wait_for_whole_block(void) {
    if (is_split())
        async_copy_wait_for_all_but<TCMM_STAGES - 3>();
    else
        async_copy_wait_for_all_but<TCMM_STAGES - 2>();
    /* Orders that stage's copies before its reads, the reads of the stage before it before their
     * refill, and mbarrier_init before any arrival. */
    __syncthreads();
}

/* Comes before this step's copies are committed. */
TCMM_DEVICE void arrive_for_next_stage(const ring_barrier *barrier) {
    if (!is_split())
        return;
    async_copy_wait_for_all_but<TCMM_STAGES - 4>();
    /* Releases this thread's copies of the next stage, and its reads of the last. */
    mbarrier_arrive(barrier->address);
}

/* Comes after they are, and after the last read of this step's stage. It orders what the warps did
 * before they arrived, or else before this call, before this warp's later reads and copies. */
TCMM_DEVICE void wait_for_next_stage(ring_barrier *barrier) {
    if (!is_split()) {
        wait_for_whole_block();
        return;
    }
    mbarrier_wait(barrier->address, barrier->parity);
    barrier->parity ^= 1;
}
