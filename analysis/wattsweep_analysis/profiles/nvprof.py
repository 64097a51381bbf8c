"""nvprof's exports: metrics or events, the timing summary and the GPU trace."""

import math
import re

from wattsweep_analysis.profiles.kernel import Cells, KernelProfile, warps_launched
from wattsweep_analysis.tables.sheet import Sheet
from wattsweep_analysis.tables.units import TIME, plain_unit

_TRAILING_NUMBER = re.compile(r" [(\[]\d+[)\]]$")  # a device's index, or a launch's id


def read_metric_rows(sheet: Sheet) -> list[KernelProfile]:
    cells = Cells(sheet)
    rows = zip(
        cells.texts("Device"),
        cells.texts("Kernel"),
        cells.invocations("Invocations"),
        cells.texts("Metric Name", "Event Name"),
        cells.numbers(sheet.find("Avg")),
        strict=True,
    )
    profiles: dict[tuple[str, str], KernelProfile] = {}
    for row, (device, kernel, invocations, name, value) in enumerate(rows):
        if not kernel:
            raise sheet.error(row, "Kernel is empty.", "Export the profile again.")
        if (device, kernel) not in profiles:
            profiles[device, kernel] = KernelProfile(
                kernel=kernel, profiler="nvprof", device=_model(device), invocations=invocations
            )
        if value is not None:
            cells.add_metric(profiles[device, kernel].metrics, name, value, row)
    return list(profiles.values())


def read_timing(sheet: Sheet) -> list[KernelProfile]:
    """Copies and API calls are listed beside the kernels, and are left out."""
    cells = Cells(sheet)
    column = sheet.find("Avg", "Duration")
    unit = plain_unit(cells.texts("Avg", "Duration")[0]) if sheet.lines else ""
    if column is None or unit not in TIME.factors:
        raise sheet.error(None, "the times have no unit.", "Keep nvprof's row of units below it.")
    kinds_and_names = enumerate(zip(cells.texts("Type"), cells.texts("Name"), strict=True))
    kernel_rows = [
        row
        for row, (kind, name) in kinds_and_names
        if name and not name.startswith("[") and kind.lower() in ("", "gpu activities")
    ]
    cells = Cells(sheet.select(kernel_rows))
    rows = zip(
        cells.texts("Name"),
        cells.texts("Device"),
        cells.invocations("Calls"),
        cells.numbers(column, unit),
        map(warps_launched, _volumes(cells, "Grid"), _volumes(cells, "Block")),
        strict=True,
    )
    return [
        KernelProfile(
            kernel=_TRAILING_NUMBER.sub("", name),
            profiler="nvprof",
            device=_model(device),
            invocations=invocations,
            time_s=time_s,
            warps=warps,
        )
        for name, device, invocations, time_s, warps in rows
    ]


def _model(device: str) -> str | None:
    return _TRAILING_NUMBER.sub("", device) or None


def _volumes(cells: Cells, shape: str) -> list[float]:
    sides = [cells.numbers(cells.sheet.find(f"{shape} {axis}")) for axis in "XYZ"]
    return [math.prod(side or 0 for side in row) for row in zip(*sides, strict=True)]
