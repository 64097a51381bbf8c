"""What `budget` returns."""

from dataclasses import dataclass
from enum import StrEnum

from wattsweep_analysis.goal import Objective
from wattsweep_analysis.recommendation.result import provenance_of
from wattsweep_core.gpu import Source
from wattsweep_core.setting import Setting


class Basis(StrEnum):
    """What is added up and held under the total."""

    LIMIT = "limit"  # the power limits, which the GPUs enforce
    MEAN = "mean"  # the mean power that was measured, which nothing enforces


@dataclass(frozen=True, kw_only=True)
class WorkloadBudget:
    """The setting for all the GPUs of one model that run one workload."""

    workload: str
    gpu_model: str | None
    gpu_count: int
    core_mhz: int | None  # a null knob is left as it is
    mem_mhz: int | None
    power_limit_w: float | None
    budgeted_w: float  # this and the next are for each GPU
    power_w: float
    throughput_lost: float  # a fraction of the default's
    throughput_lost_low: float | None  # at 95%, where the data has intervals
    throughput_lost_high: float | None

    @property
    def setting(self) -> Setting:
        return Setting(self.core_mhz, self.mem_mhz, self.power_limit_w)


@dataclass(frozen=True, kw_only=True)
class PowerBudget:
    """Throughput is a mean over the GPUs, each of which counts as 1 at its default."""

    total_w: float  # what was asked for
    basis: Basis
    objective: Objective
    gpu_count: int
    budgeted_w: float  # this and the next two are sums over all GPUs
    power_w: float
    default_budgeted_w: float
    throughput_lost: float
    equal_cap_w: float  # for each GPU
    equal_cap_throughput_lost: float
    gain_over_equal_cap: float  # a fraction of that cap's throughput
    optimality_gap: float  # no other choice of the measured settings is better by a larger fraction
    workloads: tuple[WorkloadBudget, ...]
    sources: tuple[Source, ...]
    notes: tuple[str, ...] = ()

    @property
    def provenance(self) -> str:
        return provenance_of(self.sources)
