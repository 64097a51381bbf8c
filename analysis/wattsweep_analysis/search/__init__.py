"""Finds the best setting by Bayesian optimisation over a mixture of Gaussian processes.

`prior` samples curves, `posterior` weighs them, `proposer` picks the next setting, and `tuning`
decides when to stop and confirms the winner. docs/tuning.md explains it.
"""

from wattsweep_analysis.search.proposer import Prior
from wattsweep_analysis.search.tuning import Request, SearchEnd, Tuning

__all__ = ["Prior", "Request", "SearchEnd", "Tuning"]
