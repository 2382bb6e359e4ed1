/* Barriers and fences within a block, for sm_90. Addresses are in the shared window. */
#pragma once

#include "device/params.h"

TCMM_DEVICE void mbarrier_init(uint32_t barrier, uint32_t arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals)
                 : "memory");
}

/* Orders this thread's mbarrier_init before the use of those barriers by TMA and other blocks. */
TCMM_DEVICE void fence_mbarrier_init(void) {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

TCMM_DEVICE void mbarrier_arrive(uint32_t barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/* Arrives, and holds the phase open until TMA has delivered `bytes` more. */
TCMM_DEVICE void mbarrier_arrive_expecting(uint32_t barrier, uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
                 : "memory");
}

/* Waits for the end of the phase with this parity. When working on a kernel, build with
 * NVCC_APPEND_FLAGS=-DTCMM_BOUNDED_SPINS, so that a deadlock traps within seconds. */
TCMM_DEVICE void mbarrier_wait(uint32_t barrier, uint32_t parity) {
#ifdef TCMM_BOUNDED_SPINS
    asm volatile("{ .reg .pred p; .reg .b32 start, now;"
                 "  mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @p bra done;"
                 "  mov.u32 start, %%globaltimer_hi;" /* ticks every 4.3 s */
                 "  again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @p bra done;"
                 "  mov.u32 now, %%globaltimer_hi; sub.u32 now, now, start;"
                 "  setp.lt.u32 p, now, 2; @p bra again; trap; done: }" ::"r"(barrier),
                 "r"(parity)
                 : "memory");
#else
    asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1;"
                 "  @!p bra again; }" ::"r"(barrier),
                 "r"(parity)
                 : "memory");
#endif
}

/* Like __syncthreads, but warps may come to it from different places in the code. */
TCMM_DEVICE void block_barrier_wait(uint32_t threads) {
    asm volatile("barrier.sync 0, %0;" ::"r"(threads) : "memory");
}

/* The same with no wait. Both must give the count of threads, or the kernel faults. */
TCMM_DEVICE void block_barrier_arrive(uint32_t threads) {
    asm volatile("barrier.arrive 0, %0;" ::"r"(threads) : "memory");
}

/* All who wait must do so at the same place in the code. */
TCMM_DEVICE void named_barrier_wait(uint32_t name, uint32_t threads) {
    asm volatile("bar.sync %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

/* As named_barrier_wait, and says whether `vote` holds in any thread. */
TCMM_DEVICE bool named_barrier_any(uint32_t name, uint32_t threads, bool vote) {
    uint32_t any;
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %3, 0; bar.red.or.pred p, %1, %2, p;"
                 "  selp.b32 %0, 1, 0, p; }"
                 : "=r"(any)
                 : "r"(name), "r"(threads), "r"((uint32_t)vote)
                 : "memory");
    return __any_sync(~0U, any); /* which tells the compiler that every lane agrees */
}

TCMM_DEVICE void named_barrier_arrive(uint32_t name, uint32_t threads) {
    asm volatile("bar.arrive %0, %1;" ::"r"(name), "r"(threads) : "memory");
}

/* Orders this thread's ordinary accesses to shared memory before later ones by TMA and wgmma. */
TCMM_DEVICE void fence_shared_for_async(void) {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/* True in one lane of a converged warp, and always the same one. */
TCMM_DEVICE bool elect_one(void) {
    uint32_t elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p; }"
                 : "=r"(elected));
    return elected;
}
