"""How far GPUs of one model lie apart on the same work."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from wattsweep_analysis.report.chart import Chart, Column, Frame, Guide, Listing, Series, Style
from wattsweep_analysis.report.wording import mark_of
from wattsweep_analysis.survey import (
    Cell,
    Outlier,
    Survey,
    cells_of,
    deviations_in,
    survey_fleet,
)
from wattsweep_core.point import Point
from wattsweep_core.quantities import counted
from wattsweep_core.text import short_uuid, some_of

_FIGURES = {"power_w": "Power", "time_s": "Time"}
_MOST_OUTLIERS = 100


@dataclass(frozen=True)
class Spread:
    summary: str
    charts: Sequence[Chart]
    outliers: Listing
    unjudged: Listing
    alert: str  # for the top of the page; empty if no GPU stands out


def spread_of(points: Sequence[Point]) -> Spread | None:
    """None unless two GPUs of one model have measured the same thing, or one of several failed."""
    if len({point.gpu_uuid for point in points}) < 2:
        return None
    survey = survey_fleet(points)
    shared = [cell for cell in cells_of(points) if len(cell) > 1]
    if not shared and not _alert(survey):
        return None
    summary = survey.verdict
    if not survey.gpus_compared:
        summary += " --each-gpu measures every point on every GPU."
    if shared:
        summary += (
            " Each GPU is set against the median of its model at the same workload and setting "
            f"({counted(len(shared), 'such case')}). The spread includes each power sensor's own "
            "error."
        )
    charts = _charts(shared, survey) if shared else []
    return Spread(summary, charts, _listing(survey.outliers), _unjudged(survey), _alert(survey))


def _alert(survey: Survey) -> str:
    worst = {outlier.gpu_uuid: outlier for outlier in reversed(survey.outliers)}
    found = [
        *(
            (o.gpu_uuid, o.node, f"up to {o.departure}")
            for o in survey.outliers
            if worst[o.gpu_uuid] is o
        ),
        *((gpu.gpu_uuid, gpu.node, gpu.reason) for gpu in survey.unjudged if gpu.is_suspect),
    ]
    names = [
        f"{short_uuid(uuid)}{f' on {node}' if node else ''}: {why}" for uuid, node, why in found
    ]
    return f"{counted(len(names), 'GPU')} to look at. {some_of(names)}." if names else ""


def _unjudged(survey: Survey) -> Listing:
    shown = survey.unjudged[:_MOST_OUTLIERS]
    labels = {
        "GPU": [gpu.gpu_uuid for gpu in shown],
        "Node": [gpu.node or "" for gpu in shown],
        "Why": [gpu.reason for gpu in shown],
    }
    return Listing.without_blanks(labels, {}, len(survey.unjudged) - len(shown))


def _charts(shared: Sequence[Cell], survey: Survey) -> list[Chart]:
    gpus = {uuid: repeats[0] for cell in shared for uuid, repeats in cell.items()}
    deviations = {figure: _deviations(shared, figure) for figure in _FIGURES}
    uuids = sorted(gpus, key=lambda uuid: fmean(deviations["power_w"].get(uuid, [0.0])))
    odd = {outlier.gpu_uuid for outlier in survey.outliers}
    columns = {f: _column(_FIGURES[f], deviations[f], uuids) for f in _FIGURES if deviations[f]}
    frame = Frame(
        names=[" on ".join(filter(None, [uuid, gpus[uuid].node])) for uuid in uuids],
        columns={
            "rank": Column.of("GPUs, in order of power", "", range(1, len(uuids) + 1)),
            **columns,
        },
        warnings={row: "outlier" for row, uuid in enumerate(uuids) if uuid in odd},
    )
    return [
        Chart(
            name=f"spread-{_FIGURES[figure].lower()}",
            title=f"{_FIGURES[figure]} of each GPU",
            frame=frame,
            x="rank",
            y=figure,
            series=[Series("", range(len(uuids)), Style.DOTS)],
            guides=[Guide("y", 0.0, "median")],
            mark=mark_of(point.source for point in gpus.values()),
            caption="A dot is a GPU's mean; its whisker runs from its lowest to its highest point.",
        )
        for figure in columns
    ]


def _deviations(cells: Sequence[Cell], figure: str) -> dict[str, list[float]]:
    found: dict[str, list[float]] = defaultdict(list)
    for cell in cells:
        for uuid, deviation in deviations_in(cell, figure, fewest_gpus=2).items():
            found[uuid].append(deviation)
    return found


def _column(noun: str, deviations: dict[str, list[float]], uuids: Sequence[str]) -> Column:
    own = [deviations.get(uuid, [np.nan]) for uuid in uuids]
    means, lows, highs = np.array([(fmean(d), min(d), max(d)) for d in own]).T
    return Column(f"{noun} above the median", "%", means, lows, highs).rescaled(100)


def _listing(outliers: Sequence[Outlier]) -> Listing:
    shown = outliers[:_MOST_OUTLIERS]
    return Listing.without_blanks(
        {
            "GPU": [o.gpu_uuid for o in shown],
            "Node": [o.node or "" for o in shown],
            "Worst at": [f"{o.workload}, {o.setting}" for o in shown],
        },
        {
            "Departure": [f"{o.deviation:+.0%} {_FIGURES[o.figure].lower()}" for o in shown],
            "Points": [f"{o.points_affected} of {o.points_compared}" for o in shown],
        },
        len(outliers) - len(shown),
    )
