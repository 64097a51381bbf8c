"""Forks and becomes the program. Only for the reaper, which has a single thread."""

import errno
import fcntl
import os
import pickle
import signal
import time
from collections.abc import Mapping
from typing import BinaryIO, NamedTuple, NoReturn

from wattsweep_core.account import Account
from wattsweep_workloads.processes.program import NOT_EXECUTABLE, NOT_FOUND, Program, find_program
from wattsweep_workloads.processes.tree import die_with_parent


class Spawned(NamedTuple):
    pid: int
    start_s: float
    problem: str | None = None  # why it could not start


def spawn(program: Program, fds: Mapping[int, int], *, may_outlive_us: bool) -> Spawned:
    """`fds` maps the program's descriptor numbers to ours."""
    read_end, write_end = os.pipe()
    if (pid := os.fork()) == 0:
        _become(program, fds, write_end, may_outlive_us)
    os.close(write_end)
    start_s, problem = time.monotonic(), None
    with open(read_end, "rb") as report:  # exec closes the other end
        while report.peek(1):
            start_s, problem = pickle.load(report)
    return Spawned(pid, start_s, problem)


def _become(
    program: Program, fds: Mapping[int, int], report_fd: int, may_outlive_us: bool
) -> NoReturn:
    code = NOT_EXECUTABLE
    try:
        above_targets = max([2, *fds]) + 1
        with open(_copy_above(report_fd, above_targets), "wb", buffering=0) as report:
            doing = "be started"
            try:
                _reset_signals()
                os.setsid()
                copies = {target: _copy_above(fd, above_targets) for target, fd in fds.items()}
                for target, fd in copies.items():
                    os.dup2(fd, target)
                env = dict(program.env)
                if account := program.account:
                    doing = f"be run as {account.name}"
                    _switch_user(account)
                    env.update(HOME=account.home, USER=account.name, LOGNAME=account.name)
                if not may_outlive_us:
                    die_with_parent()  # after the switch, which would clear it
                doing = f"enter {program.cwd}"
                os.chdir(program.cwd)
                doing = "be started"
                _execute(program.argv, env, report)
            except Exception as error:
                if isinstance(error, FileNotFoundError):
                    code = NOT_FOUND
                _report(report, f"could not {doing}: {getattr(error, 'strerror', None) or error}")
    finally:
        os._exit(code)


def _copy_above(fd: int, lowest: int) -> int:
    return fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, lowest)


def _reset_signals() -> None:
    """Ignored signals would stay ignored across exec, and Python ignores SIGPIPE."""
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)


def _switch_user(account: Account) -> None:
    if account.uid != os.geteuid():
        os.setgroups(account.group_ids)
        os.setgid(account.gid)
        os.setuid(account.uid)


def _execute(argv: tuple[str, ...], env: Mapping[str, str], report: BinaryIO) -> NoReturn:
    if (path := find_program(argv[0], env, cwd="")) is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
    _report(report, None)  # the last thing before exec, so that the job is not charged for ours
    try:
        os.execve(path, argv, env)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        with open(path, "rb") as file:
            if b"\0" in file.read(80):
                raise
    os.execve("/bin/sh", ["sh", path, *argv[1:]], env)  # a script without #!, as shells run it


def _report(report: BinaryIO, problem: str | None) -> None:
    report.write(pickle.dumps((time.monotonic(), problem)))
