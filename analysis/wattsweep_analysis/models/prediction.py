"""A model's answer for each workload of an input, with its warnings."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from wattsweep_analysis.models.analytical.model import Analytical
from wattsweep_analysis.models.anchoring import anchor_of, column_of
from wattsweep_analysis.models.crossbench import OneClock
from wattsweep_analysis.models.kinds import Kind
from wattsweep_analysis.models.model import Model, Refitter
from wattsweep_analysis.models.observation import Floats, Observation
from wattsweep_analysis.models.signals import OPTIONAL_COUNTERS, LoadScale
from wattsweep_analysis.models.static.model import CLASSES, language_of, shares
from wattsweep_analysis.pareto import pareto_front
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import Source
from wattsweep_core.gpu_models import may_be_same_gpu
from wattsweep_core.setting import Knob, Setting

_QUANTITIES = ("time_s", "power_w", "energy_j", "time_ratio", "power_ratio", "energy_ratio")


@dataclass(frozen=True, kw_only=True)
class PredictedPoint:
    """Bounds are of a 95% interval. What the input did not measure is None, but for its ratio."""

    core_mhz: int | None
    mem_mhz: int | None
    power_limit_w: float | None
    time_s: float | None
    time_s_low: float | None
    time_s_high: float | None
    power_w: float | None
    power_w_low: float | None
    power_w_high: float | None
    energy_j: float | None
    energy_j_low: float | None
    energy_j_high: float | None
    # To the setting of the input's measurement.
    time_ratio: float | None
    time_ratio_low: float | None
    time_ratio_high: float | None
    power_ratio: float | None
    power_ratio_low: float | None
    power_ratio_high: float | None
    energy_ratio: float | None
    energy_ratio_low: float | None
    energy_ratio_high: float | None
    is_default: bool  # the setting that the ratios are to
    pareto: bool = False
    bottleneck: str | None = None  # from an analytical model

    @property
    def setting(self) -> Setting:
        return Setting(self.core_mhz, self.mem_mhz, self.power_limit_w)


@dataclass(frozen=True, kw_only=True)
class PredictedCurve:
    workload: str
    per: str | None  # what time and energy are for
    points: tuple[PredictedPoint, ...]  # by rising setting
    warnings: tuple[str, ...]
    least_regret: PredictedPoint | None = None  # from a model that knows its own errors

    @property
    def best(self) -> PredictedPoint | None:
        """The point of least expected regret, or else of least energy. None without power."""
        if self.least_regret:
            return self.least_regret
        front = [point for point in self.points if point.pareto]
        return min(front, key=lambda point: point.energy_ratio or math.inf, default=None)


def predict_curves(model: Model, observations: Sequence[Observation]) -> list[PredictedCurve]:
    refitter = Refitter(model)
    return [_curve(refitter, model.kind, seen) for seen in observations]


def _curve(refitter: Refitter, kind: Kind, seen: Observation) -> PredictedCurve:
    if seen.source is None and kind not in (Kind.STATIC, Kind.MEDIAN):
        raise InputError(
            f"This {kind} model predicts from a measurement, and source code is none.",
            "Use a static model, or give this one a run from `wattsweep measure`.",
        )
    seen = kind.prepare(seen)
    model = refitter.model_for(seen)
    points = _points(model, seen)
    front = pareto_front(points, lambda p: (p.time_ratio or math.nan, p.energy_ratio or math.nan))
    points = [replace(point, pareto=point in front) for point in points]
    warnings = list(warnings_about(model, seen))
    if lacking := [name for name in refitter.lacking(seen) if name != "pace"]:
        warnings.append(
            f"The input does not tell {', '.join(lacking)}, so the model was fitted again without."
        )
    return PredictedCurve(
        workload=seen.workload,
        per=seen.per,
        points=tuple(points),
        warnings=tuple(warnings),
        least_regret=_least_regret(model, points),
    )


def _least_regret(model: Model, points: Sequence[PredictedPoint]) -> PredictedPoint | None:
    log_energy = np.log([point.energy_ratio or math.nan for point in points])
    if model.regret is None or np.isnan(log_energy).all():
        return None
    return points[int(np.nanargmin(model.costs(log_energy)))]


def _points(model: Model, seen: Observation) -> list[PredictedPoint]:
    predictor, settings = model.predictor, model.training.settings
    predicted = model.forecast([seen])
    logs = np.concatenate([predicted.log_time, predicted.log_power, predicted.log_energy])
    widths = model.half_widths_for(seen)
    ratios = np.exp([logs, logs - widths, logs + widths])
    time_s, power_w = seen.time_s or math.nan, seen.power_w or math.nan
    is_absolute = isinstance(predictor, OneClock)
    scales = [(seen.time_s or 1.0) if is_absolute else time_s, power_w, time_s * power_w]
    values = ratios * np.array(scales)[:, None]
    if is_absolute:
        ratios *= np.nan
    columns: dict[str, list[Any]] = {
        name + bound: [value if math.isfinite(value) else None for value in row.tolist()]
        for bound, *parts in zip(("", "_low", "_high"), values, ratios, strict=True)
        for name, row in zip(_QUANTITIES, np.concatenate(parts), strict=True)
    }
    names = predictor.bottlenecks(seen) if isinstance(predictor, Analytical) else None
    anchor = anchor_of(model.training, seen)
    return [
        PredictedPoint(
            **asdict(setting),
            **{name: column[index] for name, column in columns.items()},
            is_default=index == anchor,
            bottleneck=names[index] if names else None,
        )
        for index, setting in enumerate(settings)
    ]


# In loads or shares, which run from 0 to about 1.
_BEYOND_RANGE = 0.25
_FAR_FROM_ALL = 0.5
# Power is modelled by its logarithm, so a small draw is far off sooner than a small load is.
_LEAST_POWER = 0.7  # of the lowest in training


def warnings_about(model: Model, seen: Observation) -> Iterator[str]:
    yield from _about_origin(model, seen)
    yield from _about_setting(model, seen)
    if model.kind in (Kind.ANALYTICAL, Kind.CROSSBENCH):
        trained = {name for other in model.training.observations for name in other.features}
        if absent := sorted(trained.intersection(OPTIONAL_COUNTERS) - seen.features.keys()):
            yield f"The input has no {', '.join(absent)}; zero stands in."
    if model.kind is not Kind.MEDIAN:
        yield from _about_novelty(*_profiles(model, seen))


def _about_origin(model: Model, seen: Observation) -> Iterator[str]:
    trained = model.training.gpu_model
    if trained and seen.gpu_model and not may_be_same_gpu(trained, seen.gpu_model):
        yield (
            f"The input is from another GPU ({seen.gpu_model}) than the model ({trained}). "
            "Fit a model to a sweep of that GPU."
        )
    elif seen.gpu_model and not trained:
        yield (
            f"The input ({seen.gpu_model}) may be from another GPU: the model's table names none. "
            "`model fit --gpu-model` names it."
        )
    is_simulated = any(other.source is Source.SIMULATED for other in model.training.observations)
    if is_simulated and seen.source is not Source.SIMULATED:
        yield "The model was trained on a simulated GPU, so it says little about a real one."


def _about_setting(model: Model, seen: Observation) -> Iterator[str]:
    training = model.training
    column = column_of(training, seen.setting)
    if column is None:
        yield (
            f"The input was measured at {seen.setting}, which the model was not trained on, so it "
            f"may be from another GPU. It is taken to be at the reference ({training.reference})."
        )
    elif column != column_of(training, training.reference) and not _is_as_high(model, column):
        yield (
            f"The input was measured at {seen.setting}, and the model expects "
            f"{training.reference}. Measure there for a better prediction."
        )


def _is_as_high(model: Model, column: int) -> bool:
    training = model.training
    return all(abs(training.depths(knob)[column]) < 0.01 for knob in Knob)


def _profiles(model: Model, seen: Observation) -> tuple[list[str], Floats, Floats]:
    """The names of what is compared, the input's values, and each training workload's."""
    training = model.training.observations
    if model.kind is Kind.STATIC:
        values = shares([seen, *training], language_of(training[0]) or "PTX")
        return list(CLASSES), values[0], values[1:]
    gauge = LoadScale.fit(training, without=["pace"])
    own, loads = gauge.read(seen), gauge.loads(training)
    others = np.array([loads[name] for name in own]).reshape(len(own), len(training)).T
    return list(own), np.array(list(own.values())), others


def _about_novelty(names: list[str], own: Floats, others: Floats) -> Iterator[str]:
    if not names:
        return
    beyond = np.maximum(own - others.max(axis=0), others.min(axis=0) - own)
    is_idle = (np.array(names) == "power") & (own < _LEAST_POWER * others.min(axis=0))
    if outside := list(compress(names, (beyond > _BEYOND_RANGE) | is_idle)):
        how = f"is far outside their range in {', '.join(outside)}"
    elif np.abs(others - own).max(axis=1).min() > _FAR_FROM_ALL:
        how = "loads the GPU in a mix that none of them has"
    else:
        return
    yield (
        f"The input is unlike the training workloads: it {how}. "
        "The intervals may not hold; measure before you rely on it."
    )
