#include "probe/placeholder.h"

#include <math.h>
#include <string.h>

#include "inspect/instruction.h"

enum { PLACEHOLDER_OPS = 2 * 64 * 8 * 16, WARPS_PER_WGMMA = 4 };

void probe_note_placeholders(probe_placeholders *known, const inspect_kernel *code) {
    known->has_placeholder |= code->totals[INSPECT_PLACEHOLDER] > 0;
    for (size_t i = 0; i < code->tally_count; i++) {
        const inspect_tally *tally = &code->tallies[i];
        if (!inspect_is_tensor(tally->role))
            continue;
        const char *type = inspect_describe(tally).a_type;
        bool is_f16 = !type || strcmp(type, "f16") == 0;
        known->has_f16 |= is_f16;
        known->is_mixed |=
            !is_f16 || tally->role != INSPECT_WGMMA || (known->macs && known->macs != tally->macs);
        known->macs = tally->macs;
    }
}

bool probe_discount_placeholders(const probe_placeholders *known, probe_reading *reading) {
    double *ops = &reading->of[PROBE_f16];
    if (known->has_placeholder && !known->has_f16)
        *ops = 0;
    if (!known->has_placeholder || *ops == 0)
        return true;
    double real_ops = 2 * (double)known->macs;
    if (known->is_mixed || real_ops == PLACEHOLDER_OPS)
        return false;
    /* Two counts, instructions and operations, give the two unknowns. */
    double all = reading->of[PROBE_WGMMA_WARPS] / WARPS_PER_WGMMA;
    double real = (*ops - all * PLACEHOLDER_OPS) / (real_ops - PLACEHOLDER_OPS);
    if (real < 0 || real > all || real != floor(real))
        return false;
    *ops = real * real_ops;
    return true;
}
