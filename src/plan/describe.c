/* Plans in words. */
#include <stdio.h>
#include <string.h>

#include "core/checked.h"
#include "plan/pieces.h"
#include "plan/wgmma.h"
#include "plan/widths.h"

static void append(char *name, const char *label, int64_t number) {
    const size_t used = strlen(name);
    if (number)
        (void)snprintf(name + used, TCMM_PLAN_NAME_BYTES - used, "/%s%lld", label,
                       (long long)number);
    else
        (void)snprintf(name + used, TCMM_PLAN_NAME_BYTES - used, "/%s", label);
}

static void append_count(char *name, const char *label, int64_t count) {
    if (count > 1)
        append(name, label, count);
}

void tcmm_plan_name(const tcmm_plan *plan, const tcmm_op *op, char name[TCMM_PLAN_NAME_BYTES]) {
    static const char *const feeds[2][3] = {{NULL, "pack-a", "direct-a"},
                                            {NULL, "pack-b", "direct-b"}};
    tcmm_tile_name(&tcmm_variants[plan->variant], plan->width, name);
    if (plan->swap)
        append(name, "swap", 0);
    /* a and b are the caller's, whether swapped or not. */
    for (int side = 0; side < 2; side++) {
        const tcmm_feed feed = side == plan->swap ? plan->feed_a : plan->feed_b;
        if (feeds[side][feed])
            append(name, feeds[side][feed], 0);
    }
    append_count(name, "m", plan->cluster_m);
    append_count(name, "n", plan->cluster_n);
    append_count(name, "k", plan->cluster_k);
    append_count(name, "split", plan->splits);
    append_count(name, "stages", plan->stages);
    append_count(name, "blocks", plan->blocks_per_sm);
    if (plan->queued)
        append(name, "queued", 0);
    const tcmm_product product = tcmm_product_of(op, plan->swap);
    append_count(name, "carry", tcmm_piece_counts(plan, &product).k);
    if (!strchr(name, '/')) /* the kernel's name alone would stand for all of its plans */
        append(name, "plain", 0);
}

static void name_instruction(const tcmm_plan *plan, const tcmm_op *op, tcmm_plan_info *info) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    if (variant->family == TCMM_FAMILY_WGMMA) {
        const tcmm_product product = tcmm_product_of(op, plan->swap);
        tcmm_wgmma_instruction(plan, &product, info->instruction, sizeof info->instruction);
        return;
    }
    const char *scalar = variant->input == TCMM_INPUT_S8 ? "IMAD" : "FFMA";
    (void)snprintf(info->instruction, sizeof info->instruction, "%s",
                   variant->family == TCMM_FAMILY_MMA ? tcmm_mma_instruction(variant) : scalar);
}

static tcmm_status count_launch(const tcmm_launch *launch, void *context) {
    tcmm_plan_info *info = context;
    info->launches++;
    info->instruction_count += launch->instruction_count;
    info->tensor_ops = tcmm_saturating_add(info->tensor_ops, launch->tensor_ops);
    return TCMM_OK;
}

void tcmm_plan_describe(const tcmm_plan *plan, const tcmm_op *op, const tcmm_facts *facts,
                        tcmm_plan_info *info) {
    const tcmm_variant *variant = &tcmm_variants[plan->variant];
    *info = (tcmm_plan_info){
        .size = sizeof *info,
        .engine = tcmm_engine_of(variant),
        .packs = tcmm_plan_packs(plan),
        .workspace_bytes = plan->workspace_bytes,
        .estimated_us = plan->estimated_us,
    };
    tcmm_plan_name(plan, op, info->name);
    (void)snprintf(info->kernel, sizeof info->kernel, "%s", variant->name);
    name_instruction(plan, op, info);
    (void)tcmm_plan_run(plan, op, facts, NULL, count_launch, info);
}
