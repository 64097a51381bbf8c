"""The posterior of time and power at every setting: a mixture of Gaussian processes.

For the logarithms of both over the default's, at a setting x:

    f(x) = m(x) + physics(x) + a * smooth(x) + b * jitter(x) + outlier(x)

The mean m is one of the prior's sampled curves. `physics` has their covariance, scaled down,
`smooth` a Matérn 3/2 kernel, and `jitter` is white. Each choice of m, a and b is a component,
weighted by its marginal likelihood, so a workload that disobeys the physics is soon modelled by
its measurements alone. At most one measurement is an outlier, which has no bearing on its
neighbours. Draws are made by systematic resampling and Matheron's rule.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from wattsweep_analysis.search.space import Floats, SearchSpace

Indices = NDArray[np.intp]

_DRAWS = 512
_NEARBY_PHYSICS = 0.25  # of the spread of all prior curves
_SMOOTH_OVER = 0.4  # of a knob's span
_INTERACTION = 2.0  # of the two clocks at their lowest, against the other smooth effects
_LEVEL = 0.1  # the default is one noisy measurement too, which shifts every ratio alike
# Standard deviations of the logs, each with its weight before anything is measured.
_UNFORESEEN = {0.01: 0.5, 0.04: 0.4, 0.2: 0.1}
_TIME_JITTER = {0.002: 0.4, 0.01: 0.4, 0.04: 0.2}
_POWER_JITTER = {0.005: 0.6, 0.025: 0.4}
# Every combination of the three is a hypothesis: hypotheses x 3.
_SCALES = np.array(list(product(_UNFORESEEN, _TIME_JITTER, _POWER_JITTER)))
_LOG_PRIORS = np.log(
    list(product(_UNFORESEEN.values(), _TIME_JITTER.values(), _POWER_JITTER.values()))
).sum(axis=1)
# What an outlier does to time and power: a disturbed run, a stall, or a wrong power reading.
_OUTLIERS = 0.2 * np.array([[1, 0], [1, -0.7], [0, 1]])
_OUTLIER_ODDS = 0.05  # for each measurement
_THREAD_POOLS = ThreadpoolController()


@contextmanager
def _one_thread() -> Iterator[None]:
    """The matrices are small. More threads only spin, and take cores from the measured job."""
    with _THREAD_POOLS.limit(limits=1, user_api="blas"):
        yield


class Evidence(NamedTuple):
    """Arrays are 2 x measured settings: the logs of time and of power, over the default's."""

    indices: Sequence[int]
    logs: Floats
    errors: Floats  # standard errors; 0 where there is no interval


class Draws(NamedTuple):
    curves: Floats  # draws x 2 x settings
    outlier_chances: Floats  # of each measurement


