"""CPU time and peak memory of reading a million rows, beside a CSV parser that checks nothing."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

ROWS = 1_000_000
PROGRAMS = {
    "pyarrow.csv": "import pyarrow.csv as c; c.read_csv(path, c.ReadOptions(use_threads=False))",
    "wattsweep": "from wattsweep_analysis.tables import load_points; load_points(path)",
}


def sweep(workloads: int) -> Iterator[str]:
    """At 100 clocks, with as many repeats as fill the file."""
    yield "workload,core_mhz,repeat,time_ms,power_w\n"
    noise = np.random.default_rng(0).normal(1, 0.01, (ROWS, 2))
    for row, (time, power) in enumerate(noise):
        repeat, workload = divmod(row // 100, workloads)
        mhz = 495 + 15 * (row % 100)
        time_ms, power_w = 2e4 / mhz * time, (70 + mhz**2 / 1e4) * power
        yield f"k{workload},{mhz},{repeat},{time_ms:.5f},{power_w:.2f}\n"


def smi_log() -> Iterator[str]:
    yield "timestamp, index, power.draw [W], clocks.current.sm [MHz]\n"
    for row, power_w in enumerate(np.random.default_rng(0).normal(300, 30, ROWS)):
        tick, gpu = divmod(row, 8)
        moment = f"{tick // 36000:02}:{tick // 600 % 60:02}:{tick % 600 / 10:06.3f}"
        yield f"2025/01/01 {moment}, {gpu}, {power_w:.2f} W, 1410 MHz\n"


def cost(program: str, path: Path) -> str:
    process = subprocess.Popen([sys.executable, "-c", f"path = {str(path)!r}; {program}"])
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise RuntimeError(f"{program} failed on {path.name}")
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 1024:,.0f} MiB"


def main() -> None:
    files = {
        "10,000 workloads x 100 clocks": sweep(10_000),
        "100 workloads x 100 clocks x 100 repeats": sweep(100),
        "an nvidia-smi log of 8 GPUs": smi_log(),
    }
    print(f"| A million rows | {' | '.join(PROGRAMS)} |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, lines in files.items():
            with path.open("w") as file:
                file.writelines(lines)
            costs = (cost(program, path) for program in PROGRAMS.values())
            print(f"| {name} | {' | '.join(costs)} |", flush=True)


if __name__ == "__main__":
    main()
