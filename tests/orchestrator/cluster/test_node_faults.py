"""One sweep on real Ray in which five GPUs meet five faults, since each is slow to be noticed."""

import os
import signal
import time
from types import SimpleNamespace

import pytest

from tests.support.cluster import job
from wattsweep_core.point import Status
from wattsweep_core.store.manifest import RunState
from wattsweep_core.store.reader import open_run

pytestmark = pytest.mark.slow

LEASE_S = 6
POINTS = 30
DIES, HANGS_IN_NVML, HANGS_IN_JOB = range(3)


@pytest.fixture(scope="module")
def storm(empty_cluster):
    cluster, out = empty_cluster, empty_cluster.folder / "run"
    (work := cluster.folder / "work").mkdir()
    work.chmod(0o777)
    options = ("--run-as", "nobody", "--workdir", work)
    head = cluster.add_node("head", *options, gpus=3)
    lost, cut = cluster.add_node("lost", *options), cluster.add_node("cut", *options)
    cluster.start()
    strikes = {
        (head, DIES): lambda: os.kill(head.pid_of("agent", DIES), signal.SIGKILL),
        (head, HANGS_IN_NVML): lambda: head.gpus.hang(
            "nvmlDeviceGetTotalEnergyConsumption", gpu=HANGS_IN_NVML, times=1
        ),
        (head, HANGS_IN_JOB): (work / head.gpus.uuids[HANGS_IN_JOB]).touch,
        (lost, 0): lost.crash,
        (cut, 0): lambda: cluster.network.cut_off(cut.host),
    }
    struck_s = {}

    def strike_those_that_are_changed():
        for (node, gpu), strike in strikes.items():
            if (node, gpu) not in struck_s and node.gpus.state(gpu).core_lock:
                strike()
                struck_s[node, gpu] = time.monotonic()
        return len(struck_s) == len(strikes)

    command = job('rm "$CUDA_VISIBLE_DEVICES" 2>/dev/null && sleep 600', work=0.03)
    plan = ("--core", f"600:max:{POINTS}", "--preset", "quick", "--max-time", "0.2s")
    limits = ("--lease", f"{LEASE_S}s", "--timeout", "10s", "--out", out)
    arguments = ("sweep", "--address", cluster.address, *plan, *limits, "--", *command)
    with cluster.running(*arguments) as coordinator:
        coordinator.wait_for(out.exists)  # the settings have been rehearsed
        coordinator.wait_for(strike_those_that_are_changed)
        coordinator.wait_for(
            lambda: f"({cut.gpus.uuids[0]}) stopped answering" in coordinator.stderr
        )
        was_put_back_alone = cut.is_as_found
        cluster.network.reconnect(cut.host)
        done = coordinator.finish(expect=3)
    run = open_run(out)
    return SimpleNamespace(**locals(), notes=run.manifest.notes, points=run.points)


def noted(storm, node, gpu, words):
    label = next(g.label for g in storm.run.manifest.gpus if g.uuid == node.gpus.uuids[gpu])
    return any(label in note and words in note for note in storm.notes)


def put_back_after_s(storm, node, gpu):
    struck_s = storm.struck_s[node, gpu]
    resets = (c for c in node.gpus.setter_calls(gpu) if "Reset" in c.function and not c.code)
    return next(call.time_s - struck_s for call in resets if call.time_s > struck_s - 0.5)


def test_every_point_is_stored_once(storm):
    assert all(point.status is Status.OK for point in storm.points), storm.done.stderr
    clocks_mhz = [point.core_mhz for point in storm.points if not point.is_default]
    assert len(clocks_mhz) == len(set(clocks_mhz)) == POINTS
    assert all(p.achieved_core_mhz == p.core_mhz for p in storm.points if not p.is_default)
    assert all(point.power_w for point in storm.points)
    assert storm.head.is_as_found


def test_a_dead_agent_is_replaced(storm):
    assert noted(storm, storm.head, DIES, "died"), storm.notes
    assert not noted(storm, storm.head, DIES, "set aside")


def test_an_agent_that_hangs_in_nvml_loses_its_lease_and_is_replaced(storm):
    assert noted(storm, storm.head, HANGS_IN_NVML, "is discarded"), storm.notes
    assert not noted(storm, storm.head, HANGS_IN_NVML, "set aside")
    assert put_back_after_s(storm, storm.head, HANGS_IN_NVML) < 3 * LEASE_S


def test_a_hung_workload_is_ended_and_tried_again(storm):
    assert any("It is tried once more" in note for note in storm.notes), storm.notes
    assert not storm.head.host.pids("sleep")


def test_a_node_that_is_cut_off_puts_its_gpu_back_within_the_lease(storm):
    assert storm.was_put_back_alone
    assert put_back_after_s(storm, storm.cut, 0) < LEASE_S + 2
    assert storm.cut.is_as_found


def test_a_lost_node_is_set_aside_and_puts_its_gpu_back_when_it_returns(storm):
    assert noted(storm, storm.lost, 0, "set aside"), storm.notes
    assert storm.run.manifest.state is RunState.PARTIAL
    assert not storm.lost.is_as_found
    storm.lost.launch()
    storm.lost.wait_until_ready()
    assert storm.lost.is_as_found
