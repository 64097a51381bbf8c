"""From measured points to the setting that each workload should run at."""

from wattsweep_analysis.recommendation.result import (
    Assumptions,
    Caution,
    Recommendation,
    Recommendations,
    Verdict,
    YearlySaving,
)
from wattsweep_analysis.recommendation.summary import recommend, summarise

__all__ = [
    "Assumptions",
    "Caution",
    "Recommendation",
    "Recommendations",
    "Verdict",
    "YearlySaving",
    "recommend",
    "summarise",
]
