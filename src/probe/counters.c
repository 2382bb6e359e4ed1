#include "probe/counters.h"

#include <stdlib.h>

#include "probe/driver.h"
#include "probe/log.h"

enum { MAX_DEVICES = 64 };

static probe_metrics *metrics_of[MAX_DEVICES];

static struct {
    probe_metrics *metrics;
    CUpti_RangeProfiler_Object *profiler;
    uint8_t *data;
    size_t data_bytes;
} session;

static bool initialize(void) {
    static bool done;
    CUpti_Profiler_Initialize_Params params = {.structSize =
                                                   CUpti_Profiler_Initialize_Params_STRUCT_SIZE};
    done = done || (probe_open_cupti_counters() && CUPTI_OK(ProfilerInitialize, &params));
    return done;
}

static bool learn_device(CUcontext context, CUdevice device, probe_metrics *metrics) {
    CUpti_Device_GetChipName_Params chip = {
        .structSize = CUpti_Device_GetChipName_Params_STRUCT_SIZE, .deviceIndex = (size_t)device};
    CUpti_Profiler_GetCounterAvailability_Params available = {
        .structSize = CUpti_Profiler_GetCounterAvailability_Params_STRUCT_SIZE, .ctx = context};
    if (!CUPTI_OK(DeviceGetChipName, &chip) ||
        !CUPTI_OK(ProfilerGetCounterAvailability, &available))
        return false;
    probe_log("device %d is a %s", device, chip.pChipName);
    /* Never freed, since CUPTI does not say that it keeps a copy. */
    static uint8_t *images[MAX_DEVICES];
    free(images[device]);
    images[device] = calloc(1, available.counterAvailabilityImageSize);
    if (!images[device])
        return probe_fail("out of memory");
    available.pCounterAvailabilityImage = images[device];
    return CUPTI_OK(ProfilerGetCounterAvailability, &available) &&
           probe_choose_metrics(chip.pChipName, images[device], metrics);
}

bool probe_counters_prepare(CUcontext context) {
    CUdevice device;
    if (!initialize() || !probe_current_device(&device))
        return false;
    if (device < 0 || device >= MAX_DEVICES)
        return probe_fail("device %d is past the first %d", device, MAX_DEVICES);
    if (!metrics_of[device]) {
        probe_metrics *metrics = calloc(1, sizeof *metrics);
        if (!metrics)
            return probe_fail("out of memory");
        if (!learn_device(context, device, metrics)) {
            free(metrics->config);
            free(metrics);
            return false;
        }
        metrics_of[device] = metrics;
    }
    session.metrics = metrics_of[device];
    return true;
}

static bool make_data_image(void) {
    CUpti_RangeProfiler_GetCounterDataSize_Params size = {
        .structSize = CUpti_RangeProfiler_GetCounterDataSize_Params_STRUCT_SIZE,
        .pRangeProfilerObject = session.profiler,
        .pMetricNames = session.metrics->names,
        .numMetrics = session.metrics->count,
        .maxNumOfRanges = 1,
        .maxNumRangeTreeNodes = 1};
    if (!CUPTI_OK(RangeProfilerGetCounterDataSize, &size))
        return false;
    session.data_bytes = size.counterDataSize;
    session.data = calloc(1, session.data_bytes);
    CUpti_RangeProfiler_CounterDataImage_Initialize_Params image = {
        .structSize = CUpti_RangeProfiler_CounterDataImage_Initialize_Params_STRUCT_SIZE,
        .pRangeProfilerObject = session.profiler,
        .counterDataSize = session.data_bytes,
        .pCounterData = session.data};
    return session.data ? CUPTI_OK(RangeProfilerCounterDataImageInitialize, &image)
                        : probe_fail("out of memory");
}

static bool configure_and_start(void) {
    CUpti_RangeProfiler_SetConfig_Params config = {
        .structSize = CUpti_RangeProfiler_SetConfig_Params_STRUCT_SIZE,
        .pRangeProfilerObject = session.profiler,
        .configSize = session.metrics->config_bytes,
        .pConfig = session.metrics->config,
        .counterDataImageSize = session.data_bytes,
        .pCounterDataImage = session.data,
        .range = CUPTI_AutoRange,
        .replayMode = CUPTI_KernelReplay,
        .maxRangesPerPass = 1,
        .numNestingLevels = 1,
        .minNestingLevel = 1,
        .targetNestingLevel = 1};
    CUpti_RangeProfiler_Start_Params start = {.structSize =
                                                  CUpti_RangeProfiler_Start_Params_STRUCT_SIZE,
                                              .pRangeProfilerObject = session.profiler};
    return CUPTI_OK(RangeProfilerSetConfig, &config) && CUPTI_OK(RangeProfilerStart, &start);
}

/* Leaves probe_reason alone: it may hold the failure that brought us here. */
static void release(void) {
    CUpti_RangeProfiler_Disable_Params disable = {
        .structSize = CUpti_RangeProfiler_Disable_Params_STRUCT_SIZE,
        .pRangeProfilerObject = session.profiler};
    probe_log("cuptiRangeProfilerDisable gave %d", cupti.RangeProfilerDisable(&disable));
    free(session.data);
    session.data = NULL;
}

bool probe_counters_start(CUcontext context) {
    CUpti_RangeProfiler_Enable_Params enable = {
        .structSize = CUpti_RangeProfiler_Enable_Params_STRUCT_SIZE, .ctx = context};
    if (!CUPTI_OK(RangeProfilerEnable, &enable))
        return false;
    session.profiler = enable.pRangeProfilerObject;
    if (make_data_image() && configure_and_start())
        return true;
    release();
    return false;
}

static bool decode(probe_reading *reading) {
    CUpti_RangeProfiler_DecodeData_Params data = {
        .structSize = CUpti_RangeProfiler_DecodeData_Params_STRUCT_SIZE,
        .pRangeProfilerObject = session.profiler};
    CUpti_RangeProfiler_GetCounterDataInfo_Params info = {
        .structSize = CUpti_RangeProfiler_GetCounterDataInfo_Params_STRUCT_SIZE,
        .pCounterDataImage = session.data,
        .counterDataImageSize = session.data_bytes};
    if (!CUPTI_OK(RangeProfilerDecodeData, &data) ||
        !CUPTI_OK(RangeProfilerGetCounterDataInfo, &info))
        return false;
    if (info.numTotalRanges != 1 || data.numOfRangeDropped)
        return probe_fail("CUPTI saw %zu launches and dropped %zu, in place of one",
                          info.numTotalRanges, data.numOfRangeDropped);
    return probe_evaluate(session.metrics, session.data, session.data_bytes, reading);
}

bool probe_counters_finish(probe_reading *reading) {
    CUpti_RangeProfiler_Stop_Params stop = {.structSize =
                                                CUpti_RangeProfiler_Stop_Params_STRUCT_SIZE,
                                            .pRangeProfilerObject = session.profiler};
    bool ran = probe_synchronize();
    bool measured = CUPTI_OK(RangeProfilerStop, &stop) && ran && decode(reading);
    release();
    return measured;
}
