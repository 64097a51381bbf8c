"""Which point of a curve serves a goal best."""

from statistics import NormalDist
from typing import NamedTuple

from wattsweep_analysis.curves import Curve, CurvePoint, Estimate
from wattsweep_analysis.curves.estimate import Z_95, total
from wattsweep_analysis.goal import Goal, Limit
from wattsweep_analysis.recommendation.result import Verdict
from wattsweep_core.quantities import number

_FALSE_ALARMS = 0.05  # how often a workload with nothing to save may get a recommendation


class Option(NamedTuple):
    """A point as the goal sees it. Ratios are to the default, and count the host."""

    point: CurvePoint
    energy_ratio: Estimate
    cost_ratio: Estimate
    allowed: bool

    def beats_the_noise(self, rivals: int) -> bool:
        """With Bonferroni's correction, since among many settings one looks good by luck."""
        z = max(Z_95, NormalDist().inv_cdf(1 - _FALSE_ALARMS / max(rivals, 1)))
        return self.cost_ratio.log + (self.cost_ratio.margin or 0.0) * z / Z_95 < 0


class Decision(NamedTuple):
    verdict: Verdict
    reason: str
    option: Option | None = None  # only when the verdict is to change


def ranked_options(curve: Curve, goal: Goal) -> list[Option]:
    """Every point that has an energy, the cheapest first. The faster one wins a tie."""
    default = curve.default
    if default is None or default.power_w is None:
        return []
    host_share = (goal.host_watts or 0.0) / ((goal.host_watts or 0.0) + default.power_w)
    limits = goal.all_limits
    options = [
        Option(
            point,
            *_energy_and_cost(point, point.energy_ratio, goal, host_share),
            allowed=not _broken(limits, point, default),
        )
        for point in curve.points
        if point.energy_ratio
    ]
    return sorted(options, key=lambda o: (o.cost_ratio.value, o.point.time_ratio.value))


def _broken(limits: list[Limit], point: CurvePoint, default: CurvePoint) -> list[Limit]:
    return [
        limit
        for limit in limits
        if not limit.allows(point.value(limit.quantity), default.value(limit.quantity))
    ]


def _energy_and_cost(
    point: CurvePoint, gpu_energy: Estimate, goal: Goal, host_share: float
) -> tuple[Estimate, Estimate]:
    time, energy = point.time_ratio, gpu_energy
    if host_share and not point.is_default:
        gpu_part = Estimate((1 - host_share) * gpu_energy.value, gpu_energy.margin)
        energy = total([gpu_part, Estimate(host_share * time.value, time.margin)])
    exponent = goal.objective.time_exponent
    # Energy is power x time, so their errors go together and the margins add.
    margin = None if energy.margin is None else energy.margin + exponent * (time.margin or 0.0)
    return energy, Estimate(energy.value * time.value**exponent, margin)


def choose(curve: Curve, goal: Goal) -> Decision:
    if curve.problem:
        return Decision(Verdict.NO_DATA, curve.problem)
    options = ranked_options(curve, goal)
    if not options:
        return Decision(Verdict.NO_DATA, "There is no power or energy reading for the default.")
    default = next(option for option in options if option.point.is_default)
    for limit in goal.all_limits:
        if default.point.value(limit.quantity) is None:
            return Decision(
                Verdict.NO_DATA, f"There is no {limit.quantity} reading for the default."
            )
    allowed = [option for option in options if option.allowed]
    best = f"The least {goal.objective.noun}" + (f" within {goal.limits}." if goal.limits else ".")
    if not allowed:
        return Decision(Verdict.LIMITS_UNMET, f"No measured setting stays within {goal.limits}.")
    if broken := _broken(goal.all_limits, default.point, default.point):
        value = number(default.point.value(broken[0].quantity))
        over = f"The default, at {value}, is over the ceiling of {broken[0]}."
        return Decision(Verdict.CHANGE, f"{best} {over}", allowed[0])
    if winner := next((o for o in allowed if o.beats_the_noise(len(allowed) - 1)), None):
        return Decision(Verdict.CHANGE, best, winner)
    return Decision(Verdict.KEEP_DEFAULT, _why_keep(options, allowed[0], goal))


def _why_keep(options: list[Option], best_allowed: Option, goal: Goal) -> str:
    noun = goal.objective.noun
    if len(options) == 1:
        return "Only the default was measured, so there is nothing to compare it with."
    if best_allowed.cost_ratio.value < 1:
        cost = best_allowed.cost_ratio
        among = f" of {len(options) - 1} settings" if len(options) > 2 else " setting"
        return (
            f"The best{among} ({best_allowed.point.setting}) saves "
            f"{1 - cost.value:.1%} ± {cost.value * (cost.margin or 0.0):.1%} of {noun}, "
            "which is inside the noise."
        )
    if options[0].cost_ratio.value < 1:
        return f"No measured setting that saves {noun} stays within {goal.limits}."
    return f"No measured setting uses less {noun} than the default."
