/* The Hopper kernel for FP32 and complex FP32 that needs no workspace: its producers make the
 * planes of each stage (unpacked/produce.cuh), from any strides and pointer batch. Its consumers
 * are those of wgmma_blas.cu, but learn of values that need FP64 only as each stage arrives. */
#include "device/ptx/grid.cuh"
#include "engines/wgmma/blas/finish.cuh"
#include "engines/wgmma/fp64.cuh"
#include "engines/wgmma/unpacked/produce.cuh"

enum {
    UNPACKED_THREADS = TCMM_UNPACKED_THREADS(TILE_M),
    REGISTERS_TO_CONSUME = TURNS > 1 ? 160 : 176,
    REGISTERS_TO_PRODUCE = 80
};

static_assert(LEAST_N == TILE_M && TILE_N == TILE_M, "the producers of a and of b are alike");
static_assert(CONSUMERS * REGISTERS_TO_CONSUME + 2 * TURNS * REGISTERS_TO_PRODUCE <=
                  65536 / UNPACKED_THREADS / 8 * 8 * (UNPACKED_THREADS / 128),
              "a claim beyond the block's registers would wait for ever");

TCMM_DEVICE int largest_exponent(uint32_t peaks) {
    enum { BIAS = 127 };
    const uint4 of_warps = shared_load_128(peaks);
    return (int)max(max(of_warps.x, of_warps.y), max(of_warps.z, of_warps.w)) - BIAS;
}

/* As needs_fp64, for one full stage: whether a value is too large to lift, or a sum of 64 lifted
 * products could pass 2^127. */
TCMM_DEVICE bool stage_needs_fp64(uint32_t stage) {
    enum { LIFTED_BOUND = TCMM_F32_LIFT_EXPONENT + 1, PANEL_LOG2 = 6, TOP = 127 };
    const int a = largest_exponent(stage_peaks(stage));
    const int b = largest_exponent(stage_peaks(stage) + 4 * sizeof(uint32_t));
    return max(a, b) >= TCMM_F32_LIFT_LIMIT_EXPONENT || a + b + 2 * LIFTED_BOUND + PANEL_LOG2 > TOP;
}

/* As a step of multiply_in_fp64, whose FP64 sums would not fit this kernel's registers. So each
 * step's sums are rounded and added in FP32, as the planes' are. */
TCMM_DEVICE void add_stage_in_fp64(const tcmm_wgmma_params *p, uint32_t warp, uint32_t stage,
                                   sum_t sums[SUMS]) {
    widen_b(p, stage);
    const uint32_t lane = opaque(threadIdx.x) % 32; /* or its offsets would take up registers */
    uint32_t own[LANE_PIECES];
    double a[LANE_PIECES][2][PIECE_VALUES];
#pragma unroll
    for (int piece = 0; piece < LANE_PIECES; piece++) {
        own[piece] =
            stage + lane / 4 * TCMM_PANEL_BYTES + (lane % 4 * LANE_PIECES + piece ^ lane / 4) * 16;
#pragma unroll
        for (int half = 0; half < 2; half++)
            join_planes(own[piece] + (first_row_in_tile(warp) + 8 * half) * TCMM_PANEL_BYTES,
                        PLANE_BYTES, a[piece][half]);
    }
#pragma unroll 1
    for (int fragment = 0; fragment < FRAGMENTS; fragment++) {
        double wide[4] = {};
#pragma unroll
        for (int piece = 0; piece < LANE_PIECES; piece++) {
            double b[PIECE_VALUES];
            load_widened(own[piece] + PLANES * PLANE_BYTES + fragment * 8 * TCMM_PANEL_BYTES,
                         PLANE_BYTES, b);
#pragma unroll
            for (int k = 0; k < PIECE_VALUES; k += 2) {
                const double rows[4] = {a[piece][0][k], a[piece][1][k], a[piece][0][k + 1],
                                        a[piece][1][k + 1]};
                dmma(wide, rows, &b[k]);
            }
        }
        /* The sums go once round their registers, which lets the loop stay rolled. */
        sum_t added[4];
#pragma unroll
        for (int i = 0; i < 4; i++)
            added[i] = sums[i] + (float)wide[i];
#pragma unroll
        for (int i = 0; i < SUMS; i++)
            sums[i] = i + 4 < SUMS ? sums[i + 4] : added[i % 4];
    }
}

/* From the first stage that needs FP64, the rest of the unit is multiplied so. */
TCMM_DEVICE void multiply_unit(const tcmm_wgmma_params *p, uint32_t warp, ring_position *at,
                               uint32_t steps, sum_t sums[ACCS][SUMS]) {
    stage_zero zero = stage_zero_of(p, warp);
    /* Every thread reads the peaks, so every thread releases the stage. */
    zero.release = cluster_address(empty_barrier(0), cluster_rank());
    start_strip(NULL, warp, 0, 0, sums[0]);
    wgmma_write_acc(WGMMA_FIRST_ACC, sums[0]);
#pragma unroll 1
    for (; steps > 0; steps--) {
        wait_until_full(zero, *at);
        if (stage_needs_fp64(at->stage))
            break;
        multiply_promoted(p, zero, at, 1, loop_kind{TILE_N, 0});
    }
    wgmma_read_acc(WGMMA_FIRST_ACC, sums[0]);
#pragma unroll 1
    for (; steps > 0; steps--, ring_advance(p, at)) {
        wait_until_full(zero, *at);
        add_stage_in_fp64(p, warp, stage_start(p, at->stage), sums[0]);
        release_stage(zero, at->stage);
    }
}

extern "C" __global__ void __launch_bounds__(UNPACKED_THREADS, 1)
    TCMM_NAME(const __grid_constant__ tcmm_unpacked_params unpacked) {
    wgmma_declare_registers();
    const tcmm_wgmma_params *p = &unpacked.blas.ring;
#pragma unroll
    for (int stage = 0; stage < TCMM_UNPACKED_STAGES(TILE_M) && threadIdx.x == 0; stage++) {
        mbarrier_init(full_barrier(stage), 32 * PRODUCER_WARPS);
        mbarrier_init(empty_barrier(stage), 32 * CONSUMER_WARPS);
    }
    __syncthreads(); /* the barriers' set-up, before their use */
    grid_admit_next();
    grid_wait_for_previous();
    if (has_nothing_to_do(&unpacked.blas))
        return;
    if (warp_index() >= CONSUMER_WARPS) {
        RELEASE_REGISTERS(REGISTERS_TO_PRODUCE);
        produce_planes(&unpacked, warp_index() - CONSUMER_WARPS);
        if (p->cluster_k > 1)
            join_cluster_sum();
        return;
    }
    CLAIM_REGISTERS(REGISTERS_TO_CONSUME);
    ring_position at = {0, 0};
    for (uint32_t index = blockIdx.x; index < p->units; index += gridDim.x) {
        sum_t sums[ACCS][SUMS];
        multiply_unit(p, warp_index(), &at, unit_at(p, index).steps, sums);
        store_unit(&unpacked.blas, warp_index(), unit_at(p, opaque(index)), sums);
    }
}
