#pragma once

#include "device/params.h"

UNCHECKED uint4 global_load_16_if(bool wanted, const void *address) {
    return wanted ? *(const uint4 *)sim_global(address, 16) : uint4{};
}

UNCHECKED uint2 global_load_8_if(bool wanted, const void *address) {
    return wanted ? *(const uint2 *)sim_global(address, 8) : uint2{};
}

TCMM_DEVICE uint4 global_stream_16_if(bool wanted, const void *address) {
    return global_load_16_if(wanted, address);
}
