import math

import numpy as np
import pytest

from tests.support.measured import measured
from wattsweep_analysis.curves import build_curves, parse_baseline, trials_of
from wattsweep_analysis.survey import cells_of
from wattsweep_core.errors import InputError
from wattsweep_core.flags import Flag
from wattsweep_core.gpu import Source
from wattsweep_core.point import Status
from wattsweep_core.setting import Setting


def by_clock(points, baseline=None):
    (curve,) = build_curves(points, baseline)
    return {point.setting.core_mhz: point for point in curve.points}


def job(trial_id, core_mhz, time_s, *powers_w, **fields):
    return [
        measured(core_mhz, time_s, power_w, trial_id=trial_id, gpu_uuid=f"GPU-{n}", **fields)
        for n, power_w in enumerate(powers_w)
    ]


def test_the_gpus_of_a_job_are_summed():
    point = by_clock([*job("a", None, 1, 300, 100), *job("b", 900, 1.1, 150, 50)])[900]
    assert (point.energy_j, point.power_w, point.gpu_power_w) == pytest.approx((220, 200, 150))
    assert point.energy_ratio.value == pytest.approx(0.55)


def two_nodes(trial_id, clocks_mhz, times_s, **fields):
    return [
        measured(mhz, time_s, 100, trial_id=trial_id, gpu_uuid=f"GPU-{n}", node=f"n{n}", **fields)
        for n, (mhz, time_s) in enumerate(zip(clocks_mhz, times_s, strict=True))
    ]


@pytest.mark.parametrize("times_s", [(1.1, 1.5), (1.5, 1.1)])
def test_a_job_takes_as_long_as_its_slowest_gpu(times_s):
    point = by_clock([*two_nodes("a", (None, None), (1, 1)), *two_nodes("b", (900, 900), times_s)])
    assert point[900].time_s == pytest.approx(1.5)


def test_one_job_at_two_clocks_is_one_trial():
    (trial,) = trials_of(two_nodes("a", (900, 1200), (1.1, 1.5)))
    assert trial.settings == (Setting(900), Setting(1200))
    assert (trial.time_s.value, trial.energy_j.value) == pytest.approx((1.5, 260))


@pytest.mark.parametrize("clocks_mhz", [(900, 1200), (None, 900)])
def test_a_job_at_two_clocks_is_a_point_of_neither(clocks_mhz):
    plain = [*two_nodes("a", (None, None), (1, 1)), *two_nodes("b", (900, 900), (2, 2))]
    points = [*plain, *two_nodes("c", clocks_mhz, (0.5, 0.5))]
    (curve,) = build_curves(points)
    assert curve.points == build_curves(plain)[0].points
    assert curve.notes == ("Trials left out: 1 at mixed settings.",)
    assert cells_of(points) == cells_of(plain)


def test_ids_that_only_number_the_repeats_join_no_settings():
    imported = two_nodes("1", (900, 1200), (1, 1), source=Source.IMPORTED)
    assert [len(trial.rows) for trial in trials_of(imported)] == [1, 1]
    reused = [*two_nodes("1", (900, 900), (1, 1)), *two_nodes("1", (1200, 1200), (1, 1))]
    assert [trial.settings for trial in trials_of(reused)] == [
        (Setting(900), Setting(900)),
        (Setting(1200), Setting(1200)),
    ]


def test_one_bad_row_spoils_its_job():
    spoiled = measured(900, None, None, trial_id="b", gpu_uuid="GPU-1", status=Status.FAILED)
    (curve,) = build_curves([*job("a", None, 1, 300, 300), *job("b", 900, 1, 200), spoiled])
    assert len(curve.points) == 1
    assert "1 failed" in curve.notes[0]


def test_a_retry_replaces_the_row_that_failed():
    failed = job("b", 900, None, None, status=Status.FAILED)
    points = [*job("a", None, 1, 300), *failed, *job("b", 900, 1, 200)]
    assert by_clock(points)[900].power_w == pytest.approx(200)


def test_a_frugal_board_does_not_pass_for_a_frugal_clock():
    points = by_clock(
        [
            measured(None, 1, 400, gpu_uuid="hungry"),
            measured(None, 1, 320, gpu_uuid="frugal"),
            measured(900, 1, 320, gpu_uuid="hungry"),
            measured(1200, 1, 288, gpu_uuid="frugal"),
        ]
    )
    assert (points[900].energy_ratio.value, points[1200].energy_ratio.value) == pytest.approx(
        (0.8, 0.9)
    )
    assert points[900].energy_j < points[1200].energy_j


