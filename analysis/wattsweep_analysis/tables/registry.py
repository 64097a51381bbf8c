"""The one way in for a Run, a run folder or a table file."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from wattsweep_analysis.tables.file import TableFile
from wattsweep_analysis.tables.loaded import Hints, LoadedTable
from wattsweep_analysis.tables.readers import kernel_tuner, nvidia_smi, profiler, rows, wide
from wattsweep_core.errors import InputError
from wattsweep_core.store.reader import Run, open_run

RUN_LAYOUT = "run"

# Asked in this order. A file that none of them claims is read as plain rows.
READERS: tuple[Callable[[TableFile, Hints], LoadedTable | None], ...] = (
    kernel_tuner.read,
    profiler.read,
    nvidia_smi.read,
    wide.read,
)


def load_points(
    path: str | os.PathLike[str],
    *,
    columns: Mapping[str, str] | None = None,
    repeats: bool = False,
) -> LoadedTable:
    """Read a Run, a run folder, or a table in CSV, TSV, Parquet or JSON.

    `columns` maps our names to the file's headers, such as {"time_ms": "runtime"}. With `repeats`,
    rows of one workload and setting are kept however much they differ.
    """
    if isinstance(path, Run) or os.path.isdir(path):
        if columns:
            raise InputError(f"{path} is a folder, and --column is for files.", "Leave it out.")
        return _load_run(path if isinstance(path, Run) else open_run(path))
    file, hints = TableFile(Path(path)), Hints(columns or {}, repeats)
    answers = (reader(file, hints) for reader in READERS)
    return next(filter(None, answers), None) or rows.read(file, hints)


def _load_run(run: Run) -> LoadedTable:
    # The profile readers import this package.
    from wattsweep_analysis.profiles.stored import with_profile_features

    table, notes = run.table, run.warnings
    try:
        table = with_profile_features(table, run.path)
    except InputError as error:
        notes += (f"The run's profiles are left out. {error.cause}",)
    return LoadedTable(table, RUN_LAYOUT, notes, run=run)
