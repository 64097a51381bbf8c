"""A setting's energy with that of the host, which draws power for as long as the job runs."""

from dataclasses import replace
from typing import Any

import numpy as np

from wattsweep_analysis.curves import CurvePoint
from wattsweep_analysis.curves.points import Estimates, PointArrays
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation.result import Recommendation
from wattsweep_analysis.recommendation.wording import COSTS_THE_NODE

_MOST_HOST_OVER_GPUS = 20  # in power; a break-even above this says nothing


def energy_with_host(points: PointArrays, goal: Goal) -> Estimates:
    """Over the default's. A setting without a reading of the host is given the default's."""
    default, time, energy = points.default, points.time, points.energy
    host_w = goal.counted_host_w(default.host_power_w)
    if not host_w or default.power_w is None:
        return energy
    hosts_w, doubts_w = np.full(len(points), host_w), np.zeros(len(points))
    if goal.host_is_measured and points.host and default.host_power_w:
        measured_w = default.host_power_w * np.nan_to_num(points.host.values, nan=1.0)
        hosts_w += measured_w - default.host_power_w
        doubts_w = measured_w * np.nan_to_num(points.host.margins)
    gpus, hosts = default.power_w * energy.values, hosts_w * time.values
    host_doubts = np.hypot(hosts * np.nan_to_num(time.margins), doubts_w * time.values)
    # Both parts rest on the same time, so their errors may well add up.
    margins = (gpus * energy.margins + host_doubts) / (gpus + hosts)
    return Estimates((gpus + hosts) / (default.power_w + host_w), margins)


def node_figures(point: CurvePoint, default: CurvePoint, goal: Goal) -> dict[str, Any]:
    """Fields of a `Recommendation`. A measured host is shown whether or not the goal counts it."""
    if point.energy_ratio is None or default.power_w is None:
        return {}
    gpu_saving, slowdown = 1 - point.energy_ratio.value, point.time_ratio.value - 1
    figures: dict[str, Any] = {"gpu_energy_saving": gpu_saving}
    if 0 < gpu_saving < slowdown * _MOST_HOST_OVER_GPUS:
        figures["break_even_host_w"] = default.power_w * gpu_saving / slowdown
    if default.host_power_w is None and not goal.host_watts:
        return figures
    if default.host_power_w is not None and not goal.host_is_measured:
        goal = replace(goal, host_is_measured=True, host_watts=None)
    node = energy_with_host(PointArrays.of([point, default]), goal).at(0)
    scopes = {row.host_scope for trial in default.repeats for row in trial.rows}
    scope = " or ".join(sorted(filter(None, scopes))) or "unknown"
    return figures | {
        "node_energy_saving": 0.0 if point.is_default else 1 - node.value,
        "node_energy_saving_low": None if node.high is None else 1 - node.high,
        "node_energy_saving_high": None if node.low is None else 1 - node.low,
        "host_power_w": goal.counted_host_w(point.host_power_w or default.host_power_w),
        "default_host_power_w": goal.counted_host_w(default.host_power_w),
        "host_scope": scope if default.host_power_w else None,
    }


def host_notes(answer: Recommendation, goal: Goal) -> tuple[str, ...]:
    if goal.host_is_measured and answer.host_scope is None and answer.energy_saving is not None:
        counted = f"only the {goal.host_watts:g} W given" if goal.host_watts else "none of it"
        return (
            f"The host's power was not measured, so --host-watts auto counts {counted}. "
            "`wattsweep doctor` says whether a node's sensors can be read.",
        )
    # If the answer's own saving is negative, a power ceiling asked for that, and it says so.
    if (answer.node_energy_saving or 0.0) < 0 < (answer.energy_saving or 0.0):
        return (COSTS_THE_NODE,)
    return ()
