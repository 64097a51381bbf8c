/* The state of the stand-in GPUs. It lives in a mapped file beside the library. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

enum { MAX_GPUS = 16, MAX_JOBS = 32, MAX_FAULTS = 64, MAX_NAMES = 96, HISTORY = 8192, NAME = 64 };
enum { MAX_SWITCHES = 16 };
enum { OK, UNINITIALIZED, INVALID, UNSUPPORTED, NOT_FOUND = 6, TOO_SMALL, LOST = 15 };
enum { FAULT_ERROR, FAULT_HANG, FAULT_SKIP }; /* a skipped call succeeds and does nothing */

/* Python reads and writes these by name, so no structure is declared twice. */
#define PROPERTIES(X)                                                                          \
    X(core_min_mhz) X(core_max_mhz) X(core_step_mhz) X(mem_high_mhz) X(mem_low_mhz)            \
    X(core_max_at_low_mem_mhz) X(limit_min_w) X(limit_max_w) X(idle_w)                         \
    X(core_lock_low) X(core_lock_high) X(mem_lock_low) X(mem_lock_high) X(app_core) X(app_mem) \
    X(power_limit_w) X(out_of_band_limit_w) X(deliver_at_most_mhz) X(thermal_throttle)         \
    X(tick_s) X(tick_jitter_s) X(read_latency_s) X(switch_s) X(fall_s) X(cap_delay_s)          \
    X(power_window_s) X(power_noise) X(counter_gain) X(counter) X(power_sensor)                \
    X(instant_power) X(module_power_w) X(mig) X(virtualization) X(lost) X(pid_offset)          \
    X(temperature_c) X(capped_s) X(thermal_s) X(braked_s) X(core_mhz) X(mem_mhz) X(power_w)    \
    X(loading) X(locked_read_min_s) X(locked_read_max_s) X(setter_s) X(idle_w_at_top_lock)     \
    X(capped_creep) X(thermal_creep) X(mem_under_load_share) X(utilization_stuck)              \
    X(counter_extra_w) X(counter_offset_j) X(power_offset_w) X(clock_table) X(power_limit)     \
    X(process_utilization) X(mps_pid) X(minor_shift) X(forced_power_w) X(confined)

typedef struct { /* a process with a context on the GPU */
    int pid, foreign, running;
    double memory_share, intensity, work_left, until_s, done, rate, started_s, ended_s;
} Job;

typedef struct { double at_s, low_mhz, high_mhz, mem_mhz; } Switch; /* clocks on their way */

typedef struct { double start_s, energy_j, from_w, to_w, fall_s; } Segment;

typedef struct {
#define DECLARE(name) double name;
    PROPERTIES(DECLARE)
    int index, capped;
    char uuid[48], name[NAME];
    double now_s, tick_grid_s, tick_at_s, busy_since_s;
    Switch in_force, switches[MAX_SWITCHES]; /* each request arrives switch_s after it was made */
    int switch_count;
    double shown_energy_j, shown_power_w, shown_average_w;
    Job jobs[MAX_JOBS];
    long segments;
    Segment history[HISTORY];
} Gpu;

typedef struct {
    char pattern[NAME];
    int active, gpu, kind, code;
    double after, times, share, hang_s;
} Fault;

typedef struct {
    pthread_mutex_t mutex;
    int gpu_count, fault_count;
    double driver_free_s; /* when the last call that is queued for the driver's lock will end */
    unsigned short seed[3];
    Fault faults[MAX_FAULTS];
    struct { char name[NAME]; long calls; } counts[MAX_NAMES];
    Gpu gpus[MAX_GPUS];
} World;

extern World *world;

/* world.c */
double now_s(void);
void pause_s(double duration_s);
double uniform(void);
double queue_for_driver(double duration_s);
void hold(Gpu *gpu);
void release(Gpu *gpu);
int job_is_alive(Gpu *gpu, int slot);
int injected(Gpu *gpu, const char *name, int *skip);
void log_setter(Gpu *gpu, const char *name, double first, double second, int code);

/* physics.c */
void advance(Gpu *gpu, double to_s);
void replan(Gpu *gpu);
void request_clocks(Gpu *gpu);
double energy_at(Gpu *gpu, double time_s);
double enforced_limit_w(Gpu *gpu);
double top_core_mhz(Gpu *gpu, double mem_mhz);
