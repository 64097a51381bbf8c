"""A model as the starting point of a search."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from wattsweep_analysis.models.file import read_model
from wattsweep_analysis.models.kinds import Kind
from wattsweep_analysis.models.observation import observe
from wattsweep_analysis.models.prediction import predict_curves
from wattsweep_core.errors import InputError, WattsweepError
from wattsweep_core.point import Point
from wattsweep_core.setting import Knob, Setting


def load_prior(
    path: str | os.PathLike[str], *, warn: Callable[[str], None] | None = None
) -> Callable[[Sequence[Point]], Mapping[Setting, tuple[float, float]]]:
    """From the default's points to (time, power) at each trained setting, as ratios to them.

    A model that cannot serve is refused now, before anything is measured. Later warnings, such as
    another GPU, go to `warn`; where nothing can be predicted, the answer is empty.
    """
    model = read_model(path)
    if model.kind in (Kind.ANALYTICAL, Kind.CROSSBENCH):
        raise InputError(
            f"{path} needs profiler counters (its kind is {model.kind}), and a search has none.",
            "Fit a onerun model to the same table.",
        )
    if np.isnan(model.training.log_power).all():
        raise InputError(f"{path} was trained without power.", "Fit a model to a sweep with power.")
    say = warn or (lambda _: None)

    def prior(points: Sequence[Point]) -> Mapping[Setting, tuple[float, float]]:
        try:
            curves = predict_curves(model, [seen for seen, _ in observe(points) if seen][:1])
        except WattsweepError as error:
            say(f"The search goes on without the model. {error.cause}")
            return {}
        for warning in (warning for curve in curves for warning in curve.warnings):
            say(warning)
        return {
            setting: (point.time_ratio, point.power_ratio)
            for curve in curves
            for point in curve.points
            if point.time_ratio and point.power_ratio
            for setting in _spellings(point.setting, model.training.reference)
        }

    return prior


def _spellings(setting: Setting, reference: Setting) -> set[Setting]:
    """A table names knobs that it never moved, which a search leaves alone."""
    spellings = {setting}
    for knob in Knob:
        if setting.get(knob) == reference.get(knob):
            spellings |= {replace(each, **{knob.value: None}) for each in spellings}
    return spellings
