/* The true time, power and energy of a GPU, integrated exactly from one event to the next. */
#include "standin.h"
#include <math.h>
#include <string.h>

static const double ACTIVE_W = 60, CORE_W = 480, MEMORY_W = 150;
static const double KNEE = 0.606, FLOOR_VOLTAGE = 0.667; /* as shares of their maxima */

/* A unit of work takes one second at the top clocks. */
static double unit_time_s(Gpu *g, double memory_share, double core, double mem) {
    return (1 - memory_share) * g->core_max_mhz / core + memory_share * g->mem_high_mhz / mem;
}

static double above_knee(Gpu *g, double core) { return fmax(core / g->core_max_mhz - KNEE, 0) / (1 - KNEE); }

/* A lock keeps the voltage up while the GPU is idle. Measured A100s stay level to about half their
   top clock, have a fifth of the rise at three quarters, and draw 1.5 times the default at the top. */
static double idle_power_w(Gpu *g, double core) {
    return g->idle_w + fmax(g->idle_w_at_top_lock - g->idle_w, 0) * pow(above_knee(g, core), 1.7);
}

static double load_power_w(Gpu *g, const Job *job, double core, double mem) {
    double speed = core / g->core_max_mhz;
    double voltage = FLOOR_VOLTAGE + (1 - FLOOR_VOLTAGE) * above_knee(g, core);
    double computing = (1 - job->memory_share) / speed / unit_time_s(g, job->memory_share, core, mem);
    double core_w = CORE_W * (0.35 + 0.65 * computing) * speed * voltage * voltage;
    double memory_w = MEMORY_W * (1 - computing) * mem / g->mem_high_mhz;
    return g->idle_w + job->intensity * (ACTIVE_W + core_w + memory_w);
}

static double capped_core_mhz(Gpu *g, const Job *job, double core, double mem, double limit_w) {
    while (core > g->core_min_mhz && load_power_w(g, job, core, mem) > limit_w)
        core -= g->core_step_mhz;
    return core;
}

double top_core_mhz(Gpu *g, double mem) {
    return mem < g->mem_high_mhz ? g->core_max_at_low_mem_mhz : g->core_max_mhz;
}

static double listed_core_mhz(Gpu *g, double core, double mem) {
    double steps = round((core - g->core_min_mhz) / g->core_step_mhz);
    return fmin(g->core_min_mhz + fmax(steps, 0) * g->core_step_mhz, top_core_mhz(g, mem));
}

double enforced_limit_w(Gpu *g) {
    return g->out_of_band_limit_w ? fmin(g->out_of_band_limit_w, g->power_limit_w) : g->power_limit_w;
}

static Segment *segment_at(Gpu *g, double time_s) {
    long i = g->segments - 1;
    while (i > 0 && i > g->segments - HISTORY && g->history[i % HISTORY].start_s > time_s) i--;
    return &g->history[i % HISTORY];
}

static double power_at(Gpu *g, double time_s) {
    Segment *s = segment_at(g, time_s);
    return s->to_w + (s->fall_s ? (s->from_w - s->to_w) * exp((s->start_s - time_s) / s->fall_s) : 0);
}

double energy_at(Gpu *g, double time_s) {
    Segment *s = segment_at(g, time_s);
    double span_s = time_s - s->start_s;
    double tail_j = s->fall_s ? (s->from_w - s->to_w) * s->fall_s * -expm1(-span_s / s->fall_s) : 0;
    return s->energy_j + s->to_w * span_s + tail_j;
}

static void draw(Gpu *g, double power_w) {
    Segment next = {g->now_s, 1e6, power_w, power_w, 0};
    if (g->segments) {
        if (segment_at(g, g->now_s)->to_w == power_w) return;
        next.energy_j = energy_at(g, g->now_s);
        next.from_w = power_at(g, g->now_s);
        next.fall_s = next.from_w > power_w ? g->fall_s : 0;
    }
    g->history[g->segments % HISTORY] = next;
    g->segments++;
}

static Switch requested(Gpu *g) {
    double mem = g->mem_lock_high ? g->mem_lock_high : g->app_mem;
    return (Switch){g->now_s + g->switch_s, g->core_lock_low, g->core_lock_high ? g->core_lock_high : g->app_core,
                    mem == g->mem_low_mhz ? mem : g->mem_high_mhz};
}

void request_clocks(Gpu *g) {
    if (g->switch_count < MAX_SWITCHES) g->switch_count++;
    g->switches[g->switch_count - 1] = requested(g);
}

