"""Points in, one curve out for each workload and GPU model, relative to its default."""

from wattsweep_analysis.curves.curve import (
    Curve,
    build_curves,
    curve_of,
    parse_baseline,
    split_by_curve,
)
from wattsweep_analysis.curves.estimate import Estimate
from wattsweep_analysis.curves.points import CurvePoint
from wattsweep_analysis.curves.trials import Trial, trials_of, work_of

__all__ = [
    "Curve",
    "CurvePoint",
    "Estimate",
    "Trial",
    "build_curves",
    "curve_of",
    "parse_baseline",
    "split_by_curve",
    "trials_of",
    "work_of",
]
