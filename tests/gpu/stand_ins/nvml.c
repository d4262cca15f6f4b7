/* Stands in for libnvidia-ml.so.1, against NVIDIA's nvml.h, under the real nvidia-ml-py.
 * $STAND_IN_GPU is a folder: "mode" names the behaviour, and "pids" lists the processes. */
#include <nvml.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CARD ((nvmlDevice_t)1)
#define INSTANCE ((nvmlDevice_t)2)

static FILE *setting(const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("STAND_IN_GPU"), name);
    return fopen(path, "r");
}

static int is(const char *wanted) {
    char mode[200] = "";
    FILE *file = setting("mode");
    if (!fgets(mode, sizeof mode, file)) mode[0] = 0;
    fclose(file);
    return strstr(mode, wanted) != NULL;
}

nvmlReturn_t nvmlInitWithFlags(unsigned flags) {
    puts("a line that is not JSON");
    fflush(stdout);
    return is("deny") ? NVML_ERROR_NO_PERMISSION : NVML_SUCCESS;
}
const char *nvmlErrorString(nvmlReturn_t result) { return "error"; }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count) {
    while (is("hang")) pause();
    if (is("crash")) raise(SIGSEGV);
    *count = 2;
    return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device) {
    *device = CARD;
    return index ? NVML_SUCCESS : NVML_ERROR_NO_PERMISSION;
}
nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned size) {
    snprintf(uuid, size, "GPU-00010203-0405-0607-0809-0a0b0c0d0e0f");
    return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned size) {
    snprintf(name, size, "Stand-in GPU");
    return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *now, unsigned *pending) {
    *now = *pending = NVML_DEVICE_MIG_ENABLE;
    return is("mig") ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}
nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *count) {
    *count = 7;
    return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t card, unsigned index, nvmlDevice_t *mig) {
    *mig = INSTANCE;
    return index == 3 ? NVML_SUCCESS : NVML_ERROR_NOT_FOUND;
}
nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned *id) {
    *id = 5;
    return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) {
    rates->gpu = is("blank") ? (unsigned)NVML_VALUE_NOT_AVAILABLE : is("idle") ? 10 : 100;
    return is("mig") ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *milliwatts) {
    *milliwatts = is("blank") ? 0x7ffffff0 : 300000;
    return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned *count,
                                                     nvmlProcessInfo_t *processes) {
    if (is("mig") && device == CARD) return NVML_ERROR_NO_PERMISSION;
    FILE *file = setting("pids");
    unsigned room = *count, pid;
    for (*count = 0; fscanf(file, "%u", &pid) == 1; ++*count)
        if (*count < room)
            processes[*count] = (nvmlProcessInfo_t){pid, is("blank") ? UINT64_MAX : 1 << 30};
    fclose(file);
    return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}
nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *support) {
    support->isSupportedDevice = is("gpm");
    return NVML_SUCCESS;
}
nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *sample) {
    *sample = calloc(1, sizeof(int));
    return NVML_SUCCESS;
}
nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) {
    free(sample);
    return NVML_SUCCESS;
}
nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned instance, nvmlGpmSample_t sample) {
    static int taken;
    *(int *)sample = ++taken;
    return device == CARD && instance == 5 ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}
nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample) {
    return is("mig") ? NVML_ERROR_NOT_SUPPORTED : nvmlGpmMigSampleGet(device, 5, sample);
}
nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *request) {
    if (request->version != NVML_GPM_METRICS_GET_VERSION ||
        *(int *)request->sample1 + 1 != *(int *)request->sample2)
        return NVML_ERROR_INVALID_ARGUMENT;
    for (unsigned i = 0; i < request->numMetrics; i++) {
        nvmlGpmMetric_t *metric = &request->metrics[i];
        unsigned id = metric->metricId;
        metric->nvmlReturn = id == NVML_GPM_METRIC_FP16_UTIL ? NVML_ERROR_NOT_SUPPORTED : 0;
        metric->value = id == NVML_GPM_METRIC_GRAPHICS_UTIL || id == NVML_GPM_METRIC_SM_UTIL ? 100
                        : id == NVML_GPM_METRIC_DRAM_BW_UTIL ? 88
                        : id == NVML_GPM_METRIC_FP64_UTIL ? 140737488355328.0
                        : 12;
        if (is("zeros")) metric->value = 0;
    }
    return NVML_SUCCESS;
}
