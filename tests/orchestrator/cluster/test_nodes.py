"""Three nodes of real Ray. The tests share them, and the last two look back on the others."""

import json
import os
import pwd
import re
import shutil
import signal
from collections import Counter
from datetime import UTC, datetime
from ipaddress import ip_address
from pathlib import Path

import pytest

from tests.support.altered_ray import altered_ray_env
from tests.support.cluster import job
from tests.support.fake_cupy import fake_cupy_env
from tests.support.network import ConnectionTrace
from tests.support.waiting import wait_until
from wattsweep_core.point import Status
from wattsweep_core.store.manifest import RunState
from wattsweep_core.store.reader import open_run

pytestmark = pytest.mark.slow

QUICK = ("--preset", "quick", "--max-time", "0.5s", "--lease", "30s")
# Python's wall clock is a day ahead in every process of a node that finds this on its path.
A_DAY_AHEAD = """
import datetime, time
real_time, real_time_ns, real_datetime = time.time, time.time_ns, datetime.datetime
time.time = lambda: real_time() + 86400
time.time_ns = lambda: real_time_ns() + 86400 * 10**9
class Ahead(real_datetime):
    now = classmethod(lambda cls, tz=None: real_datetime.fromtimestamp(time.time(), tz))
Ahead.__name__ = Ahead.__qualname__ = "datetime"
Ahead.__module__ = "datetime"
datetime.datetime = Ahead
"""


def tracing(file):
    return ConnectionTrace(file).wrapper if shutil.which("strace") else []


@pytest.fixture(scope="module")
def cluster(empty_cluster):
    cluster, as_nobody = empty_cluster, ("--run-as", "nobody")
    (work := cluster.folder / "work").mkdir()
    work.chmod(0o777)
    (ahead := cluster.folder / "ahead").mkdir()
    (ahead / "sitecustomize.py").write_text(A_DAY_AHEAD)
    cupy = fake_cupy_env(kernel_s=0.05)
    cupy["PYTHONPATH"] += f"{os.pathsep}{ahead}"
    cluster.add_node("rack1-a", *as_nobody, "--workdir", work, gpus=2, env={"AGENTS_SECRET": "1"})
    cluster.add_node("rack1-b", *as_nobody, env=cupy)
    cluster.add_node("rack2-a", gpus=2, env={"CUDA_VISIBLE_DEVICES": "1"})
    for node in cluster.nodes[::2]:
        node.wrapper = tracing(cluster.folder / f"{node.name}.trace")
    cluster.start()
    return cluster


def sweep(cluster, *arguments, **options):
    return cluster.run("sweep", "--address", cluster.address, *arguments, **options)


def chosen(cluster, *arguments, **options):
    done = sweep(cluster, "-w", "gemm", "--dry-run", "--json", *arguments, **options)
    return {(gpu["node"], gpu["uuid"]) for gpu in json.loads(done.stdout)["gpus"]}


def test_every_gpu_that_a_node_may_use_is_found(cluster):
    a, b, c = cluster.nodes
    offered = [(a, 0), (a, 1), (b, 0), (c, 1)]
    found = chosen(cluster, wrapper=tracing(cluster.folder / "coordinator.trace"))
    assert found == {(node.name, node.gpus.uuids[gpu]) for node, gpu in offered}
    assert not any(node.gpus.setter_calls() for node in cluster.nodes)


def test_a_wrong_token_is_refused(cluster):
    done = sweep(cluster, "-w", "gemm", env={"WATTSWEEP_TOKEN": "w" * 32}, expect=2)
    assert "refused the token" in done.stderr


def test_another_version_of_ray_than_the_heads_is_refused(cluster, tmp_path):
    env = altered_ray_env(tmp_path, "ray.__version__ += '.post9'")
    done = sweep(cluster, "-w", "gemm", env=env, expect=2)
    assert ".post9" in done.stderr
    assert "same versions of Ray" in " ".join(done.stderr.split())


