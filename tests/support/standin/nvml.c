/* The NVML calls. Names, argument orders, units and layouts are those of nvidia-ml-py. */
#include "standin.h"
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

typedef unsigned int uint;
typedef unsigned long long u64;
typedef struct { uint id, scope; int64_t timestamp, latency; uint type, code; u64 value; } Field;
typedef struct { uint pid; u64 memory; uint gpu_instance, compute_instance; } Process;
typedef struct { uint pid; u64 timestamp; uint sm, memory, encoder, decoder; } ProcessSample;
typedef struct { char legacy_id[16]; uint domain, bus, device, ids[2]; char id[32]; } Pci;

static int initialised;

/* The body runs under the lock unless a fault takes its place, and may set `code`. */
#define GUARDED(gpu, ...)                                      \
    if (!initialised) return UNINITIALIZED;                    \
    int skip = 0;                                              \
    hold(gpu);                                                 \
    int code = injected(gpu, __func__, &skip);                 \
    if (!code && !skip) { __VA_ARGS__; }                       \
    release(gpu)
#define SYSTEM(name, parameters, ...) \
    EXPORT int name parameters { GUARDED(0, __VA_ARGS__); return code; }
#define GETTER(name, parameters, ...) \
    EXPORT int name parameters { GUARDED(g, __VA_ARGS__); return code; }
#define SENSOR(name, parameters, ...)                                              \
    EXPORT int name parameters {                                                   \
        double end_s = queue_for_driver(locked_read_s(g));                         \
        GUARDED(g, __VA_ARGS__);                                                   \
        pause_s(end_s - now_s());                                                  \
        return code;                                                               \
    }
#define SETTER(name, parameters, first, second, valid, ...)                        \
    EXPORT int name parameters {                                                   \
        double end_s = queue_for_driver(g->setter_s);                              \
        GUARDED(g, if (valid) { __VA_ARGS__; } else code = INVALID);               \
        log_setter(g, __func__, first, second, code);                              \
        pause_s(end_s - now_s());                                                  \
        return code;                                                               \
    }
#define IF_SUPPORTED(condition, ...) if (condition) { __VA_ARGS__; } else code = UNSUPPORTED
#define SWITCH request_clocks(g)

static double locked_read_s(Gpu *g) {
    double spread_s = g->locked_read_max_s - g->locked_read_min_s;
    return g->locked_read_min_s + (spread_s > 0 ? spread_s * uniform() : 0);
}

EXPORT int nvmlInitWithFlags(uint flags) {
    int skip;
    hold(0);
    int code = injected(0, "nvmlInit", &skip);
    initialised += !code;
    release(0);
    return code;
}

EXPORT const char *nvmlErrorString(int code) { return "Stand-in error"; }

static uint minor_number(Gpu *g) { return (g->index + (int)g->minor_shift) % world->gpu_count; }

static int is_visible(Gpu *g) {
    char file[32];
    snprintf(file, sizeof file, "/dev/nvidia%u", minor_number(g));
    return !(g->confined && access(file, R_OK) && errno == EPERM);
}

/* The driver numbers only the GPUs that the caller may open. */
static uint visible_before(int index) {
    uint count = 0;
    for (int i = 0; i < index; i++) count += is_visible(&world->gpus[i]);
    return count;
}

EXPORT int standin_is_visible(int index) { return is_visible(&world->gpus[index]); }

static int open_gpu(uint index, Gpu **out) {
    int skip;
    for (Gpu *g = world->gpus; g < world->gpus + world->gpu_count; g++)
        if (is_visible(g) && !index--) return injected(*out = g, "open", &skip);
    return INVALID;
}

static int open_by_uuid(const char *uuid, Gpu **out) {
    for (int i = 0; i < world->gpu_count; i++)
        if (!strcmp(world->gpus[i].uuid, uuid) && is_visible(&world->gpus[i]))
            return open_gpu(visible_before(i), out);
    return NOT_FOUND;
}

static int list_clocks(double top, double bottom, double step, uint *count, uint *out) {
    uint room = *count;
    *count = top ? (top - bottom) / step + 1 : 0;
    if (room < *count) return TOO_SMALL;
    for (uint i = 0; i < *count; i++) out[i] = top - i * step;
    return OK;
}

static uint listed_pid(Gpu *g, Job *j) { return j->pid + (j->foreign ? 0 : g->pid_offset); }

