"""The acquisition function: expected improvement, by Monte Carlo draws from the posterior."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from wattsweep_analysis.curves import Curve, CurvePoint
from wattsweep_analysis.curves.estimate import Z_95
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.search.posterior import Draws, Evidence, Posterior
from wattsweep_analysis.search.prior import sample_prior
from wattsweep_analysis.search.space import Floats, SearchSpace
from wattsweep_core.point import Point
from wattsweep_core.setting import Setting

# Time and power at each setting, as ratios to the default's.
Prediction = Mapping[Setting, tuple[float, float]]
Prior = Callable[[Sequence[Point]], Prediction]

_PRIOR_CURVES = 2048
_PREDICTION_ERROR = 0.15  # of the spread of the prior curves
_FAILURE_REACH = 0.15  # of a knob's span
# A power limit is a coarser way to the clocks that a lock reaches, so it must promise much more.
_LIMIT_DISCOUNT = 0.2
_SUSPICIOUS = 0.5  # the chance of being an outlier
_COST_OF_NO_ANSWER = 10.0
_ROUNDING = 1e-6
_MODELLED = ("time_s", "power_w")  # in the order of the posterior's rows
_RIDGE_PENALTY = 1e-4
_SMALLEST_VALUE = 1e-12  # stands in for 0, which has no logarithm


class Proposal(NamedTuple):
    setting: Setting
    expected_gain: float  # as a fraction of the best cost so far


class Contender(NamedTuple):
    setting: Setting
    chance_within_limits: float
    cost: float  # over the default's


class Proposer:
    def __init__(
        self,
        candidates: Sequence[Setting],
        default: CurvePoint,
        goal: Goal,
        seed: int,
        prediction: Prediction,
    ) -> None:
        self.caution = 0.0  # how far under the slowdown limit a setting must stay
        self._goal = goal
        self._default = default
        self._space = SearchSpace.around(default, candidates, seed)
        self._index = {setting: index for index, setting in enumerate(self._space.settings)}
        rng = np.random.default_rng(seed)
        prior = sample_prior(self._space, _PRIOR_CURVES, rng)
        self._predicted_best = self._blend(prior, prediction)
        self._posterior = Posterior(self._space, prior, rng)
        self._drawn: tuple[Curve, Evidence, Draws] | None = None

    def propose(self, curve: Curve, tried: Sequence[Setting]) -> Proposal | None:
        """None when every setting has been tried."""
        order = [self._index[setting] for setting in tried]
        untried = ~np.isin(np.arange(len(self._index)), order)
        if not untried.any():
            return None
        if self._predicted_best and self._predicted_best not in tried:
            return Proposal(self._predicted_best, math.inf)
        measured, draws = self._draws(curve)
        costs = self._costs(draws.curves, slice(None), curve.points)
        # The best so far is taken within each draw, so that a lucky measurement sets no false bar.
        best = np.minimum(costs[:, measured.indices].min(axis=1), _COST_OF_NO_ANSWER)
        gains = np.maximum(1 - costs / best[:, None], 0).mean(axis=0)
        gains[self._space.limited_beside_locks] *= _LIMIT_DISCOUNT
        failed = [index for index in order if index not in measured.indices]
        gains = gains * self._chance_of_success(failed, measured.indices)
        index = int(np.argmax(np.where(untried, gains, -1)))
        typical_costs = np.median(costs[:, order], axis=0)
        stride = lengthened(self._space, order, typical_costs, index)
        return Proposal(self._space.settings[stride], float(gains[index]))

    def contenders(self, curve: Curve) -> list[Contender]:
        """The measured settings, best first, each judged with the help of its neighbours.

        Under a limit, a job's best setting often lies between two of them, so there all take part.
        """
        measured, (curves, _) = self._draws(curve)
        at = measured.indices
        if curve.cycle is not None and self._goal.max_slowdown is not None:
            at = np.flatnonzero(np.isin(self._space.mem, self._space.mem[list(at)])).tolist()
        draws = curves[:, :, at]
        typical_costs = np.median(self._objective(draws, at, curve.points), axis=0)
        chances = np.isfinite(self._costs(draws, at, curve.points)).mean(axis=0)
        return [
            Contender(self._space.settings[at[place]], float(chances[place]), float(cost))
            for place, cost in sorted(enumerate(typical_costs), key=lambda item: item[1])
        ]

    def suspects(self, curve: Curve) -> list[Setting]:
        """The settings whose measurements may well be outliers."""
        measured, draws = self._draws(curve)
        doubted = compress(measured.indices, draws.outlier_chances > _SUSPICIOUS)
        return [self._space.settings[index] for index in doubted]

    def _draws(self, curve: Curve) -> tuple[Evidence, Draws]:
        """Kept for as long as the curve is the same."""
        if self._drawn is None or self._drawn[0] is not curve:
            measured = self._measured(curve.points)
            self._drawn = curve, measured, self._posterior.draws(measured)
        return self._drawn[1:]

    def _blend(self, prior: Floats, prediction: Prediction) -> Setting | None:
        """Move half of the prior curves near the prediction, and return its best setting.

        The other half takes over if measurements contradict it.
        """
        known = {
            self._index[setting]: ratios
            for setting, ratios in prediction.items()
            if self._index.get(setting) and all(0 < ratio < math.inf for ratio in ratios)
        }
        if not known:
            return None
        at, logs = list(known), np.log(list(known.values())).T
        half = prior[: len(prior) // 2]
        half[:, :, at] = logs + _PREDICTION_ERROR * (half - half.mean(axis=0))[:, :, at]
        costs = self._costs(logs[None], at, [self._default])[0]
        return self._space.settings[at[int(costs.argmin())]] if costs.min() < 1 else None

    def _measured(self, points: Sequence[CurvePoint]) -> Evidence:
        indices, logs, margins = [], [], []
        for point in sorted(points, key=lambda point: self._index[point.setting]):
            if point.energy_ratio:
                time, energy = point.time_ratio, point.energy_ratio
                indices.append(self._index[point.setting])
                logs.append((time.log, energy.log - time.log))
                margins.append((time.margin or 0.0, energy.margin or 0.0))
        return Evidence(indices, np.array(logs).T, np.array(margins).T / Z_95)

    def _objective(
        self, logs: Floats, at: Sequence[int] | slice, points: Sequence[CurvePoint]
    ) -> Floats:
        """Over the default's, for curves x settings."""
        default_w, measured_w = self._default.power_w or 1.0, self._default.host_power_w
        host = self._goal.counted_host_w(measured_w) / default_w
        hosts: Floats | float = host
        if self._goal.host_is_measured and measured_w:
            rise = np.expm1(self._log_ratios("host_power_w", logs, at, points))
            hosts = host + rise * measured_w / default_w
        if not self._goal.objective.energy_exponent:
            return np.exp(logs[:, 0])
        time_factor = np.exp(logs[:, 0] * (1 + self._goal.objective.time_exponent))
        objective: Floats = (np.exp(logs[:, 1]) + hosts) / (1 + host) * time_factor
        return objective

    def _costs(
        self, logs: Floats, at: Sequence[int] | slice, points: Sequence[CurvePoint]
    ) -> Floats:
        """The objective at the settings `at`, made infinite past a limit."""
        costs = self._objective(logs, at, points)
        for limit in self._goal.all_limits:
            if (at_default := self._default.value(limit.quantity)) is not None:
                ceiling = _log_ratio(limit.ceiling(at_default), at_default) + _ROUNDING
                if limit.quantity == "time_s":
                    ceiling -= self.caution
                costs[self._log_ratios(limit.quantity, logs, at, points) > ceiling] = np.inf
        return costs

    def _log_ratios(
        self, quantity: str, logs: Floats, at: Sequence[int] | slice, points: Sequence[CurvePoint]
    ) -> Floats:
        """Any quantity over the default's, for curves x settings.

        One that the posterior does not model comes from a ridge regression on time and power. Its
        residuals are interpolated by inverse distance, so it agrees with what was measured.
        """
        if quantity in _MODELLED:
            return logs[:, _MODELLED.index(quantity)]
        values = {
            self._index[point.setting]: value
            for point in points
            if (value := point.value(quantity)) is not None
        }
        measured = self._measured([p for p in points if self._index[p.setting] in values])
        targets = np.array([_log_ratio(values[index], values[0]) for index in measured.indices])
        inputs = measured.logs
        slopes = np.linalg.solve(inputs @ inputs.T + _RIDGE_PENALTY * np.eye(2), inputs @ targets)
        weights = 1 / (self._space.distances(measured.indices)[:, at] ** 2 + 1e-12)
        ratios: Floats = slopes @ logs + (targets - slopes @ inputs) @ weights / weights.sum(axis=0)
        return ratios

    def _chance_of_success(self, failed: Sequence[int], measured: Sequence[int]) -> Floats:
        """A setting near a failed one is likely to fail, as is a memory clock that never worked."""
        nearness = np.exp(-((self._space.distances(failed) / _FAILURE_REACH) ** 2))
        chance: Floats = np.prod(1 - 0.98 * nearness, axis=0)
        mem = self._space.mem
        for index in failed:
            if mem[index] not in mem[list(measured)]:
                chance[mem == mem[index]] *= 0.05
        return chance


