"""Whether a GPU is the caller's: by Slurm's allocation, or else by who has a process on it."""

import math
import re
import shutil
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from wattsweep_agents.backends import hardware
from wattsweep_agents.daemon.peer import Peer
from wattsweep_agents.owners.owner import Allocations, Kind, owner_of_process
from wattsweep_agents.owners.slurm import Slurm
from wattsweep_core.account import user_name
from wattsweep_core.device import GpuReader
from wattsweep_core.errors import GpuBusyError, NoPermissionError, WattsweepError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.suggestions import one_of

SOURCES = ("auto", "slurm", "process")
_SLURM_PERIOD_S = 10.0
_LISTINGS = 3
_PROC = Path("/proc")
_POD = re.compile(rb"pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})")


class UnknownOwnerError(NoPermissionError):
    """It cannot be told whose the GPU is. That refuses a lease, but does not end one."""


class ByProcesses:
    source = "process"

    def require(self, peer: Peer, gpu: GpuReader, *, fresh: bool) -> None:
        label = gpu.info.label
        if fresh and owner_of_process(peer.pid, {}).kind is Kind.JOB:
            raise NoPermissionError(
                f"This is a Slurm job, but the daemon does not ask Slurm whose {label} is.",
                "The administrator must start it with scontrol and squeue on its PATH.",
            )
        # A process may end between the driver's list and the look at it, and a read may fail.
        for _ in range(_LISTINGS):
            pids = gpu.process_ids()
            owners = {pid: _user_and_pod(pid) for pid in pids or ()}
            if pids is not None and None not in owners.values():
                break
        if pids is None:
            raise UnknownOwnerError(
                f"The driver does not tell who uses {label}.", "Use sudo, or `wattsweep measure`."
            )
        own_pod = (_user_and_pod(peer.pid) or (0, b""))[1]
        for pid, owner in owners.items():
            if owner == (peer.uid, own_pod):
                continue
            if owner is None:
                who = "a process that the daemon cannot see"
            else:
                who = "another pod" if owner[0] == peer.uid else user_name(owner[0])
            raise GpuBusyError(
                f"{label} is in use by {who} (pid {pid}).",
                "Choose a GPU of your own with --gpus. To tune or govern a server, work as the "
                "user who runs it, or use sudo.",
            )


def _user_and_pod(pid: int) -> tuple[int, bytes] | None:
    """Pods of different tenants often run under the same user id."""
    try:
        status = (_PROC / f"{pid}/status").read_bytes()
        pod = _POD.search((_PROC / f"{pid}/cgroup").read_bytes())
        return int(status.rpartition(b"\nUid:")[2].split()[0]), pod[1] if pod else b""
    except OSError:
        return None


class ByAllocation:
    """A GPU that no job has is nobody's, since Slurm may hand it out at any moment."""

    source = "slurm"

    def __init__(self, boards: Sequence[GpuInfo], node_name: str | None) -> None:
        self._slurm = Slurm(node_name)
        self._node_name = node_name
        self._layouts = [hardware.read_layout(gpu.uuid) for gpu in boards]
        self._turn = threading.Lock()
        self._asked_s = self._renewed_s = -math.inf
        self._given = Allocations()
        self._pids_by_gpu: dict[str, frozenset[int]] = {}

    def require(self, peer: Peer, gpu: GpuReader, *, fresh: bool) -> None:
        label, given = gpu.info.label, self._allocations(gpu, fresh)
        jobs = given.weights.get(gpu.info.uuid, {})
        if not jobs and given.problem:
            raise UnknownOwnerError(f"The daemon cannot tell whose {label} is.", given.problem)
        user = user_name(peer.uid)
        if others := [job for job in jobs if job.user != user]:
            raise GpuBusyError(
                f"{label} is allocated to Slurm job {others[0].slurm_job} of {others[0].user}.",
                "Use a GPU that your job has to itself.",
            )
        if not jobs:
            raise NoPermissionError(
                f"{label} is in no Slurm job of {user}.",
                "Run this in a job that has the GPU, as with `srun --gres=gpu:1`.",
            )
        if gpu.info.uuid in given.parts:
            raise NoPermissionError(
                f"Your Slurm job has only a share of {label}, and other jobs may get the rest.",
                "Ask for a whole GPU, as with --gres=gpu:1.",
            )

    def _allocations(self, gpu: GpuReader, fresh: bool) -> Allocations:
        """Callers that wait together share one answer, if it was asked for after they came.

        A review mostly costs the controller one small question: `Slurm` lists the jobs again only
        when the node's record or the processes have changed. A claim takes nothing from memory.
        """
        wanted_s = time.monotonic() - (0.0 if fresh else _SLURM_PERIOD_S)
        pids = gpu.process_ids() or frozenset()
        with self._turn:
            self._pids_by_gpu[gpu.info.uuid] = pids
            if (self._renewed_s if fresh else self._asked_s) < wanted_s:
                self._asked_s = time.monotonic()
                try:
                    if fresh:
                        self._slurm, self._renewed_s = Slurm(self._node_name), self._asked_s
                    all_pids = frozenset[int]().union(*self._pids_by_gpu.values())
                    self._given = self._slurm.allocations(self._layouts, all_pids)
                except WattsweepError as error:
                    self._given = Allocations(problem=str(error))
            return self._given


Ownership = ByProcesses | ByAllocation


def choose_ownership(source: str, boards: Sequence[GpuInfo], node_name: str | None) -> Ownership:
    source = one_of(source, SOURCES, "source of owners")
    if source == "slurm" or (source == "auto" and shutil.which("scontrol")):
        return ByAllocation(boards, node_name)
    return ByProcesses()
