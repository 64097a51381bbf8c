"""Whether a search's trials can tell, and what it would take if they cannot."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from wattsweep_analysis.curves import Curve, CurvePoint, Trial
from wattsweep_analysis.curves.estimate import Z_95
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation.choice import (
    SAVING_WORTH_KNOWING,
    Decision,
    Option,
    choose,
    ranked_options,
)
from wattsweep_analysis.recommendation.result import Recommendation, Verdict
from wattsweep_core.point import Phase
from wattsweep_core.quantities import rough_duration

# A setting must be 95% sure to pass the slowdown limit by no more than this.
SLOWDOWN_TOLERANCE = 0.01
ONE_SIDED = 1.645 / Z_95  # of a margin
USUAL_TRIALS = 14  # of a whole search
_MOST_TIMES_THE_BUDGET = 30


def is_sure(point: CurvePoint, goal: Goal) -> bool:
    """Whether its true slowdown is unlikely to be much over the limit."""
    time = point.time_ratio
    high = time.value * (1 + ONE_SIDED * (time.margin or 0.0))
    return not time.margin or goal.allows_slowdown(high - 1 - SLOWDOWN_TOLERANCE)


def choose_surely(curve: Curve, goal: Goal) -> Decision:
    sure = tuple(point for point in curve.points if is_sure(point, goal))
    choice = choose(replace(curve, points=sure), goal)
    plain = choose(curve, goal)
    return choice if choice.verdict is Verdict.CHANGE or plain.verdict is Verdict.CHANGE else plain


def open_question(curve: Curve, goal: Goal) -> tuple[Option, float] | None:
    """A setting that may be worth having, and by what factor its interval is too wide to tell."""
    for option in ranked_options(curve, goal):
        time, cost = option.point.time_ratio, option.cost_ratio
        if option.point.is_default or (cost.low or cost.value) > 1 - SAVING_WORTH_KNOWING:
            continue
        if not option.allowed and not _may_be_allowed(option.point, goal):
            continue
        if not (option.allowed and is_sure(option.point, goal)):
            # Within a wide interval, the room under the limit may be only luck.
            likely = time.value * (1 + (time.margin or 0.0) / Z_95) - 1
            room = SLOWDOWN_TOLERANCE + max((goal.max_slowdown or 0.0) - likely, 0.0)
            return option, ONE_SIDED * time.value * (time.margin or 0.0) / room
        return option, (cost.margin or 0.0) / max(-cost.log, SAVING_WORTH_KNOWING / 2)
    return None


def _may_be_allowed(point: CurvePoint, goal: Goal) -> bool:
    time = point.time_ratio
    return not goal.allows_slowdown(time.value - 1) and goal.allows_slowdown(
        (time.low or time.value) - 1
    )


def judged(
    answer: Recommendation, trials: Sequence[Trial], deciding: Curve, whole: Curve, goal: Goal
) -> Recommendation:
    """A search that names no setting says `inconclusive`, unless it has shown that none pays."""
    if answer.verdict is not Verdict.KEEP_DEFAULT or not is_search(trials):
        return answer
    spent_s = sum(trial.rows[0].gpu_time_s or 0.0 for trial in trials)
    trial_s = fmean(trial.rows[0].gpu_time_s or 0.0 for trial in trials)
    needed_s = max(USUAL_TRIALS * trial_s, spent_s + USUAL_TRIALS / 2 * trial_s)
    judged_settings = {point.setting for point in deciding.points}
    if len(whole.points) == 1 and len(trials) == 1:
        cause = "Only the default was measured, so there is nothing to compare it with."
    elif question := open_question(deciding, goal):
        option, too_wide = question
        cause = f"The best setting ({option.point.setting}) {_figures(option)}: too wide to tell."
        needed_s = max(needed_s, spent_s * min(1.3 * too_wide**2, _MOST_TIMES_THE_BUDGET))
    elif (other := choose(whole, goal).option) and other.point.setting not in judged_settings:
        cause = (
            f"No setting that was measured again suits this goal. In the search "
            f"{other.point.setting} {_figures(other)}."
        )
    else:
        return answer
    return replace(
        answer,
        verdict=Verdict.INCONCLUSIVE,
        reason=f"{cause} Tuning for about {rough_duration(needed_s)} should settle it.",
        needed_budget_s=needed_s,
        confirmed=False,
        energy_saving=None,
        slowdown=None,
        objective_saving=None,
    )


def is_search(trials: Sequence[Trial]) -> bool:
    """A server's trials are judged by its own tuner, at like load."""
    first = trials[0].rows[0]
    return first.phase is Phase.SEARCH and first.requests_per_s is None


def _figures(option: Option) -> str:
    def percent(value: float, margin: float | None) -> str:
        return f"{value:.1%}" if margin is None else f"{value:.1%} ± {margin:.1%}"

    energy, time = option.energy_ratio, option.point.time_ratio
    saving = percent(1 - energy.value, energy.margin and energy.margin * energy.value)
    slowdown = percent(time.value - 1, time.margin and time.margin * time.value)
    return f"saves {saving} and is {slowdown} slower"
