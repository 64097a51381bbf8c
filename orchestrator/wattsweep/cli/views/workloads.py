"""The catalogue in the terminal."""

from collections.abc import Sequence
from itertools import groupby

from rich.filesize import decimal

from wattsweep.api.workloads import Catalogue, WorkloadInfo
from wattsweep.cli.output import console, new_table
from wattsweep_core.quantities import quantity

_HEADINGS = {"graded": "Graded fault", "training": "Training kernel"}


def show_catalogue(catalogue: Catalogue) -> None:
    out = console()
    name_width = max(
        map(len, [w.name for w in catalogue.workloads] + [s.name for s in catalogue.suites])
    )
    for kind, workloads in groupby(catalogue.workloads, lambda workload: workload.kind):
        table = new_table(_HEADINGS.get(kind, kind.capitalize()), "", numeric_from=2)
        table.columns[0].min_width = name_width
        for workload in workloads:
            keys = ", ".join(parameter.name for parameter in workload.parameters)
            table.add_row(
                workload.name, f"{workload.summary} ({keys})" if keys else workload.summary
            )
        out.print(table, "")
    table = new_table("Suite", "", numeric_from=2)
    table.columns[0].min_width = name_width
    for suite in catalogue.suites:
        table.add_row(suite.name, f"{suite.summary} ({len(suite.workloads)} workloads)")
    out.print(table, "")
    out.print("Use them like -w gemm:dtype=fp16,n=8192,stream, or your own as -w FILE.py:FUNCTION.")
    out.print("`wattsweep workloads NAME` explains the parameters, or lists a suite.")


def show_workloads(workloads: Sequence[WorkloadInfo]) -> None:
    out = console()
    if len(workloads) == 1:
        _show_parameters(workloads[0])
    table = new_table("Workload", "Operations", "Traffic", "Items", "Memory")
    for workload in workloads:
        work = workload.work
        table.add_row(
            workload.name,
            quantity(work.total_operations or None, "", missing="-"),
            decimal(int(work.total_bytes)) if work.total_bytes else "-",
            quantity(work.items or None, "", missing="-"),
            decimal(workload.memory_bytes) if workload.memory_bytes else "-",
        )
    out.print(table, "")
    out.print("Stated work per iteration, at the sizes that an A100 gets.", style="dim")


def _show_parameters(workload: WorkloadInfo) -> None:
    out = console()
    out.print(workload.summary, "\n")
    if not workload.parameters:
        return
    table = new_table("Parameter", "Value", "Meaning", "Takes", numeric_from=4)
    for parameter in workload.parameters:
        table.add_row(parameter.name, str(parameter.value), parameter.summary, parameter.accepted)
    out.print(table, "")
