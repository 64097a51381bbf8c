"""A cost table for a GPU that was never characterized: data sheets and rules of thumb."""

import math
from collections.abc import Callable

from wattsweep_analysis.advice.costs import ComponentCost, CostTable, Fault, Grade
from wattsweep_core.gpu_models import DATA_SHEETS, TYPICAL_CHIP, chip_name

_REACHED = 0.9  # of a peak rate
_WAITING_SHARE = 0.25  # of the power limit
_SECTOR_WORDS = 8
_OCCUPANCY_KNEE_PERCENT = 20
_DOUBLINGS = (1, 2, 4, 8, 16, 32)


def textbook_costs(model: str | None) -> CostTable:
    """For a model that has no sheet here, those of a typical GPU."""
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
