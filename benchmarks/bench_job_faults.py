"""Strikes wattsweep with faults at seeded random moments, and looks at the job and the GPUs."""

import argparse
import itertools
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from benchmarks.job_faults.strikes import STRIKES, Strike
from tests.support.standin import StandIn
from tests.support.training_job import TrainingJob
from tests.support.watched_job import WatchedJob

STEPS, STEP_S = 120, 0.1
LATEST_STRIKE_S = 8.0
LEASE = ("--lease", "3s")
TUNE = ("--keep-running", "--preset", "quick", "--precision", "20%", "--step-pattern", "^step ")
COMMANDS = {
    "measure": ("measure",),
    "run": ("run", "--core", "1500", *LEASE),
    "tune --keep-running": ("tune", *TUNE, "--core", "1200,1500,1800", *LEASE),
}


class Outcome(NamedTuple):
    command: str
    strike: str
    harmed: bool  # killed, restarted or cut short
    left_changed: bool
    wrong_code: bool
    lost_output: bool

    @property
    def is_bad(self) -> bool:
        return self.harmed or self.left_changed or self.wrong_code or self.lost_output


def strike_once(seed: int, command: str, strike: Strike) -> Outcome:
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as name:
        gpus = StandIn(Path(name, "nvml"), gpus=2, seed=seed)
        found, own_code, code = (gpus.state(0), gpus.state(1)), rng.choice([0, 0, 7]), None
        job = TrainingJob(gpus, steps=STEPS, work=STEP_S, report="print", exit_code=own_code)
        with WatchedJob(gpus, job, Path(name), *COMMANDS[command], bug=strike.bug) as watched:
            watched.wait_for(lambda: job.starts)
            time.sleep(rng.uniform(0, LATEST_STRIKE_S))
            strike.hit(watched, rng)
            with suppress(subprocess.TimeoutExpired):
                code = watched.finish()
            lines = [line for line in watched.stdout.splitlines() if line.startswith("step ")]
            outcome = Outcome(
                command,
                strike.name,
                harmed=(job.starts, len(job.spans("step")), job.has_ended) != (1, STEPS, True),
                left_changed=(gpus.state(0), gpus.state(1)) != found,
                wrong_code=code != own_code,
                lost_output=lines != [f"step {number + 1}" for number in range(STEPS)],
            )
    details = f"{outcome}, exit code {code}\n{watched.stderr[-3000:]}" if outcome.is_bad else "fine"
    print(f"Seed {seed}, {command}, {strike.name}: {details}", file=sys.stderr)
    return outcome


def _row(name: str, outcomes: list[Outcome]) -> str:
    counts = [sum(column) for column in list(zip(*outcomes, strict=True))[2:]]
    return f"| {name} | {len(outcomes)} | {' | '.join(map(str, counts))} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="of the first fault")
    parser.add_argument("--jobs", type=int, default=4, help="how many run at once")
    options = parser.parse_args()
    pairs = [(c, s) for s in STRIKES for c in COMMANDS if COMMANDS[c][0] in s.under]
    cases = itertools.islice(enumerate(itertools.cycle(pairs)), options.seed, None)
    with ThreadPoolExecutor(options.jobs) as pool:
        drawn = itertools.islice(cases, options.faults)
        outcomes = list(pool.map(lambda case: strike_once(case[0], *case[1]), drawn))
    print(
        "| Under | Faults | Jobs killed or restarted | GPUs left changed | Wrong exit code "
        "| Output lost |\n|---|---|---|---|---|---|"
    )
    for command in dict.fromkeys(outcome.command for outcome in outcomes):
        print(_row(command, [outcome for outcome in outcomes if outcome.command == command]))
    print(_row("all (target: 0)", outcomes))
    return int(any(outcome.is_bad for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
