/* The columns of the variant table (variants.def). Valid as C and as CUDA. */
#ifndef TCMM_KERNELS_VARIANTS_H
#define TCMM_KERNELS_VARIANTS_H

/* A family is one source file. The values are macros so that ptx/ can test them with #if. */
#define TCMM_FAMILY_FMA 0    /* fma/fma.cu */
#define TCMM_FAMILY_MMA 1    /* mma/mma.cu */
#define TCMM_FAMILY_WGMMA 2  /* wgmma/wgmma.cu */
#define TCMM_FAMILY_PACK 3   /* pack/pack.cu */
#define TCMM_FAMILY_RANGE 4  /* pack/range.cu */
#define TCMM_FAMILY_REDUCE 5 /* reduce/reduce.cu */

/* What the row's image holds. */
#define TCMM_TARGET_ANY 0   /* sm_75, sm_80 and sm_90 cubins, and compute_75 PTX */
#define TCMM_TARGET_SM75 1  /* an sm_75 cubin, and compute_75 PTX */
#define TCMM_TARGET_SM80 2  /* sm_80 and sm_90 cubins, and compute_80 PTX */
#define TCMM_TARGET_SM90A 3 /* an sm_90a cubin */

/* The arithmetic that a row does on its inputs. */
#define TCMM_INPUT_ANY 0
#define TCMM_INPUT_F16 1
#define TCMM_INPUT_BF16 2
#define TCMM_INPUT_TF32 3
#define TCMM_INPUT_S8 4
#define TCMM_INPUT_FP8 5     /* either FP8 type on either side, with FP32 sums */
#define TCMM_INPUT_FP8FAST 6 /* the same, with sums left in the Tensor Core */
#define TCMM_INPUT_F32 7     /* on Tensor Cores: three bf16 planes, six products */
#define TCMM_INPUT_F32FAST 8 /* two scaled f16 planes, three products */

/* How a row divides its work. */
#define TCMM_MODE_PLAIN 0
#define TCMM_MODE_PINGPONG 1 /* wgmma: consumers take whole tiles in turn */
#define TCMM_MODE_DIRECT 2   /* wgmma: producers can load operands that TMA cannot */
#define TCMM_MODE_THIN 3     /* fma: FP32 alone; threads share the k of each sum */

/* The 16-bit types and tf32 have tiles of every multiple of 8 columns. Past 32 the rest have every
 * other: all that s8 allows, and enough where each takes much more code. */
#define TCMM_WIDTH_GRAIN(input, width) ((input) <= TCMM_INPUT_TF32 || (width) <= 32 ? 8 : 16)
#define TCMM_HAS_WIDTH(input, least_n, tile_n, width) \
    ((width) >= (least_n) && (width) <= (tile_n) && (width) % TCMM_WIDTH_GRAIN(input, width) == 0)

typedef struct {
    const char *name;
    int family, target, input;
    int tile_m, tile_n;
    int groups; /* wgmma: consumer warpgroups; otherwise warps */
    int mode;
    int depth;   /* wgmma: 128-byte panels of k in a stage; otherwise stages */
    int least_n; /* wgmma: a plan may narrow the tile down to this; otherwise tile_n */
} tcmm_variant;

/* Each row's index, as TCMM_ROW_tcmm_fma_f32_128x128. */
enum {
#define TCMM_KERNEL(name, ...) TCMM_ROW_##name,
#include "kernels/variants.def"
#undef TCMM_KERNEL
    TCMM_VARIANT_COUNT
};

#endif
