"""The memory of a one-GPU sweep: the peak of PSS, summed over every process that it starts.

PSS divides a shared page among the processes that map it, so the sum counts each page once.
Other programs that run from the same installation take a share, and make the figures too low.
"""

import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from tests.support.altered_ray import WITHOUT_OPTIONAL_HOOKS, altered_ray_env
from tests.support.cli import cli_argv
from tests.support.standin import StandIn
from wattsweep_workloads.processes.tree import adopt_orphans

REPEATS = 3
SAMPLE_PERIOD_S = 0.2
PLAN = ("--core", "900,1200", "--preset", "quick", "--max-time", "2s")
SIMULATED = ("--simulate", "a100", "--realtime", "-w", "gemm")


class Case(NamedTuple):
    name: str
    engine: str = "ray"
    optional_hooks: bool = True
    stand_in: bool = False  # the NVML back end and a command, which add a guard and the job
    pandas: bool = False  # wattsweep does not need it, but Arrow imports it wherever it can


CASES = (
    Case("simulated, on embedded Ray"),
    Case("simulated, on a Ray without the optional hooks", optional_hooks=False),
    Case("simulated, inline", engine="inline"),
    Case("simulated, on embedded Ray, with pandas installed", pandas=True),
    Case("a command on the stand-in, on embedded Ray", stand_in=True),
    Case("a command on the stand-in, inline", engine="inline", stand_in=True),
)


def pss_mb_by_process() -> list[float]:
    sizes_mb = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            sizes_mb.append(process.memory_full_info().pss / 1e6)
    return sizes_mb


def peak(case: Case) -> tuple[float, int]:
    """The largest sum in MB, and how many processes there were at that moment."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        env = {**os.environ, "WATTSWEEP_STATE_DIR": str(folder / "state")}
        env |= altered_ray_env(
            folder / "modules", "pass" if case.optional_hooks else WITHOUT_OPTIONAL_HOOKS
        )
        if not case.pandas:  # the other benchmarks' tools have installed it
            (folder / "modules" / "pandas.py").write_text("raise ModuleNotFoundError\n")
        workload = SIMULATED
        if case.stand_in:
            gpu = StandIn(folder / "nvml", gpus=1)
            env |= gpu.env
            workload = ("--", *gpu.job(work=0.2))
        argv = cli_argv("sweep", "--engine", case.engine, *PLAN, *workload)
        log, samples = folder / "log", []
        with log.open("w") as output:
            sweep = subprocess.Popen(argv, cwd=folder, env=env, stdout=output, stderr=output)
        while sweep.poll() is None:
            samples.append(pss_mb_by_process())
            time.sleep(SAMPLE_PERIOD_S)
        assert sweep.returncode == 0, log.read_text()
    psutil.wait_procs(psutil.Process().children(), timeout=10)
    largest = max(samples, key=sum)
    return sum(largest), len(largest)


def main() -> None:
    adopt_orphans()  # the guard detaches itself, and must still be counted
    print(f"| One-GPU sweep | Peak, median of {REPEATS} | Range | Processes |\n|---|---|---|---|")
    for case in CASES:
        sums_mb, counts = zip(*(peak(case) for _ in range(REPEATS)), strict=True)
        spread = f"{min(sums_mb):.0f} to {max(sums_mb):.0f}"
        print(f"| {case.name} | {median(sums_mb):.0f} MB | {spread} | {max(counts)} |", flush=True)
    print("\nThe target on embedded Ray is under 300 MB. 1 MB is a million bytes.")


if __name__ == "__main__":
    main()
