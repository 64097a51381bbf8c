"""Measurements out of a run and into one: `export` and `import`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from wattsweep.plans.options import pairs, texts
from wattsweep.plans.plan import PathLike
from wattsweep_analysis.tables import load_points, write_table
from wattsweep_analysis.tables.registry import is_run_folder
from wattsweep_analysis.tables.text import checked_path
from wattsweep_analysis.tables.writer import FORMATS, check_format
from wattsweep_core.errors import InputError
from wattsweep_core.point import Status
from wattsweep_core.quantities import parse_duration_s
from wattsweep_core.store.log import is_sealed
from wattsweep_core.store.manifest import Manifest, RunState
from wattsweep_core.store.reader import Run, open_run
from wattsweep_core.store.writer import RunWriter, check_new_run_folder, new_file
from wattsweep_core.text import printable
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
    if samples:
        table, notes = _samples(run)
    else:
        loaded = load_points(run)
        table, notes = loaded.table, loaded.notes
    if out is not None:
        save_table(table, Path(out), format=format)
    return Export(table, None if out is None else Path(out), format, notes)


def _samples(source: Run | PathLike) -> tuple[pa.Table, tuple[str, ...]]:
    if isinstance(source, Run) or is_run_folder(source):
        table, notes = _stored_samples(source if isinstance(source, Run) else open_run(source))
    else:
        loaded = load_points(source)
        table, notes = loaded.samples, loaded.notes
    if table is None or not table.num_rows:
        raise InputError(
            f"{source} holds no samples.",
            "Only a measured run or a log has them. Drop --samples to export its points.",
        )
    return table, notes


def _stored_samples(run: Run) -> tuple[pa.Table | None, tuple[str, ...]]:
    """What is whole, whatever has become of the points or of the later samples."""
    notes = [] if run.manifest.is_complete else ["The run is not complete: samples may be missing."]
    batches: list[pa.RecordBatch] = []
    try:
        batches.extend(run.sample_batches())
    except (OSError, ValueError, pa.ArrowException) as error:
        cause = "the file is missing" if isinstance(error, FileNotFoundError) else str(error)
        cause = printable(cause).strip(" .")
        if not batches:
            raise InputError(
                f"The samples of {run} cannot be read: {cause}.",
                "Restore samples.parquet from a copy, or drop --samples to export the points.",
            ) from error
        notes.append(f"Only the first {sum(map(len, batches)):,} samples can be read: {cause}.")
    else:
        if run.manifest.is_complete and not is_sealed(run.path, "samples"):
            notes.append("samples.parquet is lost, and samples.arrows may lack the later samples.")
    return pa.Table.from_batches(batches) if batches else None, tuple(notes)


def format_for(out: PathLike | None, format: str | None) -> str:
    extension = Path(out or "").suffix.lower().removeprefix(".")
    return check_format(format or (extension if extension in FORMATS else "csv"))


def save_table(table: pa.Table, out: Path, *, format: str) -> None:
    with new_file(checked_path(out)) as file:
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
    ignore: Sequence[str] | str | None = None,
    period: float | str | None = None,
    names: str | None = None,
) -> Imported:
    """Store a table, a log, a profile, or a folder of tables or logs as the new run `out`.

    Args:
        column: what the file's columns hold, as our name with its unit and the file's header:
            {"time_ms": "runtime"}, or "time_ms=runtime" as after --column.
        columns: another name for `column`.
        repeats: take rows of one workload and setting as repeats, however much they differ.
        ignore: the headers of columns to leave out.
        period: the time between the readings of a log without timestamps, as 0.1 or "100ms".
        names: what the names of a folder's files hold, as in "{workload}_{core_mhz}.csv".
    """
    columns = {**(columns or {}), **pairs(column, _split_column, "--column")}
    if is_run_folder(path):
        raise InputError(
            f"{path} is a folder of no tables.", "Name a file; a run folder needs no import."
        )
    check_new_run_folder(checked_path(Path(out)))
    hints: dict[str, Any] = {
        "ignore": list(texts(ignore or (), "--ignore")),
        "period_s": None if period is None else parse_duration_s(period, "--period"),
        "names": names,
    }
    loaded = load_points(path, columns=columns, repeats=repeats, **hints)
    manifest = Manifest(
        kind="import",
        plan={"file": os.fspath(path), "layout": loaded.layout, "columns": columns}
        | {name: hint for name, hint in hints.items() if hint},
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
