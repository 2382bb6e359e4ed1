/* Properties of every plan that the planner lists, on seeded operations of all sizes. */
#include <math.h>
#include <string.h>
#include <time.h>

#include "core/validate.h"
#include "device/pack/params.h"
#include "engines/gemv/gemv.h"
#include "engines/tiny/params.h"
#include "engines/wgmma/cost.h"
#include "engines/wgmma/widths.h"
#include "plan/cost.h"
#include "support/random.h"
#include "support/suite.h"

/* No memory is touched, so addresses are only far apart. */
enum { A_AT = 1, B_AT, D_AT, WORKSPACE_AT };

static void *region(int which) {
    return tcmm_address(NULL, (int64_t)which << 44);
}

static tcmm_op canonical(tcmm_op given) {
    tcmm_op op;
    assert_int_equal(tcmm_validate_op(&given, false, &op), TCMM_OK);
    return op;
}

static tcmm_op product_of(tcmm_dtype in, int64_t m, int64_t n, int64_t k) {
    return tcmm_matmul(tcmm_row_major(region(A_AT), in, m, k),
                       tcmm_col_major(region(B_AT), in, k, n),
                       tcmm_row_major(region(D_AT), in == TCMM_S8 ? TCMM_S32 : TCMM_F32, m, n));
}

static int64_t random_size(test_rng *rng, int most_log2) {
    const int64_t size = test_between(rng, 1, INT64_C(1) << test_between(rng, 0, most_log2));
    return test_one_in(rng, 2) ? size : (size + 63) / 64 * 64;
}

static void lay_out_randomly(test_rng *rng, tcmm_matrix *matrix) {
    void *data =
        tcmm_address(matrix->data, test_one_in(rng, 6) ? tcmm_type_bytes(matrix->dtype) : 0);
    *matrix = (test_one_in(rng, 2) ? tcmm_row_major : tcmm_col_major)(data, matrix->dtype,
                                                                      matrix->rows, matrix->cols);
}

static tcmm_op random_op(test_rng *rng) {
    static const tcmm_dtype types[] = {TCMM_F16,     TCMM_BF16, TCMM_F32, TCMM_TF32,
                                       TCMM_F32FAST, TCMM_E4M3, TCMM_S8};
    const tcmm_dtype in = types[test_between(rng, 0, COUNT_OF(types) - 1)];
    const int64_t m = random_size(rng, 13);
    const int64_t n = random_size(rng, 13);
    tcmm_op op = product_of(in, m, n, random_size(rng, 16));
    lay_out_randomly(rng, &op.a);
    lay_out_randomly(rng, &op.b);
    lay_out_randomly(rng, &op.d);
    op.batch = test_one_in(rng, 4) ? test_between(rng, 2, 20) : 1;
    op.b.batch_stride *= !test_one_in(rng, 3);
    op.flags = test_one_in(rng, 5) ? TCMM_REPRODUCIBLE : 0;
    return canonical(op);
}

static tcmm_limits random_limits(test_rng *rng) {
    static const size_t sizes[] = {0, 16 << 20, TCMM_MAX_WORKSPACE_BYTES, SIZE_MAX};
    tcmm_limits limits = {.workspace_bytes = sizes[test_between(rng, 0, 3)]};
    limits.sm_limit = test_one_in(rng, 4) ? (int32_t)test_between(rng, 1, 140) : 0;
    return limits;
}

static int64_t piece_count(const tcmm_plan *plan, const tcmm_op *op) {
    const tcmm_product product = tcmm_product_of(op, plan->swap);
    const tcmm_extent pieces = tcmm_piece_counts(plan, &product);
    return tcmm_saturating_mul(pieces.batch * pieces.m * pieces.n, pieces.k);
}

/* ---- What each launch must satisfy ---- */

typedef struct {
    const tcmm_op *op;
    const tcmm_limits *limits;
    const tcmm_plan *plan;
    test_rng *rng;                                   /* chooses the plans to check; NULL for all */
    int64_t multiply_adds;                           /* of this plan's launches so far */
    int64_t launches, instruction_count, tensor_ops; /* likewise */
    int checked, in_pieces;
} audit;