static int list_processes(Gpu *g, uint *count, Process *out) {
    uint room = *count;
    *count = 0;
    for (Job *j = g->jobs; j < g->jobs + MAX_JOBS; j++)
        if (j->pid && (*count)++ < room)
            out[*count - 1] = (Process){listed_pid(g, j), 1 << 29, -1, -1};
    return *count > room ? TOO_SMALL : OK;
}

/* Only processes that have worked lately, and no sooner than a sample period after they began.
   Under MPS all work is the server's. The size that is asked for is always that of the buffer. */
static int sample_processes(Gpu *g, ProcessSample *out, uint *count, u64 since_us) {
    struct timespec wall;
    clock_gettime(CLOCK_REALTIME, &wall);
    double wall_s = wall.tv_sec + wall.tv_nsec / 1e9, since_s = since_us / 1e6 - wall_s + g->now_s;
    if (!out) return *count = 100, TOO_SMALL;
    *count = 0;
    for (Job *j = g->jobs; j < g->jobs + MAX_JOBS; j++) {
        double last_s = j->running ? g->now_s : j->ended_s;
        if (j->pid && j->started_s && last_s > since_s && last_s - j->started_s > 1. / 6)
            out[(*count)++] = (ProcessSample){g->mps_pid ? g->mps_pid : listed_pid(g, j),
                                              (wall_s - g->now_s + last_s) * 1e6, 90, 30};
    }
    return *count ? OK : NOT_FOUND;
}

static int listed_mem(Gpu *g, uint mem) { return mem && (mem == g->mem_high_mhz || mem == g->mem_low_mhz); }

static u64 reasons(Gpu *g) { return (g->loading ? 0 : 1) | g->capped << 2 | (g->thermal_throttle ? 0x20 : 0); }

static uint temperature(Gpu *g) { return g->temperature_c; }

static int read_field(Gpu *g, Field *f) {
    int scoped = f->scope == (g->module_power_w > 0), beside_gpu = f->scope == 1 && g->counter_extra_w;
    int powered = (scoped || beside_gpu) && g->power_sensor;
    double rest_w = beside_gpu ? g->counter_extra_w : g->module_power_w;
    f->type = f->id == 82 || f->id == 185 || f->id == 186 || f->id == 190 ? 1 : 3;
    switch (f->id) {
    case 74: f->value = g->capped_s * 1e9; return OK;
    case 75: case 269: f->value = g->thermal_s * 1e9; return OK;
    case 76: case 270: f->value = 0; return OK;
    case 271: f->value = g->braked_s * 1e9; return OK;
    case 82: f->value = temperature(g) + 5; return OK;
    case 190: f->value = enforced_limit_w(g) * 1e3; return g->power_limit ? OK : UNSUPPORTED;
    case 83: case 191:
        f->value = (g->shown_energy_j + g->module_power_w * (g->tick_grid_s - g->tick_s)) * 1e3;
        return scoped && g->counter ? OK : UNSUPPORTED;
    case 185:
        f->value = (g->shown_average_w + rest_w) * 1e3;
        return powered ? OK : UNSUPPORTED;
    case 186:
        f->value = (g->shown_power_w + rest_w) * 1e3;
        return powered && g->instant_power ? OK : UNSUPPORTED;
    }
    return UNSUPPORTED;
}

static void read_fields(Gpu *g, int count, Field *fields) {
    for (Field *f = fields; f < fields + count; f++) {
        char name[NAME];
        int skip = 0;
        snprintf(name, NAME, "field:%u", f->id);
        if (!(f->code = injected(g, name, &skip))) f->code = read_field(g, f);
        if (skip) f->value = 0;
        if (f->code) f->value = 0xdeadbeef; /* undefined, so a reader must check the code */
    }
}

SYSTEM(nvmlShutdown, (void), initialised--)
SYSTEM(nvmlSystemGetDriverVersion, (char *out, uint size), snprintf(out, size, "580.00.00"))
SYSTEM(nvmlDeviceGetCount_v2, (uint *out), *out = visible_before(world->gpu_count))
SYSTEM(nvmlDeviceGetHandleByIndex_v2, (uint index, Gpu **out), code = open_gpu(index, out))
SYSTEM(nvmlDeviceGetHandleByUUID, (const char *uuid, Gpu **out), code = open_by_uuid(uuid, out))

GETTER(nvmlDeviceGetIndex, (Gpu *g, uint *out), *out = visible_before(g->index))
GETTER(nvmlDeviceGetMinorNumber, (Gpu *g, uint *out), *out = minor_number(g))

