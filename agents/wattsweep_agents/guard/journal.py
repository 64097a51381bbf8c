"""The record on disk of what was changed on a GPU, and what was there before."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

from wattsweep_agents.guard.knobs import Change, Control, Value
from wattsweep_agents.guard.state_dir import GpuFiles, publishing
from wattsweep_agents.guard.trust import UntrustedPathError, open_trusted
from wattsweep_core.errors import GpuError, RestoreError

FORMAT = 1
_Record = TypeVar("_Record")
_DISCARD = "`sudo wattsweep restore --discard` unlocks that GPU's clocks and sets the file aside."


class UnreadableJournalError(RestoreError):
    """The journal is damaged, untrusted or from a later version."""


def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


@dataclass(frozen=True)
class Journal:
    gpu_uuid: str
    gpu_label: str
    boot_id: str
    changed_by: str
    changes: tuple[Change, ...]

    @property
    def is_from_earlier_boot(self) -> bool:
        return self.boot_id != boot_id()

    @property
    def reboot_note(self) -> str:
        return f"{self.gpu_label} was left changed, but a reboot has reset it since."


def write_journal(files: GpuFiles, journal: Journal) -> None:
    """Returns once it is on disk. A journal without changes is removed."""
    document = {"format": FORMAT, **asdict(journal)}
    write_document(files.journal, document if journal.changes else None)


def read_journal(files: GpuFiles) -> Journal | None:
    return read_document(files.journal, files.uuid, FORMAT, _parse)


def write_document(path: Path, document: dict[str, Any] | None) -> None:
    """None removes the file."""
    try:
        if document is None:
            path.unlink(missing_ok=True)
            return
        with publishing(path) as file:
            file.write(json.dumps(document, indent=1).encode() + b"\n")
    except OSError as error:
        raise GpuError(
            f"The journal {path} cannot be written: {error.strerror}.",
            "No GPU is changed without one. Make room there, or set WATTSWEEP_STATE_DIR.",
        ) from error


def read_document(
    path: Path, uuid: str, known_format: int, parse: Callable[[dict[str, Any]], _Record]
) -> _Record | None:
    """`parse` raises ValueError, KeyError or TypeError for what it does not understand."""
    doubt = f"{uuid} may have been left changed."
    try:
        with open_trusted(path) as file:
            document = json.load(file)
        if document["format"] > known_format:
            raise UnreadableJournalError(
                f"{doubt} Its journal {path} has format {document['format']}, "
                f"and this wattsweep reads format {known_format}.",
                f"Run `restore` with the newer wattsweep that wrote it. Failing that, {_DISCARD}",
            )
        if document["format"] != known_format or document["gpu_uuid"] != uuid:
            raise ValueError("not a journal of this GPU")
        return parse(document)
    except FileNotFoundError:
        return None
    except UntrustedPathError as error:
        raise UnreadableJournalError(f"{doubt} {error.cause}", _DISCARD) from error
    except OSError as error:
        cause = f"{doubt} Its journal {path} cannot be read: {error.strerror}."
        raise UnreadableJournalError(cause, "Run `sudo wattsweep restore`.") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        cause = f"{doubt} Its journal {path} is damaged."
        raise UnreadableJournalError(cause, _DISCARD) from error


def _parse(document: dict[str, Any]) -> Journal:
    texts = [document[key] for key in ("gpu_uuid", "gpu_label", "boot_id", "changed_by")]
    changes = tuple(parse_change(entry) for entry in document["changes"])
    if not (changes and all(isinstance(text, str) and text for text in texts)):
        raise ValueError("a field is missing")
    return Journal(texts[0], texts[1], texts[2], texts[3], changes)


def parse_change(entry: dict[str, Any]) -> Change:
    control = Control(entry["control"])
    was_unlocked = control.is_lock and entry["found"] is None
    found = None if was_unlocked else _parse_value(control, entry["found"])
    return Change(control, found, _parse_value(control, entry["requested"]), entry["confirmed"])


def _parse_value(control: Control, numbers: Any) -> Value:
    length = 1 if control is Control.POWER_LIMIT else 2
    if len(numbers) != length or not all(type(n) in (int, float) and 0 <= n < 1e6 for n in numbers):
        raise ValueError(f"not a value for {control}")
    return tuple(numbers)
