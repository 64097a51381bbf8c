"""Turns a sheet whose columns are known into points."""

import numpy as np
import pyarrow as pa

from wattsweep_analysis.tables.binding import GENERIC_LAYOUT, OWN_LAYOUT, Binding
from wattsweep_analysis.tables.clock_flags import clock_flags, take_clock_as_reading
from wattsweep_analysis.tables.fields import (
    KNOBS,
    RESULTS,
    TRACE_COLUMNS,
    WORK_COLUMNS,
    quantity_for,
)
from wattsweep_analysis.tables.loaded import LoadedTable
from wattsweep_analysis.tables.numbers import NumberReader
from wattsweep_analysis.tables.repeats import check_repeats, has_usable_trial_ids
from wattsweep_analysis.tables.results import Fields, check_results, complete_results
from wattsweep_analysis.tables.row_groups import group_ids
from wattsweep_analysis.tables.sheet import Sheet
from wattsweep_analysis.tables.values import read_features, read_field, read_quantity
from wattsweep_analysis.tables.work import per_unit_of_work
from wattsweep_analysis.tables.workloads import unify_spellings, without_totals, workload_names
from wattsweep_core.gpu import Source
from wattsweep_core.schema import POINT_SCHEMA


def convert(sheet: Sheet, binding: Binding, *, repeats: bool = False) -> LoadedTable:
    by_hand = not binding.is_verbatim
    is_published = binding.layout not in (OWN_LAYOUT, GENERIC_LAYOUT)
    if by_hand:
        sheet = without_totals(sheet, binding.columns("workload"), binding.columns(*KNOBS))
    if not sheet.lines:
        raise sheet.error(None, "there are no rows under the header.", "Check that it is complete.")
    notes = list(sheet.notes)
    numeric = {bound.column for name, bound in binding.fields.items() if quantity_for(name)}
    numbers = NumberReader(sheet, text_columns=binding.used - numeric)
    fields = _read_fields(sheet, numbers, binding)
    if by_hand:
        settings = group_ids(*(fields[name] for name in KNOBS))
        fields["workload"] = unify_spellings(fields["workload"], settings, notes)
        _separate_gpu_indices(fields)
        if not is_published:
            notes += take_clock_as_reading(sheet, binding, fields)
    if (by_hand and not is_published) or binding.columns(*WORK_COLUMNS):
        notes += per_unit_of_work(sheet, numbers, binding, fields)
    notes += complete_results(sheet, binding, fields)
    notes += _mark_defaults(sheet, binding, fields)
    if by_hand and not is_published:
        notes += check_results(sheet, binding, fields)
    notes += check_repeats(sheet, binding, fields, trusted=repeats or is_published)
    if not has_usable_trial_ids(fields):
        if "trial_id" in binding.fields:
            notes.append("Some trial_id is missing or used twice, so all rows got new ones.")
        fields["trial_id"] = [f"row-{number:06d}" for number in range(1, len(sheet.lines) + 1)]
    if "flags" not in fields:
        fields["flags"] = clock_flags(fields)
    used = binding.used - set(binding.columns(*WORK_COLUMNS))
    fields |= read_features(sheet, numbers, used, notes)
    return LoadedTable(to_table(fields, POINT_SCHEMA), binding.layout, tuple(notes))


def _read_fields(sheet: Sheet, numbers: NumberReader, binding: Binding) -> Fields:
    rows = len(sheet.lines)
    fields: Fields = {name: np.full(rows, np.nan) for name in (*KNOBS, *RESULTS)}
    fields |= {name: [None] * rows for name in ("source", "status", "is_default")}
    for name, bound in binding.fields.items():
        if name == "workload" or name in WORK_COLUMNS or name in TRACE_COLUMNS:
            continue
        if quantity_for(name):
            fields[name] = read_quantity(sheet, numbers, name, bound)
        else:
            fields[name] = read_field(sheet, name, bound)
    fields["workload"] = workload_names(sheet, numbers, binding)
    fields["source"] = [source or Source.IMPORTED for source in fields["source"]]
    if "flags" in fields:
        fields["flags"] = [flags or [] for flags in fields["flags"]]
    if binding.per:
        fields["per"] = [per or binding.per for per in fields.get("per") or [None] * rows]
    return fields


def to_table(fields: Fields, schema: pa.Schema) -> pa.Table:
    """With the schema's columns, then any others as floats. Empty columns share their memory."""
    rows = len(next(iter(fields.values())))
    empty = {kind: pa.nulls(rows, kind) for kind in set(schema.types)}
    kinds = dict(zip(schema.names, schema.types, strict=True))
    kinds |= {name: pa.float64() for name in fields if name not in kinds}
    columns = {}
    for name, kind in kinds.items():
        values = fields.get(name, empty.get(kind))
        if isinstance(values, np.ndarray) and values.dtype == float:
            values = pa.array(values, mask=~np.isfinite(values)).cast(kind, safe=False)
        columns[name] = values
    return pa.table(columns, pa.schema(kinds))


def _separate_gpu_indices(fields: Fields) -> None:
    """A column "GPU" holds either models or indices, and an index only tells GPUs apart."""
    models = fields.get("gpu_model")
    if models and all(model and model.isdigit() and len(model) <= 2 for model in set(models)):
        del fields["gpu_model"]
        if not any(fields.get("gpu_uuid", ())):
            fields["gpu_uuid"] = [f"index-{index}" for index in models]


def _mark_defaults(sheet: Sheet, binding: Binding, fields: Fields) -> list[str]:
    unset = np.isnan(np.fmax.reduce([fields[name] for name in KNOBS])).tolist()
    said = fields["is_default"]
    fields["is_default"] = [a if a is not None else b for a, b in zip(said, unset, strict=True)]
    assumed = [row for row, value in enumerate(said) if value is None and unset[row]]
    if binding.layout == OWN_LAYOUT or not assumed or all(unset):
        return []
    return [f"Taken as the default, for naming no clock or power limit: {sheet.place(assumed)}."]