/* A MIG slice's handle is its board's, plus its size in sevenths. Index 1 is a gap. */
#define SEVENTHS(handle) ((uintptr_t)(handle) % 8)
GETTER(nvmlDeviceGetMaxMigDeviceCount, (Gpu *g, uint *out), *out = 7)
GETTER(nvmlDeviceGetMigDeviceHandleByIndex, (Gpu *g, uint index, char **out),
       uint sevenths = index == 0 ? 4 : index == 2 ? 2 : index == 3;
       if (g->mig && sevenths) *out = (char *)g + sevenths; else code = NOT_FOUND)
EXPORT int nvmlDeviceGetGpuInstanceId(char *slice, uint *out) { return *out = 9 - SEVENTHS(slice), OK; }
EXPORT int nvmlDeviceGetAttributes_v2(char *slice, uint *out) {
    return out[6] = out[7] = SEVENTHS(slice), OK;
}

EXPORT int nvmlDeviceGetUUID(char *handle, char *out, uint size) {
    Gpu *g = (Gpu *)(handle - SEVENTHS(handle));
    GUARDED(g, snprintf(out, size, "%s", g->uuid));
    if (!code && !skip && SEVENTHS(handle)) {
        int end = sprintf(out, "MIG-%d", (int)SEVENTHS(handle));
        for (int i = strlen(g->uuid) - 1; i > 4; i--) out[end++] = g->uuid[i];
    }
    return code;
}
GETTER(nvmlDeviceGetName, (Gpu *g, char *out, uint size), snprintf(out, size, "%s", g->name))
GETTER(nvmlDeviceGetArchitecture, (Gpu *g, uint *out), *out = 9)
GETTER(nvmlDeviceGetCudaComputeCapability, (Gpu *g, int *major, int *minor), *major = 9, *minor = 0)
GETTER(nvmlDeviceGetPciInfo_v3, (Gpu *g, Pci *out), out->bus = 0x10 + g->index,
       snprintf(out->id, 32, "00000000:%02X:00.0", out->bus))
GETTER(nvmlDeviceGetMemoryInfo, (Gpu *g, u64 *out), out[0] = out[1] = 80ull << 30)
GETTER(nvmlDeviceGetMigMode, (Gpu *g, uint *now, uint *pending), *now = *pending = g->mig)
GETTER(nvmlDeviceGetVirtualizationMode, (Gpu *g, uint *out), *out = g->virtualization)
GETTER(nvmlDeviceGetPersistenceMode, (Gpu *g, uint *out), *out = 1)
GETTER(nvmlDeviceGetAutoBoostedClocksEnabled, (Gpu *g), code = UNSUPPORTED)
GETTER(nvmlDeviceGetSupportedMemoryClocks, (Gpu *g, uint *count, uint *out),
       IF_SUPPORTED(g->clock_table,
                    code = list_clocks(g->mem_high_mhz, g->mem_low_mhz ? g->mem_low_mhz : g->mem_high_mhz,
                                       g->mem_high_mhz - g->mem_low_mhz, count, out)))
GETTER(nvmlDeviceGetSupportedGraphicsClocks, (Gpu *g, uint mem, uint *count, uint *out),
       code = !g->clock_table ? UNSUPPORTED : listed_mem(g, mem)
           ? list_clocks(top_core_mhz(g, mem), g->core_min_mhz, g->core_step_mhz, count, out)
           : NOT_FOUND)
GETTER(nvmlDeviceGetPowerManagementLimitConstraints, (Gpu *g, uint *low, uint *high),
       IF_SUPPORTED(g->power_limit, *low = g->limit_min_w * 1e3, *high = g->limit_max_w * 1e3))
GETTER(nvmlDeviceGetPowerManagementDefaultLimit, (Gpu *g, uint *out),
       IF_SUPPORTED(g->power_limit, *out = g->limit_max_w * 1e3))
GETTER(nvmlDeviceGetPowerManagementLimit, (Gpu *g, uint *out),
       IF_SUPPORTED(g->power_limit, *out = round(g->power_limit_w * 1e3)))
SENSOR(nvmlDeviceGetEnforcedPowerLimit, (Gpu *g, uint *out),
       IF_SUPPORTED(g->power_limit, *out = round(enforced_limit_w(g) * 1e3)))
GETTER(nvmlDeviceGetApplicationsClock, (Gpu *g, uint type, uint *out),
       *out = type == 2 ? g->app_mem : g->app_core)
