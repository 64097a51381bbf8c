"""Other tests and the benchmarks take the stand-in for the truth, so it is checked too."""

import math
import subprocess
import time
from contextlib import closing

import pytest

from tests.support.waiting import wait_until
from wattsweep_agents.backends import hardware


def test_a_job_takes_the_time_and_energy_of_its_setting(stand_in):
    gpus = stand_in(switch_s=0)
    hardware.open_control(gpus.uuids[0]).lock_core_clock(990, 990)
    printed = subprocess.check_output(gpus.job(work=0.01, steps=3, report="print"), text=True)
    (job,) = gpus.jobs()
    truth = gpus.truth(core_mhz=990)
    assert printed.splitlines() == ["step 1", "step 2", "step 3"]
    assert truth.time_s == pytest.approx(0.7 * 2 + 0.3)
    idle_s = job.end_s - job.start_s - 0.03 * truth.time_s
    assert job.energy_j == pytest.approx(0.03 * truth.energy_j + 70 * idle_s)


def test_energy_is_least_at_the_knee_and_a_limit_lowers_the_clock(stand_in):
    gpus = stand_in()
    assert min(range(345, 1981, 15), key=lambda mhz: gpus.truth(mhz).energy_j) == 1200
    capped = gpus.truth(power_limit_w=300)
    assert capped.power_w <= 300 < gpus.truth(capped.core_mhz + 15).power_w


def test_power_falls_slowly_when_asked_to(stand_in):
    gpus = stand_in(fall_s=0.02)
    with closing(gpus.context()) as context:
        context.start(seconds=0.01)
        context.wait()
    wait_until(lambda: time.monotonic() > context.ended_s + 0.02)
    tail_j = (gpus.truth().power_w - 70) * 0.02 * (1 - 1 / math.e)
    after_j = gpus.energy_j(context.ended_s, context.ended_s + 0.02)
    assert after_j == pytest.approx(70 * 0.02 + tail_j)


@pytest.mark.parametrize("gain", [1, 1.4])
def test_the_counter_advances_by_whole_ticks(stand_in, gain):
    gpus = stand_in(tick_jitter_s=0, counter_gain=gain)
    reader = hardware.open_reader(gpus.uuids[0])
    first_j = reader.energy_j()
    ticks = wait_until(lambda: reader.energy_j() - first_j) / (70 * 0.1 * gain)
    assert ticks == pytest.approx(round(ticks), abs=0.001)


def test_a_killed_job_stops_loading_even_before_it_is_reaped(stand_in):
    gpus = stand_in(pid_offset=1_000_000)
    reader = hardware.open_reader(gpus.uuids[0])
    with subprocess.Popen(gpus.job(seconds=120)) as job:
        wait_until(lambda: gpus.get("loading"))
        listed = reader.process_ids()
        job.kill()
        wait_until(lambda: not reader.process_ids())
    assert listed == {job.pid + 1_000_000}
    assert gpus.get("power_w") == 70


def test_a_lock_can_be_ignored_or_fall_short(stand_in):
    gpus = stand_in(switch_s=0, deliver_at_most_mhz=1275)
    control = hardware.open_control(gpus.uuids[0])
    gpus.skip("nvmlDeviceSetGpuLockedClocks", after=1)
    control.lock_core_clock(1410, 1410)
    control.lock_core_clock(900, 900)
    assert (gpus.state().core_lock, control.read().core_mhz) == ((1410, 1410), 1275)
