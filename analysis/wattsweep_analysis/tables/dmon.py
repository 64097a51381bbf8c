"""Splits the output of `nvidia-smi dmon` and `dcgmi dmon`, whose columns are set off by spaces."""

import re
from collections.abc import Iterator
from pathlib import Path

from wattsweep_analysis.tables.sheet import Sheet, check_size, name_lines

_HEADER = re.compile(
    r"^[ \t]*(?:#?[ \t]*(?:(?:date|time)[ \t,]+)*gpu[ \t,]+(?:pwr|gtemp|temp|sm|mclk)[ \t,\r\n]"
    r"|(?P<dcgmi>(?:\S+[ \t]+){0,2}#[ \t]*Entity[ \t]))",
    re.I | re.M,
)
_HEADER_SEARCH_CHARACTERS = 20_000
_ENTITY = re.compile(r"\b(GPU(?:-I|-CI)?|CPU|CORE|Switch|Link)[ \t]+(?=\d)")
_ISO_MOMENT = re.compile(r"^(\d{4}[-/]\d\d[-/]\d\d) (?=\d\d:)")
# The names that `nvidia-smi --query-gpu` gives the same readings.
_NAMES = {
    **dict.fromkeys(("gpu", "entity"), "index"),
    **dict.fromkeys(("pwr", "power"), "power.draw [W]"),
    **dict.fromkeys(("gtemp", "temp", "tmptr"), "temperature.gpu"),
    **dict.fromkeys(("sm", "gputl"), "utilization.gpu [%]"),
    **dict.fromkeys(("mem", "mcutl"), "utilization.memory [%]"),
    **dict.fromkeys(("pclk", "smclk"), "clocks.sm [MHz]"),
    **dict.fromkeys(("mclk", "mmclk"), "clocks.mem [MHz]"),
    "powinst": "power.draw.instant [W]",
    "totec": "total_energy [mJ]",
    "pmlmt": "power.limit [W]",
    "eplmt": "enforced.power.limit [W]",
}


def dmon_sheet(text: str, path: Path) -> Sheet | None:
    """None for any other text."""
    text = text.replace("\u00a0", " ")  # as copied from a web page
    header = _HEADER.search(text, 0, _HEADER_SEARCH_CHARACTERS)
    if header is None:
        return None
    lines = text.splitlines()
    check_size(path, rows=len(lines), columns=1)
    start = len(text[: header.start()].splitlines())
    names = _cells(lines[start])
    if "," in lines[start] and "#" not in lines[start]:  # somebody's own table
        return None
    # dcgmi writes no time, so people have a script put one before each line.
    names = ["timestamp" if name[0].isdigit() else name for name in names]
    rows: list[list[str]] = []
    numbers: list[int] = []
    others = []
    for number, cells in _rows(lines, start + 1):
        is_cut = number == len(lines) and not text.endswith(("\n", "\r", " ")) and len(rows) > 0
        if len(cells) != len(names) or (is_cut and len(lines[-1]) < len(lines[numbers[-1] - 1])):
            others.append(number)
        elif not header["dcgmi"] or any(cell.startswith("GPU:") for cell in cells[:2]):
            rows.append([cell.removeprefix("GPU:") for cell in cells])
            numbers.append(number)
    return Sheet(
        path,
        [_NAMES.get(name.lower(), name) for name in names],
        list(zip(*rows, strict=True)) or [()] * len(names),
        numbers,
        header_line=start + 1,
        delimiter=" ",
        notes=(f"Left out as no whole reading: {name_lines(others)}.",) if others else (),
        layout="dcgmi-dmon" if header["dcgmi"] else "nvidia-smi-dmon",
    )


def _cells(line: str) -> list[str]:
    line = _ISO_MOMENT.sub(r"\1T", _ENTITY.sub(r"\1:", line))
    return line.replace("#", " ").replace(",", " ").split()


def _rows(lines: list[str], start: int) -> Iterator[tuple[int, list[str]]]:
    """Both programs repeat their two header lines."""
    for number, line in enumerate(lines[start:], start + 1):
        cells = _cells(line)
        if cells and "#" not in line and not {"id", "idx"} & {cell.lower() for cell in cells[:2]}:
            yield number, cells
