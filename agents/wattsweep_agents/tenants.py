"""Who else is really using a GPU.

A process that is only listed is no tenant. Nor need the job be among our children: a daemon may
start it (docker, srun), an MPS server may run its kernels, and in a container the driver may list
it under the host's process id.
"""

import os
import re
from collections.abc import Callable, Set
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from wattsweep_core.clock import Clock
from wattsweep_core.device import GpuReader
from wattsweep_core.errors import GpuBusyError
from wattsweep_core.gpu import GpuInfo

_UTILIZATION_LAG_S = 1.2
_LOADED_SHARE_OF_LIMIT = 0.6
# The processes of one job reach its GPU within this of the first.
_ARRIVAL_S = 3.0
_DEVICE_FILE = re.compile(r"/dev/nvidia(ctl|\d+)$")
_FORKED_WITHOUT_EXEC = 0x40  # a flag of the kernel's, in /proc/PID/stat


class Processes(NamedTuple):
    """What the driver told of one GPU."""

    time_s: float
    listed: frozenset[int]
    busy: frozenset[int]  # of those; empty also where the driver does not tell


def list_processes(reader: GpuReader, clock: Clock) -> Processes:
    time_s = clock.now_s()
    listed = reader.process_ids() or frozenset()
    busy = listed and reader.busy_process_ids()
    return Processes(time_s, listed, listed & (busy or frozenset()))


def active_processes(reader: GpuReader, clock: Clock) -> frozenset[int]:
    """The processes that are using the GPU now. Where the driver cannot tell which, all."""
    end_s = clock.now_s() + _UTILIZATION_LAG_S
    limits_w = reader.info.power_limit_range_w
    utilization_is_told = False
    while (now := list_processes(reader, clock)).listed and not now.busy:
        reading = reader.read()
        power_w = reading.average_power_w or reading.power_w or 0.0
        if reading.utilization or (limits_w and power_w > _LOADED_SHARE_OF_LIMIT * limits_w[1]):
            return list_processes(reader, clock).busy or now.listed
        utilization_is_told |= reading.utilization is not None
        if clock.now_s() >= end_s:
            return frozenset() if utilization_is_told else now.listed
        clock.sleep(0.2)
    return now.busy


def process_list(process_ids: Set[int]) -> str:
    return ", ".join(map(str, sorted(process_ids)))


def gpu_in_use(gpu: GpuInfo, process_ids: Set[int]) -> GpuBusyError:
    return GpuBusyError(
        f"{gpu.label} is in use by another program, which a new setting would slow down "
        f"(processes on it: {process_list(process_ids)}).",
        "Wait for it, choose other GPUs with --gpus, or pass --force.",
    )


class TenantWatch:
    """For one GPU, over the life of one job. `idle_residents` were there, idle, at the start."""

    def __init__(self, before_job: Set[int], idle_residents: Set[int], *, attached: bool) -> None:
        # Whatever is on the GPU when we attach to a server is taken to be that server.
        self._residents = set() if attached else set(idle_residents)
        self._strangers = set() if attached else set(before_job) - self._residents
        self._children: set[int] = set()  # listed under the ids that we know them by
        self._adopted = set(before_job) if attached else set()  # the job's, under other ids
        self._most_adopted = len(self._adopted)
        self._arrivals_end_s: float | None = -1.0 if self._adopted else None
        self._context_owners: set[int] = set()
        self._unknown_since_s: dict[int, float] = {}
        self._driver_tells_busy = self._job_was_busy = False

    @property
    def is_unsure(self) -> bool:
        """Whether the last listing had a process that was new."""
        return bool(self._unknown_since_s)

    def tenants(self, now: Processes, job_ids: Callable[[], Set[int]], now_s: float) -> Set[int]:
        """`job_ids` gives our children, and is called only when a process is new to us."""
        known = self._children | self._adopted | self._residents | self._strangers
        unknown = self._place(now.listed - known, now, job_ids, now_s)
        self._driver_tells_busy |= bool(now.busy)
        self._job_was_busy |= bool(now.busy & (self._children | self._adopted))
        others = (unknown | self._strangers) & now.listed
        if self._driver_tells_busy:
            others &= now.busy
        # Until the job is seen to work in its own name, a resident may be working for it.
        if self._job_was_busy:
            others |= self._residents & now.busy
        return others

    def _place(
        self, new: Set[int], now: Processes, job_ids: Callable[[], Set[int]], now_s: float
    ) -> set[int]:
        """Find the job's processes among the new ones, and return the rest."""
        self._unknown_since_s = {pid: self._unknown_since_s.get(pid, now_s) for pid in new}
        self._adopted &= now.listed
        if not new:
            return set()
        children = job_ids()
        self._children |= new & children
        self._residents |= set(filter(_is_mps_server, new))
        new = new - self._children - self._residents
        if self._children:
            self._adopted.clear()  # the driver's ids are ours, so nothing else is the job's
        elif new and self._has_room_for(len(new), now.time_s, children):
            self._adopted |= new
            self._most_adopted = max(self._most_adopted, len(self._adopted))
            return set()
        # A child may have been starting or ending as we looked, so it takes a second listing.
        return {pid for pid in new if self._unknown_since_s[pid] < now.time_s}

    def _has_room_for(self, count: int, time_s: float, children: Set[int]) -> bool:
        """What appears as the job starts is the job. Later, only what replaces a part of it, or
        what comes with a new child of ours that has opened a GPU.
        """
        owners = set(filter(_owns_a_context, children))
        if self._arrivals_end_s is None:
            self._arrivals_end_s = time_s + _ARRIVAL_S
        room = self._most_adopted - len(self._adopted)
        if time_s > self._arrivals_end_s:
            room = max(room, len(owners - self._context_owners))
        elif owners:
            room = max(room, len(owners) - len(self._adopted))
        else:
            room = count
        if count <= room:
            self._context_owners = owners
        return count <= room


def _is_mps_server(pid: int) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(pid).name().startswith("nvidia-cuda-mps")
    return False


def _owns_a_context(pid: int) -> bool:
    """A forked worker inherits its parent's open device, but cannot use it."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        parent, is_fork = int(fields[1]), int(fields[6]) & _FORKED_WITHOUT_EXEC
        return _has_gpu_open(pid) and not (is_fork and _has_gpu_open(parent))
    return False


def _has_gpu_open(pid: int) -> bool:
    with suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):  # closed since it was listed
                if _DEVICE_FILE.search(os.readlink(descriptor)):
                    return True
    return False
