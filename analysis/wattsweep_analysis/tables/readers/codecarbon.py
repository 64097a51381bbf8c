"""CodeCarbon's emissions.csv."""

from dataclasses import replace

import numpy as np

from wattsweep_analysis.tables.binding import known_layout
from wattsweep_analysis.tables.loaded import Hints, LoadedTable
from wattsweep_analysis.tables.numbers import NumberReader
from wattsweep_analysis.tables.readers import rows
from wattsweep_analysis.tables.row_groups import group_ids, rows_of
from wattsweep_analysis.tables.sheet import Sheet


def read(sheet: Sheet, hints: Hints) -> LoadedTable | None:
    layout = known_layout(sheet)
    if layout is None or layout.name != "codecarbon":
        return None
    note = "The energy is gpu_energy, which CodeCarbon sums over all GPUs that it tracks."
    return rows.read(_without_pue(_final_rows(sheet.noting(note))), hints)


def _final_rows(sheet: Sheet) -> Sheet:
    """Each flush writes a run's totals so far. The rows of tasks stand for themselves."""
    run, duration = sheet.find("run_id"), sheet.find_stem("duration")
    if run is None or duration is None or sheet.find("task_name") is not None or not sheet.lines:
        return sheet
    durations_s = np.nan_to_num(NumberReader(sheet).read_bare(duration))
    runs = rows_of(group_ids([cell or str(row) for row, cell in enumerate(sheet.columns[run])]))
    final = sorted(int(own[durations_s[own].argmax()]) for own in runs)
    if earlier := sorted(set(range(len(sheet.lines))) - set(final)):
        return sheet.select(final, f"Left out as a run's total so far: {sheet.place(earlier)}.")
    return sheet


def _without_pue(sheet: Sheet) -> Sheet:
    """CodeCarbon multiplies each energy by the facility's PUE."""
    pue, energy = sheet.find("pue"), sheet.find_stem("gpu_energy")
    numbers = NumberReader(sheet)
    if pue is None or energy is None or not ((factors := numbers.read_bare(pue)) > 1).any():
        return sheet
    columns = list(sheet.columns)
    columns[energy] = [f"{kwh:.16e}" for kwh in numbers.read_bare(energy) / np.fmax(factors, 1)]
    note = "CodeCarbon's energy includes the PUE, which was taken out."
    return replace(sheet, columns=columns).noting(note)
