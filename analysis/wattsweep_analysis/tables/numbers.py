"""Numbers in cells, as people and spreadsheets write them: 1.5, 1,5, 1 410, 250 W, [N/A]."""

import contextlib
import math
import re
from collections.abc import Collection, Sequence
from functools import cached_property
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wattsweep_analysis.tables.sheet import Sheet, quoted
from wattsweep_analysis.tables.units import key_of, plain_unit

_MISSING = frozenset(
    {"", "na", "nan", "null", "none", "nil", "nodata", "missing", "unknown", "notavailable"}
    | {"notsupported", "unknownerror", "insufficientpermissions", "inf", "infinity"}
    | {"div0", "value", "ref", "num", "nv"}  # a spreadsheet's errors, after their "#"
)
_SPACERS = " \u00a0\u202f\u2009'\u2019_"
_CELL = re.compile(
    rf"'?([+\u2212-]?)((?:\d|[.,]\d|(?<=\d)[{_SPACERS}](?=\d{{3}}(?!\d)))+)\.?"
    r"([eE][+-]?\d{1,3})?\s*([^\W\d_][^\s\d]*|%|°C)?",
)
_WITHOUT_SPACERS = str.maketrans("", "", _SPACERS)
_PLAIN_CHARACTERS = re.compile(r"[0-9.eE+\n -]*")
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    # Two digits in a group is the Indian way.
    ".": re.compile(r"[1-9]\d{0,2}(,\d{2,3})*,\d{3}(\.\d+)?"),
    ",": re.compile(r"[1-9]\d{0,2}(\.\d{3})+(,\d+)?"),
}
_SUPERSCRIPT = re.compile("[\u00b2\u00b3\u00b9\u2070-\u2089]")  # a footnote or a power, not a digit
_LONGEST_NUMBER = 400

Cell = float | str | None  # a number, text that is no number, or nothing
Floats = NDArray[np.float64]  # NaN where a value is unknown


def floats_of(cells: Sequence[Cell]) -> Floats:
    return np.array([cell if isinstance(cell, float) else math.nan for cell in cells], float)


def is_missing(cell: str) -> bool:
    return key_of(cell) in _MISSING


def _match(cell: str) -> re.Match[str] | None:
    if len(cell) > _LONGEST_NUMBER:
        return None
    if not cell.isascii() and not _SUPERSCRIPT.search(cell):
        cell = normalize("NFKC", cell)
    return _CELL.fullmatch(cell.strip())


def unit_in(cell: str) -> str:
    match = _match(cell)
    return plain_unit(match[4] or "") if match else ""


def _decimal_mark(match: re.Match[str]) -> str | None:
    """The decimal mark that this number alone proves, if any."""
    digits = match[2]
    marks = [character for character in digits if character in ".,"]
    if not marks or (_EITHER_WAY.fullmatch(digits) and not match[3]):
        return None
    if marks.count(marks[-1]) == 1:
        return marks[-1]
    return next((mark for mark, grouped in _GROUPED.items() if grouped.fullmatch(digits)), None)


def _proven_marks(cells: Sequence[str]) -> set[str]:
    """Every decimal mark that some cell proves."""
    marks: set[str] = set()
    possible = 2 if "," in "".join(cells) else 1
    for cell in cells:
        if ("." in cell or "," in cell) and (match := _match(cell)):
            marks.update(_decimal_mark(match) or "")
            if len(marks) == possible:
                break
    return marks


class NumberReader:
    """Reads a sheet's columns. Whether 1,234 has a decimal comma is settled by the other cells."""

    def __init__(
        self, sheet: Sheet, text_columns: Collection[int] = (), usual_mark: str | None = None
    ) -> None:
        self._sheet = sheet
        self._text_columns = text_columns
        self._usual_mark = usual_mark  # of the program that wrote the file

    def read(self, column: int, *, whole: bool = False) -> tuple[list[Cell], list[str]]:
        """Each cell's value and unit. With `whole`, a bare 1,410 can only mean 1410."""
        cells = self._sheet.columns[column]
        if (plain := self.read_plain(column)) is not None:
            return np.where(np.isnan(plain), np.array(None), plain).tolist(), [""] * len(cells)
        mark = self._mark(column)
        read: dict[str, tuple[Cell, str]] = {}
        for row, cell in enumerate(cells):
            if cell not in read:
                read[cell] = self._cell(column, row, mark, whole)
        return [read[cell][0] for cell in cells], [read[cell][1] for cell in cells]

    def read_plain(self, column: int) -> Floats | None:
        """Quickly, a column that holds only bare numbers and empty cells. Else None."""
        cells = self._sheet.columns[column]
        if _PLAIN_CHARACTERS.fullmatch("\n".join(cells)) and self._mark(column) == ".":
            with contextlib.suppress(ValueError):
                texts = pc.ascii_trim_whitespace(pa.array(cells, pa.string()))
                filled = pc.if_else(pc.equal(texts, ""), "nan", texts)
                values = filled.cast(pa.float64()).to_numpy()
                return np.where(np.isfinite(values), values, np.nan)
        return None

    def read_bare(self, column: int, *, whole: bool = False) -> Floats:
        """The numbers alone: NaN for a word, and without regard to units."""
        plain = self.read_plain(column)
        return floats_of(self.read(column, whole=whole)[0]) if plain is None else plain

    @cached_property
    def _sheet_marks(self) -> set[str]:
        columns = enumerate(self._sheet.columns)
        return set().union(*(_proven_marks(c) for i, c in columns if i not in self._text_columns))

    def _mark(self, column: int) -> str | None:
        cells = self._sheet.columns[column]
        text = "".join(cells)
        has_commas = "," in text
        if not has_commas and (self._sheet.delimiter is None or "." not in text):
            return "."
        marks = _proven_marks(cells) or self._sheet_marks
        if len(marks) == 1:
            return next(iter(marks))
        # Semicolons are the sign of a country where 1.234 may be a thousand and more.
        return self._usual_mark if has_commas or self._sheet.delimiter == ";" else "."

    def _cell(self, column: int, row: int, mark: str | None, whole: bool) -> tuple[Cell, str]:
        cell = self._sheet.columns[column][row]
        match = _match(cell)
        if match is None:
            return (None if is_missing(cell) else cell), ""
        sign, digits, exponent, unit = match.groups("")
        if not _EITHER_WAY.fullmatch(digits) or exponent:
            mark = _decimal_mark(match) or "."
        elif whole and unit.lower() in ("", "mhz") and len(digits) == len("1,410"):
            mark = "." if "," in digits else ","
        elif mark is None:
            raise self._sheet.error(
                row,
                f"{quoted(cell)} in {quoted(self._sheet.headers[column])} is ambiguous: "
                "its mark could be decimal or stand for thousands.",
                f"Write {re.sub('[.,]', '', digits)} or {digits}0.",
            )
        digits = digits.translate(_WITHOUT_SPACERS)
        if _GROUPED[mark].fullmatch(digits):
            digits = digits.replace("," if mark == "." else ".", "")
        try:
            value = float(digits.replace(mark, ".") + exponent)
        except ValueError:
            return cell, ""
        if not math.isfinite(value):
            return None, ""
        return (value if sign in "+" else -value), plain_unit(unit)
