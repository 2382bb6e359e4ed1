#include "probe/metrics.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "probe/log.h"

#define OPS "sm__ops_path_tensor_src_"

/* Each row gives one metric: the first of its counters that the chip has. Operations are the proof.
 * The pipe's instruction count is not, since HFMA2.MMA goes through that pipe too. */
static const struct {
    int quantity;
    const char *counters[4];
} rows[] = {
    {PROBE_TIME_NS, {"gpu__time_duration"}},
    {PROBE_PIPE_PERCENT,
     {"sm__pipe_tc_cycles_active", "sm__pipe_tensor_cycles_active_v2",
      "sm__pipe_tensor_cycles_active"}},
    {PROBE_WGMMA_WARPS, {"sm__inst_executed_pipe_tensor_op_gmma"}},
    {PROBE_f16, {OPS "fp16", OPS "fp16_dst_fp32", OPS "fp16_bf16_tf32_dst_fp32"}},
    {PROBE_f16, {OPS "fp16_dst_fp16"}},
    {PROBE_bf16, {OPS "bf16_dst_fp32"}},
    {PROBE_tf32, {OPS "tf32_dst_fp32"}},
    {PROBE_fp8, {OPS "fp8", OPS "fp8_dst_fp32", OPS "fp4_fp6_fp8_dst_fp32"}},
    {PROBE_fp8, {OPS "fp8_dst_fp16", OPS "fp4_fp6_fp8_dst_fp16"}},
    {PROBE_fp8, {OPS "fp4_fp6_dst_fp32"}},
    {PROBE_fp8, {OPS "fp4_fp6_dst_fp16"}},
    {PROBE_fp4, {OPS "fp4_dst_fp32"}},
    {PROBE_s8, {OPS "int8"}},
    {PROBE_s4, {OPS "int4"}},
    {PROBE_b1, {OPS "int1"}},
    {PROBE_f64, {OPS "fp64"}},
};
_Static_assert(sizeof rows / sizeof *rows <= PROBE_MAX_METRICS, "every row may be chosen");

static const char *first_present(const char *const *counters,
                                 const CUpti_Profiler_Host_GetBaseMetrics_Params *catalogue) {
    for (; *counters; counters++)
        for (size_t i = 0; i < catalogue->numMetrics; i++)
            if (strcmp(catalogue->ppMetricNames[i], *counters) == 0)
                return *counters;
    return NULL;
}

static bool choose_names(const char *chip, probe_metrics *metrics) {
    CUpti_Profiler_Host_GetBaseMetrics_Params catalogue = {
        .structSize = CUpti_Profiler_Host_GetBaseMetrics_Params_STRUCT_SIZE,
        .pHostObject = metrics->host,
        .metricType = CUPTI_METRIC_TYPE_COUNTER};
    if (!CUPTI_OK(ProfilerHostGetBaseMetrics, &catalogue))
        return false;
    bool counts_operations = false;
    for (size_t row = 0; row < sizeof rows / sizeof *rows; row++) {
        const char *counter = first_present(rows[row].counters, &catalogue);
        if (!counter)
            continue;
        size_t i = metrics->count++;
        int quantity = metrics->quantities[i] = rows[row].quantity;
        snprintf(metrics->text[i], sizeof metrics->text[i], "%s.%s", counter,
                 quantity == PROBE_PIPE_PERCENT ? "avg.pct_of_peak_sustained_elapsed" : "sum");
        metrics->names[i] = metrics->text[i];
        counts_operations |= quantity < PROBE_TYPE_COUNT;
    }
    return counts_operations || probe_fail("the %s counts no tensor operations", chip);
}

static bool make_config(probe_metrics *metrics) {
    CUpti_Profiler_Host_ConfigAddMetrics_Params add = {
        .structSize = CUpti_Profiler_Host_ConfigAddMetrics_Params_STRUCT_SIZE,
        .pHostObject = metrics->host,
        .ppMetricNames = metrics->names,
        .numMetrics = metrics->count};
    CUpti_Profiler_Host_GetConfigImageSize_Params size = {
        .structSize = CUpti_Profiler_Host_GetConfigImageSize_Params_STRUCT_SIZE,
        .pHostObject = metrics->host};
    if (!CUPTI_OK(ProfilerHostConfigAddMetrics, &add) ||
        !CUPTI_OK(ProfilerHostGetConfigImageSize, &size))
        return false;
    metrics->config_bytes = size.configImageSize;
    metrics->config = calloc(1, metrics->config_bytes);
    CUpti_Profiler_Host_GetConfigImage_Params image = {
        .structSize = CUpti_Profiler_Host_GetConfigImage_Params_STRUCT_SIZE,
        .pHostObject = metrics->host,
        .configImageSize = metrics->config_bytes,
        .pConfigImage = metrics->config};
    return metrics->config ? CUPTI_OK(ProfilerHostGetConfigImage, &image)
                           : probe_fail("out of memory");
}

bool probe_choose_metrics(const char *chip, const uint8_t *availability, probe_metrics *metrics) {
    CUpti_Profiler_Host_Initialize_Params host = {
        .structSize = CUpti_Profiler_Host_Initialize_Params_STRUCT_SIZE,
        .profilerType = CUPTI_PROFILER_TYPE_RANGE_PROFILER,
        .pChipName = chip,
        .pCounterAvailabilityImage = availability};
    if (!CUPTI_OK(ProfilerHostInitialize, &host))
        return false;
    metrics->host = host.pHostObject;
    return choose_names(chip, metrics) && make_config(metrics);
}

bool probe_evaluate(probe_metrics *metrics, const uint8_t *data, size_t data_bytes,
                    probe_reading *reading) {
    double values[PROBE_MAX_METRICS] = {0};
    CUpti_Profiler_Host_EvaluateToGpuValues_Params evaluate = {
        .structSize = CUpti_Profiler_Host_EvaluateToGpuValues_Params_STRUCT_SIZE,
        .pHostObject = metrics->host,
        .pCounterDataImage = data,
        .counterDataImageSize = data_bytes,
        .ppMetricNames = metrics->names,
        .numMetrics = metrics->count,
        .pMetricValues = values};
    if (!CUPTI_OK(ProfilerHostEvaluateToGpuValues, &evaluate))
        return false;
    *reading = (probe_reading){0};
    for (size_t i = 0; i < metrics->count; i++) {
        probe_log("  %s = %.17g", metrics->names[i], values[i]);
        if (!isfinite(values[i]) || values[i] < 0)
            return probe_fail("CUPTI gave no value for %s", metrics->names[i]);
        reading->of[metrics->quantities[i]] += values[i];
    }
    /* Zeros from counters that never ran must not become a "no". */
    return reading->of[PROBE_TIME_NS] > 0 || probe_fail("the counters did not see the launch");
}
