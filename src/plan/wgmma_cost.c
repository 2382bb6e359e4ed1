#include "core/checked.h"
#include "plan/pieces.h"
#include "plan/wgmma.h"

static double blend(double x, double y) {
    return sqrt(sqrt(x * x * x * x + y * y * y * y));
}

double tcmm_wgmma_us(const tcmm_plan *plan, const tcmm_work *work, const tcmm_facts *facts) {
    const tcmm_variant *v = &tcmm_variants[plan->variant];
    const tcmm_product *x = &work->product;
    tcmm_wgmma_params p;
    tcmm_wgmma_params_of(plan, work, facts, &p);
    const double wave = (double)tcmm_wgmma_wave(plan, facts);
    const double n = v->tile_n;
    const double mma = 4.0 * tcmm_wgmma_products(v) * v->tile_m / 64 * fmax(n / 2, 18 + n / 4);
    const double fetched = p.a.fetch_boxes + p.b.fetch_boxes;
    const double step = fmax(fmax(mma, p.stage_bytes / 60.0), fetched * 900) * plan->blocks_per_sm + 40;
    const double steps = ceil(work->partials.first_tile * plan->cluster_k / wave) * p.steps / plan->cluster_k +
                         (work->partials.first_tile < work->order.tiles ? ceil((work->order.tiles - work->partials.first_tile) / wave) * p.steps / plan->splits : 0);
    const double units = ceil(p.units / wave);
    const double out = v->tile_m * n * (p.store_limit ? 0.04 : x->out.d.col_stride == 1 ? 0.12 : 0.4) + 300 + (plan->cluster_k > 1) * v->tile_m * n * 0.25;
    const double clocks = v->mode == TCMM_MODE_PINGPONG ? fmax(steps * step, units * out) + out : steps * step + units * out;
    const double l2 = (double)work->order.tiles * p.steps * v->depth * (p.a.panel_bytes / plan->cluster_n + p.b.panel_bytes / plan->cluster_m);
    const double dram = ((double)x->m * (double)tcmm_view_items(&x->a, x->batch) + (double)x->n * (double)tcmm_view_items(&x->b, x->batch)) * p.steps * 128 * v->depth + (double)x->batch * (double)x->m * (double)x->n * tcmm_view_bytes(&x->out.d);
    return 2 + (plan->cluster_k > 1 ? 0.5 : 0) + blend(blend(clocks / 1500, l2 / 7e6), dram / 3e6) + plan->tweak * 1e-3;
}
