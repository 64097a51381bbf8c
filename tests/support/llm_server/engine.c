/* A continuous-batching engine with chunked prefill and pipeline stages, from event to event.
   Requests that run go first, in order of arrival, and waiting ones get what is left of a step. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))

enum { CHUNK = 256, MAX_RUNNING = 256, MAX_STAGES = 4, MAX_EDGES = 100, PARTS = 3 };
/* engine.py lists these in the same order. */
enum { ARRIVED, FINISHED, PREFILLED, DECODED, GENERATED, WAITING, RUNNING, CACHED, SCALARS };
enum { TTFT, ITL, E2E, TPOT, PER_TOKEN, QUEUED, INFERENCE, PROMPT, OUTPUT, STEP, HISTOGRAMS };
enum { REQUEST_LOG, GAP_LOG, ENERGY_LOG, LOGS };
static const double TICK_S = 0.1, IDLE_GAUGE_S = 30;

typedef struct { double sum, count, at_most[MAX_EDGES]; } Histogram;
typedef struct { double scalars[SCALARS]; Histogram histograms[HISTOGRAMS]; } Tally;
typedef struct { double time_s, s_per_context_token, power_w; } Cost;
typedef struct { double *values; long length, room; } Log;

typedef struct {
    double arrival_s, start_s, first_s, last_s;
    int prompt, output, scheduled, made, in_flight, part;
} Request;

typedef struct {
    double start_s[MAX_STAGES], end_s[MAX_STAGES], done_s, power_w;
    int count, tokens, prefills;
    Request *samples[CHUNK]; /* those that get a token from it */
} Batch;

typedef struct {
    double now_s, energy_j, counter_j, active; /* Python reads these, and the tallies */
    Tally tallies[PARTS];                      /* all requests, then each half of them */
    double edges[HISTOGRAMS][MAX_EDGES];
    int edge_counts[HISTOGRAMS];
    int stages, gauge_steps, keep_truth;
    double overhead_s, idle_w, up_s, gauged_s, stage_free_s[MAX_STAGES];
    const Cost *costs; /* by the tokens in a step, at the present clock */
    Log arrivals, logs[LOGS];
    long admitted, arrived, ticks, steps, serial; /* the first two index the arrivals */
    Request *running[MAX_RUNNING];
    int running_count, batch_count, first_batch;
    Batch batches[MAX_STAGES];
} Engine;

static void append(Log *log, const double *values, long count) {
    if (log->length + count > log->room)
        log->values = realloc(log->values, (log->room = 2 * (log->length + count)) * sizeof(double));
    memcpy(log->values + log->length, values, count * sizeof(double));
    log->length += count;
}

static void add(Engine *e, int part, int scalar, double amount) {
    e->tallies[0].scalars[scalar] += amount, e->tallies[part].scalars[scalar] += amount;
}

static void observe(Engine *e, int part, int kind, double value) {
    Histogram *all = &e->tallies[0].histograms[kind], *half = &e->tallies[part].histograms[kind];
    all->sum += value, half->sum += value, all->count++, half->count++;
    for (int i = e->edge_counts[kind] - 1; i >= 0 && value <= e->edges[kind][i]; i--)
        all->at_most[i]++, half->at_most[i]++;
}

/* The halves are unequal, so that their counters drift apart. */
static int part_of(long serial) { return serial % 5 < 3 ? 1 : 2; }

static void update_gauges(Engine *e) {
    for (Tally *t = e->tallies; t < e->tallies + PARTS; t++)
        t->scalars[WAITING] = t->scalars[RUNNING] = t->scalars[CACHED] = 0;
    long waiting = e->arrived - e->admitted, first_half = (3 * waiting + 2) / 5;
    add(e, 1, WAITING, first_half), add(e, 2, WAITING, waiting - first_half);
    for (int i = 0; i < e->running_count; i++) {
        Request *r = e->running[i];
        add(e, r->part, RUNNING, 1), add(e, r->part, CACHED, r->scheduled + r->made);
    }
    e->gauged_s = e->now_s;
}

static void log_request(Engine *e, const Request *r, double end_s) {
    double row[] = {r->arrival_s, r->first_s, end_s, r->prompt, r->output};
    if (e->keep_truth) append(&e->logs[REQUEST_LOG], row, 5);
}

