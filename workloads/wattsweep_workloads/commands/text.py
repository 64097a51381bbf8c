"""What a job prints: its lines as they come, and its end."""

import re
import threading
from abc import ABC, abstractmethod

from wattsweep_core.text import printable

_LONGEST_LINE = 16_384  # characters; the rest of a line is not read
_LINE_END = re.compile(r"[\r\n]")
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[()].)")


def without_escapes(line: str) -> str:
    """Without the codes for colours and cursor moves."""
    return _ESCAPE.sub("", line)


class LineReader(ABC):
    """Follows one stream, however its text is cut. A carriage return ends a line too."""

    def __init__(self) -> None:
        self._line = ""
        self._line_s = 0.0

    def feed(self, text: str, time_s: float) -> None:
        for index, piece in enumerate(_LINE_END.split(text)):
            if index:
                self.end_line()
            # A progress bar ends a line only when it draws the next, so time it by its text.
            if piece:
                self._line = (self._line + piece)[:_LONGEST_LINE]
                self._line_s = time_s

    def end_line(self) -> None:
        line, self._line = self._line, ""
        if line:
            self._take_line(line, self._line_s)

    @abstractmethod
    def _take_line(self, line: str, time_s: float) -> None: ...


class Tail:
    """The last `limit` characters that were added. Safe between threads."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._lock = threading.Lock()
        self._pieces: list[str] = []
        self._held = 0
        self._added = 0

    def add(self, text: str) -> None:
        with self._lock:
            self._pieces.append(text)
            self._held += len(text)
            self._added += len(text)
            if self._held > 2 * self._limit:
                self._pieces = ["".join(self._pieces)[-self._limit :]]
                self._held = self._limit

    def take(self) -> str:
        """Empties the tail. The text starts by saying so if its beginning was dropped."""
        with self._lock:
            pieces, added = self._pieces, self._added
            self._pieces, self._held, self._added = [], 0, 0
        text = "".join(pieces)[-self._limit :]
        dropped = added - len(text)
        return f"[{dropped:,} characters left out]\n{text}" if dropped else text


def last_lines(text: str, most: int) -> list[str]:
    """As a terminal would show them: a line that was drawn over appears once."""
    shown = (line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    plain = (printable(without_escapes(line).expandtabs()).rstrip() for line in shown)
    return [line for line in plain if line][-most:]
