"""Names the outliers among GPUs of one model, by the median absolute deviation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

from wattsweep_analysis.curves.trials import is_mixed, rows_by_trial
from wattsweep_core.point import Point
from wattsweep_core.setting import Setting

FEWEST_GPUS = 3

# Less than this is no outlier. Power sensors of healthy boards differ by about 5% either way.
_SMALLEST = {"time_s": 0.03, "power_w": 0.12}
_ROBUST_SIGMAS = 3.5
_MAD_TO_SIGMA = 1.4826

Cell = dict[str, list[Point]]  # GPU -> its repeats of one workload at one setting


@dataclass(frozen=True)
class Outlier:
    """A GPU's largest departure in one figure, as a fraction of its model's median."""

    gpu_uuid: str
    node: str | None
    gpu_model: str | None
    figure: str  # time_s or power_w
    deviation: float
    workload: str
    setting: Setting
    points_affected: int
    points_compared: int


@dataclass(frozen=True)
class Survey:
    gpus_compared: int
    outliers: tuple[Outlier, ...]


def survey_fleet(points: Sequence[Point]) -> Survey:
    """Only settings that at least three GPUs of one model have measured are compared."""
    compared: dict[tuple[str, str], int] = defaultdict(int)
    departures: dict[tuple[str, str], list[tuple[float, Point]]] = defaultdict(list)
    for by_gpu in cells_of(points):
        for figure, smallest in _SMALLEST.items():
            deviations = deviations_in(by_gpu, figure, fewest_gpus=FEWEST_GPUS)
            spread = _MAD_TO_SIGMA * median(map(abs, deviations.values())) if deviations else 0.0
            for uuid, deviation in deviations.items():
                compared[uuid, figure] += 1
                if abs(deviation) > max(smallest, _ROBUST_SIGMAS * spread):
                    departures[uuid, figure].append((deviation, by_gpu[uuid][0]))
    outliers = []
    for (uuid, figure), found in departures.items():
        deviation, point = max(found, key=lambda pair: abs(pair[0]))
        outliers.append(
            Outlier(
                gpu_uuid=uuid,
                node=point.node,
                gpu_model=point.gpu_model,
                figure=figure,
                deviation=deviation,
                workload=point.workload,
                setting=point.setting,
                points_affected=len(found),
                points_compared=compared[uuid, figure],
            )
        )
    outliers.sort(key=lambda outlier: -abs(outlier.deviation))
    return Survey(len({uuid for uuid, _ in compared}), tuple(outliers))


def cells_of(points: Sequence[Point]) -> list[Cell]:
    cells: dict[tuple[object, ...], Cell] = defaultdict(lambda: defaultdict(list))
    # A GPU that waits for a slower peer says nothing of its own setting.
    mixed = {id(row) for rows in rows_by_trial(points) if is_mixed(rows) for row in rows}
    for point in points:
        if point.usable and point.gpu_uuid and id(point) not in mixed:
            cells[point.gpu_model, point.workload, point.setting][point.gpu_uuid].append(point)
    return list(cells.values())


def deviations_in(by_gpu: Cell, figure: str, *, fewest_gpus: int) -> dict[str, float]:
    """Each GPU's mean, as a fraction above the median of them all."""
    values = {
        uuid: fmean(known)
        for uuid, repeats in by_gpu.items()
        if (known := [value for point in repeats if (value := getattr(point, figure))])
    }
    if len(values) < fewest_gpus:
        return {}
    middle = median(values.values())
    return {uuid: value / middle - 1 for uuid, value in values.items()}
