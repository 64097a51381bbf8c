import itertools

import numpy as np
import pytest

from wattsweep_analysis.budget.knapsack import best_choice


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.slow
def test_it_equals_brute_force_and_prints_nothing(whole, capfd):
    """Whole numbers make ties, and capacities that are met exactly."""
    for seed in range(60):
        rng = np.random.default_rng(seed)
        steps = rng.uniform(1, 6, (2, rng.integers(1, 6), rng.integers(1, 5)))
        weights, values = (steps.round() if whole else steps).cumsum(axis=2)
        values -= 30 * (seed % 2)  # costs are negative values
        capacity = np.ceil(rng.uniform(weights[:, 0].sum(), weights[:, -1].sum()))
        rows = np.arange(len(weights))
        choices = itertools.product(range(weights.shape[1]), repeat=len(rows))
        best = max(values[rows, c].sum() for c in choices if weights[rows, c].sum() <= capacity)
        columns, gap = best_choice(weights, values, capacity)
        assert weights[rows, columns].sum() <= capacity
        assert (values[rows, columns].sum(), gap) == pytest.approx((best, 0), abs=1e-4)
    assert capfd.readouterr().out == ""
