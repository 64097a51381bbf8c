"""The multiple-choice knapsack problem: one item from each row, for the most value in a capacity.

A Lagrangian relaxation gives a bound and a good choice. Items whose reduced cost exceeds the
distance between the two are in no better choice, and SciPy's HiGHS solves for the rest.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import LinearConstraint, milp
from scipy.sparse import csr_matrix

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

ROUNDING = 1e-9  # a choice that fills the capacity exactly fits
_LONGEST_SEARCH_S = 2.0
_BISECTIONS = 60
_GOOD_ENOUGH = 1e-6  # of the value; far below what any measurement resolves


class Choice(NamedTuple):
    columns: Indices
    gap: float  # no choice has more value by a larger fraction


def best_choice(weights: Floats, values: Floats, capacity: float) -> Choice:
    """Both are rows x items, rising along each row, and a short row repeats its last item.

    The first items must fit.
    """
    capacity *= 1 + ROUNDING
    rows = np.arange(len(weights))
    price = _price_of_weight(weights, values, capacity)
    profits = values - price * weights
    bound = profits.max(axis=1).sum() + price * capacity
    columns = _filled(profits.argmax(axis=1), weights, values, capacity)
    value = values[rows, columns].sum()
    if bound - value > _GOOD_ENOUGH * abs(value):
        is_open = profits.max(axis=1, keepdims=True) - profits <= bound - value
        is_open[:, 1:] &= np.diff(weights) > 0
        is_open[rows, columns] = True
        found, found_bound = _solve(is_open, weights, values, capacity)
        bound = min(bound, found_bound)
        if found is not None and values[rows, found].sum() > value:
            columns, value = found, values[rows, found].sum()
    return Choice(columns, max(float((bound - value) / abs(value)), 0.0))


def _price_of_weight(weights: Floats, values: Floats, capacity: float) -> float:
    """The lowest at which the most profitable items fit together."""
    rows = np.arange(len(weights))
    added = np.diff(weights)
    slopes = np.diff(values)[added > 0] / added[added > 0]
    low, high = 0.0, 2 * float(slopes.max(initial=0.0))
    for _ in range(_BISECTIONS):
        price = (low + high) / 2
        fits = weights[rows, (values - price * weights).argmax(axis=1)].sum() <= capacity
        low, high = (low, price) if fits else (price, high)
    return high


def _filled(columns: Indices, weights: Floats, values: Floats, capacity: float) -> Indices:
    """Spends what is left on the changes that bring the most value for their weight."""
    rows = np.arange(len(weights))
    left = capacity - weights[rows, columns].sum()
    added = weights - weights[rows, columns, None]
    gained = values - values[rows, columns, None]
    at_rows, at_columns = np.nonzero((added > 0) & (added <= left))
    slopes = gained[at_rows, at_columns] / added[at_rows, at_columns]
    for at in np.argsort(-slopes):
        row, column = at_rows[at], at_columns[at]
        if 0 < (more := weights[row, column] - weights[row, columns[row]]) <= left:
            columns[row], left = column, left - more
    return columns


def _solve(
    is_open: NDArray[np.bool_], weights: Floats, values: Floats, capacity: float
) -> tuple[Indices | None, float]:
    """The best choice that HiGHS finds among the open items, and its bound on the value."""
    columns: Indices = is_open.argmax(axis=1)
    is_settled = is_open.sum(axis=1) == 1
    settled = (np.flatnonzero(is_settled), columns[is_settled])
    rows, items = np.nonzero(is_open & ~is_settled[:, None])
    if not len(rows):
        return columns, values[settled].sum()
    numbers = np.unique(rows, return_inverse=True)[1]
    one_each = csr_matrix((np.ones(len(rows)), (numbers, np.arange(len(rows)))))
    result = milp(
        -values[rows, items],
        integrality=np.ones(len(rows)),
        bounds=(0, 1),
        constraints=[
            LinearConstraint(one_each, 1, 1),
            LinearConstraint(weights[rows, items][None], ub=capacity - weights[settled].sum()),
        ],
        options={"mip_rel_gap": 0, "time_limit": _LONGEST_SEARCH_S, "presolve": False},
    )
    if result.x is None:
        return None, np.inf
    taken = result.x > 0.5
    columns[rows[taken]] = items[taken]
    # The solver's tolerance is wider than ours.
    fits = weights[np.arange(len(weights)), columns].sum() <= capacity
    return columns if fits else None, values[settled].sum() - result.mip_dual_bound
