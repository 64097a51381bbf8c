"""What each part of one GPU model costs at one setting: measured, or from a data sheet."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from wattsweep_core.gpu import Source
from wattsweep_core.gpu_models import DATA_SHEETS, TYPICAL_CHIP, chip_name
from wattsweep_core.setting import DEFAULT, Setting


class Fault(StrEnum):
    """What a graded curve varies. A level is a stride, ways, paths, or percent of the warps."""

    LOADS = "uncoalesced-loads"
    STORES = "uncoalesced-stores"
    BANK_CONFLICTS = "bank-conflicts"
    DIVERGENCE = "divergence"
    OCCUPANCY = "occupancy"


@dataclass(frozen=True, kw_only=True)
class ComponentCost:
    """One unit or memory, running flat out. A fused multiply-add is two operations."""

    unit: str  # "operation" or "byte"
    units_per_s: float
    power_w: float | None
    peak_power_w: float | None = None  # the highest single reading
    energy_per_unit_j: float | None = None
    energy_above_idle_per_unit_j: float | None = None
    energy_margin: float | None = None  # half of its 95% interval, as a fraction
    achieved_core_mhz: float | None = None


@dataclass(frozen=True)
class LatencyCost:
    time_s: float
    cycles: float | None  # at the achieved core clock
    power_w: float | None


@dataclass(frozen=True)
class Grade:
    """The same useful work with a fault at one level, against the level without the fault."""

    level: float
    relative_time: float
    relative_energy: float | None
    power_w: float | None


@dataclass(frozen=True, kw_only=True)
class CostTable:
    """Each figure is the median over the GPUs of this model, and over repeats."""

    gpu_model: str
    source: Source | None  # None for textbook figures
    setting: Setting = DEFAULT
    idle_power_w: float | None  # read before the run, at the default
    components: dict[str, ComponentCost]
    latencies: dict[str, LatencyCost]
    curves: dict[Fault, tuple[Grade, ...]]  # by rising level

    @property
    def waiting_power_w(self) -> float | None:
        """While a kernel runs but next to nothing happens, as in a one-thread pointer chase."""
        powers_w = [each.power_w for each in self.latencies.values() if each.power_w]
        return min(powers_w, default=self.idle_power_w)

    def slowdown(self, fault: Fault, level: float) -> float:
        grades = self.curves[fault]
        return _between(level, grades, [grade.relative_time for grade in grades])

    def power_w(self, fault: Fault, level: float) -> float:
        grades = self.curves[fault]
        return _between(level, grades, [grade.power_w or np.nan for grade in grades])


def _between(level: float, grades: tuple[Grade, ...], values: list[float]) -> float:
    """Levels double, so the curves are straightest on logarithmic axes."""
    levels = np.log([grade.level for grade in grades])
    return float(np.exp(np.interp(np.log(level), levels, np.log(values))))


_REACHED = 0.9  # of a peak rate
_WAITING_SHARE = 0.25  # of the power limit
_SECTOR_WORDS = 8
_OCCUPANCY_KNEE_PERCENT = 20
_DOUBLINGS = (1, 2, 4, 8, 16, 32)


def textbook_costs(model: str | None) -> CostTable:
    """From a data sheet and rules of thumb. A model without one gets those of a typical GPU."""
    name = chip_name(model or "")
    name = name if name in DATA_SHEETS else TYPICAL_CHIP
    sheet = DATA_SHEETS[name]
    sm_cycles_per_s = sheet.sm_count * sheet.boost_ghz * 1e9
    waiting_w = _WAITING_SHARE * sheet.power_limit_w

    def cost(unit: str, per_sm_cycle: float, share_of_limit: float) -> ComponentCost:
        units_per_s = _REACHED * per_sm_cycle * sm_cycles_per_s
        power_w = share_of_limit * sheet.power_limit_w
        return ComponentCost(unit=unit, units_per_s=units_per_s, power_w=power_w)

    components = {
        "int32": cost("operation", 128, 0.65),
        "fp32": cost("operation", 2 * sheet.fp32_lanes, 0.8),
        "fp64": cost("operation", 2 * sheet.fp64_lanes, 0.8 if sheet.fp64_lanes > 2 else 0.5),
        "special": cost("operation", 16, 0.55),
        "shared": cost("byte", 128, 0.6),
        "l1": cost("byte", 128, 0.6),
        "l2": cost("byte", 24, 0.7),
        "dram": cost("byte", sheet.dram_gb_per_s * 1e9 / sm_cycles_per_s, 0.75),
    }

    def curve(
        component: str,
        levels: tuple[int, ...],
        slowdown: Callable[[int], float],
        wasted_draw: float,
    ) -> tuple[Grade, ...]:
        """`wasted_draw` is the power of wasted time, as a share of that of useful time."""
        full_w = components[component].power_w or 0.0
        grades = []
        for level in levels:
            useful = 1 / slowdown(level)
            power_w = waiting_w + (full_w - waiting_w) * (useful + wasted_draw * (1 - useful))
            grades.append(Grade(level, 1 / useful, power_w / full_w / useful, power_w))
        return tuple(grades)

    def starved(percent: int) -> float:
        return math.expm1(-100 / _OCCUPANCY_KNEE_PERCENT) / math.expm1(
            -percent / _OCCUPANCY_KNEE_PERCENT
        )

    strided = curve("dram", _DOUBLINGS, lambda stride: min(stride, _SECTOR_WORDS), 0.9)
    return CostTable(
        gpu_model=name,
        source=None,
        idle_power_w=waiting_w,
        components=components,
        latencies={},
        curves={
            Fault.LOADS: strided,
            Fault.STORES: strided,
            Fault.BANK_CONFLICTS: curve("shared", _DOUBLINGS, float, 0.5),
            Fault.DIVERGENCE: curve("fp32", _DOUBLINGS, float, 0.4),
            Fault.OCCUPANCY: curve("dram", (1, 3, 6, 12, 25, 50, 75, 100), starved, 0.0),
        },
    )
