/* Cuts a difference between two devices down to the few products that cause it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/reproducible.h"
#include "support/parallel.h"

enum { MOST_SHOWN = 34 };

typedef struct {
    int64_t item, row, col;
} position;

/* One element's dot product, with no epilogue, on both devices. */
typedef struct {
    case_run sides[2];
    const tcmm_op *source;
    const tcmm_options *options;
    position at;
    bool *dropped; /* for each of k, whether its product has been made zero */
} dot;

static uint32_t result_bits(const case_run *run, position at) {
    return test_get_bits(&run->result, at.item, at.row, at.col);
}

static position first_difference(const case_run *x, const case_run *y, int64_t *count) {
    position first = {0};
    *count = 0;
    for (position at = {0}; at.item < x->call.batch; at.item++)
        for (at.row = 0; at.row < x->call.m; at.row++)
            for (at.col = 0; at.col < x->call.n; at.col++)
                if (result_bits(x, at) != result_bits(y, at) && (*count)++ == 0)
                    first = at;
    return first;
}

/* Runs the dot product without its dropped products, or those in [from, to). */
static bool differs_without(dot *self, int64_t from, int64_t to) {
    for (int side = 0; side < 2; side++) {
        case_run *run = &self->sides[side];
        for (int64_t l = 0; l < run->call.k; l++) {
            const uint32_t mask = self->dropped[l] || (l >= from && l < to) ? 0 : UINT32_MAX;
            test_set_bits(&run->host.a, 0, 0, l,
                          mask & test_get_bits(&self->source->a, self->at.item, self->at.row, l));
            test_set_bits(&run->host.b, 0, l, 0,
                          mask & test_get_bits(&self->source->b, self->at.item, l, self->at.col));
        }
        assert_true(case_upload(run) && case_execute(run, self->options));
    }
    return case_hash(&self->sides[0]) != case_hash(&self->sides[1]);
}

static void drop_needless_products(dot *self, int64_t k) {
    for (int64_t length = 256; length > 0; length /= 2)
        for (int64_t from = 0; from < k; from += length) {
            const size_t count = (size_t)(from + length < k ? length : k - from);
            if (memchr(self->dropped + from, false, count) &&
                differs_without(self, from, from + length))
                memset(self->dropped + from, true, count);
        }
}

static void print_dot(dot *self, int64_t k) {
    (void)differs_without(self, 0, 0);
    const case_run *gpu = &self->sides[0];
    const position origin = {0};
    (void)fprintf(stderr, "  GPU %a (0x%08x), CPU %a (0x%08x), from",
                  test_get(&gpu->result, 0, 0, 0), result_bits(gpu, origin),
                  test_get(&self->sides[1].result, 0, 0, 0), result_bits(&self->sides[1], origin));
    int shown = 0;
    for (int64_t l = 0; l < k; l++)
        if (!self->dropped[l] && shown++ < MOST_SHOWN)
            (void)fprintf(stderr, " [%ld] %a * %a", l, test_get(&gpu->host.a, 0, 0, l),
                          test_get(&gpu->host.b, 0, l, 0));
    (void)fprintf(stderr, " (%d products)\n", shown);
}

void explain_difference(const case_run *gpu, const case_run *cpu, const tcmm_options *options) {
    int64_t count = 0;
    dot self = {.source = &cpu->host, .options = options, .at = first_difference(gpu, cpu, &count)};
    case_fail(gpu, "%ld elements differ; d[%ld][%ld][%ld] is 0x%x, but 0x%x on the CPU", count,
              self.at.item, self.at.row, self.at.col, result_bits(gpu, self.at),
              result_bits(cpu, self.at));
    const tcmm_dtype in = gpu->call.a.dtype;
    test_case call = case_plain(in, in == TCMM_S8 ? TCMM_S32 : TCMM_F32, 1, 1, gpu->call.k);
    call.b.dtype = gpu->call.b.dtype;
    call.flags = gpu->call.flags;
    assert_true(case_open(&self.sides[0], gpu->device, &call));
    assert_true(case_open(&self.sides[1], cpu->device, &call));
    self.dropped = test_allocate((size_t)call.k * sizeof *self.dropped);
    if (differs_without(&self, 0, 0)) {
        drop_needless_products(&self, call.k);
        print_dot(&self, call.k);
    } else {
        (void)fprintf(stderr,
                      "  its sum agrees when run alone: look at the epilogue or the plan\n");
    }
    free(self.dropped);
    case_close(&self.sides[0]);
    case_close(&self.sides[1]);
}
