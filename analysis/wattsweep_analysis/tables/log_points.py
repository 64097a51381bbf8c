"""Integrates a log of sensor readings: one point for each GPU and setting, and its samples."""

from collections import Counter
from datetime import UTC, datetime
from itertools import compress
from typing import NamedTuple

import numpy as np

from wattsweep_analysis.grouping import grouped
from wattsweep_analysis.tables.binding import Binding
from wattsweep_analysis.tables.clock_flags import clock_flags
from wattsweep_analysis.tables.convert import to_table
from wattsweep_analysis.tables.fields import KNOBS
from wattsweep_analysis.tables.loaded import LoadedTable
from wattsweep_analysis.tables.log_columns import SMI_READINGS, gpu_index_column
from wattsweep_analysis.tables.moments import Moments
from wattsweep_analysis.tables.numbers import Floats, NumberReader
from wattsweep_analysis.tables.results import Fields
from wattsweep_analysis.tables.row_groups import Rows
from wattsweep_analysis.tables.sheet import Sheet, quoted
from wattsweep_analysis.tables.values import read_quantity, texts
from wattsweep_analysis.tables.workloads import workload_names
from wattsweep_core.flags import Flag
from wattsweep_core.gpu import Source
from wattsweep_core.point import Status
from wattsweep_core.schema import POINT_SCHEMA, SAMPLE_SCHEMA

HOW_TO_LOG = (
    "Log with `nvidia-smi --query-gpu=timestamp,uuid,name,power.draw --format=csv -lms 100`."
)
_ONE_QUERY_S = 0.03  # the rows of one query follow each other faster than this
_PAUSE_FACTOR = 20
_EQUALLY_LONG = 1.01
_IDLE_UTILIZATION = 0.01
_LABELS = ("workload", "gpu_uuid", "gpu_model", "node")


class Log(NamedTuple):
    sheet: Sheet
    binding: Binding
    stretches: list[Rows]  # each becomes a point
    times_s: Floats | None  # None where the log does not tell
    moments: Moments | None


def log_points(log: Log) -> LoadedTable:
    sheet, notes = log.sheet, list(log.sheet.notes)
    readings = _readings(log)
    times_s = _times_from_counter_s(log, readings, notes) if log.times_s is None else log.times_s
    for row in np.flatnonzero(np.isnan(times_s))[:1]:
        raise sheet.error(row, "the timestamp is missing.", "Fill it in, or remove the row.")
    stretches = [rows[np.argsort(times_s[rows], kind="stable")] for rows in log.stretches]
    fields = _labels(log, readings, [rows[0] for rows in stretches])
    results = []
    for rows in stretches:
        notes += _check_pace(sheet, rows, times_s[rows], readings["power_w"][rows])
        results.append(_result(times_s[rows], {n: values[rows] for n, values in readings.items()}))
    fields |= {name: np.array([own[name] for own in results]) for name in results[0]}
    notes += _judge(fields)
    notes += _flag_idle_gpus(fields)
    notes += _explain(log, readings, fields)
    samples = _samples(fields, stretches, times_s, readings)
    table = to_table(fields, POINT_SCHEMA)
    return LoadedTable(table, log.binding.layout, tuple(notes), to_table(samples, SAMPLE_SCHEMA))


def _readings(log: Log) -> dict[str, Floats]:
    numbers = NumberReader(log.sheet, {log.moments.column} if log.moments else ())
    readings = {
        name: read_quantity(log.sheet, numbers, name, log.binding.fields[name])
        if name in log.binding.fields
        else np.full(len(log.sheet.lines), np.nan)
        for name in (*SMI_READINGS, *KNOBS, "energy_counter_j")
    }
    readings["power_w"][readings["power_w"] <= 0] = np.nan
    return readings


def _times_from_counter_s(log: Log, readings: dict[str, Floats], notes: list[str]) -> Floats:
    """The period at which the power readings add up to what the counter counted."""
    times_s = np.zeros(len(log.sheet.lines))
    for rows in log.stretches:
        steps = np.arange(len(rows), dtype=float)
        step_j = _mean_rate(steps, readings["energy_counter_j"][rows])
        times_s[rows] = steps * step_j / _mean(steps, readings["power_w"][rows])
    if np.isnan(times_s).any():
        raise log.sheet.error(
            None,
            "the log has no timestamps, so its length is not known.",
            "Give the time between two readings: `wattsweep import` with --period 1s.",
        )
    notes.append(
        "The log has no timestamps, so its time is the counted energy over the mean power. "
        "For the true time, give the period of its readings, such as --period 1s."
    )
    return times_s


