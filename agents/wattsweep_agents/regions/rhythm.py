"""Times the counter's ticks by their rhythm, since a thread of the user's process is often late."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from wattsweep_agents.sampling.ticks import Tick

_TICKS_FITTED, _FEWEST_FITTED = 48, 4
_SHARP_SHARE = 0.2  # of a period; a tick that is timed worse than this cannot be numbered
_LEAST_JITTER_S = 0.001
_OLDEST_PERIODS = 1.2  # how old the value that a read shows can be
_JITTERS = 2.5


class Change(NamedTuple):
    """A read that showed a new value of the counter."""

    unchanged_s: float  # when the last read that showed the old value began
    before_s: float
    after_s: float
    energy_j: float


class _Fit(NamedTuple):
    origin_s: float
    period_s: float
    margin_s: float


class Rhythm:
    def __init__(self, period_s: float) -> None:
        self._period_s = period_s
        self._sharp: deque[tuple[float, float]] = deque(maxlen=_TICKS_FITTED)

    def place(self, changes: list[Change]) -> list[Tick]:
        """Each tick lies between its two reads, and also near the beat if one is found there."""
        for change in changes:
            time_s, _, error_s = _between(change.unchanged_s, change.after_s, change)
            if error_s < _SHARP_SHARE * self._period_s:
                self._sharp.append((time_s, error_s))
        fit = self._fit() if changes else None
        return [self._placed(change, fit) for change in changes]

    def _placed(self, change: Change, fit: _Fit | None) -> Tick:
        low_s = max(change.unchanged_s, change.before_s - _OLDEST_PERIODS * self._period_s)
        high_s = change.after_s
        if fit is not None:
            origin_s, period_s, margin_s = fit
            last_s = origin_s + period_s * math.floor((high_s + margin_s - origin_s) / period_s)
            # A beat that fell during the read may not have been shown yet.
            may_be_earlier = last_s + margin_s > change.before_s
            first_s = last_s
            if may_be_earlier and last_s - period_s + margin_s > low_s:
                first_s -= period_s
            if last_s + margin_s > low_s:
                low_s, high_s = max(low_s, first_s - margin_s), min(high_s, last_s + margin_s)
        return _between(low_s, high_s, change)

    def _fit(self) -> _Fit | None:
        """Weighted least squares of the ticks' times on their numbers."""
        if len(self._sharp) < _FEWEST_FITTED:
            return None
        times_s, errors_s = np.array(self._sharp).T
        periods = np.maximum(np.round(np.diff(times_s) / self._period_s), 1)
        numbers = np.concatenate(([0], np.cumsum(periods)))
        weights = 1 / (errors_s**2 / 3 + _LEAST_JITTER_S**2)
        period_s, start_s = np.polyfit(numbers, times_s - times_s[0], 1, w=np.sqrt(weights))
        residuals_s = times_s - times_s[0] - start_s - period_s * numbers
        variance = np.average(residuals_s**2, weights=weights) * len(numbers) / (len(numbers) - 2)
        # What the reads' own spread does not explain is the sensor's jitter.
        jitter = max(variance - np.average(errors_s**2 / 3, weights=weights), 0.0)
        beyond = (numbers[-1] - np.average(numbers, weights=weights) + 2) ** 2 / np.var(numbers)
        margin_s = _JITTERS * math.sqrt(
            jitter + _LEAST_JITTER_S**2 + variance * (1 + beyond) / len(numbers)
        )
        if margin_s > period_s / 3:
            return None
        self._period_s = float(period_s)
        return _Fit(float(times_s[0] + start_s), self._period_s, margin_s)


def _between(low_s: float, high_s: float, change: Change) -> Tick:
    if math.isinf(low_s):
        return Tick(high_s, change.energy_j, math.inf)
    return Tick((low_s + high_s) / 2, change.energy_j, (high_s - low_s) / 2)
