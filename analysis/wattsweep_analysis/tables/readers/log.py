"""A log of sensor readings, from nvidia-smi, dcgmi or anybody's script; and how to tell one from
a table of trials, whose time is that of some work and not the time since the log began."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wattsweep_analysis.tables.binding import Binding, Bound, known_layout, named
from wattsweep_analysis.tables.fields import ALIASES, READING_OF, telling_unit
from wattsweep_analysis.tables.loaded import Hints, LoadedTable
from wattsweep_analysis.tables.log_columns import bind_log, check_one_power, is_from_smi, stretches
from wattsweep_analysis.tables.log_points import HOW_TO_LOG, Log, log_points
from wattsweep_analysis.tables.moments import Moments, find_moments
from wattsweep_analysis.tables.numbers import Floats, NumberReader, unit_in
from wattsweep_analysis.tables.row_groups import Rows
from wattsweep_analysis.tables.sheet import Sheet, column_option, quoted
from wattsweep_analysis.tables.units import ENERGY, TIME, key_of, split_header
from wattsweep_analysis.tables.values import read_quantity
from wattsweep_analysis.tables.work_names import rate_named, unit_time_named
from wattsweep_analysis.tables.workloads import without_totals
from wattsweep_core.errors import InputError

_RUNNING_TIME = re.compile("(t|time|timestamp|ts|elapsed|elapsedtime|timeelapsed|seconds|offset)")
_FEWEST_READINGS = 3
_EVEN_WITHIN = 0.25  # of the usual gap
_LONGEST_GAP_BESIDE_A_RATE_S = 2.0
_COUNTER_UNITS = ("j", "mj", "uj", "wh", "kwh")


class _Times(NamedTuple):
    times_s: Floats | None
    note: str = ""


def read(sheet: Sheet, hints: Hints) -> LoadedTable | None:
    if {"elapsed_s", "energy_counter_j", "trial_id"} <= set(sheet.headers):
        raise sheet.error(None, "these are samples, not points.", "Export without --samples.")
    binding = bind_log(sheet, hints.columns)
    is_certain = bool(sheet.layout or hints.period_s or binding.columns("elapsed_s"))
    if not is_certain and _is_table_of_trials(sheet, binding):
        return None
    if not binding.columns("power_w", "energy_counter_j"):
        if sheet.layout:
            fix = "Log again with `nvidia-smi dmon -s pc -o DT` or `dcgmi dmon -e 155,156,100`."
            raise sheet.error(None, "the log has neither power nor energy.", fix)
        return None
    if not sheet.lines:
        raise sheet.error(None, "no line under the header is a whole reading.", HOW_TO_LOG)
    sheet = _without_cut_line(without_totals(sheet, (), [0]))
    try:
        moments = find_moments(sheet, *binding.columns("started_at"))
    except InputError:
        if is_certain or not _time_columns(sheet, None):
            raise
        moments = None
    times = _times(sheet, binding, moments, hints, is_certain)
    if times is None:
        return None
    log = Log(sheet, binding, stretches(sheet, binding), times.times_s, moments)
    if not _settle_counter(log) and not (is_certain or is_from_smi(sheet) or times.note):
        return None  # each row has an energy of its own
    check_one_power(sheet, hints.columns)
    loaded = log_points(log)
    return replace(loaded, notes=(*filter(None, [times.note]), *loaded.notes))


def _is_table_of_trials(sheet: Sheet, binding: Binding) -> bool:
    is_export = None not in (sheet.find("trial_id"), sheet.find("source"))
    is_told = binding.columns("time_s", "energy_j", "throughput", "work")
    return bool(
        is_export or is_told or known_layout(sheet) or not (sheet.lines or is_from_smi(sheet))
    )


def _without_cut_line(sheet: Sheet) -> Sheet:
    """A logger that is killed stops in the middle of a line."""
    if not is_from_smi(sheet) or sheet.layout or len(sheet.lines) < 2:
        return sheet
    ends = [
        row
        for row in range(1, len(sheet.lines))
        if row == len(sheet.lines) - 1 or (sheet.parts and sheet.parts[row] != sheet.parts[row + 1])
    ]
    cells = sheet.columns[-1]
    cut = {
        row
        for row in ends
        if (cells[row - 1].strip() and not cells[row].strip())
        or (
            unit_in(cells[row - 1])
            and cells[row][:1].isdigit()
            and unit_in(cells[row]) != unit_in(cells[row - 1])
        )
    }
    if not cut:
        return sheet
    kept = [row for row in range(len(sheet.lines)) if row not in cut]
    return sheet.select(kept, f"Left out as cut short: {sheet.place(sorted(cut))}.")


def _time_columns(sheet: Sheet, moments: Moments | None) -> list[int]:
    """Those that could hold the time of a trial, or the time since the log began."""
    by_name = named(sheet, "time_s", ALIASES["time_s"] | {"t", "ts", "timestamp", "offset"})
    # nvidia-smi has settings in ms, which are no times at all.
    by_unit = [
        i
        for i, header in enumerate(sheet.headers)
        if telling_unit(header) in TIME.factors
        and not is_from_smi(sheet)
        and key_of(header)[:2] != "dt"
    ]
    stamped = [moments.column] if moments else []
    return [
        column
        for column in dict.fromkeys(by_name + by_unit)
        if column not in stamped and ":" not in "".join(sheet.columns[column][:5])
    ]


def _times(
    sheet: Sheet, binding: Binding, moments: Moments | None, hints: Hints, is_certain: bool
) -> _Times | None:
    """The time of each reading. None if the rows are trials."""
    if "elapsed_s" in binding.fields:
        bound = binding.fields["elapsed_s"]
        return _Times(read_quantity(sheet, NumberReader(sheet), "elapsed_s", bound))
    if hints.period_s:
        times_s = np.zeros(len(sheet.lines))
        for rows in stretches(sheet, binding):
            times_s[rows] = np.arange(len(rows)) * hints.period_s
        return _Times(times_s)
    columns = [] if is_certain else _time_columns(sheet, moments)
    for column in sorted(columns, key=lambda i: not split_header(sheet.headers[i]).unit):
        if times := _running_time(sheet, binding, column, moments):
            return times
    if columns or (moments is None and not (is_certain or is_from_smi(sheet))):
        return None
    if moments is None:
        return _Times(None)
    if is_certain or is_from_smi(sheet) or _has_pace_of_log(sheet, binding, moments):
        return _Times(moments.times_s)
    return None


def _has_pace_of_log(sheet: Sheet, binding: Binding, moments: Moments) -> bool:
    gaps_s = np.concatenate([np.diff(moments.times_s[r]) for r in stretches(sheet, binding)])
    if 2 * len(gaps_s) < len(sheet.lines):
        return False
    if not moments.has_dates and _has_a_row_for_each_clock(sheet, binding):
        return False  # 0:01:20 is how long a trial took
    has_speed = any(rate_named(header) or unit_time_named(header) for header in sheet.headers)
    return not has_speed or bool(np.median(abs(gaps_s)) <= _LONGEST_GAP_BESIDE_A_RATE_S)


def _has_a_row_for_each_clock(sheet: Sheet, binding: Binding) -> bool:
    clocks = (sheet.columns[column] for column in binding.columns("achieved_core_mhz"))
    return any(len(set(cells)) == len(cells) for cells in clocks)


def _running_time(
    sheet: Sheet, binding: Binding, column: int, moments: Moments | None
) -> _Times | None:
    """The column's times, if they count on from the start of the log."""
    header = sheet.headers[column]
    key, unit = split_header(header)
    if moments is None and not _RUNNING_TIME.fullmatch(key):
        return None
    values = NumberReader(sheet).read_bare(column)
    if 3 * (np.diff(values) < 0).sum() > len(values):
        return None
    unit = unit or unit_in(sheet.columns[column][0]) or ("s" if moments or key == "seconds" else "")
    times_s = values * TIME.factors.get(unit, 1)
    # Where the time starts again at each clock, the clocks are settings.
    for each in (binding, _with_readings_as_settings(binding)):
        timed = (
            rows[np.isfinite(times_s[rows])] for rows in stretches(sheet, each, _FEWEST_READINGS)
        )
        own = [rows for rows in timed if len(rows) >= _FEWEST_READINGS]
        is_most = 2 * sum(map(len, own)) > len(times_s)
        if is_most and all(_runs_on(sheet, each, rows, times_s, moments, key) for rows in own):
            binding.fields = each.fields
            break
    else:
        return None
    if not unit:
        raise sheet.error(
            None,
            f"{quoted(header)} counts on as in a log, but has no unit.",
            f"Run `wattsweep import` with {column_option('elapsed_s', header)} "
            "(elapsed_ms for milliseconds).",
        )
    return _Times(
        times_s,
        f"{quoted(header)} counts on from row to row, so the rows are read as the readings of a "
        f"log. If they are trials, run `wattsweep import` with {column_option('time_s', header)}.",
    )


