"""Puts each workload's choice, its evidence and its caveats together."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from wattsweep_analysis.curves import Curve, Trial, curve_of, split_by_curve, trials_of
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation.choice import Decision, choose, ranked_options
from wattsweep_analysis.recommendation.result import (
    Assumptions,
    Caution,
    Recommendation,
    Recommendations,
    Verdict,
    YearlySaving,
)
from wattsweep_core.errors import InputError
from wattsweep_core.point import Phase, Point
from wattsweep_core.setting import Setting

_HOURS_A_YEAR = 8760


def recommend(
    points: Iterable[Point],
    goal: Goal,
    baseline: Setting | None = None,
    assumptions: Assumptions | None = None,
) -> Recommendations:
    """The best setting for each workload and GPU model, against `baseline` or the default."""
    split = split_by_curve(trials_of(points))
    curves = [curve_of(trials, baseline) for trials in split]
    if baseline is not None and not any(curve.points for curve in curves):
        _refuse_baseline(baseline, split)
    answers = [_answer(t, curve, goal) for t, curve in zip(split, curves, strict=True)]
    savings = [a.energy_saving for a in answers if a.energy_saving is not None]
    slowdowns = [answer.slowdown for answer in answers if answer.slowdown is not None]
    return Recommendations(
        recommendations=tuple(answers),
        mean_energy_saving=fmean(savings) if savings else None,
        mean_slowdown=fmean(slowdowns) if slowdowns else None,
        goal=goal,
        sources=tuple(dict.fromkeys(curve.source for curve in curves)),
        yearly=_yearly(answers, goal, assumptions or Assumptions()) if savings else None,
        notes=tuple(_general_notes(answers, goal)),
        curves=tuple(curves),
    )


def _yearly(answers: Sequence[Recommendation], goal: Goal, assumed: Assumptions) -> YearlySaving:
    """The jobs share the GPUs' time equally, and each runs at its own recommended setting."""
    jobs = [
        (a.gpus_per_job, (a.default_power_w + (goal.host_watts or 0.0)) * a.energy_saving)
        for a in answers
        if a.default_power_w and a.energy_saving is not None
    ]
    gpu_count = assumed.gpu_count or max(gpus for gpus, _ in jobs)
    saved_w_per_gpu = fmean(saved_w / gpus for gpus, saved_w in jobs)
    energy_kwh = saved_w_per_gpu * gpu_count * (_HOURS_A_YEAR * assumed.busy) * assumed.pue / 1000
    return YearlySaving(
        energy_kwh=energy_kwh,
        money=energy_kwh * assumed.price_per_kwh,
        co2_kg=energy_kwh * assumed.co2_g_per_kwh / 1000,
        assumptions=replace(assumed, gpu_count=gpu_count),
    )


def _refuse_baseline(baseline: Setting, split: Sequence[Sequence[Trial]]) -> None:
    def distance(setting: Setting) -> float:
        return sum(abs((setting.get(k) or 0) - (baseline.get(k) or 0)) for k in baseline.knobs)

    settings = dict.fromkeys(t.setting for trials in split for t in trials if t.usable)
    if nearest := sorted(settings, key=distance)[:3]:
        raise InputError(
            f"The baseline ({baseline}) was not measured.",
            f"Name a setting that was, such as {' or '.join(map(str, nearest))}.",
        )


def _general_notes(answers: Sequence[Recommendation], goal: Goal) -> Iterator[str]:
    changes = [answer for answer in answers if answer.verdict is Verdict.CHANGE]
    if any(answer.energy_saving_low is None for answer in changes):
        yield "The data has no intervals and is taken at face value: small savings may be noise."
    if changes and goal.host_watts is None:
        yield (
            "Only GPU energy is counted. The rest of the node draws power for longer too, "
            "which often halves a saving: add it with --host-watts."
        )


def _answer(trials: Sequence[Trial], whole: Curve, goal: Goal) -> Recommendation:
    """The lowest of many noisy points is too low, so fresh trials alone decide where they exist."""
    fresh = [trial for trial in trials if trial.confirms]
    default = whole.default
    if default and {trial.setting for trial in fresh if trial.usable} > {default.setting}:
        confirmed = curve_of(fresh, default.setting)
        answer = _recommendation(confirmed, choose(confirmed, goal))
        notes = (*whole.notes, *_untried_better(trials, default.setting, goal))
        return replace(answer, confirmed=True, notes=notes)
    # A setting that failed whenever it was tried again is no answer.
    failed = {t.setting for t in fresh} - {t.setting for t in fresh if t.usable}
    kept = tuple(p for p in whole.points if p.is_default or p.setting not in failed)
    answer = _recommendation(whole, choose(replace(whole, points=kept), goal))
    if answer.verdict is Verdict.CHANGE and any(t.rows[0].phase is Phase.SEARCH for t in trials):
        unconfirmed = "The search's winner was not measured again, so its saving may be too high."
        return replace(answer, notes=(*answer.notes, unconfirmed))
    return answer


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


def _recommendation(curve: Curve, choice: Decision) -> Recommendation:
    answer = Recommendation(
        workload=curve.workload,
        verdict=choice.verdict,
        reason=choice.reason,
        per=curve.per,
        gpu_model=curve.gpu_model,
        gpus_per_job=curve.gpus_per_job,
        source=curve.source,
        notes=curve.notes,
    )
    if (default := curve.default) is None:
        return answer
    point = choice.option.point if choice.option else default
    flags = sorted({*point.flags, *default.flags})
    answer = replace(
        answer,
        achieved_core_mhz=point.achieved_core_mhz,
        achieved_mem_mhz=point.achieved_mem_mhz,
        time_s=point.time_s,
        power_w=point.power_w,
        energy_j=point.energy_j,
        default=default.setting,
        default_time_s=default.time_s,
        default_power_w=default.power_w,
        default_energy_j=default.energy_j,
        flags=tuple(Caution(flag, flag.meaning, flag.next_step) for flag in flags),
    )
    if choice.verdict is Verdict.NO_DATA:
        return answer
    if choice.option is None:
        return replace(answer, energy_saving=0.0, slowdown=0.0, objective_saving=0.0)
    energy, time = choice.option.energy_ratio, point.time_ratio
    return replace(
        answer,
        core_mhz=point.setting.core_mhz,
        mem_mhz=point.setting.mem_mhz,
        power_limit_w=point.setting.power_limit_w,
        energy_saving=1 - energy.value,
        energy_saving_low=None if energy.high is None else 1 - energy.high,
        energy_saving_high=None if energy.low is None else 1 - energy.low,
        slowdown=time.value - 1,
        slowdown_low=None if time.low is None else time.low - 1,
        slowdown_high=None if time.high is None else time.high - 1,
        objective_saving=1 - choice.option.cost_ratio.value,
    )
