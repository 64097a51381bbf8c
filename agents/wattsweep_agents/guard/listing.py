"""What is changed on this machine now, and by whom. It only reads, and any user may call it."""

from dataclasses import dataclass
from enum import StrEnum

from wattsweep_agents.guard.journal import UnreadableJournalError, read_journal
from wattsweep_agents.guard.knobs import Change, not_restored
from wattsweep_agents.guard.lasting import Lasting, combined, read_lasting
from wattsweep_agents.guard.owner import Owner, live_owner
from wattsweep_agents.guard.state_dir import GpuFiles, list_gpu_files, state_dir
from wattsweep_core.errors import WattsweepError


class ClaimState(StrEnum):
    HELD = "held"  # by a live run, which will put it back
    LEFT_CHANGED = "left_changed"
    REBOOTED = "rebooted"  # left changed before the last boot, which reset it
    UNREADABLE = "unreadable"
    NOT_APPLIED = "not_applied"  # a lasting setting, after a reboot or a kill


@dataclass(frozen=True)
class Claim:
    """A GPU that has an owner, a journal or both. `message` says what to do about it."""

    gpu_uuid: str
    gpu_label: str
    state: ClaimState
    message: str
    changes: tuple[Change, ...] = ()
    owner: Owner | None = None

    @property
    def needs_restore(self) -> bool:
        return self.state not in (ClaimState.HELD, ClaimState.REBOOTED)


def list_claims() -> list[Claim]:
    """Raises WattsweepError if the state folder cannot be read, or cannot be trusted."""
    try:
        claims = map(_read_claim, list_gpu_files(state_dir()))
        return [claim for claim in claims if claim]
    except OSError as error:
        raise WattsweepError(
            f"The state folder {state_dir()} cannot be read: {error.strerror}.",
            "Run this with sudo, or correct WATTSWEEP_STATE_DIR.",
        ) from error


def _read_claim(files: GpuFiles) -> Claim | None:
    # Asked on both sides of the journal, so that a run that starts or ends meanwhile is seen.
    owner = live_owner(files)
    try:
        journal, lasting, problem = read_journal(files), read_lasting(files), None
    except UnreadableJournalError as error:
        journal, lasting, problem = None, None, error
    owner = live_owner(files) or owner
    uuid, changes = files.uuid, journal.changes if journal else ()
    if owner and not (changes and owner.agent.has_ended):
        message = f"{owner.gpu_label} is held by {owner}, which will put it back."
        return Claim(uuid, owner.gpu_label, ClaimState.HELD, message, changes, owner)
    if problem:
        return Claim(uuid, uuid, ClaimState.UNREADABLE, str(problem))
    unapplied = _unapplied(lasting) if lasting and not lasting.is_in_force else None
    if journal is None or (journal.is_from_earlier_boot and unapplied and unapplied.needs_restore):
        return unapplied
    label = journal.gpu_label
    if journal.is_from_earlier_boot:
        return Claim(uuid, label, ClaimState.REBOOTED, journal.reboot_note)
    message = str(not_restored(label, f"It was left by {journal.changed_by}.", changes))
    return Claim(uuid, label, ClaimState.LEFT_CHANGED, message, changes)


def _unapplied(lasting: Lasting) -> Claim:
    uuid, label, now = lasting.gpu_uuid, lasting.gpu_label, lasting.in_this_boot()
    if now.settled:
        return Claim(uuid, label, ClaimState.REBOOTED, lasting.reboot_note)
    why = "a change of it did not finish" if now is lasting else "the machine has rebooted"
    message = (
        f"{label} is not at its lasting setting ({combined(now.holds)}): {why}. "
        "Run `sudo wattsweep restore`."
    )
    return Claim(uuid, label, ClaimState.NOT_APPLIED, message, now.changes)
