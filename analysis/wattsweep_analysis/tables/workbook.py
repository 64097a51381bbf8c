"""The tables in an Excel or OpenDocument workbook."""

import csv
import io
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from wattsweep_analysis.tables.binding import is_known_header
from wattsweep_analysis.tables.delimited import split_text
from wattsweep_analysis.tables.file_names import labels_in
from wattsweep_analysis.tables.joined import Part, joined
from wattsweep_analysis.tables.sheet import Sheet, check_size
from wattsweep_analysis.tables.tidy import with_units_in_headers
from wattsweep_analysis.tables.typed import cell_text
from wattsweep_core.errors import InputError
from wattsweep_core.text import some_of

WORKBOOK_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def workbook_sheet(data: bytes, path: Path) -> Sheet:
    """Sheets with the same columns are joined, and their names read as those of files are."""
    parts, errors = [], {}
    for name, text in _texts(data, path):
        try:
            sheet = with_units_in_headers(split_text(text, path, is_known_header))
            parts.append(Part(name, labels_in(f"{name}.sheet"), sheet))
        except InputError as error:
            errors[name] = error
    if not parts:
        raise next(iter(errors.values()), InputError(f"{path} is empty.", "Check the file."))
    sheet = parts[0].sheet if len(parts) == 1 else joined(path, parts)
    return sheet.noting(f"Left out as no table: {some_of(list(errors))}.") if errors else sheet


def _texts(data: bytes, path: Path) -> Iterator[tuple[str, str]]:
    """Each visible sheet that has cells, as CSV, so that titles and totals are found as there."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for each in workbook.sheets_metadata:
            cells = workbook.get_sheet_by_name(each.name)
            if each.visible != SheetVisibleEnum.Visible or not cells.end:
                continue
            check_size(path, rows=cells.end[0], columns=cells.end[1] + 1)
            text = io.StringIO()
            rows = cells.to_python(skip_empty_area=False)
            first = cells.start[1] if cells.start else 0
            csv.writer(text).writerows(map(_cell, row[first:]) for row in rows)
            yield each.name, text.getvalue()
    except CalamineError as error:
        raise InputError(
            f"{path} cannot be read as a workbook: {error}.",
            "Save the sheet as CSV, or unpack the archive.",
        ) from error


def _cell(value: object) -> str:
    if isinstance(value, timedelta):
        return f"{value.total_seconds():.6f} s"
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return " ".join(cell_text(value).splitlines())  # so that a line is a row
