"""What the analytical model must know of a GPU: published, or from `characterize`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from wattsweep_analysis.models.observation import Stored
from wattsweep_core.errors import InputError
from wattsweep_core.gpu_models import SECTOR_BYTES, THREADS_PER_WARP, WAVEFRONT_BYTES
from wattsweep_core.point import Point


class Constants(Stored):
    """In core cycles. A latency is one access's wait; a delay is the gap between two accesses."""

    # DRAM latency is slope * core / memory clock + base.
    dram_latency_slope: float
    dram_latency_base: float
    # DRAM delay is (slope / memory MHz + base) * core / memory clock.
    dram_delay_slope: float
    dram_delay_base: float
    l2_latency: float
    l2_delay: float
    instruction_latency: float
    instruction_delay: float
    shared_latency: float
    shared_delay: float
    fp64_delay: float
    sm_count: int
    cores_per_sm: int
    mem_mhz: float  # for tables that do not give the memory clock


# The authors' own figures, some of which they adjusted rather than measured.
_GPUS = ("gtx980", "gtx1080ti", "p100", "v100")
_PUBLISHED = {
    "dram_latency_slope": (78.417, 178.22, 26.73, 26.73),
    "dram_latency_base": (97.62, 396.72, 266.23, 133.23),
    "dram_delay_slope": (805.03, 7208.57, 176.2575, 251.2575),
    "dram_delay_base": (8.1762, 10.0305, 1.8, 2.5),
    "l2_latency": (222, 220, 263, 263),
    "l2_delay": (1.2, 1.3, 1.0, 1.0),
    "instruction_latency": (4, 4, 8, 8),
    "instruction_delay": (1.0, 1.2, 1.4, 1.0),
    "shared_latency": (28, 28, 28, 28),
    "shared_delay": (1, 0.95, 1, 1),
    "fp64_delay": (20, 20, 1, 1),
    "sm_count": (16, 28, 56, 80),
    "cores_per_sm": (128, 128, 64, 128),
    "mem_mhz": (3505, 5505, 715, 877),
}
BUILT_IN = {
    gpu: Constants.model_validate({name: row[column] for name, row in _PUBLISHED.items()})
    for column, gpu in enumerate(_GPUS)
}


def built_in_name(gpu_model: str) -> str | None:
    """The key in BUILT_IN for a name such as "Tesla V100-PCIE-16GB" or "GTX 1080 Ti"."""
    words = re.findall(r"[a-z0-9]+", gpu_model.lower())
    spans = {
        "".join(words[start : start + size]) for start in range(len(words)) for size in (1, 2, 3)
    }
    return next((gpu for gpu in _GPUS if gpu in spans and f"{gpu}ti" not in spans), None)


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
