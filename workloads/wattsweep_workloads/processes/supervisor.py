"""The caller's side of a supervised program."""

import fcntl
import os
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn, Self

import psutil

from wattsweep_core.errors import WorkloadFailedError
from wattsweep_core.interpreter import module_argv
from wattsweep_workloads.processes import channel, tree
from wattsweep_workloads.processes.program import Exit, OutputPipe, Program

_REAPER = "wattsweep_workloads.processes.reaper"


class Supervisor:
    """Runs one program at a time, as often as asked, and lets none of its processes outlive it.

    The whole tree ends, daemons included, when the program exits or times out, on `end` or
    `close`, and when this process dies in any way. Each process gets SIGTERM, then SIGKILL after
    `grace_s`. A detached reaper process sees to that. Construction starts it, in about 0.1 s;
    a launch then takes a few milliseconds. The program has default signal handling and a session
    of its own, so Ctrl-C reaches only the caller. With `leave_running`, the death of this process
    leaves the program to run to its own end.

        ours, theirs = socket.socketpair()
        with Supervisor() as supervisor:
            supervisor.launch(Program(argv, os.environ), fds={3: theirs.fileno(), 2: 2})
            theirs.close()            # the program has it as descriptor 3
            ...                       # talk over `ours`; end-of-file means that it has died
            ended = supervisor.poll(wait_s=5)
            print("The worker", ended.reason if ended else "still runs")

    Use it from one thread at a time; `process_ids` and `send_signal` may be called from any.
    """

    def __init__(self, *, grace_s: float = 2.0, leave_running: bool = False) -> None:
        self._grace_s, self._leave_running = grace_s, leave_running
        self._longest_ending_s = grace_s + tree.KILL_WAIT_S + 5.0
        self._connection: socket.socket | None = None
        self._running_pid: int | None = None
        self._seen: list[psutil.Process] = []
        self._outcome: Exit | WorkloadFailedError | None = None
        self._start_reaper()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def launch(
        self,
        program: Program,
        fds: Mapping[int, int] | None = None,
        pipes: Sequence[OutputPipe] = (),
    ) -> int:
        """Starts the program, after ending any earlier one, and returns its process id.

        `fds` maps the program's descriptor numbers to the caller's, which stay open. It gets no
        others, except /dev/null for a standard stream that is left out. A program that cannot
        be started shows in `poll`, with code 126 or 127. If this process dies, the reaper goes on
        reading `pipes` for as long as the program lives.
        """
        with suppress(WorkloadFailedError):
            self.end()
        if self._connection and channel.readable([self._connection.fileno()], 0):
            self.close()  # the reaper died while it was idle
        if self._connection is None:
            self._start_reaper()
        fds = fds or {}
        self._outcome, self._seen = None, []
        are_copied = [pipe.to_fd is not None for pipe in pipes]
        self._send(
            (replace(program, env=dict(program.env)), list(fds), are_copied),
            [*fds.values(), *(fd for pipe in pipes for fd in pipe if fd is not None)],
        )
        pid: int = self._receive()
        self._running_pid = pid
        return pid

    def poll(self, wait_s: float | None = 0.0) -> Exit | None:
        """How the last launch ended, or None while it runs. `wait_s=None` waits for the end.

        Raises WorkloadFailedError if the reaper was killed; the next launch starts another.
        """
        running = self._connection if self._running_pid else None
        if running and channel.readable([running.fileno()], wait_s):
            self._outcome = self._receive()
            self._running_pid = None
        if isinstance(self._outcome, WorkloadFailedError):
            raise self._outcome
        return self._outcome

    def end(self) -> None:
        """Ends the running program's tree and waits for that. The reaper stays."""
        if self._running_pid:
            self._send(None, [])
            if self.poll(self._longest_ending_s) is None:
                self._lose_reaper()

    def send_signal(self, number: int, *, to_group: bool) -> None:
        """To the program itself, as `kill` sends it, or to its process group, as terminals do."""
        if pid := self._running_pid:
            with suppress(ProcessLookupError, PermissionError):
                (os.killpg if to_group else os.kill)(pid, number)

    def process_ids(self) -> frozenset[int]:
        """The tree's live processes. This reads all of /proc, so it takes milliseconds."""
        if not self._running_pid:
            return frozenset()
        live = tree.descendants(self._reaper)
        self._seen = live or self._seen
        return frozenset(process.pid for process in live)

    def close(self) -> None:
        """Ends the tree and the reaper, and waits for both. Harmless to repeat."""
        if self._connection and self._running_pid:
            self._send(None, [])  # end-of-file alone would pass for our death
        connection, self._connection = self._connection, None
        if connection is None:
            return
        with connection, suppress(ConnectionError):
            connection.shutdown(socket.SHUT_WR)
            give_up_s = time.monotonic() + self._longest_ending_s
            while channel.readable([connection.fileno()], give_up_s - time.monotonic()):
                if not connection.recv(4096):
                    break
        pid, self._running_pid = self._running_pid, None
        if pid:
            tree.end_session(pid, self._seen, self._grace_s)  # finds nothing if the reaper lived

    def _start_reaper(self) -> None:
        ours, theirs = map(_off_standard_streams, socket.socketpair())
        ours.setblocking(True)  # whatever socket.setdefaulttimeout says
        theirs.setblocking(True)
        with theirs:
            arguments = theirs.fileno(), os.getpid(), self._grace_s, self._leave_running
            started = subprocess.run(
                [*module_argv(_REAPER), *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                cwd="/",
                start_new_session=True,
            )
        try:
            self._reaper = psutil.Process(channel.receive(ours)[0])
        except (EOFError, psutil.Error):
            ours.close()
            last_words = started.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise WorkloadFailedError(
                f"The process that supervises jobs did not start: {last_words or 'it was killed'}.",
                "Check the installation, and this user's limits on processes and memory.",
            ) from None
        self._connection = ours

    def _send(self, request: object, fds: list[int]) -> None:
        assert self._connection
        with suppress(ConnectionError):  # the missing answer will show it
            channel.send(self._connection, request, fds)

    def _receive(self) -> Any:
        assert self._connection
        try:
            return channel.receive(self._connection)[0]
        except EOFError:
            self._lose_reaper()
        except BaseException:
            self.close()  # interrupted, perhaps in the middle of a message
            raise

    def _lose_reaper(self) -> NoReturn:
        fate = "was ended"
        if self._leave_running:
            fate, self._running_pid = f"(pid {self._running_pid}) runs on unwatched", None
        self.close()
        self._outcome = WorkloadFailedError(
            f"The process that supervised the job was killed, so the job {fate}.",
            "See whether the node ran out of memory (dmesg), and try again.",
        )
        raise self._outcome from None


def _off_standard_streams(connection: socket.socket) -> socket.socket:
    """If the caller has closed its standard input, a new socket would take that number."""
    with connection:
        return socket.socket(fileno=fcntl.fcntl(connection, fcntl.F_DUPFD_CLOEXEC, 3))
