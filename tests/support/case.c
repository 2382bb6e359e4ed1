/* A case's buffers, on the host and the device. */
#include "support/case.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/parallel.h"

enum { GUARD_BYTES = 1024, POISON = 0xff };

test_case case_plain(tcmm_dtype in, tcmm_dtype out, int64_t m, int64_t n, int64_t k) {
    return (test_case){.m = m,
                       .n = n,
                       .k = k,
                       .batch = 1,
                       .a.dtype = in,
                       .b.dtype = in,
                       .d.dtype = out,
                       .alpha = 1};
}

bool case_fail(const case_run *run, const char *format, ...) {
    char fault[640];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(fault, sizeof fault, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "%s [%s]: %s\n", case_describe(&run->call).text, run->plan, fault);
    return false;
}

static bool succeeded(const case_run *run, tcmm_status status, const char *step) {
    return status == TCMM_OK || case_fail(run, "%s gave status %d: %s", step, status, tcmm_error());
}

static tcmm_matrix *operand_of(tcmm_op *op, int operand) {
    tcmm_matrix *const all[] = {&op->a,    &op->b,       &op->d,      &op->c,
                                &op->bias, &op->scale_a, &op->scale_b};
    return all[operand];
}

/* Sets positive strides, for a matrix whose broadcast extents are 1. */
static void set_strides(tcmm_matrix *matrix, const case_operand *layout, int64_t items) {
    const int64_t step = 1 + layout->gap;
    const int64_t lines = layout->col_major ? matrix->cols : matrix->rows;
    const int64_t line = (layout->col_major ? matrix->rows : matrix->cols) * step + layout->padding;
    matrix->batch_stride = (layout->interleaved ? line : line * lines) + layout->batch_padding;
    const int64_t leading = layout->interleaved ? matrix->batch_stride * items : line;
    matrix->row_stride = layout->col_major ? step : leading;
    matrix->col_stride = layout->col_major ? leading : step;
}

typedef struct {
    int64_t origin, end; /* the index of element (0, 0, 0), and one past the highest index */
} placement;

static void place_axis(placement *place, int64_t *stride, int64_t extent, bool flip, bool one) {
    const int64_t reach = extent > 0 ? *stride * (extent - 1) : 0;
    place->end += reach;
    place->origin += flip ? reach : 0;
    *stride *= one ? 0 : 1 - 2 * flip;
}

static void make_buffer(case_buffer *buffer, size_t bytes) {
    buffer->bytes = bytes;
    buffer->host = memset(test_allocate(bytes), POISON, bytes);
}

static void build_operand(case_run *run, int operand, const case_operand *layout, int64_t rows,
                          int64_t cols) {
    if (!layout->dtype)
        return;
    const int64_t bytes = test_format_of(layout->dtype)->bytes;
    const int64_t items = layout->one_item ? 1 : run->call.batch;
    const int64_t guard = operand == CASE_D ? GUARD_BYTES : 0;
    tcmm_matrix *matrix = operand_of(&run->host, operand);
    *matrix = (tcmm_matrix){.rows = layout->one_row ? 1 : rows,
                            .cols = layout->one_col ? 1 : cols,
                            .dtype = layout->dtype};
    set_strides(matrix, layout, items);
    placement place = {layout->offset, layout->offset + 1};
    place_axis(&place, &matrix->row_stride, matrix->rows, layout->flip_rows, layout->one_row);
    place_axis(&place, &matrix->col_stride, matrix->cols, layout->flip_cols, layout->one_col);
    place_axis(&place, &matrix->batch_stride, items, layout->flip_batch, layout->one_item);
    make_buffer(&run->buffers[operand], (size_t)(place.end * bytes + 2 * guard));
    matrix->data = run->buffers[operand].host + guard + place.origin * bytes;
    case_fill(&run->call, operand, matrix);
    if (operand == CASE_A || operand == CASE_B) {
        matrix->rows = rows;
        matrix->cols = cols;
    }
}

/* A scalar that goes by pointer leaves a wrong value in its field. */
static void build_scalars(case_run *run) {
    const test_case *call = &run->call;
    const tcmm_dtype dtype = call->d.dtype == TCMM_S32 ? TCMM_S32 : TCMM_F32;
    make_buffer(&run->buffers[CASE_SCALARS], 2 * sizeof(uint32_t));
    uint32_t *scalars = (uint32_t *)run->buffers[CASE_SCALARS].host;
    scalars[0] = test_encode(call->alpha, dtype);
    scalars[1] = test_encode(call->beta, dtype);
    run->host.alpha = call->device_alpha ? call->alpha == 0 : call->alpha;
    run->host.beta = call->device_beta ? call->beta == 0 : call->beta;
    run->host.alpha_pointer = call->device_alpha ? &scalars[0] : NULL;
    run->host.beta_pointer = call->device_beta ? &scalars[1] : NULL;
}

static void *rebase(const void *pointer, const case_buffer *buffer, void *base) {
    return pointer ? (char *)base + ((const unsigned char *)pointer - buffer->host) : NULL;
}

