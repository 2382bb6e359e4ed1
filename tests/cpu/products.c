/* The seeded products whose H100 results are recorded. Any change here needs a new record. */
#include <inttypes.h>
#include <stdio.h>

#include "cpu/reproducible.h"

const tcmm_dtype covered_types[COVERED_TYPES] = {TCMM_F16,  TCMM_BF16, TCMM_TF32, TCMM_E4M3,
                                                 TCMM_E5M2, TCMM_F32,  TCMM_S8};

/* Keeps the size modulo 16, which the layout's alignment was chosen for. */
static int64_t shortened(int64_t size) {
    return size > 80 ? size % 64 + 16 : size;
}

test_case seeded_product(int index) {
    test_rng rng = {test_mix(100, (uint64_t)index)};
    test_case call = case_random(&rng, covered_types[index % COVERED_TYPES], 520);
    call.data = (case_data)(index % CASE_DATA_KINDS);
    call.flags |= TCMM_REPRODUCIBLE;
    if (call.activation > TCMM_RELU)
        call.activation = TCMM_NO_ACTIVATION;
    if (!test_one_in(&rng, 12)) {
        call.m = shortened(call.m);
        call.n = shortened(call.n);
    }
    /* A narrow d would hide most of the sum's bits. */
    if (call.d.dtype != TCMM_S32 && test_one_in(&rng, 2))
        call.d.dtype = TCMM_F32;
    return call;
}

case_text hash_line(int index, const case_run *run) {
    case_text line;
    (void)snprintf(line.text, sizeof line.text, "%d %s %s %016" PRIx64 "\n", index,
                   test_format_of(run->call.a.dtype)->name, case_data_name(run->call.data),
                   case_hash(run));
    return line;
}
