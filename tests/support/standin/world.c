/* Sharing the state between processes, injecting faults, and the controls that tests use. */
#include "standin.h"
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

World *world;
static char folder[4096];
static int state_fd;

static int open_beside(const char *name, int flags) {
    char path[sizeof folder + NAME];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return open(path, flags | O_CLOEXEC);
}

__attribute__((constructor)) static void map_state(void) {
    Dl_info library;
    dladdr(map_state, &library);
    snprintf(folder, sizeof folder, "%s", library.dli_fname);
    *strrchr(folder, '/') = 0;
    state_fd = open_beside("state", O_RDWR);
    if (state_fd < 0 || ftruncate(state_fd, sizeof *world)) perror(folder), abort();
    world = mmap(0, sizeof *world, PROT_READ | PROT_WRITE, MAP_SHARED, state_fd, 0);
}

double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

void pause_s(double duration_s) { if (duration_s > 0) usleep(duration_s * 1e6); }

double uniform(void) { return erand48(world->seed); }

/* Take the lock, and bring the GPU up to the present. Tests kill and stop processes at random
   moments, so a dead holder hands the lock on, and a stopped one is waited for only so long. */
void hold(Gpu *g) {
    struct timespec patience = {.tv_sec = time(0) + 3};
    if (pthread_mutex_timedlock(&world->mutex, &patience) == EOWNERDEAD)
        pthread_mutex_consistent(&world->mutex);
    if (g) advance(g, now_s());
}

void release(Gpu *g) {
    if (g) replan(g);
    pthread_mutex_unlock(&world->mutex);
}

/* Calls from all processes take turns, in the order of their arrival. Returns at some moment of
   this call's turn, which is when the driver looks at the GPU, and gives the end of the turn. */
double queue_for_driver(double duration_s) {
    if (duration_s <= 0) return 0;
    hold(0);
    double end_s = world->driver_free_s = fmax(now_s(), world->driver_free_s) + duration_s;
    double look_s = end_s - duration_s * uniform();
    release(0);
    pause_s(look_s - now_s());
    return end_s;
}

/* A job holds a lock on one byte of the file. Unlike its pid, that goes when it is a zombie. */
static struct flock job_byte(Gpu *g, int slot) {
    return (struct flock){.l_type = F_WRLCK, .l_start = g->index * MAX_JOBS + slot, .l_len = 1};
}

int job_is_alive(Gpu *g, int slot) {
    struct flock byte = job_byte(g, slot);
    return fcntl(state_fd, F_OFD_GETLK, &byte) || byte.l_type != F_UNLCK;
}

static long *calls_to(const char *name) {
    int i = 0;
    while (i < MAX_NAMES - 1 && world->counts[i].name[0] && strcmp(world->counts[i].name, name)) i++;
    if (!world->counts[i].name[0]) strcpy(world->counts[i].name, name);
    return &world->counts[i].calls;
}

/* Count a call and give the code that it must fail with, if any. The lock is held. */
int injected(Gpu *g, const char *name, int *skip) {
    ++*calls_to(name);
    for (Fault *f = world->faults; f < world->faults + world->fault_count; f++) {
        if (!f->active || (f->gpu >= 0 && (!g || g->index != f->gpu))) continue;
        if (fnmatch(f->pattern, name, 0) || f->after-- > 0 || f->times <= 0) continue;
        if (uniform() >= f->share) continue;
        f->times--;
        if (f->kind == FAULT_ERROR) return f->code;
        if (f->kind == FAULT_SKIP) *skip = 1;
        if (f->kind == FAULT_HANG) {
            release(g);
            for (double end_s = now_s() + f->hang_s; f->active && now_s() < end_s;) pause_s(0.005);
            hold(g);
        }
    }
    return g && g->lost ? LOST : OK;
}

void log_setter(Gpu *g, const char *name, double first, double second, int code) {
    int log = open_beside("setters", O_WRONLY | O_APPEND);
    dprintf(log, "%s %d %.0f %.0f %d %d %.6f\n", name, g->index, first, second, code, getpid(), now_s());
    close(log);
}

EXPORT void standin_create(int seed) {
    pthread_mutexattr_t shared;
    pthread_mutexattr_init(&shared);
    pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&shared, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&world->mutex, &shared);
    world->seed[1] = seed, world->seed[2] = seed * 40503 + 1;
}

