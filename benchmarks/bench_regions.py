"""`wattsweep.region` in real time on the stand-in NVML library, beside Zeus's windows.

Both tools measure the very same stretches, and each is scored against the energy that the
stand-in integrates between that tool's own two ends. Other load makes our figures worse.
"""

import argparse
import logging
import os
import random
import threading
import time
import warnings
from contextlib import contextmanager
from statistics import mean, median, quantiles

import wattsweep
from benchmarks.bench_meter import contenders, head, row, sizes, stand_in
from tests.support.standin.controls import HARSH
from wattsweep.regions.recorders import RECORDERS

REGION_S = 0.35
# The stand-in's properties, and whether the program computes in Python while it waits.
CONDITIONS = {
    "plain": ({}, False),
    "power falls over 0.15 s": ({"fall_s": 0.15}, False),
    "Python holds its lock": ({}, True),
    "reads take 3-20 ms": (HARSH, False),
}


@contextmanager
def fresh_gpu(**properties):
    with stand_in(**properties) as gpus:
        try:
            yield gpus
        finally:
            RECORDERS.close()


def open_zeus():
    import zeus.device.gpu
    from zeus.monitor import ZeusMonitor

    logging.getLogger("zeus").setLevel(logging.ERROR)
    zeus.device.gpu._gpus = None  # it would keep the handles of the last stand-in
    return ZeusMonitor(gpu_indices=[0], cpu_indices=[])


def pass_time(duration_s, computes):
    end_s = time.monotonic() + duration_s
    while computes and time.monotonic() < end_s:
        pass
    time.sleep(max(end_s - time.monotonic(), 0))


def measure(gpus, zeus, trials, *, gaps, computes):
    """Our passes with their truth, and Zeus's errors. Zeus's reads lie just inside our ends."""
    rng, passes, zeus_errors = random.Random(0), [], []
    loads = [gpus.context(intensity=intensity) for intensity in (1.0, 0.25, 0.6)]
    for number in range(trials):
        load = loads[0 if gaps else number % len(loads)]
        if gaps:
            pass_time(0.4 + rng.uniform(0, 0.1), computes)
        with wattsweep.region("work") as measured:
            start_s = time.monotonic()
            load.start()
            if zeus:
                zeus.begin_window("work", sync_execution=False)
            window_s = [time.monotonic()]
            pass_time(start_s + REGION_S - time.monotonic(), computes)
            window_s.append(time.monotonic())
            window = zeus and zeus.end_window("work", sync_execution=False)
            load.stop()
            end_s = time.monotonic()
        passes.append((measured, start_s, end_s))
        if window:
            zeus_errors.append(window.total_energy / gpus.energy_j(*window_s) - 1)
    return [(measured, gpus.energy_j(*span_s)) for measured, *span_s in passes], zeus_errors


def report_accuracy(trials, *, gaps):
    print(f"Regions of {REGION_S} s {'between idle gaps' if gaps else 'back to back'}", end="")
    print(f"{'' if gaps else ', at three powers in turn'}; {trials} a row.\n")
    _, *peers = contenders(None, "zeus", "Zeus", None)
    head("Condition", "Tool", "Mean error", "Worst", "Bias", "Interval", "Target")
    target = "mean < 1%" if gaps else "under a third of Zeus's; held >= 90%"
    for name, (properties, computes) in CONDITIONS.items():
        with fresh_gpu(**properties) as gpus:
            zeus = open_zeus() if peers else None
            passes, zeus_errors = measure(gpus, zeus, trials, gaps=gaps, computes=computes)
            errors = [ours.energy_j / true_j - 1 for ours, true_j in passes]
        held = sum(ours.energy_j_low <= true_j <= ours.energy_j_high for ours, true_j in passes)
        width = mean(ours.energy_j_high / ours.energy_j - 1 for ours, _ in passes)
        interval = f"+/-{width:.1%}, held {held} of {trials}"
        row(name, "wattsweep", *sizes(errors), interval, target if name == "plain" else "")
        for peer in peers:
            row(name, peer, *sizes(zeus_errors), "none", "")


