"""A log from `nvidia-smi --query-gpu=... --format=csv`: one point for each GPU, and its samples."""

from dataclasses import replace
from datetime import datetime
from itertools import pairwise
from statistics import fmean, median
from typing import Any

import pyarrow as pa

from wattsweep_analysis.grouping import grouped
from wattsweep_analysis.tables.binding import Bound, bind
from wattsweep_analysis.tables.file import TableFile
from wattsweep_analysis.tables.loaded import Hints, LoadedTable
from wattsweep_analysis.tables.numbers import NumberReader
from wattsweep_analysis.tables.sheet import Sheet
from wattsweep_analysis.tables.units import key_of, split_header
from wattsweep_analysis.tables.values import read_field, texts
from wattsweep_core.flags import Flag
from wattsweep_core.gpu import Source
from wattsweep_core.point import Point, Status
from wattsweep_core.schema import SAMPLE_SCHEMA, points_to_table

# Our name -> nvidia-smi's unit, and its names for it in order of preference.
_READINGS = {
    "power_w": ("w", "power.draw.instant", "power.draw", "power.draw.average"),
    "achieved_core_mhz": (
        "mhz",
        "clocks.current.sm",
        "clocks.sm",
        "clocks.current.graphics",
        "clocks.gr",
    ),
    "achieved_mem_mhz": ("mhz", "clocks.current.memory", "clocks.mem"),
    "enforced_power_limit_w": ("w", "enforced.power.limit", "power.limit"),
    "temperature_c": ("c", "temperature.gpu"),
    "utilization": ("%", "utilization.gpu"),
    "mem_utilization": ("%", "utilization.memory"),
}
_HOW_TO_LOG = (
    "Log with `nvidia-smi --query-gpu=timestamp,uuid,name,power.draw --format=csv -lms 100`."
)
_ONE_QUERY_S = 0.03  # the rows of one query follow each other faster than this
_PAUSE_FACTOR = 20

Readings = dict[str, list[Any]]


def read(file: TableFile, hints: Hints) -> LoadedTable | None:
    sheet = file.sheet
    is_log = not hints.columns and _find(sheet, *_READINGS["power_w"][1:]) is not None
    if not is_log or "time_s" in bind(sheet, {}).fields:
        return None
    readings = _readings(sheet)
    identities = [
        _texts(sheet, *names) for names in (("uuid",), ("index", "pci.bus_id"), ("name",))
    ]
    in_order = sorted(range(len(sheet.lines)), key=readings["started_at"].__getitem__)
    rows_by_gpu = grouped(in_order, lambda row: tuple(column[row] for column in identities))
    notes = [
        *sheet.notes,
        "A log has no workload or setting: each GPU is one point, at its default.",
    ]
    points, samples = [], []
    for number, ((uuid, index, model), rows) in enumerate(sorted(rows_by_gpu.items()), 1):
        unnamed = len(rows_by_gpu) > 1 and not uuid
        blank = Point(
            trial_id=f"log-{number}",
            workload=f"{sheet.name}/{index or model}" if unnamed else sheet.name,
            gpu_uuid=uuid or None,
            gpu_model=model or None,
            source=Source.IMPORTED,
            is_default=True,
            per="log",
        )
        own = {name: [column[row] for row in rows] for name, column in readings.items()}
        elapsed_s = [(at - own["started_at"][0]).total_seconds() for at in own["started_at"]]
        notes += _check_pace(sheet, rows, elapsed_s, own["power_w"])
        points.append(_point(blank, elapsed_s, own))
        samples.append(_samples(blank, elapsed_s, own))
    if unread := [row for row, power_w in enumerate(readings["power_w"]) if power_w is None]:
        notes.append(f"There is no power reading in {sheet.place(unread)}.")
    notes += [f"Kept as failed: {point.reason}" for point in points if point.reason]
    table = points_to_table(points)
    return LoadedTable(table, "nvidia-smi", tuple(notes), pa.concat_tables(samples))


def _find(sheet: Sheet, *names: str) -> int | None:
    keys = [split_header(header).key for header in sheet.headers]
    return next((keys.index(key_of(name)) for name in names if key_of(name) in keys), None)


