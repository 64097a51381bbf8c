"""The whole of `wattsweep recommend` on a million rows, beside only reading them.

Targets: under 30 s and 1.5 GB.
"""

import tempfile
from pathlib import Path

from benchmarks.bench_import import PROGRAMS, cost, sweep

RECOMMEND = (
    "import os, runpy, sys; sys.stdout = open(os.devnull, 'w'); "
    "sys.argv[1:] = ['recommend', path, '--max-slowdown', '5%', '--json']; "
    "runpy.run_module('wattsweep', run_name='__main__')"
)


def main() -> None:
    files = {
        "10,000 workloads x 100 clocks": sweep(10_000),
        "100 workloads x 100 clocks x 100 repeats": sweep(100),
    }
    print("| A million rows, in CPU time and peak memory | Reading | `recommend` |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, lines in files.items():
            with path.open("w") as file:
                file.writelines(lines)
            costs = (cost(program, path) for program in (PROGRAMS["wattsweep"], RECOMMEND))
            print(f"| {name} | {' | '.join(costs)} |", flush=True)


if __name__ == "__main__":
    main()