def report_short(trials):
    print(f"Regions that are too short for the sensor; {trials} a row.\n")
    head("Length", "Neighbours", "Mean error", "Interval", "Flagged imprecise")
    for length_s, gap_s in ((0.03, 0.4), (0.03, 0), (0.15, 0)):
        rng, passes = random.Random(0), []
        with fresh_gpu() as gpus:
            loads = [gpus.context(intensity=intensity) for intensity in (1.0, 0.25, 0.6)]
            for number in range(trials):
                time.sleep(gap_s * rng.uniform(1, 1.25))
                with wattsweep.region("short") as measured:
                    start_s = time.monotonic()
                    loads[number % 3].start()
                    time.sleep(length_s)
                    loads[number % 3].stop()
                    end_s = time.monotonic()
                passes.append((measured, gpus.energy_j(start_s, end_s)))
            error = mean(abs(ours.energy_j / true_j - 1) for ours, true_j in passes)
        held = sum(ours.energy_j_low <= true_j <= ours.energy_j_high for ours, true_j in passes)
        width = mean(ours.energy_j_high / ours.energy_j - 1 for ours, _ in passes)
        flagged = sum(wattsweep.Flag.IMPRECISE in ours.flags for ours, _ in passes)
        cells = (f"{error:.1%}", f"+/-{width:.0%}, held {held} of {trials}", str(flagged))
        row(f"{length_s} s", "idle" if gap_s else "other regions", *cells)


def resident_mb():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def costs_s(once, count):
    """Spaced as in a real loop, so that no cache is warmer than it would be there."""
    for _ in range(count):
        time.sleep(0.001)
        before_s = time.perf_counter()
        once()
        yield time.perf_counter() - before_s


def report_cost(trials):
    def empty_region():
        with wattsweep.region("empty"):
            pass

    def empty_window():
        zeus.begin_window("empty", sync_execution=False)
        zeus.end_window("empty", sync_execution=False)

    print("Entering and leaving an empty region.\n")
    tools = contenders(empty_region, "zeus", "Zeus", empty_window)
    head("Tool", "Median", "99th percentile", "Target")
    with fresh_gpu():
        zeus = open_zeus() if len(tools) > 1 else None
        warnings.filterwarnings("ignore", module="zeus")  # that its window was too short
        empty_region()
        for name, once in tools.items():
            found_s = list(costs_s(once, 20 * trials))
            cells = (f"{1e6 * s:.0f} us" for s in (median(found_s), quantiles(found_s, n=100)[-1]))
            row(name, *cells, "< 100 us" if name == "wattsweep" else "")
        print("\nA million in a tight loop. CPU time is that of all threads.\n")
        head("Regions", "Resident memory", "CPU time for each")
        row("0", f"{resident_mb():.0f} MB", "")
        for done in range(200_000, 1_000_001, 200_000):
            before_s = time.process_time()
            for _ in range(200_000):
                empty_region()
            each_us = (time.process_time() - before_s) / 0.2
            row(f"{done:,}", f"{resident_mb():.0f} MB", f"{each_us:.0f} us")
        assert wattsweep.region_totals()["empty"].count == 1_000_001 + 20 * trials
        before_s = time.process_time()
        threading.Event().wait(5)
        print(f"\nBetween regions: {(time.process_time() - before_s) / 5:.1%} of a core.")


def main():
    parts = {
        "gaps": lambda trials: report_accuracy(trials, gaps=True),
        "back-to-back": lambda trials: report_accuracy(trials, gaps=False),
        "short": report_short,
        "cost": report_cost,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--trials", type=int, default=40)
    arguments = parser.parse_args()
    for name in [arguments.only] if arguments.only else parts:
        parts[name](arguments.trials)
        print(f"\nLoad average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.\n")


if __name__ == "__main__":
    main()
