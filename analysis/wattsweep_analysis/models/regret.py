"""Chooses a setting by expected regret, since the lowest point of a prediction is partly its error.

Each training workload gives one curve that a new workload might have:

    its measured curve + trust * (the new prediction - its own prediction while held out)

A trust of 1 adds that workload's errors to the prediction, and 0 ignores the prediction. Levels of
trust are averaged, weighted by how well each chooses for training workloads of another fold.
"""

from collections.abc import Sequence

import numpy as np

from wattsweep_analysis.models.observation import Array, Floats, Stored

_TRUSTS = np.linspace(0, 1, 5)[:, None, None]
_FEWEST_WORKLOADS = 5


class RegretModel(Stored):
    """Curves are logarithms of energy: (workloads, settings), NaN where unknown."""

    predicted: Array
    measured: Array
    trust_weights: Array

    @classmethod
    def fit(cls, measured: Floats, errors: Floats, folds: Sequence[int]) -> "RegretModel | None":
        """Each workload has the errors made while its fold was held out. None with too few."""
        usable = np.isfinite(errors).any(axis=1)
        measured, fold_of = measured[usable], np.array(folds)[usable]
        if len(measured) < _FEWEST_WORKLOADS or len(set(fold_of)) < 2:
            return None
        predicted = measured + np.nan_to_num(errors[usable])  # the given row has no error
        regrets = np.empty((len(measured), len(_TRUSTS)))
        for row, fold in enumerate(fold_of):
            others = fold_of != fold
            expected = _expected(predicted[row], predicted[others], measured[others])
            regrets[row] = _regrets(measured[row])[np.nanargmin(expected, axis=1)]
        means, standard_error = regrets.mean(axis=0), regrets.std() / len(regrets) ** 0.5
        weights = np.exp((means.min() - means) / max(standard_error, 1e-9))
        return cls(predicted=predicted, measured=measured, trust_weights=weights / weights.sum())

    def expected_regrets(self, log_energy: Floats) -> Floats:
        """At each setting of a predicted curve, as a fraction. NaN where that has no energy."""
        expected: Floats = self.trust_weights @ _expected(log_energy, self.predicted, self.measured)
        return expected


def _expected(curve: Floats, predicted: Floats, measured: Floats) -> Floats:
    """(trusts, settings). Where a training workload was not measured, the prediction stands in."""
    regrets = _regrets(measured + _TRUSTS * (curve - predicted))
    means: Floats = np.where(np.isnan(regrets), _regrets(curve), regrets).mean(axis=1)
    return means


def _regrets(log_energies: Floats) -> Floats:
    regrets: Floats = np.expm1(log_energies - np.fmin.reduce(log_energies, axis=-1, keepdims=True))
    return regrets
