"""A job of 10 minutes under `tune --keep-running`, tuning included, in real time on the stand-in.

Beside it the same job runs at the default, at the true best setting, and under Zeus.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from tests.support.cli import cli_argv
from tests.support.standin import StandIn
from tests.support.training_job import TrainingJob
from tests.support.virtual_training import Board, used
from wattsweep_core.setting import DEFAULT

LIMIT, MOST_POINTS_LOST = 0.05, 0.03
EVALUATION = {"name": "eval", "every": 150, "work": 4, "memory_share": 0.1}
CHECKPOINT = {"name": "save", "every": 450, "idle_s": 6}
JOBS = {
    "steady": {"steps": 3000, "work": 0.2, "memory_share": 0.5, "jitter": 0.01},
    "with pauses": {
        "steps": 2550,
        "work": 0.2,
        "memory_share": 0.5,
        "jitter": 0.02,
        "warmup_steps": 10,
        "pauses": [EVALUATION, CHECKPOINT],
    },
}
WAYS = ("default", "known answer", "wattsweep", "Zeus")


def best_core_mhz(board, shape):
    shape = shape | {"steps": 450, "warmup_steps": 0}
    costs = {s: used(board, shape, s) for s in (DEFAULT, *board.settings) if not s.mem_mhz}
    allowed = (s for s, (time_s, _) in costs.items() if time_s <= costs[DEFAULT][0] * (1 + LIMIT))
    return min(allowed, key=lambda setting: costs[setting][1]).core_mhz


def run(folder, shape, way, core_mhz):
    gpus = StandIn(folder / "nvml")
    job = TrainingJob(gpus, **shape)
    tuning = ("--keep-running", "--max-slowdown", LIMIT, "--out", folder / "run")
    argv = {
        "default": job.argv,
        "known answer": cli_argv("run", "--core", core_mhz, "--", *job.argv),
        "wattsweep": cli_argv("tune", *tuning, "--", *job.argv),
        "Zeus": [sys.executable, "-m", "benchmarks.jobs.with_zeus", str(LIMIT), *job.argv[1:]],
    }[way]
    env = {**os.environ, **gpus.env, "WATTSWEEP_STATE_DIR": str(folder / "state")}
    done = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert job.has_ended, done.stderr
    return job.used()


def main():
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(len(JOBS) * len(WAYS)) as pool:
        folder = Path(name)
        os.environ["WATTSWEEP_STATE_DIR"] = str(folder / "state")
        board = Board(StandIn(folder / "nvml"))
        best_mhz = {job: best_core_mhz(board, shape) for job, shape in JOBS.items()}
        runs = {
            (job, way): pool.submit(run, folder / f"{job} {way}", JOBS[job], way, best_mhz[job])
            for job, way in product(JOBS, WAYS)
        }
        costs = {key: future.result() for key, future in runs.items()}
    print("Target: within 3 points of the known answer's saving, and more than Zeus's.\n")
    print("| Job | Way | Time | Slower | Energy saved |\n|---|---|---|---|---|")
    for job in JOBS:
        default = costs[job, "default"]
        saved = {way: 1 - costs[job, way].energy_j / default.energy_j for way in WAYS}
        bar = max(saved["known answer"] - MOST_POINTS_LOST, saved["Zeus"])
        for way in WAYS:
            time_s = costs[job, way].time_s
            missed = " MISSED" if way == "wattsweep" and saved[way] < bar else ""
            slower = time_s / default.time_s - 1
            print(f"| {job} | {way} | {time_s:.0f} s | {slower:.1%} | {saved[way]:.1%}{missed} |")


if __name__ == "__main__":
    main()
