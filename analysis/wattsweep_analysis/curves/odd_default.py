"""Judges the default's row, at the end of a line, by the rows before it.

Every ratio rests on this one row. A fit follows a fault there, since it looks like a true step.
"""

import math
from statistics import median
from typing import NamedTuple

from wattsweep_analysis.curves.points import Floats
from wattsweep_analysis.curves.smoothing import Smoothed, smooth

_LEAST_GAP = 0.015
_SUSPECT, _ODD = 1.5, 2.5  # standard errors
# How much a knee in the last step may change the slope of the logs.
_TIME_KNEE, _POWER_KNEE = 0.5, 1.5
_KEPT_GAP = 0.6  # so that the 95% interval reaches across it


class OddDefault(NamedTuple):
    """How far the logs of its row are above where the other rows put them."""

    time_gap: float
    power_gap: float
    step: float  # from the row before it, in the log of the knob

    @property
    def flattery(self) -> tuple[float, float]:
        """The part of each gap that makes the other settings look faster or more frugal."""
        slower = max(self.time_gap, 0.0)
        return slower, max(self.time_gap + self.power_gap, 0.0) - slower

    @property
    def errors(self) -> tuple[float, float]:
        """What joins the standard errors: the gap that is kept, and a knee that may be unseen."""
        time, power = self.flattery
        return (
            math.hypot(_KEPT_GAP * (self.time_gap - time), _TIME_KNEE * self.step / 3),
            math.hypot(_KEPT_GAP * (self.power_gap - power), _POWER_KNEE * self.step / 2),
        )

    @property
    def note(self) -> str:
        return (
            f"The default's row is {math.expm1(self.time_gap):+.0%} in time and "
            f"{math.expm1(self.power_gap):+.0%} in power off the line of its neighbours. The "
            "figures go by whichever promises less. Measure it again."
        )


def odd_default(
    x: tuple[float, ...], log_times: Floats, log_powers: Floats, fits: tuple[Smoothed, Smoothed]
) -> OddDefault | None:
    """The default is the last row. `fits` are of the whole line, and spare most lines the work."""
    step = x[-1] - x[-2]
    series = ((log_times, _TIME_KNEE, 0.0), (log_powers, _POWER_KNEE, math.inf))

    def gap(logs: Floats, before: Floats, steepest: float) -> float:
        # The median, since a cliff may lie among the last steps.
        slope = median((before[-n] - before[-n - 1]) / (x[-n - 1] - x[-n - 2]) for n in (1, 2, 3))
        return float(logs[-1] - before[-1] - step * min(slope, steepest))

    if all(
        abs(gap(logs, fit.values[:-1], steepest))
        < (_LEAST_GAP + knee * step) / 2 + _SUSPECT * fit.noise
        for (logs, knee, steepest), fit in zip(series, fits, strict=True)
    ):
        return None
    gaps, is_odd = [], False
    for logs, knee, steepest in series:
        rest = smooth(x[:-1], logs[:-1])
        gaps.append(gap(logs, rest.values, steepest))
        error = math.sqrt(rest.noise**2 + rest.variances[-1])
        is_odd |= abs(gaps[-1]) > _LEAST_GAP + knee * step + _ODD * error
    return OddDefault(gaps[0], gaps[1], step) if is_odd else None
