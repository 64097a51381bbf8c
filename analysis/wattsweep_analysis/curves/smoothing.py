"""Separates a noisy series from its noise, without rounding off its knees, steps and cliffs.

The method is Bayesian model averaging over cubic smoothing splines, as Gaussian processes:

    y = a + b x + spline(x) + features(x) + noise

A feature is a knee, a step or one odd row. Features are added by forward selection for as long as
the marginal likelihood rises. The last one, the noise and the spline's stiffness are averaged
over, so that the covariance includes the doubt about them. x and y are logarithms, which gives
the priors below a meaning on any GPU.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Each noise is paired with each bend: how far the slope wanders while x rises by 1.
# The largest is that of power, which turns up with the voltage and then flattens at its limit.
_NOISES, _BENDS = np.repeat(np.geomspace(0.0005, 0.16, 12), 3), np.tile([0.2, 1.0, 4.0], 12)
_ROWS_THAT_SHOW_THE_NOISE = 40
# The usual size of each kind of feature, and its odds against there being no further feature.
_KNEE, _STEP, _ODD_ROW = (1.0, 1.0), (0.25, 0.3), (0.25, 0.3)
_MOST_FEATURES = 16
_DRAWS = (np.arange(12) + 0.5) / 12  # quantiles, so that the same table gives the same answer


class Smoothed(NamedTuple):
    """The covariance of the values is noise² I - V diag(removed) V.T + added.T @ added."""

    values: Floats
    noise: float  # the standard deviation of one row
    variances: Floats
    vectors: Floats  # V
    removed: Floats  # by the spline
    added: Floats  # by the features, and by the differences between models

    def covariances_with(self, row: int) -> Floats:
        covariances: Floats = self.added[:, row] @ self.added
        covariances -= self.vectors @ (self.removed * self.vectors[row])
        covariances[row] += self.noise**2
        return covariances


class _Basis(NamedTuple):
    """The spline's eigenvectors, in which every model without features is diagonal."""

    vectors: Floats  # rows x components; they leave out the straight line
    squares: Floats  # of the vectors
    noises: Floats  # of each model
    precisions: Floats  # models x components
    log_determinants: Floats  # of the precisions
    features: Floats  # components x features, each at its usual size; the first is "none"
    log_odds: Floats
    spreads: Floats  # models x features: 1 + a feature's squared length under that precision
    log_spreads: Floats


class _Stage(NamedTuple):
    """All the models that have the features taken so far, and at most one more."""

    taken: Floats  # features x models x components; each lowers the precision by its square
    spreads: Floats
    weights: Floats  # models x features, to be multiplied by exp(log_scale)
    log_scale: float

    @property
    def log_evidence(self) -> float:
        return float(np.log(self.weights.sum())) + self.log_scale


def smooth(x: tuple[float, ...], y: Floats) -> Smoothed:
    """`x` must not fall."""
    basis = _with_likely_noises(_basis(x), y)
    components = y @ basis.vectors
    stage = _select_features(basis, components)
    cumulative = stage.weights.cumsum()
    drawn = cumulative.searchsorted(_DRAWS * cumulative[-1])
    models, features = np.divmod(drawn, stage.weights.shape[1])
    precisions, taken = basis.precisions[models], stage.taken[:, models]
    last = _times_precision(precisions, taken, basis.features.T[features])
    taken = np.concatenate([taken, [last / np.sqrt(stage.spreads[models, features])[:, None]]])
    whitened = _times_precision(precisions, taken, components)
    variances = basis.noises[models, None] ** 2
    fits = y - (variances * whitened) @ basis.vectors.T
    values = fits.sum(axis=0) / len(fits)
    # The grid of noises is coarse, and the residuals say how far off it is.
    scale = (whitened @ components).sum() / whitened.size
    variance = float(scale * variances.sum() / len(fits))
    removed = scale * (variances**2 * precisions).sum(axis=0) / len(fits)
    by_features = (taken * variances).reshape(-1, len(components)) @ basis.vectors.T
    added = np.concatenate([by_features * scale**0.5, fits - values]) / len(fits) ** 0.5
    diagonal = variance - basis.squares @ removed + np.einsum("ij,ij->j", added, added)
    return Smoothed(values, variance**0.5, diagonal, basis.vectors, removed, added)


