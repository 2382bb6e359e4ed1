/* Loads from global memory with a cache hint. All are coherent, and stay where they are written. */
#pragma once

#include "kernels/params.h"

/* A miss brings the whole 128-byte line into L2, where the next panel will look for it. */
TCMM_DEVICE uint2 global_load_8(const void *address) {
    uint2 value;
    asm volatile("ld.global.L2::128B.v2.b32 {%0, %1}, [%2];"
                 : "=r"(value.x), "=r"(value.y)
                 : "l"(address)
                 : "memory");
    return value;
}

/* For data that is read once: the caches evict it first. */
TCMM_DEVICE uint2 global_stream_8(const void *address) {
    uint2 value;
    asm volatile("ld.global.cs.v2.b32 {%0, %1}, [%2];"
                 : "=r"(value.x), "=r"(value.y)
                 : "l"(address)
                 : "memory");
    return value;
}
