/* Giving back a stage that the consumers' threads have read themselves, beside their wgmmas. */
#pragma once

#include "engines/wgmma/grouped/queue.cuh"
#include "engines/wgmma/multiply.cuh"

/* A peer only writes what wgmma reads, so one thread still answers to it. */
TCMM_DEVICE stage_zero read_stage_zero_of(const tcmm_wgmma_params *p, uint32_t warp) {
    stage_zero zero = stage_zero_of(p, warp);
    if (STAGE_READERS > 1 && warp % 4 == (cluster_rank() & (sharing_blocks(p) - 1)))
        zero.release = 0;
    return zero;
}

/* Orders each thread's reads of the stage, and the finished wgmmas', before the next load. */
TCMM_DEVICE void release_read_stage(stage_zero zero, uint32_t stage) {
    if (STAGE_READERS > 1)
        mbarrier_arrive(zero.full + stage * BARRIER_PAIR_BYTES + EMPTY_BARRIER_OFFSET);
    release_stage(zero, stage);
}
