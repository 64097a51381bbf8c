"""Brings a sheet into the form that the readers expect."""

import re
from collections.abc import Sequence
from dataclasses import replace

from wattsweep_analysis.grouping import grouped
from wattsweep_analysis.tables.binding import columns_called, fits, named, target_field
from wattsweep_analysis.tables.delimited import units_in_first_row
from wattsweep_analysis.tables.fields import ALIASES
from wattsweep_analysis.tables.loaded import Hints
from wattsweep_analysis.tables.moments import find_moments
from wattsweep_analysis.tables.sheet import Sheet, check_size, quoted
from wattsweep_analysis.tables.units import plain_unit, split_header

_GPU_NUMBER = re.compile(r"(?<![a-z])gpu[ _.-]?(\d{1,2})(?![\da-z])", re.I)
_MEASURES = ("power_w", "energy_j")


def tidied(sheet: Sheet, hints: Hints) -> Sheet:
    sheet = without_ignored(sheet, hints.ignore)
    if any(target_field(name)[0] in _MEASURES for name in hints.columns):
        return sheet
    return _with_a_row_for_each_gpu(_with_powers_named(sheet))


def without_ignored(sheet: Sheet, headers: Sequence[str]) -> Sheet:
    kept = sheet.without({column for header in headers for column in columns_called(sheet, header)})
    if not kept.headers:
        raise sheet.error(None, "no column is left.", "Ignore fewer of them.")
    return kept


def with_units_in_headers(sheet: Sheet) -> Sheet:
    if (units := units_in_first_row(sheet)) is None:
        return sheet
    headers = list(sheet.headers)
    for column, unit in enumerate(units):
        own_unit = split_header(headers[column]).unit
        if unit and not own_unit:
            headers[column] += f" [{unit}]"
        elif unit and own_unit != plain_unit(unit):
            cause = f"the unit {quoted(unit)} contradicts the header {quoted(headers[column])}."
            raise sheet.error(0, cause, "Correct one of them.")
    return replace(sheet.select(range(1, len(sheet.lines))), headers=headers)


def _with_powers_named(sheet: Sheet) -> Sheet:
    """Zeus's power monitor logs under `time,gpu0,gpu1`."""
    first, *others = sheet.headers
    if first != "time" or not others or not all(map(_GPU_NUMBER.fullmatch, others)):
        return sheet
    if find_moments(sheet) is None:
        return sheet
    noted = sheet.noting("The column of each GPU is read as its power, in watts.")
    return replace(noted, headers=[first, *(f"{gpu}_power_w" for gpu in others)])


def _with_a_row_for_each_gpu(sheet: Sheet) -> Sheet:
    """Columns such as gpu0_energy and gpu1_energy become the rows of one trial."""
    found = {
        i: match for i, header in enumerate(sheet.headers) if (match := _GPU_NUMBER.search(header))
    }
    headers = {i: _GPU_NUMBER.sub("gpu", sheet.headers[i]) for i in found}
    by_gpu = grouped(found, lambda column: found[column][1])
    own = {gpu: {headers[i]: sheet.columns[i] for i in columns} for gpu, columns in by_gpu.items()}
    if (
        not any(fits(h, name, ALIASES[name]) for h in headers.values() for name in _MEASURES)
        or any(named(sheet, name, ALIASES[name]) for name in _MEASURES)  # a total beside them
        or sheet.find("trial_id", "gpu_uuid") is not None
    ):
        return sheet
    check_size(sheet.path, rows=len(sheet.lines) * len(own), columns=1)
    places = [(row, gpu) for row in range(len(sheet.lines)) for gpu in own]
    added = {
        header: [own[gpu][header][row] if header in own[gpu] else "" for row, gpu in places]
        for header in dict.fromkeys(headers.values())
    }
    added["trial_id"] = [f"row-{row + 1:06d}" for row, _ in places]
    added["gpu_uuid"] = [f"index-{gpu}" for _, gpu in places]
    return sheet.without(found).select([row for row, _ in places]).adding(added)
