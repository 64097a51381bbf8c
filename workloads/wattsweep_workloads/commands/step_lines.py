"""Counts the lines of a job's output that match a step pattern."""

import re
from contextlib import suppress

from wattsweep_core.errors import InputError
from wattsweep_workloads.commands.progress import ProgressLog
from wattsweep_workloads.commands.text import LINE_END, without_escapes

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
