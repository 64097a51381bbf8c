"""Simulated GPUs in real time on three Ray nodes, beside bare Ray on the same nodes."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from tests.support.cluster import Cluster
from tests.support.network import obstacle

PARTS = ("fleet", "samples", "trials")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[*PARTS, "long"], help="long: twice fleet's points")
    only = parser.parse_args().only
    if reason := obstacle():
        print(f"Not run: {reason}.")
        return 1
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])  # actors import from here
    print(f"The load was {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.\n", flush=True)
    with Cluster() as cluster:
        for name in "abc":
            cluster.add_node(name)
        cluster.start()
        program = (sys.executable, "-u", "-m", "benchmarks.cluster.measure", cluster.address)
        argv = cluster.login.argv(*program, *([only] if only else PARTS))
        return subprocess.run(argv, env=cluster.env).returncode


if __name__ == "__main__":
    sys.exit(main())
