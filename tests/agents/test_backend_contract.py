"""What the meter relies on, from each of the three back ends alike."""

from contextlib import closing

import pytest

from tests.support.fake_cupy import fake_cupy_env
from tests.support.standin import StandIn
from wattsweep_agents.agent import Agent
from wattsweep_agents.backends import hardware
from wattsweep_agents.backends.real import RealGpu
from wattsweep_agents.backends.replay import replayed_gpu
from wattsweep_agents.backends.simulated.gpu import simulated_gpus
from wattsweep_agents.messages import Acquire, Release, RunTrial
from wattsweep_agents.meter.presets import PRESETS
from wattsweep_agents.sampling.probe import probe_sensors
from wattsweep_core.gpu import Source
from wattsweep_core.point import Point, Status
from wattsweep_core.schema import points_from_arrow, points_to_table
from wattsweep_core.setting import DEFAULT, Setting
from wattsweep_core.specs import KernelSpec

LOW = Setting(core_mhz=900)


@pytest.fixture(params=[Source.NVML, Source.SIMULATED, Source.REPLAYED])
def gpu_spec(request, tmp_path, monkeypatch):
    if request.param is Source.SIMULATED:
        yield simulated_gpus("a100", seed=0)[0]
    elif request.param is Source.REPLAYED:
        row = {"trial_id": "", "workload": "stream", "source": Source.IMPORTED, "time_s": 0.5}
        rows = [Point(**row, core_mhz=mhz, power_w=mhz / 5) for mhz in (900, 1410)]
        yield replayed_gpu(points_to_table(rows), "table", seed=0, realtime=False)
    else:
        for name, value in fake_cupy_env().items():
            monkeypatch.setenv(name, value)
        with StandIn(tmp_path / "nvml").activate():
            yield RealGpu(hardware.discover()[0])


def test_the_inventory_offers_ascending_clocks(gpu_spec):
    clocks_mhz = gpu_spec.info.core_clocks_mhz()
    assert 900 in clocks_mhz
    assert list(clocks_mhz) == sorted(set(clocks_mhz))
    assert gpu_spec.open().reader.info.uuid == gpu_spec.info.uuid


def test_the_counter_only_rises_and_does_so_in_ticks(gpu_spec):
    gpu = gpu_spec.open()
    profile = probe_sensors(gpu.reader, gpu.clock)
    assert profile.period_s == pytest.approx(0.1, rel=0.3)
    assert profile.has_instant_power
    readings_j = []
    for _ in range(60):
        readings_j.append(gpu.reader.energy_j())
        gpu.clock.sleep(0.005)
    assert readings_j == sorted(readings_j)
    assert 1 < len(set(readings_j)) < 50


def test_the_guard_sets_a_clock_and_closing_it_twice_is_harmless(gpu_spec):
    gpu = gpu_spec.open()
    with closing(gpu.open_job(KernelSpec("stream"), [gpu_spec.info.uuid])) as job:
        job.start()
        with closing(gpu.open_guard("test", 60)) as guard:
            guard.apply(LOW)
            gpu.clock.sleep(0.3)
            assert gpu.reader.read().core_mhz == 900
            guard.check()
        guard.close()
        gpu.clock.sleep(0.3)
        assert gpu.reader.read().core_mhz != 900


@pytest.mark.slow
def test_a_point_says_where_it_came_from_and_what_was_achieved(gpu_spec):
    agent = Agent(gpu_spec)
    trial = RunTrial("t", KernelSpec("stream"), {gpu_spec.info.uuid: LOW}, PRESETS["quick"], 1)
    with closing(agent.local_gpu.clock):
        assert "observed" in agent.perform(trial, [], lambda event: None).error.cause
        agent.perform(Acquire("test", 120), [], None)
        try:
            (point,) = points_from_arrow(agent.perform(trial, [], lambda event: None).batch())
        finally:
            assert agent.perform(Release(), [], None).error is None
    assert (point.status, point.source) == (Status.OK, gpu_spec.info.source)
    assert point.setting == LOW != DEFAULT
    assert point.achieved_core_mhz == 900
    assert point.energy_j_low <= point.energy_j <= point.energy_j_high
    assert point.energy_j == pytest.approx(point.power_w * point.time_s)
