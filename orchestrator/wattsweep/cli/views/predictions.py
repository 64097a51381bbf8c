"""Predictions, for the terminal and as JSON."""

import math
from collections.abc import Sequence
from typing import Any

from rich.table import Table

from wattsweep.api.model import Prediction
from wattsweep.cli.output import console, new_table
from wattsweep_analysis.grouping import each_remark_once
from wattsweep_analysis.models.prediction import PredictedCurve, PredictedPoint
from wattsweep_core.quantities import fitting_unit, number
from wattsweep_core.setting import Knob
from wattsweep_core.text import shortened

_MOST_ROWS = 40
_LONGEST_NAME = 60  # the names of C++ template kernels run to hundreds of characters
# A header, its measured column, and the ratio that stands in where the input lacks that.
_QUANTITIES = (
    ("Time", "time_s", "s", "time_ratio"),
    ("Power", "power_w", "W", "power_ratio"),
    ("Energy", "energy_j", "J", "energy_ratio"),
)


def remarks(result: Prediction) -> list[str]:
    """The notes, and each warning once, with the workloads that it is about."""
    warnings = [
        (shortened(curve.workload, _LONGEST_NAME), warning)
        for curve in result.curves
        for warning in curve.warnings
    ]
    return [*result.notes, *each_remark_once(warnings, len(result.curves))]


def document(result: Prediction) -> dict[str, Any]:
    return {
        "kind": result.kind,
        "gpu_model": result.gpu_model,
        "predictions": result.rows(),
        "best": [
            {"workload": curve.workload, **vars(curve.best)}
            for curve in result.curves
            if curve.best
        ],
        "warnings": remarks(result),
    }


def show_prediction(result: Prediction) -> None:
    out = console()
    first = result.curves[0]
    if len(result.curves) == 1:
        out.print(
            shortened(first.workload, _LONGEST_NAME) + (f", per {first.per}" if first.per else ""),
            style="bold",
        )
        out.print(_curve_table(first), "")
        if any(point.pareto and point is not first.best for point in first.points):
            out.print("* Pareto: no other setting is both faster and more frugal.")
        if best := first.best:
            saving, slowdown = _change(best)
            out.print(f"Least energy at {best.setting}: saves {saving}, slowdown {slowdown}.")
            if any((p.energy_ratio or math.inf) < (best.energy_ratio or 0) for p in first.points):
                out.print("That allows for the model's errors, so it is not the lowest prediction.")
    else:
        out.print(_summary_table(result.curves), "")
    if len(result.curves) > 1 or len(first.points) > _MOST_ROWS:
        out.print("--format csv gives every setting.")
    on_gpu = f" of {result.gpu_model}" if result.gpu_model else ""
    out.print(
        f"Predicted by the {result.kind} model{on_gpu}, not measured; 95% intervals in brackets.",
        style="bold yellow",
    )


def _varied(points: Sequence[PredictedPoint]) -> list[Knob]:
    varied = [knob for knob in Knob if len({point.setting.get(knob) for point in points}) > 1]
    return varied or list(points[0].setting.knobs)


def _knob_headers(knobs: Sequence[Knob]) -> list[str]:
    return [
        f"{'Limit' if knob is Knob.POWER else knob.name.title()}\n{knob.unit}" for knob in knobs
    ]


def _knob_cells(point: PredictedPoint, knobs: Sequence[Knob]) -> list[str]:
    return [f"{level:g}" if (level := point.setting.get(knob)) else "default" for knob in knobs]


def _cell(point: PredictedPoint, column: str, scale: float) -> str:
    value, low, high = (getattr(point, column + bound) for bound in ("", "_low", "_high"))
    if value is None:
        return "-"
    text = number(value / scale, coarse=True)
    # The bounds are a factor either way, so a wide interval reaches further up than down.
    return text + (f" [{low / value - 1:+.0%} {high / value - 1:+.0%}]" if low != high else "")


def _figure_columns(points: Sequence[PredictedPoint]) -> dict[str, tuple[str, float]]:
    """By header: the column, and the size of the header's unit."""
    columns = {}
    for name, measured, unit, ratio in _QUANTITIES:
        if values := [value for point in points if (value := getattr(point, measured))]:
            scale, scaled_unit = fitting_unit(min(values), unit)
            columns[f"{name}\n{scaled_unit}"] = measured, scale
        elif any(getattr(point, ratio) for point in points):
            columns[f"{name}\nratio"] = ratio, 1.0
    return columns


def _curve_table(curve: PredictedCurve) -> Table:
    points, best = curve.points, curve.best
    knobs, figures = _varied(points), _figure_columns(points)
    bottleneck = ["Bound\nby"] if points[0].bottleneck else []
    table = new_table(*_knob_headers(knobs), *figures, *bottleneck, "", numeric_from=0)
    table.padding = (0, 1, 0, 0)  # so that two clocks and a bottleneck fit 80 columns
    stride = -(-len(points) // _MOST_ROWS)
    for index, point in enumerate(reversed(points)):
        if index % stride and point is not best and not point.is_default:
            continue
        role = "best" if point is best else "*" if point.pareto else ""
        table.add_row(
            *_knob_cells(point, knobs),
            *(_cell(point, *column) for column in figures.values()),
            *([point.bottleneck] if bottleneck else []),
            role,
            style="bold green" if point is best else None,
        )
    return table


def _change(point: PredictedPoint) -> tuple[str, str]:
    """The energy saved and the time added."""

    def text(sign: int, *ratios: float | None) -> str:
        change, *bounds = (round(100 * sign * ((ratio or 1) - 1), 1) + 0.0 for ratio in ratios)
        low, high = sorted(bounds)
        return f"{change:.1f}%" + (f" [{low:.1f} to {high:.1f}]" if low != high else "")

    return (
        text(-1, point.energy_ratio, point.energy_ratio_low, point.energy_ratio_high),
        text(1, point.time_ratio, point.time_ratio_low, point.time_ratio_high),
    )


def _summary_table(curves: Sequence[PredictedCurve]) -> Table:
    """Each workload's best setting or, from a model without power, its lowest."""
    knobs = _varied(curves[0].points)
    shown = [
        (shortened(curve.workload, _LONGEST_NAME), curve.best or curve.points[0])
        for curve in curves
    ]
    has_best = any(curve.best for curve in curves)
    figures = {} if has_best else _figure_columns([point for _, point in shown])
    changes = ["Energy saved", "Slowdown"] if has_best else []
    table = new_table("Workload", *_knob_headers(knobs), *changes, *figures)
    for workload, point in shown:
        cells = _change(point) if has_best else [_cell(point, *each) for each in figures.values()]
        table.add_row(workload, *_knob_cells(point, knobs), *cells)
    return table
