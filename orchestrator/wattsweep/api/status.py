"""What wattsweep has changed on this node, and putting it back."""

from concurrent.futures import Future, wait
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Literal, overload

from wattsweep_agents.backends import hardware
from wattsweep_agents.diagnosis.finding import within
from wattsweep_agents.diagnosis.node import advice_for_pods
from wattsweep_agents.guard import Claim, ClaimState, Recovery, list_claims, recover_all
from wattsweep_agents.guard.knobs import Control
from wattsweep_agents.guard.lasting import Hold, Lasting, combined, list_lasting
from wattsweep_agents.guard.link import START_TIMEOUT_S
from wattsweep_agents.guard.other_writers import other_writers
from wattsweep_agents.guard.state_dir import state_dir
from wattsweep_core.errors import InputError, WattsweepError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.setting import Setting
from wattsweep_core.threads import in_daemon_thread

_DRIVER_PATIENCE_S = 10.0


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
class LastingStatus:
    """A GPU with a lasting setting. `overwritten` says where something else has changed it.

    If the GPU could not be checked, `in_force` is None and `unchecked` says why.
    """

    gpu_uuid: str
    label: str
    setting: Setting
    holds: tuple[Hold, ...]
    in_force: bool | None
    overwritten: tuple[str, ...]
    unchecked: str | None = None


@dataclass(frozen=True)
class NodeStatus:
    """`gpus` are those that a run holds or that need restoring."""

    state_dir: Path
    gpus: tuple[GpuStatus, ...]
    needs_restore: bool
    lasting: tuple[LastingStatus, ...] = ()


def status() -> NodeStatus:
    """List the GPUs that are held, left changed or at a lasting setting here. Needs no root."""
    gpus = tuple(map(_gpu_status, list_claims()))
    return NodeStatus(state_dir(), gpus, any(gpu.needs_restore for gpu in gpus), _lasting())


def _lasting() -> tuple[LastingStatus, ...]:
    records = [record for record in list_lasting() if record.in_this_boot().holds]
    records.sort(key=lambda record: (len(record.gpu_label), record.gpu_label))  # by index
    looks = [in_daemon_thread(partial(other_writers, r, hardware.open_reader)) for r in records]
    wait(looks, _DRIVER_PATIENCE_S)  # a hung driver must not hang `status`
    return tuple(map(_lasting_status, records, looks))


def _lasting_status(record: Lasting, look: "Future[dict[Control, str]]") -> LastingStatus:
    signs: tuple[str, ...] = ()
    unchecked = None
    try:
        signs = tuple(look.result(timeout=0).values())
    except TimeoutError:
        unchecked = f"The driver did not answer within {_DRIVER_PATIENCE_S:g} s."
    except WattsweepError as error:
        unchecked = error.cause
    holds = record.in_this_boot().holds
    in_force = record.is_in_force and (None if unchecked else not signs)
    return LastingStatus(
        record.gpu_uuid, record.gpu_label, combined(holds), holds, in_force, signs, unchecked
    )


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

    After a reboot, it also sets what `apply(persist=True)` asked for.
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
    held = tuple(_gpu_status(claim) for claim in list_claims() if claim.state is ClaimState.HELD)
    return RestoreResult(recoveries, held)
