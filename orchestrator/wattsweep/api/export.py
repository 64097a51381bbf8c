"""Measurements out of a run and into one: `export` and `import`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from wattsweep.plans.options import pairs
from wattsweep.plans.plan import PathLike
from wattsweep_analysis.tables import load_points, write_table
from wattsweep_analysis.tables.writer import FORMATS, check_format
from wattsweep_core.errors import InputError
from wattsweep_core.point import Status
from wattsweep_core.store.manifest import Manifest, RunState
from wattsweep_core.store.reader import Run
from wattsweep_core.store.writer import RunWriter, check_new_run_folder, new_file
from wattsweep_core.version import VERSION


@dataclass(frozen=True)
class Export:
    """The rows of a run, and the file that they were written to, if any."""

    table: pa.Table
    out: Path | None
    format: str
    notes: tuple[str, ...]


def export(
    run: Run | PathLike,
    *,
    out: PathLike | None = None,
    format: str | None = None,
    samples: bool = False,
) -> Export:
    """Read the points of a Run, a run folder or a table file, and write them to a file if asked.

    Args:
        out: the new file to write. Without it, the rows are only returned.
        format: "csv", "json" or "parquet". By default, the extension of `out`, or else CSV.
        samples: take the raw sensor readings instead of the points.
    """
    format = format_for(out, format)
    loaded = load_points(run)
    table = loaded.table
    if samples:
        table = loaded.run.samples if loaded.run else loaded.samples
        if table is None:
            raise InputError(f"{run} holds no samples.", "Name a run folder, or drop --samples.")
    if out is not None:
        save_table(table, Path(out), format=format)
    return Export(table, None if out is None else Path(out), format, loaded.notes)


def format_for(out: PathLike | None, format: str | None) -> str:
    extension = Path(out or "").suffix.lower().removeprefix(".")
    return check_format(format or (extension if extension in FORMATS else "csv"))


def save_table(table: pa.Table, out: Path, *, format: str) -> None:
    with new_file(out) as file:
        write_table(table, file, format)


@dataclass(frozen=True)
class Imported:
    """What a new run folder holds."""

    run: Path
    layout: str
    points: int
    failed: int  # of those points
    workloads: tuple[str, ...]
    samples: int
    notes: tuple[str, ...]


def import_table(
    path: PathLike,
    *,
    out: PathLike,
    column: Mapping[str, str] | Sequence[str] | str | None = None,
    columns: Mapping[str, str] | None = None,
    repeats: bool = False,
) -> Imported:
    """Store a table, an nvidia-smi log, a profile or a Kernel Tuner cache as the new run `out`.

    Args:
        column: what the file's columns hold, as our name with its unit and the file's header:
            {"time_ms": "runtime"}, or "time_ms=runtime" as after --column.
        columns: another name for `column`.
        repeats: take rows of one workload and setting as repeats, however much they differ.
    """
    columns = {**(columns or {}), **pairs(column, _split_column, "--column")}
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder.", "Name a file; a run folder needs no import.")
    check_new_run_folder(Path(out))
    loaded = load_points(path, columns=columns, repeats=repeats)
    manifest = Manifest(
        kind="import",
        plan={"file": os.fspath(path), "layout": loaded.layout, "columns": columns},
        versions={"wattsweep": VERSION},
        notes=loaded.notes,
    )
    writer = RunWriter(Path(out), manifest, loaded.table.schema)
    for batch in loaded.table.to_batches():
        writer.append_points(batch)
    for batch in loaded.samples.to_batches() if loaded.samples else ():
        writer.append_samples(batch)
    writer.finish(RunState.COMPLETE)
    return Imported(
        run=Path(out),
        layout=loaded.layout,
        points=loaded.table.num_rows,
        failed=loaded.table["status"].to_pylist().count(Status.FAILED),
        workloads=tuple(loaded.table["workload"].unique().to_pylist()),
        samples=loaded.samples.num_rows if loaded.samples else 0,
        notes=loaded.notes,
    )


def _split_column(text: str) -> tuple[str, str]:
    name, _, header = (part.strip() for part in text.partition("="))
    if not name or not header:
        raise InputError(f"--column cannot be {text!r}.", "Write it like time_s=runtime.")
    return name, header
