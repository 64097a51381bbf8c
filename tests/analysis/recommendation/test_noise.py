"""Tables without intervals, whose rows are noisy."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest

from tests.support.measured import measured
from tests.support.noisy_tables import SHAPES, Truth, truth_of
from tests.support.shared_data import data_file
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation import Verdict, recommend
from wattsweep_analysis.tables import load_points
from wattsweep_core.point import Phase

CLOCKS = np.arange(510, 1411, 15)
SPEED = CLOCKS / 1410
POWERS_W = 80 + 220 * SPEED**2
MIXED = Truth(CLOCKS, 0.3 / SPEED + 0.7, POWERS_W)  # 5% slower at 1209 MHz


def noisy(truth, noise=0.01, seed=0, **fields):
    return truth.points(np.random.default_rng(seed), noise, **fields)


def answer(points, raw=False, **goal):
    (one,) = recommend(points, Goal(**goal), raw=raw).recommendations
    return one


def scaled(points, core_mhz, time=1.0, power=1.0):
    return [
        measured(core_mhz, p.time_s * time, p.power_w * power, source=p.source)
        if p.core_mhz == core_mhz
        else p
        for p in points
    ]


@pytest.mark.slow
def test_few_picks_pass_the_limit_where_many_raw_ones_do():
    rng, over, saved = np.random.default_rng(5), {False: [], True: []}, []
    for number in range(80):
        truth = truth_of(SHAPES[number % 4], 40, rng)
        points = truth.points(rng, 0.03)
        for raw in (True, False):
            saving, slowdown = truth.at(answer(points, raw, max_slowdown=0.05).core_mhz)
            over[raw].append(slowdown > 0.065)
        saved.append((saving, truth.best_saving(0.05)))
    assert np.mean(over[False]) <= 0.05 < 0.2 < np.mean(over[True])
    assert np.divide(*np.sum(saved, axis=0)) > 0.7


def test_the_scatter_gives_an_interval_and_a_note():
    result = recommend(noisy(MIXED, 0.03), Goal())
    (chosen,), fit = result.recommendations, result.curves[0].chosen_on
    saving, slowdown = MIXED.at(chosen.core_mhz)
    assert chosen.fitted
    assert chosen.energy_saving_low < saving < chosen.energy_saving_high
    assert chosen.slowdown_low < slowdown < chosen.slowdown_high
    assert chosen.energy_saving == pytest.approx(1 - chosen.energy_j / chosen.default_energy_j)
    assert fit.noise == pytest.approx((0.03, 0.03), rel=0.25)
    assert "--raw" in result.notes[0]
    assert pickle.loads(pickle.dumps(result)) == result


@pytest.mark.parametrize("change", [{"time": 0.8}, {"power": 0.5}])
def test_one_lucky_row_wins_only_if_taken_raw(change):
    points = scaled(noisy(MIXED), 1110, **change)
    assert answer(points, raw=True, max_slowdown=0.1).core_mhz == 1110
    assert answer(points, max_slowdown=0.1).energy_saving < 0.27


def test_one_bad_row_is_not_smoothed_into_the_answer():
    best_mhz = answer(noisy(MIXED), max_slowdown=0.05).core_mhz
    assert answer(scaled(noisy(MIXED), best_mhz, time=1.3), max_slowdown=0.05).core_mhz != best_mhz


@pytest.mark.parametrize("edge_mhz", [525, 900, 1380])
def test_the_pick_is_on_the_very_edge_of_a_cliff(edge_mhz):
    cliff = Truth(CLOCKS, np.where(edge_mhz > CLOCKS, 1.25, 1.0), 200 + 100 * SPEED**4 + CLOCKS / 9)
    chosen = answer(noisy(cliff, 0.004), max_slowdown=0.05)
    assert chosen.core_mhz == edge_mhz
    assert chosen.slowdown == pytest.approx(0, abs=0.015)


def test_a_step_in_power_is_kept():
    stepped = Truth(CLOCKS, 1 / SPEED, np.where(CLOCKS > 1005, 1.3, 1.0) * (100 + 150 * SPEED))
    assert answer(noisy(stepped)).core_mhz == 1005


def test_a_default_that_met_a_warm_up_does_not_hide_the_slowdown():
    chosen = answer(scaled(noisy(MIXED), 1410, time=1.2), max_slowdown=0.05)
    assert MIXED.at(chosen.core_mhz)[1] < 0.065


@pytest.mark.parametrize(
    "fault", [{"power": 1.2}, {"time": 1.25, "power": 0.85}, {"time": 1.2}, {"power": 0.88}]
)
def test_a_faulty_default_is_named_and_does_not_swell_the_saving(fault):
    chosen = answer(scaled(noisy(MIXED), 1410, **fault))
    saving, _ = MIXED.at(chosen.core_mhz)
    assert chosen.energy_saving_low < saving < chosen.energy_saving_high
    assert chosen.energy_saving < saving + 0.02
    assert "off the line of its neighbours" in chosen.notes[-1]


def test_the_interval_holds_on_stairs_that_the_noise_hides():
    rng, held = np.random.default_rng(0), []
    for _ in range(20):
        truth = truth_of("staircase", 61, rng)
        chosen = answer(truth.points(rng, 0.03))
        if chosen.verdict is Verdict.CHANGE:
            saving, _ = truth.at(chosen.core_mhz)
            held.append(chosen.energy_saving_low < saving < chosen.energy_saving_high)
    assert sum(held) >= max(0.85 * len(held), 15)


def test_noise_alone_is_seldom_a_saving():
    flat = Truth(CLOCKS, np.ones(len(CLOCKS)), np.full(len(CLOCKS), 200.0))
    verdicts = [answer(noisy(flat, 0.03, seed)).verdict for seed in range(20)]
    assert verdicts.count(Verdict.CHANGE) <= 2


def test_a_saving_that_the_noise_hides_is_inconclusive_and_counts_as_none():
    clocks = CLOCKS[4::8]
    shallow = Truth(clocks, np.ones(8), 200 + 30 * (clocks - 1410) / 900)
    rows = noisy(shallow, 0.08, seed=3, workload="a")
    sure = [measured(None, 1, 100, workload="b"), measured(900, 1, 80, workload="b")]
    result = recommend([*rows, *sure], Goal())
    unsure = result.recommendations[0]
    assert (unsure.verdict, unsure.core_mhz) == (Verdict.INCONCLUSIVE, None)
    assert "Repeat" in unsure.reason
    assert result.mean_energy_saving == pytest.approx(0.1)


def test_each_memory_clock_has_its_own_line():
    frugal = MIXED._replace(powers_w=POWERS_W - 30)
    points = [*noisy(MIXED, mem_mhz=1593), *noisy(frugal, seed=1, mem_mhz=1215)]
    chosen = answer(points, max_slowdown=0.05)
    assert (chosen.fitted, chosen.mem_mhz) == (True, 1215)
    assert chosen.core_mhz == pytest.approx(1209, abs=45)


def test_a_default_without_a_clock_is_as_noisy_as_any_row():
    default = measured(None, 1.0, 300, source=noisy(MIXED)[0].source)
    chosen = answer([default, *noisy(MIXED, 0.02)])
    assert chosen.slowdown_high - chosen.slowdown_low > 2 * 0.03


@pytest.mark.parametrize(
    "points",
    [
        noisy(MIXED)[-7:],
        noisy(MIXED, within=0.01),
        noisy(MIXED, phase=Phase.SEARCH),
        [
            replace(p, trial_id=f"{p.trial_id}-{n}", energy_j=p.energy_j * math.exp(n * 1e-4))
            for p in noisy(MIXED, 0.03)
            for n in range(3)
        ],
    ],
    ids=["short", "intervals", "search", "repeats that agree"],
)
def test_what_is_not_fitted(points):
    assert not answer(points).fitted


@pytest.mark.parametrize("workload", ["bfs", "histo"])
def test_the_noisiest_real_applications_get_no_pick_that_is_slow_by_its_neighbours(workload):
    table = load_points(data_file("sweeps/a100-spec-accel.csv"))
    points = [point for point in table.points if point.workload == workload]

    def slowdown(chosen):
        near_s = [p.time_s for p in points if abs(p.core_mhz - (chosen.core_mhz or 0)) <= 45]
        return np.median(near_s) / chosen.default_time_s - 1 if near_s else 0.0

    assert slowdown(answer(points, max_slowdown=0.05)) < 0.065
    if workload == "bfs":
        assert slowdown(answer(points, raw=True, max_slowdown=0.05)) > 0.06
