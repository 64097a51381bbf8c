"""A power budget, for the terminal."""

from collections.abc import Sequence

from rich.table import Table

from wattsweep.cli.output import console, new_table, warn
from wattsweep_analysis.budget import Basis, PowerBudget, WorkloadBudget
from wattsweep_core.quantities import counted, number, percent

_MOST_WORKLOADS = 30


def show_budget(result: PowerBudget) -> None:
    """The totals come last, where they stay on the screen after a long table."""
    out = console()
    shown = result.workloads
    if len(shown) > _MOST_WORKLOADS:
        shown = tuple(sorted(shown, key=lambda own: -own.throughput_lost)[:_MOST_WORKLOADS])
    out.print(_table(shown, with_model=len({own.gpu_model for own in result.workloads}) > 1))
    if left_out := len(result.workloads) - len(shown):
        out.print(f"{left_out:,} more, which lose less, are in --json.", style="dim")
    out.print()
    warn(*result.notes)
    out.print(f"Data: {result.provenance}.")
    gpus, of_total = counted(result.gpu_count, "GPU"), f"of {_total(result.total_w)}"
    at_default = f"({_total(result.default_budgeted_w)} at the default)"
    if result.basis is Basis.LIMIT:
        out.print(
            f"{gpus}: limits of {_total(result.budgeted_w)} {of_total} {at_default}, "
            f"drawing {_total(result.power_w)}."
        )
    else:
        out.print(f"{gpus}: a mean of {_total(result.power_w)} {of_total} {at_default}.")
    out.print(
        f"Throughput: {percent(-result.throughput_lost, signed=True)} against the default, "
        f"{percent(result.gain_over_equal_cap, signed=True)} against an equal cap of "
        f"{result.equal_cap_w:.0f} W.",
        style="bold",
    )


def _total(power_w: float) -> str:
    return f"{number(power_w / 1000)} kW" if power_w >= 1000 else f"{number(power_w)} W"


def _table(workloads: Sequence[WorkloadBudget], *, with_model: bool) -> Table:
    table = new_table("workload", "GPUs", "setting", "W a GPU", "throughput lost")
    for own in workloads:
        table.add_row(
            f"{own.workload}@{own.gpu_model}" if with_model else own.workload,
            f"{own.gpu_count:,}",
            str(own.setting),
            f"{own.power_w:.0f}",
            percent(own.throughput_lost, own.throughput_lost_low, own.throughput_lost_high),
        )
    return table
