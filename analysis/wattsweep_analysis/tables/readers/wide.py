"""Tables with a column for each clock or power limit, turned into a row for each."""

import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple
from unicodedata import normalize

from wattsweep_analysis.tables.binding import fits, target_field
from wattsweep_analysis.tables.fields import (
    ALIASES,
    KNOBS,
    REQUESTED,
    RESULTS,
    VAGUE_WORKLOAD_NAMES,
    telling_unit,
)
from wattsweep_analysis.tables.loaded import Hints, LoadedTable
from wattsweep_analysis.tables.numbers import is_missing, unit_in
from wattsweep_analysis.tables.readers.rows import read as read_rows
from wattsweep_analysis.tables.sheet import Sheet, check_size, column_option, quoted
from wattsweep_analysis.tables.units import (
    ENERGY,
    POWER,
    TIME,
    key_of,
    plain_unit,
    quantity_of,
    split_header,
)
from wattsweep_analysis.tables.work_names import rate_named, unit_time_named
from wattsweep_analysis.tables.workloads import folded, without_totals

EVERY_SETTING = "*"  # as in --column time_ms=*

_SETTING = re.compile(
    r"(?:(?<![a-z])at[ _]?)?(?:(?P<memory>mem(?:ory)?)|core|sm|clock)?[ _]?(?<![\d.,])"
    r"(?:(?P<with_unit>\d[\d.,]* ?(?:mhz|ghz|(?P<watts>w)))(?![a-z])"
    r"|(?P<bare>[1-9]\d{2,4}(?:\.0)?)(?![\d.,])|(?P<default>default))",
    re.I,
)
# A spreadsheet formats a header such as 1200 as it does any number.
_GROUPED = re.compile(r"[1-9][,. ']\d{3}")
_EXPONENT = re.compile(r"\d(?:\.\d+)?e\+?\d\d?", re.I)
# Bare numbers up to here could as well be watts or batch sizes.
_LEAST_TOP_CLOCK_MHZ = 800


class _Column(NamedTuple):
    knob: str | None  # None for the default
    setting: str
    measure: str  # as a header, or empty where the rows say it


def read(sheet: Sheet, hints: Hints) -> LoadedTable | None:
    wide = {i: column for i, header in enumerate(sheet.headers) if (column := _parse(header))}
    told = next((name for name, header in hints.columns.items() if header == EVERY_SETTING), "")
    others = {name: header for name, header in hints.columns.items() if name != told}
    if len({column.setting for column in wide.values()}) < 2:
        long = _from_workload_columns(sheet, told) if told else None
    elif any(target_field(name)[0] in RESULTS for name in others):
        return None
    else:
        sheet, wide, told = _with_corner(sheet, wide, told)
        if any(_names(header, "time_s") for i, header in enumerate(sheet.headers) if i not in wide):
            return None
        _check_settings(sheet, wide)
        long = _lengthen(without_totals(sheet, (), ()), wide, told)
    if long is None:
        return None
    return replace(read_rows(long, replace(hints, columns=others)), layout="wide")


def _knob_named(header: str) -> str | None:
    return next((k for k in KNOBS if fits(header, k, ALIASES[k] | REQUESTED[k])), None)


def _with_corner(
    sheet: Sheet, wide: dict[int, _Column], told: str
) -> tuple[Sheet, dict[int, _Column], str]:
    """The cell above the workloads' names may say what the other headers or the cells are."""
    corner, labels = sheet.headers[0], sheet.columns[0]
    if 0 in wide or all(not any(map(str.isalpha, cell)) or _as_measure(cell) for cell in labels):
        return sheet, wide, told
    if knob := _knob_named(corner):
        unit = split_header(corner).unit or ("W" if knob == "power_limit_w" else "MHz")
        wide = {
            i: each._replace(knob=knob, setting=f"{each.setting} {unit}")
            if each.setting[-1].isdigit()
            else each
            for i, each in wide.items()
        }
    elif measure := _as_measure(corner):
        told = told or measure
    elif any(
        _names(h, "workload") or fits(h, "workload", VAGUE_WORKLOAD_NAMES) for h in sheet.headers
    ):
        return sheet, wide, told
    return replace(sheet, headers=["workload", *sheet.headers[1:]]), wide, told


def _from_workload_columns(sheet: Sheet, measure: str) -> Sheet:
    """The other way round: a row for each setting, and a column for each workload."""
    knobs = [i for i, header in enumerate(sheet.headers) if _knob_named(header)]
    if not knobs:
        raise sheet.error(
            None,
            f"{EVERY_SETTING} stands for a wide table's columns, but no header names a setting.",
            'Write the headers like "900 MHz", or call the column of clocks core_mhz.',
        )
    workloads = [i for i in range(len(sheet.headers)) if i not in knobs]
    rows = range(len(sheet.lines))
    check_size(sheet.path, rows=len(rows) * len(workloads), columns=1)
    long = sheet.without(workloads).select([*rows] * len(workloads))
    names = [sheet.headers[i] for i in workloads for _ in rows]
    cells = [cell for i in workloads for cell in sheet.columns[i]]
    return long.adding({"workload": names, measure: cells})


def _names(header: str, *fields: str) -> bool:
    return any(fits(header, name, ALIASES[name]) for name in fields)


def _as_measure(label: str) -> str:
    """`Time (ms)` stays as it is, and `ms` becomes `time [ms]`. Anything else is empty."""
    if _names(label, *RESULTS) or rate_named(label) or unit_time_named(label):
        return label
    unit = telling_unit(label) or plain_unit(label)
    quantity = quantity_of(unit)
    return f"{quantity.noun} [{unit}]" if quantity in (TIME, POWER, ENERGY) else ""


