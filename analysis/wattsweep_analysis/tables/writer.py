"""Writes a table as CSV, JSON or Parquet, in a form that `load_points` reads back unchanged."""

import json
import re
from collections.abc import Callable
from typing import BinaryIO

import pyarrow as pa

from wattsweep_analysis.tables.typed import cell_text
from wattsweep_core.plain import to_plain
from wattsweep_core.suggestions import one_of

_BATCH_ROWS = 8192
# More than the csv module quotes: many spreadsheets split at semicolons or tabs.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def _csv_cell(value: object) -> str:
    if not isinstance(value, str | list):
        return cell_text(to_plain(value)) if value is not None else ""
    text = guard(cell_text(value))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _write_csv(table: pa.Table, file: BinaryIO) -> None:
    file.write((",".join(map(_csv_cell, table.column_names)) + "\n").encode())
    for batch in table.to_batches(_BATCH_ROWS):
        columns = [map(_csv_cell, column.to_pylist()) for column in batch.columns]
        file.write("".join(",".join(row) + "\n" for row in zip(*columns, strict=True)).encode())


def _write_json(table: pa.Table, file: BinaryIO) -> None:
    file.write(b"[")
    separator = "\n"
    for batch in table.to_batches(_BATCH_ROWS):
        for row in batch.to_pylist():
            plain = {name: value and to_plain(value) for name, value in row.items()}
            file.write((separator + json.dumps(plain)).encode())
            separator = ",\n"
    file.write(b"\n]\n")


def _write_parquet(table: pa.Table, file: BinaryIO) -> None:
    import pyarrow.parquet as pq

    # Through memory, because a pipe cannot tell the writer its position.
    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer, compression="zstd")
    file.write(buffer.getvalue())


_WRITERS: dict[str, Callable[[pa.Table, BinaryIO], None]] = {
    "csv": _write_csv,
    "json": _write_json,
    "parquet": _write_parquet,
}
FORMATS = tuple(_WRITERS)


def check_format(format: str) -> str:
    return one_of(format, FORMATS, "table format")


def write_table(table: pa.Table, file: BinaryIO, format: str) -> None:
    """JSON is a list with an object for each row. CSV joins lists with semicolons."""
    _WRITERS[check_format(format)](table, file)


_GUARD = "'"
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20", _GUARD)


def _needs_guard(text: str) -> bool:
    # Readers trim cells and skip comments, so the guard also keeps outer spaces and a first "#".
    return text.startswith((*_FORMULA_STARTS, "#")) or text != text.strip()


def guard(text: str) -> str:
    """Keeps a name as text where a spreadsheet would run it as a formula."""
    return _GUARD + text if _needs_guard(text) else text


def unguard(cell: str) -> str:
    if cell.startswith(_GUARD) and _needs_guard(cell[1:]):
        return cell[1:]
    return cell.strip()
