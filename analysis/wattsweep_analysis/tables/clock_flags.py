"""The clock that another tool's rows ran at, against the one that was asked for."""

import numpy as np

from wattsweep_analysis.tables.binding import Binding, fits
from wattsweep_analysis.tables.fields import REQUESTED
from wattsweep_analysis.tables.results import Fields
from wattsweep_analysis.tables.row_groups import group_ids, rows_of
from wattsweep_analysis.tables.sheet import Sheet, column_option, quoted
from wattsweep_core.flags import Flag

_CORE_STEP_MHZ = 15  # a driver rounds a request such as 1,400 MHz to a step of its own
_MEM_BELOW_SHARE = 0.06  # CUDA's performance state runs memory a little below the listed clock
_SAME_CLOCK = 1.05  # among the repeats of one power limit
_COMBINATIONS: tuple[tuple[Flag, ...], ...] = (
    (),
    (Flag.CLOCK_NOT_HELD,),
    (Flag.MEM_CLOCK_NOT_HELD,),
    (Flag.CLOCK_NOT_HELD, Flag.MEM_CLOCK_NOT_HELD),
)


def clock_flags(fields: Fields) -> list[tuple[Flag, ...]]:
    core_mhz, mem_mhz = (fields.get(f"achieved_{name}_mhz", np.nan) for name in ("core", "mem"))
    # Zero is a failed reading.
    core = (core_mhz > 0) & (core_mhz < fields["core_mhz"] - _CORE_STEP_MHZ)
    mem = (mem_mhz > 0) & (mem_mhz < fields["mem_mhz"] * (1 - _MEM_BELOW_SHARE))
    return [_COMBINATIONS[index] for index in (core + 2 * mem).tolist()]


def take_clock_as_reading(sheet: Sheet, binding: Binding, fields: Fields) -> list[str]:
    """Where each power limit of a sweep has one clock, the limit chose it and nobody locked it."""
    clocks_mhz, limits_w = fields["core_mhz"], fields["power_limit_w"]
    if np.isnan(limits_w).any() or not np.ptp(limits_w) > 0 or not np.ptp(clocks_mhz) > 0:
        return []
    header = sheet.headers[binding.fields["core_mhz"].column]
    is_asked = header == "core_mhz" or fits(header, "core_mhz", REQUESTED["core_mhz"])
    if is_asked or "core_mhz" in binding.told or "achieved_core_mhz" in fields:
        return []
    by_limit = (clocks_mhz[rows] for rows in rows_of(group_ids(fields["workload"], limits_w)))
    if any(own.max() > _SAME_CLOCK * own.min() for own in by_limit):
        return []
    binding.fields["achieved_core_mhz"] = binding.fields.pop("core_mhz")
    fields["achieved_core_mhz"], fields["core_mhz"] = clocks_mhz, np.full(len(clocks_mhz), np.nan)
    return [
        f"{quoted(header)} follows the power limit, so it is read as the clock that was achieved. "
        f"If it was locked, run `wattsweep import` with {column_option('core_mhz', header)}."
    ]
