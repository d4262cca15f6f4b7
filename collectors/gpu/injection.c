/* Loaded by the CUDA driver through CUDA_INJECTION64_PATH. It records every launch and copy from
 * CUPTI's activity records, in small files under $COUNTERD_TRACE_DIR that trace.py reads.
 *
 * It needs no CUDA header to build, and finds CUPTI when it runs, so that it shares the job's own
 * copy. The tests compare these declarations with NVIDIA's. Whatever fails, the job goes on. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { KIND_MEMCPY = 1, KIND_MEMSET = 2, KIND_DEVICE = 8, KIND_KERNEL = 10, KIND_PEER_COPY = 22 };
enum { OTHER_SUBSCRIBER = 39, FLUSH_FORCED = 1 };
enum { BUFFER_BYTES = 1 << 20, KNOWN_SHAPES = 1 << 13, FEWEST_RECORDS = 4, MOST_RECORDS = 1 << 16 };

/* The beginnings of CUPTI's records, which have not changed since CUDA 11.8. */
struct kernel_record {
    uint32_t kind;
    uint16_t unused_0, registers;
    uint32_t unused_1[2];
    uint64_t start, end, completed;
    uint32_t device, context, stream;
    int32_t grid[3], block[3], static_shared, dynamic_shared;
    uint32_t unused_2[5];
    const char *name;
    uint64_t unused_3[3];
    uint8_t launch_type, carveout_is_requested, carveout_percent, padding;
    uint32_t carveout_bytes;
};
struct copy_record {
    uint32_t kind;
    uint8_t direction, unused[3];
    uint64_t bytes, start, end;
    uint32_t device, context, stream;
};
struct device_record {
    uint32_t kind, unused_0[27], id, unused_1;
    uint8_t uuid[16];
    const char *name;
    uint8_t is_visible, is_mig, unused_2[6];
    uint32_t instance;
};

/* All that launches have in common is written once, as a line of text. */
struct shape {
    const char *name;
    int32_t is_copy, device, grid[3], block[3], registers, shared, carveout_percent, carveout_bytes;
};
struct launch {
    int64_t start, duration;
    uint32_t shape, stream;
};

static int (*next_record)(uint8_t *buffer, size_t size, uint32_t **record);
static int (*count_dropped)(void *context, uint32_t stream, size_t *dropped);
static int (*flush_all)(uint32_t flags);

static pthread_mutex_t writing = PTHREAD_MUTEX_INITIALIZER, flushing = PTHREAD_MUTEX_INITIALIZER;
static struct { struct shape shape; uint32_t number; } known[KNOWN_SHAPES];
static uint32_t shape_count, file_count;
static uint64_t launch_count;
static size_t lost;
static char prefix[4000];
static pid_t owner;
static int ended;

/* Text, a zero byte, then launches. No descriptor stays open, for the job to close or inherit. */
static int publish(const char *text, const struct launch *launches, size_t count) {
    char draft[4096], path[4096];
    snprintf(draft, sizeof draft, "%s.draft", prefix);
    snprintf(path, sizeof path, "%s.%010u.trace", prefix, file_count);
    FILE *file = fopen(draft, "we");
    if (!file) return 0;
    fwrite(text, 1, strlen(text) + 1, file);
    if (count) fwrite(launches, sizeof *launches, count, file);
    int failed = ferror(file);
    if (fclose(file) || failed || rename(draft, path)) return 0;
    file_count++;
    return 1;
}

static uint32_t number_of(const struct shape *shape, FILE *text) {
    uint64_t words[sizeof *shape / 8], hash = 0;
    memcpy(words, shape, sizeof words);
    for (size_t i = 0; i < sizeof words / 8; i++) hash = (hash ^ words[i]) * 0x9E3779B97F4A7C15u;
    size_t slot = (hash >> 40) % KNOWN_SHAPES;
    if (memcmp(&known[slot].shape, shape, sizeof *shape)) {
        known[slot].shape = *shape;
        known[slot].number = shape_count++;
        fprintf(text, "shape %u %d %d %d %d %d %d %d %d %d %d %d %d %.*s\n", known[slot].number,
                shape->is_copy, shape->device, shape->grid[0], shape->grid[1], shape->grid[2],
                shape->block[0], shape->block[1], shape->block[2], shape->registers, shape->shared,
                shape->carveout_percent, shape->carveout_bytes, (int)strcspn(shape->name, "\n"),
                shape->name);
    }
    return known[slot].number;
}