def _labels(log: Log, readings: dict[str, Floats], firsts: list[int]) -> Fields:
    sheet, binding = log.sheet.select(firsts), log.binding
    fields: Fields = {name: readings[name][firsts] for name in KNOBS}
    for name in _LABELS:
        cells = (
            texts(sheet, *binding.columns(name)) if name in binding.fields else [""] * len(firsts)
        )
        fields[name] = [cell or None for cell in cells]
    fields["workload"] = workload_names(sheet, NumberReader(sheet), binding)
    column = gpu_index_column(log.sheet)
    indices = fields["gpu_model"] if column is None else texts(sheet, column)
    has_setting = ~np.isnan([fields[name] for name in KNOBS]).all(axis=0)
    if len(set(indices)) > 1 and not any(fields["gpu_uuid"]):
        if has_setting.any():
            fields["gpu_uuid"] = [f"index-{index}" for index in indices]
        else:
            fields["workload"] = [
                f"{a}/{b}" for a, b in zip(fields["workload"], indices, strict=True)
            ]
    # In a sweep, the GPUs that were logged together ran one job: their n-th stretches are a trial.
    seen: Counter[object] = Counter()
    numbers: dict[object, int] = {}
    fields["trial_id"] = []
    for point, gpu in enumerate(zip(fields["gpu_uuid"], fields["node"], strict=True)):
        part = sheet.parts and sheet.parts[point]
        seen[part, gpu] += 1
        trial = (
            (part, fields["workload"][point], seen[part, gpu])
            if has_setting.any() and gpu[0]
            else point
        )
        fields["trial_id"].append(f"log-{numbers.setdefault(trial, len(numbers) + 1)}")
    if log.moments and log.moments.has_dates:
        fields["started_at"] = [
            None if np.isnan(at) else datetime.fromtimestamp(at, UTC)
            for at in log.moments.times_s[firsts]
        ]
    constant = {"source": Source.IMPORTED, "per": "log"}
    return (
        fields | {"is_default": ~has_setting} | {n: [v] * len(firsts) for n, v in constant.items()}
    )


def _check_pace(sheet: Sheet, rows: Rows, times_s: Floats, power_w: Floats) -> list[str]:
    gaps_s = np.diff(times_s)
    if not len(gaps_s):
        return []
    is_brief = gaps_s <= min(_ONE_QUERY_S, gaps_s.mean() / 4)
    brief = np.flatnonzero(is_brief & (np.diff(np.nan_to_num(power_w)) != 0))
    if len(brief) > len(gaps_s) / 3 and gaps_s.max() < gaps_s.mean() * _PAUSE_FACTOR:
        raise sheet.error(
            rows[brief[0] + 1],
            "two readings stand for one moment, as from GPUs that no column tells apart.",
            HOW_TO_LOG,
        )
    pauses = rows[1:][gaps_s > max(1, np.median(gaps_s) * _PAUSE_FACTOR)]
    note = f"The log pauses before {sheet.place(pauses)}; power is interpolated across."
    return [note] if len(pauses) else []


def _result(times_s: Floats, readings: dict[str, Floats]) -> dict[str, float]:
    # Unix times in floats are exact to about a microsecond.
    elapsed_s = (times_s - times_s[0]).round(6)
    time_s = elapsed_s[-1] or np.nan
    means = {name: _mean(elapsed_s, readings[name]) for name in SMI_READINGS}
    counter_w = _mean_rate(elapsed_s, readings["energy_counter_j"])
    power_w = counter_w if counter_w > 0 else means["power_w"] if time_s > 0 else np.nan
    return means | {
        "time_s": time_s,
        "window_s": time_s,
        "power_w": power_w,
        "energy_j": power_w * time_s,
        "counter_power_w": counter_w,
        "integrated_power_w": means["power_w"],
        "missed_reads": float(np.isnan(readings["power_w"]).sum()),
    }


