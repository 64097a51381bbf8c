"""How one workload's time and energy change with the setting, on one GPU model."""

from dataclasses import dataclass, field, replace
from statistics import fmean

from wattsweep_analysis.curves.estimate import Estimate
from wattsweep_analysis.curves.trials import Trial
from wattsweep_analysis.pareto import pareto_front
from wattsweep_core.flags import Flag
from wattsweep_core.gpu import Source
from wattsweep_core.setting import AS_FOUND, Knob, Setting


@dataclass(frozen=True, slots=True, kw_only=True)
class CurvePoint:
    """All the usable trials of one setting. Energy and power are the sum over the job's GPUs."""

    setting: Setting
    is_default: bool
    time_ratio: Estimate  # to the default's
    energy_ratio: Estimate | None  # None without a power reading
    time_s: float
    energy_j: float | None
    power_w: float | None
    gpu_power_w: float | None  # of the job's hungriest GPU
    achieved_core_mhz: float | None
    achieved_mem_mhz: float | None
    enforced_power_limit_w: float | None
    flags: tuple[Flag, ...]
    trials: int
    repeats: tuple[Trial, ...] = field(default=(), repr=False, compare=False)

    def value(self, quantity: str) -> float | None:
        """What a limit is held against. Time and power are corrected for drift and for boards."""
        corrected = {"time_s": self.time_s, "power_w": self.gpu_power_w}
        if quantity in corrected:
            return corrected[quantity]
        known = [value for trial in self.repeats if (value := trial.value(quantity)) is not None]
        return fmean(known) if known else None


@dataclass(frozen=True, kw_only=True)
class Curve:
    workload: str
    gpu_model: str | None
    source: Source
    gpus_per_job: int
    gpu_uuids: tuple[str, ...]
    nodes: tuple[str, ...]
    per: str | None  # what time and energy are for
    points: tuple[CurvePoint, ...] = ()  # by rising setting; empty if there is a problem
    problem: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def default(self) -> CurvePoint | None:
        return next((point for point in self.points if point.is_default), None)

    @property
    def varied_knobs(self) -> tuple[Knob, ...]:
        """The knobs that were swept. The GPU as found is no value of any."""
        settings = [point.setting for point in self.points if point.setting.knobs]
        varied = tuple(knob for knob in Knob if len({s.get(knob) for s in settings}) > 1)
        return varied or (settings[0].knobs if settings and len(self.points) > 1 else ())

    def to_apply(self, setting: Setting) -> Setting:
        """A table names even the knobs that it never moved, and many GPUs refuse to set those."""
        default = self.default.setting if self.default else AS_FOUND
        unmoved = (
            k for k in Knob if k not in self.varied_knobs and setting.get(k) == default.get(k)
        )
        return replace(setting, **dict.fromkeys(knob.value for knob in unmoved))

    @property
    def front(self) -> list[CurvePoint]:
        """The Pareto front, from the fastest point to the most frugal."""
        with_energy = [point for point in self.points if point.energy_j]
        return pareto_front(with_energy, lambda point: (point.time_s, point.energy_j or 0.0))
