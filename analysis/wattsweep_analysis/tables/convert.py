"""Turns a sheet whose columns are known into points."""

from typing import Any

import pyarrow as pa

from wattsweep_analysis.tables.binding import GENERIC_LAYOUT, OWN_LAYOUT, Binding
from wattsweep_analysis.tables.fields import KNOBS, QUANTITIES, RESULTS
from wattsweep_analysis.tables.loaded import LoadedTable
from wattsweep_analysis.tables.numbers import NumberReader, is_missing
from wattsweep_analysis.tables.repeats import check_repeats, has_usable_trial_ids
from wattsweep_analysis.tables.sheet import Sheet, quoted
from wattsweep_analysis.tables.values import read_features, read_field
from wattsweep_analysis.tables.workloads import unify_spellings, without_totals, workload_names
from wattsweep_core.gpu import Source
from wattsweep_core.point import Status
from wattsweep_core.schema import POINT_SCHEMA

Fields = dict[str, list[Any]]

# Two sensors differ by less than this; a wrong unit, or a total beside a mean, by more.
_LARGEST_ENERGY_RATIO = 3
_LIKELY_POWER_W = (0.5, 20_000)


def convert(sheet: Sheet, binding: Binding, *, repeats: bool = False) -> LoadedTable:
    by_hand = not binding.is_verbatim
    if by_hand:
        sheet = without_totals(sheet, binding.columns("workload"), binding.columns(*KNOBS))
    if not sheet.lines:
        raise sheet.error(None, "there are no rows under the header.", "Check that it is complete.")
    notes = list(sheet.notes)
    numeric = {bound.column for name, bound in binding.fields.items() if name in QUANTITIES}
    numbers = NumberReader(sheet, text_columns=binding.used - numeric)
    fields: Fields = {name: [None] * len(sheet.lines) for name in POINT_SCHEMA.names}
    for name, bound in binding.fields.items():
        fields[name] = read_field(sheet, numbers, name, bound)
    fields["workload"] = workload_names(sheet, numbers, binding)
    if by_hand:
        settings = list(zip(*(fields[name] for name in KNOBS), strict=True))
        fields["workload"] = unify_spellings(fields["workload"], settings, notes)
        _separate_gpu_indices(fields)
    fields["source"] = [source or Source.IMPORTED for source in fields["source"]]
    fields["flags"] = [flags or [] for flags in fields["flags"]]
    fields["per"] = [per or binding.per for per in fields["per"]]
    notes += _complete_results(sheet, binding, fields)
    notes += _mark_defaults(sheet, binding, fields)
    is_published = binding.layout not in (OWN_LAYOUT, GENERIC_LAYOUT)
    if by_hand and not is_published:
        notes += _check_results(sheet, binding, fields)
    notes += check_repeats(sheet, binding, fields, trusted=repeats or is_published)
    if not has_usable_trial_ids(fields):
        if "trial_id" in binding.fields:
            notes.append("Some trial_id is missing or used twice, so all rows got new ones.")
        fields["trial_id"] = [f"row-{number:06d}" for number in range(1, len(sheet.lines) + 1)]
    features = read_features(sheet, numbers, binding.used, notes)
    schema = pa.schema([*POINT_SCHEMA, *((name, pa.float64()) for name in features)])
    return LoadedTable(pa.table(fields | features, schema), binding.layout, tuple(notes))


def _separate_gpu_indices(fields: Fields) -> None:
    """A column "GPU" holds either models or indices, and an index only tells GPUs apart."""
    models = fields["gpu_model"]
    if all(model and model.isdigit() and len(model) <= 2 for model in models):
        fields["gpu_model"] = [None] * len(models)
        if not any(fields["gpu_uuid"]):
            fields["gpu_uuid"] = [f"index-{index}" for index in models]


def _complete_results(sheet: Sheet, binding: Binding, fields: Fields) -> list[str]:
    """Derive the missing one of time, power and energy, and fail the rows without a time."""
    failed, powerless = [], []
    has_power = "power_w" in binding.fields or "energy_j" in binding.fields
    for row, status in enumerate(fields["status"]):
        fields["status"][row] = status or Status.OK
        if fields["status"][row] is not Status.OK:
            continue
        time_s, power_w, energy_j = (fields[name][row] for name in RESULTS)
        is_foreign = fields["source"][row] is Source.IMPORTED
        if is_foreign:  # other tools write 0 or -1 for "unknown"
            time_s, power_w, energy_j = map(_positive, (time_s, power_w, energy_j))
        if time_s is None and power_w and energy_j and not _time_cell(sheet, binding, row):
            time_s = energy_j / power_w
        elif power_w is None and time_s and energy_j:
            power_w = energy_j / time_s
        elif energy_j is None and time_s and power_w:
            energy_j = power_w * time_s
        for name, value in zip(RESULTS, (time_s, power_w, energy_j), strict=True):
            fields[name][row] = value
        if time_s is None and is_foreign:
            cell = _time_cell(sheet, binding, row)
            fields["status"][row] = Status.FAILED
            fields["reason"][row] = f"Its time is {quoted(cell)}." if cell else "It has no time."
            failed.append(row)
        elif power_w is None and has_power and status is None:
            powerless.append(row)
    return [
        text.format(sheet.place(rows))
        for rows, text in (
            (failed, "Kept as failed, for lack of a usable time: {}."),
            (powerless, "Power and energy are unknown in {}."),
        )
        if rows
    ]


def _check_results(sheet: Sheet, binding: Binding, fields: Fields) -> list[str]:
    """Time, power and energy must be of the same thing, in the units that they claim."""
    unlikely = []
    results = zip(*(fields[name] for name in RESULTS), strict=True)
    for row, (time_s, power_w, energy_j) in enumerate(results):
        if not (time_s and power_w and energy_j) or fields["status"][row] is not Status.OK:
            continue
        low_j, high_j = sorted((energy_j, time_s * power_w))
        if high_j > _LARGEST_ENERGY_RATIO * low_j and binding.fields.keys() >= set(RESULTS):
            header = sheet.headers[binding.fields["energy_j"].column]
            raise sheet.error(
                row,
                f"{quoted(header)} is {energy_j:g} J, but {time_s:g} s at {power_w:g} W "
                f"is {time_s * power_w:g} J.",
                "Correct the unit, or remove the column that measures something else: "
                "any two of time, power and energy give the third.",
            )
        if not _LIKELY_POWER_W[0] <= power_w <= _LIKELY_POWER_W[1]:
            unlikely.append(row)
    if not unlikely:
        return []
    first_w = fields["power_w"][unlikely[0]]
    return [f"Check the units in {sheet.place(unlikely)}: no GPU draws {first_w:g} W."]


def _positive(value: float | None) -> float | None:
    return value if value is not None and value > 0 else None


def _time_cell(sheet: Sheet, binding: Binding, row: int) -> str:
    cell = sheet.columns[binding.fields["time_s"].column][row] if "time_s" in binding.fields else ""
    return "" if is_missing(cell) else cell


def _mark_defaults(sheet: Sheet, binding: Binding, fields: Fields) -> list[str]:
    unset = [not any(knobs) for knobs in zip(*(fields[name] for name in KNOBS), strict=True)]
    said = fields["is_default"]
    fields["is_default"] = [a if a is not None else b for a, b in zip(said, unset, strict=True)]
    assumed = [row for row, value in enumerate(said) if value is None and unset[row]]
    if binding.layout == OWN_LAYOUT or not assumed or all(unset):
        return []
    return [f"Taken as the default, for naming no clock or power limit: {sheet.place(assumed)}."]
