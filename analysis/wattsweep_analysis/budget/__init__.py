"""Divides a total power among workloads, so that they do the most work."""

from wattsweep_analysis.budget.allocation import allocate
from wattsweep_analysis.budget.result import Basis, PowerBudget, WorkloadBudget

__all__ = ["Basis", "PowerBudget", "WorkloadBudget", "allocate"]
