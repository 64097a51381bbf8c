"""The fixes that `advise` found, and the tables of `characterize`."""

import textwrap
from collections.abc import Sequence
from itertools import groupby

from rich.console import Console
from rich.table import Table

from wattsweep.cli.output import new_table
from wattsweep_analysis.advice.advisor import Advice, KernelAdvice
from wattsweep_analysis.advice.characterization import Characterization
from wattsweep_analysis.advice.costs import ComponentCost, CostTable, Fault
from wattsweep_analysis.recommendation.result import PROVENANCE
from wattsweep_core.quantities import number, quantity
from wattsweep_core.text import printable, shortened

_MOST_NAME_CHARACTERS = 150
_LEAST_EXPLAINED = 0.5


def show_advice(out: Console, advice: Advice, top: int) -> None:
    source = advice.cost_source
    costs = PROVENANCE[source] if source else "textbook figures"
    out.print(f"Estimated changes, each for one fix alone. Costs: {costs}.")
    shown = advice.kernels[:top]
    total_s = sum((each.time_s or 0) * each.invocations for each in advice.kernels)
    for kernel in shown:
        out.print()
        _show_kernel(out, kernel, total_s if len(advice.kernels) > 1 else 0)
    out.print()
    if unchecked := {check: name for each in shown for check, name in each.unchecked.items()}:
        lacking = ", ".join(f"{check} ({name})" for check, name in unchecked.items())
        where = " in one kernel or more" if len(shown) > 1 else ""
        out.print(f"Not checked{where}, for lack of a counter: {lacking}.")
        out.print("`wattsweep advise -- CMD` collects every counter that it needs.")
    if left_out := len(advice.kernels) - len(shown):
        out.print(f"{left_out} more not shown; see --top and --kernel.")


def _show_kernel(out: Console, kernel: KernelAdvice, total_s: float) -> None:
    name = shortened(printable(kernel.kernel), _MOST_NAME_CHARACTERS)
    out.print(name, style="bold", overflow="fold")
    facts = [kernel.gpu_model]
    if kernel.time_s:
        facts.append(f"{kernel.invocations} x {quantity(kernel.time_s, 's')}")
        if total_s:
            facts.append(f"{kernel.time_s * kernel.invocations / total_s:.0%} of the time")
    if kernel.busiest:
        facts.append(f"busiest with {kernel.busiest}")
    out.print(", ".join(filter(None, facts)), style="dim")
    if kernel.explained_share and kernel.explained_share < _LEAST_EXPLAINED:
        out.print(
            f"Its counters explain only {kernel.explained_share:.0%} of its time, so something "
            "that is not checked may matter more."
        )
    if not kernel.fixes:
        verdict = "The checks that could be made find" if kernel.unchecked else "The checks find"
        out.print(f"{verdict} nothing to fix. `wattsweep tune` may still save energy.")
        return
    table = new_table("Fix", *(word for goal in kernel.rankings for word in (goal.title(), "Rank")))
    for fix in kernel.fixes:
        cells = []
        for goal, names in kernel.rankings.items():
            percent = round(-100 * getattr(fix, f"{goal}_gain"))
            cells.append(f"{percent:+d}%" if percent else "0%")
            cells.append(str(names.index(fix.name) + 1) if fix.name in names else "-")
        table.add_row(fix.name, *cells)
    out.print(table)
    for fix in kernel.fixes:
        out.print(f"  {fix.name}", style="bold")
        for words in (fix.evidence, fix.action):
            out.print(textwrap.indent(textwrap.fill(words, max(out.width - 4, 20)), "    "))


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
