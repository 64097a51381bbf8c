import math

import numpy as np
import pytest

from tests.support.measured import measured
from tests.support.shared_data import data_file
from wattsweep_analysis.goal import Goal, Limit, Objective
from wattsweep_analysis.recommendation import Assumptions, Verdict, recommend
from wattsweep_analysis.tables import load_points
from wattsweep_core.errors import InputError
from wattsweep_core.flags import Flag
from wattsweep_core.point import Phase, Status
from wattsweep_core.setting import DEFAULT, Setting

VALLEY = [
    measured(None, 1.0, 400),
    measured(1300, 1.04, 330),
    measured(1100, 1.15, 260),
    measured(900, 1.4, 200),
    measured(600, 2.0, 170),
]


def answer(points, **goal):
    (one,) = recommend(points, Goal(**goal)).recommendations
    return one


def in_turns(core_mhz, time_s, power_w, **fields):
    pair = [(core_mhz, time_s, power_w, fields), (None, 1.0, 400, {})]
    return [measured(c, t, p, phase=Phase.CONFIRM, **own) for c, t, p, own in pair * 3]


@pytest.mark.parametrize(
    ("goal", "core_mhz"),
    [
        ({}, 900),
        ({"objective": Objective.EDP}, 1100),
        ({"objective": Objective.ED2P}, 1300),
        ({"max_slowdown": 0.05}, 1300),
        ({"max_slowdown": 0.15}, 1100),
        ({"max_slowdown": 0}, None),
        ({"max_power_w": 180}, 600),
        ({"host_watts": 200}, 1100),
        ({"host_watts": 5000}, None),
    ],
)
def test_each_goal_has_its_own_best(goal, core_mhz):
    assert answer(VALLEY, **goal).core_mhz == core_mhz


def test_the_saving_counts_the_host_and_says_when_it_cannot():
    assert answer(VALLEY, host_watts=200).energy_saving == pytest.approx(1 - 460 * 1.15 / 600)
    assert "--host-watts" in " ".join(recommend(VALLEY, Goal()).notes)
    assert "--host-watts" not in " ".join(recommend(VALLEY, Goal(host_watts=0)).notes)


def test_a_ceiling_may_cost_energy_or_be_out_of_reach():
    rows = [measured(None, 1, 400), measured(600, 3, 170)]
    assert answer(rows, max_power_w=200).energy_saving == pytest.approx(-0.275)
    unmet = answer(rows, max_power_w=100)
    assert (unmet.verdict, unmet.setting) == (Verdict.LIMITS_UNMET, DEFAULT)


def test_a_saving_inside_the_noise_is_not_recommended():
    kept = answer([measured(None, 1, 400, within=0.02), measured(900, 1, 392, within=0.02)])
    assert (kept.verdict, kept.setting, kept.energy_saving) == (Verdict.KEEP_DEFAULT, DEFAULT, 0)
    assert "inside the noise" in kept.reason


def test_a_sure_saving_wins_over_a_larger_doubtful_one():
    default = measured(None, 1, 400, within=0.001)
    rows = [default, measured(900, 1, 350, within=0.3), measured(1200, 1, 380, within=0.001)]
    assert answer(rows).core_mhz == 1200


def test_the_luckiest_of_many_equal_settings_is_seldom_recommended():
    rng, clocks = np.random.default_rng(0), [None, *range(600, 1200, 15)]

    def flat_sweep():
        return [measured(c, 1, 300 * math.exp(rng.normal(0, 0.01)), within=0.0196) for c in clocks]

    assert np.mean([answer(flat_sweep()).verdict is Verdict.CHANGE for _ in range(150)]) < 0.08


def test_a_table_without_intervals_is_taken_at_face_value_and_says_so():
    result = recommend([measured(None, 1, 400), measured(900, 1, 399)], Goal())
    assert result.recommendations[0].core_mhz == 900
    assert result.recommendations[0].energy_saving_low is None
    assert "face value" in result.notes[0]


def test_the_slowdown_limit_binds_the_estimate_not_its_interval():
    rows = [measured(None, 1, 400, within=0.02), measured(900, 1.049, 250, within=0.02)]
    chosen = answer(rows, max_slowdown=0.05)
    assert chosen.slowdown_low < chosen.slowdown < 0.05 < chosen.slowdown_high
    assert chosen.energy_saving_low < chosen.energy_saving < chosen.energy_saving_high


def test_confirmation_alone_gives_the_figures():
    chosen = answer([*VALLEY, *in_turns(900, 1.4, 220)])
    assert (chosen.confirmed, chosen.core_mhz, chosen.notes) == (True, 900, ())
    assert chosen.energy_saving == pytest.approx(0.23)


