/* Pictures of a run. Each is self-contained. */
#ifndef TCMM_CLI_BENCH_CHARTS_H
#define TCMM_CLI_BENCH_CHARTS_H

#include <stdio.h>

#include "cli/bench/result.h"

void chart_families(FILE *stream, const result_list *results); /* SVG: a bar for each family */
void chart_page(FILE *stream, const result_list *results); /* HTML: that, each case, a roofline */

#endif
