"""What every kind of model offers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, Protocol

import numpy as np

from wattsweep_analysis.models.observation import Observation
from wattsweep_analysis.models.stored import Array, Stored
from wattsweep_analysis.models.sweeps import Ratios, Sweeps, column_medians


class Predictor(Protocol):
    def predict(self, observations: Sequence[Observation]) -> Ratios:
        """At each setting that it was trained on, relative to the reference."""


# Ways to fit a predictor, by name. Cross-validation on the training workloads picks one.
Candidates = Mapping[str, Callable[[Sweeps], Predictor]]


class MedianCurve(Stored):
    """The curve that ignores the features, which every other model must beat."""

    form: Literal["median"] = "median"
    log_time: Array
    log_power: Array

    @classmethod
    def fit(cls, training: Sweeps) -> "MedianCurve":
        log_time, log_power = map(column_medians, training.ratios)
        return cls(log_time=log_time, log_power=log_power)

    def predict(self, observations: Sequence[Observation]) -> Ratios:
        rows = len(observations), 1
        return Ratios(np.tile(self.log_time, rows), np.tile(self.log_power, rows))
