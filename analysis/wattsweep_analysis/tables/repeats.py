"""Tells repeated measurements from rows that contradict each other."""

from collections import Counter
from itertools import repeat

import numpy as np

from wattsweep_analysis.tables.binding import Binding
from wattsweep_analysis.tables.fields import KNOBS, REPEAT_NAMES, RESULTS
from wattsweep_analysis.tables.results import Fields, is_ok
from wattsweep_analysis.tables.row_groups import Rows, group_ids, rows_of
from wattsweep_analysis.tables.sheet import Sheet, column_option, quoted
from wattsweep_analysis.tables.units import key_of, split_header
from wattsweep_analysis.tables.values import INDEX_HEADER

# Measuring again does not move a result this far; another input or another GPU does.
_LARGEST_RATIO = 1.25


def check_repeats(sheet: Sheet, binding: Binding, fields: Fields, *, trusted: bool) -> list[str]:
    """Notes on rows of one workload, GPU and setting. Unless trusted, they must agree."""
    names = ("workload", "trial_id", "gpu_uuid", "gpu_model", "node", *KNOBS)
    measured = is_ok(fields)
    ids = group_ids(measured, *(fields[name] for name in names if name in fields))
    rows = np.flatnonzero(measured & (np.bincount(ids)[ids] > 1))
    if not len(rows):
        return []
    repeated = [rows[own] for own in rows_of(ids[rows])]
    is_numbered = any(key_of(header) in REPEAT_NAMES for header in sheet.headers)
    if not trusted:
        _check_other_columns(sheet, binding, [own.tolist() for own in repeated])
        if "workload" not in binding.fields:
            _check_headings(sheet, repeated[0])
    if not (trusted or is_numbered or any(fields.get("started_at", ()))):
        _check_agreement(sheet, fields, rows, ids[rows])
    later = np.setdiff1d(rows, [own[0] for own in repeated]).tolist()
    return [f"Kept as repeats of an earlier row's workload and setting: {sheet.place(later)}."]


def _check_other_columns(sheet: Sheet, binding: Binding, repeated: list[list[int]]) -> None:
    """A column that takes the same few values at each setting was chosen, as a batch size is."""
    for column in sorted(set(range(len(sheet.headers))) - binding.used):
        header, cells = sheet.headers[column], sheet.columns[column]
        if key_of(header) in REPEAT_NAMES or INDEX_HEADER.fullmatch(header):
            continue
        choices = [frozenset(cells[row].strip() for row in rows) - {""} for rows in repeated]
        settings = Counter(choices)
        mixed = [rows for rows, values in zip(repeated, choices, strict=True) if len(values) > 1]
        recurring = sum(n for values, n in settings.items() if len(values) > 1 and n > 1)
        if 2 * recurring > len(repeated) and not split_header(header).unit:
            first = mixed[0][0]
            other = next(row for row in mixed[0] if cells[row].strip() != cells[first].strip())
            parts = [*binding.columns("workload"), *binding.name_parts, column]
            name = "+".join(sheet.headers[part] for part in parts)
            raise sheet.error(
                other,
                f"{quoted(header)} is {quoted(cells[other])} here and {quoted(cells[first])} in "
                f"{sheet.place([first])}, for the same workload and setting.",
                f"To keep them apart, run `wattsweep import` with {column_option('workload', name)}"
                "; if they are repeats of one workload, with --repeats.",
            )


def _check_headings(sheet: Sheet, rows: Rows) -> None:
    """Without a column of names, a remark between two blocks of rows may name the second."""
    first, last = sheet.lines[rows[0]], sheet.lines[rows[-1]]
    if heading := next((line for line in sheet.remarks if first < line < last), None):
        raise sheet.error(
            rows[-1],
            f"the setting of line {first} recurs, and line {heading} may head another workload.",
            "Name the workload in a column `workload`, or run `wattsweep import` with --repeats.",
        )


def _check_agreement(sheet: Sheet, fields: Fields, rows: Rows, ids: Rows) -> None:
    for name in RESULTS:
        values = np.where(fields[name][rows] != 0, fields[name][rows], np.nan)
        least = np.full(ids.max() + 1, np.nan)
        np.fmin.at(least, ids, values)
        for at in np.flatnonzero(values > _LARGEST_RATIO * least[ids])[:1]:
            own = ids == ids[at]
            first, second = sorted(
                rows[own][[np.nanargmin(values[own]), np.nanargmax(values[own])]]
            )
            fix = (
                "Remove the wrong row. If another column tells them apart, run `wattsweep import` "
                "with --column workload=FIRST+SECOND; if both are true repeats, with --repeats."
            )
            if np.isnan([fields[knob] for knob in KNOBS]).all():
                fix = (
                    "No column is known as the setting: name it with `wattsweep import --column "
                    f"core_mhz=HEADER`, or power_limit_w=HEADER. Otherwise: {fix}"
                )
            raise sheet.error(
                second,
                f"{quoted(fields['workload'][first])} has {name} {fields[name][second]:g} here "
                f"and {fields[name][first]:g} in {sheet.place([first])}, at the same setting.",
                fix,
            )


def has_usable_trial_ids(fields: Fields) -> bool:
    """Rows may share an id only as the GPUs of one job, which have a UUID each."""
    if "trial_id" not in fields or None in fields["trial_id"]:
        return False
    pairs = zip(fields["trial_id"], fields.get("gpu_uuid") or repeat(None), strict=False)
    without_gpu = [trial_id for trial_id, gpu_uuid in pairs if gpu_uuid is None]
    return len(set(without_gpu)) == len(without_gpu)
