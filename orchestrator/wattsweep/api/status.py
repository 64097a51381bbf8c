"""What wattsweep has changed on this node, and putting it back."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, overload

from wattsweep_agents.backends import hardware
from wattsweep_agents.diagnosis.finding import within
from wattsweep_agents.diagnosis.node import advice_for_pods
from wattsweep_agents.guard import Claim, ClaimState, Recovery, list_claims, recover_all
from wattsweep_agents.guard.link import START_TIMEOUT_S
from wattsweep_agents.guard.state_dir import state_dir
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import GpuInfo


@dataclass(frozen=True)
class GpuOwner:
    """The run that holds a GPU. `pid` is the process that drives it, as its container counts."""

    user: str
    pid: int
    command: str
    since: datetime


@dataclass(frozen=True)
class GpuStatus:
    """A GPU that a run holds or has left changed. `message` says what, if anything, to do."""

    gpu_uuid: str
    label: str
    state: ClaimState
    changes: tuple[str, ...]
    owner: GpuOwner | None
    needs_restore: bool
    message: str


@dataclass(frozen=True)
class NodeStatus:
    """GPUs that wattsweep neither holds nor has left changed are not listed."""

    state_dir: Path
    gpus: tuple[GpuStatus, ...]
    needs_restore: bool


def status() -> NodeStatus:
    """List the GPUs that a run holds or has left changed on this node. Needs no root."""
    gpus = tuple(map(_gpu_status, list_claims()))
    return NodeStatus(state_dir(), gpus, any(gpu.needs_restore for gpu in gpus))


def _gpu_status(claim: Claim) -> GpuStatus:
    owner = None
    if held := claim.owner:
        owner = GpuOwner(
            held.user, held.agent.pid, held.command, datetime.fromisoformat(held.since)
        )
    return GpuStatus(
        gpu_uuid=claim.gpu_uuid,
        label=claim.gpu_label,
        state=claim.state,
        changes=tuple(map(str, claim.changes)),
        owner=owner,
        needs_restore=claim.needs_restore,
        message=claim.message,
    )


@dataclass(frozen=True)
class RestoreResult:
    """What became of each left-over journal, and the GPUs that live runs hold."""

    recoveries: tuple[Recovery, ...]
    held: tuple[GpuStatus, ...]

    @property
    def failures(self) -> tuple[Recovery, ...]:
        return tuple(recovery for recovery in self.recoveries if recovery.failed)


@overload
def restore(*, discard: bool = False, check_driver: Literal[False] = False) -> RestoreResult: ...
@overload
def restore(*, discard: bool = False, check_driver: Literal[True]) -> list[GpuInfo]: ...
def restore(*, discard: bool = False, check_driver: bool = False) -> RestoreResult | list[GpuInfo]:
    """Put back the GPUs that a killed run left changed, as their journals say. Needs root.

    A GPU that a live run holds is never touched. A GPU that could not be put back is listed in
    `failures`, and keeps its journal.

    Args:
        discard: set such a journal aside instead, and reset the GPU's clocks to those that the
            site declares. Its power limit stays as it is.
        check_driver: restore nothing, and return the driver's GPUs, or raise DriverError.
    """
    if check_driver:
        if discard:
            raise InputError("--check-driver changes nothing, and --discard does.", "Drop one.")
        with advice_for_pods():
            return within(START_TIMEOUT_S, hardware.discover)
    recoveries = tuple(recover_all(discard=discard))
    held = tuple(gpu for gpu in status().gpus if gpu.state is ClaimState.HELD)
    return RestoreResult(recoveries, held)
