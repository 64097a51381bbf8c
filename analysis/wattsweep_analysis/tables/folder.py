"""A folder of tables or logs, whose names may say the workload and the setting."""

import shlex
from pathlib import Path

from wattsweep_analysis.tables.binding import named
from wattsweep_analysis.tables.fields import ALIASES, KNOBS, REQUESTED
from wattsweep_analysis.tables.file import TableFile
from wattsweep_analysis.tables.file_names import labels_by, labels_in, pattern_for
from wattsweep_analysis.tables.joined import Part, joined, names_a_setting
from wattsweep_analysis.tables.log_columns import is_from_smi
from wattsweep_analysis.tables.sheet import Sheet, check_size
from wattsweep_core.errors import InputError
from wattsweep_core.store.manifest import MANIFEST_NAME
from wattsweep_core.text import some_of

_SUFFIXES = (".csv", ".tsv", ".txt", ".log", ".json", ".jsonl", ".parquet", ".xlsx", ".gz")
_DEPTHS = ("*", "*/*", "*/*/*")
_RUN_FILES = (MANIFEST_NAME, "points.parquet", "points.arrows")


def table_files(folder: Path) -> list[str]:
    """Their paths within the folder. There are none in a run, nor in a folder of runs."""
    if any((folder / name).exists() for name in _RUN_FILES):
        return []
    paths = [path for depth in _DEPTHS for path in folder.glob(depth) if path.is_file()]
    if any(path.name in _RUN_FILES for path in paths):
        return []
    inner = (path.relative_to(folder) for path in paths if path.suffix.lower() in _SUFFIXES)
    # Editors and macOS leave hidden copies, and Excel a lock file.
    return sorted(
        str(p) for p in inner if not any(part.startswith((".", "~$")) for part in p.parts)
    )


def folder_sheet(folder: Path, names: list[str], pattern: str | None) -> Sheet:
    if pattern is None:
        found = {name: labels_in(name) for name in names}
        labels = {name: own for name, own in found.items() if names_a_setting(own)}
        labels = labels if any(own.keys() & set(KNOBS) for own in labels.values()) else found
    else:
        labels = {name: own for name in names if (own := labels_by(pattern, name)) is not None}
    if not labels:
        raise InputError(
            f"No file in {folder} has a name like {pattern}.", f"It holds {some_of(names)}."
        )
    parts, rows = [], 0
    for name, own in labels.items():
        sheet = TableFile(folder / name).sheet
        parts.append(Part(name.encode(errors="replace").decode(), _encodable(own), sheet))
        rows += len(sheet.lines)
        check_size(folder, rows=rows, columns=len(sheet.headers))
    sheet = joined(folder, parts)
    if pattern is None:
        _check_bare_numbers(sheet, list(labels))
    if left := [name for name in names if name not in labels]:
        why = "naming no setting" if pattern is None else "another name"
        return sheet.noting(f"Left out for {why}: {some_of(left)}.")
    return sheet


def _encodable(labels: dict[str, str]) -> dict[str, str]:
    return {label: cell.encode(errors="replace").decode() for label, cell in labels.items()}


def _check_bare_numbers(sheet: Sheet, names: list[str]) -> None:
    # The clocks and the limit in a log of nvidia-smi's are readings.
    keys = REQUESTED if is_from_smi(sheet) else {k: REQUESTED[k] | ALIASES[k] for k in KNOBS}
    if any(named(sheet, knob, keys[knob]) for knob in KNOBS):
        return
    if pattern := pattern_for(names):
        raise sheet.error(
            None,
            f"the numbers in {some_of(names)} could be clocks, power limits or sizes.",
            f"Say which: run `wattsweep import` with --names {shlex.quote(pattern)} "
            "(or power_limit_w, mem_mhz, workload).",
        )