def _with_readings_as_settings(binding: Binding) -> Binding:
    knobs = {reading: knob for knob, reading in READING_OF.items() if knob not in binding.fields}
    return replace(binding, fields={knobs.get(n, n): bound for n, bound in binding.fields.items()})


def _runs_on(
    sheet: Sheet, binding: Binding, rows: Rows, times_s: Floats, moments: Moments | None, key: str
) -> bool:
    own_s = times_s[rows]
    gaps_s = np.diff(own_s)
    span_s = gaps_s.sum()
    if (gaps_s < 0).any() or not span_s > 0:
        return False
    starts_at_zero, is_stamp = own_s[0] == 0, key in ("timestamp", "ts")
    if not (starts_at_zero or is_stamp) and _setting_falls(sheet, binding, rows):
        return False  # a sweep from the top down, in which each trial takes longer
    if moments:
        stamps_s = moments.times_s[rows]
        rounding_s = 1 if span_s > 5 and (stamps_s % 1 == 0).all() else 0
        return bool(abs(stamps_s[-1] - stamps_s[0] - span_s) <= 0.05 * span_s + rounding_s)
    is_even = np.mean(abs(gaps_s / np.median(gaps_s) - 1) <= _EVEN_WITHIN) >= 0.8
    is_long = len(rows) >= 4 and own_s[-1] >= 2 * own_s[0]
    return bool(starts_at_zero or is_stamp or (is_even and is_long))


