"""How near `wattsweep tune` lands to the true best energy, in real time on the stand-in NVML.

Every run is the plain command: the default preset, no axis and no --max-points.
"""

import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import wattsweep
from tests.support.cli import run_json
from tests.support.standin import StandIn
from tests.support.standin.controls import DEFAULTS
from wattsweep_analysis.goal import Goal

MOST_REGRET = 0.03
MOST_SETTINGS = 8
MODES = ("step()", "pattern", "counter", "none")
# The share of the job's time that is memory's, and the slowdown limit.
JOBS = ((0.3, None), (0.3, 0.05), (0.05, None), (0.8, None))
STEPS = {"work": 0.05, "steps": 10**6, "idle_before": 2}


@contextmanager
def job_arguments(gpus, mode, memory_share):
    if mode == "step()":
        yield "--", *gpus.job(**STEPS, memory_share=memory_share, report="step")
    elif mode == "pattern":
        job = gpus.job(**STEPS, memory_share=memory_share, report="print")
        yield "--step-pattern", "^step ", "--", *job
    elif mode == "none":
        yield "--", *gpus.job(work=1, memory_share=memory_share)
    else:
        job = gpus.job(**STEPS, memory_share=memory_share, report="serve")
        with subprocess.Popen(job, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = server.stdout.readline().strip()
                yield "--attach", "--metric-url", url, "--work", "steps"
            finally:
                server.kill()


def best_energy_j(gpus, memory_share, goal):
    """Over every pair of clocks. A power limit reaches no others."""
    cores_mhz = range(
        DEFAULTS["core_min_mhz"], DEFAULTS["core_max_mhz"] + 1, DEFAULTS["core_step_mhz"]
    )
    pairs = product(cores_mhz, (DEFAULTS["mem_low_mhz"], DEFAULTS["mem_high_mhz"]))
    truths = [gpus.truth(*pair, memory_share=memory_share) for pair in pairs]
    default_s = gpus.truth(memory_share=memory_share).time_s
    return min(
        t.energy_j
        for t in truths
        if all(limit.allows(t.time_s, default_s) for limit in goal.all_limits)
    )


def table_row(case):
    (memory_share, limit), mode = case
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        gpus = StandIn(folder / "nvml")
        env = {**gpus.env, "WATTSWEEP_STATE_DIR": str(folder / "state")}
        flags = ("--out", folder / "run", *(("--max-slowdown", limit) if limit else ()))
        began_s = time.monotonic()
        with job_arguments(gpus, mode, memory_share) as job:
            (found,) = run_json("tune", *flags, *job, env=env, timeout=1800)["recommendations"]
        took_s = time.monotonic() - began_s
        settings = len({point.setting for point in wattsweep.open_run(folder / "run").points})
        knobs = found["core_mhz"], found["mem_mhz"], found["power_limit_w"]
        chosen, default = (gpus.truth(*k, memory_share=memory_share) for k in (knobs, ()))
        regret = chosen.energy_j / best_energy_j(gpus, memory_share, Goal(max_slowdown=limit)) - 1
    return (
        f"{memory_share:.0%}",
        f"{limit:.0%}" if limit else "none",
        mode,
        f"{settings}" + " MISSED" * (settings > MOST_SETTINGS),
        f"{regret:.2%}" + " MISSED" * (regret > MOST_REGRET),
        f"{found['energy_saving']:.1%}",
        f"{1 - chosen.energy_j / default.energy_j:.1%}",
        f"{chosen.time_s / default.time_s - 1:.1%}",
        f"{took_s:.0f} s",
    )


def main():
    print(f"Targets: regret of {MOST_REGRET:.0%} or less in {MOST_SETTINGS} settings or fewer.\n")
    print(
        "| Memory share | Limit | Progress | Settings | Regret | Saving given | True saving "
        "| True slowdown | Took |\n" + "|---" * 9 + "|"
    )
    # Each run has a stand-in of its own, and mostly sleeps.
    with ThreadPoolExecutor(len(MODES)) as pool:
        for cells in pool.map(table_row, product(JOBS, MODES)):
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