static void assert_in_workspace(const audit *a, const void *start, int64_t bytes) {
    const int64_t offset = (int64_t)((uintptr_t)start - (uintptr_t)region(WORKSPACE_AT));
    assert_true(offset >= 0 && bytes > 0);
    assert_true((size_t)(offset + bytes) <= a->plan->workspace_bytes);
}

static void audit_pack(const audit *a, const tcmm_launch *launch) {
    tcmm_pack_params params;
    memcpy(&params, launch->params, sizeof params);
    for (int i = 0; i < TCMM_PACK_JOBS && params.tasks[i].units; i++) {
        const tcmm_pack_job *job = &params.tasks[i].job;
        assert_in_workspace(a, job->to, job->batch * job->to_batch_bytes);
        if (job->exponents)
            assert_in_workspace(a, job->exponents, job->batch * job->rows * 4);
    }
}

static void audit_wgmma(const audit *a, const tcmm_launch *launch) {
    const tcmm_variant *variant = &tcmm_variants[launch->variant];
    tcmm_wgmma_params p;
    memcpy(&p, launch->params, sizeof p);
    const int64_t ranges = (int64_t)p.cluster_k * p.partials.splits;
    const int64_t step_k = TCMM_PANEL_BYTES / tcmm_view_bytes(&p.product.b);
    assert_in_range(p.product.k, (p.steps - 1) * step_k + 1, p.steps * step_k);
    assert_true(p.range_steps >= 1 && p.longer_ranges < ranges);
    assert_int_equal(p.range_steps * ranges + p.longer_ranges, p.steps);
    assert_int_equal(p.units, p.unsplit_units + (p.order.tiles - p.unsplit_units) * ranges);
    assert_int_equal(p.units % launch->cluster, 0);
    assert_true(p.cluster_k == 1 || launch->blocks == p.units);
    assert_in_range(p.stages, 2, TCMM_WGMMA_MAX_STAGES);
    if (tcmm_wgmma_columns_of(variant)->mode ==
        TCMM_WGMMA_DIRECT) /* producer warpgroups take the stages in turn */
        assert_int_equal(
            p.stages % (launch->threads / 128 - tcmm_wgmma_columns_of(variant)->consumers), 0);
    assert_int_equal(p.stage_bytes % 1024, 0);
    assert_true((int)p.stage_bytes <= tcmm_wgmma_config_of(a->plan)->stage_bytes);
    assert_true(p.slots == 1 || p.slots == 2 || p.slots == 4);
    /* wgmma reads a whole tile of a, however few rows the last stage holds. */
    const int64_t last_panel = TCMM_WGMMA_BARRIER_BYTES + (int64_t)(p.stages - 1) * p.stage_bytes +
                               (int64_t)(tcmm_planes(variant) - 1) * p.a.panel_bytes;
    assert_true(last_panel + (int64_t)variant->tile_m * TCMM_PANEL_BYTES <= launch->shared_bytes);
    const int64_t tile_bytes = INT64_C(4) * variant->tile_m * variant->tile_n;
    if (p.partials.first_tile < p.order.tiles)
        assert_in_workspace(a, p.partials.sums,
                            tile_bytes * (p.order.tiles - p.partials.first_tile) *
                                p.partials.splits);
    if (p.carry)
        assert_in_workspace(a, p.carry, tile_bytes * p.order.tiles);
    if (a->op->flags & TCMM_REPRODUCIBLE)
        assert_int_equal(ranges, 1);
}

static void audit_gemv(const audit *a, const tcmm_launch *launch) {
    const tcmm_variant *variant = &tcmm_variants[launch->variant];
    tcmm_gemv_params p;
    memcpy(&p, launch->params, sizeof p);
    assert_int_equal(p.n.lanes_log2 + p.k.lanes_log2, TCMM_GEMV_THREADS_LOG2);
    /* The ranges cover k, and none is empty: a block without work would not wait for the kernel
     * before it. */
    const int64_t covered = p.range_k * p.splits.value + (int64_t)p.longer_ranges * p.round_k;
    assert_in_range(p.product.k, covered - p.round_k + 1, covered);
    assert_true(p.range_k >= p.round_k && p.longer_ranges < p.splits.value);
    assert_int_equal(p.units, (int64_t)p.order.tiles * p.splits.value);
    assert_true(launch->blocks <= p.units);
    /* The cost counts on the feeds. */
    assert_true(p.aligned || a->plan->feed_a == TCMM_FEED_DIRECT ||
                a->plan->feed_b == TCMM_FEED_DIRECT);
    assert_int_equal(p.partial_sums != NULL, a->plan->splits > 1);
    if (p.partial_sums)
        assert_in_workspace(a, p.partial_sums,
                            INT64_C(4) * variant->tile_m * variant->tile_n * p.units);
    assert_false(a->op->flags & TCMM_REPRODUCIBLE);
}