def _texts(sheet: Sheet, *names: str) -> list[str]:
    column = _find(sheet, *names)
    return [""] * len(sheet.lines) if column is None else texts(sheet, column)


def _readings(sheet: Sheet) -> Readings:
    moments = _find(sheet, "timestamp")
    if moments is None or not sheet.lines:
        raise sheet.error(None, "the log has no timestamps, so no energy follows.", _HOW_TO_LOG)
    numbers = NumberReader(sheet, {moments})
    readings = {"started_at": read_field(sheet, numbers, "started_at", Bound(moments))}
    if None in readings["started_at"]:
        row = readings["started_at"].index(None)
        raise sheet.error(row, "the timestamp is missing.", "Fill it in, or remove the row.")
    for name, (unit, *names) in _READINGS.items():
        readings[name] = [None] * len(sheet.lines)
        for column in (_find(sheet, each) for each in names):
            if column is not None and all(value is None for value in readings[name]):
                bound = Bound(column, split_header(sheet.headers[column]).unit or unit)
                readings[name] = read_field(sheet, numbers, name, bound)
    readings["power_w"] = [w if w and w > 0 else None for w in readings["power_w"]]
    return readings


def _check_pace(
    sheet: Sheet, rows: list[int], elapsed_s: list[float], power_w: list[float | None]
) -> list[str]:
    gaps_s = [later - earlier for earlier, later in pairwise(elapsed_s)]
    if not gaps_s:
        return []
    usual_s = median(gaps_s)
    brief_s = min(_ONE_QUERY_S, fmean(gaps_s) / 4)
    brief = [i for i, gap in enumerate(gaps_s) if gap <= brief_s and power_w[i] != power_w[i + 1]]
    if len(brief) > len(gaps_s) / 3 and max(gaps_s) < fmean(gaps_s) * _PAUSE_FACTOR:
        raise sheet.error(
            rows[brief[0] + 1],
            "two readings stand for one moment, as from GPUs that no column tells apart.",
            _HOW_TO_LOG,
        )
    pauses = [rows[i + 1] for i, gap in enumerate(gaps_s) if gap > max(1, usual_s * _PAUSE_FACTOR)]
    note = f"The log pauses before {sheet.place(pauses)}; power is interpolated across."
    return [note] if pauses else []


def _point(blank: Point, elapsed_s: list[float], readings: Readings) -> Point:
    started_at: datetime = readings["started_at"][0]
    if not elapsed_s[-1]:
        reason = "The log holds a single moment, so it has no duration."
        return replace(blank, status=Status.FAILED, reason=reason, started_at=started_at)
    means: dict[str, Any] = {name: _mean_over_time(elapsed_s, readings[name]) for name in _READINGS}
    power_w = means["power_w"]
    return replace(
        blank,
        **means,
        time_s=elapsed_s[-1],
        window_s=elapsed_s[-1],
        energy_j=power_w and power_w * elapsed_s[-1],
        integrated_power_w=power_w,
        flags=(Flag.INTEGRATED if power_w else Flag.NO_POWER_SENSOR,),
        missed_reads=readings["power_w"].count(None),
        started_at=started_at,
    )


def _mean_over_time(elapsed_s: list[float], values: list[float | None]) -> float | None:
    known = [(at, value) for at, value in zip(elapsed_s, values, strict=True) if value is not None]
    if not known or known[0][0] == known[-1][0]:
        return known[0][1] if known else None
    area = sum((t1 - t0) * (v0 + v1) / 2 for (t0, v0), (t1, v1) in pairwise(known))
    return area / (known[-1][0] - known[0][0])


def _samples(point: Point, elapsed_s: list[float], readings: Readings) -> pa.Table:
    columns = {name: [getattr(point, name, None)] * len(elapsed_s) for name in SAMPLE_SCHEMA.names}
    columns |= {name: readings[name] for name in _READINGS if name in columns}
    for clock in ("core_mhz", "mem_mhz"):
        columns[clock] = [mhz and round(mhz) for mhz in readings[f"achieved_{clock}"]]
    return pa.table(columns | {"elapsed_s": elapsed_s}, SAMPLE_SCHEMA)
