"""The fixes that `advise` found."""

import textwrap

from rich.console import Console

from wattsweep.cli.output import new_table
from wattsweep_analysis.advice.result import Advice, KernelAdvice
from wattsweep_analysis.recommendation.result import PROVENANCE
from wattsweep_core.quantities import quantity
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
