"""When each row of a log was written, from dates, times of day or Unix times."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wattsweep_analysis.tables.numbers import Floats, NumberReader, is_missing
from wattsweep_analysis.tables.sheet import Sheet, quoted
from wattsweep_analysis.tables.units import split_header
from wattsweep_analysis.tables.values import parse_moment

_NAMES = re.compile(
    "(unix|epoch|wall|utc|sample|local)?(timestamp|datetime|time|date|ts|t)(utc|unix|epoch|iso)?"
    "|unix|epoch|utc"
)
_TIME_OF_DAY = re.compile(r"(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?)")
_DATE = re.compile(r"\d{4}[-/]?\d\d[-/]?\d\d")
_SPREADSHEET_DATE = re.compile(r"\d\d?[./-]\d\d?[./-]\d{2,4}\b")
_DAY_S = 86_400
_UNIX_TIMES_S = (1e9, 4e9)  # the years 2001 to 2096


class Moments(NamedTuple):
    column: int
    times_s: Floats
    has_dates: bool  # if so, the times are Unix times


def find_moments(sheet: Sheet, told: int | None = None) -> Moments | None:
    """From the column `told`, or else the first that has such a name and such cells."""
    named = [i for i, h in enumerate(sheet.headers) if _NAMES.fullmatch(split_header(h).key)]
    firsts = {
        i: next((c.strip() for c in sheet.columns[i] if c.strip()), "")
        for i in {*named, told}
        if i is not None
    }
    date = next((i for i in named if _DATE.fullmatch(firsts[i])), None)
    for column in named if told is None else [told]:
        cells = sheet.columns[column]
        if _TIME_OF_DAY.fullmatch(firsts[column]):
            if date is None:
                return Moments(column, _times_of_day_s(sheet, column), False)
            cells = [
                f"{a.strip()} {b.strip():0>8}"
                for a, b in zip(sheet.columns[date], cells, strict=True)
            ]
        elif not re.search(r"\d:\d|\dT\d", firsts[column]):
            is_small = re.fullmatch(r"\d{1,8}(\.\d*)?", firsts[column])  # which spares reading them
            if not is_small and (times_s := _unix_times_s(sheet, column)) is not None:
                return Moments(column, times_s, True)
            continue
        return Moments(column, _dated_s(sheet, column, cells), True)
    return None


def _dated_s(sheet: Sheet, column: int, cells: Sequence[str]) -> Floats:
    times_s = np.full(len(cells), np.nan)
    for row, cell in enumerate(cells):
        try:
            times_s[row] = parse_moment(cell).timestamp()
        except (ValueError, OverflowError) as error:
            if is_missing(cell):
                continue
            doubt = " Its day and month could be swapped." if _SPREADSHEET_DATE.match(cell) else ""
            cause = f"{quoted(sheet.headers[column])} cannot be {quoted(cell)}.{doubt}"
            raise sheet.error(row, cause, "Write it like 2025-03-31T14:05:00Z.") from error
    return times_s


def _times_of_day_s(sheet: Sheet, column: int) -> Floats:
    times_s = np.full(len(sheet.lines), np.nan)
    for row, cell in enumerate(sheet.columns[column]):
        if match := _TIME_OF_DAY.fullmatch(cell.strip()):
            times_s[row] = (
                3600 * int(match[1]) + 60 * int(match[2]) + float(match[3].replace(",", "."))
            )
    midnights = np.cumsum(np.diff(times_s, prepend=times_s[0]) < -_DAY_S / 2)
    return np.asarray(times_s + _DAY_S * midnights)


def _unix_times_s(sheet: Sheet, column: int) -> Floats | None:
    """Their size tells whether they count seconds, ms, us or ns."""
    values = NumberReader(sheet).read_bare(column)
    known = values[np.isfinite(values)]
    for factor in (1, 1e3, 1e6, 1e9):
        times_s = known / factor
        is_recent = (
            len(known) and _UNIX_TIMES_S[0] < times_s.min() and times_s.max() < _UNIX_TIMES_S[1]
        )
        # Two seconds in ns are as large as a Unix time, but a column of those has its unit.
        is_duration = (
            split_header(sheet.headers[column]) in (("time", "ns"), ("time", "us")) and factor == 1
        )
        if is_recent and not is_duration:
            return values / factor
    return None
