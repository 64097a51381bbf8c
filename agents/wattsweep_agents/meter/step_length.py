"""Which of the intervals between a job's steps are ordinary, and which hold a pause."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wattsweep_agents.sampling.trace import Floats

# Anything shorter is too short for the sensors, and counts as a part of its step unless it recurs.
SHORTEST_PAUSE_S = 0.3
_LEAST_PAUSE_IN_STEPS = 0.5
_LEAST_PAUSE_IN_DEVIATIONS = 12  # median absolute ones, so 8 standard deviations
_MOST_STRETCH = 3.0  # of a long step's excess, by a low clock
_LEAST_LONG_IN_DEVIATIONS = 8
_LEAST_LONG_SHARE = 0.01  # of the time, by which long steps are longer
_BOUND_OF_LONG = 0.6  # of their usual excess
_UNEVEN_SHARE = 0.4  # if so many steps are long, a median may fall on either length
_FEWEST_TO_BE_UNEVEN = 8


class MarkedSpan(NamedTuple):
    name: str
    start_s: float
    end_s: float


class Interval(NamedTuple):
    """From the end of one step to the end of the next, with all that the job did between."""

    start_s: float
    end_s: float
    first_step: float
    work: float
    marked: tuple[MarkedSpan, ...] = ()

    @property
    def unmarked_s(self) -> float:
        return self.end_s - self.start_s - sum(span.end_s - span.start_s for span in self.marked)


class PauseBounds(NamedTuple):
    """By how many steps' length an interval must be longer to hold a pause, at least and at most.

    Long steps that count as steps at the default and as pauses under a lock would make the lock
    seem to speed the job up. So the bound is moved away from them, once they have been seen.
    """

    least: float = 0.0
    most: float = math.inf

    def after(self, intervals: Sequence[Interval]) -> "PauseBounds":
        """`intervals` ran at the default."""
        if self.least:
            return self
        lengths_s = np.array([interval.unmarked_s for interval in intervals])
        work = np.array([interval.work for interval in intervals])
        if _is_uneven(lengths_s) and _is_uneven(lengths_s / work):
            short_s, long_s = np.quantile(lengths_s, [0.25, 0.9])
            return PauseBounds(least=_MOST_STRETCH * float(long_s / short_s))
        length = StepLength.of(intervals, self)
        expected_s = np.array([length.expected_s(own) for own in work])
        bound_s = np.array([length.longest_s(own) for own in work]) - expected_s
        excess_s = lengths_s - expected_s
        noise_s = _LEAST_LONG_IN_DEVIATIONS * length.deviation_s
        is_long = (excess_s <= bound_s) & (excess_s > np.maximum(bound_s / _MOST_STRETCH, noise_s))
        recurs = np.count_nonzero(is_long[1:] & ~is_long[:-1]) > 1  # unlike those of a warm-up
        if recurs and excess_s[is_long].sum() > _LEAST_LONG_SHARE * expected_s.sum():
            return PauseBounds(most=_BOUND_OF_LONG * _low_median((excess_s / expected_s)[is_long]))
        return self


class StepLength(NamedTuple):
    """What an ordinary step takes. Medians, so that pauses do not move it."""

    usual_s: float
    s_per_work: float
    deviation_s: float
    bounds: PauseBounds

    @classmethod
    def of(cls, intervals: Sequence[Interval], bounds: PauseBounds) -> "StepLength":
        lengths_s = np.array([interval.unmarked_s for interval in intervals])
        work = np.array([interval.work for interval in intervals])
        usual_s, s_per_work = _low_median(lengths_s), _low_median(lengths_s / work)
        # Where the work varies, the time may follow it, or be padded to one length.
        deviation_s = min(_low_median(abs(lengths_s - own)) for own in (usual_s, s_per_work * work))
        return cls(usual_s, s_per_work, deviation_s, bounds)

    def expected_s(self, work: float) -> float:
        return max(self.usual_s, self.s_per_work * work)

    def longest_s(self, work: float = 0.0) -> float:
        """An interval that is longer than this holds a pause."""
        expected_s = self.expected_s(work)
        excess_s = max(
            SHORTEST_PAUSE_S,
            max(_LEAST_PAUSE_IN_STEPS, self.bounds.least) * expected_s,
            _LEAST_PAUSE_IN_DEVIATIONS * self.deviation_s,
        )
        return expected_s + min(excess_s, self.bounds.most * expected_s)

    def is_plain(self, interval: Interval) -> bool:
        return not interval.marked and interval.unmarked_s <= self.longest_s(interval.work)


def _is_uneven(lengths: Floats) -> bool:
    """Whether long and short steps are mixed, unlike those of a warm-up or around a change."""
    if len(lengths) < _FEWEST_TO_BE_UNEVEN:
        return False
    is_long = lengths > (1 + _LEAST_PAUSE_IN_STEPS) * np.quantile(lengths, 0.25)
    return bool(is_long.mean() >= _UNEVEN_SHARE and np.diff(is_long).mean() >= _UNEVEN_SHARE)


def _low_median(values: Floats) -> float:
    return float(np.sort(values)[(len(values) - 1) // 2])
