"""One GPU's result for one workload at one setting."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from wattsweep_core.flags import DISQUALIFYING, Flag
from wattsweep_core.gpu import Source
from wattsweep_core.setting import Setting


class Status(StrEnum):
    OK = "ok"
    FAILED = "failed"
    SKIPPED = "skipped"


class Phase(StrEnum):
    """Why the point was measured."""

    GRID = "grid"
    SEARCH = "search"
    CONFIRM = "confirm"  # the winner and the default, measured again in turns
    BALANCE = "balance"  # after the search, the job's GPUs are tried at settings of their own
    HOLD = "hold"  # the answer is in force, and the job or server is only watched


# Their rows are no points of a curve, and take no part in choosing the common setting.
OUTSIDE_SEARCH = frozenset({Phase.BALANCE, Phase.HOLD})


@dataclass(frozen=True, slots=True, kw_only=True)
class Point:
    """A row of a run. docs/data-format.md describes each field. Unknown is None, never 0."""

    trial_id: str  # shared by the GPUs of one job
    workload: str
    gpu_uuid: str | None = None
    gpu_model: str | None = None
    node: str | None = None
    source: Source
    core_mhz: int | None = None
    mem_mhz: int | None = None
    power_limit_w: float | None = None
    achieved_core_mhz: float | None = None
    achieved_mem_mhz: float | None = None
    time_s: float | None = None
    time_s_low: float | None = None
    time_s_high: float | None = None
    power_w: float | None = None
    power_w_low: float | None = None
    power_w_high: float | None = None
    energy_j: float | None = None
    energy_j_low: float | None = None
    energy_j_high: float | None = None
    iterations: float | None = None
    temperature_c: float | None = None
    status: Status = Status.OK
    flags: tuple[Flag, ...] = ()
    reason: str | None = None  # why it failed or was skipped
    is_default: bool = False  # savings are against these rows
    phase: Phase | None = None
    per: str | None = None  # what time and energy are for: iteration, execution, step...
    stop_reason: str | None = None
    counter_power_w: float | None = None
    integrated_power_w: float | None = None
    power_scope: str | None = None
    enforced_power_limit_w: float | None = None
    utilization: float | None = None
    mem_utilization: float | None = None
    throttle_reasons: int | None = None
    missed_reads: int | None = None
    started_at: datetime | None = None
    window_s: float | None = None  # the time that the figures rest on
    gpu_time_s: float | None = None  # all that the point took, settling included
    work_operations: float | None = None
    work_bytes: float | None = None
    work_items: float | None = None
    work_item: str | None = None
    host_energy_j: float | None = None  # this row's share of its node's, for one `per`
    host_power_w: float | None = None
    host_scope: str | None = None
    job_phase: str | None = None  # null for a job's steps, and for any other workload
    first_step: float | None = None  # how many steps the job had made when the row began
    search_round: int | None = None  # counts from 0, and rises when a job is tuned again
    requests_per_s: float | None = None  # a server's load
    # Each entry is a column of its own, such as ttft_p99_s.
    latencies_s: Mapping[str, float] = field(
        default_factory=dict, hash=False, metadata={"inline": True}
    )

    def value(self, column: str) -> float | None:
        """The figure in any numeric column, a latency's too."""
        return getattr(self, column, self.latencies_s.get(column))

    @property
    def setting(self) -> Setting:
        return Setting(self.core_mhz, self.mem_mhz, self.power_limit_w)

    @property
    def usable(self) -> bool:
        """Whether fits and recommendations may rest on this point."""
        return self.status is Status.OK and DISQUALIFYING.isdisjoint(self.flags)
