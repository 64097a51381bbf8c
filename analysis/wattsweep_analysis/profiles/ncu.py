"""Nsight Compute's raw page (a launch in each row), and its details and summary (a metric each)."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from wattsweep_analysis.grouping import positions_of
from wattsweep_analysis.profiles.kernel import Cells, KernelProfile, warps_launched
from wattsweep_analysis.tables.sheet import Sheet

_DEVICE_NAME = "device__attribute_display_name"
# The details page shows labels in place of names.
METRIC_BY_LABEL = {
    "Duration": "gpu__time_duration.sum",
    "Grid Size": "launch__grid_size",
    "Block Size": "launch__block_size",
    "Registers Per Thread": "launch__registers_per_thread",
    "Waves Per SM": "launch__waves_per_multiprocessor",
    "Theoretical Occupancy": "sm__maximum_warps_per_active_cycle_pct",
    "Achieved Occupancy": "sm__warps_active.avg.pct_of_peak_sustained_active",
    "Executed Instructions": "smsp__inst_executed.sum",
    "Executed Ipc Active": "sm__inst_executed.avg.per_cycle_active",
    "Branch Efficiency": "smsp__sass_average_branch_targets_threads_uniform.pct",
    "Avg. Active Threads Per Warp": "smsp__thread_inst_executed_per_inst_executed.ratio",
    "Eligible Warps Per Scheduler": "smsp__warps_eligible.avg.per_cycle_active",
    "L1/TEX Hit Rate": "l1tex__t_sector_hit_rate.pct",
}


def by_metric_name(metrics: dict[str, float]) -> dict[str, float]:
    """Names are in lower case here, whichever page they came from."""
    names = {label.lower(): name for label, name in METRIC_BY_LABEL.items()}
    return {names.get(key.lower(), key.lower()): value for key, value in metrics.items()}


def read_raw_page(sheet: Sheet) -> list[KernelProfile]:
    units = [""] * len(sheet.headers)
    if sheet.lines and not Cells(sheet).texts("Kernel Name")[0]:
        units = [column[0] for column in sheet.columns]
        sheet = sheet.select(range(1, len(sheet.lines)))
    cells = Cells(sheet)
    columns = {
        header: cells.numbers(index, units[index])
        for index, header in enumerate(sheet.headers)
        if "_" in header
    }
    for index, header in enumerate(sheet.headers):
        if header.lower() == METRIC_BY_LABEL["Duration"] and not units[index].strip():
            raise sheet.error(None, f"{header} has no unit.", "Keep ncu's row of units below it.")
    launches = [
        (row, {name: v for name, column in columns.items() if (v := column[row]) is not None}, gpu)
        for row, gpu in enumerate(cells.texts(_DEVICE_NAME))
    ]
    return list(_profiles(cells, launches))


def read_metric_rows(sheet: Sheet) -> list[KernelProfile]:
    cells = Cells(sheet)
    names, units = cells.texts("Metric Name"), cells.texts("Metric Unit")
    values = cells.numbers(sheet.find("Metric Value", "Average"), units)
    shown = cells.texts("Metric Value", "Average")
    sections = cells.texts("Section Name")
    identity = ("ID", "Process ID", "Kernel Name", "Block Size", "Grid Size", "Device")
    launches = []
    for rows in positions_of(zip(*map(cells.texts, identity), strict=True)).values():
        metrics: dict[str, float] = {}
        label_uses: Counter[str] = Counter()
        for row in rows:
            name, value = names[row], values[row]
            if name and value is not None:
                # Labels are reused, unlike names: Memory Throughput is a percentage and a rate.
                if "__" not in name and (uses := label_uses[name]):
                    name = f"{sections[row]}: {name}" + (f" ({uses})" if uses > 1 else "")
                label_uses[names[row]] += 1
                cells.add_metric(metrics, name, value, row)
        device = next((shown[row] for row in rows if names[row] == _DEVICE_NAME), "")
        launches.append((rows[0], metrics, device))
    return list(_profiles(cells, launches))


def _profiles(
    cells: Cells, launches: Iterable[tuple[int, dict[str, float], str]]
) -> Iterator[KernelProfile]:
    """Joins each launch's row, metrics and device with the columns that every page starts with."""
    kernels, grids, blocks = map(cells.texts, ("Kernel Name", "Grid Size", "Block Size"))
    invocations = cells.invocations("Invocations")
    for row, metrics, device in launches:
        if not kernels[row]:
            raise cells.sheet.error(row, "Kernel Name is empty.", "Export the profile again.")
        named = by_metric_name(metrics)
        yield KernelProfile(
            kernel=kernels[row],
            profiler="ncu",
            device=device or None,
            invocations=invocations[row],
            time_s=named.get("gpu__time_duration.sum", named.get("gpu__time_duration.avg")),
            warps=warps_launched(
                named.get("launch__grid_size") or _volume(grids[row]),
                named.get("launch__block_size") or _volume(blocks[row]),
            ),
            metrics=metrics,
        )


def _volume(shape: str) -> float | None:
    """Of a shape such as (216, 1, 1)."""
    sides = re.findall(r"\d+", shape)
    return math.prod(map(float, sides)) if sides else None
