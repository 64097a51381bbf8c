"""The listening side of `wattsweep.step()`: a file to which the job appends lines.

A file, unlike a pipe or socket, never makes the job wait and never drops a line.
"""

import mmap
import os
import tempfile
import time
from contextlib import suppress

from wattsweep_workloads.commands.progress import ProgressLog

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
