"""Puts back the GPUs whose owner died together with its guard."""

import os
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from wattsweep_agents.guard.knobs import not_restored
from wattsweep_agents.guard.link import GuardLink, unpack_error
from wattsweep_agents.guard.listing import Claim, ClaimState, list_claims
from wattsweep_agents.guard.state_dir import state_dir
from wattsweep_core.errors import GpuBusyError, GpuError, RestoreError, WattsweepError


class Outcome(StrEnum):
    RESTORED = "restored"
    REBOOTED = "rebooted"  # nothing was left to undo
    DISCARDED = "discarded"
    FAILED = "failed"


@dataclass(frozen=True)
class Recovery:
    """What became of one left-over journal. No UUID means the state folder as a whole."""

    gpu_uuid: str | None
    outcome: Outcome
    message: str

    @property
    def failed(self) -> bool:
        return self.outcome is Outcome.FAILED


def recover_all(*, discard: bool = False) -> list[Recovery]:
    """Restore every journal that has no live owner. A failure is returned, not raised.

    With `discard`, a journal that cannot be read or carried out is set aside, and that GPU's clocks
    are reset as far as the driver allows.
    """
    try:
        claims = list_claims()
    except WattsweepError as error:
        return [Recovery(None, Outcome.FAILED, str(error))]
    recoveries = (_recover_claim(claim, discard) for claim in claims)
    return [recovery for recovery in recoveries if recovery]


def _recover_claim(claim: Claim, discard: bool) -> Recovery | None:
    if claim.owner and not claim.owner.is_leaving:
        return None
    if not os.access(state_dir(), os.W_OK, effective_ids=True):
        outcome = Outcome.FAILED if claim.needs_restore else Outcome.REBOOTED
        is_held = claim.state is ClaimState.HELD
        return None if is_held else Recovery(claim.gpu_uuid, outcome, claim.message)
    try:
        return recover(state_dir(), claim.gpu_uuid, claim.gpu_label, discard=discard)
    except RestoreError as error:
        return Recovery(claim.gpu_uuid, Outcome.FAILED, str(error))


def recover(folder: Path, uuid: str, label: str, *, discard: bool = False) -> Recovery | None:
    """Have a fresh guard process carry out one journal, or raise RestoreError.

    None if the GPU has a new owner, whose guard does the same before anything else.
    """
    try:
        link = GuardLink(folder, uuid, label, "wattsweep restore")
    except GpuError as error:
        raise not_restored(label, error.cause) from error
    try:
        reply = link.claim("recover", discard=discard)
    except (TimeoutError, EOFError) as error:
        link.end()
        raise not_restored(label, "The process that was to restore it hung or died.") from error
    finally:
        link.hang_up()
    if "error" not in reply:
        return Recovery(uuid, Outcome(reply["recovery"]["outcome"]), reply["recovery"]["message"])
    failure = unpack_error(reply["error"])
    if isinstance(failure, GpuBusyError):
        return None
    raise failure if isinstance(failure, RestoreError) else not_restored(label, failure.cause)
