"""Edges against a counter in virtual time, whose truth is summed from a trace in 0.1 ms steps."""

from itertools import pairwise

import numpy as np
import pytest

from wattsweep_agents.regions.rhythm import Change, Rhythm
from wattsweep_agents.regions.split import energy_between
from wattsweep_agents.regions.timeline import Timeline
from wattsweep_agents.sampling.ticks import Tick

STEP_S, IDLE_W = 1e-4, 70.0


def measure(stretches, *, fall_s=0.0, ripple=0.0, missed=0.0, seed=0):
    """For each (seconds, watts): the error, the half-width, both as shares of the truth."""
    rng = np.random.default_rng(seed)
    padded = [(1.0, IDLE_W), *stretches, (1.0, IDLE_W)]
    parts, last_w = [], IDLE_W
    for duration_s, power_w in padded:
        ages_s = np.arange(round(duration_s / STEP_S)) * STEP_S
        excess_w = max(last_w - power_w, 0) * np.exp(-ages_s / fall_s) if fall_s else 0 * ages_s
        parts.append(power_w + excess_w)
        last_w = parts[-1][-1]
    powers_w = np.concatenate(parts)
    powers_w *= (
        1 + ripple * rng.standard_normal(len(powers_w) // 200 + 1).repeat(200)[: len(powers_w)]
    )
    times_s, totals_j = np.arange(len(powers_w)) * STEP_S, np.cumsum(powers_w) * STEP_S
    ticks_s = np.arange(rng.uniform(0, 0.1), times_s[-1], 0.1)
    ticks_s = (ticks_s + rng.uniform(-0.002, 0.002, len(ticks_s)))[
        rng.random(len(ticks_s)) >= missed
    ]
    timeline = Timeline(most_w=700)
    timeline.extend(
        [Tick(s + rng.uniform(-1e-3, 1e-3), np.interp(s, times_s, totals_j), 1e-3) for s in ticks_s]
    )
    edges_s = np.cumsum([len(part) * STEP_S for part in parts])[:-1]
    found = np.array([energy_between(*pair) for pair in pairwise(timeline.marks(edges_s, edges_s))])
    true_j = np.diff(np.interp(edges_s, times_s, totals_j))
    return found[:, 0] / true_j - 1, found[:, 1] / true_j


@pytest.mark.parametrize("fall_s", [0, 0.03, 0.15])
def test_a_region_between_idle_gaps_leaves_out_the_fall_after_it(fall_s):
    errors, widths = measure([(0.35, 560), (0.437, IDLE_W)] * 100, fall_s=fall_s, ripple=0.02)
    errors, widths = abs(errors[::2]), widths[::2]
    assert errors.mean() < 0.01
    assert (errors <= widths).mean() >= 0.9
    assert np.median(widths) < 0.05


@pytest.mark.parametrize("options", [{}, {"fall_s": 0.05}, {"ripple": 0.05}], ids=str)
def test_regions_without_gaps_are_told_apart(options):
    errors, widths = measure([(0.35, 560), (0.35, 190), (0.353, 360)] * 60, **options)
    assert abs(errors).mean() < 0.015
    assert (abs(errors) <= widths).mean() >= 0.9
    assert np.median(widths) < 0.05


@pytest.mark.parametrize("missed", [0, 0.3])
def test_intervals_hold_for_any_length_and_power(missed):
    rng = np.random.default_rng(1)
    stretches = list(zip(10 ** rng.uniform(-2.5, 0, 400), rng.uniform(70, 650, 400), strict=True))
    errors, widths = measure(stretches, ripple=0.02, missed=missed)
    assert (abs(errors) <= widths).mean() >= 0.95


def test_a_region_that_is_too_short_has_an_interval_that_says_so():
    errors, widths = measure([(0.03, 560), (0.03, 100)] * 50)
    assert abs(errors).mean() > 0.3
    assert (abs(errors) <= widths).all()


def test_parts_add_up_to_the_whole_exactly():
    timeline = Timeline(most_w=700)
    timeline.extend([Tick(n / 10, 1000 + 7.0 * n**1.3, 1e-3) for n in range(30)])
    edges_s = np.sort(np.random.default_rng(0).uniform(0.5, 2.5, 25))
    marks = timeline.marks(edges_s, edges_s)
    parts_j = [energy_between(*pair)[0] for pair in pairwise(marks)]
    assert min(parts_j) >= 0
    assert sum(parts_j) == pytest.approx(energy_between(marks[0], marks[-1])[0])
    outside_s = np.array([-1.0, 5.0])
    assert timeline.marks(outside_s, outside_s) == [None, None]


def place(jitter_s, late_s):
    """Every other tick is seen only `late_s` after it. The true times, and the ticks."""
    rng, rhythm, ticks = np.random.default_rng(0), Rhythm(0.104), []
    true_s = np.arange(100) * 0.1 + rng.uniform(-jitter_s, jitter_s, 100)
    for number, time_s in enumerate(true_s):
        before_s = time_s + rng.uniform(0, 0.001) + (late_s if number % 2 else 0)
        ticks += rhythm.place([Change(time_s - rng.uniform(0, 0.002), before_s, before_s, 1.0)])
    return true_s[20:], np.array(ticks)[20:]


def test_a_tick_that_is_seen_late_is_placed_by_the_rhythm():
    true_s, ticks = place(jitter_s=0.002, late_s=0.07)
    assert abs(ticks[:, 0] - true_s).max() < 0.004
    assert ticks[:, 2].max() < 0.005


@pytest.mark.parametrize("jitter_s", [0.002, 0.01, 0.04])
def test_a_rhythm_is_trusted_only_as_far_as_it_holds(jitter_s):
    true_s, ticks = place(jitter_s, late_s=0.05)
    assert (abs(ticks[:, 0] - true_s) <= ticks[:, 2] + 1e-9).mean() >= 0.95
