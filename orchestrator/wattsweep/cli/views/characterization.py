"""The tables of `characterize`."""

from collections.abc import Sequence
from itertools import groupby

from rich.console import Console
from rich.table import Table

from wattsweep.cli.output import new_table
from wattsweep_analysis.advice.characterization import Characterization
from wattsweep_analysis.advice.costs import ComponentCost, CostTable, Fault
from wattsweep_analysis.recommendation.result import PROVENANCE
from wattsweep_core.quantities import number

_LEVELS = {
    Fault.LOADS: "Load stride",
    Fault.STORES: "Store stride",
    Fault.BANK_CONFLICTS: "Bank conflict ways",
    Fault.DIVERGENCE: "Divergent paths",
    Fault.OCCUPANCY: "Occupancy, %",
}
_SYMBOLS = {"operation": "op", "byte": "B"}


def show_characterization(out: Console, result: Characterization) -> None:
    for _, alike in groupby(result.tables, lambda table: table.gpu_model):
        first, *others = alike
        origin = PROVENANCE[first.source] if first.source else ""
        out.print(f"{first.gpu_model}, {first.setting} setting: {origin}", style="bold")
        if first.idle_power_w:
            out.print(f"Idle: {first.idle_power_w:.0f} W, read for a second before the run.")
        else:
            out.print("The run has no idle reading, so the part above idle is unknown.")
        tables = [_components(first), _latencies(first), *(_curve(first, f) for f in first.curves)]
        for table in [*tables, _settings(first, others)]:
            if table.row_count:
                out.print()
                out.print(table)
        out.print()
    out.print(f"The run is in {result.run.path}", soft_wrap=True)


def _figure(value: float | None, unit: str = "", scale: float = 1.0) -> str:
    return "unknown" if value is None else f"{number(value * scale, coarse=True)} {unit}".rstrip()


def _throughput(cost: ComponentCost) -> str:
    return _figure(cost.units_per_s, f"T{_SYMBOLS[cost.unit]}/s", 1e-12)


def _energy(cost: ComponentCost, energy_j: float | None) -> str:
    return _figure(energy_j, f"pJ/{_SYMBOLS[cost.unit]}", 1e12)


def _components(costs: CostTable) -> Table:
    table = new_table("Part", "Throughput", "Power", "Peak", "Energy", "±", "Above idle")
    for name, cost in costs.components.items():
        table.add_row(
            name,
            _throughput(cost),
            _figure(cost.power_w, "W"),
            _figure(cost.peak_power_w, "W"),
            _energy(cost, cost.energy_per_unit_j),
            "" if cost.energy_margin is None else f"{max(cost.energy_margin, 0.001):.1%}",
            _energy(cost, cost.energy_above_idle_per_unit_j),
        )
    return table


def _latencies(costs: CostTable) -> Table:
    table = new_table("Latency", *costs.latencies)
    if latencies := costs.latencies.values():
        table.add_row("cycles", *(_figure(each.cycles) for each in latencies))
        table.add_row("ns", *(_figure(each.time_s, scale=1e9) for each in latencies))
    return table


def _curve(costs: CostTable, fault: Fault) -> Table:
    grades = costs.curves[fault]
    table = new_table(_LEVELS[fault], *(f"{grade.level:g}" for grade in grades))
    table.columns[0].min_width = max(map(len, _LEVELS.values()))
    table.add_row("relative time", *(_figure(grade.relative_time) for grade in grades))
    table.add_row("relative energy", *(_figure(grade.relative_energy) for grade in grades))
    table.add_row("power", *(_figure(grade.power_w, "W") for grade in grades))
    return table


def _settings(first: CostTable, others: Sequence[CostTable]) -> Table:
    table = new_table("Part", "Most frugal at", "Achieved", "Throughput", "Energy", numeric_from=2)
    for name in first.components if others else ():
        found = [(t.components[name], t) for t in (first, *others) if name in t.components]
        cost, best = min(found, key=lambda pair: pair[0].energy_per_unit_j or float("inf"))
        table.add_row(
            name,
            str(best.setting),
            f"{cost.achieved_core_mhz:.0f} MHz" if cost.achieved_core_mhz else "unknown",
            _throughput(cost),
            _energy(cost, cost.energy_per_unit_j),
        )
    return table
