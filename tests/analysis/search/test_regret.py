"""A quick share of the regret benchmark."""

import math

import numpy as np
import pytest

from benchmarks.regret import scoring
from benchmarks.regret.cases import cases_of
from benchmarks.regret.live import BALANCES, LiveGpu, tune_live
from benchmarks.regret.ours import search_order
from benchmarks.regret.rivals import even_grid
from benchmarks.regret.synthetic import SHAPES, synthetic_cases
from tests.support.shared_data import data_file
from wattsweep_agents.backends.simulated.chips import CHIPS
from wattsweep_analysis.goal import Goal

pytestmark = pytest.mark.slow

MOST_WORKLOADS = 7  # of each table


@pytest.mark.parametrize(
    "table",
    [
        "sweeps/a100-spec-accel.csv",
        "sweeps/a100-transformer-inference.csv",
        "sweeps/a40-training-power-limits.csv",
        "sweeps/conv-algorithms.csv",
        "sweeps/titanx-googlenet.csv",
        "counters/gtx980-high.csv",
    ],
)
def test_regret_on_real_tables(table):
    path = data_file(table)
    cases, target = cases_of(path), scoring.TARGETS.get(path.stem, scoring.Target())
    cases = cases[:: math.ceil(len(cases) / MOST_WORKLOADS)]
    for goal, most in zip(scoring.GOALS, target.regrets, strict=True):
        tuned = scoring.tuned(cases, goal, target.max_points, seeds=[0])
        assert tuned.regret <= most
        assert tuned.overshoot <= scoring.MOST_OVERSHOOT


def test_under_a_limit_it_beats_an_even_grid_on_faulty_tables():
    goal = scoring.GOALS[1]
    cases = synthetic_cases(SHAPES["60 clocks, a tenth faulty"], 12)
    ours = [case.score_settings(search_order(case, goal, 6), goal).regret for case in cases]
    grid = [case.score_settings(even_grid(case, 6), goal).regret for case in cases]
    assert np.mean(ours) < np.mean(grid) / 2


def test_a_smaller_budget_stops_the_same_sequence_sooner():
    """The benchmark's curves rest on this."""
    for case in cases_of(data_file("sweeps/a100-spec-accel.csv"))[:1]:
        for goal in scoring.GOALS:
            assert search_order(case, goal, 5) == search_order(case, goal, 9)[:5]


def test_the_even_grid_is_even():
    one_knob = cases_of(data_file("sweeps/a100-spec-accel.csv"))[0]
    assert [s.core_mhz for s in even_grid(one_knob, 4)] == [1410, 1110, 810, 510]
    two_knobs = cases_of(data_file("sweeps/conv-algorithms.csv"))[0]
    corners = {(s.core_mhz, s.mem_mhz) for s in even_grid(two_knobs, 4)}
    assert corners == {(1300, 3800), (1300, 2100), (600, 3800), (600, 2100)}


@pytest.mark.parametrize("chip", CHIPS)
def test_simulated_gpus_land_within_three_percent_in_eight_settings(chip):
    gpus = [LiveGpu(CHIPS[chip], balance) for balance in BALANCES]
    outcomes = [tune_live(gpu, gpu.candidates(False), Goal(), 0.002, seed=0) for gpu in gpus]
    regret, _, settings = np.max(outcomes, axis=0)
    assert regret < 0.03
    assert settings <= 8
