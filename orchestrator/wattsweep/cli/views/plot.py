"""The terminal plot that goes with recommendations: a few curves, or many workloads' answers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Group
from rich.text import Text

from wattsweep_analysis.curves import CurvePoint
from wattsweep_analysis.recommendation import Recommendations
from wattsweep_analysis.recommendation.choice import ranked_options
from wattsweep_core.setting import Knob

_HEIGHT = 13
_MOST_COLUMNS = 88


@dataclass(frozen=True)
class Marks:
    points: Sequence[tuple[float, float]]
    marker: str  # one character, so that the plot reads without colour too
    color: str = "default"


def scatter(series: Sequence[Marks], *, x_label: str, columns: int) -> Text:
    """Later series are drawn over earlier ones."""
    import plotext

    plotext.clear_figure()
    plotext.theme("clear")
    plotext.limit_size(False, False)
    plotext.plot_size(min(columns, _MOST_COLUMNS), _HEIGHT)
    for one in series:
        if one.points:
            plotext.scatter(*zip(*one.points, strict=True), marker=one.marker, color=one.color)
    xs, ys = zip(*(point for one in series for point in one.points), strict=True)
    for values, set_limits, set_ticks in (
        (xs, plotext.xlim, plotext.xticks),
        (ys, plotext.ylim, plotext.yticks),
    ):
        low, high = min(values), max(values)
        if high - low < 1:
            low, high = low - 1, high + 1
        ticks = _round_ticks(low, high)
        set_limits(low, high)
        set_ticks(ticks, [f"{tick:g}" for tick in ticks])
    plotext.xlabel(x_label)
    lines = Text.from_ansi(plotext.build().rstrip("\n")).split()
    for line in lines:
        line.rstrip()
    return Text("\n", no_wrap=True).join(lines)


def _round_ticks(low: float, high: float) -> list[float]:
    least_step = (high - low) / 6
    magnitude = 10.0 ** math.floor(math.log10(least_step))
    step = next(m * magnitude for m in (1, 2, 5, 10) if m * magnitude >= least_step)
    return [count * step for count in range(math.ceil(low / step), math.floor(high / step) + 1)]


_STYLES = (("•", "cyan"), ("+", "magenta"), ("x", "blue"), ("o", "red"))
_CHOSEN = "█"
_LONGEST_NAME = 50
# The lowest clocks can cost many times the default, which would flatten the valley.
_HIGHEST_PERCENT = 160


def recommendation_plot(result: Recommendations, columns: int) -> Group | None:
    """None when there is too little to draw."""
    drawable = any(len(curve.points) > 2 for curve in result.curves)
    if not drawable or result.mean_energy_saving is None:
        return None
    if len(result.curves) > len(_STYLES):
        # Servers do not slow down, so their marks would all lie on one line.
        is_slower = any(answer.slowdown for answer in result.recommendations)
        return _answers(result, columns) if is_slower else None
    return _curves(result, columns)


def _sources(result: Recommendations) -> str:
    return ", ".join(source.replace("nvml", "measured") for source in result.sources)


def _answers(result: Recommendations, columns: int) -> Group:
    points = [
        (100 * answer.slowdown, 100 * answer.energy_saving)
        for answer in result.recommendations
        if answer.slowdown is not None and answer.energy_saving is not None
    ]
    return Group(
        Text(f"Energy saved, %, one mark for each workload ({_sources(result)})"),
        scatter([Marks(points, *_STYLES[0])], x_label="slowdown, %", columns=columns),
    )


def _curves(result: Recommendations, columns: int) -> Group | None:
    knobs = {knob for curve in result.curves for knob in curve.varied_knobs}
    knob = knobs.pop() if len(knobs) == 1 else None
    series, legend = [], []
    chosen: list[tuple[float, float]] = []
    several_models = len({curve.gpu_model for curve in result.curves}) > 1
    for curve, answer, style in zip(result.curves, result.recommendations, _STYLES, strict=False):
        points: list[tuple[float, float]] = []
        for option in ranked_options(curve.as_answered, result.goal):
            x, percent = _position(option.point, knob), 100 * option.energy_ratio.value
            is_chosen = option.point.setting == answer.setting and bool(answer.setting.knobs)
            if x is not None and (is_chosen or percent <= _HIGHEST_PERCENT):
                (chosen if is_chosen else points).append((x, percent))
        series.append(Marks(points, *style))
        model = f" on {curve.gpu_model}" if several_models else ""
        name = Text(curve.workload)
        name.truncate(_LONGEST_NAME, overflow="ellipsis")
        legend.append(Text.assemble(style, f" {name}{model}"))
    if not chosen and not any(one.points for one in series):
        return None
    if chosen:
        legend.append(Text.assemble((_CHOSEN, "green"), " recommended"))
    how = ", fitted" if any(curve.as_answered.noise for curve in result.curves) else ""
    x_label = f"requested {knob.noun}, {knob.unit}" if knob else "time, % of the default"
    return Group(
        Text(f"Energy, % of the default{how} ({_sources(result)})"),
        scatter([*series, Marks(chosen, _CHOSEN, "green")], x_label=x_label, columns=columns),
        _legend(legend, columns),
    )


def _legend(entries: list[Text], columns: int) -> Text:
    """On one line if they fit, since folding would part a mark from its name."""
    line = Text("   ").join(entries)
    return line if line.cell_len <= columns else Text("\n").join(entries)


def _position(point: CurvePoint, knob: Knob | None) -> float | None:
    return 100 * point.time_ratio.value if knob is None else point.position(knob)
