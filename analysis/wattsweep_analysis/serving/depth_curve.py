"""How a figure changes with the setting, at like load: Bayesian regression on a linear spline.

    measured = (covariates @ costs) * exp(exposure @ slopes)

The covariates say what was asked of the server, and the exposure at which depths it was done.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wattsweep_analysis.serving.history import Floats

_KNOT_SPACING = 0.08
_KNOTS = np.arange(16) * _KNOT_SPACING
_WIDTHS = np.append(np.diff(_KNOTS), np.inf)
_LIKENESS = np.exp(-np.abs(_KNOTS[:, None] - _KNOTS) / 0.25)
_ROUNDS = 3
_MOST_CORRELATION = 0.8


class Prior(NamedTuple):
    """Of the slope of log(figure) over depth."""

    slope: float
    common_sd: float  # of the whole curve's slope
    local_sd: float  # of one stretch against the rest


def exposure(depths: ArrayLike) -> Floats:
    """For each depth, how far it reaches into each stretch of the spline."""
    reach: Floats = np.clip(np.asarray(depths)[..., None] - _KNOTS, 0.0, _WIDTHS)
    return reach


def mean_over(edges_s: Floats, values: Floats, starts_s: Floats, ends_s: Floats) -> Floats:
    """The mean in each span of a figure that is constant between edges."""
    totals = np.concatenate(([0.0], np.cumsum(values * np.diff(edges_s))))
    starts_s = np.maximum(starts_s, 0.0)
    ends_s = np.maximum(ends_s, starts_s + 1e-6)
    rise = np.interp(ends_s, edges_s, totals) - np.interp(starts_s, edges_s, totals)
    means: Floats = rise / (ends_s - starts_s)
    return means


def exposure_over(edges_s: Floats, depths: Floats, starts_s: Floats, ends_s: Floats) -> Floats:
    means = np.zeros((len(starts_s), len(_KNOTS)))
    for column in np.flatnonzero(depths.max() > _KNOTS):
        reach = np.clip(depths - _KNOTS[column], 0.0, _WIDTHS[column])
        means[:, column] = mean_over(edges_s, reach, starts_s, ends_s)
    return means


def summed(groups: Any, values: Floats) -> Floats:
    """Adds up the rows of each group. `groups` never falls."""
    sums: Floats = np.add.reduceat(values, np.flatnonzero(np.diff(groups, prepend=-1)), axis=0)
    return sums


@dataclass(frozen=True)
class DepthCurve:
    costs: Floats  # of each covariate, at the default
    slopes: Floats
    covariance: Floats

    def ratio(self, depths: ArrayLike, caution: float = 0.0) -> Floats:
        """To the default, raised by `caution` standard deviations."""
        logs = exposure(_GRID) @ self.slopes + caution * self.log_sd(_GRID)
        ratios: Floats = np.exp(np.interp(np.asarray(depths), _GRID, logs))
        return ratios

    def log_sd(self, depths: ArrayLike) -> Floats:
        reach = exposure(depths)
        deviations: Floats = np.sqrt((reach @ self.covariance * reach).sum(axis=-1))
        return deviations


_GRID = np.append(np.arange(33) * _KNOT_SPACING / 2, 4.0)


def fit_curve(
    measured: Floats, covariates: Floats, exposures: Floats, spreads: Floats, prior: Prior
) -> DepthCurve:
    """Rows are in order of time. `spreads` are their standard deviations, but for one factor."""
    prior_covariance = prior.common_sd**2 + prior.local_sd**2 * _LIKENESS
    precision = np.linalg.inv(prior_covariance)
    slopes, covariance = np.full(len(_KNOTS), prior.slope), prior_covariance
    measured, covariates = measured / spreads, covariates / spreads[:, None]
    sizes = np.sqrt((covariates**2).sum(axis=0)) + 1e-300
    covariates = covariates / sizes
    spare_rows = len(measured) - covariates.shape[1] - 1
    costs = np.zeros(covariates.shape[1])
    for _ in range(_ROUNDS if len(measured) else 0):
        design = covariates * np.exp(exposures @ slopes)[:, None]
        inverse = np.linalg.pinv(design.T @ design, rcond=1e-9, hermitian=True)
        costs = inverse @ design.T @ measured
        if spare_rows < 4:
            break
        fitted = design @ costs
        residuals = measured - fitted
        # Only that part of the exposure counts which the covariates do not explain.
        gradient = fitted[:, None] * exposures
        gradient -= design @ (inverse @ (design.T @ gradient))
        variance = _long_run_variance(residuals, spare_rows) + 1e-6 * float(np.mean(fitted**2))
        if not variance:
            break
        covariance = np.linalg.inv(gradient.T @ gradient / variance + precision)
        pull = gradient.T @ residuals / variance - precision @ (slopes - prior.slope)
        slopes = np.clip(slopes + covariance @ pull, -12.0, 12.0)
    return DepthCurve(costs / sizes, slopes, covariance)


def _long_run_variance(residuals: Floats, spare_rows: int) -> float:
    """Widened for neighbours that err alike, and for being estimated from few rows."""
    if not (squares := float(residuals @ residuals)):
        return 0.0
    likeness = min(max(float(residuals[1:] @ residuals[:-1]) / squares, 0.0), _MOST_CORRELATION)
    return squares / (spare_rows - 2) * (1 + likeness) / (1 - likeness)