/* Switch on the next GPU, whose properties have been set. */
EXPORT void standin_power_on(const char *uuid, const char *name) {
    Gpu *g = &world->gpus[world->gpu_count];
    g->index = world->gpu_count++;
    strcpy(g->uuid, uuid);
    snprintf(g->name, NAME, "%s", name);
    g->now_s = g->tick_at_s = g->tick_grid_s = now_s() - g->tick_s * (1 + uniform());
    advance(g, now_s());
}

/* Read a property. Unless `value` is NaN, also set it, or with `add`, add to it. */
EXPORT double standin_property(int index, const char *name, double value, int add) {
    Gpu *g = &world->gpus[index], *live = index < world->gpu_count ? g : 0;
    double *property = 0;
#define FIND(field) if (!strcmp(name, #field)) property = &g->field;
    PROPERTIES(FIND)
    if (!property) return NAN;
    hold(live);
    if (!isnan(value)) *property = add ? *property + value : value;
    value = *property;
    release(live);
    return value;
}

EXPORT double standin_energy(int index, double time_s) {
    Gpu *g = &world->gpus[index];
    hold(g);
    double energy_j = energy_at(g, time_s);
    release(g);
    return energy_j;
}

EXPORT int standin_fault(const char *pattern, int gpu, int kind, int code, double after,
                         double times, double share, double hang_s) {
    if (world->fault_count == MAX_FAULTS) return 0;
    hold(0);
    Fault *f = &world->faults[world->fault_count++];
    *f = (Fault){"", 1, gpu, kind, code, after, times, share, hang_s};
    snprintf(f->pattern, NAME, "%s", pattern);
    release(0);
    return 1;
}

EXPORT void standin_heal(void) {
    hold(0);
    while (world->fault_count) world->faults[--world->fault_count].active = 0;
    release(0);
}

EXPORT int standin_calls(const char *pattern) {
    long calls = 0;
    for (int i = 0; i < MAX_NAMES; i++)
        if (!fnmatch(pattern, world->counts[i].name, 0)) calls += world->counts[i].calls;
    return calls;
}

/* Open a context, for this process or a foreign one. Gives its slot, and in `fd` its life line. */
EXPORT int standin_attach(int index, int foreign_pid, double memory_share, double intensity, int *fd) {
    Gpu *g = &world->gpus[index];
    hold(g);
    int slot = 0;
    while (slot < MAX_JOBS && g->jobs[slot].pid) slot++;
    if (slot == MAX_JOBS) abort();
    g->jobs[slot] = (Job){.pid = foreign_pid ? foreign_pid : getpid(), .foreign = foreign_pid != 0,
                          .memory_share = memory_share, .intensity = intensity};
    struct flock byte = job_byte(g, slot);
    if (!foreign_pid && fcntl(*fd = open_beside("state", O_RDWR), F_OFD_SETLK, &byte)) abort();
    release(g);
    return slot;
}

EXPORT void standin_detach(int index, int pid) {
    Gpu *g = &world->gpus[index];
    hold(g);
    for (Job *j = g->jobs; j < g->jobs + MAX_JOBS; j++)
        if (j->foreign && j->pid == pid) *j = (Job){0};
    release(g);
}

/* Load the GPU until the work is done or the time is up. No time stops the load. */
EXPORT void standin_load(int index, int slot, double work, double duration_s) {
    Gpu *g = &world->gpus[index];
    Job *j = &g->jobs[slot];
    hold(g);
    if (duration_s > 0) j->started_s = g->now_s;
    else if (j->running) j->ended_s = g->now_s;
    j->running = duration_s > 0, j->work_left = work, j->until_s = g->now_s + duration_s;
    release(g);
}

EXPORT void standin_progress(int index, int slot, double out[6]) {
    Gpu *g = &world->gpus[index];
    Job *j = &g->jobs[slot];
    hold(g);
    double left_s = j->running ? fmin(j->until_s - g->now_s, j->work_left / j->rate) : 0;
    memcpy(out, (double[]){g->now_s, j->done, j->rate, left_s, j->started_s, j->ended_s}, 6 * sizeof *out);
    release(g);
}
