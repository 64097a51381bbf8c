"""Writes this node's ledger: a Parquet file for each month, of which only the latest changes."""

import fcntl
import os
import re
import time
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from wattsweep_agents.guard.site_file import (
    EXAMPLES,
    read_table,
    refuse_unknown_keys,
    site_config_path,
)
from wattsweep_agents.guard.state_dir import state_dir
from wattsweep_agents.guard.trust import open_trusted, resolve_trusted
from wattsweep_agents.rollout.records import list_records, records_folder
from wattsweep_core.atomic import replacing
from wattsweep_core.errors import InputError
from wattsweep_core.ledger import FORMAT, LedgerRow, ledger_schema

_KEEP_DAYS = 400


class LedgerConfig(NamedTuple):
    folder: Path
    keep_days: int


def read_ledger_config() -> LedgerConfig:
    table = read_table(path := site_config_path(), "ledger")
    refuse_unknown_keys(path, table, LedgerConfig._fields)
    folder = table.get("folder", str(state_dir() / "ledger"))
    keep_days = table.get("keep_days", _KEEP_DAYS)
    if not (isinstance(folder, str) and os.path.isabs(folder)):
        raise InputError(f"{path}: folder cannot be {folder!r}.", "Give an absolute path.")
    if type(keep_days) is not int or keep_days < 1:
        raise InputError(f"{path}: keep_days cannot be {keep_days!r}.", EXAMPLES["ledger"])
    return LedgerConfig(Path(folder), keep_days)


def write_ended_jobs() -> None:
    """If this raises, their records stay, and the next call writes them."""
    with open_trusted(records_folder() / "ledger.lock", os.O_RDWR | os.O_CREAT) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if records := [record for record in list_records() if record.is_final]:
            rows = [row for record in records for row in record.rows]
            append_rows(rows, read_ledger_config(), time.time())
            for record in records:
                record.path.unlink(missing_ok=True)


def append_rows(rows: Sequence[LedgerRow], config: LedgerConfig, now_s: float) -> None:
    """Nodes may share the folder, since each writes and removes only files of its own name."""
    config.folder.mkdir(mode=0o750, parents=True, exist_ok=True)
    folder = resolve_trusted(config.folder)
    oldest_kept = _month(max(now_s - config.keep_days * 86400, 0))
    for node in {row.node for row in rows}:
        name = re.sub(r"[^\w.-]", "_", node)
        own = [row for row in rows if row.node == node]
        _append(folder / f"{name}.{_month(now_s)}.v{FORMAT}.parquet", own)
        for path in folder.iterdir():
            match = re.fullmatch(rf"{re.escape(name)}\.(\d{{4}}-\d\d)\.v\d+\.parquet.*", path.name)
            if match and match[1] < oldest_kept:
                path.unlink()


def _month(time_s: float) -> str:
    return datetime.fromtimestamp(time_s, UTC).strftime("%Y-%m")


def _append(path: Path, rows: Sequence[LedgerRow]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    earlier = []
    if path.exists():
        stored = path.read_bytes()  # apart, so that a failed read is not taken for damage
        try:
            earlier = [pq.ParquetFile(pa.BufferReader(stored)).read()]
        except (pa.ArrowException, OSError):
            path.replace(path.with_name(f"{path.name}.damaged-{time.time_ns()}"))
    fields = [
        {**asdict(row), "format": FORMAT, "start_time": round(row.start_time * 1000)}
        for row in rows
    ]
    if earlier:  # a kill may have come between the write and the removal of the records
        starts_ms = earlier[0]["start_time"].cast(pa.int64()).to_pylist()
        known = set(zip(earlier[0]["gpu_uuid"].to_pylist(), starts_ms, strict=True))
        fields = [row for row in fields if (row["gpu_uuid"], row["start_time"]) not in known]
    added = pa.Table.from_pylist(fields, ledger_schema())
    table = pa.concat_tables([*earlier, added], promote_options="default")
    with replacing(path, mode=0o644, sync_folder=True) as file:
        pq.write_table(table, file, compression="zstd")
