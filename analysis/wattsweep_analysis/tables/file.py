"""A file that is read once, and parsed only as far as some reader asks."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any

from wattsweep_analysis.tables.binding import is_known_header
from wattsweep_analysis.tables.delimited import split_text
from wattsweep_analysis.tables.dmon import dmon_sheet
from wattsweep_analysis.tables.sheet import MAX_BYTES, Sheet
from wattsweep_analysis.tables.text import decode, read_bytes
from wattsweep_analysis.tables.tidy import with_units_in_headers
from wattsweep_analysis.tables.typed import PARQUET_MAGIC, json_sheet, parquet_sheet, parse_json
from wattsweep_analysis.tables.workbook import WORKBOOK_MAGICS, workbook_sheet

_JSON_START = re.compile(r'\s*(?:\{\s*["}]|\[\s*[\[{\]])')


class TableFile:
    """The format is told by the content, whatever the file is called."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._data = read_bytes(path, max_bytes=MAX_BYTES)
        self._is_binary = self._data.startswith((PARQUET_MAGIC, *WORKBOOK_MAGICS))
        self.text = "" if self._is_binary else decode(self._data, path)
        self.is_json = _JSON_START.match(self.text) is not None

    @cached_property
    def document(self) -> Any:
        return parse_json(self.text, self.path)

    @cached_property
    def sheet(self) -> Sheet:
        if self._data.startswith(PARQUET_MAGIC):
            return parquet_sheet(self._data, self.path)
        if self._is_binary:
            return workbook_sheet(self._data, self.path)
        if self.is_json:
            return json_sheet(self.document, self.path)
        if dmon := dmon_sheet(self.text, self.path):
            return dmon
        return with_units_in_headers(split_text(self.text, self.path, is_known_header))
