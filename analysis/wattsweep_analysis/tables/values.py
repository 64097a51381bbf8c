"""One column's cells as the values of one field of a point, or of a feature."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

import pyarrow as pa

from wattsweep_analysis.tables.binding import Bound
from wattsweep_analysis.tables.fields import KNOBS, QUANTITIES
from wattsweep_analysis.tables.numbers import Cell, NumberReader, is_missing
from wattsweep_analysis.tables.sheet import Sheet, quoted
from wattsweep_analysis.tables.typed import LIST_SEPARATOR
from wattsweep_analysis.tables.units import CLOCK, ENERGY, SHARE, TIME, key_of
from wattsweep_analysis.tables.writer import unguard
from wattsweep_core.errors import InputError
from wattsweep_core.flags import Flag
from wattsweep_core.gpu import Source
from wattsweep_core.point import Phase, Status
from wattsweep_core.schema import FEATURE_PREFIX, POINT_SCHEMA

_DEFAULT_WORDS = frozenset({"default", "asfound", "auto", "stock", "unlocked", "baseline"})
_TRUE = frozenset({"true", "yes", "y", "x", "t", "1", "10", "wahr", "vrai"})
_FALSE = frozenset({"false", "no", "n", "f", "0", "00", "falsch", "faux"})
_STATUS_WORDS = dict.fromkeys(("success", "done", "pass", "passed", "completed"), "ok") | (
    dict.fromkeys(("fail", "error", "timeout", "oom", "crashed"), "failed")
)
# Outside these, the unit is wrong.
_PLAUSIBLE = {
    "core_mhz": (20, 50_000),
    "mem_mhz": (20, 50_000),
    "achieved_core_mhz": (0, 50_000),
    "achieved_mem_mhz": (0, 50_000),
    "power_limit_w": (1, 20_000),
}
_PLAUSIBLE_WITHOUT_UNIT = {"power_w": (-1, 20_000), **_PLAUSIBLE}


def read_field(sheet: Sheet, numbers: NumberReader, name: str, bound: Bound) -> list[Any]:
    if name in QUANTITIES:
        return _quantities(sheet, numbers, name, bound)
    if name not in _PARSERS:
        return [text or None for text in texts(sheet, bound.column)]
    parse, fix = _PARSERS[name]
    cells = sheet.columns[bound.column]
    parsed = {}
    for cell in dict.fromkeys(cells):
        try:
            parsed[cell] = None if is_missing(cell) else parse(cell.strip())
        except (ValueError, OverflowError) as error:
            raise _cannot_be(sheet, cells.index(cell), bound, fix) from error
    return [parsed[cell] for cell in cells]


def texts(sheet: Sheet, column: int) -> list[str]:
    cells = sheet.columns[column]
    return list(map(unguard, cells) if sheet.delimiter else cells)


def _quantities(sheet: Sheet, numbers: NumberReader, name: str, bound: Bound) -> list[Any]:
    quantity = QUANTITIES[name]
    values, units = numbers.read(bound.column, whole=quantity is CLOCK and bound.unit == "mhz")
    usual_unit = bound.unit or ("%" if quantity is SHARE and _exceeds_one(values, units) else "")
    limits = (_PLAUSIBLE if bound.unit else _PLAUSIBLE_WITHOUT_UNIT).get(name)
    is_integer = POINT_SCHEMA.field(name).type == pa.int64()
    result: list[float | None] = []
    for row, (value, own_unit) in enumerate(zip(values, units, strict=True)):
        if isinstance(value, str) and not _means_no_value(name, value):
            raise _cannot_be(sheet, row, bound, "Write a number, or leave the cell empty.")
        if not isinstance(value, float) or (value == 0 and name in KNOBS):
            result.append(None)
            continue
        unit = own_unit or usual_unit
        if unit and unit not in quantity.factors:
            fix = f"Give it in {quantity.examples}." if quantity.examples else "Drop the unit."
            raise _cannot_be(sheet, row, bound, fix, usual_unit if not own_unit else "")
        if not unit and quantity in (TIME, ENERGY):
            raise _needs_unit(sheet, row, name, bound, "has no unit")
        value = scaled(value, quantity.factors.get(unit, 1.0))
        if limits and not limits[0] <= value <= limits[1]:
            problem = f"would be {value:g} {quantity.unit}, which no GPU has"
            raise _needs_unit(sheet, row, name, bound, problem)
        if not math.isfinite(value) or (is_integer and abs(value) >= 2**63):
            raise _cannot_be(sheet, row, bound, "Write a smaller number.")
        result.append(round(value) if is_integer else value)
    return result


def scaled(value: float, factor: float) -> float:
    """Divides by a thousand where it could multiply by 0.001, which is not exact."""
    return value * factor if factor >= 1 else value / round(1 / factor)


def _exceeds_one(values: list[Cell], units: list[str]) -> bool:
    return any(isinstance(v, float) and v > 1 and not u for v, u in zip(values, units, strict=True))


def _means_no_value(name: str, text: str) -> bool:
    """A knob may say "default", and a result may say what went wrong, such as "OOM"."""
    if name in KNOBS:
        return key_of(text) in _DEFAULT_WORDS
    return not any(map(str.isdigit, text))


def _cannot_be(sheet: Sheet, row: int, bound: Bound, fix: str, unit: str = "") -> InputError:
    cell = f"{sheet.columns[bound.column][row]} {unit}"
    return sheet.error(row, f"{quoted(sheet.headers[bound.column])} cannot be {quoted(cell)}.", fix)


def _needs_unit(sheet: Sheet, row: int, name: str, bound: Bound, problem: str) -> InputError:
    quantity, header = QUANTITIES[name], sheet.headers[bound.column]
    fix = f"Correct it, or write its unit in the cell ({quantity.examples})."
    if not bound.unit:
        other = quantity.examples.replace(" or ", ", ").split(", ")[1]
        fix = (
            f'Put the unit in the header, as in "{header} [{other}]", or run `wattsweep import` '
            f'with --column "{name.rsplit("_", 1)[0]}_{other.lower()}={header}" '
            f"({quantity.examples})."
        )
    cell = quoted(sheet.columns[bound.column][row])
    return sheet.error(row, f"{cell} in {quoted(header)} {problem}.", fix)


def parse_moment(cell: str) -> datetime:
    """A time without a zone is taken as local."""
    return datetime.fromisoformat(cell.strip().replace("/", "-").upper()).astimezone(UTC)


def _boolean(cell: str) -> bool:
    if key_of(cell) not in _TRUE | _FALSE:
        raise ValueError(cell)
    return key_of(cell) in _TRUE


def _flags(cell: str) -> list[Flag]:
    words = cell.lower().replace(",", LIST_SEPARATOR).split(LIST_SEPARATOR)
    return [Flag(word.strip()) for word in words if word.strip()]


def _source(cell: str) -> Source:
    """Someone else's `source` column may name a lab or a paper."""
    return next((source for source in Source if source == cell.lower()), Source.IMPORTED)