static struct launch of_kernel(const struct kernel_record *r, FILE *text) {
    struct shape shape = {r->name ? r->name : "?", 0, r->device,
        {r->grid[0], r->grid[1], r->grid[2]}, {r->block[0], r->block[1], r->block[2]},
        r->registers, r->static_shared + r->dynamic_shared,
        r->carveout_is_requested ? r->carveout_percent : -1, r->carveout_bytes};
    return (struct launch){r->start, r->end - r->start, number_of(&shape, text), r->stream};
}

static struct launch of_copy(const struct copy_record *r, FILE *text) {
    struct shape shape = {.is_copy = 1, .device = r->device};
    shape.name = r->kind == KIND_MEMSET ? "[CUDA memset]"
                 : r->direction == 1 || r->direction == 3 ? "[CUDA memcpy HtoD]"
                 : r->direction == 2 || r->direction == 4 ? "[CUDA memcpy DtoH]"
                 : "[CUDA memcpy DtoD]";
    return (struct launch){r->start, r->end - r->start, number_of(&shape, text), r->stream};
}

static void describe_device(const struct device_record *r, FILE *text) {
    if (!r->is_visible) return;
    fprintf(text, "device %u ", r->id);
    for (int i = 0; i < 16; i++) fprintf(text, "%02x", r->uuid[i]);
    fprintf(text, " %d %s\n", r->is_mig ? (int)r->instance : -1, r->name ? r->name : "");
}

static void convert(uint8_t *buffer, size_t size, size_t dropped) {
    char *lines = NULL;
    size_t length, count = 0;
    struct launch *launches = malloc((size / sizeof(struct copy_record) + 1) * sizeof *launches);
    FILE *text = launches ? open_memstream(&lines, &length) : NULL;
    if (text) {
        for (uint32_t *record = NULL; size && next_record(buffer, size, &record) == 0;) {
            struct launch launch;
            if (*record == KIND_KERNEL) launch = of_kernel((void *)record, text);
            else if (*record == KIND_MEMCPY || *record == KIND_MEMSET || *record == KIND_PEER_COPY)
                launch = of_copy((void *)record, text);
            else {
                if (*record == KIND_DEVICE) describe_device((void *)record, text);
                continue;
            }
            /* A launch that had not ended, or that CUPTI could not time, has zeros. */
            if (launch.start > 0 && launch.duration >= 0) launches[count++] = launch;
            else dropped++;
        }
        lost += dropped;
        if (lost) fprintf(text, "dropped %zu\n", lost);
        launch_count += count;
        if (fclose(text) == 0 && publish(lines, launches, count)) lost = 0;
        else {
            lost += count;
            memset(known, 0, sizeof known); /* their lines were lost too */
        }
    }
    free(lines);
    free(launches);
}

/* A flush withholds a buffer that has one unfinished launch, as a busy job's always has. So each
 * takes about a second's worth of records, and is handed over because it is full. */
static void buffer_wanted(uint8_t **buffer, size_t *size, size_t *most_records) {
    static _Thread_local size_t records = FEWEST_RECORDS;
    static _Thread_local double last;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    double now = time.tv_sec + time.tv_nsec * 1e-9, fitting = records / (now - last + 1e-9);
    if (fitting > records * 4.0) fitting = records * 4.0;
    records = fitting < FEWEST_RECORDS ? FEWEST_RECORDS : fitting > MOST_RECORDS ? MOST_RECORDS : fitting;
    last = now;
    *buffer = malloc(BUFFER_BYTES);
    *size = *buffer ? BUFFER_BYTES : 0;
    *most_records = records;
}

