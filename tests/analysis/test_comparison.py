import random

import pytest

from tests.support.measured import measured
from wattsweep_analysis.comparison import Conclusion, Criteria, Direction, Side, compare_runs
from wattsweep_core.errors import InputError
from wattsweep_core.flags import Flag
from wattsweep_core.gpu import Source
from wattsweep_core.point import Phase, Status

CLOCKS = (None, *range(600, 1400, 100))


def flat(time_s=1.0, power_w=200.0, within=0.005, clocks=CLOCKS, **fields):
    return [measured(mhz, time_s, power_w, within=within, **fields) for mhz in clocks]


def noisy(rng, power_w=200.0, within=0.04):
    """Power scatters by 2%, so that its true 95% interval is ±4%."""
    return [measured(mhz, 1.0, power_w * rng.gauss(1, 0.02), within=within) for mhz in CLOCKS]


def compared(a, b, **criteria):
    return compare_runs(Side(a), Side(b), Criteria(**criteria))


def times_worse(pairs):
    return sum(compared(a, b).conclusion is Conclusion.WORSE for a, b in pairs)


def test_noise_is_seldom_called_worse_and_a_real_rise_nearly_always():
    rng = random.Random(1)
    assert times_worse((noisy(rng), noisy(rng)) for _ in range(100)) <= 5
    assert times_worse((noisy(rng), noisy(rng, 216)) for _ in range(50)) >= 48


def test_intervals_that_are_too_narrow_are_widened_by_the_scatter():
    rng = random.Random(2)
    pairs = ((noisy(rng, within=0.001), noisy(rng, within=0.001)) for _ in range(100))
    assert times_worse(pairs) <= 20


def test_the_same_rise_is_worse_with_tight_intervals_and_noise_with_wide_ones():
    assert compared(flat(), flat(power_w=210)).conclusion is Conclusion.WORSE
    blurred = compared(flat(within=0.1, clocks=[None]), flat(1, 210, 0.1, clocks=[None]))
    assert blurred.conclusion is Conclusion.NOT_WORSE
    assert "The noise could hide 21.0% more" in blurred.reason


def test_a_certain_change_below_the_threshold_does_not_count():
    a, b = flat(within=0.001), flat(power_w=202, within=0.001)
    assert compared(a, b).reason == "B is not worse: no rise in energy or time stands out."
    assert compared(a, b, threshold=0.005).conclusion is Conclusion.WORSE


def test_one_bad_setting_is_found_and_named():
    b = [*flat(clocks=CLOCKS[:-1]), *flat(power_w=220, clocks=CLOCKS[-1:])]
    result = compared(flat(), b)
    worse = [s for s in result.workloads[0].settings if s.energy.outcome is Direction.WORSE]
    assert [(s.setting.core_mhz, s.energy_j) for s in worse] == [(1300, pytest.approx((200, 220)))]
    assert result.exit_code == 1


def test_fail_on_chooses_between_slower_and_more_frugal():
    a, b = flat(), flat(time_s=1.1, power_w=150)
    assert "more time" in compared(a, b).reason
    assert compared(a, b, fail_on=("energy",)).reason.startswith("B is better")


def test_without_intervals_a_rise_needs_a_stated_noise():
    a, b = flat(within=None), flat(power_w=220, within=None)
    assert compared(a, b).conclusion is Conclusion.INCONCLUSIVE
    assert compared(a, b, noise=0.01).conclusion is Conclusion.WORSE
    assert compared(a, b, noise=0.5).conclusion is Conclusion.NOT_WORSE


def test_another_board_is_no_regression_but_the_same_board_is():
    a = flat(gpu_uuid="one")
    other = compared(a, flat(power_w=210, gpu_uuid="two"))
    assert other.conclusion is Conclusion.NOT_WORSE
    assert "other boards" in other.notes[0]
    assert compared(a, flat(power_w=210, gpu_uuid="one")).conclusion is Conclusion.WORSE


@pytest.mark.parametrize(
    ("temperature_c", "time_s", "power_w", "code"),
    [(55, 1, 206, 0), (40, 1, 206, 1), (25, 1, 206, 1), (55, 1, 216, 1), (55, 1.03, 194, 1)],
)
def test_a_warmer_gpu_excuses_a_little_energy_and_no_time(temperature_c, time_s, power_w, code):
    result = compared(flat(temperature_c=40), flat(time_s, power_w, temperature_c=temperature_c))
    assert result.exit_code == code
    assert any("15 °C" in note for note in result.notes) == (temperature_c != 40)


@pytest.mark.parametrize(
    "unlike", [{"source": Source.SIMULATED}, {"gpu_model": "H100"}, {"per": "step"}]
)
def test_unlike_runs_cannot_pass(unlike):
    usual = {"gpu_model": "A100", "per": "iteration"}
    result = compared(flat(**usual), flat(**usual | unlike))
    assert result.conclusion is Conclusion.INCONCLUSIVE
    assert len(result.unlike) == 1


@pytest.mark.parametrize(
    "instead",
    [
        [],
        [measured(1300, None, None, status=Status.FAILED)],
        [measured(1300, 1.0, 200.0, within=0.005, flags=(Flag.OTHER_TENANT,))],
    ],
)
def test_a_setting_that_b_lost_cannot_pass(instead):
    result = compared(flat(), [*flat(clocks=CLOCKS[:-1]), *instead])
    assert (result.exit_code, result.missing) == (3, ("job at core 1300 MHz",))


def test_a_lost_workload_or_power_sensor_cannot_pass_and_a_new_workload_can():
    both = [*flat(), *flat(workload="new")]
    assert compared(both, flat()).missing == ("new",)
    assert compared(flat(), flat(power_w=None, within=None)).missing == ("the energy of job",)
    grown = compared(flat(), both)
    assert (grown.exit_code, grown.added) == (0, ("new",))


def test_a_search_may_try_other_settings():
    a, b = (flat(clocks=[None, mhz], phase=Phase.SEARCH) for mhz in (900, 1000))
    assert compared(a, b).exit_code == 0


def test_lone_workloads_are_compared_whatever_their_names():
    result = compared(flat(workload="./old"), flat(power_w=220, workload="./new"))
    assert (result.exit_code, result.unlike) == (1, ("Workload: ./old in A, ./new in B.",))


def test_runs_with_nothing_in_common_are_refused():
    with pytest.raises(InputError, match="no setting in common"):
        compared(flat(clocks=[800, 900]), flat(clocks=[1000]))
    with pytest.raises(InputError, match="B has no usable point"):
        compared(flat(), [])


def test_one_setting_is_compared_with_another_and_the_trade_is_told():
    a = flat(1.0, 400, clocks=[None], temperature_c=80)
    b = flat(1.05, 300, clocks=[900], temperature_c=60)
    result = compared(a, b)
    (workload,) = result.workloads
    assert (workload.energy.change, workload.time.change) == pytest.approx((-0.2125, 0.05))
    assert (str(workload.setting_a), workload.settings[0].setting.core_mhz) == ("default", 900)
    assert (result.exit_code, result.missing, result.notes) == (1, (), ())
    assert "less energy" in result.reason
    assert compared(a, b, fail_on=("energy",)).reason.startswith("B is better")
