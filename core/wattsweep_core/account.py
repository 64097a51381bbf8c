"""The user on whose behalf wattsweep acts when it runs under sudo, and that user's variables."""

import os
import pwd
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import CDLL
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

# What Debian, Ubuntu, Red Hat and SUSE make sudo's secure_path from.
SYSTEM_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")
_SUDO_NAMES = ("sudo", "sudo.ws", "sudo-rs")


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int
    home: str

    @property
    def group_ids(self) -> list[int]:
        return os.getgrouplist(self.name, self.gid)


def invoking_account() -> Account | None:
    """Who called sudo, or None when this process already is its user."""
    uid_text = os.environ.get("SUDO_UID", "")
    if os.geteuid() != 0 or not uid_text.isdecimal() or int(uid_text) == 0:
        return None
    uid = int(uid_text)
    try:
        entry = pwd.getpwuid(uid)
        name, gid, home = entry.pw_name, entry.pw_gid, entry.pw_dir
    except KeyError:
        name, gid, home = os.environ.get("SUDO_USER", uid_text), uid, "/"
    gid_text = os.environ.get("SUDO_GID", "")
    return Account(name, uid, int(gid_text) if gid_text.isdecimal() else gid, home)


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"


def calling_user() -> str:
    account = invoking_account()
    return account.name if account else user_name(os.geteuid())


@dataclass(frozen=True)
class SudoCall:
    """What a sudo process was started with, before it reset the environment."""

    argv: tuple[str, ...]
    environment: dict[str, str] = field(repr=False)


def is_under_sudo() -> bool:
    return "SUDO_UID" in os.environ


def sudo_calls() -> Iterator[SudoCall]:
    """The sudo processes above this one, nearest first, as far as they can be read.

    sudo's own process is asked, not its parent: /proc shows only what a process began with, so a
    shell's lacks whatever was exported since. The caller chose these values, so root must never
    take them for its own.
    """
    pid = os.getppid() if is_under_sudo() else 0
    while pid:
        folder = Path("/proc", str(pid))
        try:
            name, _, rest = (folder / "stat").read_bytes().partition(b"(")[2].rpartition(b")")
            if os.fsdecode(name) in _SUDO_NAMES:
                pairs = (entry.partition("=") for entry in _strings(folder / "environ"))
                environment = {key: value for key, equals, value in pairs if key and equals}
                yield SudoCall(_strings(folder / "cmdline"), environment)
        except OSError:
            return
        pid = int(rest.split()[1])


def job_environment() -> dict[str, str]:
    """The variables for a command that runs as the invoking user: ours, and those sudo dropped."""
    call = next(sudo_calls(), None) if invoking_account() else None
    if call is None:
        return dict(os.environ)
    environment = {**call.environment, **os.environ}
    before_the_job = takewhile(lambda word: word not in ("--", "--env"), call.argv)
    names_a_path = any(word.startswith("PATH=") for word in before_the_job)
    if "PATH" in call.environment and not names_a_path:
        ours = os.get_exec_path()
        # As when a script under sudo has activated a virtual environment.
        added_since = takewhile(lambda folder: folder not in SYSTEM_PATH, ours)
        folders = [*added_since, *os.get_exec_path(call.environment), *ours]
        environment["PATH"] = os.pathsep.join(dict.fromkeys(folders))
    return environment


def _strings(path: Path) -> tuple[str, ...]:
    return tuple(os.fsdecode(path.read_bytes()).removesuffix("\0").split("\0"))


_thread_state = threading.local()


@contextmanager
def as_invoking_user() -> Iterator[None]:
    """File access in this thread is the invoking user's, so new files belong to that user.

    Writing as root and changing the owner afterwards would follow links that the user planted.
    """
    account = invoking_account()
    if account is None or getattr(_thread_state, "switched", False):
        yield
        return
    libc = CDLL(None)
    libc.setfsgid(account.gid)
    libc.setfsuid(account.uid)
    _thread_state.switched = True
    try:
        yield
    finally:
        _thread_state.switched = False
        libc.setfsuid(os.geteuid())
        libc.setfsgid(os.getegid())
