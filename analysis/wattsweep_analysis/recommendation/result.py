"""What `recommend` returns, with its saving as kWh, money and CO2 a year."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from numbers import Real
from typing import Any

from wattsweep_analysis.curves import Curve
from wattsweep_analysis.goal import Goal
from wattsweep_core.errors import InputError
from wattsweep_core.flags import Flag
from wattsweep_core.gpu import Source
from wattsweep_core.plain import to_plain
from wattsweep_core.setting import Setting


@dataclass(frozen=True, kw_only=True)
class Assumptions:
    """What a year is taken to be. The defaults are round placeholders, not facts about a site."""

    gpu_count: int | None = None  # None: the GPUs of one job
    busy: float = 0.7  # the part of the year for which the work runs at the default
    price_per_kwh: float = 0.15  # in any currency
    co2_g_per_kwh: float = 400.0
    pue: float = 1.0  # the facility's energy over the equipment's

    def __post_init__(self) -> None:
        count = self.gpu_count
        if count is not None and not (_is_number(count) and 1 <= count <= 10**9):
            raise InputError(f"The GPU count cannot be {count!r}.", "Give 1 or more.")
        for value, low, high, what, fix in (
            (self.busy, 0, 1, "The busy share", "Give 0% to 100%."),
            (self.price_per_kwh, 0, math.inf, "The price of a kWh", "Give 0 or more."),
            (self.co2_g_per_kwh, 0, math.inf, "The CO2 of a kWh", "Give 0 or more grams."),
            (self.pue, 1, math.inf, "The PUE", "Give 1 or more."),
        ):
            if not _is_number(value):
                raise InputError(f"{what} cannot be {value!r}.", "Give a number.")
            if not (low <= value <= high and math.isfinite(value)):
                raise InputError(f"{what} cannot be {value:g}.", fix)

    def __str__(self) -> str:
        gpus = "1 GPU" if self.gpu_count == 1 else f"{self.gpu_count or 'all'} GPUs"
        return (
            f"{gpus} busy {self.busy:.0%} of the year, the same work, "
            f"{self.co2_g_per_kwh:g} g CO2/kWh, PUE {self.pue:g}"
        )


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


@dataclass(frozen=True, kw_only=True)
class YearlySaving:
    energy_kwh: float
    money: float
    co2_kg: float
    assumptions: Assumptions

    def __str__(self) -> str:
        return (
            f"Saved in a year: {self.energy_kwh:,.0f} kWh, {self.co2_kg:,.0f} kg CO2, "
            f"and {self.money:,.0f} at a price of {self.assumptions.price_per_kwh:g} a kWh"
        )


PROVENANCE = {
    Source.NVML: "measured on a GPU",
    Source.SIMULATED: "SIMULATED, not measured",
    Source.REPLAYED: "REPLAYED from a table, not measured here",
    Source.IMPORTED: "IMPORTED from a table, not measured here",
    Source.PREDICTED: "PREDICTED by a model, not measured",
}


class Verdict(StrEnum):
    CHANGE = "change"
    KEEP_DEFAULT = "keep_default"
    LIMITS_UNMET = "limits_unmet"  # not even the default keeps the limits
    NO_DATA = "no_data"
    INCONCLUSIVE = "inconclusive"  # the data cannot tell; `reason` says what would settle it


@dataclass(frozen=True)
class Caution:
    """A flag on the recommended setting or on the default."""

    flag: Flag
    meaning: str
    next_step: str

    def __str__(self) -> str:
        return f"{self.meaning} {self.next_step}"


@dataclass(frozen=True, kw_only=True)
class PhaseShare:
    """One part of a job's cycle, and what the recommended setting does to it."""

    name: str  # "steps", a name that the job marked, or "pause" or "idle" with a usual length
    time_share: float  # of a cycle at the default
    energy_share: float | None
    slowdown: float | None  # None: it was never seen under the setting
    energy_saving: float | None
    own_setting: Setting | None = None  # what `run --from` uses in this phase instead


