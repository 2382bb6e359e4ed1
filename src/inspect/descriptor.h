/* A tcgen05 MMA takes its shape and types from a uniform register. This finds that register's value
 * where every path to the MMA sets it to the same constant. */
#ifndef TCMM_INSPECT_DESCRIPTOR_H
#define TCMM_INSPECT_DESCRIPTOR_H

#include "inspect/scanner.h"

/* Instructions are numbered from 1 here, and 0 ends a list. */
typedef struct {
    uint32_t first_branch_here, next_branch_there, last_search;
} flow_step;

typedef struct {
    span code;
    flow_step *steps; /* NULL until the first search */
    bool has_indirect_branch;
} control_flow;

/* Sets `*descriptor`, to 0 if it is not a constant, for instruction `index` of `flow->code`. */
bool descriptor_find(scanner *scan, control_flow *flow, size_t index, uint32_t *descriptor);

void control_flow_free(control_flow *flow);

#endif
