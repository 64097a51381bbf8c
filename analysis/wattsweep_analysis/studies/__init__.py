"""The study of Tang et al.: what a setting saves, by network, batch size and algorithm."""

from wattsweep_analysis.studies.study import Figures, Study, StudyRow, StudySummary, build_study

__all__ = ["Figures", "Study", "StudyRow", "StudySummary", "build_study"]
