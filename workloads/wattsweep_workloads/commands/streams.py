"""Carries one of a job's output streams to wattsweep, through a pipe or a pseudo-terminal."""

import codecs
import os
import select
import shutil
import termios
import threading
import time
import tty
from collections.abc import Sequence
from contextlib import suppress

from wattsweep_workloads.commands.text import LineReader, Tail
from wattsweep_workloads.processes.channel import readable
from wattsweep_workloads.processes.program import OutputPipe

_CHUNK_BYTES = 1 << 16
_CHECK_EVERY_S = 0.1
_LONGEST_DRAIN_S = 5.0
_MOST_BYTES_AFTER_END = 1 << 21  # twice the largest pipe; more comes from outside the job
_FALLBACK_COLUMNS_AND_ROWS = (200, 50)  # progress bars cut their text to the width


class OutputStream:
    """Reads in a thread, so that the job never waits for wattsweep.

    Give `job_fd` to the job, then close it. `as_terminal` matters because programs
    hold back their lines for kilobytes when they print to anything else.
    """

    def __init__(
        self,
        tails: Sequence[Tail],
        steps: LineReader | None = None,
        copy_to_fd: int | None = None,
        *,
        as_terminal: bool = False,
    ) -> None:
        self._fd, self.job_fd = _open_terminal(copy_to_fd) if as_terminal else os.pipe()
        self.pipe = OutputPipe(self._fd, copy_to_fd)  # for the reaper, should we be killed
        self._tails = tails
        self._steps = steps
        self._copy_to_fd = copy_to_fd
        self._job_has_ended = False
        self._thread = threading.Thread(target=self._run, name="wattsweep-output", daemon=True)
        self._thread.start()

    def drain(self) -> None:
        """Once the job has ended: waits until the rest of its output has been read."""
        self._job_has_ended = True
        # A slow reader of ours is waited for, as the job itself would have waited.
        self._thread.join(_LONGEST_DRAIN_S if self._copy_to_fd is None else None)

    def _run(self) -> None:
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        left_bytes = _MOST_BYTES_AFTER_END
        while left_bytes > 0 and (data := self._read()):
            left_bytes -= len(data) if self._job_has_ended else 0
            self._follow_terminal_size()
            self._take(decoder.decode(data))
            self._copy(data)
        self._take(decoder.decode(b"", final=True))
        if self._steps:
            self._steps.end_line()
        os.close(self._fd)

    def _read(self) -> bytes:
        while True:
            # There is no end-of-file while a process outside the job holds the other end.
            is_last_look = self._job_has_ended
            if readable([self._fd], 0 if is_last_look else _CHECK_EVERY_S):
                try:
                    return os.read(self._fd, _CHUNK_BYTES)
                except OSError:  # a terminal's end-of-file
                    return b""
            if is_last_look:
                return b""

    def _follow_terminal_size(self) -> None:
        if self._copy_to_fd is not None and os.isatty(self._fd):
            with suppress(termios.error):  # ours is no terminal
                if all(size := termios.tcgetwinsize(self._copy_to_fd)):
                    termios.tcsetwinsize(self._fd, size)

    def _take(self, text: str) -> None:
        if self._steps:
            self._steps.feed(text, time.monotonic())
        for tail in self._tails:
            tail.add(text)

    def _copy(self, data: bytes) -> None:
        while data and self._copy_to_fd is not None:
            try:
                data = data[os.write(self._copy_to_fd, data) :]
            except BlockingIOError:
                select.select([], [self._copy_to_fd], [])
            except OSError:  # its reader has gone; the steps still count
                self._copy_to_fd = None


def _open_terminal(shown_on_fd: int | None) -> tuple[int, int]:
    try:
        ours, theirs = os.openpty()
    except OSError:  # a container without /dev/pts
        return os.pipe()
    tty.setraw(theirs)  # or every \n would become \r\n
    columns, rows = shutil.get_terminal_size(_FALLBACK_COLUMNS_AND_ROWS)
    if shown_on_fd is not None and os.isatty(shown_on_fd):
        shown = os.get_terminal_size(shown_on_fd)
        columns, rows = shown.columns or columns, shown.lines or rows
    with suppress(OverflowError):  # COLUMNS may hold anything
        termios.tcsetwinsize(theirs, (rows, columns))
    return ours, theirs
