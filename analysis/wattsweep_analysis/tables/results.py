"""Completes and checks the time, power and energy of a table's rows."""

import shlex
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wattsweep_analysis.tables.binding import Binding
from wattsweep_analysis.tables.fields import RESULTS
from wattsweep_analysis.tables.numbers import is_missing
from wattsweep_analysis.tables.sheet import Sheet, quoted
from wattsweep_core.gpu import Source
from wattsweep_core.point import Status

# A point's columns by name: numbers as an array with NaN for null, and anything else as a list.
Fields = dict[str, Any]

# Two sensors differ by less than this; a wrong unit, or a total beside a mean, by more.
_LARGEST_ENERGY_RATIO = 3
_LIKELY_POWER_W = (0.5, 20_000)


def is_ok(fields: Fields) -> NDArray[np.bool_]:
    return _are(fields["status"], Status.OK)


def _are(column: list[Any], value: object) -> NDArray[np.bool_]:
    return np.array([each is value for each in column], bool)


def complete_results(sheet: Sheet, binding: Binding, fields: Fields) -> list[str]:
    """Derive the missing one of time, power and energy, and fail the rows without a time."""
    unstated = _are(fields["status"], None)
    fields["status"] = [status or Status.OK for status in fields["status"]]
    ok = is_ok(fields)
    foreign = ok & _are(fields["source"], Source.IMPORTED)
    time_s, power_w, energy_j = (fields[name] for name in RESULTS)
    for values in (time_s, power_w, energy_j):
        values[foreign & (values <= 0)] = np.nan  # other tools write 0 or -1 for "unknown"
    says_no_time = np.zeros(len(ok), bool)
    for row in np.flatnonzero(np.isnan(time_s)).tolist():
        says_no_time[row] = bool(_time_cell(sheet, binding, row))
    for values, derived, allowed in (
        (power_w, energy_j / time_s, ok),
        (energy_j, power_w * time_s, ok),
        (time_s, energy_j / power_w, ok & ~says_no_time),
    ):
        np.copyto(
            values, derived, where=allowed & np.isnan(values) & (derived > 0) & (derived < np.inf)
        )
    failed = np.flatnonzero(foreign & np.isnan(time_s)).tolist()
    for row in failed:
        cell = _time_cell(sheet, binding, row)
        reasons = fields.get("reason") or [None] * len(ok)
        reasons[row] = f"Its time is {quoted(cell)}." if cell else "It has no time."
        fields["reason"], fields["status"][row] = reasons, Status.FAILED
    notes = [f"Kept as failed, for lack of a usable time: {sheet.place(failed)}."] if failed else []
    powerless = np.flatnonzero(is_ok(fields) & unstated & np.isnan(power_w))
    if len(powerless) and binding.columns("power_w", "energy_j"):
        notes.append(f"Power and energy are unknown in {sheet.place(powerless)}.")
    return notes


def _time_cell(sheet: Sheet, binding: Binding, row: int) -> str:
    if "time_s" not in binding.fields:
        return ""
    cell = sheet.columns[binding.fields["time_s"].column][row]
    return "" if is_missing(cell) else cell


def check_results(sheet: Sheet, binding: Binding, fields: Fields) -> list[str]:
    """Time, power and energy must be of the same thing, in the units that they claim."""
    time_s, power_w, energy_j = (fields[name] for name in RESULTS)
    ratio = energy_j / (time_s * power_w)
    known = is_ok(fields) & (ratio > 0) & np.isfinite(ratio)
    if binding.fields.keys() >= set(RESULTS):
        header = sheet.headers[binding.fields["energy_j"].column]
        disagrees = known & (np.maximum(ratio, 1 / ratio) > _LARGEST_ENERGY_RATIO)
        for row in np.flatnonzero(disagrees).tolist():
            raise sheet.error(
                row,
                f"{quoted(header)} is {energy_j[row]:g} J, but {time_s[row]:g} s at "
                f"{power_w[row]:g} W is {time_s[row] * power_w[row]:g} J.",
                "Correct the unit. If the column measures something else, run `wattsweep import` "
                f"with --ignore {shlex.quote(header)}: any two of time, power and energy give the "
                "third.",
            )
    low_w, high_w = _LIKELY_POWER_W
    unlikely = np.flatnonzero(known & ((power_w < low_w) | (power_w > high_w)))
    if not len(unlikely):
        return []
    if "power_w" not in binding.fields and 2 * len(unlikely) > known.sum():
        row = unlikely[0]
        raise sheet.error(
            row,
            f"{energy_j[row]:g} J in {time_s[row]:g} s is {power_w[row]:g} W, which no GPU draws.",
            "Correct the units. If the energy and the time are of different amounts of work, give "
            "both for the same work, or give the power in place of the energy.",
        )
    return [f"Check the units in {sheet.place(unlikely)}: no GPU draws {power_w[unlikely[0]]:g} W."]
