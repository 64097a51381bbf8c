"""Points as they were measured, with their flags, failures and outliers."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

from rich.console import Console
from rich.table import Table

from wattsweep.cli.output import console, new_table
from wattsweep_analysis.curves import trials_of, work_of
from wattsweep_analysis.grouping import grouped
from wattsweep_analysis.recommendation.result import PROVENANCE
from wattsweep_analysis.survey import FEWEST_GPUS, Survey
from wattsweep_core.point import Point, Status
from wattsweep_core.quantities import counted, number, quantity
from wattsweep_core.text import short_uuid

_MOST_REASONS = 10


def show_points(out: Console, points: Sequence[Point]) -> None:
    """A row for each GPU, and a total for a job that spans several."""
    measured = sorted((p for p in points if p.status is Status.OK), key=attrgetter("workload"))
    if not measured:
        return
    # Folded figures are hard to read, so a narrow terminal gets a table for each workload.
    unbounded = out.options.update_width(10_000)
    fits = out.measure(_table(measured), options=unbounded).maximum <= out.width
    by_workload = list(grouped(measured, attrgetter("workload")).values())
    for own in [measured] if fits else by_workload:
        first = own[0]
        subject = f"{first.workload}: " if first.workload == own[-1].workload else ""
        title = f"{subject}per {first.per}, {PROVENANCE[first.source]}"
        if first is not measured[0]:
            out.print()
        out.print(title, style="bold", soft_wrap=True)
        out.print(_table(own))
    if measured[0].time_s_high is None:
        out.print("One execution gives no interval; `measure --repeat 5` does.", style="dim")


def _table(points: Sequence[Point]) -> Table:
    trials = grouped(points, lambda point: point.trial_id)
    named = len({point.workload for point in points}) > 1
    units = {work[1] for rows in trials.values() if (work := work_of(trials_of(rows)))}
    headers = ["Workload"] if named else []
    headers += ["GPU", "Time", "Power", "Energy", "MHz"]
    headers += ["Per joule"] if len(units) > 1 else [f"{unit}/J" for unit in units]
    table = new_table(*headers, numeric_from=2 if named else 1)
    table.collapse_padding = True

    def per_joule(rows: Sequence[Point]) -> list[str]:
        """The cell, where there is such a column."""
        work, energy_j = work_of(trials_of(rows)), _total(rows, "energy_j")
        if not work or not energy_j:
            return [""] if units else []
        text = number(work[0] / energy_j)
        return [f"{text} {work[1]}" if len(units) > 1 else text]

    for rows in trials.values():
        name = [rows[0].workload] if named else []
        for point in rows:
            table.add_row(
                *name,
                short_uuid(point.gpu_uuid),
                _figure(point.time_s, "s", point.time_s_high),
                _figure(point.power_w, "W", point.power_w_high),
                _figure(point.energy_j, "J", point.energy_j_high),
                f"{point.achieved_core_mhz:.0f}" if point.achieved_core_mhz else "unknown",
                *per_joule([point]),
            )
        if len(rows) > 1:
            totals = _figure(_total(rows, "power_w"), "W"), _figure(_total(rows, "energy_j"), "J")
            table.add_row(*name, "all", "", *totals, "", *per_joule(rows), style="bold")
    return table


def _figure(value: float | None, unit: str, high: float | None = None) -> str:
    """Such as "12.35 ms ±0.4%"."""
    text = quantity(value, unit, missing="unknown")
    return text if value is None or high is None else f"{text} ±{max(high / value - 1, 0.001):.1%}"


def _total(rows: Sequence[Point], name: str) -> float | None:
    values = [getattr(point, name) for point in rows]
    return None if None in values else float(sum(values))


def show_issues(out: Console, points: Sequence[Point]) -> None:
    """Each flag and each reason for a failure once, with how many points it concerns."""
    for flag, count in Counter(flag for point in points for flag in point.flags).most_common():
        out.print(f"{counted(count, 'point')} flagged {flag}: {flag.meaning}", style="yellow")
        out.print(f"  {flag.next_step}")
    reasons = Counter((p.status, p.workload, p.reason) for p in points if p.status is not Status.OK)
    for (status, workload, reason), count in reasons.most_common(_MOST_REASONS):
        style = "red" if status is Status.FAILED else "yellow"
        out.print(
            f"{counted(count, 'point')} of {workload} {status}: {reason}",
            style=style,
            soft_wrap=True,
        )
    if len(reasons) > _MOST_REASONS:
        out.print("There are more; `wattsweep export` has a reason for each point.")


_MOST_SHOWN = 20
_WORDS = {"time_s": ("faster", "slower"), "power_w": ("less power", "more power")}


def show_survey(survey: Survey) -> None:
    out = console()
    if not survey.gpus_compared:
        out.print(f"\nOutliers: it takes {FEWEST_GPUS} GPUs of one model to tell.")
        return
    count = len({outlier.gpu_uuid for outlier in survey.outliers})
    out.print(f"\nOutliers among {survey.gpus_compared} GPUs: {count or 'none'}", style="bold")
    for outlier in survey.outliers[:_MOST_SHOWN]:
        out.print(
            f"{outlier.gpu_uuid} on {outlier.node}: up to {abs(outlier.deviation):.0%} "
            f"{_WORDS[outlier.figure][outlier.deviation > 0]} than the median {outlier.gpu_model} "
            f"({outlier.workload}, {outlier.setting}); {outlier.points_affected} of "
            f"{outlier.points_compared} points.",
            soft_wrap=True,
        )
    if len(survey.outliers) > _MOST_SHOWN:
        out.print("--json lists them all.")