static bool is_gemv(const tcmm_variant *variant) {
    return variant->engine && variant->engine->launch == tcmm_gemv_launch;
}

static tcmm_status audit_launch(const tcmm_launch *launch, void *context) {
    audit *a = context;
    const tcmm_variant *variant = &tcmm_variants[launch->variant];
    const int32_t sm_limit = a->limits->sm_limit;
    a->launches++;
    a->instruction_count += launch->instruction_count;
    a->tensor_ops += launch->tensor_ops;
    assert_true(launch->blocks > 0 && launch->blocks % launch->cluster == 0);
    assert_true(sm_limit == 0 || sm_limit >= tcmm_h100_facts.sms ||
                launch->blocks <= (uint32_t)sm_limit);
    assert_in_range(launch->shared_bytes, 0, tcmm_h100_facts.shared_bytes);
    if (!variant->engine && launch->variant != TCMM_HELPER_tcmm_range_f32fast &&
        launch->variant != TCMM_HELPER_tcmm_reduce)
        audit_pack(a, launch);
    if (!variant->engine)
        return TCMM_OK;
    if (strstr(variant->name, "_tiny_")) {
        tcmm_tiny_params tiny;
        memcpy(&tiny, launch->params, sizeof tiny);
        const tcmm_blas_product *part = &tiny.blas.product;
        a->multiply_adds +=
            tiny.tiles.value / tiny.blas.order.item.value * part->out.m * part->out.n * part->k;
        return TCMM_OK;
    }
    tcmm_product product; /* the first field of the other engines' params */
    const bool is_wgmma = variant->engine->id == TCMM_ENGINE_WGMMA;
    memcpy(&product, launch->params + (is_wgmma ? offsetof(tcmm_wgmma_params, product) : 0),
           sizeof product);
    a->multiply_adds += product.batch * product.m * product.n * product.k;
    if (is_wgmma && launch->map_count)
        audit_wgmma(a, launch);
    if (is_gemv(variant))
        audit_gemv(a, launch);
    return TCMM_OK;
}

static void audit_plan(const tcmm_plan *plan, void *context) {
    audit *a = context;
    const tcmm_op *op = a->op;
    assert_true(isfinite(plan->estimated_us) && plan->estimated_us > 0);
    assert_true(plan->workspace_bytes <= tcmm_usable_workspace(a->limits));
    const int64_t rounds = piece_count(plan, op);
    if (rounds > 200 || (a->rng && !test_one_in(a->rng, 4)))
        return;
    a->plan = plan;
    a->multiply_adds = a->launches = a->instruction_count = a->tensor_ops = 0;
    assert_int_equal(
        tcmm_plan_run(plan, op, &tcmm_h100_facts, region(WORKSPACE_AT), audit_launch, a), TCMM_OK);
    assert_int_equal(a->multiply_adds, op->batch * op->d.rows * op->d.cols * op->a.cols);
    tcmm_plan_info info;
    tcmm_plan_describe(plan, op, &tcmm_h100_facts, &info);
    assert_int_equal(info.launches, a->launches);
    assert_int_equal(info.instruction_count, a->instruction_count);
    assert_int_equal(info.tensor_ops, a->tensor_ops);
    a->checked++;
    a->in_pieces += rounds > 1;
}

