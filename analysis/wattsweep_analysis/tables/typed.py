"""Sheets from formats that have types of their own: Parquet and JSON."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa

from wattsweep_analysis.tables.sheet import Sheet, check_size
from wattsweep_core.errors import InputError

PARQUET_MAGIC = b"PAR1"
LIST_SEPARATOR = ";"


def cell_text(value: object) -> str:
    """A value as a cell. A float keeps every digit."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, list):
        return LIST_SEPARATOR.join(map(str, value))
    # C pads its strings with NUL, which no text file and no command line can hold.
    return str(value).replace("\0", "")


def parquet_sheet(data: bytes, path: Path) -> Sheet:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        check_size(path, rows=file.metadata.num_rows, columns=file.metadata.num_columns)
        table = file.read(use_threads=False)
        headers = list(table.column_names)
        columns = []
        for index, column in enumerate(table.columns):
            if pa.types.is_duration(column.type):
                headers[index] += f" [{column.type.unit}]"
                column = column.cast(pa.int64())
            elif pa.types.is_timestamp(column.type):
                column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
            columns.append([cell_text(value) for value in column.to_pylist()])
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"{path} is a damaged Parquet file: {error}", "Write or copy it again."
        ) from error
    return Sheet(path, headers, columns, range(1, table.num_rows + 1))


def parse_json(text: str, path: Path) -> Any:
    """One document, or a list of the documents on each line."""
    try:
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data" or error.lineno != 2:
                raise
            return json.loads("[" + ",\n".join(text.strip().split("\n")) + "]")
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}: this is not valid JSON ({error.msg}).",
            "Mend that line, or write the file again.",
        ) from error
    except (RecursionError, ValueError) as error:
        raise InputError(
            f"{path} is nested too deeply, or holds an endless number.",
            "A table in JSON is a list with one flat object per row.",
        ) from error


def records_sheet(records: Sequence[Mapping[str, Any]], path: Path) -> Sheet:
    headers = list(dict.fromkeys(name for record in records for name in record))
    check_size(path, rows=len(records), columns=len(headers))
    columns = [[cell_text(record.get(name)) for record in records] for name in headers]
    sheet = Sheet(path, headers, columns, range(1, len(records) + 1))
    try:
        "".join([*headers, *map("".join, columns)]).encode()
    except UnicodeEncodeError as error:
        raise sheet.error(None, "a \\u escape is no character.", "Remove it.") from error
    return sheet


def json_sheet(document: Any, path: Path) -> Sheet:
    records = document.get("points", [document]) if isinstance(document, dict) else document
    if not isinstance(records, list) or not all(isinstance(row, dict) for row in records):
        raise InputError(
            f"{path} holds no table.", "A table in JSON is a list with one object per row."
        )
    return records_sheet(records, path)
