#pragma once

#include "device/params.h"

UNCHECKED uint2 global_load_8(const void *address) {
    return *(const uint2 *)sim_global(address, 8);
}

UNCHECKED uint32_t global_load_or(bool wanted, const void *address, int bytes, uint32_t otherwise) {
    if (!wanted)
        return otherwise;
    uint32_t value = 0;
    memcpy(&value, sim_global(address, bytes), bytes);
    return value;
}

TCMM_DEVICE uint2 global_stream_8(const void *address) {
    return global_load_8(address);
}

UNCHECKED void global_store_128_if(bool wanted, void *address, uint4 value) {
    if (wanted)
        *(uint4 *)sim_global(address, 16) = value;
}

UNCHECKED void global_store_if(bool wanted, void *address, uint32_t value, int bytes) {
    if (wanted)
        memcpy(sim_global(address, bytes), &value, bytes);
}
