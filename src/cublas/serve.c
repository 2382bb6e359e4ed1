/* Decides whether to serve a translated product, gives it a workspace, runs it and counts it. */
#include <stdalign.h>

#include "cublas/call.h"
#include "cublas/gpu.h"
#include "cublas/policy.h"
#include "cublas/settings.h"

enum { WORKSPACE_ALIGNMENT = 256 };

/* How much longer a plan may take in order to keep allocation nodes out of a graph. */
static const double tolerated_slowdown = 1.15;

bool dropin_ignores(const dropin_caller *caller) {
    const dropin_settings *settings = dropin_get_settings();
    return dropin_caller_is_nvidia(caller) || (settings->off && !settings->record);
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
}

/* With no memory this still names some, since NULL would mean the pool. */
static tcmm_options confined_to(dropin_workspace workspace, tcmm_options options) {
    static alignas(WORKSPACE_ALIGNMENT) char nothing[1];
    const bool usable = workspace.memory && (uintptr_t)workspace.memory % WORKSPACE_ALIGNMENT == 0;
    options.workspace = usable ? workspace.memory : nothing;
    options.workspace_bytes = usable ? workspace.bytes : 0;
    return options;
}

/* The user's workspace was sized for cuBLAS, so the best plan may need the pool. Returns false if
 * it does in a capture, where it would add allocation nodes, which some graphs reject. */
static bool choose_workspace(tcmm_device *device, dropin_call *call) {
    const tcmm_options confined = confined_to(call->workspace, call->options);
    tcmm_plan_info best = {.size = sizeof best};
    if (tcmm_query(device, &call->op, &call->options, &best) != TCMM_OK)
        return true; /* tcmm_gemm will refuse it too */
    if (best.workspace_bytes > confined.workspace_bytes) {
        if (!dropin_is_capturing(call->options.stream))
            return true;
        tcmm_plan_info fitting = {.size = sizeof fitting};
        if (tcmm_query(device, &call->op, &confined, &fitting) != TCMM_OK ||
            fitting.estimated_us > tolerated_slowdown * best.estimated_us)
            return false;
    }
    call->options = confined;
    return true;
}

static bool reads_its_output(const tcmm_op *op) {
    return (op->beta != 0 || op->beta_pointer) && op->c.data == op->d.data;
}

static dropin_reason decide(const dropin_call *call, dropin_gpu gpu) {
    const dropin_settings *settings = dropin_get_settings();
    if (settings->reproducible)
        return SERVE_REPRODUCIBLE;
    return settings->all ? SERVE_ALL
                         : dropin_policy(&call->op, call->options.engine, gpu.compute_capability);
}

static dropin_reason try_to_run(dropin_call *call, cublasStatus_t *status) {
    dropin_gpu gpu;
    if (!dropin_current_gpu(&gpu))
        return FORWARD_NO_DEVICE;
    const dropin_reason reason = decide(call, gpu);
    if (!dropin_is_served(reason))
        return reason;
    tcmm_device *device = dropin_device_of(gpu);
    if (!device)
        return FORWARD_NO_DEVICE;

    if (call->op.d.row_stride == 1)
        transpose(&call->op);
    if (reason == SERVE_REPRODUCIBLE)
        call->op.flags |= TCMM_REPRODUCIBLE;
    if (!choose_workspace(device, call) && reason != SERVE_ALL && reason != SERVE_REPRODUCIBLE)
        return FORWARD_WORKSPACE;

    const tcmm_status result = tcmm_gemm(device, &call->op, &call->options);
    *status = result == TCMM_OK ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
    /* Only a driver error can come after a launch, and then cuBLAS might read a changed C. */
    const bool may_be_spoilt = result == TCMM_DRIVER_ERROR && reads_its_output(&call->op);
    return result == TCMM_OK || may_be_spoilt ? reason : FORWARD_REFUSED;
}

bool dropin_serve(dropin_call *call, dropin_reason translation, cublasStatus_t *status) {
    const dropin_settings *settings = dropin_get_settings();
    dropin_reason reason = settings->off ? FORWARD_OFF : translation;
    if (reason == TRANSLATED)
        reason = try_to_run(call, status);
    call->shape.reason = reason;
    if (settings->record)
        dropin_record_add(settings->record, &call->shape);
    return dropin_is_served(reason);
}