static Request next_waiting(Engine *e) {
    double *row = e->arrivals.values + 3 * e->admitted++;
    return (Request){row[0], e->now_s, NAN, NAN, row[1], row[2], .part = part_of(e->serial++)};
}

static int schedule(Engine *e) {
    Batch *b = &e->batches[(e->first_batch + e->batch_count) % MAX_STAGES];
    b->count = b->tokens = b->prefills = 0;
    double context = 0;
    for (int i = 0; b->tokens < CHUNK && i < MAX_RUNNING; i++) {
        if (i == e->running_count) {
            if (e->admitted == e->arrived) break;
            *(e->running[e->running_count++] = malloc(sizeof(Request))) = next_waiting(e);
        }
        Request *r = e->running[i];
        if (r->in_flight) continue;
        int chunk = fmin(r->prompt - r->scheduled, CHUNK - b->tokens);
        r->scheduled += chunk, b->prefills += chunk, b->tokens += chunk ? chunk : 1;
        context += r->scheduled + r->made;
        if (r->scheduled == r->prompt) r->in_flight = 1, b->samples[b->count++] = r;
    }
    if (!b->tokens) return 0;
    const Cost *cost = &e->costs[b->tokens];
    double at_s = e->now_s;
    for (int stage = 0; stage < e->stages; stage++) {
        b->start_s[stage] = fmax(at_s, e->stage_free_s[stage]);
        at_s = b->start_s[stage] + cost->time_s + cost->s_per_context_token * context;
        b->end_s[stage] = e->stage_free_s[stage] = at_s;
    }
    b->done_s = at_s + e->overhead_s, b->power_w = cost->power_w;
    return ++e->batch_count;
}

static void finish(Engine *e, Request *r) {
    add(e, r->part, FINISHED, 1);
    observe(e, r->part, E2E, e->now_s - r->arrival_s);
    observe(e, r->part, TPOT, (e->now_s - r->first_s) / fmax(r->made - 1, 1));
    observe(e, r->part, PER_TOKEN, (e->now_s - r->start_s) / r->made);
    observe(e, r->part, QUEUED, r->start_s - r->arrival_s);
    observe(e, r->part, INFERENCE, e->now_s - r->start_s);
    observe(e, r->part, PROMPT, r->prompt);
    observe(e, r->part, OUTPUT, r->made);
    log_request(e, r, e->now_s);
    int i = 0;
    while (e->running[i] != r) i++;
    memmove(e->running + i, e->running + i + 1, (--e->running_count - i) * sizeof r);
    free(r);
}

static void log_gap(Engine *e, double gap_s) {
    Log *log = &e->logs[GAP_LOG];
    double *end = log->values + log->length;
    if (log->length && end[-3] == e->now_s && end[-2] == gap_s) end[-1]++;
    else append(log, (double[]){e->now_s, gap_s, 1}, 3);
}

/* Gives whether the batch had any prefill. */
static int complete(Engine *e) {
    Batch *b = &e->batches[e->first_batch];
    e->first_batch = (e->first_batch + 1) % MAX_STAGES, e->batch_count--;
    observe(e, part_of(e->steps++), STEP, b->tokens);
    for (int i = 0; i < b->count; i++) {
        Request *r = b->samples[i];
        add(e, r->part, GENERATED, 1);
        if (r->made++) {
            add(e, r->part, DECODED, 1);
            observe(e, r->part, ITL, e->now_s - r->last_s);
            if (e->keep_truth) log_gap(e, e->now_s - r->last_s);
        } else {
            add(e, r->part, PREFILLED, r->prompt);
            observe(e, r->part, TTFT, (r->first_s = e->now_s) - r->arrival_s);
        }
        r->last_s = e->now_s, r->in_flight = 0;
        if (r->made >= r->output) finish(e, r);
    }
    return b->prefills > 0;
}

static void integrate(Engine *e, double to_s) {
    e->energy_j += e->stages * e->idle_w * (to_s - e->now_s);
    for (int i = 0; i < e->batch_count; i++) {
        Batch *b = &e->batches[(e->first_batch + i) % MAX_STAGES];
        for (int stage = 0; stage < e->stages; stage++) {
            double span_s = fmin(b->end_s[stage], to_s) - fmax(b->start_s[stage], e->now_s);
            if (span_s > 0) e->energy_j += (b->power_w - e->idle_w) * span_s;
        }
    }
    e->now_s = to_s;
}

