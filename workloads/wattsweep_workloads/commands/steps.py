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
from typing import Protocol

from wattsweep_core.errors import InputError
from wattsweep_core.jobs import PhaseMark, ProgressEvent
from wattsweep_core.text import printable
from wattsweep_workloads.commands.text import LineReader, without_escapes
from wattsweep_workloads.step import LONGEST_PHASE_NAME

_MOST_EVENTS = 100_000  # if nobody takes them; counts are cumulative, so no work is lost
_RESOLUTION_S = 1e-4
_MOST_OPEN_PHASES = 64  # beyond that, the job begins phases and never ends them


class ProgressLog:
    """A running total, in which neither time nor work ever falls. Safe between threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._events: deque[ProgressEvent] = deque(maxlen=_MOST_EVENTS)
        self._latest = ProgressEvent(0.0, 0.0)
        self._merge_until_s = 0.0
        self._marks: deque[PhaseMark] = deque(maxlen=_MOST_EVENTS)
        self._latest_mark = PhaseMark(0.0, None)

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
            if name != self._latest_mark.name:
                self._latest_mark = PhaseMark(max(time_s, self._latest_mark.time_s), name)
                self._marks.append(self._latest_mark)

    def take_marks(self) -> list[PhaseMark]:
        with self._lock:
            marks = list(self._marks)
            self._marks.clear()
        return marks


def phase_name(text: str) -> str:
    """Fit to be stored and shown, whatever the job wrote."""
    return " ".join(printable(without_escapes(text)).split())[:LONGEST_PHASE_NAME].rstrip()


_IN_MEMORY_FOLDER = "/dev/shm"
_CHUNK_BYTES = 1 << 20
_LONGEST_LINE_BYTES = 256


class OtherSource(Protocol):
    """Adds to the same progress until the job reports for itself."""

    def yields_to_step_call(self) -> bool: ...

    def leave_phases_to_the_job(self) -> None: ...


class StepFile:
    def __init__(
        self, progress: ProgressLog, other: OtherSource | None = None, path: str | None = None
    ) -> None:
        """A `path` is that of the same job's file on another node. It must not exist here."""
        if path is None:
            folder = _IN_MEMORY_FOLDER if os.access(_IN_MEMORY_FOLDER, os.W_OK) else None
            self.fd, self.path = tempfile.mkstemp(prefix="wattsweep-steps-", dir=folder)
        else:
            self.fd, self.path = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), path
        self._progress = progress
        self._other = other
        self._created_s = time.monotonic()
        self._unfinished = b""
        self._read_bytes = 0
        self._freed_bytes = 0
        self._open_phases: deque[tuple[str, bytes]] = deque(maxlen=_MOST_OPEN_PHASES)  # with pids

    @property
    def is_unread(self) -> bool:
        """Whether lines are waiting. Safe from another thread."""
        try:
            return os.stat(self.path).st_size > self._read_bytes
        except OSError:
            return False

    def read(self) -> None:
        """Adds the lines that have come since the last call to the progress."""
        size = os.fstat(self.fd).st_size
        while self._read_bytes < size and (data := os.read(self.fd, _CHUNK_BYTES)):
            self._read_bytes += len(data)
            *lines, unfinished = (self._unfinished + data).split(b"\n")
            self._unfinished = unfinished[:_LONGEST_LINE_BYTES]
            now_s = time.monotonic()
            for line in lines:
                if line.startswith((b"begin ", b"end ")):
                    self._take_phase(line[:_LONGEST_LINE_BYTES], now_s)
                else:
                    self._take_step(line, now_s)
        self._free_what_was_read()

    def close(self) -> None:
        self.read()
        if self._open_phases:
            self._progress.mark(None, time.monotonic())
        os.close(self.fd)
        with suppress(OSError):
            os.unlink(self.path)

    def _take_step(self, line: bytes, now_s: float) -> None:
        fields = line.split()
        try:
            count, *stamp = map(float, fields[:2])
        except ValueError:
            return
        time_s = self._believed(stamp[0], now_s) if stamp else now_s
        pid = b"".join(fields[2:3])
        # torchrun may have replaced a worker that died within a phase.
        for name, _ in [phase for phase in self._open_phases if phase[1] not in (b"", pid)]:
            self._end(name, time_s)
        if self._other is None or self._other.yields_to_step_call():
            self._progress.add(count, time_s)

    def _take_phase(self, line: bytes, now_s: float) -> None:
        edge, _, rest = line.partition(b" ")
        text, stamp, pid, *_ = [*rest.split(b"\t"), b"", b""]
        name, time_s = phase_name(text.decode(errors="replace")), now_s
        with suppress(ValueError):
            time_s = self._believed(float(stamp), now_s)
        if name and edge == b"begin":
            if self._other is not None:
                self._other.leave_phases_to_the_job()
            self._open_phases.append((name, pid.strip()))
            self._progress.mark(name, time_s)
        elif any(name == each for each, _ in self._open_phases):
            self._end(name, time_s)

    def _end(self, name: str, time_s: float) -> None:
        phases = self._open_phases
        del phases[max(index for index, (each, _) in enumerate(phases) if each == name)]
        self._progress.mark(phases[-1][0] if phases else None, time_s)

    def _believed(self, stamp_s: float, now_s: float) -> float:
        """A stamp that cannot be true is from another clock."""
        return stamp_s if self._created_s <= stamp_s <= now_s else now_s

    def _free_what_was_read(self) -> None:
        """Punches holes, so that a job of many days does not fill the memory."""
        while self._read_bytes - self._freed_bytes >= _CHUNK_BYTES:
            with (
                suppress(OSError, ValueError),
                mmap.mmap(self.fd, _CHUNK_BYTES, offset=self._freed_bytes) as chunk,
            ):
                chunk.madvise(mmap.MADV_REMOVE)
            self._freed_bytes += _CHUNK_BYTES


def compile_step_pattern(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise InputError(
            f"The step pattern '{pattern}' is not a valid regular expression: {error}.",
            r"Write it like '^step \d+', with a backslash before a literal ( ) [ ] * + or ?.",
        ) from None


class StepLines(LineReader):
    def __init__(self, pattern: re.Pattern[str], progress: ProgressLog) -> None:
        super().__init__()
        self._pattern = pattern
        self._progress = progress
        self._done: float | None = None

    def _take_line(self, line: str, time_s: float) -> None:
        line = without_escapes(line)
        if line and (match := self._pattern.search(line)):
            with suppress(ValueError):
                self._progress.add(self._count(match.groupdict()), time_s)

    def _count(self, groups: dict[str, str | None]) -> float:
        if groups.get("count") or not (text := groups.get("done")):
            return float((groups.get("count") or "1").replace(",", ""))
        done = float(text.replace(",", ""))
        before, self._done = self._done, done
        if before is None:
            return 0.0  # a resumed job did that work earlier
        return done - before if done >= before else done
