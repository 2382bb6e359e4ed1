/* Counts the instructions of one function's machine code. */
#ifndef TCMM_INSPECT_CODE_H
#define TCMM_INSPECT_CODE_H

#include "inspect/scanner.h"

typedef struct {
    sass_mnemonic mnemonic;
    uint32_t descriptor;
    int64_t count;
} code_count;

typedef struct {
    code_count entries[LIMIT_MNEMONICS];
    size_t size;
} code_counts;

bool code_add(scanner *scan, code_counts *counts, code_count more);

/* Adds the instructions of `code`, as read by the scan's decoder. */
bool code_count_all(scanner *scan, span code, code_counts *counts);

/* Appends a kernel that holds `counts`, or returns NULL. */
inspect_kernel *code_report(scanner *scan, span name, target arch, const code_counts *counts);

#endif
