"""What changed between two runs, and whether by more than the noise."""

from wattsweep_analysis.comparison.build import compare_runs
from wattsweep_analysis.comparison.matching import Side
from wattsweep_analysis.comparison.result import Comparison, Conclusion, Criteria, Direction

__all__ = ["Comparison", "Conclusion", "Criteria", "Direction", "Side", "compare_runs"]