static void launches_cover_the_product_within_their_limits(void **state) {
    (void)state;
    test_rng rng = {3};
    audit a = {.rng = &rng};
    for (int i = 0; i < 900; i++) {
        const tcmm_op op = random_op(&rng);
        tcmm_limits limits = random_limits(&rng);
        limits.engine = test_one_in(&rng, 5) ? TCMM_ENGINE_MMA : TCMM_ENGINE_AUTO;
        a.op = &op;
        a.limits = &limits;
        tcmm_plan_enumerate(&op, &tcmm_h100_facts, &limits, audit_plan, &a);
    }
    assert_true(a.checked > 10000 && a.in_pieces > 500);
}

/* The tightest fits in shared memory are too rare to leave to chance. */
static void every_width_runs_with_the_shortest_operands(void **state) {
    (void)state;
    static const tcmm_dtype types[] = {TCMM_BF16, TCMM_F32, TCMM_TF32, TCMM_E4M3, TCMM_S8};
    audit a = {0};
    for (int i = 0; i < COUNT_OF(types) * 4; i++) {
        const int64_t k = i % 2 ? 128 : 16384;
        const tcmm_op op = canonical(product_of(types[i / 4], 8, i / 2 % 2 ? 8 : 512, k));
        a.op = &op;
        for (int row = 0; row < tcmm_variant_count; row++) {
            const tcmm_limits limits = {.workspace_bytes = SIZE_MAX,
                                        .kernel = tcmm_variants[row].name};
            a.limits = &limits;
            tcmm_plan_enumerate(&op, &tcmm_h100_facts, &limits, audit_plan, &a);
        }
    }
    assert_true(a.checked > 10000);
}

static void gemv_launches_cover_the_product_within_their_limits(void **state) {
    (void)state;
    test_rng rng = {12};
    audit a = {0};
    for (int i = 0; i < 300; i++) {
        const tcmm_op op = random_op(&rng);
        tcmm_limits limits = random_limits(&rng);
        a.op = &op;
        a.limits = &limits;
        for (int row = 0; row < tcmm_variant_count; row++) {
            limits.kernel = tcmm_variants[row].name;
            if (is_gemv(&tcmm_variants[row]))
                tcmm_plan_enumerate(&op, &tcmm_h100_facts, &limits, audit_plan, &a);
        }
    }
    assert_true(a.checked > 10000);
}

/* ---- The choice ---- */

static tcmm_plan chosen(const tcmm_op *op, const tcmm_limits *limits) {
    tcmm_plan plan;
    assert_int_equal(tcmm_plan_choose(op, &tcmm_h100_facts, limits, &plan), TCMM_OK);
    return plan;
}

static void keep_first_best(const tcmm_plan *plan, void *context) {
    tcmm_plan *best = context;
    if (plan->estimated_us < best->estimated_us)
        *best = *plan;
}

/* Adds what the floors and the cost treat specially, and the other tests leave out. */
static tcmm_op random_op_with_epilogue(test_rng *rng) {
    tcmm_op op = random_op(rng);
    if (op.a.dtype != TCMM_S8) {
        static const tcmm_dtype outputs[] = {TCMM_F32, TCMM_BF16, TCMM_F16, TCMM_E4M3};
        op.d.dtype = outputs[test_between(rng, 0, COUNT_OF(outputs) - 1)];
        op.activation = test_one_in(rng, 4) ? TCMM_GELU_TANH : TCMM_NO_ACTIVATION;
    }
    if (op.a.dtype == TCMM_E4M3 && test_one_in(rng, 2))
        op.flags |= TCMM_FAST_ACCUMULATE;
    return op;
}

static void pruning_never_changes_the_choice(void **state) {
    (void)state;
    test_rng rng = {8};
    int in_pieces = 0;
    for (int i = 0; i < 4000; i++) {
        const tcmm_facts *facts = tcmm_gpu_models[i % TCMM_GPU_MODELS].facts;
        const tcmm_op op = random_op_with_epilogue(&rng);
        tcmm_limits limits = random_limits(&rng);
        if (test_one_in(&rng, 3))
            limits.workspace_bytes = (size_t)test_between(&rng, 1, 8 << 20);
        tcmm_plan best = {.estimated_us = INFINITY};
        tcmm_plan choice;
        tcmm_plan_enumerate(&op, facts, &limits, keep_first_best, &best);
        const tcmm_status status = tcmm_plan_choose(&op, facts, &limits, &choice);
        assert_int_equal(status, isinf(best.estimated_us) ? TCMM_OUT_OF_MEMORY : TCMM_OK);
        if (status != TCMM_OK)
            continue;
        char names[2][TCMM_PLAN_NAME_BYTES];
        tcmm_plan_name(&best, &op, names[0]);
        tcmm_plan_name(&choice, &op, names[1]);
        assert_string_equal(names[0], names[1]);
        assert_true(choice.estimated_us == best.estimated_us);
        in_pieces += piece_count(&choice, &op) > 1;
    }
    assert_true(in_pieces > 50);
}

