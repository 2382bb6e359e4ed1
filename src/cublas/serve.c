/* Decides what becomes of a translated product, and counts it. */
#include <stdio.h>

#include "core/validate.h"
#include "cublas/block_scales.h"
#include "cublas/gpu.h"
#include "cublas/policy.h"
#include "cublas/run.h"
#include "cublas/settings.h"

bool dropin_ignores(const dropin_caller *caller) {
    const dropin_settings *settings = dropin_get_settings();
    return dropin_caller_is_nvidia(caller) ||
           (settings->off && !settings->record && !settings->reproducible);
}

dropin_call dropin_call_start(dropin_function function) {
    return (dropin_call){.shape.function = function,
                         .op.size = sizeof(tcmm_op),
                         .options.size = sizeof(tcmm_options)};
}

/* Column-major callers mostly hold row-major data, and have transposed the whole product. Undoing
 * that gives the operation, and so the bits, that they would get from tcmm itself. */
static void transpose(tcmm_op *op) {
    const tcmm_op given = *op;
    op->a = tcmm_transpose(given.b);
    op->b = tcmm_transpose(given.a);
    op->d = tcmm_transpose(given.d);
    op->c = tcmm_transpose(given.c);
    op->bias = tcmm_transpose(given.bias);
    op->scale_a = tcmm_transpose(given.scale_b);
    op->scale_b = tcmm_transpose(given.scale_a);
    op->a_items = given.b_items;
    op->b_items = given.a_items;
    if (!(given.flags & TCMM_CONJUGATE_A) != !(given.flags & TCMM_CONJUGATE_B))
        op->flags ^= TCMM_CONJUGATE_A | TCMM_CONJUGATE_B;
    if (given.triangle != TCMM_WHOLE)
        op->triangle = given.triangle == TCMM_LOWER ? TCMM_UPPER : TCMM_LOWER;
}

/* ---- Running ---- */

static bool reads_its_output(const tcmm_op *op) {
    return (op->beta != 0 || op->beta_imag != 0 || op->beta_pointer) && op->c.data == op->d.data;
}

/* A lack of memory is never a reason to forward, since cuBLAS would give other bits. */
static dropin_reason after_running(const dropin_call *call, tcmm_status status,
                                   dropin_reason served) {
    if (status == TCMM_OK)
        return served;
    if (status == TCMM_OUT_OF_MEMORY)
        return FAIL_MEMORY;
    /* Only a driver error can come after a launch, and then cuBLAS might read a changed C. */
    if (status == TCMM_DRIVER_ERROR &&
        (reads_its_output(&call->op) || served == SERVE_REPRODUCIBLE))
        return FAIL_DRIVER;
    return FORWARD_REFUSED;
}

static dropin_reason without_device(tcmm_status status) {
    if (status == TCMM_OUT_OF_MEMORY)
        return FAIL_MEMORY;
    return dropin_get_settings()->reproducible ? FAIL_NO_DEVICE : FORWARD_NO_DEVICE;
}

/* Sums of integers are exact, and so the same in any order. */
static bool needs_invariance(const dropin_call *call) {
    return call->invariant && call->op.d.dtype != TCMM_S32;
}

static dropin_reason serve_regardless(const dropin_call *call, const dropin_gpu *gpu) {
    tcmm_device *device;
    tcmm_status status = dropin_device_of(gpu, &device);
    if (status != TCMM_OK)
        return without_device(status);
    const bool reproducible = dropin_get_settings()->reproducible;
    status = reproducible || needs_invariance(call) ? dropin_run_reproducibly(device, call)
                                                    : dropin_run(device, call);
    return after_running(call, status, reproducible ? SERVE_REPRODUCIBLE : SERVE_ALL);
}

