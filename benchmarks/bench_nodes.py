"""One job on several nodes, each with its own network and stand-in library."""

import argparse
import os
import sys

from benchmarks.nodes import faults, setting, tuning
from tests.support.network import obstacle

PARTS = {
    "each": tuning.torchrun_on_each,
    "slurm": tuning.torchrun_under_slurm,
    "balance": tuning.balance,
    "setting": setting.report,
    "faults": faults.report,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--faults", type=int, default=len(faults.CASES))
    options = parser.parse_args()
    if reason := obstacle():
        print(f"Not run: {reason}.")
        return 1
    print(f"The load was {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.\n")
    print("| | Measured | Target |\n|---|---|---|")
    for name in [options.only] if options.only else PARTS:
        for row in PARTS[name](options.faults) if name == "faults" else PARTS[name]():
            print(f"| {' | '.join(row)} |", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
