"""The folder in which this machine keeps its journals and ownership locks."""

import os
import re
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from wattsweep_agents.guard.trust import resolve_trusted
from wattsweep_core.atomic import replacing
from wattsweep_core.errors import InputError

DEFAULT_STATE_DIR = Path("/var/lib/wattsweep")
UUID_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_-]*"


def state_dir() -> Path:
    return Path(os.environ.get("WATTSWEEP_STATE_DIR") or DEFAULT_STATE_DIR).absolute()


def daemon_socket() -> Path:
    return state_dir() / "daemon.sock"


def goes_through_daemon() -> bool:
    """Whoever can write a journal has a guard of their own; others ask the daemon, if any."""
    can_write = os.access(state_dir(), os.W_OK, effective_ids=True)
    return not can_write and os.path.exists(daemon_socket())


@dataclass(frozen=True)
class GpuFiles:
    """One GPU's files in a trusted state folder."""

    folder: Path
    uuid: str

    def __post_init__(self) -> None:
        if not re.fullmatch(UUID_PATTERN, self.uuid):
            raise InputError(f"{self.uuid!r} is not a GPU's UUID.", "`nvidia-smi -L` lists them.")

    @property
    def journal(self) -> Path:
        return self.folder / f"{self.uuid}.journal"

    @property
    def lasting(self) -> Path:
        return self.folder / f"{self.uuid}.lasting"

    @property
    def lock(self) -> Path:
        return self.folder / f"{self.uuid}.lock"

    @property
    def owner(self) -> Path:
        return self.folder / f"{self.uuid}.owner"


def list_gpu_files(folder: Path) -> list[GpuFiles]:
    """The GPUs that have a journal, a lasting setting or an owner. A missing folder has none."""
    try:
        trusted = resolve_trusted(folder)
    except FileNotFoundError:
        return []
    pattern = rf"({UUID_PATTERN})\.(journal|lasting|owner)"
    matches = (re.fullmatch(pattern, name) for name in os.listdir(trusted))
    return [GpuFiles(trusted, uuid) for uuid in sorted({m[1] for m in matches if m})]


def publishing(path: Path, *, keep_open: bool = False) -> AbstractContextManager[BinaryIO]:
    """Replaces `path` with a file that is on disk and that everybody can read.

    Only the GPU's owner may call this.
    """
    return replacing(path, mode=0o644, sync_folder=True, keep_open=keep_open)
