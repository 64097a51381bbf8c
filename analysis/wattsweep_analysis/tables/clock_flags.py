"""Flags the rows of another tool in which the GPU ran below the clock that was asked for."""

import numpy as np

from wattsweep_analysis.tables.results import Fields
from wattsweep_core.flags import Flag

_CORE_STEP_MHZ = 15  # a driver rounds a request such as 1,400 MHz to a step of its own
_MEM_BELOW_SHARE = 0.06  # CUDA's performance state runs memory a little below the listed clock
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
