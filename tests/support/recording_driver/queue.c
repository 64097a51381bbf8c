/* Streams, events and graphs. All work joins one queue, which loads a GPU of the NVML stand-in
   and drains at that GPU's pace. For one thread. */
#include "recording.h"
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

static int (*attach)(int gpu, int foreign_pid, double memory_share, double intensity, int *fd);
static void (*start_load)(int gpu, int slot, double work, double duration_s);
static void (*read_progress)(int gpu, int slot, double out[6]);

typedef struct { double now_s, done, rate, left_s, started_s, ended_s; } Progress;

static int gpu = -1, slot, life_line = -1;
static double memory_share, submitted;
static Event *pending; /* recorded, and not yet reached */

static int visible_gpu(const char *library_path) {
    const char *wanted = getenv("CUDA_VISIBLE_DEVICES");
    char path[4096], uuid[64];
    snprintf(path, sizeof path, "%.*s/uuids", (int)(strrchr(library_path, '/') - library_path), library_path);
    FILE *uuids = fopen(path, "r");
    int found = -1;
    for (int index = 0; found < 0 && fscanf(uuids, "%63s", uuid) == 1; index++)
        if (!wanted || !strcmp(wanted, uuid)) found = index;
    fclose(uuids);
    return found;
}

/* A job of the stand-in has one memory share for life, so another kind of work needs a new job. */
static void open_context(double share) {
    if (life_line >= 0) close(life_line);
    slot = attach(gpu, 0, memory_share = share, 1, &life_line);
    submitted = 0;
}

int open_gpu(void) {
    if (gpu >= 0) return OK;
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (!nvml || !(attach = dlsym(nvml, "standin_attach"))) return NO_DEVICE;
    start_load = dlsym(nvml, "standin_load");
    read_progress = dlsym(nvml, "standin_progress");
    Dl_info library;
    dladdr(attach, &library);
    if ((gpu = visible_gpu(library.dli_fname)) < 0) return NO_DEVICE;
    open_context(0);
    return OK;
}

/* Stamps each event that the GPU has passed with the moment at which it did. */
static Progress catch_up(void) {
    Progress now;
    read_progress(gpu, slot, &now.now_s);
    int is_idle = now.left_s <= 0;
    for (Event **link = &pending; *link;) {
        Event *event = *link;
        if (is_idle || event->work <= now.done) {
            event->time_s = (is_idle ? now.ended_s : now.now_s) - (now.done - event->work) / now.rate;
            *link = event->next;
        } else {
            link = &event->next;
        }
    }
    if (is_idle) submitted = now.done;
    return now;
}

static int is_pending(Event *event) {
    for (Event *other = pending; other; other = other->next)
        if (other == event) return 1;
    return 0;
}

static void forget(Event *event) {
    for (Event **link = &pending; *link; link = &(*link)->next)
        if (*link == event) { *link = event->next; return; }
}

/* In short naps, since the clock may change meanwhile. */
static void nap(double duration_s) { usleep(fmin(duration_s, 0.01) * 1e6 + 1); }

void drain(void) {
    for (Progress now; (now = catch_up()).left_s > 0;) nap(now.left_s);
}

void submit(Stream *stream, Load load) {
    if (stream && stream->is_capturing) {
        Load *sum = &stream->captured;
        sum->time_s += load.time_s;
        sum->memory_share += (load.memory_share - sum->memory_share) * load.time_s / sum->time_s;
        return;
    }
    if (fabs(load.memory_share - memory_share) > 1e-6) drain(), open_context(load.memory_share);
    double done = catch_up().done;
    submitted += load.time_s;
    start_load(gpu, slot, submitted - done, INFINITY);
}

static int is_capturing(Stream *stream) { return stream && stream->is_capturing; }

EXPORT int cudaDeviceSynchronize(void) { return drain(), OK; }

EXPORT int cudaStreamCreateWithFlags(Stream **stream, unsigned flags) {
    *stream = calloc(1, sizeof **stream);
    return open_gpu();
}

EXPORT int cudaStreamCreate(Stream **stream) { return cudaStreamCreateWithFlags(stream, 0); }

EXPORT int cudaStreamCreateWithPriority(Stream **stream, unsigned flags, int priority) {
    return cudaStreamCreateWithFlags(stream, flags);
}

EXPORT int cudaStreamDestroy(Stream *stream) { return free(stream), OK; }

EXPORT int cudaStreamSynchronize(Stream *stream) {
    if (is_capturing(stream)) return CAPTURE_UNSUPPORTED;
    record("wait", "stream", 0);
    return drain(), OK;
}

EXPORT int cudaStreamIsCapturing(Stream *stream, int *status) { return *status = is_capturing(stream), OK; }

EXPORT int cudaStreamBeginCapture(Stream *stream, int mode) {
    if (!stream) return CAPTURE_UNSUPPORTED;
    *stream = (Stream){.is_capturing = 1};
    return OK;
}

EXPORT int cudaStreamEndCapture(Stream *stream, Load **graph) {
    stream->is_capturing = 0;
    *graph = malloc(sizeof **graph);
    **graph = stream->captured;
    return OK;
}

EXPORT int cudaGraphInstantiate(Load **executable, Load *graph) {
    *executable = malloc(sizeof **executable);
    **executable = *graph;
    return OK;
}

EXPORT int cudaGraphInstantiateWithFlags(Load **executable, Load *graph) {
    return cudaGraphInstantiate(executable, graph);
}

EXPORT int cudaGraphDestroy(Load *graph) { return free(graph), OK; }

EXPORT int cudaGraphExecDestroy(Load *executable) { return free(executable), OK; }

EXPORT int cudaGraphLaunch(Load *executable, Stream *stream) {
    record("graph", "launch", 0);
    if (executable->time_s) submit(stream, *executable);
    return OK;
}

EXPORT int cudaEventCreateWithFlags(Event **event, unsigned flags) {
    *event = calloc(1, sizeof **event);
    return open_gpu();
}

EXPORT int cudaEventDestroy(Event *event) { return forget(event), free(event), OK; }

EXPORT int cudaEventRecord(Event *event, Stream *stream) {
    forget(event);
    Progress now = catch_up();
    *event = (Event){submitted, now.now_s, pending};
    if (now.left_s > 0) pending = event;
    return OK;
}

EXPORT int cudaEventQuery(Event *event) { return catch_up(), is_pending(event) ? NOT_READY : OK; }

EXPORT int cudaEventSynchronize(Event *event) {
    for (Progress now; now = catch_up(), is_pending(event);) nap((event->work - now.done) / now.rate);
    return OK;
}

EXPORT int cudaEventElapsedTime(float *elapsed_ms, Event *start, Event *end) {
    if (cudaEventQuery(start) || cudaEventQuery(end)) return NOT_READY;
    *elapsed_ms = (end->time_s - start->time_s) * 1e3;
    return OK;
}
