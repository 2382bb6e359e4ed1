/* A tcgen05 MMA takes its shape and types from a uniform register. This finds that register's value
 * where the code fixes it: by a constant set earlier in the same basic block, or by the only value
 * that the function ever gives it. */
#ifndef TCMM_INSPECT_DESCRIPTOR_H
#define TCMM_INSPECT_DESCRIPTOR_H

#include "inspect/scanner.h"

enum { UNIFORM_REGISTERS = 256 };

/* A value of 0 means unknown: no descriptor is 0. */
typedef struct {
    uint32_t only_value[UNIFORM_REGISTERS], value[UNIFORM_REGISTERS];
    size_t set_in_block[UNIFORM_REGISTERS], block;
    bool *starts_block;
    bool has_indirect_branch;
} descriptor_tracker;

/* Call descriptor_end even if this fails. */
bool descriptor_start(scanner *scan, span code, descriptor_tracker *tracker);

/* Call on each instruction in order. If it is a tcgen05 MMA, returns its descriptor or 0. */
uint32_t descriptor_step(descriptor_tracker *tracker, size_t index, sass_word word);

void descriptor_end(descriptor_tracker *tracker);

#endif
