"""A comparison of two runs, for the terminal."""

from collections.abc import Iterator, Sequence

from rich.table import Table
from rich.text import Text

from wattsweep.cli.output import console, new_table
from wattsweep_analysis.comparison.ratios import FALSE_ALARMS
from wattsweep_analysis.comparison.result import (
    Comparison,
    Conclusion,
    Direction,
    RelativeChange,
    SettingChange,
    WorkloadChange,
)
from wattsweep_core.quantities import counted, percent
from wattsweep_core.text import some_of

_MOST_WORKLOADS = 30
_MOST_SETTINGS = 10
_MOST_REMARKS = 8
_MARKS = {
    Direction.WORSE: ("worse", "red"),
    Direction.BETTER: ("better", "green"),
    Direction.UNKNOWN: ("?", "yellow"),
    Direction.SAME: ("", ""),
}
_CONCLUSIONS = {
    Conclusion.WORSE: "bold red",
    Conclusion.NOT_WORSE: "bold green",
    Conclusion.INCONCLUSIVE: "bold yellow",
}


def show_comparison(result: Comparison) -> None:
    """The conclusion comes last, where it stays on the screen after a long table."""
    out = console()
    shown = result.workloads
    if len(shown) > _MOST_WORKLOADS:
        shown = tuple(sorted(shown, key=_concern, reverse=True)[:_MOST_WORKLOADS])
    out.print(_workloads(shown))
    _say_left_out(len(result.workloads) - len(shown))
    changed = [
        (workload, own)
        for workload in result.workloads
        for own in workload.settings
        if len(workload.settings) > 1 and _concern(own)[0]
    ]
    if changed:
        changed.sort(key=lambda entry: _concern(entry[1]), reverse=True)
        out.print("", _settings(changed[:_MOST_SETTINGS]))
        _say_left_out(len(changed) - _MOST_SETTINGS)
    out.print(
        f"\nB against A; ± is a 95% interval. A change counts from "
        f"{result.criteria.threshold * 100:g}%, if it beats the noise of all "
        f"{counted(result.comparisons, 'comparison')} together ({FALSE_ALARMS:.0%} false alarms).",
        style="dim",
    )
    moved = [
        f"{workload.workload} from {workload.setting_a} to {workload.settings[0].setting}"
        for workload in result.workloads
        if workload.setting_a is not None
    ]
    if moved:
        out.print(f"The setting changed: {some_of(moved)}.")
    for remark in _remarks(result):
        out.print(remark, style="yellow")
    a, b = result.provenance
    out.print(f"Data: {a}." if a == b else f"Data: A is {a}; B is {b}.")
    out.print(result.reason, style=_CONCLUSIONS[result.conclusion])


def _say_left_out(count: int) -> None:
    if count > 0:
        console().print(f"{count:,} more, with less change, are in --json.", style="dim")


def _concern(row: WorkloadChange | SettingChange) -> tuple[bool, bool, float]:
    changes = [change for change in (row.energy, row.time) if change]
    outcomes = {change.outcome for change in changes}
    largest = max(abs(change.change) for change in changes)
    return outcomes != {Direction.SAME}, Direction.WORSE in outcomes, largest


def _cell(change: RelativeChange | None) -> Text:
    if change is None:
        return Text("-")
    text = percent(change.change, change.low, change.high, signed=True)
    mark, style = _MARKS[change.outcome]
    return Text(f"{mark} {text}".strip(), style)


def _workloads(workloads: Sequence[WorkloadChange]) -> Table:
    with_model = len({workload.gpu_model for workload in workloads}) > 1
    table = new_table("workload", "settings", "mean energy", "mean time")
    for workload in workloads:
        name = f"{workload.workload} on {workload.gpu_model}" if with_model else workload.workload
        count = str(len(workload.settings))
        table.add_row(name, count, _cell(workload.energy), _cell(workload.time))
    return table


def _settings(changed: Sequence[tuple[WorkloadChange, SettingChange]]) -> Table:
    table = new_table("changed", "at", "energy", "time", numeric_from=2)
    for workload, own in changed:
        at = f"{own.setting} ({', '.join(own.flags)})" if own.flags else str(own.setting)
        table.add_row(workload.workload, at, _cell(own.energy), _cell(own.time))
    return table


def _remarks(result: Comparison) -> Iterator[str]:
    moved = [
        f"{workload.workload} from {a} to {b}"
        for workload in result.workloads
        for a, b in [workload.least_energy]
        if a and b and a != b
    ]
    if moved:
        yield f"The least energy moved, which in a flat valley may be noise: {some_of(moved)}."
    if result.missing:
        yield f"Missing from B: {some_of(result.missing)}."
    if result.added:
        yield f"Only in B: {some_of(result.added)}."
    yield from (f"Unlike runs. {difference}" for difference in result.unlike[:_MOST_REMARKS])
    yield from (f"Note: {note}" for note in result.notes)
