/* The Tensor Memory Accelerator: asynchronous copies of boxes of a tensor, by default of rank 3. */
#pragma once

#include "device/params.h"

/* A CUtensorMap. */
typedef struct __align__(64) {
    uint64_t opaque[16];
}
tensor_map;

TCMM_DEVICE void tma_prefetch_map(const tensor_map *map) {
    asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

TCMM_DEVICE void tma_load(uint32_t to, const tensor_map *map, int x, int y, int z, uint32_t barrier,
                          uint64_t policy) {
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 ".L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to),
                 "l"(map), "r"(x), "r"(y), "r"(z), "r"(barrier), "l"(policy)
                 : "memory");
}

/* Delivers the box to, and signals the barrier of, each block whose rank is set in `blocks`. */
TCMM_DEVICE void tma_load_multicast(uint32_t to, const tensor_map *map, int x, int y, int z,
                                    uint32_t barrier, uint64_t policy, uint16_t blocks) {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".multicast::cluster.L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6, %7;" ::"r"(to),
        "l"(map), "r"(x), "r"(y), "r"(z), "r"(barrier), "h"(blocks), "l"(policy)
        : "memory");
}

/* As tma_load for a tensor of rank 4, and by multicast unless `blocks` is 0. */
TCMM_DEVICE void tma_load_rank_4(uint32_t to, const tensor_map *map, int4 at, uint32_t barrier,
                                 uint16_t blocks) {
    if (blocks)
        asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     ".multicast::cluster [%0], [%1, {%2, %3, %4, %5}], [%6], %7;" ::"r"(to),
                     "l"(map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "r"(barrier), "h"(blocks)
                     : "memory");
    else
        asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(to),
                     "l"(map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "r"(barrier)
                     : "memory");
}

/* Copies plain bytes. Both addresses and the count are multiples of 16. */
TCMM_DEVICE void tma_load_bytes(uint32_t to, const void *from, uint32_t bytes, uint32_t barrier,
                                uint64_t policy) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
                 " [%0], [%1], %2, [%3], %4;" ::"r"(to),
                 "l"(from), "r"(bytes), "r"(barrier), "l"(policy)
                 : "memory");
}

/* These two bring what a load would into L2, which is coherent, so they need no ordering. */
TCMM_DEVICE void tma_prefetch(const tensor_map *map, int x, int y, int z, uint64_t policy) {
    asm volatile(
        "cp.async.bulk.prefetch.tensor.3d.L2.global.L2::cache_hint [%0, {%1, %2, %3}], %4;" ::"l"(
            map),
        "r"(x), "r"(y), "r"(z), "l"(policy));
}

TCMM_DEVICE void tma_prefetch_bytes(const void *from, uint32_t bytes, uint64_t policy) {
    asm volatile("cp.async.bulk.prefetch.L2.global.L2::cache_hint [%0], %1, %2;" ::"l"(from),
                 "r"(bytes), "l"(policy));
}

TCMM_DEVICE void tma_store(const tensor_map *map, int x, int y, int z, uint32_t from,
                           uint64_t policy) {
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group.L2::cache_hint"
                 " [%0, {%1, %2, %3}], [%4], %5;" ::"l"(map),
                 "r"(x), "r"(y), "r"(z), "r"(from), "l"(policy)
                 : "memory");
}

TCMM_DEVICE void tma_store_rank_4(const tensor_map *map, int4 at, uint32_t from) {
    asm volatile("cp.async.bulk.tensor.4d.global.shared::cta.bulk_group"
                 " [%0, {%1, %2, %3, %4}], [%5];" ::"l"(map),
                 "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "r"(from)
                 : "memory");
}

TCMM_DEVICE void tma_commit_stores(void) {
    asm volatile("cp.async.bulk.commit_group;" ::: "memory");
}

/* Waits until all but the last two of this thread's groups have read their source. */
TCMM_DEVICE void tma_wait_older_stores_read(void) {
    asm volatile("cp.async.bulk.wait_group.read 2;" ::: "memory");
}

/* Waits until all but the last `pending` (0, 1 or 3) of this thread's groups have read their
 * source. */
TCMM_DEVICE void tma_wait_stores_read(uint32_t pending) {
    if (pending == 1)
        asm volatile("cp.async.bulk.wait_group.read 1;" ::: "memory");
    else if (pending == 3)
        asm volatile("cp.async.bulk.wait_group.read 3;" ::: "memory");
    else
        asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

TCMM_DEVICE void prefetch_to_l2(const void *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}
