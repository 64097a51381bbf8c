"""The cost tables of a run of the microbenchmarks, and the idle power that is stored with it."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import numpy as np

from wattsweep_analysis.advice.costs import ComponentCost, CostTable, Fault, Grade, LatencyCost
from wattsweep_analysis.grouping import grouped
from wattsweep_core.account import as_invoking_user
from wattsweep_core.errors import InputError, StoreError
from wattsweep_core.point import Point
from wattsweep_core.setting import Setting
from wattsweep_core.store.reader import Run
from wattsweep_workloads.registry import suites

SUITES = ("components", "latencies", "graded")

_GRADED = {
    Fault.LOADS: r"coalescing:access=load,stride=(\d+)",
    Fault.STORES: r"coalescing:access=store,stride=(\d+)",
    Fault.BANK_CONFLICTS: r"bank-conflicts:ways=(\d+)",
    Fault.DIVERGENCE: r"divergence:paths=(\d+)",
    Fault.OCCUPANCY: r"occupancy:percent=(\d+)",
}

_Rows = Mapping[str, Sequence[Point]]  # by workload


@dataclass(frozen=True)
class Characterization:
    """A table for each GPU model and setting, with each model's default setting first."""

    tables: tuple[CostTable, ...]
    run: Run = field(repr=False)


def characterization_of(run: Run) -> Characterization:
    """Whatever failed, was skipped or was disturbed is absent from the tables."""
    names = {name for suite in SUITES for name in suites()[suite].members}
    points = [point for point in run.points if point.workload in names]
    usable = [point for point in points if point.usable and point.time_s]
    groups = grouped(usable, lambda point: (point.gpu_model or "unknown GPU", point.setting))
    if not points:
        raise InputError(
            f"{run.path} holds none of the microbenchmarks.",
            "Name a run that `wattsweep characterize` made.",
        )
    idle_w, peaks_w = read_idle_powers_w(run.path), _peak_powers_w(run)
    order = sorted(groups, key=lambda key: (key[0], [-value for value in key[1].height]))
    return Characterization(tuple(_table(*key, groups[key], idle_w, peaks_w) for key in order), run)


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def _typical(points: Sequence[Point], name: str) -> float | None:
    return _median(getattr(point, name) for point in points)


def _table(
    model: str,
    setting: Setting,
    points: Sequence[Point],
    idle_by_gpu_w: Mapping[str, float],
    peaks_w: Mapping[str, float],
) -> CostTable:
    rows = grouped(points, lambda point: point.workload)
    idle_w = _median(idle_by_gpu_w.get(uuid or "") for uuid in {p.gpu_uuid for p in points})
    components = {
        name: _component(rows[name], idle_w, peaks_w)
        for name in suites()["components"].members
        if name in rows
    }
    latencies = {
        name.partition("=")[2]: _latency(rows[name])
        for name in suites()["latencies"].members
        if name in rows
    }
    return CostTable(
        gpu_model=model,
        source=points[0].source,
        setting=setting,
        idle_power_w=idle_w,
        components={name: cost for name, cost in components.items() if cost},
        latencies={name: latency for name, latency in latencies.items() if latency},
        curves={fault: curve for fault in Fault if (curve := _curve(fault, rows))},
    )


def _component(
    points: Sequence[Point], idle_w: float | None, peaks_w: Mapping[str, float]
) -> ComponentCost | None:
    operations = _typical(points, "work_operations")
    units, time_s = operations or _typical(points, "work_bytes"), _typical(points, "time_s")
    if not units or not time_s:
        return None
    units_per_s, power_w = units / time_s, _typical(points, "power_w")
    return ComponentCost(
        unit="operation" if operations else "byte",
        units_per_s=units_per_s,
        power_w=power_w,
        peak_power_w=_median(peaks_w.get(point.trial_id) for point in points),
        energy_per_unit_j=power_w / units_per_s if power_w else None,
        energy_above_idle_per_unit_j=(
            (power_w - idle_w) / units_per_s if power_w and idle_w and power_w > idle_w else None
        ),
        energy_margin=_median(
            p.energy_j_high / p.energy_j - 1 for p in points if p.energy_j_high and p.energy_j
        ),
        achieved_core_mhz=_typical(points, "achieved_core_mhz"),
    )


def _latency(points: Sequence[Point]) -> LatencyCost | None:
    steps, time_s = _typical(points, "work_items"), _typical(points, "time_s")
    if not steps or not time_s:
        return None
    core_mhz = _typical(points, "achieved_core_mhz")
    cycles = time_s / steps * core_mhz * 1e6 if core_mhz else None
    return LatencyCost(time_s / steps, cycles, _typical(points, "power_w"))


def _curve(fault: Fault, rows: _Rows) -> tuple[Grade, ...]:
    matches = (re.fullmatch(_GRADED[fault], name) for name in rows)
    by_level = {int(match[1]): rows[match[0]] for match in matches if match}
    faultless = by_level.get(100 if fault is Fault.OCCUPANCY else 1)
    if not faultless or len(by_level) < 2:
        return ()

    def relative(points: Sequence[Point], name: str) -> float | None:
        value, reference = _typical(points, name), _typical(faultless, name)
        return value / reference if value and reference else None

    return tuple(
        Grade(level, time, relative(points, "energy_j"), _typical(points, "power_w"))
        for level, points in sorted(by_level.items())
        if (time := relative(points, "time_s"))
    )


def _peak_powers_w(run: Run) -> dict[str, float]:
    """By trial, inside its window: earlier readings may still show the workload before."""
    columns = ("elapsed_s", "power_w", "average_power_w")
    lists = [(name, "list") for name in columns]
    trials = run.samples.group_by("trial_id", use_threads=False).aggregate(lists).to_pylist()
    windows_s = {point.trial_id: point.window_s or 0.0 for point in run.points}
    peaks_w = {}
    for trial in trials:
        elapsed_s, instant_w, average_w = (np.array(trial[f"{c}_list"], float) for c in columns)
        power_w = average_w if np.isnan(instant_w).all() else instant_w
        inside = elapsed_s >= elapsed_s.max() - windows_s.get(trial["trial_id"], 0.0)
        if (inside := inside & ~np.isnan(power_w)).any():
            peaks_w[trial["trial_id"]] = float(power_w[inside].max())
    return peaks_w


_NAME = "idle.json"
_KEY = "idle_power_w"


def write_idle_powers_w(folder: Path, powers_w: Mapping[str, float]) -> None:
    try:
        with as_invoking_user(), (folder / _NAME).open("x", encoding="utf-8") as file:
            json.dump({_KEY: dict(powers_w)}, file, indent=1)
    except OSError as error:
        raise StoreError(
            f"{folder / _NAME} cannot be written: {error.strerror}.",
            "The points are kept, but the part above idle will be unknown.",
        ) from error


def read_idle_powers_w(folder: Path) -> dict[str, float]:
    """By GPU UUID. Empty for a run that has no such reading, such as a plain sweep."""
    path = folder / _NAME
    try:
        stored = {uuid: float(w) for uuid, w in json.loads(path.read_bytes())[_KEY].items()}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} cannot be read ({type(error).__name__}: {error}).",
            "Restore it from a copy, or remove it to do without the idle power.",
        ) from error
    return {uuid: power_w for uuid, power_w in stored.items() if 0 < power_w < math.inf}
