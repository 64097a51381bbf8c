"""Finds the columns of a log of sensor readings, and the rows of each GPU and setting in it."""

from collections.abc import Mapping

import numpy as np

from wattsweep_analysis.tables.binding import Binding, Bound, named, only
from wattsweep_analysis.tables.fields import (
    ALIASES,
    KNOBS,
    MEAN_CLOCKS,
    QUANTITIES,
    READING_OF,
    REQUESTED,
    RUN_NAMES,
    VAGUE_WORKLOAD_NAMES,
    telling_unit,
)
from wattsweep_analysis.tables.row_groups import Column, Rows, group_ids
from wattsweep_analysis.tables.sheet import Sheet
from wattsweep_analysis.tables.units import key_of, split_header

# Our name -> nvidia-smi's unit, and its names for the reading in order of preference.
SMI_READINGS = {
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
_COUNTERS = ALIASES["energy_j"] | {"energycounter", "cumulativeenergy", "totalenergyconsumed"}
_INDICES = ("gpu_index", "gpu_id", "gpu_idx", "device_id", "pci.bus_id", "serial", "gpu", "index")


def is_from_smi(sheet: Sheet) -> bool:
    """A table of trials may have `power_draw`, but only nvidia-smi writes the dot."""
    return any(header.lower().startswith("power.draw") for header in sheet.headers)


def bind_log(sheet: Sheet, columns: Mapping[str, str]) -> Binding:
    """In a log a clock is a reading, unless its header says that it was requested."""
    binding = Binding(sheet.layout or ("nvidia-smi" if is_from_smi(sheet) else "trace"))
    binding.override(sheet, columns)

    def take(name: str, matches: list[int], unit: str = "") -> None:
        matches = [column for column in matches if column not in binding.used]
        if matches and name not in binding.fields:
            own_unit = split_header(sheet.headers[matches[0]]).unit
            binding.fields[name] = Bound(matches[0], own_unit or unit)

    for knob in KNOBS:
        take(knob, named(sheet, knob, REQUESTED[knob]))
    for name, (unit, *names) in SMI_READINGS.items():
        found = [column for each in names if (column := sheet.find_stem(each)) is not None]
        take(name, sorted(found, key=lambda column: not _has_numbers(sheet, column)), unit)
    for knob, reading in READING_OF.items():
        take(reading, named(sheet, knob, ALIASES.get(reading, frozenset()) | ALIASES[knob]))
    take("achieved_core_mhz", named(sheet, "core_mhz", MEAN_CLOCKS))
    take("energy_counter_j", named(sheet, "energy_j", _COUNTERS))
    for name in ("power_w", "temperature_c", "utilization", "mem_utilization", "node", "workload"):
        take(name, named(sheet, name, ALIASES[name]))
    in_watts = [
        i for i, h in enumerate(sheet.headers) if telling_unit(h) in QUANTITIES["power_w"].factors
    ]
    take("power_w", in_watts if len(in_watts) == 1 else [])
    take("gpu_uuid", named(sheet, "gpu_uuid", frozenset({"uuid", "gpuuuid"})))
    take("gpu_model", named(sheet, "gpu_model", ALIASES["gpu_model"] - {"gpu"} | {"name"}))
    take("workload", named(sheet, "workload", VAGUE_WORKLOAD_NAMES))
    return binding


def check_one_power(sheet: Sheet, columns: Mapping[str, str]) -> None:
    """nvidia-smi's powers are known to be of one board. Anybody else's may be of anything."""
    is_told = any(key_of(name).startswith("power") for name in columns)
    if not (is_told or is_from_smi(sheet)) and (
        powers := named(sheet, "power_w", ALIASES["power_w"])
    ):
        only(sheet, "power_w", powers)


def _has_numbers(sheet: Sheet, column: int) -> bool:
    return any(cell.strip()[:1].isdigit() for cell in sheet.columns[column])


def gpu_index_column(sheet: Sheet) -> int | None:
    for column in (sheet.find(name) for name in _INDICES):
        # Elsewhere, `index` may number the rows.
        if column is not None and (is_from_smi(sheet) or _recurs(sheet, column)):
            return column
    return None


def _recurs(sheet: Sheet, column: int) -> bool:
    return 2 * len(set(sheet.columns[column])) <= len(sheet.lines)


def stretches(sheet: Sheet, binding: Binding, fewest: int = 1) -> list[Rows]:
    """The rows of each GPU, cut wherever the file, the workload, the setting or the run changes."""

    def cells(columns: list[int | None]) -> list[Column]:
        own = (list(map(str.strip, sheet.columns[i])) for i in columns if i is not None)
        return [sheet.parts or np.zeros(len(sheet.lines)), *own]

    runs = [
        i
        for i, h in enumerate(sheet.headers)
        if key_of(h) in RUN_NAMES and h != "trial_id" and _recurs(sheet, i)
    ]
    identity = [*binding.columns("gpu_uuid", "gpu_model", "node"), gpu_index_column(sheet)]
    labels = group_ids(*cells([*binding.columns("workload", *KNOBS), *binding.name_parts, *runs]))
    gpus = group_ids(*cells(identity))
    order = np.argsort(gpus, kind="stable")
    changes = np.flatnonzero(np.diff(gpus[order]) | np.diff(labels[order])) + 1
    starts, ends = np.append(0, changes), np.append(changes, len(order))
    return [order[starts[i] : ends[i]] for i in np.flatnonzero(ends - starts >= fewest)]
