/* The cost model's fitted figures: constants in the library, and variables in the tool that fits
 * them. */
#ifndef TCMM_PLAN_MODEL_H
#define TCMM_PLAN_MODEL_H

typedef struct {
#define TCMM_FIGURE(name, value) double name;
#include "plan/model.def"
#undef TCMM_FIGURE
} tcmm_model;

#ifdef TCMM_FITTING
extern tcmm_model model;
#else
static const tcmm_model model = {
#define TCMM_FIGURE(name, value) .name = (value),
#include "plan/model.def"
#undef TCMM_FIGURE
};
#endif

#endif
