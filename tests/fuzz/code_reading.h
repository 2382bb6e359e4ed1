/* What the targets for machine code share. */
#ifndef TCMM_TESTS_FUZZ_CODE_READING_H
#define TCMM_TESTS_FUZZ_CODE_READING_H

#include <stdlib.h>
#include <string.h>

#include "inspect/inspect.h"

static inline bool totals_agree(const inspect_kernel *kernel) {
    int64_t totals[INSPECT_ROLES] = {[INSPECT_FFMA] = kernel->totals[INSPECT_FFMA]};
    for (size_t i = 0; i < kernel->tally_count; i++) {
        const inspect_tally *tally = &kernel->tallies[i];
        if (tally->count <= 0 || tally->macs < 0 || !*tally->op)
            return false;
        totals[tally->role] += tally->count;
    }
    return memcmp(totals, kernel->totals, sizeof totals) == 0;
}

/* Scans the bytes if they start with `magic`, which keeps a target on its own format. */
static inline int scan_format(const char *magic, const uint8_t *data, size_t size) {
    if (size < strlen(magic) || memcmp(data, magic, strlen(magic)) != 0)
        return 0;
    inspect_report report = {0};
    bool ok = inspect_scan(data, size, NULL, &report);
    if (ok == (report.error[0] != '\0'))
        abort();
    for (size_t i = 0; ok && i < report.kernel_count; i++) {
        const inspect_kernel *kernel = &report.kernels[i];
        if (!kernel->name || kernel->image >= report.image_count || !totals_agree(kernel))
            abort();
    }
    inspect_report_free(&report);
    return 0;
}

#endif
