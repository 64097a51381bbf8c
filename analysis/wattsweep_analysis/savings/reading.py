"""Gathers the ledgers of many nodes into one table."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from wattsweep_core.errors import InputError
from wattsweep_core.ledger import FORMAT, ledger_schema
from wattsweep_core.text import printable

_UNUSED = ("core_mhz", "mem_mhz", "power_limit_w", "note")
_SCHEMA = pa.schema(field for field in ledger_schema() if field.name not in _UNUSED)
_NEVER_NULL = ("format", "job_id", "gpu_uuid", "start_time", "applied")
_FIX = "Name the ledger folders of the nodes, or copies of them; root can read them."


class Ledgers(NamedTuple):
    rows: pa.Table
    files: int
    unread: tuple[str, ...]  # each with the reason


def read_ledgers(places: Sequence[Path]) -> Ledgers:
    """One bad file among thousands is named and left out."""
    files = sorted({file for place in places for file in _files(place)})
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        read = list(pool.map(_read, files))
    tables = [each for each in read if not isinstance(each, str)]
    unread = tuple(each for each in read if isinstance(each, str))
    if not tables:
        raise InputError(f"No ledger could be read. {unread[0]}", _FIX)
    return Ledgers(pa.concat_tables(tables), len(tables), unread)


def _files(place: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        is_missing = isinstance(error, FileNotFoundError)
        fix = (
            f"A node makes its ledger when its first job has ended. {_FIX}" if is_missing else _FIX
        )
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.", fix)

    if os.path.isfile(place):
        yield place
        return
    found = [
        Path(folder, name)
        for folder, _, names in os.walk(place, onerror=refuse)
        for name in names
        if ".parquet" in name and not name.startswith(".")  # with those set aside as damaged
    ]
    if not found:
        raise InputError(f"{place} holds no ledger. A job is added when it has ended.", _FIX)
    yield from found


def _read(path: Path) -> pa.Table | str:
    try:
        file = pq.ParquetFile(pa.BufferReader(path.read_bytes()))
        names = set(file.schema_arrow.names)
        if "format" in names:
            formats = file.read(["format"], use_threads=False)["format"].unique().to_pylist()
            if any(each != FORMAT for each in formats):
                return f"{path} is in a format that needs a newer wattsweep."
        if missing := [name for name in _SCHEMA.names if name not in names]:
            return f"{path} is not a ledger: it has no column {missing[0]}."
        table = file.read(_SCHEMA.names, use_threads=False).select(_SCHEMA.names).cast(_SCHEMA)
        table.validate(full=True)
    except (OSError, ValueError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or str(error).strip()
        return printable(f"{path} cannot be read: {reason.rstrip('.')}.")
    if empty := [name for name in _NEVER_NULL if table[name].null_count]:
        return f"{path} is not a ledger: it has a row without {empty[0]}."
    return table
