"""A server's recommendation, from the traffic that `tune` stored."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from wattsweep_analysis.goal import Goal, Limit, Objective
from wattsweep_analysis.grouping import grouped
from wattsweep_analysis.recommendation import recommend, summarise
from wattsweep_analysis.recommendation.result import (
    Assumptions,
    Recommendation,
    Recommendations,
    Verdict,
)
from wattsweep_analysis.serving.choice import Choice, Finding, energy_margin, lack_of_traffic
from wattsweep_analysis.serving.model import ServerModel
from wattsweep_analysis.serving.stored import TRAFFIC_NAME, read_traffic
from wattsweep_analysis.serving.targets import binding_targets
from wattsweep_core.errors import InputError
from wattsweep_core.point import Point
from wattsweep_core.quantities import rough_duration
from wattsweep_core.store.reader import Run
from wattsweep_core.suggestions import suggest

_NO_SIGNAL = Finding(
    Verdict.INCONCLUSIVE,
    "The server shows no latency and is not saturated, so a lower setting could slow its users "
    "down unseen. Name a histogram with --series e2e=NAME, or keep it fully loaded while it is "
    "tuned.",
)


_CURVE_NOTE = "Each setting is drawn as forecast for all the traffic; --raw has its own turns."
_CLOSED_LOOP_NOTE = (
    "As many requests were under way all the time, as under a load generator. Such clients slow "
    "down with the server, so the saving is for the same work. Live traffic may queue sooner."
)


def is_server_tuning(run: Run) -> bool:
    manifest = run.manifest
    has_targets = (
        manifest.kind == "tune" and manifest.plan.get("attach") and manifest.plan.get("slo")
    )
    return bool(has_targets) or (run.path / TRAFFIC_NAME).exists()


def recommend_for_server(
    run: Run, goal: Goal, assumptions: Assumptions | None = None
) -> Recommendations:
    traffic = read_traffic(run.path)
    goal = _latency_goal(goal, traffic.signals)
    targets = [target for limit in goal.other_limits if (target := limit.latency_target)]
    for signal in {target.signal for target in targets} - set(traffic.signals):
        raise InputError(f"The run did not watch {signal}.", suggest(signal, traffic.signals))
    reads, points, choice = traffic.reads, run.points, None
    requests = float(reads.requests.sum()) if targets else math.inf
    lack = lack_of_traffic(float(reads.duration_s.sum()), float(reads.busy_s.sum()), requests)
    if targets and not lack:
        choice = Choice(
            ServerModel(reads, traffic.latencies), traffic.ladder, targets, traffic.headroom
        )
        points = _at_like_load(points, choice)
    by_rows = recommend(points, goal, None, assumptions, raw=True)
    answers = [
        _answer(choice, goal, subject, run.points)
        if choice
        else _without_figures(subject, lack or _NO_SIGNAL)
        for subject in by_rows.recommendations
    ]
    return summarise(answers, by_rows.curves, goal, assumptions)


def _at_like_load(points: Sequence[Point], choice: Choice) -> list[Point]:
    """For the curve that is drawn. As measured, each row saw other requests."""
    work_per_s, forecast = choice.forecast.work_per_s or math.nan, []
    for rows in grouped(points, lambda point: point.trial_id).values():
        depth = choice.ladder.depth_of(rows[0].setting)
        total_w = sum(row.power_w or 0.0 for row in rows)
        if depth > choice.deepest or not total_w or math.isnan(work_per_s):
            continue
        predicted, margin = choice.forecast.at(depth), math.exp(energy_margin(choice.model, depth))
        time_s = predicted.stretch / work_per_s
        for row in rows:
            power_w = predicted.power_w * (row.power_w or 0.0) / total_w
            figures: dict[str, Any] = {}
            for name, value, factor in (
                ("time_s", time_s, 1.0),
                ("power_w", power_w, margin),
                ("energy_j", power_w * time_s, margin),
            ):
                figures |= {
                    name: value,
                    f"{name}_low": value / factor,
                    f"{name}_high": value * factor,
                }
            figures["host_energy_j"] = row.host_power_w and row.host_power_w * time_s
            figures["requests_per_s"] = choice.forecast.requests_per_s / predicted.stretch
            forecast.append(replace(row, latencies_s=dict(predicted.latencies_s), **figures))
    return forecast or list(points)


def _latency_goal(goal: Goal, signals: tuple[str, ...]) -> Goal:
    """The goal, with its limit on slowdown as the latency targets that it stands for."""
    given = [target for limit in goal.other_limits if (target := limit.latency_target)]
    targets = binding_targets(given, goal.max_slowdown, signals)
    limits = tuple(Limit(target.column, target.most, target.relative) for target in targets)
    return replace(goal, objective=Objective.ENERGY, max_slowdown=None, other_limits=limits)


def _answer(
    choice: Choice, goal: Goal, subject: Recommendation, rows: Sequence[Point]
) -> Recommendation:
    """Of `subject`, only the names of the server and its GPUs are kept."""
    finding = choice.finding((goal.max_power_w or math.inf) * subject.gpus_per_job)
    forecast, default = choice.forecast, choice.default
    watched = rough_duration(float(choice.model.edges_s[-1]))
    covers = f"{watched} at {forecast.requests_per_s:.3g} requests a second"
    answer = replace(
        _without_figures(subject, finding),
        default_power_w=default.power_w,
        default_energy_j=default.cost_w / forecast.work_per_s if forecast.work_per_s else None,
        default_latencies_s=dict(default.latencies_s),
        requests_per_s=forecast.requests_per_s,
        covers=covers,
    )
    if finding.verdict not in (Verdict.CHANGE, Verdict.KEEP_DEFAULT):
        return answer
    chosen, margin = forecast.at(finding.depth), energy_margin(choice.model, finding.depth)
    stretch = chosen.stretch / default.stretch
    default_time_s = default.stretch / forecast.work_per_s if forecast.is_closed_loop else None

    def savings(host_w: float) -> list[float]:
        powers_w = (chosen.power_w * math.exp(error) for error in (0.0, margin, -margin))
        return [
            1 - stretch * (power_w + host_w) / (default.power_w + host_w) for power_w in powers_w
        ]

    measured_w = sum(row.host_power_w or 0.0 for row in rows if row.trial_id == rows[0].trial_id)
    saving, low, high = savings(goal.counted_host_w(measured_w))
    if node_w := goal.counted_host_w(measured_w) or measured_w:
        node, node_low, node_high = savings(node_w)
        answer = replace(
            answer,
            node_energy_saving=node,
            node_energy_saving_low=node_low,
            node_energy_saving_high=node_high,
            host_power_w=node_w,
            default_host_power_w=node_w,
            host_scope=rows[0].host_scope,
        )
    if finding.holds_to_load and not forecast.is_closed_loop:
        most = finding.holds_to_load * forecast.requests_per_s
        covers += f"; it should hold up to {most:.3g}, if the requests stay alike"
    setting = choice.ladder.setting(finding.depth)
    return replace(
        answer,
        core_mhz=setting.core_mhz,
        mem_mhz=setting.mem_mhz,
        power_limit_w=setting.power_limit_w,
        energy_saving=saving,
        energy_saving_low=low,
        energy_saving_high=high,
        objective_saving=saving,
        gpu_energy_saving=1 - chosen.cost_w / default.cost_w,
        slowdown=stretch - 1 if forecast.is_closed_loop else None,
        default_time_s=default_time_s,
        time_s=default_time_s and default_time_s * stretch,
        power_w=chosen.power_w,
        energy_j=chosen.cost_w / forecast.work_per_s if forecast.work_per_s else None,
        latencies_s=dict(chosen.latencies_s),
        fitted=True,
        notes=(_CURVE_NOTE, _CLOSED_LOOP_NOTE) if forecast.is_closed_loop else (_CURVE_NOTE,),
        covers=covers,
    )


def _without_figures(subject: Recommendation, finding: Finding) -> Recommendation:
    return Recommendation(
        workload=subject.workload,
        verdict=finding.verdict,
        reason=finding.reason,
        needed_budget_s=finding.needed_budget_s,
        per=subject.per,
        default=subject.default,
        gpu_model=subject.gpu_model,
        gpus_per_job=subject.gpus_per_job,
        source=subject.source,
    )
