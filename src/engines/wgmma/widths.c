#include "engines/wgmma/widths.h"

#include "core/checked.h"
#include "engines/wgmma/wgmma.h"

enum {
    SECTOR_COLS = 16, /* of 16-bit values, in the 32 bytes that memory moves at a time */
    LINE_COLS = 64,   /* and in a cache line */
    WAVE_COLS = 16    /* what starting a wave costs, as a width */
};

bool tcmm_wgmma_has_width(const tcmm_variant *variant, long width) {
    return width == variant->tile_n ||
           TCMM_HAS_WIDTH(variant->input, tcmm_wgmma_columns_of(variant)->least_n, variant->tile_n,
                          width);
}

tcmm_widths tcmm_widths_of(const tcmm_variant *variant, bool has_flags) {
    tcmm_widths widths = 0;
    for (int width = tcmm_wgmma_columns_of(variant)->least_n; width <= variant->tile_n; width += 8)
        if (tcmm_wgmma_has_width(variant, width) &&
            width % TCMM_LOOP_GRAIN(variant->input, has_flags, width) == 0)
            widths |= tcmm_only_width(width);
    return widths;
}

/* The width so far that keeps the busiest block for the shortest time. */
typedef struct {
    int grain;
    tcmm_widths width;
    int64_t time;
} leader;

tcmm_widths tcmm_promising_widths(tcmm_widths offered, const tcmm_plan *plan,
                                  const tcmm_product *product) {
    if ((offered & (offered - 1)) == 0)
        return offered;
    leader leaders[] = {{8, 0, INT64_MAX}, {SECTOR_COLS, 0, INT64_MAX}, {LINE_COLS, 0, INT64_MAX}};
    enum { LEADERS = sizeof leaders / sizeof *leaders };
    const int cluster_k = tcmm_wgmma_config_of(plan)->cluster_k;
    const int64_t wave = plan->tiling.wave / cluster_k;
    const int64_t in_column = tcmm_tile_count(plan, product->batch, product->m, 1);
    tcmm_widths fewest_tiles = 0;
    int64_t least_tiles = INT64_MAX;
    while (offered) {
        const int width = tcmm_most_width(offered);
        offered &= ~tcmm_only_width(width);
        const int64_t tiles = tcmm_saturating_mul(
            in_column, tcmm_clusters_along(product->n, width, plan->tiling.cluster_n));
        if (cluster_k > 1 && tiles > wave)
            break;
        if (tiles <= least_tiles) {
            least_tiles = tiles;
            fewest_tiles = tcmm_only_width(width);
        }
        const int64_t time = tcmm_saturating_mul(tcmm_ceil_div(tiles, wave), width + WAVE_COLS);
        for (leader *best = leaders; best < leaders + LEADERS; best++)
            if (width % best->grain == 0 && time < best->time)
                *best = (leader){best->grain, tcmm_only_width(width), time};
    }
    return fewest_tiles | leaders[0].width | leaders[1].width | leaders[2].width;
}
