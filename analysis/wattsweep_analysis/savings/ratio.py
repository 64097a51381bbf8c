"""How much more the jobs on a profile would have taken at the default.

The estimate is the stratified difference in means. The interval inverts the randomisation test of
"each job would have taken r times as much", with that test's exact variance and a normal quantile.
As in Fieller's theorem, the bounds are the roots of a quadratic in r.
"""

import math
from typing import NamedTuple

import numpy as np

from wattsweep_analysis.curves.estimate import Z_95
from wattsweep_analysis.savings.jobs import Bools, Floats, Ints

FEWEST_JOBS = 10  # on each side
_WIDEST_MARGIN = 0.5


class Ratio(NamedTuple):
    """The total at the default over the total on the profile."""

    value: float
    low: float
    high: float


def default_over_profile(amount: Floats, kind: Ints, on_profile: Bools) -> Ratio | None:
    """Each kind must have jobs on both sides. None if they are too few for their spread."""
    if min(on_profile.sum(), (~on_profile).sum()) < FEWEST_JOBS:
        return None
    kind = np.unique(kind, return_inverse=True)[1]
    (n_p, sum_p, squares_p), (n_d, sum_d, squares_d) = (
        [np.bincount(kind, side * amount**power) for power in (0, 1, 2)]
        for side in (on_profile, ~on_profile)
    )
    at_default, at_profile = float(n_p @ (sum_d / n_d)), float(sum_p.sum())
    # The variance of at_default - r * at_profile is of_default - 2 r joint + r^2 of_profile.
    n = n_p + n_d
    weight = n_p * n / (n_d * (n - 1))
    of_default = float(weight @ (squares_d - sum_d**2 / n))
    of_profile = float(weight @ (squares_p - sum_p**2 / n))
    joint = float(weight @ (sum_p * sum_d / n))
    # Judged on both sides together, which is the same whichever jobs drew what. To answer only
    # when the interval itself came out narrow would favour the draws that mislead.
    margin = Z_95 * math.sqrt(max(of_default - 2 * joint + of_profile, 0.0))
    if margin > _WIDEST_MARGIN * float(n_p @ ((sum_p + sum_d) / n)):
        return None
    a = at_profile**2 - Z_95**2 * of_profile
    b = at_default * at_profile - Z_95**2 * joint
    c = at_default**2 - Z_95**2 * of_default
    if min(a, b, c) <= 0:  # the interval would reach zero or infinity
        return None
    root = math.sqrt(max(b**2 - a * c, 0.0))
    return Ratio(at_default / at_profile, (b - root) / a, (b + root) / a)
