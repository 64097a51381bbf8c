"""Any table with one measurement in each row."""

from dataclasses import replace

from wattsweep_analysis.tables.binding import GENERIC_LAYOUT, OWN_LAYOUT, Binding, bind
from wattsweep_analysis.tables.convert import convert
from wattsweep_analysis.tables.fields import KNOBS, TRACE_COLUMNS
from wattsweep_analysis.tables.loaded import Hints, LoadedTable
from wattsweep_analysis.tables.sheet import Sheet, quoted
from wattsweep_analysis.tables.units import split_header
from wattsweep_analysis.tables.work import has_rate
from wattsweep_core.text import some_of

_MOST_LISTED = 12


def read(sheet: Sheet, hints: Hints, layout: str | None = None) -> LoadedTable:
    """`layout` is for a reader that has prepared the sheet, and knows what its columns are."""
    binding = bind(sheet, hints.columns)
    if hints.period_s or binding.columns(*TRACE_COLUMNS):
        raise sheet.error(
            None,
            "a log needs a column of power or an energy counter, and none is known.",
            "Run `wattsweep import` with --column power_w=HEADER or energy_counter_j=HEADER.",
        )
    has_time = "time_s" in binding.fields or {"power_w", "energy_j"} <= binding.fields.keys()
    if not (has_time or has_rate(sheet, binding)):
        headers = some_of([quoted(header) for header in sheet.headers], _MOST_LISTED)
        raise sheet.error(
            None,
            f"none of these columns is known as the time or the throughput: {headers}.",
            "Run `wattsweep import` with --column time_s=HEADER (time_ms=HEADER for milliseconds), "
            "or for work a second with --column throughput=HEADER. If the first line is no header, "
            "add one.",
        )
    loaded = convert(sheet, binding, repeats=hints.repeats)
    binding.layout = layout or binding.layout
    return replace(loaded, layout=binding.layout, notes=(*_guesses(sheet, binding), *loaded.notes))


def _guesses(sheet: Sheet, binding: Binding) -> list[str]:
    notes = []
    if binding.layout == GENERIC_LAYOUT:
        renamed = [
            f"{quoted(sheet.headers[bound.column])} as {name}"
            for name, bound in binding.fields.items()
            if split_header(sheet.headers[bound.column]).key != split_header(name).key
            and not (sheet.parts and sheet.headers[bound.column] == f"requested_{name}")
        ]
        if renamed:
            notes.append(f"Read {', '.join(renamed)}.")
    if "workload" not in binding.fields and not sheet.parts:
        notes.append("No column names the workload, so it is named after the file.")
    if not binding.columns(*KNOBS):
        notes.append(
            "No column is known as a clock or a power limit, so every row counts as the default. "
            "If there is one, run `wattsweep import` with --column core_mhz=HEADER."
        )
    is_published = binding.layout not in (OWN_LAYOUT, GENERIC_LAYOUT)
    has_others = len(binding.used) < len(sheet.headers)
    if has_others and not (is_published or binding.columns("power_w", "energy_j")):
        notes.append(
            "No column is known as the power or the energy. If there is one, run "
            "`wattsweep import` with --column power_w=HEADER or energy_j=HEADER."
        )
    return notes
