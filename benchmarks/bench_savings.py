"""How often the intervals of `savings` hold the truth, and how quickly it reads a million jobs."""

import argparse
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.support.cli import cli_argv
from tests.support.job_months import month_of_jobs, write_ledgers
from wattsweep_analysis.savings.build import build_savings
from wattsweep_analysis.savings.jobs import jobs_of
from wattsweep_analysis.savings.reading import Ledgers
from wattsweep_analysis.savings.result import Rates

RATES = Rates(price_per_kwh=1, co2_g_per_kwh=1, pue=1, host_w_per_gpu=0)
CASES = {
    "like jobs within 3x": {},
    "like jobs within 100x": {"spread": 100},
    "a heavy tail": {"spread": "heavy"},
    "a heavy tail, 2,000 jobs": {"spread": "heavy", "jobs": 2000},
    "a heavy tail, 500 jobs": {"spread": "heavy", "jobs": 500},
    "share widened from 5% to 90%": {"chances": (0.05, 0.9)},
    "time limits": {"limits": True},
}
READ_ONLY = "import sys, pyarrow.parquet as pq; pq.read_table(sys.argv[1])"


def _score(month):
    """Whether each interval holds the truth about the jobs that it is given for, and its width."""
    total = build_savings(Ledgers(month.rows, 1, ()), "profile", RATES).total
    if not (total.measured and total.slowdown):
        return None
    jobs = jobs_of(month.rows, -math.inf, 0)
    ids = jobs.first_rows["job_id"].to_numpy().astype(int)
    own = ids[jobs.is_compared & jobs.drew_profile]
    saved_kwh = (month.default_j - month.energy_j)[own].sum() / 3.6e6
    slowdown = month.gpu_s[own].sum() / month.default_gpu_s[own].sum() - 1
    # The obvious way: Welch's interval for the mean energy of all completed jobs on each side.
    done = jobs.first_rows["outcome"].to_numpy() == "completed"
    on, off = (ids[done & side] for side in (jobs.drew_profile, jobs.drew_default))
    on_j, off_j = month.energy_j[on], month.energy_j[off]
    margin_j = 1.96 * math.sqrt(on_j.var(ddof=1) / len(on) + off_j.var(ddof=1) / len(off))
    return (
        total.measured.energy_kwh.low <= saved_kwh <= total.measured.energy_kwh.high,
        total.slowdown.low <= slowdown <= total.slowdown.high,
        (total.energy_saving.high - total.energy_saving.low) * 50,
        abs(off_j.mean() - month.default_j[on].mean()) <= margin_j,
        margin_j / off_j.mean() * 100,
    )


def _coverage(months):
    print(f"{months} months of 5,000 jobs for each row. The target is 93%.\n")
    print(
        "| Jobs | Saving | Answered | kWh held | Slowdown held | ± points | Plain means held | ± |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for number, (name, options) in enumerate(CASES.items()):
        for saving in (0.15, 0.0):
            seeds = ([number, round(saving * 100), month] for month in range(months))
            scores = [_score(month_of_jobs(seed, saving=saving, **options)) for seed in seeds]
            answered = np.array([score for score in scores if score])
            if len(answered) < 20:
                print(f"| {name} | {saving:.0%} | {len(answered) / months:.1%} | | | | | |")
                continue
            held, median = answered.mean(axis=0), np.median(answered, axis=0)
            print(
                f"| {name} | {saving:.0%} | {len(answered) / months:.0%} | {held[0]:.1%} "
                f"| {held[1]:.1%} | {median[2]:.1f} | {held[3]:.1%} | {median[4]:.1f} |",
                flush=True,
            )


def _timed(argv):
    before, started_s = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return f"{time.perf_counter() - started_s:.1f} | {cpu_s:.1f}"


def _speed(jobs):
    rows = month_of_jobs(0, jobs, kinds=5000, nodes=500).rows
    with tempfile.TemporaryDirectory() as folder:
        write_ledgers(rows, Path(folder))
        print(f"\n| {jobs:,} jobs, {len(rows):,} rows, 500 files | s | s of CPU | Target |")
        print("|---|---|---|---|")
        del rows
        only_read = _timed([sys.executable, "-c", READ_ONLY, folder])
        print(f"| pyarrow, only reading them | {only_read} | |")
        whole = _timed(cli_argv("savings", folder, "--by", "account"))
        print(f"| wattsweep savings | {whole} | < 10 s |")
    print(f"\n{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--months", type=int, default=1000, help="for each row; 0 for none")
    parser.add_argument("--jobs", type=int, default=1_000_000, help="to read; 0 for none")
    options = parser.parse_args()
    if options.months:
        _coverage(options.months)
    if options.jobs:
        _speed(options.jobs)


if __name__ == "__main__":
    main()
