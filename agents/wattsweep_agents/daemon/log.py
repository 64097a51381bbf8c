"""What the daemon tells of its work."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

from wattsweep_core.setting import Setting
from wattsweep_core.text import printable


class Happened(StrEnum):
    READY = "ready"
    CLAIMED = "claimed"
    CHANGING = "changing"  # told before the change, so that a kill hides none
    APPLIED = "applied"  # a pod's profile
    RELEASED = "released"
    REFUSED = "refused"
    RESTORED = "restored"
    OVERWRITTEN = "overwritten"  # a lasting setting, by another writer
    FAILED = "failed"


@dataclass(frozen=True)
class DaemonEvent:
    """One line of the daemon's log. `uid` and `pid` are the caller's, from the kernel."""

    event: Happened
    message: str
    gpu_uuid: str | None = None
    uid: int | None = None
    pid: int | None = None
    setting: Setting | None = None
    time: datetime = field(default_factory=lambda: datetime.now().astimezone())

    def __str__(self) -> str:
        caller = "" if self.uid is None else f" uid={self.uid} pid={self.pid}"
        return printable(f"{self.event}{caller}: {self.message}")


OnEvent = Callable[[DaemonEvent], None]
