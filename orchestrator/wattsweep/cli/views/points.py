"""Points as they were measured, with their flags, failures and outliers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from operator import attrgetter
from statistics import fmean

from rich.console import Console
from rich.table import Table

from wattsweep.cli.output import console, new_table
from wattsweep_analysis.curves import trials_of, work_of
from wattsweep_analysis.curves.trials import idle_gpus, is_pause_or_hold
from wattsweep_analysis.grouping import grouped
from wattsweep_analysis.recommendation.result import PROVENANCE
from wattsweep_analysis.recommendation.wording import scope_in_words
from wattsweep_analysis.survey import Survey
from wattsweep_core.flags import Flag
from wattsweep_core.point import Point, Status
from wattsweep_core.quantities import counted, number, quantity
from wattsweep_core.text import short_uuid

_MOST_REASONS = 10


def show_points(out: Console, points: Sequence[Point]) -> None:
    """A row for each GPU, and a total for a job that spans several."""
    timed = [p for p in points if p.status is Status.OK or p.time_s is not None]
    measured = sorted((p for p in timed if not is_pause_or_hold(p)), key=attrgetter("workload"))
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
        for line in _host_lines(own):
            out.print(line)
    if measured[0].time_s_high is None and measured[0].per == "execution":
        out.print("One execution gives no interval; `measure --repeat 5` does.", style="dim")


def _host_lines(points: Sequence[Point]) -> Iterator[str]:
    """The host's figures, as the means of each workload's trials."""
    by_workload = grouped(trials_of(points), lambda trial: trial.rows[0].workload)
    for workload, trials in by_workload.items():
        name, first = f"{workload}: " if len(by_workload) > 1 else "", trials[0].rows[0]
        hosts = [
            (t.host_power_w.value, t.time_s.value) for t in trials if t.host_power_w and t.time_s
        ]
        if hosts:
            host_w, host_j = fmean(w for w, _ in hosts), fmean(w * s for w, s in hosts)
            scope = f" ({scope_in_words(first.host_scope)})" if first.host_scope else ""
            yield f"{name}Host{scope}: {quantity(host_w, 'W')} and {quantity(host_j, 'J')} more."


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

    idle = idle_gpus(points)
    for rows in trials.values():
        name = [rows[0].workload] if named else []
        working = [row for row in rows if (row.workload, row.gpu_uuid) not in idle]
        for point in rows:
            table.add_row(
                *name,
                short_uuid(point.gpu_uuid) + _state(point, is_idle=point not in working),
                _figure(point.time_s, "s", point.time_s_high),
                _figure(point.power_w, "W", point.power_w_high),
                _figure(point.energy_j, "J", point.energy_j_high),
                f"{point.achieved_core_mhz:.0f}" if point.achieved_core_mhz else "unknown",
                *per_joule([point]),
            )
        if len(working) > 1:
            power_w, energy_j = _total(working, "power_w"), _total(working, "energy_j")
            totals = _figure(power_w, "W"), _figure(energy_j, "J")
            table.add_row(*name, "all", "", *totals, "", *per_joule(working), style="bold")
    return table


def _state(point: Point, *, is_idle: bool) -> str:
    return " idle" if is_idle else " failed" if point.status is Status.FAILED else ""


def _figure(value: float | None, unit: str, high: float | None = None) -> str:
    """Such as "12.35 ms ±0.4%"."""
    text = quantity(value, unit, missing="unknown")
    return text if value is None or high is None else f"{text} ±{max(high / value - 1, 0.001):.1%}"


def _total(rows: Sequence[Point], name: str) -> float | None:
    values = [getattr(point, name) for point in rows]
    return None if None in values else float(sum(values))


def show_issues(out: Console, points: Sequence[Point]) -> None:
    """Each flag and each reason for a failure once, with how many points it concerns."""
    # What else is flagged of an idle GPU follows from that, and is no fault.
    flags = [(Flag.IDLE_GPU,) if Flag.IDLE_GPU in p.flags else p.flags for p in points]
    for flag, count in Counter(flag for own in flags for flag in own).most_common():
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


def show_survey(survey: Survey) -> None:
    out = console()
    out.print(f"\n{survey.verdict}", style="bold")
    for outlier in survey.outliers[:_MOST_SHOWN]:
        out.print(
            f"{outlier.gpu_uuid} on {outlier.node}: up to {outlier.departure} "
            f"than the median {outlier.gpu_model} "
            f"({outlier.workload}, {outlier.setting}); {outlier.points_affected} of "
            f"{outlier.points_compared} points.",
            soft_wrap=True,
        )
    for gpu in survey.unjudged[:_MOST_SHOWN]:
        style = "yellow" if gpu.is_suspect else None
        name = " on ".join(filter(None, [gpu.gpu_uuid, gpu.node]))
        out.print(f"{name}: {gpu.reason}.", style=style, soft_wrap=True)
    if max(len(survey.outliers), len(survey.unjudged)) > _MOST_SHOWN:
        out.print("--json lists them all.")
