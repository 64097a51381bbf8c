"""The simulator's sensor, against real boards that were recorded beside an external meter."""

import functools

import pytest

from benchmarks import bench_sensor as bench
from tests.support.shared_data import data_file
from tests.support.simulated import Bench, steady
from wattsweep_agents.backends.simulated.progress import IterationCounter


@functools.cache
def trace(name):
    return bench.load(data_file(f"traces/{name}-meter.csv").parent, name)


@functools.cache
def error_w(model, name, column):
    return bench.errors_w(model, trace(name), column).mean()


@pytest.mark.parametrize(
    ("name", "column", "most_w"),
    [
        ("a100-square", bench.INSTANT, 5.5),
        ("a100-step", bench.INSTANT, 1.6),
        ("rtx3090-square", bench.INSTANT, 0.6),
        ("rtx3090-square", bench.AVERAGE, 2.0),
    ],
)
@pytest.mark.slow
def test_it_shows_what_nvidia_smi_logged(name, column, most_w):
    assert error_w(bench.simulator, name, column) < most_w
    assert error_w(bench.power_at_tick, name, column) > most_w


def test_an_a100_lags_rather_than_averages():
    lag_w = error_w(bench.simulator, "a100-square", bench.INSTANT)
    assert lag_w < 0.7 * error_w(bench.mean_of_window, "a100-square", bench.INSTANT)


@pytest.mark.parametrize("name", ["a100-step", "rtx3090-square"])
def test_loaded_boards_read_as_low_as_the_manual_says(name):
    assert -0.055 < bench.board_error(trace(name), 180, 1000) < -0.05


def test_a_board_passes_a_step_through_the_lag():
    """Half a window after a step, a first-order lag has gone 63% of the way; a mean, 50%."""
    monitor = Bench(None, idle_w=100.0, window_s=0.025)
    energy_j = monitor.board.energy_j()
    while monitor.board.energy_j() == energy_j:
        monitor.clock.sleep(0.0001)
    monitor.clock.sleep(0.1 - 0.0125)
    monitor.board.start(steady(200.0), IterationCounter())
    monitor.clock.sleep(0.02)
    assert monitor.board.read().power_w == pytest.approx(163, abs=1)
