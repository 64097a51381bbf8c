"""Finds the table in a profiler's output, among its chatter and the program's own lines."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from wattsweep_analysis.profiles import ncu, nvprof
from wattsweep_analysis.profiles.kernel import KernelProfile, merge_launches
from wattsweep_analysis.tables.delimited import split_text
from wattsweep_analysis.tables.sheet import MAX_BYTES, MAX_COLUMNS, Sheet
from wattsweep_analysis.tables.text import read_text
from wattsweep_analysis.tables.units import key_of
from wattsweep_core.errors import InputError

# The first page whose header has all these words is the file's.
_PAGES: tuple[tuple[set[str], Callable[[Sheet], list[KernelProfile]]], ...] = (
    ({"kernelname", "metricname", "metricunit", "metricvalue"}, ncu.read_metric_rows),
    ({"kernelname", "metricname", "metricunit", "average"}, ncu.read_metric_rows),
    ({"kernelname", "id", "processid"}, ncu.read_raw_page),
    ({"kernel", "invocations", "metricname", "avg"}, nvprof.read_metric_rows),
    ({"kernel", "invocations", "eventname", "avg"}, nvprof.read_metric_rows),
    ({"time", "calls", "avg", "name"}, nvprof.read_timing),
    ({"start", "duration", "gridx", "name"}, nvprof.read_timing),
)
_HEADER_WORDS = frozenset().union(*(words for words, _ in _PAGES))
_MAY_BE_HEADER = re.compile(r"(?:metric.?name|event.?name|process.?id|calls|grid.?x)\W", re.I)
_LINE_END = re.compile(r"[\r\n]")
_HEADER_SEARCH_CHARACTERS = 16 * 2**20
_HEADER_SEARCH_LINES = 1000
_CHATTER = re.compile(r'^"?==(?:\w+==|======) .*', re.M)
_OTHER_TABLES = re.compile(r"^==\d+== (?:API calls|Unified Memory|NVTX result|OpenACC)", re.M)
_COMPLAINT = re.compile(r"^==(?:ERROR==|WARNING==|\d+== (?:Error|Warning):) *(.{1,300})", re.M)


def read_profile(path: str | os.PathLike[str]) -> list[KernelProfile]:
    """The kernels in the output of `ncu --csv` or `nvprof --csv`."""
    text = read_text(path, max_bytes=MAX_BYTES)
    if profiles := parse_profile(text, Path(path)):
        return profiles
    complaint = _COMPLAINT.search(text)
    raise InputError(
        f"{path} holds no profile." + (f" The profiler said: {complaint[1]}" if complaint else ""),
        "Make one with `ncu --csv --page raw --set full --clock-control none CMD > FILE`.",
    )


def parse_profile(text: str, path: Path) -> list[KernelProfile] | None:
    """None where the text is no profiler's export."""
    found = _find_page(text)
    if found is None:
        return None
    start, read_page = found
    table = _CHATTER.sub("", _OTHER_TABLES.split(text[start:], maxsplit=1)[0])
    first_line = text.count("\n", 0, start) + 1
    sheet = split_text(table, path, lambda cell: key_of(cell) in _HEADER_WORDS, first_line)
    if profiles := merge_launches(read_page(sheet)):
        return profiles
    raise sheet.error(None, "the profile lists no kernel.", "Check that the program ran one.")


def _find_page(text: str) -> tuple[int, Callable[[Sheet], list[KernelProfile]]] | None:
    start_text = text[:_HEADER_SEARCH_CHARACTERS].lower()
    if not any(word in start_text for word in ("metric", "event", "process", "calls", "grid")):
        return None  # far quicker than the pattern, on a long table of another kind
    end = 0
    for _ in range(_HEADER_SEARCH_LINES):
        match = _MAY_BE_HEADER.search(text, end, _HEADER_SEARCH_CHARACTERS)
        if match is None:
            break
        start = max(end, *(text.rfind(mark, end, match.start()) + 1 for mark in "\r\n"))
        line_end = _LINE_END.search(text, match.start())
        end = line_end.start() if line_end else len(text)
        words = set(map(key_of, re.split(r"[,;\t|]", text[start:end], maxsplit=MAX_COLUMNS)))
        for needed, read_page in _PAGES:
            if needed <= words:
                return start, read_page
    return None
