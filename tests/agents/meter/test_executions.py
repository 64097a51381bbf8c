"""Commands, measured an execution at a time, against the simulated board's true energy."""

import random
from dataclasses import replace

import numpy as np
import pytest

from tests.support.simulated import Bench, steady
from wattsweep_agents.backends.simulated.board import Board
from wattsweep_agents.backends.simulated.progress import IterationCounter
from wattsweep_agents.meter.energy import counter_energy_j
from wattsweep_agents.sampling.trace import Trace
from wattsweep_core.flags import Flag
from wattsweep_core.jobs import Execution
from wattsweep_core.point import Status


class TimedCommand:
    """A CommandJob that draws 400 W for each of `durations_s` in turn, and then for the last."""

    def __init__(self, bench, *durations_s):
        self.launches = 0
        self._bench, self._durations_s = bench, durations_s
        bench.agent._gpu = replace(bench.agent._gpu, make_job=lambda spec: self)

    def launch(self):
        duration_s = self._durations_s[min(self.launches, len(self._durations_s) - 1)]
        self.launches += 1
        self._execution = Execution(
            self._bench.clock.now_s(), self._bench.clock.now_s() + duration_s
        )
        self._bench.board.start(steady(400), IterationCounter())

    def poll(self):
        left_s = self._execution.end_s - self._bench.clock.now_s()
        if left_s > 0.02:
            return None
        self._bench.agent.local_gpu.clock.sleep(left_s)
        self._bench.board.stop()
        return self._execution

    def take_progress(self):
        return []

    def take_marks(self):
        return []

    def take_output(self):
        return ""

    def process_ids(self):
        return frozenset()

    def close(self):
        self._bench.board.stop()


@pytest.mark.parametrize("duration_s", [0.04, 0.35, 2.5])
@pytest.mark.parametrize("seed", range(8))
def test_one_execution_is_right_wherever_it_falls_between_ticks(duration_s, seed):
    bench = Bench(None, seed=seed, window_s=0.025)
    command = TimedCommand(bench, duration_s)
    point = bench.measure(repeats=1)
    assert point.energy_j == pytest.approx(400 * duration_s, rel=0.015)
    assert (command.launches, point.per) == (1, "execution")
    assert point.flags == (Flag.IMPRECISE,) * (duration_s < 0.1)
    assert point.energy_j_high is None


def with_slow_counter(monkeypatch, read_s, seed):
    rng, read = random.Random(seed), Board.energy_j

    def slow_read(board):
        board._clock.sleep(read_s * rng.uniform(0.35, 0.65))
        energy_j = read(board)
        board._clock.sleep(read_s * rng.uniform(0.35, 0.65))
        return energy_j

    monkeypatch.setattr(Board, "energy_j", slow_read)


@pytest.mark.parametrize("period_s", [0.02, 0.1])
def test_badly_timed_ticks_do_not_pass_for_a_fall_of_power(period_s, monkeypatch):
    with_slow_counter(monkeypatch, 0.008, seed=0)
    for seed in range(30):
        bench = Bench(None, seed=seed, period_s=period_s, window_s=period_s)
        TimedCommand(bench, 0.35)
        assert bench.measure(repeats=1).energy_j == pytest.approx(140, rel=0.03)


def test_a_command_far_shorter_than_a_tick_is_flagged_and_never_gets_negative_energy(monkeypatch):
    with_slow_counter(monkeypatch, 0.03, seed=0)
    for seed in range(20):
        bench = Bench(None, seed=seed)
        TimedCommand(bench, 0.0005)
        point = bench.measure(repeats=1)
        assert point.energy_j > 0
        assert point.flags == (Flag.IMPRECISE,)


@pytest.mark.parametrize("has_instant_power", [True, False])
def test_without_a_counter_the_lag_of_the_power_sensor_is_read_out(has_instant_power):
    bench = Bench(None, has_counter=False, has_instant_power=has_instant_power)
    TimedCommand(bench, 1.5)
    point = bench.measure(repeats=3)
    assert point.energy_j == pytest.approx(600, rel=0.02)
    assert point.flags == (Flag.INTEGRATED,)


def test_a_point_without_a_sample_is_invalid():
    class Unsampled(TimedCommand):
        def launch(self):
            super().launch()
            self._bench.agent.local_gpu._sampler.due_s += 3.1

    bench = Bench(None)
    Unsampled(bench, 3.0)
    point = bench.measure(repeats=1)
    assert point.status is Status.FAILED
    assert point.energy_j == pytest.approx(1200, rel=0.01)  # the counter went on counting
    assert "no sample" in point.reason


def test_a_cold_first_execution_is_left_out():
    bench = Bench(None)
    TimedCommand(bench, 2.0, 1.0)
    point = bench.measure()
    assert point.time_s == pytest.approx(1.0)
    assert point.window_s >= 3


def test_a_long_command_runs_once_and_is_flagged():
    bench = Bench(None)
    command = TimedCommand(bench, 30.0)
    point = bench.measure()
    assert (command.launches, point.stop_reason) == (1, "time_limit")
    assert point.flags == (Flag.IMPRECISE,)


def test_a_command_that_takes_far_longer_than_before_has_hung():
    bench = Bench(None)
    TimedCommand(bench, 0.5, 1e9)
    assert bench.measure(repeats=1).status is Status.OK
    point = bench.measure(repeats=1)
    assert point.status is Status.FAILED
    assert "--timeout" in point.reason


@pytest.mark.parametrize("late_s", [-0.004, 0, 0.004])
def test_one_mistimed_tick_does_not_blow_up_a_slow_fall(late_s):
    start_s, end_s, fall_s = 0.26, 0.61, 0.15
    times_s = np.arange(12) / 10
    loaded_s = np.clip(times_s, start_s, end_s) - start_s
    fallen_s = -fall_s * np.expm1(-np.maximum(times_s - end_s, 0) / fall_s)
    energy_j = 70 * times_s + 490 * (loaded_s + fallen_s)
    times_s[9] += late_s
    trace = Trace(ticks=np.column_stack([times_s, energy_j, np.full(12, 0.0005)]))
    energy = counter_energy_j(trace, Execution(start_s, end_s))
    assert energy.value == pytest.approx(560 * 0.35, rel=0.03)
