/* Coherent loads of aligned vectors, which stay where they are written. Each gives zeros unless
 * `wanted`: a predicate keeps branches out of a run of loads. */
#pragma once

#include "device/params.h"

TCMM_DEVICE uint4 global_load_16_if(bool wanted, const void *address) {
    uint4 value = {};
    asm volatile("{.reg .pred p; setp.ne.b32 p, %4, 0; @p ld.global.v4.b32 {%0, %1, %2, %3}, [%5];}"
                 : "+r"(value.x), "+r"(value.y), "+r"(value.z), "+r"(value.w)
                 : "r"((int)wanted), "l"(address)
                 : "memory");
    return value;
}

TCMM_DEVICE uint2 global_load_8_if(bool wanted, const void *address) {
    uint2 value = {};
    asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.v2.b32 {%0, %1}, [%3];}"
                 : "+r"(value.x), "+r"(value.y)
                 : "r"((int)wanted), "l"(address)
                 : "memory");
    return value;
}

/* For data that is read once: the caches evict it first, and a miss brings its whole line to L2. */
TCMM_DEVICE uint4 global_stream_16_if(bool wanted, const void *address) {
    uint4 value = {};
    asm volatile("{.reg .pred p; setp.ne.b32 p, %4, 0;"
                 " @p ld.global.cs.L2::128B.v4.b32 {%0, %1, %2, %3}, [%5];}"
                 : "+r"(value.x), "+r"(value.y), "+r"(value.z), "+r"(value.w)
                 : "r"((int)wanted), "l"(address)
                 : "memory");
    return value;
}
