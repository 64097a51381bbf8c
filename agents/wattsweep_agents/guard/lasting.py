"""The record on disk of the settings that outlast a command, and of who holds each."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any

from wattsweep_agents.guard.journal import boot_id, parse_change, read_document, write_document
from wattsweep_agents.guard.knobs import Change, Control, Value
from wattsweep_agents.guard.state_dir import GpuFiles, list_gpu_files, state_dir
from wattsweep_core.errors import RestoreError
from wattsweep_core.setting import Knob, Setting

FORMAT = 1


@dataclass(frozen=True)
class Hold:
    """One holder's setting for one GPU."""

    holder: str  # such as "apply" or "slurm job 42"
    setting: Setting
    profile: str | None
    persist: bool  # across a reboot
    user: str
    since: str  # ISO 8601


def combined(holds: Sequence[Hold]) -> Setting:
    """The lowest value of each knob, so that no holder lifts another's cap."""
    lowest: dict[str, Any] = {
        knob.value: min(filter(None, (hold.setting.get(knob) for hold in holds)), default=None)
        for knob in Knob
    }
    return Setting(**lowest)


@dataclass(frozen=True)
class Lasting:
    """`holds` say what is wanted, and `changes` how to undo what has been done for them."""

    gpu_uuid: str
    gpu_label: str
    boot_id: str
    holds: tuple[Hold, ...] = ()
    changes: tuple[Change, ...] = ()
    # False from before the first setter until after the last, so that a kill is noticed.
    settled: bool = True

    @property
    def is_in_force(self) -> bool:
        return self.settled and self.boot_id == boot_id()

    @property
    def reboot_note(self) -> str:
        return (
            f"{self.gpu_label} had a lasting setting without --persist, which a reboot has ended."
        )

    @property
    def locks(self) -> dict[Control, Value]:
        changes = self.in_this_boot().changes
        return {change.control: change.requested for change in changes if change.control.is_lock}

    def in_this_boot(self) -> "Lasting":
        """A reboot undoes every change, and ends the holds that do not persist."""
        if self.boot_id == boot_id():
            return self
        holds = tuple(hold for hold in self.holds if hold.persist)
        return replace(self, boot_id=boot_id(), holds=holds, changes=(), settled=not holds)


def write_lasting(files: GpuFiles, lasting: Lasting) -> None:
    """Returns once it is on disk. A record with nothing to keep or to undo is removed."""
    is_empty = not (lasting.holds or lasting.changes)
    write_document(files.lasting, None if is_empty else {"format": FORMAT, **asdict(lasting)})


def read_lasting(files: GpuFiles) -> Lasting | None:
    """Raises UnreadableJournalError."""
    return read_document(files.lasting, files.uuid, FORMAT, _parse)


def list_lasting() -> list[Lasting]:
    """The records of this node that can be read. `list_claims` tells of the others."""
    records = []
    for files in list_gpu_files(state_dir()):
        try:
            if lasting := read_lasting(files):
                records.append(lasting)
        except RestoreError:
            continue
    return records


def parse_hold(entry: dict[str, Any]) -> Hold:
    setting = Setting(**entry["setting"])
    for knob in setting.knobs:
        value: Any = setting.get(knob)
        kinds = (int, float) if knob is Knob.POWER else (int,)
        if type(value) not in kinds or not 0 < value < 1e6:
            raise ValueError(f"not a {knob.noun}")
    hold = Hold(**{**entry, "setting": setting})
    texts = (hold.holder, hold.user, "" if hold.profile is None else hold.profile)
    if not all(isinstance(text, str) for text in texts) or type(hold.persist) is not bool:
        raise ValueError("not a hold")
    datetime.fromisoformat(hold.since)
    return hold


def _parse(document: dict[str, Any]) -> Lasting:
    texts = [document[key] for key in ("gpu_uuid", "gpu_label", "boot_id")]
    if not all(isinstance(text, str) for text in texts) or type(document["settled"]) is not bool:
        raise ValueError("a field is missing")
    holds = tuple(map(parse_hold, document["holds"]))
    changes = tuple(map(parse_change, document["changes"]))
    return Lasting(texts[0], texts[1], texts[2], holds, changes, document["settled"])
