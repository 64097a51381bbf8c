"""One owner per GPU, across processes, users and containers that share the state folder.

Whoever can open a file can lock it, so the lock that excludes is on a file that other users cannot
open. They learn of the owner from a second, readable file, which is write-locked while it is true.
The kernel drops both locks when the guard process ends, however it ends.
"""

import fcntl
import json
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO

from wattsweep_agents.guard.state_dir import GpuFiles, publishing
from wattsweep_agents.guard.trust import UntrustedPathError, open_trusted
from wattsweep_core.errors import GpuBusyError


def _namespace() -> int:
    return os.stat("/proc/self/ns/pid").st_ino


def _start_ticks(pid: int) -> int | None:
    """None once the process has ended, even if nobody has reaped it yet."""
    try:
        # The command's name may itself hold spaces and brackets.
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return None
    return None if not fields or fields[0] in (b"Z", b"X") else int(fields[19])


@dataclass(frozen=True)
class ProcessId:
    pid: int
    start_ticks: int | None
    namespace: int

    @classmethod
    def current(cls) -> "ProcessId":
        return cls.of(os.getpid())

    @classmethod
    def of(cls, pid: int) -> "ProcessId":
        return cls(pid, _start_ticks(pid), _namespace())

    @property
    def has_ended(self) -> bool:
        """False for a process of another container, about which nothing can be known."""
        return self.namespace == _namespace() and _start_ticks(self.pid) != self.start_ticks

    def wait(self, timeout_s: float) -> bool:
        deadline_s = time.monotonic() + timeout_s
        while not self.has_ended and time.monotonic() < deadline_s:
            time.sleep(0.005)
        return self.has_ended

    def kill(self) -> None:
        if self.namespace == _namespace() and not self.has_ended:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(self.pid, signal.SIGKILL)


# How long a guard that should be on its way out gets, before it counts as hung.
HANDOVER_S = 5.0


@dataclass(frozen=True)
class Owner:
    gpu_label: str
    user: str
    command: str
    since: str  # ISO 8601
    agent: ProcessId
    guard: ProcessId
    only_recovering: bool = False  # or changing a lasting setting: either is over in a moment

    @property
    def is_leaving(self) -> bool:
        return self.only_recovering or self.agent.has_ended or self.guard.has_ended

    def __str__(self) -> str:
        return f"{self.user} (pid {self.agent.pid}, `{self.command}`, since {self.since})"


def live_owner(files: GpuFiles) -> Owner | None:
    """Who holds the GPU now. Any user may ask, but not the guard that holds it."""
    try:
        with open_trusted(files.owner) as file:
            if _try_lock(file, fcntl.LOCK_SH):
                return None
            record = json.load(file)
        processes = {key: ProcessId(**record[key]) for key in ("agent", "guard")}
        return Owner(**{**record, **processes})
    except (OSError, UntrustedPathError, ValueError, KeyError, TypeError):
        # The record only explains; whether the GPU is free is for the private lock to say.
        return None


def busy(label: str, owner: Owner | None) -> GpuBusyError:
    return GpuBusyError(
        f"{label} is held by {owner or 'another wattsweep'}.",
        "Wait for that run or stop it, or choose another GPU with --gpus.",
    )


@contextmanager
def owning(files: GpuFiles, owner: Owner) -> Iterator[None]:
    with open_trusted(files.lock, os.O_RDWR | os.O_CREAT) as lock:
        _acquire(lock, files, owner.gpu_label)
        with publishing(files.owner, keep_open=True) as record:
            fcntl.lockf(record, fcntl.LOCK_EX)
            record.write(json.dumps(asdict(owner), indent=1).encode())
        with record:  # closing it gives up its lock
            try:
                yield
            finally:
                files.owner.unlink(missing_ok=True)


def _acquire(lock: BinaryIO, files: GpuFiles, label: str) -> None:
    started_s = time.monotonic()
    while not _try_lock(lock, fcntl.LOCK_EX):
        holder = live_owner(files)
        waited_s = time.monotonic() - started_s
        if (holder and not holder.is_leaving) or waited_s > 2 * HANDOVER_S:
            raise busy(label, holder)
        if holder and holder.agent.has_ended and waited_s > HANDOVER_S:
            # A hung guard whose agent is gone has nobody else to end it.
            holder.guard.kill()
        time.sleep(0.02)


def _try_lock(file: BinaryIO, kind: int) -> bool:
    try:
        fcntl.lockf(file, kind | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True
