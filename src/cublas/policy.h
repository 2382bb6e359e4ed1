/* Which products the drop-in serves by default: those that it expects to win. */
#ifndef TCMM_CUBLAS_POLICY_H
#define TCMM_CUBLAS_POLICY_H

#include "cublas/record.h"
#include "tcmm.h"

dropin_reason dropin_policy(const tcmm_op *op, tcmm_engine engine, int compute_capability);

#endif