def _setting_falls(sheet: Sheet, binding: Binding, rows: Rows) -> bool:
    for column in binding.columns(*READING_OF.values()):
        cells = sheet.without(set(range(len(sheet.headers))) - {column}).select(rows.tolist())
        steps = np.diff(NumberReader(cells).read_bare(0, whole=True))
        if (steps <= 0).all() and 3 * (steps < 0).sum() >= len(steps):
            return True
    return False


def _settle_counter(log: Log) -> bool:
    """Keeps the energy column only if it counts on as the power says. False if it does not."""
    bound = log.binding.fields.get("energy_counter_j")
    if bound is None:
        return True
    numbers = NumberReader(log.sheet)
    values = numbers.read_bare(bound.column)
    own = [rows[np.isfinite(values[rows])] for rows in log.stretches]
    steps = np.concatenate([np.diff(values[rows]) for rows in own])
    if 10 * (steps < 0).sum() <= len(steps) and (steps > 0).any():
        if log.times_s is None or "power_w" not in log.binding.fields:
            return True
        power_w = read_quantity(log.sheet, numbers, "power_w", log.binding.fields["power_w"])
        expected_j = sum(np.nansum(power_w[r][1:] * np.diff(log.times_s[r])) for r in own)
        for unit in [bound.unit] if bound.unit else _COUNTER_UNITS:
            if 0.5 < steps.clip(0).sum() * ENERGY.factors[unit] / expected_j < 2:
                log.binding.fields["energy_counter_j"] = Bound(bound.column, unit)
                return True
    del log.binding.fields["energy_counter_j"]
    return not len(steps) and "power_w" in log.binding.fields and len(values) > 1
