/* Stands in for libcupti. Its records are those of NVIDIA's header, so the injection library's own
 * declarations are checked against them. KERNEL, DEVICE and COPY name the header's newest types. */
#include <cupti_activity.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef union { KERNEL kernel; DEVICE device; COPY copy; } Record;

static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t *buffer;
static size_t size, used, dropped, most;
static char enabled[256], subscribed, is_launch_unfinished;
static uint64_t clock_ns;

static void deliver(void) {
    if (buffer) complete(NULL, 0, buffer, size, used);
    buffer = NULL;
}

static void add(Record record) {
    if (!enabled[record.kernel.kind]) return;
    pthread_mutex_lock(&lock);
    if (buffer && (used + sizeof record > size || (most && used / sizeof record >= most))) deliver();
    if (!buffer) request(&buffer, &size, &most), used = 0;
    memcpy(buffer + used, &record, sizeof record);
    used += sizeof record;
    pthread_mutex_unlock(&lock);
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *data) {
    return subscribed++ ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED : CUPTI_SUCCESS;
}
CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) { return CUPTI_SUCCESS; }
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc wanted,
                                           CUpti_BuffersCallbackCompleteFunc filled) {
    request = wanted, complete = filled;
    return CUPTI_SUCCESS;
}
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    enabled[kind] = 1;
    if (kind == CUPTI_ACTIVITY_KIND_DEVICE) {
        Record record = {.device = {.kind = kind, .id = 2, .name = "Stand-in GPU", .isCudaVisible = 1,
                                    .isMigEnabled = 1, .gpuInstanceId = 5}};
        for (int i = 0; i < 16; i++) record.device.uuid.bytes[i] = i;
        add(record);
    }
    return CUPTI_SUCCESS;
}
CUptiResult cuptiActivityGetNextRecord(uint8_t *start, size_t valid, CUpti_Activity **record) {
    uint8_t *next = *record ? (uint8_t *)*record + sizeof(Record) : start;
    *record = (CUpti_Activity *)next;
    return next < start + valid ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *count) {
    *count = dropped, dropped = 0;
    return CUPTI_SUCCESS;
}
CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    pthread_mutex_lock(&lock);
    if (flag || !is_launch_unfinished) deliver();
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

static uint64_t advance(int ns) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return clock_ns = (clock_ns ? clock_ns : now.tv_sec * 1000000000ull + now.tv_nsec) + ns;
}

/* CUPTI owns the names in its records. Python frees its strings before the last flush. */
static const char *kept(const char *name) {
    static __thread char *last;
    return last && !strcmp(last, name) ? last : (last = strdup(name));
}

/* What a job calls instead of CUDA. */
void launch(const char *name, int grid, int duration_ns, int gap_ns, int times) {
    if (name) name = kept(name);
    for (int i = 0; i < times; i++) {
        uint64_t start = advance(gap_ns), end = advance(duration_ns);
        add((Record){.kernel = {
            .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = name, .start = start, .end = end,
            .deviceId = 2, .streamId = 7, .gridX = grid, .gridY = 2, .gridZ = 3,
            .blockX = 32, .blockY = 4, .blockZ = 1, .registersPerThread = 40,
            .staticSharedMemory = 1000, .dynamicSharedMemory = 24, .sharedMemoryExecuted = 65536,
            .isSharedMemoryCarveoutRequested = 1, .sharedMemoryCarveoutRequested = 25}});
    }
}
void upload(int duration_ns) {
    uint64_t start = advance(0), end = advance(duration_ns);
    add((Record){.copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY, .start = start, .end = end, .deviceId = 2,
                          .streamId = 7, .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD}});
}
void keep_busy(void) { is_launch_unfinished = 1; }
void drop(int count) { dropped += count; }