@dataclass(frozen=True, kw_only=True)
class Recommendation:
    """One workload's answer. A null knob is left as it is; all null keeps the default.

    Savings and slowdowns are fractions of the default; `_low` and `_high` bound them at 95%.
    """

    workload: str
    core_mhz: int | None = None
    mem_mhz: int | None = None
    power_limit_w: float | None = None
    energy_saving: float | None = None  # with the host's energy, if the goal has host watts
    energy_saving_low: float | None = None
    energy_saving_high: float | None = None
    slowdown: float | None = None
    slowdown_low: float | None = None
    slowdown_high: float | None = None
    objective_saving: float | None = None
    verdict: Verdict
    reason: str
    confirmed: bool = False  # the figures come from fresh trials, made after the choice
    achieved_core_mhz: float | None = None
    achieved_mem_mhz: float | None = None
    time_s: float | None = None
    power_w: float | None = None  # this and energy_j are the sum over the job's GPUs
    energy_j: float | None = None
    per: str | None = None
    default: Setting | None = None
    default_time_s: float | None = None
    default_power_w: float | None = None
    default_energy_j: float | None = None
    gpu_model: str | None = None
    gpus_per_job: int = 1
    source: Source
    phases: tuple[PhaseShare, ...] = ()  # empty for a workload that does only one thing
    covers: str | None = None  # how much of a long job the answer rests on, in words
    needed_budget_s: float | None = None  # what would settle an inconclusive answer
    fitted: bool = False  # the figures are those of a curve fitted through noisy rows
    gpu_energy_saving: float | None = None  # of the GPUs alone, whatever the goal counts
    node_energy_saving: float | None = None  # of the GPUs and the host; null if that is unknown
    node_energy_saving_low: float | None = None
    node_energy_saving_high: float | None = None
    host_power_w: float | None = None  # as the node's saving counts it
    default_host_power_w: float | None = None
    host_scope: str | None = None  # what the host's sensors cover; null if it was not measured
    break_even_host_w: float | None = None  # a host that draws more undoes the GPUs' saving
    # By column, such as ttft_p99_s.
    latencies_s: Mapping[str, float] = field(default_factory=dict, hash=False)
    default_latencies_s: Mapping[str, float] = field(default_factory=dict, hash=False)
    requests_per_s: float | None = None  # the load at which a server's answer was found
    flags: tuple[Caution, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def setting(self) -> Setting:
        return Setting(self.core_mhz, self.mem_mhz, self.power_limit_w)

    @property
    def is_unconfirmed(self) -> bool:
        """Whether it advises a change on the strength of the very trials that chose it."""
        return self.verdict is Verdict.CHANGE and not self.confirmed


@dataclass(frozen=True, kw_only=True)
class Recommendations:
    recommendations: tuple[Recommendation, ...]
    mean_energy_saving: float | None  # an inconclusive workload counts as 0, one without data not
    mean_slowdown: float | None
    goal: Goal
    sources: tuple[Source, ...]
    yearly: YearlySaving | None = None
    notes: tuple[str, ...] = ()
    curves: tuple[Curve, ...] = field(default=(), repr=False)  # one for each recommendation
    mean_gpu_energy_saving: float | None = None  # this and the next: where the node's is known
    mean_node_energy_saving: float | None = None

    @property
    def provenance(self) -> str:
        """Where the data came from, in words."""
        return provenance_of(self.sources) or "no data"

    def to_document(self) -> dict[str, Any]:
        """Plain data for JSON, without the curves."""
        document: dict[str, Any] = to_plain(replace(self, curves=()))
        del document["curves"]
        return document


def default_name(default: Setting | None) -> str:
    return str(default) if default and default.knobs else "the default"


def provenance_of(sources: Iterable[Source]) -> str:
    return "; ".join(PROVENANCE[source] for source in dict.fromkeys(sources))