def _choose(kind: type[StrEnum]) -> str:
    return f"Choose from {', '.join(kind)}, or rename the column if it means something else."


_PARSERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "source": (_source, ""),
    "status": (lambda c: Status(_STATUS_WORDS.get(key_of(c), key_of(c))), _choose(Status)),
    "phase": (lambda cell: Phase(cell.lower()), _choose(Phase)),
    "flags": (_flags, _choose(Flag)),
    "is_default": (_boolean, "Write true or false."),
    "started_at": (parse_moment, "Write it like 2025-03-31T14:05:00Z."),
}


INDEX_HEADER = re.compile(r"|Unnamed: \d+|__index_level_\d+__", re.I)


def read_features(
    sheet: Sheet, numbers: NumberReader, used: set[int], notes: list[str]
) -> dict[str, list[float | None]]:
    """The numeric columns that a point has no field for, kept for the models."""
    features: dict[str, list[float | None]] = {}
    for column, header in enumerate(sheet.headers):
        if column in used or INDEX_HEADER.fullmatch(header):
            continue
        try:
            values, units = numbers.read(column)
        except InputError as error:
            notes.append(f"The column {quoted(header)} was left out. {error}")
            continue
        kept = [value if isinstance(value, float) else None for value in values]
        words = [row for row, value in enumerate(values) if isinstance(value, str)]
        is_numeric = len(kept) - kept.count(None) > len(words)
        if not is_numeric and not header.startswith(FEATURE_PREFIX):
            continue
        if len(set(units) - {""}) > 1:
            notes.append(f"The column {quoted(header)} was left out, because it mixes units.")
            continue
        if words:
            notes.append(f"{quoted(header)} is no number in {sheet.place(words)}: left empty.")
        name = first_choice = FEATURE_PREFIX + header.removeprefix(FEATURE_PREFIX)
        copies = 0
        while name in features:
            copies += 1
            name = f"{first_choice}.{copies}"
        features[name] = kept
    return features