def test_a_board_without_a_default_borrows_one_and_says_so():
    rows = [measured(None, 1, 400, gpu_uuid="a"), measured(900, 1, 300, gpu_uuid="b")]
    assert by_clock(rows)[900].energy_ratio.value == pytest.approx(0.75)
    assert "no default of their own" in build_curves(rows)[0].notes[0]


def test_a_default_that_drifts_is_followed_in_time():
    def warming(core_mhz, power_w, minute):
        return measured(core_mhz, 1, power_w * 1.002**minute, within=0.002, minute=minute)

    defaults = [warming(None, 400, minute) for minute in (0, 20, 40, 60)]
    points = by_clock([*defaults, warming(900, 320, 2), warming(1200, 320, 57)])
    for core_mhz in (900, 1200):
        assert points[core_mhz].energy_ratio.value == pytest.approx(0.8)
        assert points[core_mhz].energy_ratio.margin < 0.005


def test_repeats_that_agree_narrow_the_interval_and_those_that_differ_widen_it():
    def margin(*powers_w):
        repeats = [measured(900, 1, power_w, within=0.01) for power_w in powers_w]
        return by_clock([measured(None, 1, 400, within=0.001), *repeats])[900].energy_ratio.margin

    assert margin(300, 300, 300, 300) == pytest.approx(margin(300) / 2, rel=0.02)
    assert margin(280, 320, 290, 310) > 5 * margin(300)


@pytest.mark.parametrize("within", [None, 0.002, 0.02])
@pytest.mark.slow
def test_the_interval_covers_the_truth_95_times_in_100(within):
    """Trials stray by 1%, whether their own intervals are missing, too narrow or right."""
    rng, covered = np.random.default_rng(0), []
    for _ in range(600):
        rows = [
            measured(clock, 1, watts * math.exp(rng.normal(0, 0.01)), within=within, minute=minute)
            for minute, (clock, watts) in enumerate([(900, 320), (None, 400)] * 3)
        ]
        ratio = by_clock(rows)[900].energy_ratio
        covered.append(ratio.low <= 0.8 <= ratio.high)
    assert 0.92 < np.mean(covered) < 0.995


@pytest.mark.parametrize(
    "unusable",
    [
        measured(600, 1, 10, flags=(Flag.NOT_APPLIED,)),
        measured(600, 1, 10, flags=(Flag.OTHER_TENANT,)),
        measured(600, 1, 10, status=Status.SKIPPED),
        measured(600, 0.0, 10),
        measured(600, math.nan, 10),
    ],
)
def test_only_usable_rows_count(unusable):
    assert list(by_clock([measured(None, 1, 400), unusable])) == [None]


@pytest.mark.parametrize(
    "unlike",
    [{"workload": "other"}, {"gpu_model": "T4"}, {"source": Source.SIMULATED}, {"per": "step"}],
)
def test_unlike_rows_never_share_a_curve(unlike):
    assert len(build_curves([measured(None, 1, 400), measured(None, 1, 70, **unlike)])) == 2


def test_the_default_is_the_named_then_the_marked_then_the_highest_setting():
    table = [measured(900, 1, 200), measured(1500, 1, 400)]
    marked = [*table, measured(1200, 1, 300, is_default=True)]
    assert by_clock(table)[1500].is_default
    assert by_clock(marked)[1200].is_default
    assert by_clock(marked, Setting(900))[900].is_default


def test_no_setting_poses_as_a_default_that_failed():
    failed = measured(None, None, None, status=Status.FAILED)
    (curve,) = build_curves([failed, measured(900, 1, 200), measured(1200, 1, 300)])
    assert not curve.points
    assert "--baseline" in curve.problem


def test_the_front_runs_from_fast_to_frugal():
    rows = [measured(None, 1, 400), measured(900, 1.2, 250), measured(600, 2, 200)]
    assert [point.setting.core_mhz for point in build_curves(rows)[0].front] == [None, 900]


def test_curves_come_in_the_order_that_people_sort_names():
    rows = [measured(None, 1, 1, workload=name) for name in ("b32", "B8", "a")]
    assert [curve.workload for curve in build_curves(rows)] == ["a", "B8", "b32"]


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        ("1312", Setting(1312)),
        ("1.8GHz, mem=4500", Setting(1800, 4500)),
        ("250W", Setting(power_limit_w=250)),
        ("power=250", Setting(power_limit_w=250)),
    ],
)
def test_baselines_as_people_type_them(text, setting):
    assert parse_baseline(text) == setting


@pytest.mark.parametrize("text", ["", "fast", "gpu=900", "900,1200", "core=", "9x"])
def test_a_wrong_baseline_is_refused(text):
    with pytest.raises(InputError, match="--baseline"):
        parse_baseline(text)
