/* The fma engine: its cost model and its launch. */
#include <assert.h>

#include "kernels/fma/params.h"
#include "plan/product.h"
#include "plan/simple.h"

static_assert(sizeof(tcmm_fma_params) <= TCMM_MAX_PARAMS_BYTES, "the params must fit");

/* The model's figures come from instruction counts and usual latencies, not from timing. */
static const double launch_us = 2.0;
static const double round_latency_cycles = 900; /* loads from memory, then stores and a barrier */
static const double memory_efficiency = 0.85;
enum {
    ISSUE_LANES = 128,        /* thread instructions that an SM issues in a cycle */
    ROUND_INSTRUCTIONS = 130, /* for each thread, to load and store its part of a pair of slabs */
    UNIT_INSTRUCTIONS = 300,  /* for each thread, to find its tile */
    SUM_INSTRUCTIONS = 30     /* to store one sum */
};

static int input_bytes(const tcmm_view *operand) {
    return (int)tcmm_max(tcmm_type_bytes((tcmm_dtype)operand->dtype), 1);
}

static int64_t step_k_of(const tcmm_product *product) {
    return TCMM_PANEL_BYTES / input_bytes(&product->a);
}

/* The cycles that `units` tiles take, each over `k`. A round of slabs is bound by issue slots, by
 * shared memory or, with few blocks on an SM to hide it, by latency. */
static double units_cycles(const tcmm_plan *plan, int64_t units, int64_t k, bool alone_on_sm) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const double threads = (double)tcmm_threads_of(plan->variant);
    const double sums = variant->tile_m * variant->tile_n / threads;
    const int slab_k = TCMM_FMA_SLAB_K(variant->tile_m, variant->tile_n);
    /* Small blocks of sums reuse too little of what they read from shared memory. */
    const double slots_per_sum = sums > 16 ? 1.25 : sums > 4 ? 1.5 : 3.0;
    const double integer_factor = variant->input == TCMM_INPUT_S8 ? 2 : 1;
    const double round_cycles =
        (slab_k * sums * slots_per_sum * integer_factor + ROUND_INSTRUCTIONS) * threads /
        ISSUE_LANES;
    const double fixed_cycles =
        (UNIT_INSTRUCTIONS + sums * SUM_INSTRUCTIONS) * threads / ISSUE_LANES;
    const double rounds = (double)tcmm_ceil_div(k, slab_k);
    const int64_t on_each_sm = tcmm_ceil_div(units, plan->sms);
    const int64_t resident =
        alone_on_sm ? 1 : TCMM_FMA_BLOCKS_PER_SM(variant->tile_m, variant->tile_n);
    const double busy = (double)on_each_sm * (rounds * round_cycles + fixed_cycles);
    const double waiting =
        (double)tcmm_ceil_div(on_each_sm, resident) *
        ((rounds + 1) * (round_latency_cycles + round_cycles / 2) + fixed_cycles);
    return fmax(busy, waiting);
}

static double memory_us(const tcmm_product *product, const tcmm_facts *facts) {
    const double bytes = tcmm_input_bytes(product) + tcmm_output_bytes(product);
    return bytes / (facts->memory_gbps * 1e3 * memory_efficiency);
}

/* Threads store along rows, so a d that runs down its columns costs a transaction an element. */
static double scatter_cycles(const tcmm_plan *plan, const tcmm_product *product) {
    if (!tcmm_runs_down(&product->out.d) || product->n == 1)
        return 0;
    return (double)product->batch * (double)product->m * (double)product->n / plan->sms / 2;
}

double tcmm_fma_us(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts) {
    const tcmm_product *product = &work->product;
    const int64_t splits = work->partials.splits;
    const int64_t ranges = (work->order.tiles - work->partials.first_tile) * splits;
    const int64_t step_k = step_k_of(product);
    const int64_t range_k = tcmm_ceil_div(tcmm_ceil_div(product->k, step_k), splits) * step_k;
    const bool alone_on_sm = plan->sms < facts->sms;
    const double cycles = units_cycles(plan, work->partials.first_tile, product->k, alone_on_sm) +
                          units_cycles(plan, ranges, range_k, alone_on_sm) +
                          scatter_cycles(plan, product);
    return launch_us + fmax(cycles / facts->clock_mhz, memory_us(product, facts));
}

/* Multiplies without overflow: a stride along an extent of 1 may hold anything. */
static int64_t scaled_stride(int64_t stride, int64_t factor) {
    return (int64_t)((uint64_t)stride * (uint64_t)factor);
}

static tcmm_fma_walk walk_of(const tcmm_view *operand, int slab_k, bool negative_padding) {
    const tcmm_dtype dtype = (tcmm_dtype)operand->dtype;
    const int bytes = input_bytes(operand);
    const bool along_k = !tcmm_runs_down(operand);
    const int64_t row_bytes = scaled_stride(operand->row_stride, bytes);
    const int64_t col_bytes = scaled_stride(operand->col_stride, bytes);
    const uint32_t sign = dtype == TCMM_S8 ? 0 : 0x80000000U >> (32 - 8 * bytes);
    return (tcmm_fma_walk){.element_stride = along_k ? col_bytes : row_bytes,
                           .line_stride = along_k ? row_bytes : col_bytes,
                           .slab_stride = scaled_stride(col_bytes, slab_k),
                           .along_k = along_k,
                           .vector = bytes == 4 && tcmm_has_vectors(operand, along_k),
                           .bytes = bytes,
                           .decodes = dtype != TCMM_F32 && dtype != TCMM_F32FAST,
                           .padding = negative_padding ? sign : 0};
}

void tcmm_fma_launch(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts,
                     tcmm_launch *launch) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    const tcmm_product *product = &work->product;
    const tcmm_partials *partials = &work->partials;
    const int slab_k = TCMM_FMA_SLAB_K(variant->tile_m, variant->tile_n);
    const int64_t step_k = step_k_of(product);
    const tcmm_fma_params params = {.product = *product,
                                    .walk_a = walk_of(&product->a, slab_k, true),
                                    .walk_b = walk_of(&product->b, slab_k, false),
                                    .form = tcmm_quad_form_of(&product->out),
                                    .order = work->order,
                                    .partials = *partials,
                                    .units = (uint32_t)tcmm_work_units(work),
                                    .steps = (uint32_t)tcmm_ceil_div(product->k, step_k),
                                    .step_k = (uint32_t)step_k};
    tcmm_launch_units(plan, facts, plan->variant, params.units, &params, sizeof params, launch);
}
