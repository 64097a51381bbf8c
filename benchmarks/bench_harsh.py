"""The meter and `tune` on the harsh stand-in: 8 GPUs whose reads take 3 to 20 ms under one lock,
with slow setters, clocks that arrive a second late, idle power that follows the lock, and the
host's process ids. Errors are against the energy that the stand-in integrates for itself.
"""

import argparse
import logging
import os
import random
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import mean

import wattsweep
from benchmarks.bench_meter import head, row, sizes
from benchmarks.bench_tune import STEPS, best_energy_j
from benchmarks.meter.short_command import ShortCommand
from tests.support.cli import run_json
from tests.support.standin import StandIn
from wattsweep_analysis.goal import Goal

# The command's seconds, its executions in one point, the points, and the target for the error.
COMMANDS = ((1, 1, 12, 0.02), (1, 3, 6, 0.02), (20, 1, 4, 0.01))
LEAST_COVERAGE = 0.9
MOST_REGRET = 0.02
# How the job reports progress, the share of its time that is memory's, and the slowdown limit.
TUNED_JOBS = (("steps", 0.3, None), ("steps", 0.8, 0.05), ("none", 0.3, None))


@contextmanager
def harsh_node(seed=0):
    with tempfile.TemporaryDirectory() as folder:
        gpus = StandIn.harsh(f"{folder}/nvml", power_noise=0.01, seed=seed)
        yield gpus, {**gpus.env, "WATTSWEEP_STATE_DIR": f"{folder}/state"}


def judged(point, truth_j):
    """A point's error, its interval's half-width, and whether that holds the truth."""
    if point["energy_j"] is None or point["energy_j_high"] is None:
        return None
    low_j, high_j = point["energy_j_low"], point["energy_j_high"]
    return (
        point["energy_j"] / truth_j - 1,
        (high_j - low_j) / 2 / truth_j,
        low_j <= truth_j <= high_j,
    )


def summary(results):
    errors, half_widths, held = zip(*filter(None, results), strict=True)
    coverage = sum(held) / len(results)
    interval = f"+/-{mean(half_widths):.2%}, held {sum(held)} of {len(results)}"
    return errors, (
        *sizes(errors),
        interval + " MISSED" * (coverage < LEAST_COVERAGE),
        str(results.count(None)),
    )


def command_row(case):
    duration_s, repeat, trials, target = case
    results = []
    with harsh_node() as (gpus, env):
        command = ShortCommand(gpus, duration_s)
        for _ in range(trials):
            points = run_json("measure", "--repeat", repeat, "--", *command.argv, env=env)["points"]
            for point in points:
                gpu = gpus.uuids.index(point["gpu_uuid"])
                results.append(judged(point, command.true_energy_j(gpu, last=repeat)))
    errors, cells = summary(results)
    verdict = f"worst <= {target:.0%}" + " MISSED" * (max(map(abs, errors)) > target)
    return f"{duration_s} s x {repeat}", "wattsweep", *cells, verdict


def zeus_rows():
    from zeus.monitor import ZeusMonitor

    logging.getLogger("zeus").setLevel(logging.ERROR)
    phases = random.Random(0)
    with harsh_node() as (gpus, _), gpus.activate():
        monitor = ZeusMonitor(gpu_indices=list(range(len(gpus.uuids))), cpu_indices=[])
        for duration_s, _, trials, _ in (case for case in COMMANDS if case[1] == 1):
            command, errors = ShortCommand(gpus, duration_s), []
            for _ in range(trials):
                time.sleep(0.6 + phases.uniform(0, 0.1))
                monitor.begin_window("command", sync_execution=False)
                subprocess.run(command.argv, check=True)
                by_gpu = monitor.end_window("command", sync_execution=False).gpu_energy
                errors += [j / command.true_energy_j(gpu) - 1 for gpu, j in by_gpu.items()]
            yield f"{duration_s} s x 1", "Zeus", *sizes(errors), "none", "0", ""


def report_commands():
    print("Energy of a command that loads all 8 GPUs, judged on each GPU.\n")
    head("Command", "Tool", "Mean error", "Worst", "Bias", "95% interval", "Nulls", "Target")
    # Each run has a stand-in of its own, and mostly sleeps.
    with ThreadPoolExecutor(len(COMMANDS)) as pool:
        rows = pool.map(command_row, COMMANDS)
        for cells in (*zeus_rows(), *rows):
            row(*cells)


def tuning_row(case):
    progress, memory_share, limit = case
    with harsh_node() as (gpus, env):
        work = {**STEPS, "report": "step"} if progress == "steps" else {"work": 1}
        job, out = gpus.job(**work, memory_share=memory_share), Path(gpus.folder).parent / "run"
        flags = ("--out", out, *(("--max-slowdown", limit) if limit else ()))
        began_s = time.monotonic()
        (found,) = run_json("tune", *flags, "--", *job, env=env, timeout=3000)["recommendations"]
        took_s = time.monotonic() - began_s

        def truth(row):
            knobs = (row[knob] for knob in ("core_mhz", "mem_mhz", "power_limit_w"))
            return gpus.truth(*knobs, memory_share=memory_share)

        best_j = best_energy_j(gpus, memory_share, Goal(max_slowdown=limit))
        regret = truth(found).energy_j / best_j - 1
        points = wattsweep.open_run(out).table.to_pylist()
        cells = ("", "", "", "", str(sum(point["energy_j"] is None for point in points)))
        if progress == "steps":  # an execution's truth has the interpreter's start in it
            _, cells = summary([judged(p, truth(p).energy_j * STEPS["work"]) for p in points])
        true_saving = 1 - truth(found).energy_j / gpus.truth(memory_share=memory_share).energy_j
    return (
        f"{progress}, {memory_share:.0%} memory" + (f", within {limit:.0%}" if limit else ""),
        f"{regret:.2%}" + " MISSED" * (regret > MOST_REGRET),
        f"{found['energy_saving']:.1%}",
        f"{true_saving:.1%}",
        *cells,
        f"{took_s:.0f} s",
    )


def report_tuning():
    print(f"`tune` of a job on all 8 GPUs. Target: within {MOST_REGRET:.0%} of the true best.\n")
    points = ("Points: mean error", "Worst", "Bias", "95% interval", "Nulls")
    head("Job", "Above the best", "Saving given", "True saving", *points, "Took")
    with ThreadPoolExecutor(len(TUNED_JOBS)) as pool:
        for cells in pool.map(tuning_row, TUNED_JOBS):
            row(*cells)


def main():
    parts = {"commands": report_commands, "tune": report_tuning}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for name in [only] if only else parts:
        parts[name]()
        print(f"\nLoad average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.\n")


if __name__ == "__main__":
    main()
