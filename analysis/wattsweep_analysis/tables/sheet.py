"""A table as text cells that know where they stood in the file."""

import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wattsweep_analysis.tables.units import key_of, split_header
from wattsweep_core.errors import InputError
from wattsweep_core.text import shortened, some_of

_MOST_LISTED = 5


@dataclass(frozen=True)
class Sheet:
    path: Path
    headers: Sequence[str]
    columns: Sequence[Sequence[str]]
    lines: Sequence[int]  # of each row; in a file without lines, its number from 1
    header_line: int = 0
    delimiter: str | None = None  # None where the format has types, as Parquet and JSON do
    notes: tuple[str, ...] = ()
    remarks: Sequence[int] = ()  # the lines between rows that hold only words
    parts: Sequence[str] = ()  # in a folder or a workbook, the file or sheet of each row
    layout: str = ""  # where the form of the file has told already which program wrote it

    @property
    def name(self) -> str:
        """The file's name without its extension, for a workload that has no other."""
        name = Path(self.path.name.removesuffix(".gz")).stem
        return (
            (self.path.resolve().name if self.path.is_dir() else name)
            .encode(errors="replace")
            .decode()
        )

    def find(self, *names: str) -> int | None:
        """The column of the first of these names that the sheet has."""
        keys = [key_of(header) for header in self.headers]
        return next((keys.index(key) for key in map(key_of, names) if key in keys), None)

    def find_stem(self, *names: str) -> int | None:
        """As `find`, whatever unit follows the name in the header."""
        keys = [split_header(header).key for header in self.headers]
        return next((keys.index(key) for key in map(key_of, names) if key in keys), None)

    def select(self, rows: Sequence[int], *notes: str) -> "Sheet":
        return replace(
            self.noting(*notes),
            columns=[[column[row] for row in rows] for column in self.columns],
            lines=[self.lines[row] for row in rows],
            parts=self.parts and [self.parts[row] for row in rows],
        )

    def noting(self, *notes: str) -> "Sheet":
        return replace(self, notes=(*self.notes, *notes))

    def without(self, columns: Collection[int]) -> "Sheet":
        kept = [column for column in range(len(self.headers)) if column not in columns]
        return replace(
            self, headers=[self.headers[i] for i in kept], columns=[self.columns[i] for i in kept]
        )

    def adding(self, columns: Mapping[str, Sequence[str]]) -> "Sheet":
        return replace(
            self, headers=[*self.headers, *columns], columns=[*self.columns, *columns.values()]
        )

    def place(self, rows: Iterable[int]) -> str:
        """Such as "line 4", "lines 4, 9, 12" or "a.csv line 4, b.csv line 2"."""
        noun = "line" if self.delimiter else "row"
        if not self.parts:
            return name_lines([self.lines[row] for row in rows], noun)
        places = (f"{self.parts[row]} {noun} {self.lines[row]}" for row in rows)
        return some_of(list(dict.fromkeys(places)), _MOST_LISTED)

    def error(self, row: int | None, cause: str, fix: str) -> InputError:
        """An error in a row, or with None in the header."""
        if row is not None:
            return InputError(f"{self.path}, {self.place([row])}: {cause}", fix)
        line = f", line {self.header_line}" if self.header_line else ""
        return InputError(f"{self.path}{line}: {cause}", fix)


def column_option(name: str, header: str) -> str:
    """The option that binds a column, as a shell takes it."""
    return f"--column {shlex.quote(f'{name}={header}')}"


def name_lines(lines: Sequence[int], noun: str = "line") -> str:
    lines = list(dict.fromkeys(lines))
    return (
        f"{noun}s {some_of(lines, _MOST_LISTED)}" if len(lines) > 1 else f"{noun} {some_of(lines)}"
    )


def quoted(cell: str) -> str:
    """A cell for a message: short, and with control characters spelled out."""
    return repr(shortened(cell.strip(), 60))


# Each limit is far above real use, and is checked early.
MAX_BYTES = 256 * 2**20
MAX_ROWS = 1_000_000
MAX_COLUMNS = 20_000  # a full Nsight Compute raw page has a few thousand
MAX_CELLS = 50_000_000


def check_size(path: Path, *, rows: int, columns: int) -> None:
    for count, limit, noun in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(
                f"{path} has {count:,} {noun}, and the limit is {limit:,}.",
                "Split it, or leave out what is not needed.",
            )
