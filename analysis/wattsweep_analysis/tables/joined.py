"""Joins the files of a folder, or the sheets of a workbook, with what their names say."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from wattsweep_analysis.tables.binding import is_known_header, known_layout, named
from wattsweep_analysis.tables.fields import ALIASES, KNOBS, REQUESTED
from wattsweep_analysis.tables.file_names import Labels
from wattsweep_analysis.tables.sheet import Sheet, check_size, quoted
from wattsweep_analysis.tables.units import key_of
from wattsweep_core.errors import InputError
from wattsweep_core.text import some_of


class Part(NamedTuple):
    name: str
    labels: Labels
    sheet: Sheet


def names_a_setting(labels: Labels) -> bool:
    return not labels.keys().isdisjoint((*KNOBS, "is_default"))


def joined(path: Path, parts: Sequence[Part]) -> Sheet:
    """The parts that have the most usual columns. One that names a setting may not be left out."""
    kinds = [
        frozenset(key_of(h) for h in part.sheet.headers if is_known_header(h)) for part in parts
    ]
    counts = Counter(kinds)
    usual = max(counts, key=lambda kind: (len(kind) > 1, counts[kind], len(kind)))
    kept = [part for part, kind in zip(parts, kinds, strict=True) if kind == usual]
    others = [part for part, kind in zip(parts, kinds, strict=True) if kind != usual]
    if odd := next((part for part in others if names_a_setting(part.labels)), None):
        raise InputError(
            f"{path}: {quoted(odd.name)} has other columns than {quoted(kept[0].name)}.",
            "Give them the same columns, or choose files with a pattern: `wattsweep import` with "
            "--names PATTERN, as in '{workload}_{core_mhz}MHz.csv'.",
        )
    notes = [f"{part.name}: {note}" for part in kept for note in part.sheet.notes]
    if others:
        notes.append(f"Left out for having other columns: {some_of([p.name for p in others])}.")
    sheet = _stacked(path, kept).noting(*notes)
    return sheet.adding(_label_columns(sheet, kept))


def _stacked(path: Path, parts: Sequence[Part]) -> Sheet:
    tables = [_by_header(part.sheet) for part in parts]
    headers = {key: header for table in tables for key, (header, _) in table.items()}
    lines = [line for part in parts for line in part.sheet.lines]
    check_size(path, rows=len(lines), columns=len(headers))
    columns = [
        [
            cell
            for part, table in zip(parts, tables, strict=True)
            for cell in (table[key][1] if key in table else [""] * len(part.sheet.lines))
        ]
        for key in headers
    ]
    return replace(
        Sheet(path, list(headers.values()), columns, lines),
        delimiter=parts[0].sheet.delimiter,
        layout=parts[0].sheet.layout,
        parts=[part.name for part in parts for _ in part.sheet.lines],
    )


def _by_header(sheet: Sheet) -> dict[tuple[str, int], tuple[str, Sequence[str]]]:
    """Columns of one name are told apart by their order."""
    seen: Counter[str] = Counter()
    table = {}
    for header, cells in zip(sheet.headers, sheet.columns, strict=True):
        seen[key_of(header)] += 1
        table[key_of(header), seen[key_of(header)]] = header, cells
    return table


def _label_columns(sheet: Sheet, parts: Sequence[Part]) -> dict[str, list[str]]:
    headers = {"repeat": "repeat", "is_default": "is_default"}
    for knob in KNOBS:
        if not named(sheet, knob, REQUESTED[knob]):
            headers[knob] = f"requested_{knob}"
    # Where the rows name their workload, a name that differs still tells them apart.
    is_named = named(sheet, "workload", ALIASES["workload"]) or known_layout(sheet)
    headers["workload"] = "file_name" if is_named else "workload"
    blanks = {"workload": sheet.name}
    return {
        header: [
            cell
            for part in parts
            for cell in [part.labels.get(label) or blanks.get(label, "")] * len(part.sheet.lines)
        ]
        for label, header in headers.items()
        if any(part.labels.get(label) for part in parts) and sheet.find(header) is None
    }
