"""The replay back end: a measured table is the truth behind noiseless simulated sensors."""

import random
import socket
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import pyarrow as pa

from wattsweep_agents.backends.simulated.board import Board, BoardJob, Conditions, Operation
from wattsweep_agents.backends.simulated.gpu import OpenBoard
from wattsweep_agents.backends.simulated.progress import IterationCounter
from wattsweep_agents.backends.simulated.sensors import SensorTraits
from wattsweep_core.clock import RealClock, VirtualClock
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import UNKNOWN_MEM_MHZ, GpuInfo, Source
from wattsweep_core.point import Point
from wattsweep_core.reading import Throttle
from wattsweep_core.schema import points_from_arrow
from wattsweep_core.setting import DEFAULT, Setting
from wattsweep_core.specs import KernelSpec

_IDLE_SHARE = 0.5


@dataclass(frozen=True)
class Recording:
    """One workload's rows: a Load for a Board."""

    operations: Mapping[Setting, Operation]
    default: Setting

    def __call__(self, conditions: Conditions) -> Operation:
        asked = Setting(*conditions[:3])
        # Between two settings the knobs pass through mixtures that the table may lack.
        return (
            self.operations.get(asked)
            or self.operations.get(replace(asked, power_limit_w=self.default.power_limit_w))
            or self.operations[self.default]
        )


@dataclass(frozen=True)
class ReplayedGpu:
    """A GpuSpec that offers only the settings of its table."""

    info: GpuInfo
    recordings: Mapping[str, Recording]
    seed: int
    virtual_time: bool = True

    def open(self) -> OpenBoard:
        clock = VirtualClock() if self.virtual_time else RealClock()
        powers_w = [
            operation.power_w
            for recording in self.recordings.values()
            for operation in recording.operations.values()
            if operation.power_w
        ]
        powered = bool(powers_w)
        idle_w = _IDLE_SHARE * min(powers_w, default=0.0)
        traits = SensorTraits(
            has_counter=powered, has_instant_power=powered, has_average_power=powered
        )

        def idle(conditions: Conditions) -> Operation:
            return Operation(*conditions[:2], idle_w, None, Throttle.IDLE, None, None)

        # Its limit starts at the highest, so that the guard has a value to put back.
        board = Board(self.info, clock, idle, traits, None, random.Random(self.seed))

        def make_job(spec: KernelSpec) -> BoardJob:
            return BoardJob(
                board, self.recordings[spec.name], IterationCounter(fractional=True), None
            )

        return OpenBoard(board, clock, make_job)


def replayed_gpu(table: pa.Table, name: str, *, seed: int, realtime: bool = False) -> ReplayedGpu:
    """A GPU that behaves as the usable rows of a table of points did."""
    points = [point for point in points_from_arrow(table) if point.usable and point.time_s]
    if not points:
        raise InputError(f"{name} has no row with a time to replay.", "Name a table of a sweep.")
    models = sorted({point.gpu_model for point in points if point.gpu_model})
    if len(models) > 1:
        raise InputError(
            f"{name} mixes GPU models: {', '.join(models)}.",
            "Export it, and keep the rows of one model.",
        )
    rows: dict[str, dict[Setting, list[Point]]] = defaultdict(lambda: defaultdict(list))
    for point in points:
        rows[point.workload][point.setting].append(point)
    recordings = {workload: _recording(by_setting) for workload, by_setting in rows.items()}
    info = _inventory({point.setting for point in points}, models[0] if models else name)
    return ReplayedGpu(info, recordings, seed, virtual_time=not realtime)


def _recording(rows: Mapping[Setting, Sequence[Point]]) -> Recording:
    marked = [setting for setting, points in rows.items() if any(p.is_default for p in points)]
    default = max(marked or rows, key=lambda setting: setting.height)
    return Recording({s: _operation(s, points) for s, points in rows.items()}, default)


def _operation(setting: Setting, repeats: Sequence[Point]) -> Operation:
    # A job on several GPUs has a row for each: their powers add up.
    rows_per_trial = max(Counter(point.trial_id for point in repeats).values())

    def mean(field: str) -> float | None:
        values = [value for point in repeats if (value := getattr(point, field)) is not None]
        return fmean(values) if values else None

    core_mhz, mem_mhz = mean("achieved_core_mhz"), mean("achieved_mem_mhz")
    return Operation(
        core_mhz=round(core_mhz) if core_mhz else setting.core_mhz,
        mem_mhz=round(mem_mhz) if mem_mhz else setting.mem_mhz,
        power_w=(mean("power_w") or 0.0) * rows_per_trial,
        iteration_s=mean("time_s"),
        throttle=0,
        utilization=mean("utilization"),
        mem_utilization=mean("mem_utilization"),
    )


def _inventory(settings: set[Setting], model: str) -> GpuInfo:
    cores_mhz: dict[int, set[int]] = defaultdict(set)
    for setting in settings - {DEFAULT}:
        if setting.core_mhz or setting.mem_mhz:
            cores_mhz[setting.mem_mhz or UNKNOWN_MEM_MHZ] |= {setting.core_mhz or 0} - {0}
    limits_w = [setting.power_limit_w for setting in settings if setting.power_limit_w]
    return GpuInfo(
        uuid="REPLAY-0000",
        index=0,
        model=model if model.startswith("Replay of ") else f"Replay of {model}",
        node=socket.gethostname(),
        source=Source.REPLAYED,
        core_mhz_by_mem={mem: tuple(sorted(cores)) for mem, cores in cores_mhz.items()},
        power_limit_range_w=(min(limits_w), max(limits_w)) if limits_w else None,
        found_power_limit_w=max(limits_w, default=None),
    )
