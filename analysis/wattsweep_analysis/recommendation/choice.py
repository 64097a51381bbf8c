"""Which point of a curve serves a goal best."""

from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wattsweep_analysis.curves import Curve, CurvePoint, Estimate
from wattsweep_analysis.curves.estimate import Z_95
from wattsweep_analysis.curves.points import Estimates, PointArrays
from wattsweep_analysis.goal import Goal, Limit
from wattsweep_analysis.recommendation.host import energy_with_host
from wattsweep_analysis.recommendation.result import Verdict
from wattsweep_analysis.recommendation.wording import latency_name
from wattsweep_core.quantities import number, percent, quantity
from wattsweep_core.text import some_of

_FALSE_ALARMS = 0.05  # how often a workload with nothing to save may get a recommendation
SAVING_WORTH_KNOWING = 0.03  # "keep the default" must rule out a saving of this size


class Option(NamedTuple):
    """A point as the goal sees it. Ratios are to the default, and count the host."""

    point: CurvePoint
    energy_ratio: Estimate
    cost_ratio: Estimate
    allowed: bool


class Decision(NamedTuple):
    verdict: Verdict
    reason: str
    option: Option | None = None  # only when the verdict is to change


def ranked_options(curve: Curve, goal: Goal) -> list[Option]:
    """Every point that has an energy, the cheapest first. The faster one wins a tie."""
    ranking = _rank(curve, goal)
    return [ranking.option(row) for row in ranking.rows] if ranking else []


class _Ranking(NamedTuple):
    points: PointArrays
    energy: Estimates
    cost: Estimates
    is_allowed: NDArray[np.bool_]
    rows: NDArray[np.intp]  # of the points that have an energy, the cheapest first

    def option(self, row: int) -> Option:
        point = self.points.point_at(int(row))
        return Option(point, self.energy.at(row), self.cost.at(row), bool(self.is_allowed[row]))


def _rank(curve: Curve, goal: Goal) -> _Ranking | None:
    if curve.default is None or curve.default.power_w is None:
        return None
    points = PointArrays.of(curve.points)
    time, energy, exponent = (
        points.time,
        energy_with_host(points, goal),
        goal.objective.time_exponent,
    )
    # Energy is power x time, so their errors go together and the margins add.
    margins = energy.margins + exponent * np.fmax(time.margins, 0)
    cost = Estimates(energy.values * time.values**exponent, margins)
    if not goal.objective.energy_exponent:
        cost = Estimates(np.where(np.isnan(energy.values), np.nan, time.values), time.margins)
    is_allowed = np.ones(len(points), np.bool_)
    for limit in goal.all_limits:
        values = points.values(limit.quantity)
        is_allowed &= values <= limit.highest_allowed(values[points.default_row])
    rows = np.lexsort((time.values, cost.values))
    return _Ranking(points, energy, cost, is_allowed, rows[~np.isnan(cost.values[rows])])


def choose(curve: Curve, goal: Goal) -> Decision:
    if curve.problem:
        return Decision(Verdict.NO_DATA, curve.problem)
    if (ranking := _rank(curve, goal)) is None:
        return Decision(Verdict.NO_DATA, "There is no power or energy reading for the default.")
    default, limits = ranking.points.default, goal.all_limits
    at_default = [default.value(limit.quantity) for limit in limits]
    if None in at_default:
        return Decision(Verdict.NO_DATA, _lack(limits[at_default.index(None)], default))
    broken = [
        (limit, v) for limit, v in zip(limits, at_default, strict=True) if not limit.allows(v, v)
    ]
    allowed = ranking.rows[ranking.is_allowed[ranking.rows]]
    best = f"The least {goal.objective.noun}" + (f" within {goal.limits}." if goal.limits else ".")
    if not len(allowed):
        reason = f"No measured setting stays within {goal.limits}."
        if broken and broken[0][0].latency_target:
            reason += f" {_over(*broken[0])}"
        return Decision(Verdict.LIMITS_UNMET, reason)
    if broken:
        return Decision(Verdict.CHANGE, f"{best} {_over(*broken[0])}", ranking.option(allowed[0]))
    # Bonferroni's correction, since among many settings one looks good by luck. The points of a
    # fit rise and fall together, and get no such chances of their own.
    rivals = 1 if curve.noise else max(len(allowed) - 1, 1)
    z = max(Z_95, NormalDist().inv_cdf(1 - _FALSE_ALARMS / rivals))
    doubts = np.fmax(ranking.cost.margins[allowed], 0) * z / Z_95
    if len(winners := allowed[np.log(ranking.cost.values[allowed]) + doubts < 0]):
        return Decision(Verdict.CHANGE, best, ranking.option(winners[0]))
    return Decision(Verdict.KEEP_DEFAULT, _why_keep(ranking, ranking.option(allowed[0]), goal))


def choose_on_fit(fit: Curve, goal: Goal) -> Decision:
    """The default is kept only if the noise does not hide a setting that is worth having."""
    choice = choose(fit, goal)
    if choice.verdict is not Verdict.KEEP_DEFAULT:
        return choice
    if (ranking := _rank(fit, replace(goal, max_slowdown=None))) is None:
        return choice
    least_costs, least_times = (
        own.values / np.exp(np.fmax(own.margins, 0)) for own in (ranking.cost, ranking.points.time)
    )
    is_open = ranking.is_allowed & (least_costs < 1 - SAVING_WORTH_KNOWING)
    if goal.max_slowdown is not None:
        is_open &= least_times <= 1 + goal.max_slowdown
    if not len(rows := ranking.rows[is_open[ranking.rows]]):
        return choice
    option = ranking.option(rows[0])
    energy, time = option.energy_ratio, option.point.time_ratio
    return Decision(
        Verdict.INCONCLUSIVE,
        f"The rows scatter too much to tell: {option.point.setting} saves "
        f"{percent(1 - energy.value, energy.low, energy.high)} and is "
        f"{percent(time.value - 1, time.low, time.high)} slower. Repeat the measurements, above "
        "all the default's.",
    )


def _lack(limit: Limit, default: CurvePoint) -> str:
    if (target := limit.latency_target) is None:
        return f"There is no {limit.quantity} reading for the default."
    held = some_of([latency_name(column) for column in default.latencies_s], 12) or "no latency"
    return f"There is no {target.signal}:{target.stat} for the default. The data has {held}."


def _over(limit: Limit, value: float | None) -> str:
    if limit.latency_target:
        return f"The default, at {quantity(value, 's')}, already misses {limit}."
    return f"The default, at {number(value)}, is over the ceiling of {limit}."


def _why_keep(ranking: _Ranking, best_allowed: Option, goal: Goal) -> str:
    noun, others = goal.objective.noun, len(ranking.rows) - 1
    if not others:
        return "Only the default was measured, so there is nothing to compare it with."
    if best_allowed.cost_ratio.value < 1:
        cost = best_allowed.cost_ratio
        among = f" of {others} settings" if others > 1 else " setting"
        return (
            f"The best{among} ({best_allowed.point.setting}) saves "
            f"{1 - cost.value:.1%} ± {cost.value * (cost.margin or 0.0):.1%} of {noun}, "
            "which is inside the noise."
        )
    if ranking.cost.values[ranking.rows[0]] < 1:
        return f"No measured setting that saves {noun} stays within {goal.limits}."
    return f"No measured setting uses less {noun} than the default."
