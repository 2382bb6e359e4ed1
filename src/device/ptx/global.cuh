/* Loads with a cache hint, and predicated stores. All are coherent, and stay where they are
 * written. */
#pragma once

#include "device/params.h"

/* A miss brings the whole 128-byte line into L2, where the next panel will look for it. */
TCMM_DEVICE uint2 global_load_8(const void *address) {
    uint2 value;
    asm volatile("ld.global.L2::128B.v2.b32 {%0, %1}, [%2];"
                 : "=r"(value.x), "=r"(value.y)
                 : "l"(address)
                 : "memory");
    return value;
}

/* As global_load_8 for 1, 2 or 4 bytes, with no branch. Gives `otherwise` unless `wanted`. */
TCMM_DEVICE uint32_t global_load_or(bool wanted, const void *address, int bytes,
                                    uint32_t otherwise) {
#define GLOBAL_LOAD_OR(type)                                                                      \
    asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.L2::128B." type " %0, [%1];}" \
                 : "+r"(otherwise)                                                                \
                 : "l"(address), "r"((int)wanted)                                                 \
                 : "memory")
    if (bytes == 4)
        GLOBAL_LOAD_OR("u32");
    else if (bytes == 2)
        GLOBAL_LOAD_OR("u16");
    else
        GLOBAL_LOAD_OR("u8");
#undef GLOBAL_LOAD_OR
    return otherwise;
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

/* Given an `if`, the compiler would move the address's arithmetic into a branch. */
TCMM_DEVICE void global_store_128_if(bool wanted, void *address, uint4 value) {
    asm volatile(
        "{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v4.b32 [%1], {%2, %3, %4, %5};}" ::"r"(
            (int)wanted),
        "l"(address), "r"(value.x), "r"(value.y), "r"(value.z), "r"(value.w)
        : "memory");
}

/* `bytes` is 2 or 4. */
TCMM_DEVICE void global_store_if(bool wanted, void *address, uint32_t value, int bytes) {
    if (bytes == 4)
        asm volatile(
            "{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.b32 [%1], %2;}" ::"r"((int)wanted),
            "l"(address), "r"(value)
            : "memory");
    else
        asm volatile(
            "{.reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.b16 [%1], %2;}" ::"r"((int)wanted),
            "l"(address), "r"(value)
            : "memory");
}
