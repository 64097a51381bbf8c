"""Puts one workload's choice, its evidence and its caveats together."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from wattsweep_analysis.curves import Curve, CurvePoint, Trial, curve_of
from wattsweep_analysis.curves.fit import fitted
from wattsweep_analysis.goal import Goal, Limit
from wattsweep_analysis.recommendation.certainty import (
    choose_surely,
    is_search,
    judged,
)
from wattsweep_analysis.recommendation.choice import (
    Decision,
    Option,
    choose,
    choose_on_fit,
    ranked_options,
)
from wattsweep_analysis.recommendation.host import host_notes, node_figures
from wattsweep_analysis.recommendation.phases import with_phases
from wattsweep_analysis.recommendation.physics import impossibility, level_time
from wattsweep_analysis.recommendation.result import Caution, Recommendation, Verdict
from wattsweep_core.point import Phase
from wattsweep_core.setting import Setting


def answer_for(
    trials: Sequence[Trial], curve: Curve, goal: Goal, *, raw: bool
) -> tuple[Recommendation, Curve]:
    """The answer, and the curve with what it was chosen on."""
    goal, notes = _with_latency_bound(goal, curve)
    answer, chosen_on = _answer(trials, curve, goal, raw=raw)
    curve = replace(curve, chosen_on=chosen_on)
    # A server's time for a request is set by its clients, and says nothing of the GPU.
    if not _is_server(curve):
        answer = _checked_by_physics(answer, curve, goal, raw=raw)
    if answer.verdict is Verdict.INCONCLUSIVE:
        answer = replace(answer, gpu_energy_saving=None, node_energy_saving=None)
    if notes := (*notes, *host_notes(answer, goal)):
        answer = replace(answer, notes=(*answer.notes, *notes))
    return answer, curve


def _checked_by_physics(
    answer: Recommendation, curve: Curve, goal: Goal, *, raw: bool
) -> Recommendation:
    cause = impossibility(curve.as_answered)
    if not cause and answer.verdict is Verdict.CHANGE and (level := level_time(curve.as_answered)):
        if not level.is_unlikely:
            return replace(answer, notes=(*answer.notes, level.warning))
        cause = None if raw else level.warning
    return _recommendation(curve, Decision(Verdict.INCONCLUSIVE, cause), goal) if cause else answer


def _is_server(curve: Curve) -> bool:
    default = curve.default
    return default is not None and bool(default.latencies_s or default.value("requests_per_s"))


def _with_latency_bound(goal: Goal, curve: Curve) -> tuple[Goal, tuple[str, ...]]:
    """A server under a set load gets no slower at a lower clock: its users wait longer."""
    default = curve.default
    if not (default and default.latencies_s and default.value("requests_per_s")):
        return goal, ()
    if goal.latency_limits or len(curve.points) < 2:
        return goal, ()
    if goal.max_slowdown is None:
        return goal, ("Nothing limits the server's latency. Give a target with --slo.",)
    columns = [c for c in default.latencies_s if c.endswith("_mean_s")] or default.latencies_s
    limits = tuple(Limit(column, goal.max_slowdown, relative=True) for column in columns)
    note = f"For a server, --max-slowdown limits latency: {', '.join(map(str, limits))}."
    return replace(goal, other_limits=(*goal.other_limits, *limits)), (note,)


def _answer(
    trials: Sequence[Trial], whole: Curve, goal: Goal, *, raw: bool
) -> tuple[Recommendation, Curve | None]:
    """The lowest of many noisy points is too low, so fresh trials or else a fit decide."""
    fresh = [trial for trial in trials if trial.confirms]
    default = whole.default
    if default and {trial.setting for trial in fresh if trial.usable} > {default.setting}:
        confirmed = curve_of(fresh, default.setting)
        answer = _recommendation(confirmed, choose_surely(confirmed, goal), goal)
        notes = (*whole.notes, *_untried_better(trials, default.setting, goal))
        answer = replace(answer, confirmed=True, notes=notes)
        answer = judged(answer, trials, confirmed, whole, goal)
        return with_phases(answer, confirmed, goal), confirmed
    if not raw and _wants_a_fit(trials, whole) and (fit := fitted(whole)):
        return _recommendation(fit, choose_on_fit(fit, goal), goal), fit
    deciding = whole
    # A setting that failed whenever it was tried again is no answer.
    if failed := {t.setting for t in fresh} - {t.setting for t in fresh if t.usable}:
        kept = tuple(p for p in whole.points if p.is_default or p.setting not in failed)
        deciding = replace(whole, points=kept)
    choice = choose_surely(deciding, goal) if is_search(trials) else choose(deciding, goal)
    answer = judged(_recommendation(whole, choice, goal), trials, deciding, deciding, goal)
    answer = with_phases(answer, whole, goal)
    if answer.verdict is Verdict.CHANGE and any(t.rows[0].phase is Phase.SEARCH for t in trials):
        unconfirmed = "The search's winner was not measured again, so its saving may be too high."
        answer = replace(answer, notes=(*answer.notes, unconfirmed))
    return answer, None


def _wants_a_fit(trials: Sequence[Trial], curve: Curve) -> bool:
    """A search crowds its few points around the best, and confirms its winner instead."""
    return not _is_server(curve) and not any(
        trial.rows[0].phase is Phase.SEARCH or (trial.time_s and trial.time_s.margin is not None)
        for trial in trials
    )


def _untried_better(trials: Sequence[Trial], default: Setting, goal: Goal) -> Iterator[str]:
    """Confirmation served the goal of its day; another goal may have another winner."""
    searched = [trial for trial in trials if not trial.confirms]
    if not searched:
        return
    curve = curve_of(searched, default)
    option = choose(curve, goal).option
    finalists = {trial.setting for trial in trials if trial.confirms}
    costs = [
        finalist.cost_ratio.low or finalist.cost_ratio.value
        for finalist in ranked_options(curve, goal)
        if finalist.allowed and finalist.point.setting in finalists
    ]
    if option and all((option.cost_ratio.high or option.cost_ratio.value) < c for c in costs):
        yield (
            f"For this goal {option.point.setting} looked best in the search "
            f"({1 - option.energy_ratio.value:.1%} saved), but it was not measured again. "
            "Run `wattsweep tune` with this goal to confirm it."
        )


def _recommendation(curve: Curve, choice: Decision, goal: Goal) -> Recommendation:
    fields: dict[str, Any] = {
        "workload": curve.workload,
        "verdict": choice.verdict,
        "reason": choice.reason,
        "per": curve.per,
        "gpu_model": curve.gpu_model,
        "gpus_per_job": curve.gpus_per_job,
        "source": curve.source,
        "fitted": curve.noise is not None,
        "notes": curve.notes,
    }
    if default := curve.default:
        point = choice.option.point if choice.option else default
        fields |= _figures(point, default)
        if choice.verdict is not Verdict.NO_DATA:
            fields |= node_figures(point, default, goal)
    if choice.option:
        fields |= _change(choice.option)
    elif choice.verdict in (Verdict.KEEP_DEFAULT, Verdict.LIMITS_UNMET):
        fields |= {"energy_saving": 0.0, "slowdown": 0.0, "objective_saving": 0.0}
    return Recommendation(**fields)


def _figures(point: CurvePoint, default: CurvePoint) -> dict[str, Any]:
    flags = sorted({*point.flags, *default.flags})
    return {
        "achieved_core_mhz": point.achieved_core_mhz,
        "achieved_mem_mhz": point.achieved_mem_mhz,
        "time_s": point.time_s,
        "power_w": point.power_w,
        "energy_j": point.energy_j,
        "latencies_s": point.latencies_s,
        "requests_per_s": point.value("requests_per_s"),
        "default": default.setting,
        "default_time_s": default.time_s,
        "default_power_w": default.power_w,
        "default_energy_j": default.energy_j,
        "default_latencies_s": default.latencies_s,
        "flags": tuple(Caution(flag, flag.meaning, flag.next_step) for flag in flags),
    }


def _change(option: Option) -> dict[str, Any]:
    setting, energy, time = option.point.setting, option.energy_ratio, option.point.time_ratio
    return {
        "core_mhz": setting.core_mhz,
        "mem_mhz": setting.mem_mhz,
        "power_limit_w": setting.power_limit_w,
        "energy_saving": 1 - energy.value,
        "energy_saving_low": None if energy.high is None else 1 - energy.high,
        "energy_saving_high": None if energy.low is None else 1 - energy.low,
        "slowdown": time.value - 1,
        "slowdown_low": None if time.low is None else time.low - 1,
        "slowdown_high": None if time.high is None else time.high - 1,
        "objective_saving": 1 - option.cost_ratio.value,
    }
