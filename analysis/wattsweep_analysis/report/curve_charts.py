"""The plots of one workload."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from wattsweep_analysis.curves import Curve, Estimate, Trial, work_of
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.grouping import grouped
from wattsweep_analysis.pareto import pareto_front
from wattsweep_analysis.recommendation import Recommendation, Verdict
from wattsweep_analysis.recommendation.choice import ranked_options
from wattsweep_analysis.report.chart import (
    SERIES_COLOURS,
    Chart,
    Column,
    Frame,
    Guide,
    Series,
    Style,
)
from wattsweep_analysis.report.wording import mark_of
from wattsweep_core.quantities import fitting_unit
from wattsweep_core.setting import Knob, Setting


def curve_frame(curve: Curve, answer: Recommendation, trials: Sequence[Trial], goal: Goal) -> Frame:
    """Intervals are those of each setting's ratio to the default, so the default has none."""
    points = curve.points
    default = next(row for row, point in enumerate(points) if point.is_default)
    base = points[default]
    per = f" per {curve.per}" if curve.per else ""
    times = [point.time_ratio for point in points]
    energies = [point.energy_ratio for point in points]
    powers = [energy and energy.over(time) for energy, time in zip(energies, times, strict=True)]
    with_host = {o.point.setting: o.energy_ratio for o in ranked_options(curve, goal)}
    saved = "Energy saved with the host" if goal.host_watts else "Energy saved"
    columns = {
        **{
            knob.value: Column.of(
                f"Requested {knob.noun}", knob.unit, (p.setting.get(knob) for p in points)
            )
            for knob in curve.varied_knobs
        },
        "saving": Column.of_estimates(
            saved, "%", [with_host.get(point.setting) for point in points]
        ).rescaled(-100, 100),
        "slowdown": Column.of_estimates("Slowdown", "%", times).rescaled(100, -100),
        "energy": _absolute(f"Energy{per}", "J", energies, base.energy_j),
        "time": _absolute(f"Time{per}", "s", times, base.time_s),
        "power": _absolute("Power", "W", powers, base.power_w),
        "achieved": Column.of("Achieved core clock", "MHz", (p.achieved_core_mhz for p in points)),
        "trials": Column.of("Trials", "", (point.trials for point in points)),
    }
    if (work := work_of(trials)) and base.energy_j:
        amount, unit = work
        inverses = [e and Estimate(1 / e.value, e.margin) for e in energies]
        efficiency = Column.of_estimates("Work per joule", f"{unit}/J", inverses)
        columns["efficiency"] = efficiency.rescaled(amount / base.energy_j)
    settings = [point.setting for point in points]
    return Frame(
        columns={key: column for key, column in columns.items() if not column.is_empty},
        names=[str(setting) for setting in settings],
        warnings={row: ", ".join(point.flags) for row, point in enumerate(points) if point.flags},
        best=settings.index(answer.setting) if answer.verdict is Verdict.CHANGE else None,
        default=default,
    )


def _absolute(
    label: str, unit: str, ratios: Sequence[Estimate | None], at_default: float | None
) -> Column:
    size, name = fitting_unit(at_default or 1.0, unit)
    return Column.of_estimates(label, name, ratios).rescaled((at_default or 1.0) / size)


_TITLES = {
    "energy": "Energy",
    "time": "Time",
    "power": "Power",
    "efficiency": "Efficiency",
    "achieved": "The clock that the GPU ran at",
}
_CLOCK_SLACK_MHZ = 10


def curve_charts(curve: Curve, frame: Frame, goal: Goal, callout: str) -> list[Chart]:
    """`callout` says what the recommended setting gives."""
    settings = [point.setting for point in curve.points]
    # The knob with the most values goes along the axis.
    knobs = sorted(curve.varied_knobs, key=lambda knob: -len({s.get(knob) for s in settings}))
    if not knobs:
        return []
    series, caption = _lines(settings, knobs, frame)
    blank = Chart(
        name="",
        title="",
        frame=frame,
        x=knobs[0].value,
        y="",
        series=series,
        mark=mark_of([curve.source]),
    )
    charts = [
        replace(blank, name=key, title=title, y=key, guides=_default_guide(frame, key))
        for key, title in _TITLES.items()
        if key in frame.columns and (key != "achieved" or _clock_is_news(frame))
    ]
    charts[0] = replace(charts[0], callout=callout, caption=caption)
    if "saving" in frame.columns:
        charts.insert(1, _pareto(blank, goal))
    if len(knobs) > 1:
        # Side by side on the page: after energy, the Pareto front, time and power.
        charts[4:4] = _heat_maps(blank, settings, knobs)
    return charts