class Posterior:
    @_one_thread()
    def __init__(self, space: SearchSpace, prior: Floats, rng: np.random.Generator) -> None:
        self._prior = prior
        self._rng = rng
        self._nearby = _NEARBY_PHYSICS * (prior - prior.mean(axis=0))
        scaled = np.sqrt(3) * space.distances(slice(None)) / _SMOOTH_OVER
        self._smooth = (1 + scaled) * np.exp(-scaled)  # Matérn 3/2
        # What each clock does alone says little about lowering both.
        both_lowered = np.prod(space.position[0, :2] - space.position[:, :2], axis=1)
        self._smooth += _INTERACTION**2 * np.outer(both_lowered, both_lowered)
        root = np.linalg.cholesky(self._smooth + 1e-6 * np.eye(len(scaled))).astype(np.float32)
        shape = (_DRAWS, 2, len(scaled))
        self._smooth_draws = rng.standard_normal(shape, np.float32) @ root.T
        self._jitter_draws = rng.standard_normal((_DRAWS, 2, len(scaled) + 1), np.float32)
        self._nearby_draws = self._nearby[rng.integers(len(prior), size=_DRAWS)]
        self._nearby_draws += _LEVEL * rng.standard_normal((_DRAWS, 2, 1), np.float32)

    @_one_thread()
    def draws(self, measured: Evidence) -> Draws:
        """Curves that agree with the measurements. Each keeps its outlier, which may be true."""
        at = list(measured.indices)
        curves = len(self._prior)
        # Covariances, from each measured value to each value of a curve.
        nearby = self._nearby[:, :, at].reshape(curves, -1).T @ self._nearby.reshape(curves, -1)
        physics = nearby / curves + np.kron(np.eye(2), np.full(self._smooth[at].shape, _LEVEL**2))
        smooth = np.kron(np.eye(2), self._smooth[at])
        columns = [*at, *(len(self._smooth) + index for index in at)]
        whiteners = _whiteners(measured, physics[:, columns], smooth[:, columns])
        which, curve, outliers = self._components(measured, whiteners)
        unforeseen, jitter = np.split(_SCALES[which, :, None].astype(np.float32), [1], axis=1)
        draws: Floats = self._prior[curve] + self._nearby_draws
        draws += unforeseen * self._smooth_draws
        # Untried settings share their jitter, or the one with the luckiest draws would look best.
        jitter_columns = np.full(len(self._smooth), -1)
        jitter_columns[at] = at
        draws += jitter * self._jitter_draws[:, :, jitter_columns]
        draws[:, :, at] += outliers
        errors = measured.errors * self._rng.standard_normal((_DRAWS, 2, len(at)))
        misses = (measured.logs - draws[:, :, at] - errors).reshape(_DRAWS, -1)
        # A free draw, pulled towards the measurements, is a draw from the posterior.
        for number in np.unique(which):
            own = slice(*np.searchsorted(which, [number, number + 1]))
            scales, whitener = _SCALES[number], whiteners[number]
            covariance = physics + scales[0] ** 2 * smooth
            covariance[range(len(columns)), columns] += np.repeat(scales[1:] ** 2, len(at))
            pull = misses[own] @ whitener.T @ whitener @ covariance
            draws[own] += pull.reshape(len(pull), 2, -1)
        return Draws(draws, outliers.any(axis=1).mean(axis=0))

    def _components(self, measured: Evidence, whiteners: Floats) -> tuple[Indices, Indices, Floats]:
        """For each draw: a hypothesis, a prior curve, and its outlier (2 x measured settings)."""
        count, whiteners = len(measured.indices), whiteners.astype(np.float32)
        misses = measured.logs.astype(np.float32) - self._prior[:, :, list(measured.indices)]
        whitened = whiteners @ misses.reshape(len(misses), -1).T
        sharpness = np.log(np.diagonal(whiteners, axis1=1, axis2=2)).sum(axis=1)
        log_weights = (_LOG_PRIORS + sharpness).astype(np.float32)[:, None]
        log_weights = log_weights - np.einsum("hij,hij->hj", whitened, whitened) / 2
        # An outlier adds a term of rank one to the covariance. The first shape is "no outlier".
        shapes = np.vstack([np.zeros(2 * count), np.kron(_OUTLIERS, np.eye(count))])
        white_shapes = shapes.astype(np.float32) @ whiteners.swapaxes(1, 2)
        precisions = 1 + (white_shapes**2).sum(axis=2, keepdims=True)
        sizes = white_shapes @ whitened / precisions  # hypotheses x shapes x curves
        logs = (precisions * sizes**2 - np.log(precisions)) / 2 + log_weights[:, None]
        logs[:, 1:] += math.log(_OUTLIER_ODDS / len(_OUTLIERS))
        which, shape, curve = np.unravel_index(_resample(logs.ravel()), logs.shape)
        doubts = self._rng.standard_normal(_DRAWS) / np.sqrt(precisions[which, shape, 0])
        outliers = (sizes[which, shape, curve] + doubts)[:, None] * shapes[shape]
        return which, curve, outliers.reshape(_DRAWS, 2, count)


def _whiteners(measured: Evidence, physics: Floats, smooth: Floats) -> Floats:
    """For each hypothesis, the inverse Cholesky factor of the measurements' covariance."""
    noise = (_SCALES[:, 1:, None] ** 2 + measured.errors**2).reshape(len(_SCALES), -1, 1)
    covariances = physics + _SCALES[:, :1, None] ** 2 * smooth + noise * np.eye(len(smooth))
    return np.linalg.inv(np.linalg.cholesky(covariances))


def _resample(log_weights: Floats) -> Indices:
    """Rising indices into the weights."""
    cumulative = np.exp(np.maximum(log_weights - log_weights.max(), -50)).cumsum(dtype=np.float64)
    evenly = (np.arange(_DRAWS) + 0.5) / _DRAWS * cumulative[-1]
    return np.asarray(np.searchsorted(cumulative, evenly))
