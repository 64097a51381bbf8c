"""The report's plots as SVG or PDF files, for papers."""

import io
import re
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, TwoSlopeNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter
from matplotlib.transforms import ScaledTranslation

from wattsweep_analysis.report.chart import SERIES_COLOURS, Chart, Floats, Series, Style
from wattsweep_analysis.report.content import Content
from wattsweep_analysis.report.page import GENERATOR
from wattsweep_core.text import printable

_BEST, _WARNING, _INK, _GREY = "#008a5e", "#d55e00", "#1c2530", "#6b7685"
_MOST_DOTS = 80
_MOST_TICKS = 10
_LOSS_TO_GAIN = LinearSegmentedColormap.from_list("", ["#d9964a", "#f3f4f2", "#2fb38b"])
_STYLE: Any = {
    "text.parse_math": False,  # a $ in a name is a dollar
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": GENERATOR,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ed",
    "figure.constrained_layout.w_pad": 0.1,
    "figure.constrained_layout.h_pad": 0.06,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
}

Keys = list[tuple[Any, str]]  # of a legend


@dataclass(frozen=True)
class NamedChart:
    stem: str  # safe as a file's name, and unique
    subject: str
    chart: Chart


def charts_to_draw(content: Content) -> list[NamedChart]:
    named: dict[str, NamedChart] = {}
    for workload, subject, chart in _charts(content):
        slug = re.sub(r"[^a-z0-9]+", "-", workload.lower())[:60].strip("-")
        stem = base = f"{slug}-{chart.name}".lstrip("-")
        copies = 1
        while stem in named:
            copies += 1
            stem = f"{base}-{copies}"
        named[stem] = NamedChart(stem, subject, chart)
    return list(named.values())


def _charts(content: Content) -> Iterator[tuple[str, str, Chart]]:
    """Of the traces, one of the recommended setting and one of the default."""
    sections = [section.charts for section in (content.networks, content.spread) if section]
    yield from (("", "", chart) for own in [content.overview_charts, *sections] for chart in own)
    for workload in content.workloads:
        charts = list(workload.charts)
        if frame := workload.frame:
            traces = {trace.setting: trace.chart for trace in reversed(workload.traces)}
            charts += [
                replace(traces[frame.names[row]], name=f"trace-{role}")
                for role, row in (("recommended", frame.best), ("default", frame.default))
                if row is not None and frame.names[row] in traces
            ]
        yield from ((workload.name, workload.headline.subject, chart) for chart in charts)


def draw_figure(named: NamedChart, file_format: str, credit: str) -> bytes:
    chart = named.chart
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(6.0, 3.9), layout="constrained")
        axes = figure.add_subplot()
        _draw_legend(axes, (_draw_heat_map if chart.heat else _draw_plot)(axes, chart))
        axes.set_xlabel(printable(chart.frame.columns[chart.x].axis_label))
        axes.set_ylabel(printable(chart.frame.columns[chart.y].axis_label))
        title = ": ".join(filter(None, [chart.title, named.subject]))
        figure.suptitle(_folded(title, 64), x=0.017, ha="left", fontweight="bold", fontsize=10)
        if chart.mark:
            axes.set_title(_folded(chart.mark, 90), loc="right", color=_WARNING, fontsize=7.5)
        if footer := " ".join(filter(None, [chart.caption, credit])):
            figure.supxlabel(_folded(footer, 110), x=0.017, ha="left", color=_GREY, fontsize=6.5)
        # Without a date, the same data gives the same bytes.
        undated = {"Date" if file_format == "svg" else "CreationDate": None}
        drawn = io.BytesIO()
        figure.savefig(drawn, format=file_format, metadata={"Creator": GENERATOR, **undated})
    return drawn.getvalue()


def _folded(text: str, width: int) -> str:
    return textwrap.fill(printable(text), width, max_lines=3, placeholder=" …")