def _log_ratio(value: float, at_default: float) -> float:
    return math.log(max(value, _SMALLEST_VALUE) / max(at_default, _SMALLEST_VALUE))


_CREEP = 0.04  # a step shorter than this part of a knob's span
_REAL_GAIN = 0.004  # smaller ones are the floor of a valley, or luck
_SPEED_UP = 3


def lengthened(space: SearchSpace, tried: Sequence[int], costs: Floats, proposed: int) -> int:
    """After two short steps that both paid, a third the same way is made longer.

    It keeps the search from creeping towards a cliff, where the posterior is too smooth, and
    goes at most halfway to whatever was tried beyond it. `costs` are those of `tried`.
    """
    if len(tried) < 4 or costs[-1] > costs.min() or not np.isfinite(costs[-3:]).all():
        return proposed
    steps = np.diff(space.position[[*tried[-3:], proposed]], axis=0)
    lengths = np.linalg.norm(steps, axis=1)
    paid = (costs[-2:] < costs[-3:-1] * (1 - _REAL_GAIN)).all()
    if not paid or lengths[1:].max() > _CREEP or (steps @ steps[1]).min() <= 0:
        return proposed
    here, direction = space.position[tried[-1]], steps[1] / lengths[1]
    ahead = (space.position[list(tried)] - here) @ direction
    length = min([_SPEED_UP * lengths[1], *ahead[ahead > 0] / 2])
    misses = np.linalg.norm(space.position - (here + length * direction), axis=1)
    misses[list(tried)] = np.inf
    return int(misses.argmin())
