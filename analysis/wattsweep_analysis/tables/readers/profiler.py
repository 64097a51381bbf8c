"""A profiler's export, as one point for each kernel with its counters as features."""

from dataclasses import replace

# The package, not its names: it imports this one in turn, to split its files.
from wattsweep_analysis import profiles
from wattsweep_analysis.tables.binding import Binding, Bound
from wattsweep_analysis.tables.convert import convert
from wattsweep_analysis.tables.file import TableFile
from wattsweep_analysis.tables.loaded import Hints, LoadedTable
from wattsweep_analysis.tables.typed import records_sheet
from wattsweep_core.errors import InputError


def read(file: TableFile, hints: Hints) -> LoadedTable | None:
    if file.is_json or hints.columns:
        return None
    kernels = profiles.parse_profile(file.text, file.path)
    if kernels is None:
        return None
    if hints.ignore:
        raise InputError(f"{file.path} is a profile, which is read whole.", "Leave out --ignore.")
    bound = {
        "workload": Bound(0),
        "gpu_model": Bound(1),
        "iterations": Bound(2),
        "time_s": Bound(3, "s"),
    }
    records = [
        dict(zip(bound, (each.kernel, each.device, each.invocations, each.time_s), strict=True))
        | each.metrics
        | profiles.nvprof_counters(each)
        for each in kernels
    ]
    binding = Binding(kernels[0].profiler, bound, per="launch", is_verbatim=True)
    loaded = convert(records_sheet(records, file.path), binding)
    notes = ["A profile has no power or energy: each kernel is one point, with its counters."]
    if untimed := sum(not each.time_s for each in kernels):
        notes.append(
            f"It gives no time for {untimed} of {len(kernels)} kernels, so those points are marked "
            "as failed. With ncu, add the metric gpu__time_duration.sum."
        )
    return replace(loaded, notes=tuple(notes))
