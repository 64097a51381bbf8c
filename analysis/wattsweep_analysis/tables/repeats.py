"""Tells repeated measurements from rows that contradict each other."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from wattsweep_analysis.grouping import grouped
from wattsweep_analysis.tables.binding import Binding
from wattsweep_analysis.tables.fields import KNOBS, REPEAT_NAMES, RESULTS
from wattsweep_analysis.tables.sheet import Sheet, quoted
from wattsweep_analysis.tables.units import key_of, split_header
from wattsweep_analysis.tables.values import INDEX_HEADER
from wattsweep_core.point import Status

# Measuring again does not move a result this far; another input or another GPU does.
_LARGEST_RATIO = 1.25


def check_repeats(
    sheet: Sheet, binding: Binding, fields: Mapping[str, list[Any]], *, trusted: bool
) -> list[str]:
    """Notes on rows of one workload, GPU and setting. Unless trusted, they must agree."""
    names = ("workload", "trial_id", "gpu_uuid", "gpu_model", "node", *KNOBS)
    keys = list(zip(*(fields[name] for name in names), strict=True))
    measured = (row for row, status in enumerate(fields["status"]) if status is Status.OK)
    repeated = [rows for rows in grouped(measured, keys.__getitem__).values() if len(rows) > 1]
    if not repeated:
        return []
    is_numbered = any(key_of(header) in REPEAT_NAMES for header in sheet.headers)
    if not trusted:
        _check_other_columns(sheet, binding, repeated)
        if "workload" not in binding.fields:
            _check_headings(sheet, repeated[0])
    if not (trusted or is_numbered or any(fields["started_at"])):
        for rows in repeated:
            _check_agreement(sheet, fields, rows)
    later = sorted(row for rows in repeated for row in rows[1:])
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
                f'To keep them apart, run `wattsweep import` with --column "workload={name}"; '
                "if they are repeats of one workload, with --repeats.",
            )


def _check_headings(sheet: Sheet, rows: list[int]) -> None:
    """Without a column of names, a remark between two blocks of rows may name the second."""
    first, last = sheet.lines[rows[0]], sheet.lines[rows[-1]]
    if heading := next((line for line in sheet.remarks if first < line < last), None):
        raise sheet.error(
            rows[-1],
            f"the setting of line {first} recurs, and line {heading} may head another workload.",
            "Name the workload in a column `workload`, or run `wattsweep import` with --repeats.",
        )


def _check_agreement(sheet: Sheet, fields: Mapping[str, list[Any]], rows: list[int]) -> None:
    for name in RESULTS:
        known = [(fields[name][row], row) for row in rows if fields[name][row]]
        if known and max(known)[0] > _LARGEST_RATIO * min(known)[0]:
            first, second = sorted((min(known)[1], max(known)[1]))
            raise sheet.error(
                second,
                f"{quoted(fields['workload'][first])} has {name} {fields[name][second]:g} here "
                f"and {fields[name][first]:g} in {sheet.place([first])}, at the same setting.",
                "Remove the wrong row. If another column tells them apart, run `wattsweep import` "
                "with --column workload=FIRST+SECOND; if both are true repeats, with --repeats.",
            )


def has_usable_trial_ids(fields: Mapping[str, list[Any]]) -> bool:
    """Rows may share an id only as the GPUs of one job, which have a UUID each."""
    pairs = zip(fields["trial_id"], fields["gpu_uuid"], strict=True)
    without_gpu = [trial_id for trial_id, gpu_uuid in pairs if gpu_uuid is None]
    return None not in fields["trial_id"] and len(set(without_gpu)) == len(without_gpu)