def test_a_group_runs_one_command_as_the_nodes_user_with_only_the_named_variables(cluster):
    node, work, out = cluster.nodes[0], cluster.folder / "work", cluster.folder / "group"
    selection = ("--gpus", ",".join(node.gpus.uuids), "--gpus-per-job", 2, "--core", 900)
    variables = ("--env", "NAMED", "--env", "GIVEN=2", "--out", out)
    command = job("id -u > uid; nice > nice; env > env", work=0.1)
    own = {"NAMED": "1", "OWN": "1"}
    done = sweep(cluster, *selection, *QUICK, *variables, "--", *command, env=own, expect=None)

    assert open_run(out).manifest.is_complete, done.stderr
    assert int((work / "uid").read_text()) == pwd.getpwnam("nobody").pw_uid
    assert int((work / "nice").read_text()) == os.nice(0)
    env = dict(line.split("=", 1) for line in (work / "env").read_text().splitlines())
    assert (env["NAMED"], env["GIVEN"], env["USER"]) == ("1", "2", "nobody")
    assert env["CUDA_VISIBLE_DEVICES"] == ",".join(node.gpus.uuids)
    assert not [name for name in env if re.search("OWN|SECRET|RAY|TOKEN|PYTHONPATH", name)]
    points = open_run(out).points
    assert sorted(Counter(point.trial_id for point in points).values()) == [2, 2]
    locked = [point for point in points if point.core_mhz == 900]
    assert {point.gpu_uuid for point in locked} == set(node.gpus.uuids)
    assert all(point.achieved_core_mhz == 900 and point.power_w > 100 for point in locked)
    assert node.is_as_found


def test_an_agent_that_is_root_runs_no_command_and_changes_nothing(cluster):
    done = sweep(cluster, "--nodes", "rack2-a", "--core", 900, "--", "true", expect=2)
    assert "Start it with --run-as USER" in done.stderr
    assert not cluster.nodes[2].gpus.setter_calls()


def test_a_workload_file_travels_with_the_plan(cluster, tmp_path):
    file, out = tmp_path / "own.py", cluster.folder / "file"
    file.write_text(
        "import os, time\n"
        "def own():\n"
        "    return lambda: time.sleep(0.01), {'items': os.getuid(), 'item': 'uid'}\n"
    )
    file.chmod(0o600)  # so the node's user cannot have read it there
    sweep(cluster, "--nodes", "rack1-b", "-w", f"{file}:own", "--observe", *QUICK, "--out", out)
    (point,) = open_run(out).points
    assert (point.node, point.status) == ("rack1-b", Status.OK)
    assert point.work_items == pwd.getpwnam("nobody").pw_uid


def test_a_killed_coordinator_is_resumed_on_nodes_whose_clocks_disagree(cluster):
    nodes, out, began = cluster.nodes[:2], cluster.folder / "killed", datetime.now(UTC)
    plan = ("--nodes", "rack1-*", "--core", "600:max:9", *QUICK, "--out", out, "--", *job(work=0.1))
    # The coordinator's monotonic clock is a year ahead of every node's, too.
    ahead = []
    if Path("/proc/self/ns/time").exists():
        ahead = ["unshare", "--time", "--monotonic", 365 * 86400]
    with cluster.running(
        "sweep", "--address", cluster.address, *plan, wrapper=ahead
    ) as coordinator:
        coordinator.wait_for(
            lambda: (out / "manifest.json").exists() and len(open_run(out).table) > 3
        )
    wait_until(lambda: all(node.is_as_found for node in nodes))
    before = open_run(out).points

    cluster.run("resume", out, wrapper=ahead, expect=None)  # it may be inconclusive
    run = open_run(out)
    assert run.manifest.state is RunState.COMPLETE
    assert run.points[: len(before)] == before
    clocks_mhz = [point.core_mhz for point in run.points if not point.is_default]
    assert len(clocks_mhz) == len(set(clocks_mhz)) == 9
    assert {point.node for point in run.points} == {"rack1-a", "rack1-b"}
    assert all(began < point.started_at < datetime.now(UTC) for point in run.points)
    assert all(0.1 <= point.time_s < 30 for point in run.points)
    assert all(abs(elapsed_s) < 300 for elapsed_s in run.samples["elapsed_s"].to_pylist())
    assert all(node.is_as_found for node in nodes)


def test_nothing_is_contacted_outside_the_cluster(cluster):
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    hosts = [cluster.login.address, *(node.host.address for node in cluster.nodes)]
    for name in ("rack1-a", "rack2-a", "coordinator"):
        trace = ConnectionTrace(cluster.folder / f"{name}.trace")
        assert ip_address(cluster.address) in trace.contacted
        trace.assert_reached_only(*hosts)


def test_an_agent_that_is_ended_leaves_no_process(cluster):
    node = cluster.nodes[1]
    assert node.ready_file.exists()
    node.process.send_signal(signal.SIGTERM)
    node.process.wait(60)
    assert not node.ready_file.exists()
    wait_until(lambda: not node.host.pids())
