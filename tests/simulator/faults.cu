/* Small kernels that are right, unless `faulty` makes one mistake. Each traps on a wrong result. */
#include "device/ptx/async_copy.cuh"
#include "device/ptx/barrier.cuh"
#include "device/ptx/cluster.cuh"
#include "device/ptx/grid.cuh"
#include "device/ptx/shared.cuh"
#include "device/ptx/tma.cuh"
#include "device/ptx/wgmma.cuh"

enum { ROUNDS = 16, BOX_BYTES = 8192 };

extern __shared__ __align__(1024) unsigned char shared[];

TCMM_DEVICE uint32_t shared_at(uint32_t byte) {
    return (uint32_t)__cvta_generic_to_shared(shared + byte);
}

TCMM_DEVICE void expect(bool fact) {
    if (!fact)
        __trap();
}

/* `ones` is BOX_BYTES of global memory, full of bf16 ones. */
#define FAULT(name) TCMM_DEVICE void name(const uint32_t *ones, bool faulty)

FAULT(misaligned_vector) {
    expect(((const uint4 *)(ones + faulty))->w == ones[0]);
}

FAULT(global_overrun) {
    expect(ones[BOX_BYTES / 4 - 1 + faulty] == ones[0]);
}

FAULT(shared_overrun) {
    shared[2 * BOX_BYTES - 1 + faulty] = 0;
}

FAULT(divergent_barrier) {
    if (faulty && threadIdx.x < 64)
        __syncthreads();
    else
        __syncthreads();
}

FAULT(divergent_shuffle) {
    if (!faulty || threadIdx.x != 3)
        expect(__shfl_xor_sync(~0U, threadIdx.x, 1) == (threadIdx.x ^ 1));
}

FAULT(missing_barrier) {
    for (uint32_t round = 0; round < ROUNDS; round++) {
        shared_store_32(shared_at(4 * threadIdx.x), round);
        __syncthreads(); /* those stores, before the reads */
        expect(shared_load(shared_at(4 * (threadIdx.x ^ 32)), 4) == round);
        if (!faulty)
            __syncthreads(); /* those reads, before the next stores */
    }
}

FAULT(missing_copy_wait) {
    async_copy_word(shared_at(4 * threadIdx.x), ones);
    async_copy_commit();
    async_copy_wait(faulty);
    expect(shared_load(shared_at(4 * threadIdx.x), 4) == ones[0]);
}

FAULT(early_exit_of_peer) {
    cluster_sync(); /* both blocks' starts, before the store */
    if (cluster_rank() == 0)
        for (int round = 0; round < ROUNDS; round++) {
            cluster_store_128(cluster_address(shared_at(0), 1), uint4{});
            __syncthreads();
        }
    if (!faulty)
        cluster_sync(); /* the stores, before their target exits */
}

FAULT(missing_cluster_wait) {
    if (threadIdx.x == 0)
        mbarrier_init(shared_at(0), 1);
    __syncthreads(); /* that set-up, before the barrier's use */
    cluster_arrive();
    if (!faulty || threadIdx.x >= 32)
        cluster_wait();
    if (threadIdx.x == 32)
        mbarrier_arrive(shared_at(0));
    mbarrier_wait(shared_at(0), 0);
}

/* A ring of one stage: a warp loads it, and a warpgroup multiplies it by itself. */
TCMM_DEVICE void pipeline(const uint32_t *ones, uint32_t bytes, bool releases_early, bool waits) {
    const uint32_t full = shared_at(0), empty = shared_at(8), stage = shared_at(1024);
    if (threadIdx.x == 0) {
        mbarrier_init(full, 1);
        mbarrier_init(empty, 1);
    }
    __syncthreads(); /* the barriers' set-up, before their use */
    for (uint32_t round = 0; round < ROUNDS && threadIdx.x == 128; round++) {
        mbarrier_wait(empty, round % 2 ^ 1);
        mbarrier_arrive_expecting(full, BOX_BYTES);
        tma_load_bytes(stage, ones, bytes, full, 0);
    }
    for (uint32_t round = 0; round < ROUNDS && threadIdx.x < 128; round++) {
        mbarrier_wait(full, round % 2);
        wgmma(WGMMA_FIRST_ACC, 8, 0, wgmma_descriptor(stage), wgmma_descriptor(stage), false);
        wgmma_commit();
        if (threadIdx.x == 0 && releases_early)
            mbarrier_arrive(empty);
        if (waits)
            wgmma_wait_all();
        if (threadIdx.x == 0 && !releases_early)
            mbarrier_arrive(empty);
        float sums[4];
        wgmma_read_acc(WGMMA_FIRST_ACC, sums);
        expect(sums[0] == 16);
    }
}

FAULT(short_transaction) {
    pipeline(ones, BOX_BYTES - 16 * faulty, false, true);
}

FAULT(early_release) {
    pipeline(ones, BOX_BYTES, faulty, true);
}

FAULT(missing_wgmma_wait) {
    pipeline(ones, BOX_BYTES, false, !faulty);
}

FAULT(missing_grid_wait) {
    expect(ones[0] != 0);
}

#define RUN_IF_NAMED(fault)        \
    if (strcmp(name, #fault) == 0) \
    return fault(ones, faulty)

extern "C" __global__ void TCMM_NAME(const char *name, const uint32_t *ones, bool faulty) {
    if (!faulty || strcmp(name, "missing_grid_wait") != 0)
        grid_wait_for_previous();
    RUN_IF_NAMED(misaligned_vector);
    RUN_IF_NAMED(global_overrun);
    RUN_IF_NAMED(shared_overrun);
    RUN_IF_NAMED(divergent_barrier);
    RUN_IF_NAMED(divergent_shuffle);
    RUN_IF_NAMED(missing_barrier);
    RUN_IF_NAMED(missing_copy_wait);
    RUN_IF_NAMED(early_exit_of_peer);
    RUN_IF_NAMED(missing_cluster_wait);
    RUN_IF_NAMED(short_transaction);
    RUN_IF_NAMED(early_release);
    RUN_IF_NAMED(missing_wgmma_wait);
    RUN_IF_NAMED(missing_grid_wait);
    __trap();
}