static void check_floors(const tcmm_plan *plan, void *context) {
    audit *a = context;
    if (tcmm_engine_of(plan)->floor_us != tcmm_wgmma_kernel_floor_us)
        return;
    const tcmm_facts *facts = &tcmm_h100_facts;
    const tcmm_product product = tcmm_product_of(a->op, plan->swap);
    tcmm_wgmma_floors floors;
    tcmm_wgmma_floors_init(&floors, plan, &product, facts);
    const int64_t tiles = tcmm_tile_count(plan, product.batch, product.m, product.n);
    const double packing =
        tcmm_packing_floor_us(plan, &product, facts, tcmm_usable_workspace(a->limits));
    const double most = plan->estimated_us * (1 + 1e-9) - packing;
    assert_true(tcmm_wgmma_kernel_floor_us(plan, &product, facts) <= most);
    assert_true(tcmm_wgmma_plan_floor_us(plan, &floors, tiles) <= most);
    a->checked++;
}

/* Stricter than the test above, which sees a wrong floor only when it hides the very best plan. */
static void no_plan_beats_its_floors(void **state) {
    (void)state;
    test_rng rng = {9};
    audit a = {0};
    for (int i = 0; i < 2000; i++) {
        const tcmm_op op = random_op_with_epilogue(&rng);
        const tcmm_limits limits = random_limits(&rng);
        a.op = &op;
        a.limits = &limits;
        tcmm_plan_enumerate(&op, &tcmm_h100_facts, &limits, check_floors, &a);
    }
    assert_true(a.checked > 100000);
}

/* Callers query first, and then allocate just what the plan asked for. */
static void the_workspace_that_a_plan_asks_for_is_enough(void **state) {
    (void)state;
    test_rng rng = {10};
    for (int i = 0; i < 5000; i++) {
        const tcmm_op op = random_op(&rng);
        const tcmm_plan roomy = chosen(&op, &(tcmm_limits){.workspace_bytes = SIZE_MAX});
        const tcmm_plan exact =
            chosen(&op, &(tcmm_limits){.workspace_bytes = roomy.workspace_bytes});
        if (piece_count(&roomy, &op) == 1)
            assert_true(exact.estimated_us <= roomy.estimated_us);
        else /* the search for a cut starts from the limit, and may end on a neighbour */
            assert_true(exact.estimated_us < 1.1 * roomy.estimated_us);
    }
}

static void force_by_name(const tcmm_plan *plan, void *context) {
    audit *a = context;
    if (!test_one_in(a->rng, 20))
        return;
    char name[TCMM_PLAN_NAME_BYTES];
    tcmm_plan_name(plan, a->op, name);
    tcmm_limits limits = *a->limits;
    limits.kernel = name;
    const tcmm_plan forced = chosen(a->op, &limits);
    assert_true(forced.estimated_us == plan->estimated_us);
    a->checked++;
}

static void a_name_stands_for_one_plan(void **state) {
    (void)state;
    test_rng rng = {4};
    audit a = {.rng = &rng};
    for (int i = 0; i < 150; i++) {
        const tcmm_op op = random_op(&rng);
        const tcmm_limits limits = random_limits(&rng);
        a.op = &op;
        a.limits = &limits;
        tcmm_plan_enumerate(&op, &tcmm_h100_facts, &limits, force_by_name, &a);
    }
    assert_true(a.checked > 500);
}

static void check_width(const tcmm_plan *plan, void *context) {
    audit *a = context;
    if (tcmm_variants[plan->variant].engine->id != TCMM_ENGINE_WGMMA)
        return;
    assert_true(tcmm_widths_of(&tcmm_variants[plan->variant], false) &
                tcmm_only_width(plan->tiling.width));
    a->checked += plan->tiling.width < tcmm_variants[plan->variant].tile_n;
}