def _lines(
    settings: Sequence[Setting], knobs: Sequence[Knob], frame: Frame
) -> tuple[list[Series], str]:
    """A line for each value of the other knobs, the highest first."""
    placed = [row for row, setting in enumerate(settings) if setting.get(knobs[0]) is not None]
    rows_by_rest = grouped(placed, lambda row: tuple(map(settings[row].get, knobs[1:])))
    series = [
        Series(
            _part(settings[rows[0]], knobs[1:]),
            sorted(rows, key=lambda row: settings[row].get(knobs[0]) or 0),
        )
        for _, rows in sorted(rows_by_rest.items(), key=lambda e: [-(v or np.inf) for v in e[0]])
    ]
    if len(series) <= len(SERIES_COLOURS):
        return series, ""
    spaced = set(np.linspace(0, len(series) - 1, len(SERIES_COLOURS) - 2).round().astype(int))
    kept = [
        line
        for position, line in enumerate(series)
        if position in spaced or frame.best in line.rows or frame.default in line.rows
    ]
    return kept, f"{len(kept)} of {len(series)} lines are drawn; the Pareto plot has every setting."


def _part(setting: Setting, knobs: Sequence[Knob]) -> str:
    return ", ".join(
        f"{knob.name.lower()} " + (f"{v:g} {knob.unit}" if (v := setting.get(knob)) else "default")
        for knob in knobs
    )


def _default_guide(frame: Frame, key: str) -> list[Guide]:
    value = float(frame.columns[key].values[frame.default])
    return [] if np.isnan(value) else [Guide("y", value, "default")]


def _clock_is_news(frame: Frame) -> bool:
    """Whether the achieved clock is anything but the requested one."""
    achieved, requested = frame.columns["achieved"].values, frame.columns.get(Knob.CORE.value)
    if requested is None:
        return bool(np.nanmax(achieved) - np.nanmin(achieved) > _CLOCK_SLACK_MHZ)
    return bool((abs(achieved - requested.values) > _CLOCK_SLACK_MHZ).any())


def _pareto(blank: Chart, goal: Goal) -> Chart:
    slowdowns, savings = (blank.frame.columns[k].values.tolist() for k in ("slowdown", "saving"))
    rows = range(len(savings))
    # Rounded, or a setting would reach the front by being a billionth faster.
    front = pareto_front(rows, lambda row: (round(slowdowns[row], 2), -savings[row]))
    beaten = sorted(set(rows) - set(front))
    limit = goal.max_slowdown
    return replace(
        blank,
        name="pareto",
        title="Pareto front",
        x="slowdown",
        y="saving",
        series=[Series("beaten on both", beaten, Style.FAINT), Series("front", front)],
        guides=[] if limit is None else [Guide("x", limit * 100, "slowdown limit")],
    )


def _heat_maps(blank: Chart, settings: Sequence[Setting], knobs: Sequence[Knob]) -> Iterator[Chart]:
    """With three knobs, the slice through the recommended setting."""
    frame, across, rest = blank.frame, knobs[:2], knobs[2:]
    placed = [row for row, s in enumerate(settings) if all(s.get(knob) for knob in across)]
    if not placed:
        return
    through = settings[frame.best if frame.best in placed else placed[-1]]
    rows = [row for row in placed if all(settings[row].get(k) == through.get(k) for k in rest)]
    where = f" at {_part(through, rest)}" if rest else ""
    for key in ("saving", "slowdown"):
        if key in frame.columns:
            yield replace(
                blank,
                name=f"{key}-map",
                title=frame.columns[key].axis_label + where,
                y=knobs[1].value,
                heat=key,
                series=[Series("", rows)],
            )
