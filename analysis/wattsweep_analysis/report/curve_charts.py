"""The plots of one workload."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from wattsweep_analysis.curves import Curve
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.grouping import grouped
from wattsweep_analysis.pareto import pareto_front
from wattsweep_analysis.recommendation import Recommendation
from wattsweep_analysis.recommendation.wording import Latency, latencies_of
from wattsweep_analysis.report.chart import (
    SERIES_COLOURS,
    Chart,
    Frame,
    Guide,
    Series,
    Style,
)
from wattsweep_analysis.report.headline import callout_of
from wattsweep_analysis.report.wording import mark_of
from wattsweep_core.quantities import fitting_unit, quantity
from wattsweep_core.setting import Knob, Setting

_TITLES = {
    "energy": "Energy",
    "time": "Time",
    "power": "Power",
    "efficiency": "Efficiency",
    "achieved": "The clock that the GPU ran at",
}
_CLOCK_SLACK_MHZ = 10
_WIDEST_LINEAR = 8


def curve_charts(curve: Curve, answer: Recommendation, frame: Frame, goal: Goal) -> list[Chart]:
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
        replace(
            blank,
            name=key,
            title=title,
            y=key,
            measured=f"measured-{key}" if f"measured-{key}" in frame.columns else None,
            guides=_default_guide(frame, key),
        )
        for key, title in _TITLES.items()
        if key in frame.columns and (key != "achieved" or _clock_is_news(frame))
    ]
    charts[0] = replace(charts[0], callout=callout_of(answer), caption=caption)
    if answer.requests_per_s and len(charts) > 1:  # its clients set a server's time
        charts = [chart for chart in charts if chart.name != "time"]
    elif "saving" in frame.columns:
        charts.insert(1, _pareto(blank, goal))
    if len(knobs) > 1:
        # Side by side on the page: after energy, the Pareto front, time and power.
        charts[4:4] = _heat_maps(blank, settings, knobs)
    if "energy" in frame.columns:
        charts[1:1] = [_latency_chart(blank, latency) for latency in latencies_of(answer, goal)]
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


def _latency_chart(blank: Chart, latency: Latency) -> Chart:
    """An overloaded server's latency is many times its usual one, which takes a log scale."""
    values = blank.frame.columns[latency.column].values
    size, _ = fitting_unit(latency.default_s, "s")
    guides = []
    if latency.target_s:
        label = f"target: {quantity(latency.target_s, 's')}"
        guides.append(Guide("x", latency.target_s / size, label))
    return replace(
        blank,
        name=f"latency-{latency.column.removesuffix('_s').replace(':', '-')}",
        title=f"Energy against {latency.name}",
        x=latency.column,
        y="energy",
        series=[replace(series, style=Style.DOTS) for series in _with_the_default(blank)],
        guides=guides,
        log_x=bool(np.nanmax(values) > _WIDEST_LINEAR * np.nanmin(values) > 0),
    )


def _with_the_default(blank: Chart) -> list[Series]:
    """A default that names no clock is on none of the lines."""
    first, *others = blank.series
    default = blank.frame.default
    if default is None or any(default in series.rows for series in blank.series):
        return [first, *others]
    return [replace(first, rows=[*first.rows, default]), *others]


def _heat_maps(blank: Chart, settings: Sequence[Setting], knobs: Sequence[Knob]) -> Iterator[Chart]:
    """With three knobs, the slice through the recommended setting."""
    frame, across, rest = blank.frame, knobs[:2], knobs[2:]
    placed = [row for row, s in enumerate(settings) if all(s.get(knob) for knob in across)]
    if any(len({settings[row].get(knob) for row in placed}) < 2 for knob in across):
        return  # one row of cells says no more than the lines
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