def _parse(header: str) -> _Column | None:
    header = normalize("NFKC", header)
    if _GROUPED.fullmatch(header):
        header = re.sub(r"\D", "", header)
    elif _EXPONENT.fullmatch(header):
        header = f"{float(header):g}"
    match = _SETTING.search(header) if len(header) < 100 else None
    if match is None:
        return None
    rest = header[: match.start()] + " " + header[match.end() :]
    rest = re.sub(r"\(\s*\)|\[\s*\]|@", " ", rest).strip(" _-/:,.")
    unit = split_header(rest).unit or plain_unit(rest)
    setting = match["with_unit"] or match["bare"] or "default"
    if match["bare"] and unit == "mhz":
        setting, rest = f"{setting} MHz", ""
    if key_of(rest) and not _as_measure(rest):
        return None
    knob = "power_limit_w" if match["watts"] else "mem_mhz" if match["memory"] else "core_mhz"
    return _Column(None if match["default"] else knob, setting, _as_measure(rest))


def _check_settings(sheet: Sheet, wide: dict[int, _Column]) -> None:
    bare = [float(column.setting) for column in wide.values() if column.setting[-1].isdigit()]
    if bare and max(bare) < _LEAST_TOP_CLOCK_MHZ:
        raise sheet.error(
            None,
            f"a column such as {max(bare):g} could stand for a clock or a power limit.",
            f'Give each its unit: "{max(bare):g} MHz" or "{max(bare):g} W".',
        )


def _metric_column(sheet: Sheet, wide: dict[int, _Column]) -> int | None:
    """The column that says what each row measures: by its header, or else by what it holds."""
    others = (i for i in range(len(sheet.headers)) if i not in wide and sheet.lines)
    by_cells = (i for i in others if all(_names(cell, *RESULTS) for cell in sheet.columns[i]))
    named = sheet.find("metric", "measure", "quantity", "variable")
    return next(by_cells, None) if named is None else named


def _lengthen(sheet: Sheet, wide: dict[int, _Column], told: str) -> Sheet:
    check_size(sheet.path, rows=len(sheet.lines) * len(wide), columns=1)
    metric, unit = _metric_column(sheet, wide), sheet.find("unit")
    kept = [i for i in range(len(sheet.headers)) if i not in (*wide, metric, unit)]
    # Rows for time and for power join, so an index column must not tell them apart.
    kept = [i for i in kept if sheet.headers[i] or len(kept) == 1]
    cells: dict[tuple[object, ...], dict[str, str]] = {}
    rows, empty = [], []
    seen: Counter[tuple[object, ...]] = Counter()
    for row in range(len(sheet.lines)):
        start = tuple(sheet.columns[i][row] for i in kept)
        label = "" if metric is None else sheet.columns[metric][row].strip()
        if unit is not None and not split_header(label).unit:
            label = f"{label} [{sheet.columns[unit][row].strip()}]"
        for index, column in wide.items():
            cell = sheet.columns[index][row]
            if is_missing(cell):
                empty.append(row)
                continue
            measure = column.measure or _as_measure(label) or label or told
            measure = measure or _by_cells(sheet, wide, row, cell)
            place = (tuple(map(folded, start)), column.knob, key_of(column.setting))
            seen[*place, measure] += 1
            key = (*place, seen[*place, measure])
            if key not in cells:
                cells[key] = dict(zip(map(str, kept), start, strict=True))
                cells[key][column.knob or "core_mhz"] = column.setting
                rows.append(row)
            cells[key][measure] = cell
    names = {str(i): sheet.headers[i] or "workload" for i in kept}
    keys = list(dict.fromkeys(name for record in cells.values() for name in record))
    notes = [f"Some settings have no value in {sheet.place(empty)}."] if empty else []
    if among := [
        quoted(sheet.headers[i]) for i in kept if i and i + 1 in wide and _holds_numbers(sheet, i)
    ]:
        notes.append(f"Not read as a setting: the column {', '.join(among)}.")
    long = replace(
        sheet.without(range(len(sheet.headers))).select(rows, *notes),
        headers=[names.get(key, key) for key in keys],
        columns=[[record.get(key, "") for record in cells.values()] for key in keys],
    )
    _check_units(long)
    return long


def _holds_numbers(sheet: Sheet, column: int) -> bool:
    return all(cell.strip()[:1].isdigit() for cell in sheet.columns[column])


def _by_cells(sheet: Sheet, wide: dict[int, _Column], row: int, cell: str) -> str:
    """By the cell's unit, or for a word such as OOM, by its neighbours'."""
    is_word = not any(map(str.isdigit, cell))
    for each in (sheet.columns[i][row] for i in wide) if is_word else (cell,):
        if measure := _as_measure(unit_in(each)):
            return split_header(measure).key
    raise sheet.error(
        row,
        f"nothing says what {quoted(cell)} measures.",
        f"Run `wattsweep import` with {column_option('time_ms', EVERY_SETTING)}, "
        "or add a column `metric` with time_ms, power_w or energy_j in each row.",
    )


def _check_units(long: Sheet) -> None:
    if not long.lines:
        raise long.error(None, "there are no values under the header.", "Check the file.")
    for header, cells in zip(long.headers, long.columns, strict=True):
        if not _names(header, "time_s") or split_header(header).unit:
            continue
        for row, cell in enumerate(cells):
            if any(map(str.isdigit, cell)) and not unit_in(cell):
                fix = f'Write "{header} [ms]" or "{header} [s]" wherever it says "{header}".'
                raise long.error(row, f"the time {quoted(cell)} has no unit.", fix)
