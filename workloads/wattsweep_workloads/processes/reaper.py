"""The detached process that starts programs for a supervisor, and outlives it to end them.

It runs as two: the reaper proper, and a parent that only waits to inherit and end the tree
should the reaper be killed.
"""

import math
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from wattsweep_workloads.processes import channel, tree
from wattsweep_workloads.processes.program import (
    TIMED_OUT,
    Exit,
    OutputPipe,
    Program,
    describe_status,
)
from wattsweep_workloads.processes.spawn import spawn

_CHECK_OWNER_EVERY_S = 0.1  # where there is no pidfd: before Linux 5.3
_LONGEST_WAIT_S = 3600.0
_EMPTY_SCRATCH_EVERY_S = 60.0
_LONGEST_DRAIN_S = 5.0
_CHUNK_BYTES = 1 << 16
# Batch systems and service managers send these to every process, and mean them for the program.
_IGNORED_SIGNALS = ("TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "TSTP")


class _Owner:
    """The supervisor's process. End-of-file is not enough: a fork of it may hold the socket."""

    def __init__(self, pid: int) -> None:
        self.process = psutil.Process(pid)
        try:
            self.fds = [os.pidfd_open(pid)]
        except (AttributeError, OSError):
            self.fds = []


class _Reaper:
    def __init__(
        self, connection: socket.socket, owner: _Owner, grace_s: float, leave_running: bool
    ) -> None:
        self._connection = connection
        self._owner = owner
        self._grace_s = grace_s
        self._leave_running = leave_running
        self._copiers: list[threading.Thread] = []
        self._signals, wake_up = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake_up, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())

    def serve(self) -> None:
        """Raises EOFError when it is time to go."""
        channel.send(self._connection, os.getpid())
        while True:
            if self._wait(math.inf):
                request, fds = channel.receive(self._connection)
                if request is not None:  # else a request to end a program that had just ended
                    program, targets, pipes = request
                    ours = iter(fds)
                    fd_map = {target: next(ours) for target in targets}
                    pipes = [OutputPipe(next(ours), next(ours) if c else None) for c in pipes]
                    channel.send(self._connection, self._run(program, fd_map, pipes))

    def _run(self, program: Program, fds: dict[int, int], pipes: list[OutputPipe]) -> Exit:
        pid, start_s, problem = spawn(program, fds, may_outlive_us=self._leave_running)
        for fd in fds.values():
            os.close(fd)
        deadline_s = start_s + (program.timeout_s or math.inf)
        try:
            channel.send(self._connection, pid)
            ending = self._await_end(pid, deadline_s, self._is_told_to_stop)
            end_s = time.monotonic()
        except (EOFError, ConnectionError):
            self._take_over_output(pipes)
            if self._leave_running:
                with suppress(OSError):
                    os.killpg(pid, signal.SIGCONT)  # it may have been suspended with its owner
                self._await_end(pid, deadline_s, lambda left_s: self._idle(program, left_s))
            raise
        finally:
            tree.end_descendants(self._grace_s)
            if program.scratch_file:
                with suppress(OSError):
                    os.unlink(program.scratch_file)
            for copier in self._copiers:
                copier.join(_LONGEST_DRAIN_S)
        for fd in (fd for pipe in pipes for fd in pipe if fd is not None):
            os.close(fd)
        code, reason = ending or (TIMED_OUT, f"timed out after {program.timeout_s:g} s")
        return Exit(start_s, time.monotonic() if code else end_s, code, problem or reason)

    def _await_end(
        self, pid: int, deadline_s: float, wait: Callable[[float], bool]
    ) -> tuple[int, str] | None:
        """None at the deadline. `wait` says whether the program is to be stopped."""
        while True:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] == pid:
                    return describe_status(os.waitstatus_to_exitcode(child[1]))
            if (left_s := deadline_s - time.monotonic()) <= 0:
                return None
            if wait(left_s):
                return describe_status(-signal.SIGTERM)[0], "was stopped"

    def _is_told_to_stop(self, longest_s: float) -> bool:
        if has_spoken := self._wait(longest_s):
            channel.receive(self._connection)
        return has_spoken

    def _wait(self, longest_s: float) -> bool:
        """Sleeps until something happens, and says whether the supervisor has spoken."""
        owner = self._owner
        ready = self._sleep(
            [self._connection.fileno(), *owner.fds],
            min(longest_s, _LONGEST_WAIT_S if owner.fds else _CHECK_OWNER_EVERY_S),
        )
        if owner.fds[0] in ready if owner.fds else not tree.is_alive(owner.process):
            raise EOFError
        return self._connection.fileno() in ready

    def _idle(self, program: Program, longest_s: float) -> bool:
        """Without an owner nobody reads the scratch file, which must not fill the memory."""
        self._sleep([], min(longest_s, _EMPTY_SCRATCH_EVERY_S))
        if program.scratch_file:
            # The file is the user's, who could have put a link to one of root's in its place.
            with suppress(OSError):
                flags = os.O_WRONLY | os.O_TRUNC | os.O_NOFOLLOW | os.O_NONBLOCK
                os.close(os.open(program.scratch_file, flags))
        return False

    def _sleep(self, fds: list[int], longest_s: float) -> set[int]:
        ready = channel.readable([*fds, self._signals], longest_s)
        if self._signals in ready:
            os.read(self._signals, 4096)
        return ready

    def _take_over_output(self, pipes: list[OutputPipe]) -> None:
        """With nobody reading, the program's next line would block or kill it."""
        for pipe in pipes:
            self._copiers.append(threading.Thread(target=_copy, args=[pipe], daemon=True))
            self._copiers[-1].start()


def _copy(pipe: OutputPipe) -> None:
    with suppress(OSError):  # a terminal's end-of-file
        while data := os.read(pipe.from_fd, _CHUNK_BYTES):
            with suppress(OSError):
                while data and pipe.to_fd is not None:
                    data = data[os.write(pipe.to_fd, data) :]


def main(connection_fd: int, owner_pid: int, grace_s: float, leave_running: bool) -> None:
    connection = socket.socket(fileno=connection_fd)
    connection.set_inheritable(False)
    owner = _Owner(owner_pid)
    # Ray kills a dead worker's children, even in other sessions. So stop being its child.
    if os.fork():
        return
    os.setsid()
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())  # /dev/null, in place of the owner's pipe
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for name in _IGNORED_SIGNALS:
        signal.signal(signal.Signals[f"SIG{name}"], signal.SIG_IGN)
    tree.adopt_orphans()
    if reaper_pid := os.fork():
        os.waitpid(reaper_pid, 0)
        if not leave_running:
            tree.end_descendants(grace_s)
        return
    tree.adopt_orphans()
    with suppress(EOFError, ConnectionError):
        _Reaper(connection, owner, grace_s, leave_running).serve()


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), sys.argv[4] == "True")
    os._exit(0)  # three processes get here, and none has anything to tidy
