"""95% intervals for ratios of sums whose terms may be correlated."""

import math
from typing import NamedTuple

import numpy as np

from wattsweep_agents.sampling.trace import Floats

MOST_BATCHES = 10

# Student's t by degrees of freedom, from 1. Importing SciPy would double an agent's start-up.
T_975 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262)
T_995 = (63.657, 9.925, 5.841, 4.604, 4.032, 3.707, 3.499, 3.355)
Z_95 = 1.96
_MOST_CORRELATION = 0.8
_FEWEST_FOR_CORRELATION = 5


class Estimate(NamedTuple):
    value: float
    half_width: float | None  # None for one batch with exact edges

    @property
    def relative_half_width(self) -> float:
        return math.inf if self.half_width is None else self.half_width / self.value

    @property
    def low(self) -> float | None:
        return None if self.half_width is None else max(self.value - self.half_width, 0.0)

    @property
    def high(self) -> float | None:
        return None if self.half_width is None else self.value + self.half_width


class EdgeNoise(NamedTuple):
    """Variance that comes from not knowing exactly where batches meet, in numerator units.

    What one batch gains at a shared edge the next loses, so only the outer edges reach the total.
    """

    in_batches: float = 0.0
    in_total: float = 0.0


_EXACT_EDGES = EdgeNoise()


def estimate_ratio(
    numerators: Floats, denominators: Floats, edges: EdgeNoise = _EXACT_EDGES
) -> Estimate | None:
    """sum(numerators) / sum(denominators), from consecutive batches.

    Batching absorbs quick correlation. What is left between neighbouring batches widens the
    interval as it would for a first-order autoregressive series.
    """
    total, denominator = float(numerators.sum()), float(denominators.sum())
    if not (total > 0 and denominator > 0):
        return None
    ratio, count = total / denominator, len(numerators)
    if count < 2:
        return Estimate(ratio, Z_95 * math.sqrt(edges.in_total) / denominator or None)
    residuals = numerators - ratio * denominators
    squares = float(residuals @ residuals)
    correlation = 0.0
    if count >= _FEWEST_FOR_CORRELATION and squares > 0:
        raw = float(residuals[1:] @ residuals[:-1]) / squares
        # In a short series the plain estimate is too low by about this much.
        correlation = min(max(raw + (1 + 3 * raw) / count, 0.0), _MOST_CORRELATION)
    own_squares = max(squares - edges.in_batches + edges.in_total / count, 0.0)
    variance = own_squares * count / (count - 1) * (1 + correlation) / (1 - correlation)
    half_width = math.hypot(
        T_975[min(count, MOST_BATCHES) - 2] * math.sqrt(variance), Z_95 * math.sqrt(edges.in_total)
    )
    return Estimate(ratio, half_width / denominator)


def trend(numerators: Floats, denominators: Floats) -> float:
    """The relative change of the ratio from first batch to last, or 0 if it could be noise."""
    count = len(numerators)
    if count < 4 or not (numerators.sum() > 0 and denominators.min() > 0):
        return 0.0
    ratios = numerators / denominators
    ratios = ratios / ratios.mean() - 1
    positions = np.arange(count) / (count - 1) - 0.5
    spread = float(positions @ positions)
    slope = float(positions @ ratios) / spread
    residuals = ratios - slope * positions
    slope_error = math.sqrt(float(residuals @ residuals) / (count - 2) / spread)
    return slope if abs(slope) > T_995[min(count, MOST_BATCHES) - 3] * slope_error else 0.0
