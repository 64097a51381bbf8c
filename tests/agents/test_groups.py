"""One job on several GPUs: a setting for each, and what leading costs."""

import os
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

import pytest

from tests.support.standin import StandIn
from wattsweep_agents.agent import Agent
from wattsweep_agents.backends.hardware import discover
from wattsweep_agents.backends.real import RealGpu
from wattsweep_agents.messages import Acquire, Release, RunTrial
from wattsweep_agents.meter.presets import PRESETS
from wattsweep_core.errors import GpuBusyError
from wattsweep_core.schema import points_from_arrow
from wattsweep_core.setting import DEFAULT, Setting
from wattsweep_core.specs import CommandSpec
from wattsweep_workloads.commands import Command

pytestmark = pytest.mark.slow


class Peer:
    """Another agent's GPU as its leader sees it."""

    def __init__(self, agent):
        self.calls = Counter()
        self._gpu = agent.local_gpu

    def describe(self):
        self.calls["describe"] += 1
        return self._gpu.describe()

    def begin_trial(self, *arguments):
        self.calls["begin_trial"] += 1
        return self._gpu.begin_trial(*arguments)

    def poll(self, list_processes, await_sampler):
        self.calls["poll"] += 1
        return self._gpu.poll(list_processes, await_sampler)


@pytest.fixture
def node(tmp_path):
    with ExitStack() as stack:
        gpus = stack.enter_context(StandIn(tmp_path / "nvml", 4).activate())
        agents = [Agent(RealGpu(info)) for info in discover()]
        for agent in agents:
            stack.callback(agent.local_gpu.clock.close)
            stack.callback(agent.perform, Release(), [], None)
            assert agent.perform(Acquire("test", 600), [], None).error is None
        yield gpus, agents


def measure(gpus, leader, peers, settings, seconds):
    argv = ("env", "CUDA_VISIBLE_DEVICES=0,1,2,3", *gpus.job(seconds=seconds))
    spec, config = CommandSpec("job", argv, "/", {}), replace(PRESETS["quick"], repeats=1)
    trial = RunTrial("t", spec, dict(zip(gpus.uuids, settings, strict=True)), config, seed=0)
    finished = leader.perform(trial, peers, lambda event: None)
    assert finished.error is None, finished.error
    return points_from_arrow(finished.batch())


def test_each_gpu_has_its_own_setting(node):
    gpus, (leader, *others) = node
    peers = [Peer(agent) for agent in others]
    settings = [Setting(900), Setting(1500), Setting(1200), DEFAULT]
    points = measure(gpus, leader, peers, settings, seconds=1)
    assert [point.setting for point in points] == settings
    assert [point.achieved_core_mhz for point in points] == [900, 1500, 1200, 1980]
    for point, job in zip(points, gpus.jobs(), strict=True):
        start_up_j = 70 * (point.time_s - (job.end_s - job.start_s))
        assert point.energy_j == pytest.approx(job.energy_j + start_up_j, rel=0.03)
        assert point.usable


def test_nothing_is_set_under_a_stranger_that_came_before_the_workload(node, monkeypatch):
    gpus, (leader, *_) = node
    gpus.add_process(4_199_999, loading=True)
    time.sleep(0.3)
    # As a runner is, from the moment that its workload is opened.
    monkeypatch.setattr(Command, "process_ids", lambda job: {os.getpid()})
    spec, settings = CommandSpec("job", ("true",), "/", {}), {gpus.uuids[0]: Setting(900)}
    trial = RunTrial("t", spec, settings, PRESETS["quick"], seed=0, must_be_free=True)
    assert isinstance(leader.perform(trial, [], lambda event: None).error, GpuBusyError)
    assert gpus.setter_calls() == []


def test_a_leader_polls_each_peer_once_a_round_and_seldom_reads_proc(node, monkeypatch):
    gpus, (leader, *others) = node
    scans, scan = [], Command.process_ids
    monkeypatch.setattr(Command, "process_ids", lambda job: scans.append(1) or scan(job))
    peers, began_s = [Peer(agent) for agent in others], time.monotonic()
    measure(gpus, leader, peers, [DEFAULT] * 4, seconds=3.5)
    rounds = (time.monotonic() - began_s) / 0.25
    for peer in peers:
        assert peer.calls.total() <= rounds + 7  # and those that begin and end the trial
    assert len(scans) <= 4
