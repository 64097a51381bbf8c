"""What a supervisor is asked to run, and how that ended."""

import os
import signal
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from wattsweep_core.account import Account

# The exit codes of shells and of timeout(1).
TIMED_OUT = 124
NOT_EXECUTABLE = 126
NOT_FOUND = 127
_KILLED_BY_SIGNAL = 128


@dataclass(frozen=True)
class Program:
    argv: tuple[str, ...]  # the first is looked up on the PATH of `env`
    env: Mapping[str, str] = field(repr=False, hash=False)
    cwd: str = "/"
    account: Account | None = None  # also sets HOME, USER and LOGNAME
    timeout_s: float | None = None
    scratch_file: str | None = None  # removed when the tree has ended, even if the caller is dead


class OutputPipe(NamedTuple):
    """Where the caller reads a program's output, and where it copies that to, if anywhere."""

    from_fd: int
    to_fd: int | None


@dataclass(frozen=True)
class Exit:
    """The program's own start and end, on the monotonic clock. Its tree has ended too.

    After a failure the end is the tree's, since what is left may work on through its grace period.
    """

    start_s: float
    end_s: float
    code: int  # as a shell would give it; 0 is success
    reason: str  # completes a sentence: "exited with code 3", "was killed by SIGSEGV"


def describe_status(returncode: int) -> tuple[int, str]:
    """The code and reason for an exit status, which is negative after a signal."""
    if returncode >= 0:
        return returncode, f"exited with code {returncode}"
    try:
        name = signal.Signals(-returncode).name
    except ValueError:
        name = f"signal {-returncode}"
    return _KILLED_BY_SIGNAL - returncode, f"was killed by {name}"


def find_program(name: str, env: Mapping[str, str], cwd: str) -> str | None:
    """The file that a shell would try to run. It may yet prove not to be executable."""
    if os.sep in name:
        path = os.path.join(cwd, name)
        return path if os.path.exists(path) else None
    candidates = (os.path.join(cwd, folder, name) for folder in os.get_exec_path(env))
    files = [path for path in candidates if os.path.isfile(path)]
    return min(files, key=lambda path: not os.access(path, os.X_OK), default=None)
