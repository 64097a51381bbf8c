"""Figures and names as a reader sees them."""

import math
from collections.abc import Iterable, Sequence

from wattsweep_analysis.curves import Curve
from wattsweep_analysis.recommendation.result import PROVENANCE
from wattsweep_core.gpu import Source
from wattsweep_core.quantities import fitting_unit

_MOST_NAMED = 3


def number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def quantity(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    size, name = fitting_unit(value, unit)
    return f"{number(value / size)} {name}"


def percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{round(fraction, 3) + 0.0:.1%}"


def percent_range(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return ""
    if low < high and percent(low) == percent(high):  # no measurement is exact
        low, high = math.floor(low * 1000) / 1000, math.ceil(high * 1000) / 1000
    return f"{percent(low)[:-1]} to {percent(high)}"


def some_of(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def mark_of(sources: Iterable[Source]) -> str:
    """What a figure must say about data that wattsweep did not measure."""
    return "; ".join(PROVENANCE[s] for s in dict.fromkeys(sources) if not s.is_measured)


def hardware_of(curve: Curve) -> str:
    count = f"{curve.gpus_per_job} x " if curve.gpus_per_job > 1 else ""
    return count + (curve.gpu_model or "GPU") if count or curve.gpu_model else ""


def name_of(curve: Curve) -> str:
    return " on ".join(filter(None, [curve.workload, hardware_of(curve)]))
