"""A new GPU's constants, from the component microbenchmarks that `characterize` runs."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from wattsweep_analysis.models.analytical.constants import Constants
from wattsweep_core.errors import InputError
from wattsweep_core.gpu_models import SECTOR_BYTES, THREADS_PER_WARP, WAVEFRONT_BYTES
from wattsweep_core.point import Point

# Each microbenchmark, and the column that holds its work.
_PROBES = {
    "dram": "work_bytes",
    "l2": "work_bytes",
    "shared": "work_bytes",
    "fp32": "work_operations",
    "fp64": "work_operations",
    "latency:of=dram": "work_items",
    "latency:of=l2": "work_items",
    "latency:of=shared": "work_items",
    "latency:of=fma": "work_items",
}
_OPERATIONS_PER_WARP = 2 * THREADS_PER_WARP  # of a fused multiply-add
# Only its quotient with the instruction delay enters the equations.
_CORES_PER_SM = 128


class _Reading(NamedTuple):
    core_mhz: float
    mem_mhz: float
    cycles_per_unit: float  # of work, on the whole GPU


def holds_probes(points: Iterable[Point]) -> bool:
    return _readings(points).keys() == _PROBES.keys()


def measured_constants(points: Iterable[Point], origin: str) -> Constants:
    readings = _readings(points)
    if missing := [name for name in _PROBES if name not in readings]:
        raise InputError(
            f"{origin} has no usable measurement of {', '.join(missing)}.",
            "Give --constants a run from `wattsweep characterize`.",
        )

    def cycles(probe: str) -> float:
        return float(np.median([reading.cycles_per_unit for reading in readings[probe]]))

    sm_count = max(1, round(1 / (cycles("shared") * WAVEFRONT_BYTES)))
    warp_cycles = _OPERATIONS_PER_WARP * sm_count
    chases = readings["latency:of=dram"]
    latency_slope, latency_base = _line(
        [chase.core_mhz / chase.mem_mhz for chase in chases],
        [chase.cycles_per_unit for chase in chases],
    )
    # At low core clocks DRAM is not saturated, so each memory clock's best rate counts.
    delays: dict[float, float] = {}
    for stream in readings["dram"]:
        delay = stream.cycles_per_unit * SECTOR_BYTES * sm_count * stream.mem_mhz / stream.core_mhz
        delays[stream.mem_mhz] = min(delay, delays.get(stream.mem_mhz, delay))
    delay_slope, delay_base = _line([1 / mem_mhz for mem_mhz in delays], list(delays.values()))
    return Constants(
        dram_latency_slope=latency_slope,
        dram_latency_base=latency_base,
        dram_delay_slope=delay_slope,
        dram_delay_base=delay_base,
        l2_latency=cycles("latency:of=l2"),
        l2_delay=cycles("l2") * SECTOR_BYTES * sm_count,
        instruction_latency=cycles("latency:of=fma"),
        instruction_delay=cycles("fp32") * warp_cycles * _CORES_PER_SM / THREADS_PER_WARP,
        shared_latency=cycles("latency:of=shared"),
        shared_delay=cycles("shared") * WAVEFRONT_BYTES * sm_count,
        fp64_delay=cycles("fp64") * warp_cycles,
        sm_count=sm_count,
        cores_per_sm=_CORES_PER_SM,
        mem_mhz=max(delays),
    )


def _readings(points: Iterable[Point]) -> dict[str, list[_Reading]]:
    readings = defaultdict(list)
    for point in points:
        work = getattr(point, _PROBES[point.workload]) if point.workload in _PROBES else None
        core_mhz = point.achieved_core_mhz or point.core_mhz
        mem_mhz = point.mem_mhz or point.achieved_mem_mhz
        if point.usable and work and point.time_s and core_mhz and mem_mhz:
            cycles = point.time_s * core_mhz * 1e6
            readings[point.workload].append(_Reading(core_mhz, round(mem_mhz), cycles / work))
    return dict(readings)


def _line(xs: list[float], ys: list[float]) -> tuple[float, float]:
    """Slope and base, neither below zero. The line is flat where x hardly varies."""
    if max(xs) < 1.05 * min(xs):
        return 0.0, float(np.median(ys))
    slope, base = nnls(np.column_stack([xs, np.ones(len(xs))]), ys)[0]
    return float(slope), float(base)
