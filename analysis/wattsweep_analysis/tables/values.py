"""One column's cells as the values of one field of a point, or of a feature."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

import numpy as np
import pyarrow as pa

from wattsweep_analysis.tables.binding import Bound
from wattsweep_analysis.tables.fields import KNOBS, QUANTITIES, quantity_for
from wattsweep_analysis.tables.numbers import Floats, NumberReader, floats_of, is_missing
from wattsweep_analysis.tables.row_groups import Rows, group_ids, rows_of
from wattsweep_analysis.tables.sheet import Sheet, column_option, quoted
from wattsweep_analysis.tables.typed import LIST_SEPARATOR
from wattsweep_analysis.tables.units import CLOCK, ENERGY, NUMBER, SHARE, TIME, key_of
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
_ANY = (-np.inf, np.inf)
_PLAUSIBLE_WITHOUT_UNIT = {"power_w": (-1, 20_000), **_PLAUSIBLE}


def read_field(sheet: Sheet, name: str, bound: Bound) -> list[Any]:
    """A field that is no number."""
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
    if not sheet.delimiter:
        return list(cells)
    plain = {cell: unguard(cell) for cell in set(cells)}
    return [plain[cell] for cell in cells]


def read_quantity(sheet: Sheet, numbers: NumberReader, name: str, bound: Bound) -> Floats:
    """In the unit that points use."""
    quantity = quantity_for(name) or NUMBER
    values, rows_by_unit = _with_units(sheet, numbers, name, bound)
    if name in KNOBS:
        values[values == 0] = np.nan
        for row in np.flatnonzero(np.isnan(values)).tolist():
            # A spreadsheet's error would make its row the default.
            if sheet.columns[bound.column][row].lstrip().startswith("#"):
                raise _cannot_be(sheet, row, bound, "Write the setting, or `default`.")
    usual_unit = bound.unit
    if quantity is SHARE and not usual_unit and (values[rows_by_unit.get("", [])] > 1).any():
        usual_unit = "%"
    for own_unit, rows in rows_by_unit.items():
        unit, known = own_unit or usual_unit, rows[~np.isnan(values[rows])]
        if not len(known):
            continue
        if unit and unit not in quantity.factors:
            fix = f"Give it in {quantity.examples}." if quantity.examples else "Drop the unit."
            raise _cannot_be(sheet, known[0], bound, fix, usual_unit if not own_unit else "")
        if not unit and quantity in (TIME, ENERGY):
            raise _needs_unit(sheet, known[0], name, bound, "has no unit")
        values[rows] = _scaled(values[rows], quantity.factors.get(unit, 1.0))
    low, high = (_PLAUSIBLE if bound.unit else _PLAUSIBLE_WITHOUT_UNIT).get(name, _ANY)
    for row in np.flatnonzero((values < low) | (values > high))[:1]:
        problem = f"would be {values[row]:g} {quantity.unit}, which no GPU has"
        raise _needs_unit(sheet, row, name, bound, problem)
    is_integer = name in QUANTITIES and POINT_SCHEMA.field(name).type == pa.int64()
    for row in np.flatnonzero(abs(values) >= (2.0**63 if is_integer else np.inf))[:1]:
        raise _cannot_be(sheet, row, bound, "Write a smaller number.")
    return values.round() if is_integer else values


def _with_units(
    sheet: Sheet, numbers: NumberReader, name: str, bound: Bound
) -> tuple[Floats, dict[str, Rows]]:
    """The numbers as they are written, and the rows that name each unit."""
    if (plain := numbers.read_plain(bound.column)) is not None:
        return plain, {"": np.arange(len(plain))}
    is_whole = quantity_for(name) is CLOCK and bound.unit == "mhz"
    cells, units = numbers.read(bound.column, whole=is_whole)
    for word in dict.fromkeys(cell for cell in cells if isinstance(cell, str)):
        if not _means_no_value(name, word):
            fix = "Write a number, or leave the cell empty."
            raise _cannot_be(sheet, cells.index(word), bound, fix)
    return floats_of(cells), {units[rows[0]]: rows for rows in rows_of(group_ids(units))}


def _scaled(values: Floats, factor: float) -> Floats:
    """Divides by a thousand where it could multiply by 0.001, which is not exact."""
    return values * factor if factor >= 1 else values / round(1 / factor)


def _means_no_value(name: str, text: str) -> bool:
    """A knob may say "default", and a result may say what went wrong, such as "OOM"."""
    if name in KNOBS:
        return key_of(text) in _DEFAULT_WORDS
    return not any(map(str.isdigit, text))


def _cannot_be(sheet: Sheet, row: int, bound: Bound, fix: str, unit: str = "") -> InputError:
    cell = f"{sheet.columns[bound.column][row]} {unit}"
    return sheet.error(row, f"{quoted(sheet.headers[bound.column])} cannot be {quoted(cell)}.", fix)


def _needs_unit(sheet: Sheet, row: int, name: str, bound: Bound, problem: str) -> InputError:
    quantity, header = quantity_for(name) or NUMBER, sheet.headers[bound.column]
    fix = f"Correct it, or write its unit in the cell ({quantity.examples})."
    if not bound.unit:
        other = quantity.examples.replace(" or ", ", ").split(", ")[1]
        option = column_option(f"{name.rsplit('_', 1)[0]}_{other.lower()}", header)
        fix = (
            f'Put the unit in the header, as in "{header} [{other}]", or run `wattsweep import` '
            f"with {option} ({quantity.examples})."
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
) -> dict[str, Floats]:
    """The numeric columns that a point has no field for, kept for the models."""
    features: dict[str, Floats] = {}
    for column, header in enumerate(sheet.headers):
        if column in used or INDEX_HEADER.fullmatch(header):
            continue
        if (values := _feature(sheet, numbers, column, notes)) is None:
            continue
        name = first_choice = FEATURE_PREFIX + header.removeprefix(FEATURE_PREFIX)
        copies = 0
        while name in features:
            copies += 1
            name = f"{first_choice}.{copies}"
        features[name] = values
    return features


def _feature(sheet: Sheet, numbers: NumberReader, column: int, notes: list[str]) -> Floats | None:
    header = sheet.headers[column]
    words: list[int] = []
    units: list[str] = []
    if (values := numbers.read_plain(column)) is None:
        try:
            cells, units = numbers.read(column)
        except InputError as error:
            notes.append(f"The column {quoted(header)} was left out. {error}")
            return None
        values = floats_of(cells)
        words = [row for row, cell in enumerate(cells) if isinstance(cell, str)]
    if np.isfinite(values).sum() <= len(words) and not header.startswith(FEATURE_PREFIX):
        return None
    if len(set(units) - {""}) > 1:
        notes.append(f"The column {quoted(header)} was left out, because it mixes units.")
        return None
    if words:
        notes.append(f"{quoted(header)} is no number in {sheet.place(words)}: left empty.")
    return values