static bool move_to_device(case_run *run) {
    run->op = run->host;
    for (int i = 0; i <= CASE_SCALARS; i++) {
        case_buffer *buffer = &run->buffers[i];
        if (buffer->host &&
            !succeeded(run, tcmm_alloc(run->device, buffer->bytes, &buffer->device), "tcmm_alloc"))
            return false;
        if (i < CASE_SCALARS)
            operand_of(&run->op, i)->data =
                rebase(operand_of(&run->host, i)->data, buffer, buffer->device);
    }
    const case_buffer *scalars = &run->buffers[CASE_SCALARS];
    run->op.alpha_pointer = rebase(run->host.alpha_pointer, scalars, scalars->device);
    run->op.beta_pointer = rebase(run->host.beta_pointer, scalars, scalars->device);
    return case_upload(run);
}

bool case_open(case_run *run, tcmm_device *device, const test_case *call) {
    *run = (case_run){.call = *call,
                      .device = device,
                      .host = {.size = sizeof(tcmm_op),
                               .batch = call->batch,
                               .activation = call->activation,
                               .flags = call->flags}};
    build_operand(run, CASE_A, &call->a, call->m, call->k);
    build_operand(run, CASE_B, &call->b, call->k, call->n);
    build_operand(run, CASE_D, &call->d, call->m, call->n);
    build_operand(run, CASE_C, &call->c, call->m, call->n);
    build_operand(run, CASE_BIAS, &call->bias, call->m, call->n);
    build_operand(run, CASE_SCALE_A, &call->scale_a, call->m, 1);
    build_operand(run, CASE_SCALE_B, &call->scale_b, 1, call->n);
    build_scalars(run);
    run->downloaded = test_allocate(run->buffers[CASE_D].bytes);
    run->result = run->host.d;
    run->result.data = rebase(run->host.d.data, &run->buffers[CASE_D], run->downloaded);
    return move_to_device(run);
}

void case_close(case_run *run) {
    for (int i = 0; i <= CASE_SCALARS; i++) {
        if (run->buffers[i].device)
            (void)tcmm_free(run->device, run->buffers[i].device);
        free(run->buffers[i].host);
    }
    free(run->downloaded);
    *run = (case_run){0};
}

static bool upload(const case_run *run, const case_buffer *buffer) {
    return !buffer->host ||
           succeeded(run, tcmm_copy(run->device, buffer->device, buffer->host, buffer->bytes),
                     "the upload");
}

bool case_upload(case_run *run) {
    for (int i = 0; i <= CASE_SCALARS; i++)
        if (!upload(run, &run->buffers[i]))
            return false;
    return true;
}

static bool check_poison(const case_run *run, const unsigned char *copy, size_t from, size_t to) {
    for (size_t i = from; i < to; i++)
        if (copy[i] != POISON)
            return case_fail(run, "byte %td from d.data, which is outside d, became 0x%02x",
                             run->downloaded + i - (unsigned char *)run->result.data, copy[i]);
    return true;
}

static bool check_outside_d(const case_run *run) {
    const case_buffer *buffer = &run->buffers[CASE_D];
    const test_case *call = &run->call;
    const int64_t element_bytes = test_format_of(call->d.dtype)->bytes;
    const size_t start = GUARD_BYTES + (size_t)(call->d.offset * element_bytes);
    const size_t end = start + (size_t)(call->batch * call->m * call->n * element_bytes);
    if (end + GUARD_BYTES == buffer->bytes)
        return check_poison(run, run->downloaded, 0, start) &&
               check_poison(run, run->downloaded, end, buffer->bytes);
    unsigned char *copy = memcpy(test_allocate(buffer->bytes), run->downloaded, buffer->bytes);
    tcmm_matrix d = run->host.d;
    d.data = rebase(d.data, buffer, copy);
    for (int64_t item = 0; item < call->batch; item++)
        for (int64_t row = 0; row < call->m; row++)
            for (int64_t col = 0; col < call->n; col++)
                test_set_bits(&d, item, row, col, UINT32_MAX);
    const bool intact = check_poison(run, copy, 0, buffer->bytes);
    free(copy);
    return intact;
}

bool case_download(case_run *run) {
    const case_buffer *d = &run->buffers[CASE_D];
    return succeeded(run, tcmm_copy(run->device, run->downloaded, d->device, d->bytes),
                     "the download") &&
           check_outside_d(run);
}

bool case_execute(case_run *run, const tcmm_options *options) {
    tcmm_plan_info plan = {.size = sizeof plan};
    (void)tcmm_query(run->device, &run->op, options, &plan);
    memcpy(run->plan, plan.name, sizeof run->plan);
    return upload(run, &run->buffers[CASE_D]) &&
           succeeded(run, tcmm_gemm(run->device, &run->op, options), "tcmm_gemm") &&
           succeeded(run, tcmm_synchronize(run->device, options ? options->stream : NULL),
                     "tcmm_synchronize") &&
           case_download(run);
}

bool case_verify(const case_run *run) {
    oracle_report report;
    return oracle_check(&run->host, &run->result, ORACLE_BY_SIZE, &report) ||
           case_fail(run, "%s", report.text);
}

uint64_t case_hash(const case_run *run) {
    uint64_t hash = 0;
    for (int64_t item = 0; item < run->call.batch; item++)
        for (int64_t row = 0; row < run->call.m; row++)
            for (int64_t col = 0; col < run->call.n; col++)
                hash = test_mix(hash, test_get_bits(&run->result, item, row, col));
    return hash;
}

bool case_check(tcmm_device *device, const test_case *call, const tcmm_options *options) {
    case_run run;
    const bool passed =
        case_open(&run, device, call) && case_execute(&run, options) && case_verify(&run);
    case_close(&run);
    return passed;
}