def test_a_winner_that_confirmation_refutes_is_dropped():
    assert answer([*VALLEY, *in_turns(900, 1.4, 290)]).verdict is Verdict.KEEP_DEFAULT
    crashing = answer([*VALLEY, *in_turns(900, None, None, status=Status.FAILED)])
    assert (crashing.core_mhz, crashing.confirmed) == (1100, False)


def test_another_goal_is_told_of_the_setting_that_was_never_confirmed():
    kept = answer([*VALLEY, *in_turns(900, 1.4, 200)], max_slowdown=0.05)
    assert kept.verdict is Verdict.KEEP_DEFAULT
    assert "core 1300 MHz" in kept.notes[0]


def test_flags_come_with_next_steps_and_the_achieved_clock():
    held_down = measured(1410, 1, 300, flags=(Flag.CLOCK_NOT_HELD,), achieved_core_mhz=1275)
    chosen = answer([measured(None, 1, 400), held_down])
    assert (chosen.core_mhz, chosen.achieved_core_mhz) == (1410, 1275)
    assert chosen.flags[0].next_step == Flag.CLOCK_NOT_HELD.next_step


@pytest.mark.parametrize(
    ("rows", "verdict", "words"),
    [
        ([measured(None, 1, 400)], Verdict.KEEP_DEFAULT, "Only the default"),
        ([measured(None, 1, None), measured(900, 2, None)], Verdict.NO_DATA, "no power"),
        ([measured(None, None, None, status=Status.FAILED)], Verdict.NO_DATA, "1 failed"),
    ],
)
def test_too_little_data_gives_a_reason_and_no_setting(rows, verdict, words):
    one = answer(rows)
    assert (one.verdict, one.setting) == (verdict, DEFAULT)
    assert words in one.reason


def test_the_mean_counts_kept_defaults_and_leaves_out_missing_data():
    others = [measured(None, 1, 400, workload="kept"), measured(None, 1, None, workload="blind")]
    assert recommend([*VALLEY, *others], Goal()).mean_energy_saving == pytest.approx(0.15)
    assert recommend([], Goal()).mean_energy_saving is None


def test_a_baseline_that_was_not_measured_names_its_neighbours():
    with pytest.raises(InputError, match="such as core 1300 MHz"):
        recommend(VALLEY, Goal(), Setting(1312))


def test_a_year_of_the_same_work():
    assumed = Assumptions(gpu_count=8, busy=0.5, price_per_kwh=0.2, co2_g_per_kwh=300, pue=1.5)
    yearly = recommend(VALLEY, Goal(), assumptions=assumed).yearly
    kwh = 0.120 * 8 * 4380 * 1.5
    assert (yearly.energy_kwh, yearly.money, yearly.co2_kg) == pytest.approx(
        (kwh, kwh * 0.2, kwh * 0.3)
    )


@pytest.mark.parametrize(
    "wrong", [{"gpu_count": 0}, {"busy": 1.5}, {"pue": 0.9}, {"price_per_kwh": math.nan}]
)
def test_impossible_assumptions_are_refused(wrong):
    with pytest.raises(InputError):
        Assumptions(**wrong)


@pytest.mark.parametrize(("max_slowdown", "saving"), [(None, 0.225), (0.05, 0.157)])
def test_the_a100_applications(max_slowdown, saving):
    points = load_points(data_file("sweeps/a100-spec-accel.csv")).points
    result = recommend(points, Goal(max_slowdown=max_slowdown))
    assert len(result.recommendations) == 19
    assert result.mean_energy_saving == pytest.approx(saving, abs=0.01)


@pytest.mark.parametrize(
    ("limit", "verdict", "core_mhz"),
    [
        (Limit("temperature_c", 90), Verdict.CHANGE, 900),
        (Limit("temperature_c", 70), Verdict.CHANGE, 1200),
        (Limit("temperature_c", 0.1, relative=True), Verdict.CHANGE, 1200),
        (Limit("temperature_c", 0.01, relative=True), Verdict.KEEP_DEFAULT, None),
        (Limit("temperature_c", 50), Verdict.LIMITS_UNMET, None),
        (Limit("missed_reads", 0), Verdict.CHANGE, 1200),
        (Limit("utilization", 1), Verdict.NO_DATA, None),
    ],
    ids=str,
)
def test_a_limit_on_any_other_column_binds(limit, verdict, core_mhz):
    points = [
        measured(None, 1, 400, temperature_c=60, missed_reads=0),
        measured(1200, 1, 300, temperature_c=66, missed_reads=0),
        measured(900, 1, 200, temperature_c=80, missed_reads=3),
        measured(600, 1, 100),  # the most frugal, but nothing shows that it keeps the limit
    ]
    (answer,) = recommend(points, Goal(other_limits=(limit,))).recommendations
    assert (answer.verdict, answer.core_mhz) == (verdict, core_mhz)