static void drop_waiting(Engine *e) {
    while (e->admitted < e->arrived) {
        Request lost = next_waiting(e);
        log_request(e, &lost, NAN);
    }
}

EXPORT void engine_advance(Engine *e, double to_s) {
    while (e->now_s < to_s) {
        double arrival_s = 3 * e->arrived < e->arrivals.length ? e->arrivals.values[3 * e->arrived] : INFINITY;
        double done_s = e->batch_count ? e->batches[e->first_batch].done_s : INFINITY;
        double tick_s = e->ticks * TICK_S;
        integrate(e, fmax(e->now_s, fmin(fmin(to_s, tick_s), fmin(arrival_s, done_s))));
        if (e->now_s >= tick_s) {
            e->counter_j = e->energy_j, e->ticks++;
            if (e->keep_truth) append(&e->logs[ENERGY_LOG], &e->energy_j, 1);
            if (!e->batch_count && e->now_s > e->gauged_s + IDLE_GAUGE_S) update_gauges(e);
        }
        if (e->now_s >= arrival_s) {
            if (e->now_s >= e->up_s) add(e, part_of(e->serial + e->arrived - e->admitted), ARRIVED, 1);
            e->arrived++;
            if (e->now_s < e->up_s) drop_waiting(e);
        }
        int gauge = e->now_s >= done_s && (complete(e) || e->steps % e->gauge_steps == 0);
        if (e->now_s >= fmin(done_s, arrival_s))
            while (e->batch_count < e->stages && schedule(e)) {}
        if (gauge) update_gauges(e);
    }
    e->active = e->batch_count;
}

/* Rows of a time, prompt tokens and output tokens, later than any given before. */
EXPORT void engine_submit(Engine *e, const double *rows, long count) {
    Log *log = &e->arrivals;
    log->length -= 3 * e->admitted;
    if (log->length) memmove(log->values, log->values + 3 * e->admitted, log->length * sizeof(double));
    e->arrived -= e->admitted, e->admitted = 0;
    if (count) append(log, rows, 3 * count);
}

/* Steps that have been scheduled keep their old cost. `idle_w` is one stage's. */
EXPORT void engine_set_clock(Engine *e, const Cost *costs, double idle_w) { e->costs = costs, e->idle_w = idle_w; }

EXPORT void engine_set_edges(Engine *e, int kind, const double *edges, int count) {
    memcpy(e->edges[kind], edges, (e->edge_counts[kind] = count) * sizeof(double));
}

EXPORT void engine_restart(Engine *e, double up_s) {
    while (e->running_count) {
        log_request(e, e->running[--e->running_count], NAN);
        free(e->running[e->running_count]);
    }
    drop_waiting(e);
    memset(e->tallies, 0, sizeof e->tallies);
    e->batch_count = e->active = 0, e->up_s = up_s;
}

/* For each request that runs or waits: when it arrived, and when its first token came. */
EXPORT long engine_unfinished(Engine *e, double *rows) {
    long count = 0;
    for (long i = 0; i < e->running_count + e->arrived - e->admitted; i++, count++) {
        if (!rows) continue;
        int runs = i < e->running_count;
        rows[2 * i] = runs ? e->running[i]->arrival_s : e->arrivals.values[3 * (e->admitted + i - e->running_count)];
        rows[2 * i + 1] = runs ? e->running[i]->first_s : NAN;
    }
    return count;
}

EXPORT long engine_log(Engine *e, int kind, double *out) {
    if (out && e->logs[kind].length) memcpy(out, e->logs[kind].values, e->logs[kind].length * sizeof *out);
    return e->logs[kind].length;
}

EXPORT Engine *engine_create(int stages, double overhead_s, int gauge_steps, int keep_truth) {
    Engine *e = calloc(1, sizeof *e);
    e->stages = stages, e->overhead_s = overhead_s;
    e->gauge_steps = gauge_steps, e->keep_truth = keep_truth;
    return e;
}

EXPORT void engine_free(Engine *e) {
    while (e->running_count) free(e->running[--e->running_count]);
    for (int i = 0; i < LOGS; i++) free(e->logs[i].values);
    free(e->arrivals.values), free(e);
}