/* A kernel has no loop for any other width. */
static void plans_use_only_the_widths_that_their_kernel_has(void **state) {
    (void)state;
    test_rng rng = {7};
    audit a = {0};
    for (int i = 0; i < 200; i++) {
        const tcmm_op op = random_op(&rng);
        const tcmm_limits limits = random_limits(&rng);
        tcmm_plan_enumerate(&op, &tcmm_h100_facts, &limits, check_width, &a);
    }
    assert_true(a.checked > 5000);
}

static void a_tile_name_chooses_a_kernel_and_a_width(void **state) {
    (void)state;
    const tcmm_op op = canonical(product_of(TCMM_BF16, 2000, 3000, 512));
    const struct {
        const char *tile, *kernel;
        int width;
    } names[] = {
        {"tcmm_wgmma_bf16_128x224", "tcmm_wgmma_bf16_128x256", 224},
        {"tcmm_wgmma_bf16_128x104_pingpong", "tcmm_wgmma_bf16_128x128_pingpong", 104},
        {"tcmm_wgmma_bf16_64x8", "tcmm_wgmma_bf16_64x32", 8},
        {"tcmm_gemv_bf16_2x16", "tcmm_gemv_bf16_2x512", 16},
    };
    for (int i = 0; i < COUNT_OF(names); i++) {
        const tcmm_plan plan = chosen(&op, &(tcmm_limits){.kernel = names[i].tile});
        assert_string_equal(tcmm_variants[plan.variant].name, names[i].kernel);
        assert_int_equal(plan.tiling.width, names[i].width);
    }
}

/* A tiny product has time for one launch and one trip to memory, and a long sum needs every SM. */
static void gemv_plans_suit_the_size_of_the_product(void **state) {
    (void)state;
    const tcmm_limits floats = {.workspace_bytes = SIZE_MAX, .kernel = "tcmm_gemv_f32_1x256"};
    for (int64_t k = 64; k <= 1024; k *= 4) {
        tcmm_op given = product_of(TCMM_F32, 1, 256, k);
        given.b = tcmm_row_major(region(B_AT), TCMM_F32, k, 256);
        const tcmm_op op = canonical(given);
        const tcmm_plan plan = chosen(&op, &floats);
        assert_true(plan.splits == 1 && tcmm_gemv_grid_of(&plan, true).round_k >= k);
    }
    for (int64_t n = 1; n <= 64; n *= 4) {
        const tcmm_op op = canonical(product_of(TCMM_F32, 1, n, 1 << 24));
        const tcmm_plan plan = chosen(&op, &floats);
        const int64_t blocks = tcmm_tile_count(&plan, 1, plan.piece_m, plan.piece_n) * plan.splits;
        assert_true(10 * blocks >= 9 * tcmm_round_up(blocks, tcmm_h100_facts.sms));
    }
}

/* Unless the gemv or tiny kernels suit them. */
static void narrow_types_reach_tensor_cores_whatever_the_layout(void **state) {
    (void)state;
    int checked = 0;
    test_rng rng = {5};
    for (int i = 0; i < 400; i++) {
        const tcmm_op op = random_op(&rng);
        const tcmm_limits limits = random_limits(&rng);
        const bool is_skinny = tcmm_min(op.d.rows, op.d.cols) <= 16;
        const bool is_tiny = op.d.rows * op.d.cols <= 64 * 64 || op.a.cols < 16;
        if (op.a.dtype == TCMM_F32 || op.a.dtype == TCMM_F32FAST || is_skinny || is_tiny)
            continue;
        assert_int_not_equal(tcmm_variants[chosen(&op, &limits).variant].engine->id,
                             TCMM_ENGINE_FMA);
        checked++;
    }
    assert_true(checked > 50);
}

