/* An empty wgmma commit runs a placeholder HGMMA, which the counters take for f16 work. */
#ifndef TCMM_PROBE_PLACEHOLDER_H
#define TCMM_PROBE_PLACEHOLDER_H

#include "probe/metrics.h"

/* What the code under one name says about telling the two apart. Starts zeroed. */
typedef struct {
    bool has_placeholder, has_f16;
    bool is_mixed; /* its real instructions are not all one size of wgmma */
    int64_t macs;  /* that size */
} probe_placeholders;

void probe_note_placeholders(probe_placeholders *known, const inspect_kernel *code);

/* Takes the placeholders' operations out of `reading`. False if some may remain. */
bool probe_discount_placeholders(const probe_placeholders *known, probe_reading *reading);

#endif