GETTER(nvmlDeviceGetDefaultApplicationsClock, (Gpu *g, uint type, uint *out),
       *out = type == 2 ? g->mem_high_mhz : g->core_max_mhz)
GETTER(nvmlDeviceGetMaxClockInfo, (Gpu *g, uint type, uint *out),
       IF_SUPPORTED(type != 2 || g->clock_table, *out = type == 2 ? g->mem_high_mhz : g->core_max_mhz))
SENSOR(nvmlDeviceGetClockInfo, (Gpu *g, uint type, uint *out),
       IF_SUPPORTED(type != 2 || g->clock_table,
                    *out = type == 2 ? g->mem_mhz * (g->loading ? g->mem_under_load_share : 1) : g->core_mhz))
SENSOR(nvmlDeviceGetPowerUsage, (Gpu *g, uint *out),
       IF_SUPPORTED(g->power_sensor && !g->module_power_w, *out = g->shown_average_w * 1e3))
SENSOR(nvmlDeviceGetTemperature, (Gpu *g, uint sensor, uint *out), *out = temperature(g))
SENSOR(nvmlDeviceGetTemperatureV, (Gpu *g, uint *out), out[2] = temperature(g))
SENSOR(nvmlDeviceGetUtilizationRates, (Gpu *g, uint *out),
       int busy = g->loading && !g->utilization_stuck;
       IF_SUPPORTED(!g->mig, out[0] = busy ? 100 : 0, out[1] = busy ? 30 : 0))
SENSOR(nvmlDeviceGetCurrentClocksEventReasons, (Gpu *g, u64 *out), *out = reasons(g))
SENSOR(nvmlDeviceGetCurrentClocksThrottleReasons, (Gpu *g, u64 *out), *out = reasons(g))
SENSOR(nvmlDeviceGetComputeRunningProcesses_v3, (Gpu *g, uint *count, Process *out),
       code = list_processes(g, count, out))
SENSOR(nvmlDeviceGetComputeRunningProcesses_v2, (Gpu *g, uint *count, Process *out),
       code = list_processes(g, count, out))
SENSOR(nvmlDeviceGetProcessUtilization, (Gpu *g, ProcessSample *out, uint *count, u64 since_us),
       IF_SUPPORTED(g->process_utilization && !g->mig, code = sample_processes(g, out, count, since_us)))
SENSOR(nvmlDeviceGetFieldValues, (Gpu *g, int count, Field *fields), read_fields(g, count, fields))

EXPORT int nvmlDeviceGetTotalEnergyConsumption(Gpu *g, u64 *out) {
    double end_s = queue_for_driver(locked_read_s(g));
    pause_s(g->read_latency_s / 2);
    GUARDED(g, IF_SUPPORTED(g->counter && !g->module_power_w, *out = g->shown_energy_j * 1e3));
    pause_s(fmax(g->read_latency_s / 2, end_s - now_s()));
    return code;
}

SETTER(nvmlDeviceSetGpuLockedClocks, (Gpu *g, uint low, uint high), low, high, low <= high && high,
       g->core_lock_low = low, g->core_lock_high = high, SWITCH)
SETTER(nvmlDeviceResetGpuLockedClocks, (Gpu *g), 0, 0, 1,
       g->core_lock_low = g->core_lock_high = 0, SWITCH)
SETTER(nvmlDeviceSetMemoryLockedClocks, (Gpu *g, uint low, uint high), low, high, low <= high && high,
       g->mem_lock_low = low, g->mem_lock_high = high, SWITCH)
SETTER(nvmlDeviceResetMemoryLockedClocks, (Gpu *g), 0, 0, 1,
       g->mem_lock_low = g->mem_lock_high = 0, SWITCH)
SETTER(nvmlDeviceSetApplicationsClocks, (Gpu *g, uint mem, uint core), mem, core,
       listed_mem(g, mem) && core >= g->core_min_mhz && core <= top_core_mhz(g, mem),
       g->app_mem = mem, g->app_core = core, SWITCH)
SETTER(nvmlDeviceResetApplicationsClocks, (Gpu *g), 0, 0, 1,
       g->app_mem = g->mem_high_mhz, g->app_core = g->core_max_mhz, SWITCH)
SETTER(nvmlDeviceSetPowerManagementLimit, (Gpu *g, uint mw), mw, 0,
       mw >= g->limit_min_w * 1e3 && mw <= g->limit_max_w * 1e3,
       IF_SUPPORTED(g->power_limit, g->power_limit_w = mw / 1e3))
