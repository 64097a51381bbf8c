"""Answers for all the workloads of a run or table, with their means and a year's saving."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from statistics import fmean
from typing import Any

import pyarrow as pa
from threadpoolctl import ThreadpoolController

from wattsweep_analysis.curves import Curve, Trial, curve_of, split_by_curve, trials_of
from wattsweep_analysis.curves.curve import natural_order
from wattsweep_analysis.curves.from_table import curves_of_table
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation.answer import answer_for
from wattsweep_analysis.recommendation.result import (
    Assumptions,
    Recommendation,
    Recommendations,
    Verdict,
    YearlySaving,
)
from wattsweep_core.errors import InputError
from wattsweep_core.point import Point
from wattsweep_core.schema import points_from_arrow
from wattsweep_core.setting import Setting

_HOURS_A_YEAR = 8760
_libraries = cache(ThreadpoolController)


def recommend(
    points: Iterable[Point] | pa.Table,
    goal: Goal,
    baseline: Setting | None = None,
    assumptions: Assumptions | None = None,
    *,
    raw: bool = False,
) -> Recommendations:
    """The best setting for each workload and GPU model, against `baseline` or the default.

    With `raw`, rows without intervals are taken at face value, and no curve is fitted to them.
    """
    found = _curves(points, goal, baseline)
    if baseline is not None and not any(curve.points for _, curve in found):
        _refuse_baseline(baseline, [trials for trials, _ in found])
    with _libraries().limit(limits=1, user_api="blas"):  # on such small matrices, threads only spin
        answered = [answer_for(trials, curve, goal, raw=raw) for trials, curve in found]
    return summarise([a for a, _ in answered], [c for _, c in answered], goal, assumptions)


def _curves(
    points: Iterable[Point] | pa.Table, goal: Goal, baseline: Setting | None
) -> list[tuple[list[Trial], Curve]]:
    if isinstance(points, pa.Table):
        if not goal.other_limits:  # they may be on any column, which only whole rows have
            found = curves_of_table(points, baseline)
            return sorted(found, key=lambda own: natural_order(own[1].workload, own[1].gpu_model))
        points = points_from_arrow(points)
    return [(trials, curve_of(trials, baseline)) for trials in split_by_curve(trials_of(points))]


def summarise(
    answers: Sequence[Recommendation],
    curves: Sequence[Curve],
    goal: Goal,
    assumptions: Assumptions | None = None,
) -> Recommendations:
    """`curves` has one for each answer."""
    counted = _counted(answers)
    with_node = [answer for answer in counted if answer.default_host_power_w is not None]
    return Recommendations(
        recommendations=tuple(answers),
        mean_energy_saving=_mean(answer.energy_saving for answer in counted),
        mean_slowdown=_mean(answer.slowdown for answer in counted),
        mean_gpu_energy_saving=_mean(answer.gpu_energy_saving for answer in with_node),
        mean_node_energy_saving=_mean(answer.node_energy_saving for answer in with_node),
        goal=goal,
        sources=tuple(dict.fromkeys(curve.source for curve in curves)),
        yearly=_yearly(counted, goal, assumptions or Assumptions()),
        notes=tuple(_general_notes(answers, curves, goal)),
        curves=tuple(curves),
    )


def _counted(answers: Sequence[Recommendation]) -> list[Recommendation]:
    """An inconclusive workload stays at its default, and leaving it out would flatter the mean."""
    if all(answer.energy_saving is None for answer in answers):
        return []
    nothing: dict[str, Any] = dict.fromkeys(
        ("energy_saving", "slowdown", "gpu_energy_saving", "node_energy_saving"), 0.0
    )
    return [replace(a, **nothing) if a.verdict is Verdict.INCONCLUSIVE else a for a in answers]


def _mean(fractions: Iterable[float | None]) -> float | None:
    known = [fraction for fraction in fractions if fraction is not None]
    return fmean(known) if known else None


def _yearly(
    answers: Sequence[Recommendation], goal: Goal, assumed: Assumptions
) -> YearlySaving | None:
    """The jobs share the GPUs' time equally, and each runs at its own recommended setting."""
    jobs = [
        (a.gpus_per_job, (a.default_power_w + _counted_host_w(a, goal)) * a.energy_saving)
        for a in answers
        if a.default_power_w and a.energy_saving is not None
    ]
    if not jobs:
        return None
    gpu_count = assumed.gpu_count or max(gpus for gpus, _ in jobs)
    saved_w_per_gpu = fmean(saved_w / gpus for gpus, saved_w in jobs)
    energy_kwh = saved_w_per_gpu * gpu_count * (_HOURS_A_YEAR * assumed.busy) * assumed.pue / 1000
    return YearlySaving(
        energy_kwh=energy_kwh,
        money=energy_kwh * assumed.price_per_kwh,
        co2_kg=energy_kwh * assumed.co2_g_per_kwh / 1000,
        assumptions=replace(assumed, gpu_count=gpu_count),
    )


def _counted_host_w(answer: Recommendation, goal: Goal) -> float:
    return (answer.default_host_power_w if goal.host_is_measured else goal.host_watts) or 0.0


def _refuse_baseline(baseline: Setting, split: Sequence[Sequence[Trial]]) -> None:
    def distance(setting: Setting) -> float:
        return sum(abs((setting.get(k) or 0) - (baseline.get(k) or 0)) for k in baseline.knobs)

    settings = dict.fromkeys(t.setting for trials in split for t in trials if t.usable)
    if nearest := sorted(settings, key=distance)[:3]:
        raise InputError(
            f"The baseline ({baseline}) was not measured.",
            f"Name a setting that was, such as {' or '.join(map(str, nearest))}.",
        )


def _general_notes(
    answers: Sequence[Recommendation], curves: Sequence[Curve], goal: Goal
) -> Iterator[str]:
    changes = [answer for answer in answers if answer.verdict is Verdict.CHANGE]
    if any(answer.energy_saving_low is None for answer in changes):
        yield "The data has no intervals and is taken at face value: small savings may be noise."
    fits = (curve.chosen_on for curve in curves if curve.chosen_on)
    if noises := [fit.noise.time for fit in fits if fit.noise]:
        most = "up to " if len(noises) > 1 else ""
        yield (
            "The rows have no intervals, so a curve was fitted through them, and their scatter "
            f"({most}{max(noises):.1%} in time) gives the interval. --raw takes them at face value."
        )
    # A server's host is on for as long at any setting.
    slower = [answer for answer in changes if answer.slowdown or not answer.latencies_s]
    if slower and goal.host_watts is None and not goal.host_is_measured:
        if any(answer.host_scope for answer in slower):
            yield "The choice counts only GPU energy; --host-watts auto counts the host too."
        else:
            yield (
                "Only GPU energy is counted. The rest of the node draws power for longer too, "
                "which often halves a saving: add it with --host-watts."
            )
