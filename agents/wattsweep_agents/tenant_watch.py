"""Tells a job's own processes from the tenants of its GPUs, while it runs.

The job need not be among our children: a daemon may start it (docker, srun), an MPS server may run
its kernels, and in a container the driver may list it under the host's process id.
"""

import math
import os
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from wattsweep_agents.tenants import Processes
from wattsweep_core.clock import Clock

# The processes of a job begin work within this of the first: on one GPU, and on the node's others.
_ARRIVAL_ON_GPU_S, _ARRIVAL_ON_NODE_S = 3.0, 60.0
_FORKED_WITHOUT_EXEC = 0x40  # a flag of the kernel's, in /proc/PID/stat


@dataclass
class Occupants:
    """Who was on one GPU before the job, and how many of the job's have been since."""

    idle: Set[int] = frozenset()
    active: Set[int] = frozenset()
    most_adopted: int = 0
    first_arrival_s: float = math.inf


class TenantWatch:
    """For a job's GPUs on one node. A process at work that is not our child is adopted as the
    job's while the job has room for one more, and is otherwise a tenant.

    `children` gives the job's live processes. It is None where they cannot be known: for a server
    that we attach to, and on another node.
    """

    def __init__(self, gpus: Sequence[Occupants], children: Callable[[], Set[int]] | None) -> None:
        self._gpus, self._find_children = gpus, children
        self._adopted: set[int] = set()
        self._children: set[int] = set()  # those that are listed under the ids that we know
        self._child_was_busy = False
        self._mps_servers: set[int] = set()
        self._last_listed: set[int] = set()
        self._unexplained_since_s: dict[int, float] = {}

    @classmethod
    def of_server(cls, listings: Sequence[Processes]) -> Self:
        """Whatever is on the GPUs when we attach to a server is taken to be that server."""
        watch = cls([Occupants() for _ in listings], None)
        for gpu, listing in zip(watch._gpus, listings, strict=True):
            if listing.listed:
                gpu.most_adopted, gpu.first_arrival_s = len(listing.listed), -math.inf
                watch._adopted |= listing.listed
        return watch

    @property
    def adopted(self) -> Set[int]:
        return self._adopted

    @property
    def is_unsure(self) -> bool:
        """Whether the last listings had a process at work that was not the job's."""
        return bool(self._unexplained_since_s)

    def tenants(self, listings: Sequence[Processes], clock: Clock) -> list[set[int]]:
        listed = {pid for listing in listings for pid in listing.listed}
        new, self._last_listed = listed - self._last_listed, listed
        self._adopted &= listed
        self._mps_servers |= set(filter(_is_mps_server, new))
        pairs = list(zip(self._gpus, listings, strict=True))
        children = None
        # Finding children reads all of /proc, so it is done only when there is a question.
        if self._find_children and (new or any(self._unexplained(*pair) for pair in pairs)):
            children = self._find_children()
            self._children |= listed & children
        if any(self._children & (listing.busy or set()) for listing in listings):
            self._child_was_busy = True
            self._adopted.clear()
        if any(self._children & listing.listed for listing in listings if listing.busy is None):
            self._adopted.clear()  # they came as the job was starting, and it has shown its own ids
        for gpu, listing in pairs:
            newcomers = self._unexplained(gpu, listing) - gpu.active
            if newcomers and len(newcomers) <= self._room(gpu, listing, newcomers, children):
                self._adopted |= newcomers
                gpu.most_adopted = max(gpu.most_adopted, len(self._adopted & listing.listed))
                gpu.first_arrival_s = min(gpu.first_arrival_s, listing.time_s)
        # A child may have been ending as we looked for it, so it must be in a later listing too.
        now_s = clock.now_s()
        others = [self._unexplained(*pair) for pair in pairs]
        since_s = {pid: self._unexplained_since_s.get(pid, now_s) for own in others for pid in own}
        self._unexplained_since_s = since_s
        return [
            {pid for pid in own if since_s[pid] < listing.time_s}
            for own, listing in zip(others, listings, strict=True)
        ]

    def _unexplained(self, gpu: Occupants, listing: Processes) -> frozenset[int]:
        return listing.at_work(gpu.idle) - self._children - self._adopted - self._mps_servers

    def _room(
        self, gpu: Occupants, listing: Processes, newcomers: Set[int], children: Set[int] | None
    ) -> float:
        """How many more processes on this GPU the job can account for."""
        if children is not None and not children:
            return 0  # it is not running
        if self._children:
            # The ids are ours. Only an MPS server outside our container can be working for us.
            has_idle_child = listing.listed & self._children and listing.busy is not None
            may_be_served = has_idle_child and not (self._child_was_busy or self._adopted)
            return int(bool(may_be_served) and not any(map(psutil.pid_exists, newcomers)))
        if owners := sum(map(_owns_a_context, children or ())):
            return owners - len(self._adopted)  # they are listed under the host's ids
        # A daemon has started it, so what appears as it starts is the job, and what replaces that.
        if gpu.first_arrival_s < math.inf:
            closes_s = gpu.first_arrival_s + _ARRIVAL_ON_GPU_S
        else:
            closes_s = min(other.first_arrival_s for other in self._gpus) + _ARRIVAL_ON_NODE_S
        if listing.time_s <= closes_s:
            return math.inf
        return gpu.most_adopted - len(self._adopted & listing.listed)


def _is_mps_server(pid: int) -> bool:
    with suppress(psutil.Error):
        return psutil.Process(pid).name().startswith("nvidia-cuda-mps")
    return False


def _owns_a_context(pid: int) -> bool:
    """A forked worker inherits its parent's open device, but cannot use it."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        parent, is_fork = int(fields[1]), int(fields[6]) & _FORKED_WITHOUT_EXEC
        return _has_started_cuda(pid) and not (is_fork and _has_started_cuda(parent))
    return False


def _has_started_cuda(pid: int) -> bool:
    """CUDA opens the unified memory device, which a program that only uses NVML does not."""
    with suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):  # closed since it was listed
                if os.readlink(descriptor).endswith("/dev/nvidia-uvm"):
                    return True
    return False
