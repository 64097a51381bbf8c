"""The detached process that starts programs for a supervisor, and outlives it to end them.

It runs as two: the reaper proper, and a parent that only waits to inherit and end the tree
should the reaper be killed.
"""

import math
import os
import signal
import socket
import sys
import time
from contextlib import suppress

import psutil

from wattsweep_workloads.processes import channel, tree
from wattsweep_workloads.processes.program import TIMED_OUT, Exit, Program, describe_status
from wattsweep_workloads.processes.spawn import spawn

_CHECK_OWNER_EVERY_S = 0.1  # where there is no pidfd: before Linux 5.3
_LONGEST_WAIT_S = 3600.0
_ENDING_SIGNALS = frozenset({signal.SIGTERM, signal.SIGINT, signal.SIGHUP})


class _Owner:
    """The supervisor's process. End-of-file is not enough: a fork of it may hold the socket."""

    def __init__(self, pid: int) -> None:
        self.process = psutil.Process(pid)
        try:
            self.fds = [os.pidfd_open(pid)]
        except (AttributeError, OSError):
            self.fds = []


class _Reaper:
    def __init__(self, connection: socket.socket, owner: _Owner, grace_s: float) -> None:
        self._connection = connection
        self._owner = owner
        self._grace_s = grace_s
        self._signals, wake_up = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake_up, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, *_ENDING_SIGNALS):
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def serve(self) -> None:
        """Raises EOFError when it is time to go."""
        channel.send(self._connection, os.getpid())
        while True:
            if self._wait(math.inf):
                request, fds = channel.receive(self._connection)
                if request is not None:  # else a request to end a program that had just ended
                    program, targets = request
                    fd_map = dict(zip(targets, fds, strict=True))
                    channel.send(self._connection, self._run(program, fd_map))

    def _run(self, program: Program, fds: dict[int, int]) -> Exit:
        try:
            pid, start_s, problem = spawn(program, fds)
            for fd in fds.values():
                os.close(fd)
            channel.send(self._connection, pid)
            code, reason = self._await_end(pid, start_s, program.timeout_s or math.inf)
            return Exit(start_s, time.monotonic(), code, problem or reason)
        finally:
            tree.end_descendants(self._grace_s)
            if program.scratch_file:
                with suppress(OSError):
                    os.unlink(program.scratch_file)

    def _await_end(self, pid: int, start_s: float, timeout_s: float) -> tuple[int, str]:
        while True:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == pid:
                    return describe_status(os.waitstatus_to_exitcode(child[1]))
            if (left_s := start_s + timeout_s - time.monotonic()) <= 0:
                return TIMED_OUT, f"timed out after {timeout_s:g} s"
            if self._wait(left_s):
                channel.receive(self._connection)
                return describe_status(-signal.SIGTERM)[0], "was stopped"

    def _wait(self, longest_s: float) -> bool:
        """Sleeps until something happens, and says whether the supervisor has spoken."""
        owner = self._owner
        ready = channel.readable(
            [self._connection.fileno(), self._signals, *owner.fds],
            min(longest_s, _LONGEST_WAIT_S if owner.fds else _CHECK_OWNER_EVERY_S),
        )
        owner_died = owner.fds[0] in ready if owner.fds else not tree.is_alive(owner.process)
        signals = os.read(self._signals, 4096) if self._signals in ready else b""
        if owner_died or _ENDING_SIGNALS.intersection(signals):
            raise EOFError
        return self._connection.fileno() in ready


def main(connection_fd: int, owner_pid: int, grace_s: float) -> None:
    connection = socket.socket(fileno=connection_fd)
    connection.set_inheritable(False)
    owner = _Owner(owner_pid)
    # Ray kills a dead worker's children, even in other sessions. So stop being its child.
    if os.fork():
        return
    os.setsid()
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())  # /dev/null, in place of the owner's pipe
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number in _ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    tree.adopt_orphans()
    if reaper_pid := os.fork():
        os.waitpid(reaper_pid, 0)
        tree.end_descendants(grace_s)
        return
    tree.adopt_orphans()
    with suppress(EOFError, ConnectionError):
        _Reaper(connection, owner, grace_s).serve()


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
    os._exit(0)  # three processes get here, and none has anything to tidy
