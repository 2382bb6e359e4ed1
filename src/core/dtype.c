#include "core/dtype.h"

static const char *const names[] = {
    [TCMM_F16] = "f16",   [TCMM_BF16] = "bf16",       [TCMM_F32] = "f32",
    [TCMM_TF32] = "tf32", [TCMM_F32FAST] = "f32fast", [TCMM_E4M3] = "e4m3",
    [TCMM_E5M2] = "e5m2", [TCMM_S8] = "s8",           [TCMM_S32] = "s32",
};

const char *tcmm_type_name(tcmm_dtype dtype) {
    return tcmm_type_bytes(dtype) ? names[dtype] : NULL;
}

tcmm_dtype tcmm_type_from_name(const char *name) {
    for (size_t i = 1; name && i < sizeof names / sizeof *names; i++)
        if (strcmp(name, names[i]) == 0)
            return (tcmm_dtype)i;
    return TCMM_NO_TYPE;
}
