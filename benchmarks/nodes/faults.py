"""Faults in the middle of a job on two nodes. Is a GPU left changed, or the job ended?"""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle, islice, product

from benchmarks.nodes.tuning import started_cluster
from tests.support.spanning import Lockstep
from tests.support.waiting import wait_until

LEASE_S = 10
PATIENCE_S = 90
AT_ONCE = 2  # clusters; most of their time is spent waiting


def kill_agent(cluster, _):
    os.kill(cluster.nodes[1].pid_of("agent"), signal.SIGKILL)


def freeze_agent(cluster, _):
    os.kill(cluster.nodes[1].pid_of("agent"), signal.SIGSTOP)


def kill_raylet(cluster, _):
    cluster.nodes[1].host.kill("raylet")


def kill_node(cluster, _):
    """All that wattsweep holds the node with, the guard too. Then its service is started again."""
    node = cluster.nodes[1]
    pids = [node.pid_of("guard"), node.pid_of("agent"), *node.host.pids("raylet"), node.process.pid]
    for number, pid in product((signal.SIGSTOP, signal.SIGKILL), pids):
        with suppress(ProcessLookupError):
            os.kill(pid, number)
    node.process.wait()
    node.launch()


def kill_head(cluster, _):
    cluster.nodes[0].host.kill("gcs_server")


def kill_coordinator(_, command):
    command.process.kill()


def cut_off_node(cluster, _):
    cluster.network.cut_off(cluster.nodes[1].host)


def cut_off_coordinator(cluster, _):
    cluster.network.cut_off(cluster.login)


FAULTS = (
    *(kill_agent, freeze_agent, kill_raylet, kill_node, kill_head, kill_coordinator),
    *(cut_off_node, cut_off_coordinator),
)
COMMANDS = {
    "run": ("run", "--core", 1200),
    "tune": ("tune", "--keep-running", "--preset", "quick", "--core", "900,1200"),
}
CASES = tuple(product(COMMANDS, ("each", "once"), FAULTS))


def has_happened(condition):
    with suppress(AssertionError):
        wait_until(condition, PATIENCE_S)
    return condition()


def survive(case):
    """The seconds until every GPU was back, or None; and whether the job ran to its own end."""
    name, launch, fault = case
    with started_cluster("ab") as cluster:

        def are_back():
            return all(node.is_as_found for node in cluster.nodes)

        job = Lockstep(cluster.folder, [0.2, 0.2])
        argv = job.argv if launch == "each" else job.launched_on(cluster.nodes)
        flags = ("--address", cluster.address, "--launch", launch, "--lease", LEASE_S)
        if fault is kill_coordinator and launch == "once":
            flags += ("--leave-running",)  # or its launcher ends with it, as a job on one node does
        with cluster.running(*COMMANDS[name], *flags, "--", *argv) as command:
            command.wait_for(
                lambda: job.has_started and not any(node.is_as_found for node in cluster.nodes)
            )
            began_s = time.monotonic()
            fault(cluster, command)
            is_back = has_happened(are_back)
            back_s = time.monotonic() - began_s
            for host in (cluster.login, cluster.nodes[1].host):
                cluster.network.reconnect(host)
            time.sleep(5)  # whatever else the fault sets off gets its chance to end the job
            job.stop()
            has_ended = has_happened(lambda: job.ran_once_to_its_end)
            code = command.finish(expect=None).returncode
            time.sleep(3)  # and to change a GPU again, as the command ends
            back_s = back_s if is_back and are_back() else None
    print(name, launch, fault.__name__, back_s, has_ended, f"exit {code}", file=sys.stderr)
    return back_s, has_ended


def report(count):
    with ThreadPoolExecutor(AT_ONCE) as pool:
        backs_s, ended = zip(*pool.map(survive, islice(cycle(CASES), count)), strict=True)
    slowest_s = max(filter(None, backs_s), default=0.0)
    changed = f"{backs_s.count(None)}; the others were back within {slowest_s:.0f} s"
    yield f"{count} faults in mid-job: runs that left a GPU changed", changed, "0"
    yield "jobs that did not reach their own end", str(ended.count(False)), "0"