/* Work out clocks, speed and power from the settings and the jobs. Jobs share by time slices. */
void replan(Gpu *g) {
    while (g->switch_count && g->switches[0].at_s <= g->now_s) {
        g->in_force = g->switches[0];
        memmove(g->switches, g->switches + 1, --g->switch_count * sizeof(Switch));
    }
    if (!g->switch_count) g->in_force = requested(g);
    g->mem_mhz = g->in_force.mem_mhz;
    Job mix = {0};
    int running = 0;
    for (Job *j = g->jobs; j < g->jobs + MAX_JOBS; j++)
        if (j->running) running++, mix.memory_share += j->memory_share, mix.intensity += j->intensity;
    if (!g->loading) g->busy_since_s = g->now_s;
    g->loading = running;

    double core = running ? g->in_force.high_mhz : g->in_force.low_mhz;
    if (g->deliver_at_most_mhz) core = fmin(core, g->deliver_at_most_mhz);
    if (g->thermal_throttle) core /= 2;
    g->core_mhz = core = listed_core_mhz(g, core, g->mem_mhz);
    if (running) {
        mix.memory_share /= running, mix.intensity /= running;
        if (g->now_s >= g->busy_since_s + g->cap_delay_s)
            g->core_mhz = capped_core_mhz(g, &mix, core, g->mem_mhz, enforced_limit_w(g));
        for (Job *j = g->jobs; j < g->jobs + MAX_JOBS; j++)
            if (j->running) j->rate = 1 / unit_time_s(g, j->memory_share, g->core_mhz, g->mem_mhz) / running;
    }
    g->capped = g->core_mhz < core;
    if (g->forced_power_w) draw(g, g->forced_power_w);
    else draw(g, running ? load_power_w(g, &mix, g->core_mhz, g->mem_mhz) : idle_power_w(g, g->core_mhz));
    g->power_w = power_at(g, g->now_s);
}

static void tick(Gpu *g) {
    double energy_j = energy_at(g, g->now_s);
    double noise = g->power_noise * sqrt(12) * (uniform() - 0.5);
    double window_j = energy_j - energy_at(g, g->now_s - g->power_window_s);
    g->shown_energy_j = energy_j * g->counter_gain + g->counter_extra_w * g->now_s + g->counter_offset_j;
    g->shown_power_w = window_j / g->power_window_s * (1 + noise) + g->power_offset_w;
    g->shown_average_w = energy_j - energy_at(g, g->now_s - 1) + g->power_offset_w;
    g->tick_grid_s += g->tick_s;
    g->tick_at_s = g->tick_grid_s + g->tick_jitter_s * (2 * uniform() - 1);
}

static double job_end_s(Gpu *g, Job *j) { return fmin(j->until_s, g->now_s + j->work_left / j->rate); }

void advance(Gpu *g, double to_s) {
    /* A job calls in every few milliseconds, so one that died did so just after the last call. */
    for (int slot = 0; slot < MAX_JOBS; slot++)
        if (g->jobs[slot].pid && !g->jobs[slot].foreign && !job_is_alive(g, slot))
            g->jobs[slot] = (Job){0};
    replan(g);
    while (g->now_s < to_s) {
        double next_s = fmin(to_s, fmax(g->tick_at_s, g->now_s));
        double cap_at_s = g->busy_since_s + g->cap_delay_s;
        if (g->switch_count) next_s = fmin(next_s, g->switches[0].at_s);
        if (g->loading && cap_at_s > g->now_s) next_s = fmin(next_s, cap_at_s);
        for (Job *j = g->jobs; j < g->jobs + MAX_JOBS; j++)
            if (j->running) next_s = fmin(next_s, job_end_s(g, j));

        double span_s = next_s - g->now_s;
        for (Job *j = g->jobs; j < g->jobs + MAX_JOBS; j++) {
            if (!j->running) continue;
            if (job_end_s(g, j) <= next_s) j->running = 0, j->ended_s = next_s;
            j->done += j->rate * span_s, j->work_left -= j->rate * span_s;
        }
        g->capped_s += span_s * (g->capped ? 1 : g->capped_creep);
        g->thermal_s += span_s * (g->thermal_throttle ? 1 : g->thermal_creep);
        g->now_s = next_s;
        if (g->now_s >= g->tick_at_s) tick(g);
        replan(g);
    }
}

/* The steady state at a setting; zero leaves a knob as it is. Gives seconds, watts and MHz. */
EXPORT void standin_truth(int index, double core, double mem, double limit_w, double memory_share,
                          double intensity, double out[3]) {
    Gpu *g = &world->gpus[index];
    Job job = {.memory_share = memory_share, .intensity = intensity};
    mem = mem ? mem : g->mem_high_mhz;
    core = listed_core_mhz(g, core ? core : g->core_max_mhz, mem);
    core = capped_core_mhz(g, &job, core, mem, limit_w ? limit_w : enforced_limit_w(g));
    out[0] = unit_time_s(g, memory_share, core, mem);
    out[1] = load_power_w(g, &job, core, mem);
    out[2] = core;
}
