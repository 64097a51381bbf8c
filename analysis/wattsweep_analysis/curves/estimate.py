"""A positive quantity with its 95% interval, and how such quantities combine."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean

Z_95 = 1.959964
# Student's t explodes with one or two degrees of freedom. Trials that bring intervals of their
# own are not known as poorly as that.
_LEAST_DEGREES_WITH_INTERVALS = 3


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    margin: float | None = None  # half the 95% interval of log(value); None if unknown

    @classmethod
    def between(cls, value: float, low: float | None, high: float | None) -> "Estimate":
        if low is None or high is None or not 0 <= high - low < math.inf:
            return cls(value)
        return cls(value, (high - low) / 2 / value)

    @property
    def log(self) -> float:
        return math.log(self.value)

    @property
    def low(self) -> float | None:
        return None if self.margin is None else self.value * math.exp(-self.margin)

    @property
    def high(self) -> float | None:
        return None if self.margin is None else self.value * math.exp(min(self.margin, 50.0))

    def over(self, other: "Estimate") -> "Estimate":
        """The ratio to an independent estimate."""
        return Estimate(self.value / other.value, in_quadrature(self.margin, other.margin))

    def widened(self, margin: float | None) -> "Estimate":
        return Estimate(self.value, in_quadrature(self.margin, margin))


def in_quadrature(*margins: float | None) -> float | None:
    known = [margin for margin in margins if margin is not None]
    return math.hypot(*known) if known else None


def total(parts: Sequence[Estimate]) -> Estimate:
    """The sum of parts that were measured together, so that their errors may well add up."""
    value = sum(part.value for part in parts)
    known = [part.value * part.margin for part in parts if part.margin is not None]
    return Estimate(value, sum(known) / value if known else None)


def pool(repeats: Sequence[Estimate]) -> Estimate:
    """The geometric mean of independent estimates."""
    if len(repeats) == 1:
        return repeats[0]
    margin = in_quadrature(*(repeat.margin for repeat in repeats))
    value = math.exp(fmean(repeat.log for repeat in repeats))
    return Estimate(value, None if margin is None else margin / len(repeats))


def unexplained_margin(repeat_sets: Iterable[Sequence[Estimate]]) -> float | None:
    """How far one repeat strays from another beyond what their own intervals explain.

    An interval from within one trial knows nothing of what changes between trials. Every set of
    repeats adds to one estimate of that. None if there are too few repeats to tell.
    """
    sets = [repeats for repeats in repeat_sets if len(repeats) > 1]
    degrees = sum(len(repeats) - 1 for repeats in sets)
    own = [r.margin for repeats in sets for r in repeats if r.margin is not None]
    squares = sum(_sum_of_squares(repeats) for repeats in sets)
    if not own:
        return scatter_margin(squares, degrees)
    variance = squares / degrees - fmean((margin / Z_95) ** 2 for margin in own)
    return _margin_of(variance, max(degrees, _LEAST_DEGREES_WITH_INTERVALS))


def scatter_margin(sum_of_squares: float, degrees: int) -> float | None:
    """That of one repeat, where none has an interval of its own."""
    return _margin_of(sum_of_squares / degrees, degrees) if degrees > 1 else None


def _margin_of(variance: float, degrees: int) -> float:
    return _t_95(degrees) * math.sqrt(variance) if variance > 1e-24 else 0.0


def _sum_of_squares(repeats: Sequence[Estimate]) -> float:
    mean = fmean(repeat.log for repeat in repeats)
    return sum((repeat.log - mean) ** 2 for repeat in repeats)


@cache
def _t_95(degrees: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees, 0.975))
