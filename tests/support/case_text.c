/* A case in one line, with the names of its fields. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "support/case.h"

__attribute__((format(printf, 2, 3))) static void append(case_text *line, const char *format, ...) {
    const size_t used = strlen(line->text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line->text + used, sizeof line->text - used, format, arguments);
    va_end(arguments);
}

static void append_count(case_text *line, const char *name, int64_t count) {
    if (count)
        append(line, " %s=%" PRId64, name, count);
}

static void append_flag(case_text *line, const char *name, bool set) {
    if (set)
        append(line, " %s", name);
}

static void append_operand(case_text *line, const char *name, const case_operand *layout) {
    if (!layout->dtype)
        return;
    append(line, " %s(%s %s", name, test_format_of(layout->dtype)->name,
           layout->col_major ? "col" : "row");
    append_count(line, "offset", layout->offset);
    append_count(line, "gap", layout->gap);
    append_count(line, "padding", layout->padding);
    append_count(line, "batch_padding", layout->batch_padding);
    append_flag(line, "interleaved", layout->interleaved);
    append_flag(line, "flip_rows", layout->flip_rows);
    append_flag(line, "flip_cols", layout->flip_cols);
    append_flag(line, "flip_batch", layout->flip_batch);
    append_flag(line, "one_item", layout->one_item);
    append_flag(line, "one_row", layout->one_row);
    append_flag(line, "one_col", layout->one_col);
    append_flag(line, "part_offset", layout->part_offset);
    append_flag(line, "by_pointer", layout->by_pointer);
    append(line, ")");
}

static void append_weight(case_text *line, const char *name, const checkpoint_recipe *recipe,
                          const case_operand *layout) {
    static const char *const orders[] = {"", "plain_order", "shuffled", "uneven_order"};
    static const char *const scales[SCALES_KINDS] = {"ones", "whole",  "usual",  "signed",
                                                     "wide", "spread", "special"};
    if (!recipe->format) {
        append_operand(line, name, layout);
        return;
    }
    append(line, " %s(%s %s %s scales", name, checkpoint_format_name(recipe->format),
           scales[recipe->scales], test_format_of(recipe->scale_type)->name);
    append_count(line, "group_size", recipe->group_size);
    append_flag(line, "zeros", recipe->has_zeros);
    append_flag(line, orders[recipe->order], recipe->order != ORDER_NONE);
    append_count(line, "shuffle", recipe->shuffle);
    append_flag(line, "shares_order", recipe->shares_order);
    append_flag(line, recipe->one_column_scale ? "one_column_scale" : "column_scales",
                recipe->has_column_scales);
    append_flag(line, "strided", recipe->strided);
    append_flag(line, "one_item", layout->one_item);
    append(line, ")");
}

const char *case_data_name(case_data data) {
    static const char *const names[CASE_DATA_KINDS] = {"integers", "normal",    "ones", "positive",
                                                       "sparse",   "subnormal", "tiny", "huge",
                                                       "wide",     "special"};
    return names[data];
}

static void append_ends(case_text *line, const test_case *call) {
    enum { SHOWN = 24 };
    static const char *const kinds[CASE_ENDS_KINDS] = {"even",   "uneven", "edges",
                                                       "sparse", "short",  "wild"};
    int32_t ends[TCMM_MAX_GROUPS];
    case_draw_ends(call, ends);
    append(line, " %s ends(%s",
           call->extension.grouping == TCMM_GROUP_SUM ? "GROUP_SUM" : "GROUP_ROWS",
           kinds[call->extension.ends]);
    for (int i = 0; i < call->batch && i < SHOWN; i++)
        append(line, " %d", (int)ends[i]);
    append(line, call->batch > SHOWN ? " ...)" : ")");
}

static void append_extension(case_text *line, const test_case *call) {
    static const char *const pairings[] = {"apart", "concatenated", "alternating"};
    const case_extension *extension = &call->extension;
    if (extension->grouping)
        append_ends(line, call);
    append_flag(line, "nan_group", extension->nan_group);
    if (extension->gathers)
        append(line, " gathers(source_rows=%" PRId64 "%s)", extension->source_rows,
               extension->bad_indices ? " bad_indices" : "");
    append_weight(line, "gate", &call->quantisation.gate_weight, &extension->gate);
    append_operand(line, "gate_bias", &extension->gate_bias);
    append_operand(line, "scale_gate", &extension->scale_gate);
    append_flag(line, "gate_by_column",
                extension->scale_gate.dtype && call->quantisation.gate_by_column);
    append_operand(line, "preactivation", &extension->preactivation);
    append_operand(line, "gate_preactivation", &extension->gate_preactivation);
    if (extension->gate.dtype)
        append(line, " weights=%s outputs=%s%s limit=%g slope=%g offset=%g",
               pairings[extension->weights], pairings[extension->outputs],
               extension->gate_first ? " gate_first" : "", extension->gate_limit,
               extension->gate_slope, extension->up_offset);
}

static void append_blas(case_text *line, const test_case *call) {
    const case_blas *blas = &call->blas;
    if (test_is_complex(call->d.dtype))
        append(line, " alpha_imag=%.9g beta_imag=%.9g", blas->alpha_imag, blas->beta_imag);
    append_flag(line, blas->triangle == TCMM_LOWER ? "lower" : "upper", blas->triangle);
    append_flag(line, "conjugate_a", call->flags & TCMM_CONJUGATE_A);
    append_flag(line, "conjugate_b", call->flags & TCMM_CONJUGATE_B);
    append_flag(line, "real_diagonal", call->flags & TCMM_REAL_DIAGONAL);
    append_flag(line, "b_is_a", blas->b_is_a);
    append_flag(line, "c_is_d", blas->c_is_d);
    append_count(line, "a_exponent", blas->a_exponent);
    append_count(line, "b_exponent", blas->b_exponent);
}

case_text case_format(const test_case *call) {
    case_text line = {""};
    if (call->quantisation.weight.format)
        append(&line, "%s", checkpoint_format_name(call->quantisation.weight.format));
    else
        append(&line, "%s*%s%s", test_format_of(call->a.dtype)->name,
               test_format_of(call->b.dtype)->name, call->quantisation.has_blocks ? "/blocks" : "");
    return line;
}

case_text case_describe(const test_case *call) {
    static const char *const activations[] = {"", "relu", "gelu_tanh", "gelu_erf", "silu"};
    case_text line = {""};
    if (*call->label)
        append(&line, "%s: ", call->label);
    append(&line, "%" PRId64 "x%" PRId64 "x%" PRId64 " batch=%" PRId64, call->m, call->n, call->k,
           call->batch);
    append_operand(&line, "a", &call->a);
    append_weight(&line, "b", &call->quantisation.weight, &call->b);
    append_operand(&line, "d", &call->d);
    append_operand(&line, "c", &call->c);
    append_operand(&line, "bias", &call->bias);
    append_operand(&line, "scale_a", &call->scale_a);
    append_operand(&line, "scale_b", &call->scale_b);
    append_flag(&line, "blocks", call->quantisation.has_blocks);
    append_flag(&line, "b_by_column", call->quantisation.b_by_column);
    append_extension(&line, call);
    append_operand(&line, "scale_d", &call->quantisation.scale_d);
    append(&line, " alpha=%.9g beta=%.9g", call->alpha, call->beta);
    append_blas(&line, call);
    append_flag(&line, "device_alpha", call->device_alpha);
    append_flag(&line, "device_beta", call->device_beta);
    append_flag(&line, activations[call->activation], call->activation != TCMM_NO_ACTIVATION);
    append_flag(&line, "fast_accumulate", call->flags & TCMM_FAST_ACCUMULATE);
    append_flag(&line, "reproducible", call->flags & TCMM_REPRODUCIBLE);
    append_flag(&line, "constant_b", call->flags & TCMM_CONSTANT_B);
    append(&line, " %s seed=%" PRIu64, case_data_name(call->data), call->seed);
    return line;
}
