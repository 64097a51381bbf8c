"""How far apart in time a job's GPUs get their setting."""

import statistics
import subprocess
import sys
import time
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from benchmarks.nodes.tuning import LEASE, started_cluster
from tests.support.cluster import job
from wattsweep.cluster.address import head_address
from wattsweep.cluster.token import find_token
from wattsweep.engines.ray.engine import RayEngine
from wattsweep_core.threads import side_by_side

MANY_GPUS = 1024


def report():
    with started_cluster("abcd", gpus=8) as cluster:
        flags = ("--address", cluster.address, "--launch", "each", *LEASE, "--core", 1200)
        cluster.run("run", *flags, "--", *job(seconds=1))
        locked_s = [
            [call for call in node.gpus.setter_calls(gpu) if 1200 in call.arguments][-1].time_s
            for node in cluster.nodes
            for gpu in range(8)
        ]
        argv = cluster.login.argv(sys.executable, "-m", __name__, cluster.address)
        root = Path(__file__).parents[2]
        calls_s = float(subprocess.check_output(argv, env=cluster.env, cwd=root))
    yield "32 GPUs on 4 nodes are set within", f"{max(locked_s) - min(locked_s):.2f} s", "<= 0.5 s"
    yield f"a call for each of {MANY_GPUS:,} GPUs, without the setters", f"{calls_s:.2f} s", ""


def spread_of_calls_s(address):
    """From the first to reach a node to the last. The nodes share this machine's clock."""
    ray = RayEngine(find_token(None)[0])
    names = [node.site.node for node in ray.survey(head_address(address, ""), None, recover=False)]

    def now_s(name):
        return ray.node_channel.call(name, "now_s").result()

    spreads_s = []
    for name in names:
        now_s(name)
    for _ in range(5):
        times_s = side_by_side([partial(now_s, name) for name in islice(cycle(names), MANY_GPUS)])
        spreads_s.append(max(times_s) - min(times_s))
        time.sleep(0.5)
    ray.close()
    return statistics.median(spreads_s)


if __name__ == "__main__":
    print(spread_of_calls_s(sys.argv[1]))
