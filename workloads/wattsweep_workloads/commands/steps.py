"""A command's steps as progress events: from the file of wattsweep.step(), or from its output."""

import math
import mmap
import os
import re
import tempfile
import threading
import time
from collections import deque
from contextlib import suppress

from wattsweep_core.errors import InputError
from wattsweep_core.jobs import PhaseMark, ProgressEvent
from wattsweep_workloads.commands.text import LINE_END, without_escapes

_MOST_EVENTS = 100_000  # if nobody takes them; counts are cumulative, so no work is lost
_RESOLUTION_S = 1e-4


class ProgressLog:
    """A running total, in which neither time nor work ever falls. Safe between threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._events: deque[ProgressEvent] = deque(maxlen=_MOST_EVENTS)
        self._latest = ProgressEvent(0.0, 0.0)
        self._merge_until_s = 0.0
        self._marks: deque[PhaseMark] = deque(maxlen=_MOST_EVENTS)

    def add(self, count: float, time_s: float) -> None:
        with self._lock:
            done = self._latest.done + count
            if count <= 0 or not math.isfinite(done):
                return
            self._latest = ProgressEvent(max(time_s, self._latest.time_s), done)
            if self._events and time_s < self._merge_until_s:
                self._events[-1] = self._latest
            else:
                self._events.append(self._latest)
                self._merge_until_s = self._latest.time_s + _RESOLUTION_S

    def take_progress(self) -> list[ProgressEvent]:
        with self._lock:
            events = list(self._events)
            self._events.clear()
        return events

    def mark(self, name: str | None, time_s: float) -> None:
        with self._lock:
            self._marks.append(PhaseMark(time_s, name))

    def take_marks(self) -> list[PhaseMark]:
        with self._lock:
            marks = list(self._marks)
            self._marks.clear()
        return marks


_IN_MEMORY_FOLDER = "/dev/shm"
_CHUNK_BYTES = 1 << 20
_LONGEST_LINE_BYTES = 256


class StepFile:
    def __init__(self, progress: ProgressLog) -> None:
        folder = _IN_MEMORY_FOLDER if os.access(_IN_MEMORY_FOLDER, os.W_OK) else None
        self.fd, self.path = tempfile.mkstemp(prefix="wattsweep-steps-", dir=folder)
        self._progress = progress
        self._created_s = time.monotonic()
        self._unfinished = b""
        self._read_bytes = 0
        self._freed_bytes = 0

    def read(self) -> None:
        """Adds the lines that have come since the last call to the progress."""
        size = os.fstat(self.fd).st_size
        while self._read_bytes < size and (data := os.read(self.fd, _CHUNK_BYTES)):
            self._read_bytes += len(data)
            *lines, unfinished = (self._unfinished + data).split(b"\n")
            self._unfinished = unfinished[:_LONGEST_LINE_BYTES]
            now_s = time.monotonic()
            for line in lines:
                self._count(line, now_s)
        self._free_what_was_read()

    def close(self) -> None:
        self.read()
        os.close(self.fd)
        with suppress(OSError):
            os.unlink(self.path)

    def _count(self, line: bytes, now_s: float) -> None:
        try:
            count, *stamp = map(float, line.split()[:2])
        except ValueError:
            return
        # A stamp that cannot be true is from another clock.
        is_stamped = stamp and self._created_s <= stamp[0] <= now_s
        self._progress.add(count, stamp[0] if is_stamped else now_s)

    def _free_what_was_read(self) -> None:
        """Punches holes, so that a job of many days does not fill the memory."""
        while self._read_bytes - self._freed_bytes >= _CHUNK_BYTES:
            with (
                suppress(OSError, ValueError),
                mmap.mmap(self.fd, _CHUNK_BYTES, offset=self._freed_bytes) as chunk,
            ):
                chunk.madvise(mmap.MADV_REMOVE)
            self._freed_bytes += _CHUNK_BYTES


_LONGEST_LINE = 16_384  # characters; the rest of a line is not searched


def compile_step_pattern(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise InputError(
            f"The step pattern '{pattern}' is not a valid regular expression: {error}.",
            r"Write it like '^step \d+', with a backslash before a literal ( ) [ ] * + or ?.",
        ) from None


class StepLines:
    """Follows one stream."""

    def __init__(self, pattern: re.Pattern[str], progress: ProgressLog) -> None:
        self._pattern = pattern
        self._progress = progress
        self._line = ""
        self._line_s = 0.0

    def feed(self, text: str, time_s: float) -> None:
        for index, piece in enumerate(LINE_END.split(text)):
            if index:
                self.end_line()
            # A progress bar ends a line only when it draws the next, so time it by its text.
            if piece:
                self._line = (self._line + piece)[:_LONGEST_LINE]
                self._line_s = time_s

    def end_line(self) -> None:
        line, self._line = without_escapes(self._line), ""
        if line and (match := self._pattern.search(line)):
            count = match.groupdict().get("count") or "1"
            with suppress(ValueError):
                self._progress.add(float(count.replace(",", "")), self._line_s)
