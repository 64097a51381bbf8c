"""Names the outliers among GPUs of one model, by the median absolute deviation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

from wattsweep_analysis.curves.trials import idle_gpus, is_mixed, is_pause_or_hold, rows_by_trial
from wattsweep_analysis.grouping import grouped
from wattsweep_core.flags import DISQUALIFYING
from wattsweep_core.point import Point, Status
from wattsweep_core.quantities import counted
from wattsweep_core.setting import Setting
from wattsweep_core.text import shortened

FEWEST_GPUS = 3

# Less than this is no outlier. Power sensors of healthy boards differ by about 5% either way.
_SMALLEST = {"time_s": 0.03, "power_w": 0.12}
_ROBUST_SIGMAS = 3.5
_MAD_TO_SIGMA = 1.4826

_WORDS = {"time_s": ("faster", "slower"), "power_w": ("less power", "more power")}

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

    @property
    def departure(self) -> str:
        return _departure(self.figure, self.deviation)


def _departure(figure: str, deviation: float) -> str:
    return f"{abs(deviation):.0%} {_WORDS[figure][deviation > 0]}"


@dataclass(frozen=True)
class Unjudged:
    """A GPU of which the survey cannot say that it is like the others."""

    gpu_uuid: str
    node: str | None
    reason: str
    is_suspect: bool  # it gave no result, or one far from that of its only peer


@dataclass(frozen=True)
class Survey:
    gpus_compared: int
    outliers: tuple[Outlier, ...]
    unjudged: tuple[Unjudged, ...] = ()  # the suspects first

    @property
    def verdict(self) -> str:
        """It says "none" only of the GPUs that were compared."""
        count = len({outlier.gpu_uuid for outlier in self.outliers})
        parts = []
        if self.gpus_compared:
            parts.append(f"Outliers among {self.gpus_compared:,} GPUs compared: {count or 'none'}.")
        if self.unjudged:
            parts.append(f"{counted(len(self.unjudged), 'GPU')} could not be judged.")
        return " ".join(parts) or f"It takes {FEWEST_GPUS} GPUs of one model to name an outlier."


def survey_fleet(points: Sequence[Point]) -> Survey:
    """Only settings that at least three GPUs of one model have measured are compared."""
    compared: dict[tuple[str, str], int] = defaultdict(int)
    departures: dict[tuple[str, str], list[tuple[float, Point]]] = defaultdict(list)
    cells = cells_of(points)
    for by_gpu in cells:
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
    judged = {uuid for uuid, _ in compared}
    others = [point for point in _at_work(points) if point.gpu_uuid not in judged]
    differences = _differences_in_pairs(cells)
    unjudged = [
        _unjudged(uuid, rows, differences.get(uuid))
        for uuid, rows in grouped(others, lambda point: point.gpu_uuid).items()
        if uuid
    ]
    unjudged.sort(key=lambda gpu: not gpu.is_suspect)
    return Survey(len(judged), tuple(outliers), tuple(unjudged))


def _differences_in_pairs(cells: Sequence[Cell]) -> dict[str, str]:
    """Of two GPUs that differ, the slower or hungrier, with its largest difference in words."""
    found = []
    for by_gpu in (cell for cell in cells if len(cell) == 2):
        for figure, smallest in _SMALLEST.items():
            if deviations := deviations_in(by_gpu, figure, fewest_gpus=2):
                lower, higher = sorted(deviations, key=deviations.__getitem__)
                excess = (1 + deviations[higher]) / (1 + deviations[lower]) - 1
                # Either may be off by as much as a healthy GPU is from the median.
                if excess > 2 * smallest:
                    found.append((excess / smallest, higher, _departure(figure, excess)))
    return {uuid: words for _, uuid, words in sorted(found)}


def _unjudged(uuid: str, rows: Sequence[Point], difference: str | None) -> Unjudged:
    first = rows[0]
    if not any(row.usable for row in rows):
        flags = ", ".join(sorted(DISQUALIFYING.intersection(first.flags)))
        why = first.reason or (f"flagged {flags}" if first.status is Status.OK else first.status)
        return Unjudged(uuid, first.node, f"no usable point ({shortened(why, 200)})", True)
    if difference:
        return Unjudged(uuid, first.node, f"up to {difference} than its only peer", True)
    reason = f"fewer than {FEWEST_GPUS} GPUs of its model measured the same thing"
    return Unjudged(uuid, first.node, reason, False)


def _at_work(points: Sequence[Point]) -> list[Point]:
    idle = idle_gpus(points)
    return [p for p in points if not is_pause_or_hold(p) and (p.workload, p.gpu_uuid) not in idle]


def cells_of(points: Sequence[Point]) -> list[Cell]:
    points = _at_work(points)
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
