"""The meter on loads whose true power and speed the test has chosen."""

import math

import pytest
from scipy.special import stdtrit

from benchmarks.bench_coverage import run as run_coverage
from tests.support.simulated import Bench, steady
from wattsweep_agents.backends.simulated import board
from wattsweep_agents.backends.simulated.board import Heating
from wattsweep_agents.backends.simulated.progress import Burst
from wattsweep_agents.meter.intervals import T_975, T_995
from wattsweep_agents.sampling.probe import probe_sensors
from wattsweep_core.flags import Flag
from wattsweep_core.reading import Throttle
from wattsweep_core.setting import Setting


@pytest.mark.parametrize("period_s", [0.01, 0.02, 0.1, 0.25, 1.0])
def test_the_sensor_period_is_learned_and_used(period_s):
    bench = Bench(steady(), period_s=period_s, window_s=period_s)
    assert probe_sensors(bench.board, bench.clock).period_s == pytest.approx(period_s, abs=0.002)
    point = bench.measure()
    assert point.power_w == pytest.approx(300, rel=0.003)
    assert point.flags == ()


@pytest.mark.parametrize("seed", range(20))
def test_a_short_kernel_is_right_at_any_phase_of_the_counter(seed):
    point = Bench(steady(300, 0.002), seed=seed).measure(preset="quick")
    assert point.energy_j == pytest.approx(0.6, rel=0.01)
    assert point.energy_j_low < point.energy_j < point.energy_j_high
    assert point.stop_reason == "precise"
    assert point.gpu_time_s <= 0.7  # virtual seconds


@pytest.mark.parametrize("iteration_s", [1e-5, 0.03, 0.1, 0.45, 3.0, 40.0])
def test_iterations_of_any_length(iteration_s):
    point = Bench(steady(250, iteration_s), burst=Burst(0.3, 2.0)).measure()
    assert point.time_s == pytest.approx(iteration_s, rel=0.002)
    assert point.energy_j == pytest.approx(250 * iteration_s, rel=0.01)


def test_a_counter_that_disagrees_with_power_is_flagged_and_both_are_kept():
    point = Bench(steady(300), counter_gain=0.6).measure()
    assert Flag.SENSORS_DISAGREE in point.flags
    assert point.power_w == point.counter_power_w == pytest.approx(180, rel=0.01)
    assert point.integrated_power_w == pytest.approx(300, rel=0.01)


@pytest.mark.parametrize("preset", ["quick", "default"])
def test_a_step_behind_a_sensor_that_averages_for_a_second(preset):
    load = steady(lambda conditions: 100 if conditions.core_mhz == 600 else 400)
    bench = Bench(load, has_counter=False, has_instant_power=False)
    assert bench.measure(Setting(600), preset).power_w == pytest.approx(100, rel=0.02)
    assert bench.measure(Setting(1410), preset).power_w == pytest.approx(400, rel=0.02)


def test_failed_reads_are_counted_nulls_and_the_mean_holds():
    bench = Bench(steady(300), failure_rate=0.05)
    point = bench.measure()
    assert point.power_w == point.counter_power_w == pytest.approx(300, rel=0.005)
    assert point.missed_reads > 0
    powers_w = [w for event in bench.events for w in event.batch()["power_w"].to_pylist()]
    assert None in powers_w
    assert 0 not in powers_w


def test_without_a_counter_power_is_integrated_and_marked():
    point = Bench(steady(200, 10.0), has_counter=False).measure()
    assert point.energy_j == pytest.approx(2000, rel=0.01)
    assert point.flags == (Flag.INTEGRATED,)
    assert point.counter_power_w is None


def test_without_any_sensor_energy_is_unknown_not_zero():
    sensors = {"has_counter": False, "has_instant_power": False, "has_average_power": False}
    point = Bench(steady(), **sensors).measure()
    assert (point.power_w, point.energy_j, point.energy_j_low) == (None, None, None)
    assert point.time_s == pytest.approx(0.002)
    assert point.flags == (Flag.NO_POWER_SENSOR,)


@pytest.mark.parametrize("bites_at_s", [0.5, 2.3, 2.9, 3.5, 4.2])
@pytest.mark.parametrize("iteration_s", [0.002, 0.02])
def test_a_cap_that_bites_late_gives_the_sustained_value_or_a_flag(bites_at_s, iteration_s):
    load = steady(lambda c: 400 if c.loaded_s < bites_at_s else 340, iteration_s)
    point = Bench(load, noise=0.003).measure()
    assert point.power_w == pytest.approx(340, rel=0.01) or Flag.DRIFTING in point.flags