static void huge_products_fit_the_workspace_and_32_bit_counts(void **state) {
    (void)state;
    const tcmm_limits limits = {.workspace_bytes = SIZE_MAX};
    const tcmm_op floats = canonical(product_of(TCMM_F32, 40000, 40000, 100001));
    const tcmm_plan packed = chosen(&floats, &limits);
    assert_int_equal(tcmm_variants[packed.variant].engine->id, TCMM_ENGINE_WGMMA);
    assert_true(packed.workspace_bytes <= TCMM_MAX_WORKSPACE_BYTES);
    const tcmm_op tall = canonical(product_of(TCMM_S8, INT64_C(5) << 30, 1, 16));
    const tcmm_plan cut = chosen(&tall, &limits);
    assert_true(cut.piece_m < INT32_MAX && cut.piece_n < INT32_MAX);
}

static void plans_of_billions_of_pieces_are_described_at_once(void **state) {
    (void)state;
    const tcmm_limits limits = {.workspace_bytes = 32 << 20, .kernel = "tcmm_wgmma_f32_128x128"};
    const tcmm_op op = canonical(product_of(TCMM_F32, 2000001, 2000001, 2000001));
    const tcmm_plan plan = chosen(&op, &limits);
    const clock_t start = clock();
    tcmm_plan_info info;
    tcmm_plan_describe(&plan, &op, &tcmm_h100_facts, &info);
    assert_true(clock() - start < CLOCKS_PER_SEC);
    assert_true(piece_count(&plan, &op) > 1000000000);
    assert_int_equal(info.launches, 2 * piece_count(&plan, &op)); /* each packs, then multiplies */
    assert_int_equal(info.tensor_ops, INT64_MAX);
}

/* Counts saturate. The sanitizer build sees any that overflow instead. */
static void products_of_any_size_are_described(void **state) {
    (void)state;
    static const tcmm_dtype types[] = {TCMM_BF16, TCMM_F32, TCMM_F32FAST, TCMM_E4M3, TCMM_S8};
    test_rng rng = {11};
    for (int i = 0; i < 500; i++) {
        const int64_t m = random_size(&rng, 29);
        const int64_t n = random_size(&rng, 29);
        const tcmm_op op =
            canonical(product_of(types[i % COUNT_OF(types)], m, n, random_size(&rng, 29)));
        tcmm_limits limits = random_limits(&rng);
        const tcmm_plan plan = chosen(&op, &limits);
        tcmm_plan_info info;
        tcmm_plan_describe(&plan, &op, &tcmm_h100_facts, &info);
        assert_true(info.launches >= piece_count(&plan, &op));
        assert_true(info.instruction_count >= 0 && info.tensor_ops >= info.instruction_count);
    }
}

/* The drop-in has only what PyTorch gives cuBLAS. These are from GPT-2's and BERT's training. */
static void pieces_in_a_small_workspace_fill_the_gpu(void **state) {
    (void)state;
    const struct {
        tcmm_dtype in;
        int m, n, k;
    } shapes[] = {{TCMM_BF16, 16384, 768, 50257}, {TCMM_F32FAST, 16384, 768, 3072},
                  {TCMM_F32, 768, 768, 16384},    {TCMM_F32, 16384, 30522, 768},
                  {TCMM_F32, 16384, 768, 30522},  {TCMM_F32, 4096, 4096, 4096}};
    int in_pieces = 0;
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        const tcmm_op op =
            canonical(product_of(shapes[i].in, shapes[i].m, shapes[i].n, shapes[i].k));
        const tcmm_plan roomy = chosen(&op, &(tcmm_limits){.workspace_bytes = SIZE_MAX});
        const tcmm_plan cut = chosen(&op, &(tcmm_limits){.workspace_bytes = 32 << 20});
        assert_true(cut.estimated_us < 1.4 * roomy.estimated_us);
        if (piece_count(&cut, &op) == 1) /* it packs less instead */
            continue;
        in_pieces++;
        const int64_t blocks = tcmm_tile_count(&cut, 1, cut.piece_m, cut.piece_n) *
                               tcmm_wgmma_config_of(&cut)->cluster_k;
        assert_true(10 * blocks >= 8 * tcmm_round_up(blocks, tcmm_h100_facts.sms));
    }
    assert_true(in_pieces >= 4);
}

