"""Run B over run A at each setting that both measured, and which ratios are more than noise."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from wattsweep_analysis.comparison.matching import Pair
from wattsweep_analysis.comparison.result import Direction, RelativeChange
from wattsweep_analysis.curves import Estimate, Trial
from wattsweep_analysis.curves.estimate import Z_95, pool, unexplained_margin
from wattsweep_core.setting import Setting

# How far two healthy boards lie apart: each one's power sensor is good to about 5%.
BETWEEN_BOARDS = {"energy": 0.05 * math.sqrt(2), "time": 0.02}
_FEWEST_FOR_ROUGHNESS = 6
_MEDIAN_STEP_IN_SIGMAS = 0.954  # between two draws of a normal variable

Repeats = dict[Setting, dict[Hashable, list[Estimate]]]  # by setting, then by group of GPUs
Levels = dict[Setting, dict[Hashable, Estimate]]


class Ratio(NamedTuple):
    measured: Estimate
    # An error that other settings have too, and that no mean over them can shrink.
    shared_margin: float = 0.0
    crosses_boards: bool = False

    @property
    def estimate(self) -> Estimate:
        known = self.measured.margin is not None
        return self.measured.widened(self.shared_margin) if known else self.measured


class Compared(NamedTuple):
    ratio: Ratio
    a: float
    b: float


def compare_settings(pair: Pair, figure: str, noise: float | None) -> dict[Setting, Compared]:
    repeats = [_repeats(trials, figure, noise) for trials in (pair.a, pair.b)]
    sets = [[own for by_group in run.values() for own in by_group.values()] for run in repeats]
    # A run too small to show its own scatter is taken to scatter as the other does.
    either = unexplained_margin([*sets[0], *sets[1]])
    a, b = (
        _levels(run, either if (own := unexplained_margin(its)) is None else max(own, either or 0))
        for run, its in zip(repeats, sets, strict=True)
    )
    settings = sorted(a.keys() & b.keys(), key=lambda setting: setting.height)
    ratios = [_ratio(setting, a, b, figure) for setting in settings]
    roughness = _roughness([ratio.measured for ratio in ratios])
    return {
        setting: Compared(
            ratio._replace(measured=ratio.measured.widened(roughness)),
            pool(list(a[setting].values())).value,
            pool(list(b[setting].values())).value,
        )
        for setting, ratio in zip(settings, ratios, strict=True)
    }


def _roughness(ratios: Sequence[Estimate]) -> float | None:
    """How far the change jumps from one setting to the next, beyond what the intervals explain.

    A setting measured on a cold GPU in one run and a warm one in the other differs by more than
    either trial can know. A real change is smooth, or a few steps, which the median passes over.
    """
    margins = [ratio.margin for ratio in ratios if ratio.margin is not None]
    if len(ratios) < _FEWEST_FOR_ROUGHNESS or len(margins) < len(ratios):
        return None
    step = median(abs(later.log - earlier.log) for earlier, later in pairwise(ratios))
    margin = Z_95 * step / _MEDIAN_STEP_IN_SIGMAS
    return math.sqrt(max(margin**2 - median(margins) ** 2, 0.0))


def _repeats(trials: Iterable[Trial], figure: str, noise: float | None) -> Repeats:
    repeats: Repeats = defaultdict(lambda: defaultdict(list))
    for trial in trials:
        if estimate := trial.energy_j if figure == "energy" else trial.time_s:
            known = estimate if estimate.margin is not None else Estimate(estimate.value, noise)
            repeats[trial.setting][trial.group].append(known)
    return repeats


def _levels(repeats: Repeats, scatter: float | None) -> Levels:
    return {
        setting: {group: pool([e.widened(scatter) for e in own]) for group, own in groups.items()}
        for setting, groups in repeats.items()
    }


def _over(b: Estimate, a: Estimate) -> Estimate:
    """One run's noise is not the noise of a change."""
    return Estimate(b.value / a.value) if a.margin is None or b.margin is None else b.over(a)


def _ratio(setting: Setting, a: Levels, b: Levels, figure: str) -> Ratio:
    """Boards differ by more than most changes do, so each is compared with itself if it can be."""
    in_a, in_b = a[setting], b[setting]
    if common := [group for group in in_a if group in in_b]:
        ratios = [_over(in_b[group], in_a[group]) for group in common]
        between = unexplained_margin([ratios])
        return Ratio(pool([ratio.widened(between) for ratio in ratios]))
    group_a, group_b = next(iter(in_a)), next(iter(in_b))
    # A sweep deals its settings out anew, but its defaults show how two of its boards differ.
    for groups in (*b.values(), *a.values()):
        if group_a in groups and group_b in groups:
            boards = _over(groups[group_b], groups[group_a])
            measured = _over(in_b[group_b], in_a[group_a])
            return Ratio(
                Estimate(measured.value / boards.value, measured.margin), boards.margin or 0
            )
    measured = _over(pool(list(in_b.values())), pool(list(in_a.values())))
    if frozenset([None]) in (group_a, group_b):  # a table that names no boards
        return Ratio(measured)
    return Ratio(measured, BETWEEN_BOARDS[figure], crosses_boards=True)


def overall(ratios: Sequence[Ratio]) -> Estimate:
    """The geometric mean. It shows a small shift of all settings that none shows alone."""
    measured = [ratio.measured for ratio in ratios]
    if any(estimate.margin is None for estimate in measured):
        return Estimate(pool(measured).value)
    between = unexplained_margin([measured])
    mean = pool([estimate.widened(between) for estimate in measured])
    return mean.widened(fmean(ratio.shared_margin for ratio in ratios))


FALSE_ALARMS = 0.05  # how often two runs that differ by noise alone may show any change at all
# Intervals rest on a few batches or repeats, so far out their errors are not normal.
_DEGREES = 8
_LEAST_MARGIN = 1e-9


def judge(
    ratios: Sequence[Estimate], excuses: Sequence[float], threshold: float
) -> list[RelativeChange]:
    """All the ratios of a comparison at once, by Holm's method.

    Each may have moved by up to its excuse, a signed logarithm, for reasons that are no change.
    """
    known = [position for position, ratio in enumerate(ratios) if ratio.margin is not None]
    margins_off = np.array(
        [_unexcused(ratios[i].log, excuses[i]) / (ratios[i].margin or _LEAST_MARGIN) for i in known]
    )
    chances = 2 * stdtr(_DEGREES, -margins_off * stdtrit(_DEGREES, 0.975))
    real = set()
    for rank, position in enumerate(np.argsort(chances)):
        if chances[position] > FALSE_ALARMS / (len(known) - rank):
            break
        real.add(known[position])
    return [_change(ratio, position in real, threshold) for position, ratio in enumerate(ratios)]


def _unexcused(log: float, excuse: float) -> float:
    return max(abs(log) - abs(excuse), 0.0) if log * excuse > 0 else abs(log)


def _change(ratio: Estimate, is_real: bool, threshold: float) -> RelativeChange:
    change, outcome = ratio.value - 1, Direction.SAME
    if abs(change) > threshold + _LEAST_MARGIN:
        if ratio.margin is None:
            outcome = Direction.UNKNOWN
        elif is_real:
            outcome = Direction.WORSE if change > 0 else Direction.BETTER
    return RelativeChange(
        change, ratio.low and ratio.low - 1, ratio.high and ratio.high - 1, outcome
    )
