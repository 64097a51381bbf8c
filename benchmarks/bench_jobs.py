"""Whether `tune --max-slowdown` holds for whole jobs: 200 in virtual time, and 10 in real time too.

The search was developed on the seeds below 1000.
"""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import wattsweep
from benchmarks.jobs.scoring import print_scores, score
from benchmarks.jobs.shapes import case
from tests.support.cli import run_cli
from tests.support.standin import StandIn
from tests.support.training_job import TrainingJob
from tests.support.virtual_training import Board, VirtualJob, tune
from wattsweep_analysis.goal import Goal

SEEDS = range(1000, 1200)
REAL_TIME_JOBS, LONGEST_REAL_S = 10, 300


def in_virtual_time(board, job):
    points = tune(VirtualJob(board, job.switch_s, **job.shape), Goal(max_slowdown=job.limit))
    return score(board, job, points)


def in_real_time(folder, job):
    folder /= str(job.shape["seed"])
    gpus = StandIn(folder / "nvml", switch_s=job.switch_s)
    env = {**gpus.env, "WATTSWEEP_STATE_DIR": str(folder / "state")}
    flags = ("--max-slowdown", job.limit, "--out", folder / "run")
    argv = TrainingJob(gpus, **job.shape).argv
    run_cli("tune", *flags, "--", *argv, env=env, expect=None, timeout=3600)
    return wattsweep.open_run(folder / "run").points


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, jobs = Path(name), [case(seed) for seed in SEEDS]
        os.environ["WATTSWEEP_STATE_DIR"] = str(folder / "state")
        board = Board(StandIn(folder / "nvml"))
        scores = [in_virtual_time(board, job) for job in jobs]
        print_scores(f"{len(jobs)} jobs in virtual time", scores)
        quick = [place for place, own in enumerate(scores) if own.tuning_s < LONGEST_REAL_S]
        quick = quick[:REAL_TIME_JOBS]
        print_scores("The first ten that took under 5 minutes", [scores[place] for place in quick])
        # Each has a stand-in of its own, and mostly sleeps.
        with ThreadPoolExecutor(REAL_TIME_JOBS // 2) as pool:
            runs = list(pool.map(lambda place: in_real_time(folder, jobs[place]), quick))
        real = [score(board, jobs[place], run) for place, run in zip(quick, runs, strict=True)]
        print_scores("The same ten in real time", real)


if __name__ == "__main__":
    main()
