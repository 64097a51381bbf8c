"""Joins what the scheduler has handed out with what the driver sees on each board."""

import os
import shutil
from collections.abc import Sequence, Set
from pathlib import Path

from wattsweep_agents.backends import hardware
from wattsweep_agents.owners.owner import (
    NOBODY,
    UNKNOWN,
    Activity,
    Allocations,
    Scheduler,
    Use,
    divide,
    owner_of_process,
)
from wattsweep_agents.owners.slurm import Slurm
from wattsweep_agents.tenants import Processes
from wattsweep_core.errors import InputError, WattsweepError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.reading import Reading, Throttle
from wattsweep_core.suggestions import one_of

SOURCES = ("auto", "slurm", "kubelet", "process")
KUBELET_SOCKET = Path("/var/lib/kubelet/pod-resources/kubelet.sock")


def choose_source(typed: str, kubelet_socket: Path | None) -> str:
    source = one_of(typed, SOURCES, "source of owners")
    if kubelet_socket and source not in ("auto", "kubelet"):
        raise InputError(
            f"--kubelet-socket has no use with --owners {source}.", "Choose --owners kubelet."
        )
    if source != "auto":
        return source
    if kubelet_socket or os.path.exists(KUBELET_SOCKET):
        return "kubelet"
    return "slurm" if shutil.which("scontrol") else "process"


class OwnerFinder:
    """`boards` are all that the driver shows, whether or not they are watched."""

    def __init__(
        self, source: str, boards: Sequence[GpuInfo], name: str | None, kubelet_socket: Path | None
    ) -> None:
        self.source = source
        self._scheduler: Scheduler | None = None
        if source == "kubelet":
            from wattsweep_agents.owners.kubelet import Kubelet  # gRPC is large

            self._scheduler = Kubelet(kubelet_socket or KUBELET_SOCKET)
        elif source == "slurm":
            self._scheduler = Slurm(name)
        self._boards = boards
        self._layouts = [hardware.read_layout(gpu.uuid) for gpu in boards]

    def may_have_changed(self, process_ids: Set[int]) -> bool:
        return self._scheduler is None or self._scheduler.may_have_changed(process_ids)

    def allocations(self, process_ids: Set[int]) -> Allocations:
        """It may take long, and is never called twice at once."""
        if self._scheduler is None:
            return Allocations()
        for position, gpu in enumerate(self._boards):
            if gpu.mig_enabled:
                self._layouts[position] = hardware.read_layout(gpu.uuid)
        try:
            return self._scheduler.allocations(self._layouts, process_ids)
        except WattsweepError as error:
            return Allocations(problem=str(error))

    def use_of(self, uuid: str, reading: Reading, seen: Processes, given: Allocations) -> Use:
        # The driver lists the host's process ids, which in a pod would name the wrong processes.
        listed = () if self.source == "kubelet" else seen.listed
        owners = {pid: owner_of_process(pid, given.jobs) for pid in listed}
        weights = given.weights.get(uuid) or dict.fromkeys(owners.values(), 1.0)
        if not weights:
            is_hidden = self._scheduler is None and seen.is_loaded
            weights = {UNKNOWN if given.problem or is_hidden else NOBODY: 1.0}
        at_work = {owner for pid, owner in owners.items() if pid in (seen.busy or ())}
        return Use(divide(weights, at_work), _activity(reading, seen))


def _activity(reading: Reading, seen: Processes) -> Activity:
    if seen.is_loaded:
        return Activity.BUSY
    # A MIG board tells no utilisation.
    if reading.utilization is not None or (reading.throttle_reasons or 0) & Throttle.IDLE:
        return Activity.IDLE
    return Activity.UNKNOWN
