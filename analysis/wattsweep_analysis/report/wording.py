"""Figures and names as a reader sees them."""

import math
from collections.abc import Iterable

from wattsweep_analysis.curves import Curve
from wattsweep_analysis.recommendation.result import provenance_of
from wattsweep_core.gpu import Source
from wattsweep_core.quantities import percent


def percent_range(low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return ""
    if low < high and percent(low) == percent(high):  # no measurement is exact
        low, high = math.floor(low * 1000) / 1000, math.ceil(high * 1000) / 1000
    return f"{percent(low)[:-1]} to {percent(high)}"


def mark_of(sources: Iterable[Source]) -> str:
    """What a figure must say about data that wattsweep did not measure."""
    return provenance_of(source for source in sources if not source.is_measured)


def hardware_of(curve: Curve) -> str:
    count = f"{curve.gpus_per_job} x " if curve.gpus_per_job > 1 else ""
    return count + (curve.gpu_model or "GPU") if count or curve.gpu_model else ""


def name_of(curve: Curve) -> str:
    return " on ".join(filter(None, [curve.workload, hardware_of(curve)]))
