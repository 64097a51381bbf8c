"""Reads tqdm's progress bars from a job's output, and tells from their words what they count."""

import re
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from wattsweep_workloads.commands.text import LineReader, without_escapes

_LONGEST_BAR = 1000  # characters
_COUNTER = re.compile(
    r"(?:[|%] (?P<done>\d{1,15})/(?P<total>\d{1,15}|\?)"
    r"|(?<!\S)(?P<done_of_unknown>\d{1,15})(?:it|batch|step))"
    r" \[(?P<elapsed>\d{1,6}(?::\d\d){1,2})(?P<rest>[^\]]*)"
)
_UNIT = re.compile(r", +[\d.?]+(?:s/ ?([a-zA-Z]+)| ?([a-zA-Z]+)/s)")
_AFTER_DESCRIPTION = re.compile(r"\d+%.*|\|[^|]*$")
_LAUNCHERS_PREFIX = re.compile(r"^\[\w+\]:")
_WORD = re.compile(r"[^\W\d_]+")

_STEP_UNIT = re.compile(r"it|iter|batch|step|update|epoch|sample|img|image")
_TRAINING_WORD = re.compile(r"\b(?:(?:pre)?train|fine ?tun|epoch|step|iter|batch|loss|fit)")
_EVALUATION_WORD = re.compile(r"\b(?:val|valid\w*|eval\w*|test|testing|sanity)\b")
_PREPARATION_WORD = re.compile(
    r"\b(?:(?:down|up)?load(?:ing)?|map|fetching|filter\w*|tokeni[sz]\w*|pre(?:par|process)\w*"
    r"|extracting|scanning|caching|reading|writing|saving|split|capturing|compiling|warm\w*"
    r"|finding)\b"
)
# "val_loss=0.3" or "test acc: 91" in a description is a figure, and does not name the bar.
_FIGURE = re.compile(r"\b(?:val|valid|eval|test)[ _/]?(?:loss|acc\w*|ppl)\W{1,3}\d")


class Purpose(Enum):
    TRAINING = auto()  # or it does not say
    EVALUATION = auto()
    OTHER = auto()


class Drawing(NamedTuple):
    """A bar as it was drawn once."""

    description: str
    purpose: Purpose
    done: int
    total: int | None
    elapsed_s: int


def parse_bar(line: str) -> Drawing | None:
    """None for any other line, and for a bar whose count is rounded, such as 1.2M/3.4M."""
    if " [" not in line:
        return None
    line = without_escapes(line[:_LONGEST_BAR])
    if (match := _COUNTER.search(line)) is None:
        return None
    head = line[: match.start() + bool(match["done"])].removesuffix("|")
    description = _LAUNCHERS_PREFIX.sub("", _AFTER_DESCRIPTION.sub("", head)).strip(" :")
    unit = _UNIT.search(match["rest"])
    clock = reversed(match["elapsed"].split(":"))
    return Drawing(
        description,
        _purpose(description, unit[1] or unit[2] if unit else "it"),
        int(match["done"] or match["done_of_unknown"]),
        int(match["total"]) if match["total"] not in (None, "?") else None,
        sum(int(part) * 60**place for place, part in enumerate(clock)),
    )


def _purpose(description: str, unit: str) -> Purpose:
    """A bar with unknown words is left alone: a wrong count is worse than none."""
    words = " ".join(_WORD.findall(_FIGURE.sub("loss ", description.lower())))
    if not _STEP_UNIT.match(unit.lower()) or _PREPARATION_WORD.search(words):
        return Purpose.OTHER
    if _EVALUATION_WORD.search(words):
        return Purpose.EVALUATION
    return Purpose.TRAINING if not words or _TRAINING_WORD.search(words) else Purpose.OTHER


class BarLines(LineReader):
    """Follows one stream, and passes on each drawing with its time."""

    def __init__(self, on_drawing: Callable[[Drawing, float], None]) -> None:
        super().__init__()
        self._on_drawing = on_drawing

    def feed(self, text: str, time_s: float) -> None:
        super().feed(text, time_s)
        # tqdm ends a line only when it draws the next, which may be a whole step later.
        if self._line.rstrip().endswith("]"):
            self.end_line()

    def _take_line(self, line: str, time_s: float) -> None:
        if drawing := parse_bar(line):
            self._on_drawing(drawing, time_s)
