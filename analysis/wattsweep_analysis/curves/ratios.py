"""One quantity at each setting, as a ratio to the default of the GPUs that measured it."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise
from statistics import linear_regression
from typing import NamedTuple

from wattsweep_analysis.curves.estimate import Estimate, in_quadrature, pool, unexplained_margin
from wattsweep_analysis.grouping import grouped
from wattsweep_core.setting import Setting


class TrialValue(NamedTuple):
    setting: Setting
    group: Hashable  # the GPUs of the job
    started_s: float | None
    estimate: Estimate


def ratios_to_default(values: Sequence[TrialValue], default: Setting) -> dict[Setting, Estimate]:
    """Boards differ by more than neighbouring clocks do, so each is compared with itself."""
    repeats = grouped(values, lambda value: (value.setting, value.group))
    defaults = {group: own for (setting, group), own in repeats.items() if setting == default}
    if not defaults:
        return {}
    scatter = unexplained_margin(
        _without_trend(own) if setting == default else _estimates(own)
        for (setting, _), own in repeats.items()
    )
    by_group: dict[Setting, list[Estimate]] = defaultdict(list)
    borrowed: dict[Setting, list[Estimate]] = defaultdict(list)
    for (setting, group), own in repeats.items():
        if setting == default:
            continue
        measured = pool([value.estimate.widened(scatter) for value in own])
        if group in defaults:
            by_group[setting].append(measured.over(_default_then(defaults[group], own, scatter)))
        else:
            borrowed[setting].append(measured.over(_any_board(list(defaults.values()), scatter)))
    # Another board's default is the last resort.
    ratios = {**borrowed, **by_group}
    between_groups = unexplained_margin(ratios.values())
    pooled = {s: pool([r.widened(between_groups) for r in own]) for s, own in ratios.items()}
    return {**pooled, default: Estimate(1.0)}


def _estimates(values: Sequence[TrialValue]) -> list[Estimate]:
    return [value.estimate for value in values]


def _timeline(values: Sequence[TrialValue]) -> list[tuple[float, Estimate]]:
    """The values in order of time; empty unless each has a time of its own."""
    by_time = {s.started_s: s.estimate for s in values if s.started_s is not None}
    return sorted(by_time.items()) if len(by_time) == len(values) else []


def _without_trend(defaults: Sequence[TrialValue]) -> list[Estimate]:
    """Steady drift is followed by interpolation, so it is not noise."""
    timeline = _timeline(defaults)
    if len(timeline) < 3 or not _drifts(timeline):
        return _estimates(defaults)
    elapsed_s = [time_s - timeline[0][0] for time_s, _ in timeline]
    slope, _ = linear_regression(elapsed_s, [estimate.log for _, estimate in timeline])
    return [
        Estimate(estimate.value * math.exp(-slope * time_s), estimate.margin)
        for time_s, (_, estimate) in zip(elapsed_s, timeline, strict=True)
    ]


def _drifts(timeline: Sequence[tuple[float, Estimate]]) -> bool:
    """Whether the default moved one way, by more than its intervals allow.

    Three noisy values fall in order one time in three, so they must lie near a line as well.
    """
    if len(timeline) < 2:
        return False
    (first_s, first), (last_s, last) = timeline[0], timeline[-1]
    change = last.log - first.log
    if abs(change) <= (in_quadrature(first.margin, last.margin) or 0.0):
        return False
    steps = [later.log - earlier.log for (_, earlier), (_, later) in pairwise(timeline)]
    if len(timeline) == 3:
        on_line = change * (timeline[1][0] - first_s) / (last_s - first_s)
        return abs(steps[0] - on_line) < 0.05 * abs(change)
    return sum(map(abs, steps)) < 1.2 * abs(change)


def _default_then(
    defaults: Sequence[TrialValue], measured: Sequence[TrialValue], scatter: float | None
) -> Estimate:
    """The default as it stood when the values were measured."""
    timeline = _timeline(defaults)
    times_s = [value.started_s for value in measured if value.started_s is not None]
    if not times_s or not _drifts(timeline):
        return pool([value.estimate.widened(scatter) for value in defaults])
    weights = [0.0] * len(timeline)
    for time_s in times_s:
        after = min(max(sum(at_s <= time_s for at_s, _ in timeline), 1), len(timeline) - 1)
        start_s, end_s = timeline[after - 1][0], timeline[after][0]
        share = min(max((time_s - start_s) / (end_s - start_s), 0.0), 1.0)
        weights[after - 1] += (1 - share) / len(times_s)
        weights[after] += share / len(times_s)
    weighted = [(w, e.widened(scatter)) for w, (_, e) in zip(weights, timeline, strict=True)]
    return Estimate(
        math.exp(sum(weight * estimate.log for weight, estimate in weighted)),
        in_quadrature(*(w * e.margin for w, e in weighted if e.margin is not None)),
    )


def _any_board(defaults: Sequence[Sequence[TrialValue]], scatter: float | None) -> Estimate:
    """The default of a board that never measured its own: as uncertain as boards differ."""
    boards = [pool([value.estimate.widened(scatter) for value in own]) for own in defaults]
    return pool(boards).widened(unexplained_margin([boards]))
