"""The points of a curve: one at a time, and as arrays for work on all of them at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wattsweep_analysis.curves.estimate import Estimate
from wattsweep_analysis.curves.trials import Trial
from wattsweep_core.flags import Flag
from wattsweep_core.setting import DEFAULT, Knob, Setting

Floats = NDArray[np.float64]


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
    gpu_power_w: float | None  # of the job's hungriest GPU, without pauses
    achieved_core_mhz: float | None
    achieved_mem_mhz: float | None
    enforced_power_limit_w: float | None
    flags: tuple[Flag, ...]
    trials: int
    repeats: tuple[Trial, ...] = field(default=(), repr=False, compare=False)
    host_ratio: Estimate | None = None  # of the host's power; None where it was not measured
    host_power_w: float | None = None

    def value(self, quantity: str) -> float | None:
        """What a limit is held against. Time and power are corrected for drift and for boards."""
        corrected = {
            "time_s": self.time_s,
            "power_w": self.gpu_power_w,
            "host_power_w": self.host_power_w,
        }
        if quantity in corrected:
            return corrected[quantity]
        known = [value for trial in self.repeats if (value := trial.value(quantity)) is not None]
        return fmean(known) if known else None

    def position(self, knob: Knob) -> float | None:
        """What was asked of a knob, or where it stood if it was left alone."""
        found = {
            Knob.CORE: self.achieved_core_mhz,
            Knob.MEM: self.achieved_mem_mhz,
            Knob.POWER: self.enforced_power_limit_w,
        }
        return self.setting.get(knob) or found[knob]

    @property
    def latencies_s(self) -> dict[str, float]:
        columns = dict.fromkeys(c for trial in self.repeats for c in trial.rows[0].latencies_s)
        return {column: value for column in columns if (value := self.value(column)) is not None}


class Estimates(NamedTuple):
    """An `Estimate` for each point of a curve. Unknown is NaN."""

    values: Floats
    margins: Floats

    @classmethod
    def of(cls, estimates: Sequence[Estimate | None]) -> "Estimates":
        values, margins = (e and e.value for e in estimates), (e and e.margin for e in estimates)
        return cls(_floats(values), _floats(margins))

    def at(self, row: int) -> Estimate:
        return Estimate(float(self.values[row]), known(self.margins[row]))


def known(value: float) -> float | None:
    return None if value != value else float(value)


def _floats(values: Iterable[Any]) -> Floats:
    return np.array(list(values), dtype=np.float64)


@dataclass(frozen=True, eq=False, kw_only=True)
class PointArrays(Sequence[CurvePoint]):
    """A curve's points as arrays. A `CurvePoint` is made only for a row that is asked for."""

    knobs: Floats  # points x `Knob`; NaN for one that is left alone
    default_row: int
    time: Estimates
    energy: Estimates
    host: Estimates | None = None
    limited: dict[str, Floats]  # what limits on time_s and power_w are held against
    point_at: Callable[[int], CurvePoint]

    @classmethod
    def of(cls, points: Sequence[CurvePoint]) -> "PointArrays":
        """The default must be among them."""
        if isinstance(points, PointArrays):
            return points
        default_row = next(row for row, point in enumerate(points) if point.is_default)
        settings = [point.setting for point in points]
        has_host = points[default_row].host_power_w is not None
        return cls(
            knobs=_floats((s.core_mhz, s.mem_mhz, s.power_limit_w) for s in settings),
            default_row=default_row,
            time=Estimates.of([point.time_ratio for point in points]),
            energy=Estimates.of([point.energy_ratio for point in points]),
            host=Estimates.of([point.host_ratio for point in points]) if has_host else None,
            limited={
                "time_s": _floats(point.time_s for point in points),
                "power_w": _floats(point.gpu_power_w for point in points),
            },
            point_at=points.__getitem__,
        )

    @cached_property
    def default(self) -> CurvePoint:
        return self.point_at(self.default_row)

    @property
    def positions(self) -> Floats:
        """`knobs`, with a default that names none placed where it ran, if that is known."""
        if self.default.setting != DEFAULT:
            return self.knobs
        positions = self.knobs.copy()
        is_swept = ~np.isnan(positions).all(axis=0)
        found = _floats(self.default.position(knob) for knob in Knob)
        positions[self.default_row, is_swept] = found[is_swept]
        return positions

    def values(self, quantity: str) -> Floats:
        if quantity in self.limited:
            return self.limited[quantity]
        return _floats(point.value(quantity) for point in self)

    def __len__(self) -> int:
        return len(self.knobs)

    def __getitem__(self, index: Any) -> Any:
        rows = range(len(self))[index]
        return tuple(map(self.point_at, rows)) if isinstance(rows, range) else self.point_at(rows)

    def __iter__(self) -> Iterator[CurvePoint]:
        return map(self.point_at, range(len(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(tuple(self))
