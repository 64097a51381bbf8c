"""The one way in for a Run, a run folder, a table file or a folder of them."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from wattsweep_analysis.tables.file import TableFile
from wattsweep_analysis.tables.folder import folder_sheet, table_files
from wattsweep_analysis.tables.loaded import Hints, LoadedTable
from wattsweep_analysis.tables.readers import (
    codecarbon,
    kernel_tuner,
    load_table,
    log,
    profiler,
    rows,
    wide,
)
from wattsweep_analysis.tables.sheet import Sheet
from wattsweep_analysis.tables.tidy import tidied
from wattsweep_core.errors import InputError
from wattsweep_core.store.reader import Run, open_run

RUN_LAYOUT = "run"

# Asked in this order. A file that none of them claims is read as plain rows.
FILE_READERS: tuple[Callable[[TableFile, Hints], LoadedTable | None], ...] = (
    kernel_tuner.read,
    profiler.read,
)
SHEET_READERS: tuple[Callable[[Sheet, Hints], LoadedTable | None], ...] = (
    codecarbon.read,
    load_table.read,
    wide.read,
    log.read,
)


def load_points(
    path: str | os.PathLike[str],
    *,
    columns: Mapping[str, str] | None = None,
    repeats: bool = False,
    ignore: Sequence[str] = (),
    period_s: float | None = None,
    names: str | None = None,
) -> LoadedTable:
    """Read a Run, a run folder, a table or a log, or a folder of tables or logs.

    `columns` maps our names to the file's headers, such as {"time_ms": "runtime"}. `Hints` says
    what the other keywords mean.
    """
    hints = Hints(columns or {}, repeats, tuple(ignore), period_s, names)
    if isinstance(path, Run) or is_run_folder(path):
        run = path if isinstance(path, Run) else open_run(path)
        if columns:
            raise InputError(f"{path} is a run, and --column is for files.", "Leave it out.")
        return _load_run(run)
    # NaN stands for null in a column of numbers, and passes through the arithmetic.
    with np.errstate(all="ignore"):
        return _load_table(Path(path), hints)


def is_run_folder(path: str | os.PathLike[str]) -> bool:
    """Any folder that holds no tables must be one."""
    return os.path.isdir(path) and not table_files(Path(path))


def _load_table(path: Path, hints: Hints) -> LoadedTable:
    if os.path.isdir(path):
        sheet = folder_sheet(path, table_files(path), hints.names)
    else:
        file = TableFile(path)
        if hints.names:
            raise InputError(f"{path} is a file, and --names is for folders.", "Leave it out.")
        if loaded := next(filter(None, (read(file, hints) for read in FILE_READERS)), None):
            return loaded
        sheet = file.sheet
        del file  # and with it two copies of the content
    sheet = tidied(sheet, hints)
    answers = (read(sheet, hints) for read in SHEET_READERS)
    return next(filter(None, answers), None) or rows.read(sheet, hints)


def _load_run(run: Run) -> LoadedTable:
    # The profile readers import this package.
    from wattsweep_analysis.profiles.stored import with_profile_features

    table, notes = run.table, run.warnings
    try:
        table = with_profile_features(table, run.path)
    except InputError as error:
        notes += (f"The run's profiles are left out. {error.cause}",)
    return LoadedTable(table, RUN_LAYOUT, notes, run=run)