def _mean(times_s: Floats, values: Floats) -> float:
    known = np.isfinite(values)
    times_s, values = times_s[known], values[known]
    if not known.any() or times_s[0] == times_s[-1]:
        return float(values[0]) if known.any() else np.nan
    return float(np.trapezoid(values, times_s) / (times_s[-1] - times_s[0]))


def _mean_rate(times_s: Floats, counter: Floats) -> float:
    """A step in which the counter falls, as when the driver is loaded again, is left out."""
    known = np.isfinite(counter)
    steps, gaps_s = np.diff(counter[known]), np.diff(times_s[known])
    return float(steps[steps >= 0].sum() / gaps_s[steps >= 0].sum())


def _judge(fields: Fields) -> list[str]:
    """Fills in status, reason and flags."""
    reasons = [
        None if time_s > 0 else "The log holds a single moment, so it has no duration."
        for time_s in fields["time_s"]
    ]
    fields["status"] = [Status.FAILED if reason else Status.OK for reason in reasons]
    timed = (point for point, reason in enumerate(reasons) if not reason)
    for points in grouped(timed, fields["workload"].__getitem__).values():
        settings = {str([fields[knob][point] for knob in KNOBS]) for point in points}
        times_s = fields["time_s"][points]
        if len(settings) > 1 and times_s.max() < _EQUALLY_LONG * times_s.min():
            for point in points:
                fields["status"][point] = Status.SKIPPED
                reasons[point] = (
                    "The logs are equally long at every setting, so they were cut to a fixed time "
                    "and do not show the speed. Log each run from its start to its end."
                )
    fields["reason"] = reasons
    sensors = zip(fields["counter_power_w"], fields["integrated_power_w"], strict=True)
    fields["flags"] = [
        (*flags, *(() if counted > 0 else [Flag.INTEGRATED if read > 0 else Flag.NO_POWER_SENSOR]))
        for flags, (counted, read) in zip(clock_flags(fields), sensors, strict=True)
    ]
    judged = dict(zip(reasons, fields["status"], strict=True))
    return [f"Kept as {status}: {reason}" for reason, status in judged.items() if reason]


def _flag_idle_gpus(fields: Fields) -> list[str]:
    """nvidia-smi logs every GPU of a node, and those that the job left alone are no part of it."""
    flagged: list[int] = []
    for points in grouped(range(len(fields["flags"])), fields["trial_id"].__getitem__).values():
        utilizations = fields["utilization"][points]
        if (utilizations >= _IDLE_UTILIZATION).any():
            flagged += compress(points, utilizations < _IDLE_UTILIZATION)
    for point in flagged:
        fields["flags"][point] += (Flag.IDLE_GPU,)
    return ["A GPU that was idle throughout its logs is in no sum."] if flagged else []


def _explain(log: Log, readings: dict[str, Floats], fields: Fields) -> list[str]:
    sheet, binding = log.sheet, log.binding
    used = sheet.headers[binding.columns("energy_counter_j", "power_w")[0]]
    notes = [f"The energy is from {quoted(used)}."]
    if fields["is_default"].all():
        notes.append("A log names no setting: each GPU is one point, at its default.")
    else:
        notes.append("The length of each setting's log is taken as the time of the same work.")
    unread = np.flatnonzero(np.isnan(readings["power_w"]))
    if len(unread) and "power_w" in binding.fields:
        notes.append(f"There is no power reading in {sheet.place(unread)}.")
    return notes


def _samples(
    fields: Fields, stretches: list[Rows], times_s: Floats, readings: dict[str, Floats]
) -> Fields:
    order = np.concatenate(stretches)
    samples: Fields = {
        name: [own for own, rows in zip(fields[name], stretches, strict=True) for _ in rows]
        for name in ("trial_id", "gpu_uuid", "source")
    }
    samples["elapsed_s"] = np.concatenate([times_s[r] - times_s[r[0]] for r in stretches]).round(6)
    samples |= {n: values[order] for n, values in readings.items() if n in SAMPLE_SCHEMA.names}
    return samples | {
        f"{n}_mhz": readings[f"achieved_{n}_mhz"][order].round() for n in ("core", "mem")
    }
