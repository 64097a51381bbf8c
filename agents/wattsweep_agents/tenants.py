"""Who is really using a GPU. A process that is only listed is no tenant."""

import math
from collections.abc import Set
from typing import NamedTuple

from wattsweep_core.clock import Clock
from wattsweep_core.device import GpuReader
from wattsweep_core.errors import GpuBusyError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.reading import Reading

UTILIZATION_LAG_S = 1.2
HIDDEN = frozenset({0})  # stands for a process that the driver does not list

_LOADED_SHARE_OF_LIMIT = 0.6
_LEAST_HIDDEN_UTILIZATION = 0.5  # a desktop's is less, and its processes are not listed either
_LISTINGS_TO_DISTRUST = 4


class Processes(NamedTuple):
    """What the driver told of one GPU."""

    time_s: float
    listed: frozenset[int]
    busy: frozenset[int] | None  # of those; None where the driver does not tell
    is_loaded: bool  # by the GPU's utilisation or power

    def at_work(self, known_idle: Set[int]) -> frozenset[int]:
        return self.listed - known_idle if self.busy is None else self.busy


class ProcessLister:
    """Some drivers answer that nobody is busy whatever the load, which takes a while to show."""

    def __init__(self, reader: GpuReader, clock: Clock) -> None:
        self._reader, self._clock = reader, clock
        self._has_named_someone = False
        self._loaded_by_nobody = 0

    def list_now(self, reading: Reading) -> Processes:
        time_s = self._clock.now_s()
        is_loaded = _shows_load(self._reader.info, reading)
        if not (listed := self._reader.process_ids()):
            return Processes(time_s, frozenset(), frozenset(), is_loaded)
        busy = self._reader.busy_process_ids()
        self._has_named_someone |= bool(busy)
        if is_loaded and not busy:
            self._loaded_by_nobody += 1
        is_silent = self._loaded_by_nobody >= _LISTINGS_TO_DISTRUST and not self._has_named_someone
        return Processes(
            time_s, listed, None if busy is None or is_silent else busy & listed, is_loaded
        )


def _shows_load(gpu: GpuInfo, reading: Reading, least_utilization: float = 0.01) -> bool:
    power_w = reading.average_power_w or reading.power_w or 0.0
    loaded_w = _LOADED_SHARE_OF_LIMIT * (gpu.power_limit_range_w or (math.inf,))[-1]
    return (reading.utilization or 0.0) >= least_utilization or power_w > loaded_w


def active_processes(reader: GpuReader, clock: Clock) -> frozenset[int]:
    """The processes that are using the GPU now. Where the driver cannot tell which, all."""
    lister, end_s = ProcessLister(reader, clock), clock.now_s() + UTILIZATION_LAG_S
    utilization_is_told = False
    while not (now := lister.list_now(reading := reader.read())).busy:
        utilization_is_told |= reading.utilization is not None
        is_last_look = clock.now_s() >= end_s
        if not now.listed:
            # Load that lasts is not what is left of a program that has just ended.
            if not _shows_load(reader.info, reading, _LEAST_HIDDEN_UTILIZATION):
                return frozenset()
            if is_last_look:
                return HIDDEN
        elif now.is_loaded or (is_last_look and not utilization_is_told):
            return now.listed
        elif is_last_look:
            return frozenset()
        clock.sleep(0.2)
    return now.busy


def process_list(process_ids: Set[int]) -> str:
    if process_ids == HIDDEN:
        return "none that the driver shows"
    return ", ".join(map(str, sorted(process_ids)))


def gpu_in_use(gpu: GpuInfo, process_ids: Set[int]) -> GpuBusyError:
    return GpuBusyError(
        f"{gpu.label} is in use by another program, which a new setting would slow down "
        f"(processes on it: {process_list(process_ids)}).",
        "Wait for it, choose other GPUs with --gpus, or pass --force.",
    )
