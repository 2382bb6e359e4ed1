#pragma once

#include "device/params.h"

TCMM_DEVICE void mbarrier_init(uint32_t barrier, uint32_t arrivals) {
    sim_mbarrier_init(barrier, arrivals);
}

TCMM_DEVICE void mbarrier_arrive_expecting(uint32_t barrier, uint32_t bytes) {
    (void)sim_shared(barrier, 8);
    sim_mbarrier_add(barrier, -1, (int32_t)bytes);
    sim_yield(); /* to those that this releases */
}

TCMM_DEVICE void mbarrier_arrive(uint32_t barrier) {
    mbarrier_arrive_expecting(barrier, 0);
}

TCMM_DEVICE void mbarrier_wait(uint32_t barrier, uint32_t parity) {
    sim_mbarrier_wait(barrier, parity);
}

TCMM_DEVICE void block_barrier_wait(uint32_t threads) {
    sim_barrier_wait("block_barrier_wait", 0, 0, threads, false);
}

TCMM_DEVICE void block_barrier_arrive(uint32_t threads) {
    sim_barrier_arrive(0, 0, threads);
}

TCMM_DEVICE void named_barrier_wait(uint32_t name, uint32_t threads, CALL_LINE) {
    sim_barrier_wait("named_barrier_wait", line, name, threads, false);
}

TCMM_DEVICE bool named_barrier_any(uint32_t name, uint32_t threads, bool vote, CALL_LINE) {
    return sim_barrier_wait("named_barrier_any", line, name, threads, vote);
}

TCMM_DEVICE void named_barrier_arrive(uint32_t name, uint32_t threads, CALL_LINE) {
    sim_barrier_arrive(line, name, threads);
}

TCMM_DEVICE bool elect_one(CALL_LINE) {
    sim_meet("elect_one", line, ~0U);
    return sim_lane() == 0;
}

/* Simulated memory is coherent, so a missing fence does not show. */
#define fence_mbarrier_init() ((void)0)
#define fence_shared_for_async() ((void)0)