static void buffer_filled(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    int job_errno = errno;
    size_t dropped = 0;
    (void)size;
    count_dropped(context, stream, &dropped);
    pthread_mutex_lock(&writing);
    if (launch_count <= MOST_LAUNCHES) convert(buffer, used, dropped);
    pthread_mutex_unlock(&writing);
    free(buffer);
    errno = job_errno;
}

/* A job that is killed, or that leaves through _exit, loses about a second of its trace. */
static void *flush_often(void *unused) {
    for (;;) {
        sleep(1);
        pthread_mutex_lock(&flushing);
        if (!ended) flush_all(0);
        pthread_mutex_unlock(&flushing);
    }
    return unused;
}

static void flush_at_exit(void) {
    if (getpid() != owner) return; /* a forked child inherits this handler, but not CUDA */
    pthread_mutex_lock(&flushing);
    ended = 1;
    flush_all(FLUSH_FORCED);
    pthread_mutex_unlock(&flushing);
}

static void ignore_callback(void *data, int domain, uint32_t id, const void *details) {
    (void)data, (void)domain, (void)id, (void)details;
}

/* Returns CUPTI's status, or -1 if this is no CUPTI. */
static int start(const char *path) {
    void *cupti = dlopen(path, RTLD_LAZY), *subscriber;
    if (!cupti) return -1;
    int (*subscribe)(void **, void *, void *) = dlsym(cupti, "cuptiSubscribe");
    int (*unsubscribe)(void *) = dlsym(cupti, "cuptiUnsubscribe");
    int (*register_buffers)(void *, void *) = dlsym(cupti, "cuptiActivityRegisterCallbacks");
    int (*enable)(int) = dlsym(cupti, "cuptiActivityEnable");
    next_record = dlsym(cupti, "cuptiActivityGetNextRecord");
    count_dropped = dlsym(cupti, "cuptiActivityGetNumDroppedRecords");
    flush_all = dlsym(cupti, "cuptiActivityFlushAll");
    if (!(subscribe && unsubscribe && register_buffers && enable && next_record && count_dropped &&
          flush_all))
        return -1;
    /* Subscribing is how CUPTI's clients find out about each other. No callback is enabled. */
    int status = subscribe(&subscriber, ignore_callback, NULL);
    if (status) return status;
    if ((status = register_buffers(buffer_wanted, buffer_filled)) || (status = enable(KIND_KERNEL))) {
        unsubscribe(subscriber);
        return status;
    }
    enable(KIND_DEVICE), enable(KIND_MEMCPY), enable(KIND_MEMSET), enable(KIND_PEER_COPY);
    return 0;
}

static int find_loaded(struct dl_phdr_info *library, size_t size, void *path) {
    (void)size;
    if (!strstr(library->dlpi_name, "/libcupti")) return 0;
    *(const char **)path = library->dlpi_name;
    return 1;
}

static int start_any(void) {
    const char *loaded = NULL, *list = getenv("COUNTERD_TRACE_CUPTI");
    if (dl_iterate_phdr(find_loaded, &loaded)) return start(loaded);
    int status = -1;
    char *paths = strdup(list ? list : ""), *rest = paths;
    for (char *path; status && status != OTHER_SUBSCRIBER && (path = strsep(&rest, ":"));) {
        int tried = start(path);
        if (tried != -1) status = tried;
    }
    free(paths);
    return status;
}

int InitializeInjection(void) {
    const char *folder = getenv("COUNTERD_TRACE_DIR");
    struct timespec now;
    if (owner || !folder || access(folder, W_OK)) return 1;
    owner = getpid();
    clock_gettime(CLOCK_REALTIME, &now); /* pids repeat, within and between namespaces */
    snprintf(prefix, sizeof prefix, "%s/%d-%ld", folder, owner, now.tv_nsec);

    char line[32];
    int status = start_any();
    snprintf(line, sizeof line, "status %d\n", status);
    pthread_mutex_lock(&writing);
    publish(line, NULL, 0);
    pthread_mutex_unlock(&writing);
    if (status) return 1;

    atexit(flush_at_exit);
    pthread_t thread;
    sigset_t all, before;
    sigfillset(&all); /* the job's signals must reach the job's threads */
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, flush_often, NULL) == 0) pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return 1;
}
