"""The memory and the folder of `run` on 8 GPUs, for one job and for another 10 times as long.

Memory is the peak of RSS, summed over wattsweep and its guards. Shared pages count once for each
process, so other programs on the machine do not move the figure.
"""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

import wattsweep
from tests.support.guards import owner_processes
from tests.support.standin import StandIn
from tests.support.training_job import TrainingJob
from tests.support.watched_job import WatchedJob

GPUS = 8
MOST_GROWTH = 0.1


class Footprint(NamedTuple):
    own_mb: float
    with_guards_mb: float
    open_folder_mb: float
    folder_mb: float
    energy_error: float


def _size_mb(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.iterdir()) / 1e6


def footprint(seconds: float) -> Footprint:
    with tempfile.TemporaryDirectory() as name:
        gpus = StandIn(Path(name, "nvml"), gpus=GPUS)
        job = TrainingJob(gpus, seconds=seconds, work=0.5, report="")
        own_mb = all_mb = open_mb = 0.0
        with WatchedJob(gpus, job, Path(name), "run", "--core", 1500) as watched:
            watched.wait_for(lambda: job.starts)
            while watched.process.poll() is None:
                with suppress(psutil.Error, OSError, ValueError):  # it is ending
                    now_mb = psutil.Process(watched.process.pid).memory_info().rss / 1e6
                    own_mb, open_mb = max(own_mb, now_mb), max(open_mb, _size_mb(watched.run))
                    for uuid in gpus.uuids:
                        guard = owner_processes(uuid, Path(name, "state"))[1]
                        now_mb += psutil.Process(guard.pid).memory_info().rss / 1e6
                    all_mb = max(all_mb, now_mb)
                time.sleep(0.1)
            assert watched.finish() == 0, watched.stderr
        measured_j = sum(point.energy_j for point in wattsweep.open_run(watched.run).points)
        true_j = sum(job.used(gpu).energy_j for gpu in range(GPUS))
        return Footprint(own_mb, all_mb, open_mb, _size_mb(watched.run), measured_j / true_j - 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="of the shorter job")
    seconds = parser.parse_args().seconds
    with ThreadPoolExecutor() as pool:
        short, long = pool.map(footprint, (seconds, 10 * seconds))
    print(
        "| Job | wattsweep, MB | with its guards, MB | Folder while it runs, MB | at the end, MB "
        "| Error in energy |\n|---|---|---|---|---|---|"
    )
    for length_s, (*sizes_mb, error) in ((seconds, short), (10 * seconds, long)):
        print(f"| {length_s:g} s | {' | '.join(f'{mb:.1f}' for mb in sizes_mb)} | {error:+.2%} |")
    growth = long.own_mb / short.own_mb - 1
    print(f"\nThe process grew by {growth:.1%} (target: at most {MOST_GROWTH:.0%}).")
    return int(growth > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