def _with_likely_noises(basis: _Basis, y: Floats) -> _Basis:
    """To save time. In a long series, second differences leave few of the models any weight."""
    if len(y) < _ROWS_THAT_SHOW_THE_NOISE:
        return basis
    wiggles = np.sort(abs(y[2:] - 2 * y[1:-1] + y[:-2])) / 6**0.5
    least, most = wiggles[len(wiggles) // 2] / 2, 1.5 * (wiggles @ wiggles / len(wiggles)) ** 0.5
    start, end = _NOISES.searchsorted((least, most))
    kept = slice(min(start, len(_NOISES) - 3), max(end, start + 3))
    return basis._replace(
        noises=basis.noises[kept],
        precisions=basis.precisions[kept],
        log_determinants=basis.log_determinants[kept],
        spreads=basis.spreads[kept],
        log_spreads=basis.log_spreads[kept],
    )


def _times_precision(precisions: Floats, taken: Floats, vectors: Floats) -> Floats:
    product: Floats = precisions * vectors
    if len(taken):
        product -= (taken * (taken * vectors).sum(axis=2, keepdims=True)).sum(axis=0)
    return product


def _select_features(basis: _Basis, components: Floats) -> _Stage:
    taken, spreads = np.empty((0, *basis.precisions.shape)), basis.spreads
    log_priors = basis.log_determinants / 2
    best = None
    while True:
        whitened = _times_precision(basis.precisions, taken, components)
        log_spreads = np.log(spreads) if len(taken) else basis.log_spreads
        logs = ((whitened @ basis.features) ** 2 / spreads - log_spreads) / 2 + basis.log_odds
        logs += (log_priors - whitened @ components / 2)[:, None]
        top = float(logs.max())
        # The floor keeps exp() from subnormal numbers, which are slow.
        stage = _Stage(taken, spreads, np.exp(np.maximum(logs - top, -40.0)), top)
        if best and stage.log_evidence <= best.log_evidence:
            return best
        best, shares = stage, stage.weights.sum(axis=0)
        if shares[0] > 0.05 * shares.sum() or len(taken) == _MOST_FEATURES:
            return best
        feature = int(shares[1:].argmax()) + 1
        spread = spreads[:, feature]
        update = _times_precision(basis.precisions, taken, basis.features[:, feature])
        update /= np.sqrt(spread)[:, None]
        # Its neighbours would have done nearly as well, and their odds count too.
        odds = basis.log_odds[feature] + np.log(shares[1:].sum() / shares[feature]) / 2
        log_priors = log_priors + odds - np.log(spread) / 2
        spreads = np.maximum(spreads - (update @ basis.features) ** 2, 1.0)
        taken = np.concatenate([taken, [update]])


@lru_cache(maxsize=16)  # the workloads of a table mostly share their settings
def _basis(x: tuple[float, ...]) -> _Basis:
    at = np.array(x) - x[0]
    lower, upper = np.minimum.outer(at, at), np.maximum.outer(at, at)
    spline = lower**2 * (3 * upper - lower) / 6  # the integrated Wiener process
    curved = np.linalg.qr(np.vander(at, 2), mode="complete")[0][:, 2:]
    eigenvalues, rotation = np.linalg.eigh(curved.T @ spline @ curved)
    vectors = curved @ rotation
    precisions = 1 / (_NOISES[:, None] ** 2 + np.outer(_BENDS**2, np.maximum(eigenvalues, 0)))
    kinds = [
        (np.zeros((len(at), 1)), (0.0, 1.0)),
        (np.maximum(at[:, None] - at[1:-1], 0), _KNEE),
        (np.tri(len(at))[:, 1:], _STEP),
        (np.eye(len(at))[:, 1:-1], _ODD_ROW),
    ]
    features = vectors.T @ np.hstack([shapes * size for shapes, (size, _) in kinds])
    odds = np.concatenate([np.full(s.shape[1], odds / s.shape[1]) for s, (_, odds) in kinds])
    spreads = 1 + precisions @ features**2
    determinants = np.log(precisions).sum(axis=1)
    return _Basis(
        vectors,
        vectors**2,
        _NOISES,
        precisions,
        determinants,
        features,
        np.log(odds),
        spreads,
        np.log(spreads),
    )
