#pragma once

#include "device/params.h"

struct alignas(64) tensor_map {
    uint64_t opaque[16];
};

TCMM_DEVICE void tma_load_multicast(uint32_t to, const tensor_map *map, int x, int y, int z,
                                    uint32_t barrier, uint64_t, uint16_t blocks) {
    sim_tma_load(to, sim_box{map, 3, {x, y, z}}, barrier, blocks);
}

TCMM_DEVICE void tma_load(uint32_t to, const tensor_map *map, int x, int y, int z, uint32_t barrier,
                          uint64_t policy) {
    tma_load_multicast(to, map, x, y, z, barrier, policy, 0);
}

TCMM_DEVICE void tma_load_rank_4(uint32_t to, const tensor_map *map, int4 at, uint32_t barrier,
                                 uint16_t blocks) {
    sim_tma_load(to, sim_box{map, 4, {at.x, at.y, at.z, at.w}}, barrier, blocks);
}

TCMM_DEVICE void tma_load_bytes(uint32_t to, const void *from, uint32_t bytes, uint32_t barrier,
                                uint64_t) {
    sim_bulk_load(to, from, bytes, barrier);
}

#define tma_prefetch(...) ((void)0)
#define tma_prefetch_bytes(...) ((void)0)

TCMM_DEVICE void tma_store(const tensor_map *map, int x, int y, int z, uint32_t from, uint64_t) {
    sim_tma_store(sim_box{map, 3, {x, y, z}}, from);
}

TCMM_DEVICE void tma_store_rank_4(const tensor_map *map, int4 at, uint32_t from) {
    sim_tma_store(sim_box{map, 4, {at.x, at.y, at.z, at.w}}, from);
}

TCMM_DEVICE void tma_commit_stores(void) {
    sim_commit_stores();
}

TCMM_DEVICE void tma_wait_older_stores_read(void) {
    sim_wait_for_stores(2);
}

TCMM_DEVICE void tma_wait_stores_read(uint32_t pending) {
    sim_wait_for_stores(pending == 1 || pending == 3 ? pending : 0);
}

#define tma_prefetch_map(map) ((void)(map))
#define prefetch_to_l2(address) ((void)(address))
