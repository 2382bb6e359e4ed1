/* The cost model: how long a plan takes, from the device's facts alone. */
#ifndef TCMM_PLAN_COST_H
#define TCMM_PLAN_COST_H

#include "plan/pieces.h"

/* In microseconds. `piece` is the plan's first. */
double tcmm_plan_us(const tcmm_plan *plan, const tcmm_product *product, const tcmm_piece *piece,
                    const tcmm_facts *facts);

#endif
