"""`budget` on the public power-limit tables: against brute force, and for 10,000 GPUs."""

import json
import random
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import wattsweep
from tests.support.cli import cli_argv
from tests.support.power_tables import best_throughput, read_table, small_case, table_path
from tests.support.shared_data import DATA_DIR

MODELS = ("a40", "v100")
CASES = 25
GPUS = 10_000


def equal_to_brute_force() -> str:
    equal = []
    for model in MODELS:
        table = read_table(model)
        for basis in ("limit", "mean"):
            for seed in range(CASES):
                counts, total_w = small_case(table, random.Random(seed), basis)
                found = wattsweep.budget(
                    table_path(model), watts=total_w, count=counts, basis=basis
                )
                error = 1 - found.throughput_lost - best_throughput(table, counts, total_w, basis)
                equal.append(abs(error) < 1e-6 and found.budgeted_w <= total_w)
    return f"{sum(equal)} of {len(equal)}"


def write_fleet(path: Path, workloads: int) -> None:
    """Each is one of the public curves, with 1% of noise so that no two are alike."""
    rng = random.Random(0)
    curves = [(model, rows) for model in MODELS for rows in read_table(model).values()]
    lines = ["workload,gpu_model,power_limit_w,time_s,power_w"]
    for number in range(workloads):
        model, rows = curves[number % len(curves)]
        lines += [
            f"job{number},{model},{limit_w},{rng.gauss(1, 0.01) / throughput},{power_w}"
            for limit_w, power_w, throughput in rows
        ]
    path.write_text("\n".join(lines))


def timed(name: str, table: Path, *flags: str) -> None:
    argv = cli_argv("budget", table, "--gpu-count", GPUS, "--json", *flags)
    before, start_s = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    result = json.loads(subprocess.run(argv, capture_output=True, check=True).stdout)
    wall_s, after = time.monotonic() - start_s, resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(
        f"| {name}, {len(result['workloads']):,} workloads | {' '.join(flags)} | {wall_s:.1f} s "
        f"| {cpu_s:.1f} s | {result['throughput_lost']:.1%} "
        f"| {result['equal_cap_throughput_lost']:.1%} | {result['optimality_gap']:.0e} |"
    )


def main() -> None:
    if not (DATA_DIR / "sweeps").exists():
        print("Needs the public tables: see docs/validation.md.")
        return
    print(f"Equal to brute force, five workloads a case: {equal_to_brute_force()} (target: all)\n")
    print(f"The whole command, for {GPUS:,} GPUs (target: under 5 s)\n")
    print("| Table | Flags | Time | CPU time | Throughput lost | Under an equal cap | Gap |")
    print("|---|---|---|---|---|---|---|")
    for model in MODELS:
        timed(model, table_path(model), "--watts", "1.5MW")
        timed(model, table_path(model), "--watts", "1.3MW", "--basis", "mean")
    with tempfile.TemporaryDirectory() as folder:
        for workloads in (1000, GPUS):
            write_fleet(path := Path(folder, "fleet.csv"), workloads)
            timed("both, with noise", path, "--watts", "1.5MW")


if __name__ == "__main__":
    main()
