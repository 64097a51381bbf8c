"""Time and energy at each setting from instruction shares: as published, and improved."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np

from wattsweep_analysis.models.learners import SupportVectors, by_setting, log_of_ratios
from wattsweep_analysis.models.observation import Array, Floats, Observation, Stored
from wattsweep_analysis.models.predictor import Candidates
from wattsweep_analysis.models.static.features import Language, language_of, shares
from wattsweep_analysis.models.sweeps import Ratios, Sweeps
from wattsweep_core.setting import Knob
from wattsweep_core.suggestions import one_of

_LEARNERS = ("neighbours", "published")
# Squared distances between shares run from 0 to 2. Narrower widths win among microbenchmarks,
# which have near twins, and lose on applications: see docs/validation.md.
_BANDWIDTHS = (0.5, 1.5)
# With the published C, more rows take minutes. Evenly spaced settings then stand for all.
_MOST_SVR_ROWS = 1500


class Published(Stored):
    """Speedup by linear and energy by RBF support vector regression."""

    form: Literal["static-published"] = "static-published"
    language: Language
    knobs: Array  # (settings, knobs), scaled to run from 0 to 1
    speedup: SupportVectors
    energy: SupportVectors | None

    def predict(self, observations: Sequence[Observation]) -> Ratios:
        inputs = by_setting(shares(observations, self.language), self.knobs)
        log_time = -log_of_ratios(self.speedup.predict(inputs), len(observations))
        if self.energy is None:
            return Ratios(log_time, np.full_like(log_time, np.nan))
        log_energy = log_of_ratios(self.energy.predict(inputs), len(observations))
        return Ratios(log_time, log_energy - log_time)


class Neighbours(Stored):
    """Kernel regression: at each setting, a weighted median over workloads of a like mix.

    It never leaves the range of the measured curves, where the published learners extrapolate.
    """

    form: Literal["static-neighbours"] = "static-neighbours"
    language: Language
    bandwidth: float
    shares: Array
    log_time: Array
    log_energy: Array

    def predict(self, observations: Sequence[Observation]) -> Ratios:
        own = shares(observations, self.language)
        weights = np.exp(-((own[:, None] - self.shares) ** 2).sum(axis=2) / self.bandwidth)
        log_time, log_energy = (
            np.array([_least_relative_error(curves, row) for row in weights])
            for curves in (self.log_time, self.log_energy)
        )
        return Ratios(log_time, log_energy - log_time)


def candidates(training: Sweeps, learner: str | None) -> Candidates:
    language: Language = language_of(training.observations[0]) or "PTX"
    if learner is not None and one_of(learner, _LEARNERS, "learner") == "published":
        return {"published": partial(_fit_published, language)}
    return {
        f"neighbours, bandwidth {width:g}": partial(_fit_neighbours, language, width)
        for width in _BANDWIDTHS
    }


def _fit_published(language: Language, training: Sweeps) -> Published:
    levels = np.nan_to_num(np.column_stack([training.levels(knob) for knob in Knob]))
    knobs = (levels - levels.min(axis=0)) / np.maximum(np.ptp(levels, axis=0), 1e-9)
    inputs = by_setting(shares(training.observations, language), knobs)
    speedups = np.exp(-training.ratios.log_time).ravel()
    energies = np.exp(training.ratios.log_energy).ravel()
    workloads, settings = training.log_time.shape
    spread = np.linspace(0, settings - 1, max(_MOST_SVR_ROWS // workloads, 2)).round()
    sampled = np.tile(np.isin(np.arange(settings), spread), workloads)
    timed, metered = sampled & np.isfinite(speedups), sampled & np.isfinite(energies)
    svr = partial(SupportVectors.fit, c=1000, epsilon=0.1)
    return Published(
        language=language,
        knobs=knobs,
        speedup=svr(inputs[timed], speedups[timed], kernel="linear"),
        energy=svr(inputs[metered], energies[metered], kernel="rbf", gamma=0.1)
        if metered.any()
        else None,
    )


def _fit_neighbours(language: Language, bandwidth: float, training: Sweeps) -> Neighbours:
    measured = training.ratios
    return Neighbours(
        language=language,
        bandwidth=bandwidth,
        shares=shares(training.observations, language),
        log_time=measured.log_time,
        log_energy=measured.log_energy,
    )


def _least_relative_error(log_curves: Floats, weights: Floats) -> Floats:
    """By column, the median in which each value weighs its row's weight over itself."""
    order = np.argsort(log_curves, axis=0)  # NaN comes last
    ascending = np.take_along_axis(log_curves, order, axis=0)
    cumulative = np.nancumsum(weights[order] * np.exp(-ascending), axis=0)
    middle = (cumulative < cumulative[-1] / 2).sum(axis=0, keepdims=True)
    return np.take_along_axis(ascending, middle, axis=0).ravel()