def _draw_legend(axes: Axes, keys: Keys) -> None:
    """Below the axes, where its markers cannot pass for data."""
    if not keys:
        return
    handles, labels = [key for key, _ in keys], [_folded(label, 40) for _, label in keys]
    columns = max(84 // (min(max(map(len, labels)), 36) + 6), 1)
    below = axes.transAxes + ScaledTranslation(0, -0.42, axes.figure.dpi_scale_trans)
    place: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": below}
    axes.legend(handles, labels, ncols=columns, borderaxespad=0, columnspacing=1.2, **place)


def _draw_roles(axes: Axes, chart: Chart, x: Floats, y: Floats) -> Keys:
    frame, drawn = chart.frame, {row for series in chart.series for row in series.rows}
    keys: Keys = []
    for label, rows, marker in (
        ("flagged", list(frame.warnings or ()), {"marker": "x", "color": _WARNING, "ms": 5}),
        ("default", [frame.default], {"marker": "D", "color": _INK, "ms": 4.5}),
        ("recommended", [frame.best], {"marker": "o", "color": _BEST, "ms": 8, "mec": "white"}),
    ):
        if shown := [row for row in rows if row in drawn]:
            look: Any = {"ls": "", **marker}
            keys.append((axes.plot(x[shown], y[shown], **look)[0], label))
    return keys


def _draw_plot(axes: Axes, chart: Chart) -> Keys:
    frame = chart.frame
    x, y = frame.columns[chart.x].values, frame.columns[chart.y].values
    coloured = [series for series in chart.series if series.style is not Style.FAINT]
    keys: Keys = []
    for series in chart.series:
        position = coloured.index(series) if series in coloured else -1
        line = _draw_series(axes, chart, series, SERIES_COLOURS[position % len(SERIES_COLOURS)])
        if series.label and series.rows:
            keys.append((line, series.label))
    if chart.measured:
        rows = [row for series in chart.series for row in series.rows]
        measured = frame.columns[chart.measured].values[rows]
        (dots,) = axes.plot(x[rows], measured, "o", color=_GREY, ms=2.2, alpha=0.6, zorder=1.5)
        keys.append((dots, "as measured; the line is fitted"))
    keys += _draw_roles(axes, chart, x, y)
    for guide in chart.guides:
        across = axes.axhline if guide.axis == "y" else axes.axvline
        line = across(guide.value, color=_GREY, ls="--", lw=0.8, zorder=1)
        if guide.label not in [label for _, label in keys]:
            keys.append((line, guide.label))
    best = frame.best
    if chart.callout and best is not None and any(best in own.rows for own in chart.series):
        _draw_callout(axes, chart.callout, x[best], y[best])
    if chart.log_x:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    elif (x[np.isfinite(x)] % 1 == 0).all():
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    axes.grid()
    return keys


def _draw_series(axes: Axes, chart: Chart, series: Series, colour: str) -> Any:
    rows, y = list(series.rows), chart.frame.columns[chart.y]
    x = chart.frame.columns[chart.x].values[rows]
    if y.low is not None and y.high is not None:
        if series.style is Style.CURVE:
            low, high = np.fmin(y.low, y.values)[rows], np.fmax(y.high, y.values)[rows]
            axes.fill_between(x, low, high, color=colour, alpha=0.2, lw=0)
        elif series.style is Style.DOTS:
            axes.vlines(x, y.low[rows], y.high[rows], color=colour, alpha=0.5, lw=0.8)
    joined = series.style in (Style.CURVE, Style.LINE)
    dotted = not joined or (series.style is Style.CURVE and len(rows) <= _MOST_DOTS)
    dotted = dotted and not chart.measured
    look: Any = {"ls": "-" if joined else "", "marker": "o" if dotted else "", "ms": 2.8, "lw": 1.3}
    return axes.plot(x, y.values[rows], color=colour, **look)[0]


def _free_spot(axes: Axes, near_x: float) -> tuple[float, float]:
    """The place for two lines of text that covers the least of the plot, as shares of the axes."""
    axes.autoscale_view()
    to_shares = axes.transAxes.inverted()
    lines = [(line.get_transform() + to_shares).transform(line.get_xydata()) for line in axes.lines]
    inked = np.concatenate([np.linspace(xy[:-1], xy[1:], 12).reshape(-1, 2) for xy in lines])
    spots = product((min(max(near_x, 0.3), 0.6), 0.3, 0.5, 0.7), (0.62, 0.78, 0.46, 0.3, 0.9, 0.12))
    return min(spots, key=lambda spot: (abs(inked - spot) < (0.27, 0.08)).all(axis=1).sum())


def _draw_callout(axes: Axes, text: str, x: float, y: float) -> None:
    left, right = axes.get_xlim()
    axes.annotate(
        text,
        (x, y),
        _free_spot(axes, (x - left) / (right - left)),
        textcoords="axes fraction",
        ha="center",
        color=_BEST,
        fontweight="bold",
        fontsize=8,
        bbox={"fc": "white", "ec": "none", "alpha": 0.8, "pad": 1.5},
        arrowprops={"arrowstyle": "-", "color": _BEST, "lw": 0.8, "shrinkB": 5},
    )


def _draw_heat_map(axes: Axes, chart: Chart) -> Keys:
    """Coloured as on the page: gains and losses each have their own depth."""
    frame, rows = chart.frame, list(chart.series[0].rows)
    x, y, heat = (frame.columns[key].values for key in (chart.x, chart.y, chart.heat or ""))
    xs, ys = np.unique(x[rows]), np.unique(y[rows])
    across, up = np.searchsorted(xs, x), np.searchsorted(ys, y)
    grid = np.full((len(ys), len(xs)), np.nan)
    grid[up[rows], across[rows]] = heat[rows]
    low, high = np.nanmin([*heat[rows], -5]), np.nanmax([*heat[rows], 5])
    colours = _LOSS_TO_GAIN if chart.heat == "saving" else _LOSS_TO_GAIN.reversed()
    norm = TwoSlopeNorm(0, low, high)
    cells = axes.pcolormesh(range(len(xs)), range(len(ys)), grid, cmap=colours, norm=norm)
    axes.figure.colorbar(cells, ax=axes).ax.set_yscale("linear")
    for axis, values in ((axes.xaxis, xs), (axes.yaxis, ys)):
        ticks = range(0, len(values), -(-len(values) // _MOST_TICKS))
        axis.set_ticks(ticks, [f"{values[tick]:g}" for tick in ticks])
    is_roomy = max(grid.shape) <= _MOST_TICKS
    if is_roomy:
        for row, column in np.argwhere(np.isfinite(grid)):
            axes.text(column, row, f"{grid[row, column]:z.1f}", ha="center", va="center", size=7)
    # In the cell's corner, clear of its number.
    right, above = (0.34, 0.28) if is_roomy else (0.0, 0.0)
    return _draw_roles(axes, chart, *np.array([across + right, up + above], np.float64))
