"""What the daemon costs: for each change beside a guard of one's own, and when it is idle."""

import argparse
import os
import re
import shlex
import statistics
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from tests.support.daemon import daemon_node
from wattsweep_agents.backends import hardware
from wattsweep_agents.daemon import limits
from wattsweep_agents.daemon.client import DaemonGuard
from wattsweep_agents.guard import DetachedGuard
from wattsweep_core.setting import Setting

GPUS, CHANGES, CLAIMS = 8, 300, 9
BARE = "import pynvml, time; pynvml.nvmlInit(); print(flush=True); time.sleep(1e6)"


def _timed_ms(call, *arguments, **options):
    started_s = time.perf_counter()
    result = call(*arguments, **options)
    return (time.perf_counter() - started_s) * 1000, result


def _changes(node):
    """In turns, so that both ways meet the same load."""
    kinds = (DetachedGuard, DaemonGuard)
    gpus = [hardware.open_reader(uuid).info for uuid in node.gpus.uuids[:2]]
    claims_ms, changes_ms = ([], []), ([], [])
    for _ in range(CLAIMS):
        for kind, gpu, times_ms in zip(kinds, gpus, claims_ms, strict=True):
            took_ms, guard = _timed_ms(kind, gpu, lease_s=600, owner="benchmark")
            times_ms.append(took_ms)
            guard.close()
    own, daemons = (
        k(gpu, lease_s=600, owner="benchmark") for k, gpu in zip(kinds, gpus, strict=True)
    )
    with closing(own), closing(daemons):
        for number in range(CHANGES):
            for guard, times_ms in zip((own, daemons), changes_ms, strict=True):
                times_ms.append(_timed_ms(guard.apply, Setting(600 + number % 40 * 15))[0])
            time.sleep(1 / limits.CHANGES.per_s)
    print("| ms | Directly | Through the daemon | More | Target |\n|---|---|---|---|---|")
    for name, pair, statistic, target in (
        ("a change, median", changes_ms, statistics.median, "< 20"),
        ("a change, 99th percentile", changes_ms, lambda t: statistics.quantiles(t, n=100)[-1], ""),
        ("taking a GPU, median", claims_ms, statistics.median, ""),
    ):
        direct_ms, through_ms = map(statistic, pair)
        more_ms = through_ms - direct_ms
        print(f"| {name} | {direct_ms:.2f} | {through_ms:.2f} | {more_ms:.2f} | {target} |")


def _cpu_s(pid):
    """With that of the children that have ended."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def _idle(node, idle_s):
    node.run("wattsweep apply --core 1200 --power 400")  # which it then has to watch
    command = shlex.join([sys.executable, "-c", BARE])
    bare = node.start(command, user="root", stdout=subprocess.PIPE)
    bare.popen.stdout.readline()
    pids = {"Python with NVML loaded": bare.pid, "the daemon": node.daemon.pid}
    before_s = {name: _cpu_s(pid) for name, pid in pids.items()}
    time.sleep(idle_s)
    print(f"\n| Idle for {idle_s:g} s, {GPUS} GPUs | Resident MB | % of a core |\n|---|---|---|")
    for name, pid in pids.items():
        resident_kib = int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
        share = (_cpu_s(pid) - before_s[name]) / idle_s
        print(f"| {name} | {resident_kib * 1024 / 1e6:.0f} | {100 * share:.2f} |")
    print("| target | < 80 | < 1 |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--idle", type=float, default=60, help="seconds")
    options = parser.parse_args()
    with daemon_node(GPUS) as node:
        with node.activate():
            _changes(node)
        _idle(node, options.idle)
    print(f"\nOn the stand-in library, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}.")


if __name__ == "__main__":
    main()
