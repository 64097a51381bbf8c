"""What an answer means for each phase of a job, and how much of the job it rests on."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from wattsweep_analysis.curves import Curve, CurvePoint
from wattsweep_analysis.curves.cycle import Cycle, Part
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.grouping import grouped
from wattsweep_analysis.recommendation.result import PhaseShare, Recommendation, Verdict
from wattsweep_core.phases import BUSY_PAUSE, PhaseSettings
from wattsweep_core.quantities import counted, rough_duration
from wattsweep_core.setting import Setting

STEPS = "steps"
_SHORTEST_OWN_S = 2.0  # a clock can take a second to arrive
_LEAST_OWN_GAIN = 0.003  # of the cycle's cost


def with_phases(answer: Recommendation, curve: Curve, goal: Goal) -> Recommendation:
    """`curve` is the one that the answer's figures come from."""
    if (cycle := curve.cycle) is None or (default := curve.default) is None:
        return answer
    answer = replace(answer, covers=_covers(cycle))
    if not cycle.parts:
        return answer
    is_change = answer.verdict is Verdict.CHANGE
    point = next(p for p in curve.points if p.setting == answer.setting) if is_change else default
    named = grouped(cycle.parts, _label)
    own = _own_settings(cycle, point, default, goal) if is_change else {}
    pauses = [
        replace(_share(name, parts, point.setting, default), own_setting=own.get(name))
        for name, parts in named.items()
    ]
    pauses.sort(key=lambda share: -share.time_share)
    return replace(answer, phases=(_steps_share(cycle, point, default), *pauses))


def phase_settings(answer: Recommendation, cycle: Cycle) -> PhaseSettings:
    """What `run --from` and `--keep-running` hold the job at."""
    own = {share.name: share.own_setting for share in answer.phases}
    kinds = [part.kind for part in cycle.parts]
    lengths_s = [
        max(
            kind.time_s, *(pause.time_s for pause in kind.pauses if pause.setting == answer.setting)
        )
        if kind.times_seen(answer.setting)
        else kind.time_s * kind.time_ratio(answer.setting).value
        for kind in kinds
        if not kind.is_marked
    ]
    return PhaseSettings(
        steps=answer.setting,
        marked={k.name: own.get(k.name) or answer.setting for k in kinds if k.is_marked},
        longest_pause_s=max(lengths_s, default=0.0),
    )


def _label(part: Part) -> str:
    kind = part.kind
    if kind.name != BUSY_PAUSE:
        return kind.name
    return "pause under 1 s" if kind.time_s < 1 else f"pause of {rough_duration(kind.time_s)}"


def _totals(parts: Sequence[Part], setting: Setting) -> tuple[float, float]:
    """Their time and energy for one step, at a setting."""
    return (
        sum(part.time_s * part.kind.time_ratio(setting).value for part in parts),
        sum(part.energy_j * part.kind.energy_ratio(setting).value for part in parts),
    )


def _share(name: str, parts: Sequence[Part], setting: Setting, default: CurvePoint) -> PhaseShare:
    before, after = _totals(parts, default.setting), _totals(parts, setting)
    share = _share_of(name, before, after, default)
    if any(part.kind.times_seen(setting) or not part.kind.busy_share for part in parts):
        return share
    return replace(share, slowdown=None, energy_saving=None)


def _steps_share(cycle: Cycle, point: CurvePoint, default: CurvePoint) -> PhaseShare:
    def of_steps(whole: CurvePoint) -> tuple[float, float]:
        time_s, energy_j = _totals(cycle.parts, whole.setting)
        return whole.time_s - time_s, (whole.energy_j or energy_j) - energy_j

    return _share_of(STEPS, of_steps(default), of_steps(point), default)


def _share_of(
    name: str, before: tuple[float, float], after: tuple[float, float], default: CurvePoint
) -> PhaseShare:
    return PhaseShare(
        name=name,
        time_share=before[0] / default.time_s,
        energy_share=before[1] / default.energy_j if before[1] and default.energy_j else None,
        slowdown=after[0] / before[0] - 1,
        energy_saving=1 - after[1] / before[1] if before[1] else None,
    )


def _own_settings(
    cycle: Cycle, point: CurvePoint, default: CurvePoint, goal: Goal
) -> dict[str, Setting]:
    """For each marked phase, the best setting that it was seen at, if the cycle keeps its limit."""
    if not point.energy_j or goal.max_power_w is not None or goal.other_limits:
        return {}
    host_w = goal.counted_host_w(point.host_power_w)
    time_s, energy_j = point.time_s, point.energy_j
    slowdown = math.inf if goal.max_slowdown is None else goal.max_slowdown
    most_s = max(time_s, default.time_s * (1 + slowdown))

    def cost(time_s: float, energy_j: float) -> float:
        return goal.objective.cost(energy_j + host_w * time_s, time_s)

    own = {}
    for name, parts in grouped((p for p in cycle.parts if p.kind.is_marked), _label).items():
        if fmean(part.kind.time_s for part in parts) < _SHORTEST_OWN_S:
            continue
        its_s, its_j = _totals(parts, point.setting)
        options = []
        for setting in {pause.setting for part in parts for pause in part.kind.pauses} - {None}:
            assert setting is not None
            new_s, new_j = _totals(parts, setting)
            doubt_s = sum(p.time_s * (p.kind.time_ratio(setting).margin or 0.0) for p in parts)
            whole = (time_s - its_s + new_s, energy_j - its_j + new_j)
            if whole[0] + doubt_s <= most_s:
                options.append((cost(*whole), setting.height, whole, setting))
        if options and min(options)[0] < (1 - _LEAST_OWN_GAIN) * cost(time_s, energy_j):
            *_, (time_s, energy_j), own[name] = min(options)
    return own


def _covers(cycle: Cycle) -> str:
    seen = f"{counted(round(cycle.steps_seen), 'step')} in {rough_duration(cycle.watched_s)}"
    if cycle.search_round:
        seen += f", from step {cycle.first_step:,.0f}, where the job had changed"
    pauses = sum(len(part.kind.pauses) for part in cycle.parts)
    text = (
        f"The answer covers {seen}, with {counted(pauses, 'pause') if pauses else 'no pause'}. "
        "A phase that comes less often was not seen: `run --from` and --keep-running give it the "
        "default, but a setting that you apply yourself may slow it by more."
    )
    if cycle.later_rounds:
        text += f" After step {cycle.last_step:,.0f} the job changed, and it was not tuned anew."
    return text
