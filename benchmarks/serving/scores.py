"""`tune`, `govern` and a surge in virtual time, each beside what it is compared with."""

import math
import time
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks.serving.cases import GOALS, HOUR_S, SHARES, Outcome, loads
from benchmarks.serving.rivals import best_saving, high_while_waiting, one_clock
from tests.support.llm_server import TABLES, Server, Traffic
from tests.support.virtual_serving import LADDER, VirtualServing
from wattsweep.serving.loop import READ_EVERY_S

TUNED_S = 900
_SURGE_S = (300, 340)


class Tuned(NamedTuple):
    meets: bool
    saving: float  # no more than the best's, so that a clock that misses earns nothing by it
    best: float
    is_covered: bool  # no later quarter of an hour is busier than the answer says it holds for


class Governed(NamedTuple):
    meets: bool
    covers: bool
    is_contested: bool  # the default meets every target, so the rivals have a clock to choose
    saving: float
    one_clock: float
    high_while_waiting: float
    half_width: float
    changes: float
    cpu_s: float


def tuned(load, goal):
    targets = load.targets(goal)
    found = VirtualServing(Server(load.table, load.traffic), targets).tuned(seed=load.seed)
    default = one_clock(load, None, TUNED_S)
    rest = one_clock(load, LADDER.setting(found.depth).core_mhz, TUNED_S)
    best = best_saving(one_clock, load, targets, TUNED_S)
    _, requests = next(iter(load.traffic))
    seen, *later = np.bincount((requests[:, 0] // TUNED_S).astype(int))
    is_covered = max(later) <= (found.holds_to_load or math.inf) * seen
    return Tuned(rest.meets(targets, default), min(rest.saving(default), best), best, is_covered)


def governed(load, goal):
    targets, began_s = load.targets(goal), time.process_time()
    serving = VirtualServing(Server(load.table, load.traffic), targets)
    told = serving.run(serving.governor(seed=load.seed), HOUR_S).meter.saving
    cpu_s = time.process_time() - began_s
    outcome, default = Outcome.of(serving.server.truth()), one_clock(load, None, 0)
    saving = outcome.saving(default)
    return Governed(
        outcome.meets(targets, default),
        told is not None and told.low <= saving <= told.high,
        not default.missed(targets, default),
        saving,
        best_saving(one_clock, load, targets),
        best_saving(high_while_waiting, load, targets),
        (told.high - told.low) / 2 if told else 1.0,
        serving.changes,
        cpu_s,
    )


def _rows(score, seeds):
    """Each table's and trace's results by goal, as they come."""
    for (table, trace), own in groupby(loads(seeds), lambda load: load[:2]):
        results = [[score(load, goal) for goal in GOALS] for load in own]
        for goal, column in zip(GOALS, zip(*results, strict=True), strict=True):
            yield f"| {table} | {trace} | {goal} |", column


def _mean(results, name):
    return fmean([getattr(result, name) for result in results] or [0.0])


def verdict(is_met):
    return "" if is_met else " MISSED"


def report_tune(seeds):
    print("| Table | Trace | Target | Met | Saved | Best clock |\n" + "|---" * 6 + "|")
    everything = []
    for label, own in _rows(tuned, seeds):
        everything += own
        savings = f"{_mean(own, 'saving'):.1%} | {_mean(own, 'best'):.1%}"
        print(f"{label} {sum(r.meets for r in own)} of {len(own)} | {savings} |", flush=True)
    met, share = _mean(everything, "meets"), _mean(everything, "saving") / _mean(everything, "best")
    print(f"\nMet in {met:.1%} of {len(everything)} runs (target 95%){verdict(met >= 0.95)}.")
    covered = [result.meets for result in everything if result.is_covered]
    print(f"Met in {sum(covered)} of the {len(covered)} whose load stayed under the stated one.")
    print(f"{share:.1%} of the best clock's saving (target 85%){verdict(share >= 0.85)}.")


def report_govern(seeds):
    print("| Table | Trace | Target | Met | Saved | Best clock | High while waiting | Interval |")
    print("|---" * 8 + "|")
    everything, names = [], ("saving", "one_clock", "high_while_waiting")
    for label, own in _rows(governed, seeds):
        everything += own
        contested = [result for result in own if result.is_contested]
        savings = " | ".join(f"{_mean(contested, name):.1%}" for name in names)
        interval = f"±{100 * _mean(own, 'half_width'):.1f}"
        print(
            f"{label} {sum(r.meets for r in own)} of {len(own)} | {savings} | {interval} |",
            flush=True,
        )
    count, met = len(everything), sum(result.meets for result in everything)
    print(f"\nMet in {met} of {count} runs (target: all){verdict(met == count)}.")
    contested = [result for result in everything if result.is_contested]
    ours, one, rule = (_mean(contested, name) for name in names)
    print(
        f"Saved {ours:.2%}, against {one:.2%} for the best clock and {rule:.2%} for high while "
        f"waiting{verdict(ours > max(one, rule))}, in the {len(contested)} runs whose targets "
        "the default meets."
    )
    covered = _mean(everything, "covers")
    print(f"The interval held the truth in {covered:.0%} (target 90%){verdict(covered >= 0.9)}.")
    print(
        f"An hour has {_mean(everything, 'changes'):.0f} changes of the clock, and takes "
        f"{_mean(everything, 'cpu_s'):.1f} s of CPU, with the test server and without HTTP."
    )


def reactions_s(reads):
    """From each queue that shows for a second or more, to the default's clock being in force.

    `reads` are rows of a time, the queue and the lock in force.
    """
    for has_queue, run in groupby(reads, lambda read: read[1] > 0):
        times_s, _, locks = zip(*run, strict=True)
        if has_queue and times_s[-1] - times_s[0] >= 1.0:
            unlocked_s = (at_s for at_s, lock in zip(times_s, locks, strict=True) if not lock)
            yield next(unlocked_s, float("inf")) - times_s[0]


def surged(table, seed):
    traffic = Traffic("conv", SHARES["conv"], seed, changes=((*_SURGE_S, 3),))
    serving = VirtualServing(server := Server(table, traffic), ["e2e:mean=+25%"])
    reads = []
    for step in serving.steps(serving.governor(seed=seed), _SURGE_S[1]):
        if step.elapsed_s >= _SURGE_S[0]:
            # A new clock takes this long to arrive.
            server.advance(step.elapsed_s + server.switch_s + 1e-6)
            reads.append((step.elapsed_s, step.traffic.waiting, server.lock_mhz))
    # The queue may have shown just after the read before.
    return [READ_EVERY_S + own_s + server.switch_s for own_s in reactions_s(reads)]


def report_surge(seeds):
    times_s = [own for table in TABLES for seed in seeds for own in surged(table, seed)]
    print(
        f"Under three times the load, the default was in force at most {max(times_s):.2f} s after "
        f"each of {len(times_s)} queues showed (target 1 s){verdict(max(times_s) <= 1)}."
    )
