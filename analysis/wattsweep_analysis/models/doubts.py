"""Reasons to doubt a prediction, as sentences for the user."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from wattsweep_analysis.models.anchoring import column_of
from wattsweep_analysis.models.counters import OPTIONAL_COUNTERS
from wattsweep_analysis.models.kinds import Kind
from wattsweep_analysis.models.model import Model
from wattsweep_analysis.models.observation import Observation
from wattsweep_analysis.models.signals import Gauge
from wattsweep_analysis.models.static.features import CLASSES, language_of, shares
from wattsweep_analysis.models.stored import Floats
from wattsweep_core.gpu import Source
from wattsweep_core.gpu_models import may_be_same_gpu
from wattsweep_core.setting import Knob

# In loads or shares, which run from 0 to about 1.
_BEYOND_RANGE = 0.25
_FAR_FROM_ALL = 0.5
# Power is modelled by its logarithm, so a small draw is far off sooner than a small load is.
_LEAST_POWER = 0.7  # of the lowest in training


def doubts(model: Model, seen: Observation) -> Iterator[str]:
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
    gauge = Gauge.fit(training, without=["pace"])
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
