/* A wgmma kernel offers its tile in a range of widths, so that the tiles of any product can come
 * close to filling their last wave. This finds the few that are worth weighing. */
#ifndef TCMM_ENGINES_WGMMA_WIDTHS_H
#define TCMM_ENGINES_WGMMA_WIDTHS_H

#include "plan/engine.h"

/* A set of widths: bit i stands for 8 (i + 1) columns. */
typedef uint32_t tcmm_widths;

static inline tcmm_widths tcmm_only_width(int width) {
    return (tcmm_widths)1 << (width / 8 - 1);
}

/* The set must not be empty. */
static inline int tcmm_most_width(tcmm_widths widths) {
    return 8 * (32 - __builtin_clz(widths));
}

bool tcmm_wgmma_has_width(const tcmm_variant *variant, long width);

/* Those for which a wgmma row has a main loop, with or without loop_flags. */
tcmm_widths tcmm_widths_of(const tcmm_variant *variant, bool has_flags);

/* Those of `offered` that suit the plan's clusters, wave and split of k within a cluster. */
tcmm_widths tcmm_promising_widths(tcmm_widths offered, const tcmm_plan *plan,
                                  const tcmm_product *product);

#endif
