"""One table's regret, for the search at its target budget and for every strategy at each budget."""

from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from benchmarks.regret.ours import search_order, tuned_points
from benchmarks.regret.rivals import even_grid, optuna_order, random_order
from wattsweep_analysis.goal import Goal

GOALS = (Goal(), Goal(max_slowdown=0.05))
BUDGETS = range(3, 9)
_RANDOM_ORDERS_A_SEED = 3


class Target(NamedTuple):
    max_points: int = 8
    regrets: tuple[float | None, float | None] = (0.01, 0.015)  # one for each goal


TARGETS = {
    "a100-spec-accel": Target(6, (0.015, 0.02)),  # about 1% of noise
    "v100-ten-features-micro": Target(8, (None, None)),  # these two have faulty rows
    "v100-ten-features-real": Target(8, (None, None)),
}
MOST_OVERSHOOT = 0.01
FEW_POINTS = Target(4)  # for the large tables
_SETTINGS_OF_A_LARGE_TABLE = 20


def is_large(cases):
    return max(len(case.rows) for case in cases) >= _SETTINGS_OF_A_LARGE_TABLE


def is_sound(name):
    return TARGETS.get(name, Target()).regrets[0] is not None


class Tuned(NamedTuple):
    regret: float  # the mean over workloads and seeds
    worst_seed_regret: float
    overshoot: float


def seeds_for(cases):
    """A table with few workloads is searched with more seeds, so that luck does not decide."""
    return range(min(max(60 // len(cases), 1), 10))


def tuned(cases, goal, max_points, seeds) -> Tuned:
    """The whole of `tune`: search, confirmation and `recommend`."""
    scores = np.array(
        [[c.score(tuned_points(c, goal, max_points, seed), goal) for c in cases] for seed in seeds]
    )
    by_seed = scores[:, :, 0].mean(axis=1)
    return Tuned(by_seed.mean(), by_seed.max(), scores[:, :, 1].max())


def regret_curves(cases, goal, seeds) -> dict[str, np.ndarray]:
    """Each strategy's mean regret at each budget."""

    def mean_curve(order_for, seeds):
        orders = [(case, order_for(case, seed)) for case in cases for seed in seeds]
        return np.mean([_curve(case, order, goal) for case, order in orders], axis=0)

    grids = [[c.score_settings(even_grid(c, n), goal).regret for n in BUDGETS] for c in cases]
    curves = {
        "wattsweep": mean_curve(lambda c, seed: search_order(c, goal, BUDGETS[-1], seed), seeds),
        "even grid": np.mean(grids, axis=0),
        "random": mean_curve(random_order, range(len(seeds) * _RANDOM_ORDERS_A_SEED)),
    }
    if find_spec("optuna"):
        curves["Optuna"] = mean_curve(lambda c, s: optuna_order(c, goal, BUDGETS[-1], s), seeds)
    return curves


def _curve(case, order, goal):
    return [case.score_settings(order[:budget], goal).regret for budget in BUDGETS]