/* Sizes and workspaces are often powers of two, so a byte to spare would halve the piece. */
static void a_piece_may_fill_the_workspace_exactly(void **state) {
    (void)state;
    tcmm_op given = product_of(TCMM_BF16, 8192, 4096, 4096);
    given.a.data = tcmm_address(given.a.data, 2);
    const tcmm_op op = canonical(given);
    const tcmm_limits limits = {.workspace_bytes = 32 << 20, .kernel = "tcmm_wgmma_bf16_128x256"};
    assert_int_equal(chosen(&op, &limits).workspace_bytes, 32 << 20);
}

static void a_batch_that_shares_b_is_one_product(void **state) {
    (void)state;
    tcmm_op given = product_of(TCMM_BF16, 3, 4096, 4096);
    given.batch = 100;
    given.b.batch_stride = 0;
    const tcmm_op op = canonical(given);
    const tcmm_product product = tcmm_product_of(&op, false);
    assert_int_equal(product.m, 300);
    assert_int_equal(product.batch, 1);
}

static void refusals_name_their_cause(void **state) {
    (void)state;
    tcmm_op given = product_of(TCMM_F32, 512, 512, 512);
    given.flags = TCMM_REPRODUCIBLE;
    const tcmm_op op = canonical(given);
    const struct {
        tcmm_limits limits;
        tcmm_status status;
        const char *words;
    } refusals[] = {
        {{.kernel = "tcmm_none"}, TCMM_UNSUPPORTED, "no kernel named 'tcmm_none'"},
        {{.kernel = "tcmm_wgmma_f32_128x100"}, TCMM_UNSUPPORTED, "no kernel named"},
        {{.kernel = "tcmm_wgmma_f32_128x096"}, TCMM_UNSUPPORTED, "no kernel named"},
        {{.kernel = "tcmm_wgmma_f32_128x99999999999999999999"},
         TCMM_UNSUPPORTED,
         "no kernel named"},
        {{.kernel = "tcmm_gemv_f32_1x48"}, TCMM_UNSUPPORTED, "no kernel named"},
        {{.kernel = "tcmm_gemv_f32_1x64"}, TCMM_UNSUPPORTED, "cannot run this f32 product"},
        {{.kernel = "tcmm_wgmma_f16_64x64"}, TCMM_UNSUPPORTED, "cannot run this f32 product"},
        {{.engine = TCMM_ENGINE_MMA}, TCMM_UNSUPPORTED, "options.engine: 'mma'"},
        {{.workspace_bytes = 1000}, TCMM_OUT_OF_MEMORY, "options.workspace_bytes"},
    };
    for (int i = 0; i < COUNT_OF(refusals); i++) {
        tcmm_plan plan;
        assert_int_equal(tcmm_plan_choose(&op, &tcmm_h100_facts, &refusals[i].limits, &plan),
                         refusals[i].status);
        assert_non_null(strstr(tcmm_error(), refusals[i].words));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(launches_cover_the_product_within_their_limits),
        cmocka_unit_test(every_width_runs_with_the_shortest_operands),
        cmocka_unit_test(gemv_launches_cover_the_product_within_their_limits),
        cmocka_unit_test(pruning_never_changes_the_choice),
        cmocka_unit_test(no_plan_beats_its_floors),
        cmocka_unit_test(the_workspace_that_a_plan_asks_for_is_enough),
        cmocka_unit_test(a_name_stands_for_one_plan),
        cmocka_unit_test(plans_use_only_the_widths_that_their_kernel_has),
        cmocka_unit_test(a_tile_name_chooses_a_kernel_and_a_width),
        cmocka_unit_test(gemv_plans_suit_the_size_of_the_product),
        cmocka_unit_test(narrow_types_reach_tensor_cores_whatever_the_layout),
        cmocka_unit_test(huge_products_fit_the_workspace_and_32_bit_counts),
        cmocka_unit_test(plans_of_billions_of_pieces_are_described_at_once),
        cmocka_unit_test(products_of_any_size_are_described),
        cmocka_unit_test(pieces_in_a_small_workspace_fill_the_gpu),
        cmocka_unit_test(a_piece_may_fill_the_workspace_exactly),
        cmocka_unit_test(a_batch_that_shares_b_is_one_product),
        cmocka_unit_test(refusals_name_their_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
