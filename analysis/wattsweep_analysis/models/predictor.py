"""What every kind of model offers, and the parts that several share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, Protocol

import numpy as np

from wattsweep_analysis.models.learners import robust_ridge
from wattsweep_analysis.models.observation import Array, Floats, Observation, Stored
from wattsweep_analysis.models.signals import dram_load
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


_PENALTY = 0.01
_NO_PENALTY = 1e-9


class PowerCurve(Stored):
    """Power at each setting by ridge regression, once the time there is predicted.

    Static power stays as the clock falls, the cores' part falls with voltage and speed, and DRAM's
    part with speed alone. So the ratio at a setting follows from the slowdown, from how much power
    the workload draws, and from how much of that goes to DRAM and to issuing instructions.
    """

    centres: Array  # (settings, terms)
    coefficients: Array  # (settings, terms and an intercept); NaN where no power was measured

    @classmethod
    def fit(cls, loads: dict[str, Floats], log_time: Floats, log_power: Floats) -> "PowerCurve":
        """`log_time` is the time model's own fit, as it will be when predicting."""
        terms = _terms(loads, log_time)
        centres = terms.mean(axis=1)
        penalties = np.r_[np.full(terms.shape[2], _PENALTY), _NO_PENALTY]
        coefficients = robust_ridge(_design(terms, centres), log_power.T, penalties)
        coefficients[np.isnan(log_power).all(axis=0)] = np.nan
        return cls(centres=centres, coefficients=coefficients)

    def predict(self, loads: dict[str, Floats], log_time: Floats) -> Floats:
        design = _design(_terms(loads, log_time), self.centres)
        log_power: Floats = np.einsum("swt,st->ws", design, self.coefficients)
        return log_power


def _terms(loads: dict[str, Floats], log_time: Floats) -> Floats:
    log_power = np.log(loads["power"]) if "power" in loads else None
    levels = [
        level for level in (log_power, dram_load(loads), loads.get("issue")) if level is not None
    ]
    return np.stack(np.broadcast_arrays(log_time.T, *levels), axis=-1)


def _design(terms: Floats, centres: Floats) -> Floats:
    return np.concatenate([terms - centres[:, None], np.ones((*terms.shape[:2], 1))], axis=-1)