/* The query and the run share their options, so the run finds the plan in tcmm's cache. */
static dropin_reason serve_if_faster(const dropin_call *call, const dropin_gpu *gpu) {
    if (needs_invariance(call))
        return FORWARD_INVARIANT;
    if (call->cublas_drops_precision)
        return FORWARD_NO_GAIN;
    const tcmm_options options = dropin_confined_options(call);
    double limit_us;
    const dropin_reason reason = dropin_screen(&call->op, &options, gpu, &limit_us);
    if (reason != SERVE_FASTER)
        return reason;
    /* Opening tcmm's device would create the primary context, and hold its memory for good. */
    if (!dropin_in_primary_context(gpu))
        return FORWARD_OWN_CONTEXT;
    tcmm_device *device;
    const tcmm_status status = dropin_device_of(gpu, &device);
    if (status != TCMM_OK)
        return without_device(status);
    tcmm_plan_info plan = {.size = sizeof plan};
    if (tcmm_query(device, &call->op, &options, &plan) != TCMM_OK)
        return FORWARD_REFUSED;
    if (plan.estimated_us > limit_us)
        return FORWARD_NO_GAIN;
    return after_running(call, dropin_run(device, call), SERVE_FASTER);
}

/* BLAS products have no reproducible mode, which is also our only way to be batch-invariant. */
static dropin_reason admit_blas_product(const dropin_call *call, const dropin_settings *settings) {
    if (settings->reproducible)
        return FORWARD_NOT_REPRODUCIBLE;
    return needs_invariance(call) ? FORWARD_INVARIANT : TRANSLATED;
}

static dropin_reason try_to_serve(dropin_call *call) {
    const dropin_settings *settings = dropin_get_settings();
    const dropin_reason admission =
        tcmm_op_is_blas(&call->op) ? admit_blas_product(call, settings) : TRANSLATED;
    if (admission != TRANSLATED)
        return admission;
    const dropin_gpu *gpu = dropin_current_gpu();
    if (!gpu)
        return without_device(TCMM_NO_DEVICE);
    if (call->op.d.row_stride == 1 && !dropin_b_has_square_blocks(&call->op))
        transpose(&call->op);
    return settings->all || settings->reproducible ? serve_regardless(call, gpu)
                                                   : serve_if_faster(call, gpu);
}

/* ---- Reporting ---- */

/* Once for each reason. */
static void warn_not_reproducible(const dropin_shape *shape) {
    static atomic_bool warned[DROPIN_REASON_COUNT];
    if (!atomic_exchange(&warned[shape->reason], true))
        fprintf(stderr, "tcmm: TCMM_REPRODUCIBLE=1, but a call of %s %s: %s\n",
                dropin_function_name(shape->function),
                dropin_outcome_of(shape->reason) == DROPIN_FAILED
                    ? "failed"
                    : "was forwarded to cuBLAS, and is not reproducible",
                dropin_reason_text(shape->reason));
}

static cublasStatus_t status_of(dropin_reason reason) {
    switch (reason) {
    case FAIL_NO_DEVICE: return CUBLAS_STATUS_ARCH_MISMATCH;
    case FAIL_MEMORY: return CUBLAS_STATUS_ALLOC_FAILED;
    case FAIL_DRIVER: return CUBLAS_STATUS_EXECUTION_FAILED;
    default: return CUBLAS_STATUS_SUCCESS;
    }
}

bool dropin_serve(dropin_call *call, dropin_reason translation, cublasStatus_t *status) {
    const dropin_settings *settings = dropin_get_settings();
    dropin_reason reason = settings->off ? FORWARD_OFF : translation;
    if (reason == TRANSLATED)
        reason = try_to_serve(call);
    call->shape.reason = reason;
    if (settings->record)
        dropin_record_add(settings->record, &call->shape);
    if (settings->reproducible && reason != SERVE_REPRODUCIBLE && reason != FORWARD_EMPTY)
        warn_not_reproducible(&call->shape);
    *status = status_of(reason);
    return dropin_outcome_of(reason) != DROPIN_FORWARDED;
}
