#include "plan/widths.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/checked.h"
#include "plan/pieces.h"
#include "plan/wgmma.h"

enum {
    SECTOR_COLS = 16, /* of 16-bit values, in the 32 bytes that memory moves at a time */
    LINE_COLS = 64,   /* and in a cache line */
    WAVE_COLS = 16    /* what starting a wave costs, as a width */
};

static bool has_width(const tcmm_variant *variant, long width) {
    return width == variant->tile_n ||
           TCMM_HAS_WIDTH(variant->input, variant->least_n, variant->tile_n, width);
}

tcmm_widths tcmm_widths_of(const tcmm_variant *variant) {
    tcmm_widths widths = 0;
    for (int width = variant->least_n; width <= variant->tile_n; width += 8)
        if (has_width(variant, width))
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
                                  const tcmm_product *product, const tcmm_facts *facts) {
    leader leaders[] = {{8, 0, INT64_MAX}, {SECTOR_COLS, 0, INT64_MAX}, {LINE_COLS, 0, INT64_MAX}};
    enum { LEADERS = sizeof leaders / sizeof *leaders };
    const int64_t wave = tcmm_wgmma_wave(plan, facts) / plan->cluster_k;
    tcmm_plan trial = *plan;
    tcmm_widths fewest_tiles = 0;
    int64_t least_tiles = INT64_MAX;
    for (; offered && wave > 0; offered &= ~tcmm_only_width(trial.width)) {
        trial.width = tcmm_most_width(offered);
        const int64_t tiles = tcmm_tile_count(&trial, product->batch, product->m, product->n);
        if (plan->cluster_k > 1 && tiles > wave)
            break;
        if (tiles <= least_tiles) {
            least_tiles = tiles;
            fewest_tiles = tcmm_only_width(trial.width);
        }
        const int64_t time =
            tcmm_saturating_mul(tcmm_ceil_div(tiles, wave), trial.width + WAVE_COLS);
        for (leader *best = leaders; best < leaders + LEADERS; best++)
            if (trial.width % best->grain == 0 && time < best->time)
                *best = (leader){best->grain, tcmm_only_width(trial.width), time};
    }
    return fewest_tiles | leaders[0].width | leaders[1].width | leaders[2].width;
}

/* ---- Names ---- */

/* Where the width starts in the kernel's name. */
static int width_place(const tcmm_variant *variant) {
    return (int)(strrchr(variant->name, 'x') + 1 - variant->name);
}

void tcmm_tile_name(const tcmm_variant *variant, int width, char name[TCMM_PLAN_NAME_BYTES]) {
    const int place = width_place(variant);
    const char *digits = variant->name + place;
    (void)snprintf(name, TCMM_PLAN_NAME_BYTES, "%.*s%d%s", place, variant->name, width,
                   digits + strspn(digits, "0123456789"));
}

int tcmm_named_width(const tcmm_variant *variant, const char *name) {
    if (tcmm_engine_of(variant) == TCMM_ENGINE_AUTO ||
        strncmp(name, variant->name, (size_t)width_place(variant)) != 0)
        return 0;
    const long width = strtol(name + width_place(variant), NULL, 10);
    if (!has_width(variant, width))
        return 0;
    char spelled[TCMM_PLAN_NAME_BYTES];
    tcmm_tile_name(variant, (int)width, spelled);
    const size_t length = strlen(spelled);
    return strcspn(name, "/") == length && strncmp(name, spelled, length) == 0 ? (int)width : 0;
}