@pytest.mark.parametrize("bites_at_s", [0.5, 1.5, 2.8])
def test_a_cap_that_every_pause_lifts_is_measured_without_pauses(bites_at_s, monkeypatch):
    monkeypatch.setattr(board, "_PAUSE_FORGOTTEN_S", 0.0)
    load = steady(
        lambda c: 400 if c.loaded_s < bites_at_s else 340,
        0.02,
        lambda c: Throttle.POWER_CAP * (c.loaded_s >= bites_at_s),
    )
    assert Bench(load, noise=0.003).measure().power_w == pytest.approx(340, rel=0.01)


def test_drift_that_never_ends_is_flagged_in_bounded_time():
    point = Bench(steady(lambda c: 200 + 3 * c.loaded_s), noise=0.002).measure()
    assert Flag.DRIFTING in point.flags
    assert point.stop_reason == "time_limit"
    assert point.gpu_time_s < 20


def test_noise_that_outlasts_the_time_limit_is_flagged():
    point = Bench(steady(), noise=0.2).measure(max_time_s=4)
    assert Flag.IMPRECISE in point.flags
    assert point.stop_reason == "time_limit"
    assert point.power_w_high / point.power_w > 1.01


def test_a_tighter_precision_measures_for_longer():
    loose, tight = (Bench(steady(), noise=0.01).measure(precision=p) for p in (0.02, 0.003))
    assert tight.window_s > loose.window_s
    assert tight.energy_j_high / tight.energy_j <= 1.003


@pytest.mark.parametrize("iteration_s", [0.002, 0.02])
def test_the_default_preset_loads_the_gpu_for_three_seconds_on_end(iteration_s, monkeypatch):
    monkeypatch.setattr(board, "_PAUSE_FORGOTTEN_S", 0.0)
    longest_s = []
    Bench(steady(lambda c: longest_s.append(c.loaded_s) or 300, iteration_s)).measure()
    assert max(longest_s) >= 3


def test_publication_waits_for_a_steady_temperature():
    def temperature_c(preset):
        return Bench(steady(400), heating=Heating(0.1, 30.0)).measure(preset=preset).temperature_c

    assert temperature_c("default") < 40
    assert temperature_c("publication") == pytest.approx(68, abs=2)


@pytest.mark.parametrize("seed", range(5))
def test_a_load_in_step_with_a_part_time_sensor_does_not_fool_the_meter(seed):
    # At a fixed phase this sensor reads anything from 200 to 400 W.
    sensors = {"window_s": 0.025, "counter_shares_window": True}
    point = Bench(steady(300, 0.1), seed=seed, burst=Burst(0.5, 2.0), **sensors).measure()
    assert point.power_w == pytest.approx(300, rel=0.04)
    assert point.power_w_low < 300 < point.power_w_high


def test_capping_is_a_warning_under_a_lock_and_expected_under_a_limit():
    capped = steady(throttle=Throttle.POWER_CAP)
    bench = Bench(lambda now: capped(now._replace(core_mhz=min(now.core_mhz or 1410, 1110))))
    assert bench.measure(Setting(core_mhz=1200)).flags == (Flag.CLOCK_NOT_HELD, Flag.POWER_CAPPED)
    assert bench.measure(Setting(core_mhz=1110)).flags == ()  # the clock did not fall
    assert bench.measure(Setting(power_limit_w=200)).flags == ()


def test_a_low_lock_of_our_own_is_not_throttling():
    assert Bench(steady(throttle=Throttle.CLOCK_SETTING)).measure(Setting(210)).flags == ()


def test_the_t_tables_match_scipy():
    for table, level in ((T_975, 0.975), (T_995, 0.995)):
        for degrees, value in enumerate(table, 1):
            assert math.isclose(value, stdtrit(degrees, level), abs_tol=6e-4)


@pytest.mark.slow
def test_the_interval_covers_the_truth_about_95_times_in_100():
    results = run_coverage(160, "default")["all"]
    assert 0.9 <= sum(result.covered[2] for result in results) / len(results) <= 0.99
