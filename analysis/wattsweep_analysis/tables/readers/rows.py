"""Any table with one measurement in each row."""

from dataclasses import replace

from wattsweep_analysis.tables.binding import GENERIC_LAYOUT, Binding, bind
from wattsweep_analysis.tables.convert import convert
from wattsweep_analysis.tables.delimited import units_in_first_row
from wattsweep_analysis.tables.fields import KNOBS
from wattsweep_analysis.tables.file import TableFile
from wattsweep_analysis.tables.loaded import Hints, LoadedTable
from wattsweep_analysis.tables.sheet import Sheet, quoted
from wattsweep_analysis.tables.units import plain_unit, split_header
from wattsweep_core.text import some_of

_MOST_LISTED = 12


def read(file: TableFile, hints: Hints) -> LoadedTable:
    return read_sheet(with_units_in_headers(file.sheet), hints)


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


def read_sheet(sheet: Sheet, hints: Hints) -> LoadedTable:
    if {"elapsed_s", "energy_counter_j"} <= set(sheet.headers):
        raise sheet.error(None, "these are samples, not points.", "Export without --samples.")
    binding = bind(sheet, hints.columns)
    if "time_s" not in binding.fields and not {"power_w", "energy_j"} <= binding.fields.keys():
        headers = some_of([quoted(header) for header in sheet.headers], _MOST_LISTED)
        raise sheet.error(
            None,
            f"none of these columns is known as the time: {headers}.",
            "Call it time_s, or run `wattsweep import` with --column time_s=HEADER "
            "(time_ms=HEADER for milliseconds).",
        )
    loaded = convert(sheet, binding, repeats=hints.repeats)
    return replace(loaded, notes=(*_guesses(sheet, binding), *loaded.notes))


def _guesses(sheet: Sheet, binding: Binding) -> list[str]:
    notes = []
    if binding.layout == GENERIC_LAYOUT:
        renamed = [
            f"{quoted(sheet.headers[bound.column])} as {name}"
            for name, bound in binding.fields.items()
            if split_header(sheet.headers[bound.column]).key != split_header(name).key
        ]
        if renamed:
            notes.append(f"Read {', '.join(renamed)}.")
    if "workload" not in binding.fields:
        notes.append("No column names the workload, so it is named after the file.")
    if not binding.fields.keys() & set(KNOBS):
        notes.append(
            "No column is known as a clock or a power limit, so every row counts as the default. "
            "If there is one, run `wattsweep import` with --column core_mhz=HEADER."
        )
    return notes
