"""Splits CSV, TSV and their kin into a sheet: finds the delimiter, the header and the rows."""

import csv
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from wattsweep_analysis.tables.numbers import is_missing
from wattsweep_analysis.tables.sheet import MAX_COLUMNS, Sheet, check_size, name_lines
from wattsweep_analysis.tables.units import plain_unit, quantity_of
from wattsweep_core.errors import InputError

_DELIMITERS = ",;\t|"
_HEADER_SEARCH_LINES = 100
_HEADER_SEARCH_CHARACTERS = 200_000
_ROWS_AT_ONCE = 256  # few enough that they never set off the garbage collector
_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n|)|\r\n?|\n")
_RULE = re.compile(r"[\s:=+-]*")  # an empty row, or a line drawn under the header
_MOMENT = re.compile(r"\d{4}[-/]\d\d[-/]\d\d[ T]\d\d:\d\d")
_COMMENTED_OUT = re.compile(r"#+\s*\w")


def split_text(
    text: str, path: Path, is_known_header: Callable[[str], bool], first_line: int = 1
) -> Sheet:
    """Whatever stands above the row with the most known headers is a title."""
    check_size(path, rows=max(text.count("\n"), text.count("\r")) - 1, columns=1)
    lines = [""] * (first_line - 1) + _LINE.findall(text)
    start, delimiter = _find_header(lines, path, is_known_header)
    records = _records(lines, start, delimiter, path)
    header_line, headers = next(records)
    if _MOMENT.match(headers[0]):
        raise InputError(
            f"{path}, line {header_line}: the log has no header.",
            "Add a first line that names the columns. For nvidia-smi, it is the text that followed "
            "--query-gpu=, such as timestamp,index,power.draw.",
        )
    width = len(headers)
    check_size(path, rows=len(lines) - header_line, columns=width)
    names = _bare(headers)
    columns: list[list[str]] = [[] for _ in headers]
    rows: list[list[str]] = []
    numbers, remarks, short = [], [], []
    for line, cells in records:
        if len(cells) != width or not _is_surely_data(cells, names):
            if _RULE.fullmatch("".join(cells)) or _repeats_header(cells, names):
                continue
            if _is_remark(cells, names):
                remarks.append(line)
                continue
            if "".join(cells[width:]).strip():
                raise InputError(
                    f"{path}, line {line}: the row has {len(cells)} cells, and the header {width}.",
                    f"Put quotes around any cell that holds {delimiter!r}, or name the extra "
                    "column.",
                )
            if len(cells) < len(names):
                short.append(line)
            cells = (cells + [""] * width)[:width]
        rows.append(cells)
        numbers.append(line)
        if len(rows) == _ROWS_AT_ONCE:
            _move(rows, columns)
    _move(rows, columns)
    notes = []
    if titles := [n for n, line in enumerate(lines[:start], 1) if re.search(r"\d", line)]:
        notes.append(f"Left out as standing above the header: {name_lines(titles)}.")
    if remarks:
        notes.append(f"Left out as holding only a remark: {name_lines(remarks)}.")
    if short:
        notes.append(f"Cells missing at the end of {name_lines(short)} were read as empty.")
    headers = [header.strip() for header in headers]
    return Sheet(path, headers, columns, numbers, header_line, delimiter, tuple(notes), remarks)


def _is_surely_data(cells: list[str], names: list[str]) -> bool:
    """Spares most rows of a long file the tests for rules, remarks and repeated headers."""
    last = cells[-1]
    return cells[0][:1].isalnum() and last[:1].isdigit() and not names[-1][:1].isdigit()


def _move(rows: list[list[str]], columns: list[list[str]]) -> None:
    """Equal cells, such as a workload's name in each of its rows, come to share their memory."""
    for column, cells in zip(columns, zip(*rows, strict=True), strict=False):
        shared: dict[str, str] = {}
        column += map(shared.setdefault, cells, cells)
    rows.clear()


def units_in_first_row(sheet: Sheet) -> list[str] | None:
    """The units of a sheet that gives them in a row of their own, under the header."""
    if not sheet.lines:
        return None
    units = [column[0].strip().strip("()[]-") for column in sheet.columns]
    given = [plain_unit(unit) for unit in units if unit]
    known = sum(quantity_of(unit) is not None for unit in given)
    has_numbers = any(unit[0].isdigit() for unit in given if unit)
    return units if known * 2 > len(given) and not has_numbers else None


def _find_header(
    lines: list[str], path: Path, is_known_header: Callable[[str], bool]
) -> tuple[int, str]:
    candidates = []
    searched = characters = 0
    for start, line in enumerate(lines):
        if not line.strip(_DELIMITERS + ' "\r\n'):
            continue
        for delimiter in (each for each in _DELIMITERS if each in line):
            try:
                # A header cell may be wrapped over lines.
                cells = next(_reader(lines[start : start + 8], delimiter))
            except csv.Error:
                continue
            filled = [cell for cell in cells[: MAX_COLUMNS + 1] if cell.strip()]
            if len(filled) > 1:
                known = sum(map(is_known_header, set(filled)))
                candidates.append((known, len(filled), start, delimiter))
        searched, characters = searched + 1, characters + len(line)
        if searched == _HEADER_SEARCH_LINES or characters > _HEADER_SEARCH_CHARACTERS:
            break
    if not candidates:
        raise InputError(
            f"{path} holds no table." if searched else f"{path} is empty.",
            "Give it a header and rows, with commas, semicolons or tabs between the cells.",
        )
    # A title is narrower than the table; a header may lack the name of an index column.
    widest = max(width for _, width, _, _ in candidates)

    def rank(candidate: tuple[int, int, int, str]) -> tuple[int, ...]:
        known, width, start, _ = candidate
        return known if known > 1 else 0, width >= widest - 1, known, -start, width

    return max(candidates, key=rank)[2:]


def _reader(lines: list[str], delimiter: str, *, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _records(
    lines: list[str], start: int, delimiter: str, path: Path
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    done = start
    try:
        for cells in reader:
            end = start + reader.line_num
            if end > done + 1:
                # A stray quote would otherwise swallow the rows below it.
                list(_reader(lines[done:end], delimiter, strict=True))
            yield done + 1, cells
            done = end
    except csv.Error as error:
        raise InputError(
            f"{path}, line {done + 1}: a quote is not closed, or a cell is too long ({error}).",
            'Close the quote, and write a quote inside a cell twice: "".',
        ) from error


def _bare(cells: list[str]) -> list[str]:
    names = [cell.strip("\ufeff \t").lower() for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _repeats_header(cells: list[str], names: list[str]) -> bool:
    """Files that were appended to each other have a header each."""
    return _bare(cells[:1]) == _bare(names[:1]) and _bare(cells) == names


def _is_remark(cells: list[str], names: list[str]) -> bool:
    first = cells[0].strip()
    if first.startswith(("#", "==")) and len(cells) < len(names):
        return True
    # Under a header such as "#" or "run #", the sign numbers the rows.
    is_numbered = "#" in "".join(names[:1]) and first[1:].strip().isdigit()
    if _COMMENTED_OUT.match(first) and not (is_numbered or is_missing(first)):
        return True
    return not any(map(str.strip, cells[1:])) and not re.fullmatch(r"[\d\s.,]*", cells[0])
