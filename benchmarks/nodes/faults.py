"""Faults in the middle of a job on two nodes. Is a GPU left changed, or the job ended?"""

import os
import signal
import sys
import time
from contextlib import suppress
from itertools import cycle, islice, product

from benchmarks.nodes.tuning import started_cluster
from tests.support.spanning import Lockstep
from tests.support.waiting import wait_until

LEASE_S = 10
PATIENCE_S = 90


def kill_agent(cluster):
    os.kill(cluster.nodes[1].pid_of("agent"), signal.SIGKILL)


def kill_node(cluster):
    """All that wattsweep holds the node with, the guard too. Then its service is started again."""
    node = cluster.nodes[1]
    pids = [node.pid_of("guard"), node.pid_of("agent"), *node.host.pids("raylet"), node.process.pid]
    for number, pid in product((signal.SIGSTOP, signal.SIGKILL), pids):
        with suppress(ProcessLookupError):
            os.kill(pid, number)
    node.process.wait()
    node.launch()


def kill_head(cluster):
    cluster.nodes[0].host.kill("gcs_server")


def cut_off_node(cluster):
    cluster.network.cut_off(cluster.nodes[1].host)


def cut_off_coordinator(cluster):
    cluster.network.cut_off(cluster.login)


FAULTS = (kill_agent, kill_node, kill_head, cut_off_node, cut_off_coordinator)


def has_happened(condition):
    with suppress(AssertionError):
        wait_until(condition, PATIENCE_S)
    return condition()


def survive(fault, launch):
    """The seconds until every GPU was back, or None; and whether the job ran to its own end."""
    with started_cluster("ab") as cluster:
        job = Lockstep(cluster.folder, [0.2, 0.2])
        argv = job.argv if launch == "each" else job.launched_on(cluster.nodes)
        flags = ("--address", cluster.address, "--launch", launch, "--lease", LEASE_S)
        with cluster.running("run", *flags, "--core", 1200, "--", *argv) as run:
            run.wait_for(lambda: job.has_started and not any(n.is_as_found for n in cluster.nodes))
            began_s = time.monotonic()
            fault(cluster)
            is_back = has_happened(lambda: all(node.is_as_found for node in cluster.nodes))
            back_s = time.monotonic() - began_s if is_back else None
            for host in (cluster.login, cluster.nodes[1].host):
                cluster.network.reconnect(host)
            time.sleep(5)  # whatever else the fault sets off gets its chance to end the job
            job.stop()
            has_ended = has_happened(lambda: job.ran_once_to_its_end)
            code = run.finish(expect=None).returncode
    print(fault.__name__, launch, back_s, has_ended, f"exit {code}", file=sys.stderr, flush=True)
    return back_s, has_ended


def report(count):
    cases = islice(cycle(product(("each", "once"), FAULTS)), count)
    backs_s, ended = zip(*(survive(fault, launch) for launch, fault in cases), strict=True)
    slowest_s = max(filter(None, backs_s), default=0.0)
    changed = f"{backs_s.count(None)}; all were back within {slowest_s:.0f} s"
    yield f"{count} faults in mid-job: runs that left a GPU changed", changed, "0"
    yield "jobs that did not reach their own end", str(ended.count(False)), "0"
