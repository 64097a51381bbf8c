"""Chooses one measured setting for each workload and GPU model, within a total power."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from wattsweep_analysis.budget.fleet import full_name
from wattsweep_analysis.budget.knapsack import ROUNDING, Floats, best_choice
from wattsweep_analysis.budget.result import Basis, PowerBudget, WorkloadBudget
from wattsweep_analysis.curves import Curve, CurvePoint
from wattsweep_analysis.goal import Goal, Objective
from wattsweep_analysis.pareto import pareto_front
from wattsweep_core.errors import InputError
from wattsweep_core.quantities import counted, number
from wattsweep_core.setting import Knob
from wattsweep_core.text import some_of

_NOTABLE_GAP = 1e-4
_NOTABLE_SPEEDUP = 0.01


class _Option(NamedTuple):
    point: CurvePoint
    budgeted_w: float  # for each GPU
    power_w: float
    throughput: float  # over the default's
    value: float


class _Workload(NamedTuple):
    curve: Curve
    gpu_count: int
    options: list[_Option]
    default_w: float


def allocate(
    fleet: Sequence[tuple[Curve, int]], total_w: float, goal: Goal, basis: Basis | None = None
) -> PowerBudget:
    """`fleet` has each curve with its number of GPUs. Each workload keeps the goal's limits."""
    sweeps_limits = all(Knob.POWER in curve.varied_knobs for curve, _ in fleet)
    basis = basis or (Basis.LIMIT if sweeps_limits else Basis.MEAN)
    workloads = [_workload(curve, count, goal, basis) for curve, count in fleet]
    counts = np.array([workload.gpu_count for workload in workloads], dtype=np.float64)
    fronts = [pareto_front(w.options, lambda o: (o.budgeted_w, -o.value)) for w in workloads]
    weights_w = counts[:, None] * _padded([[o.budgeted_w for o in front] for front in fronts])
    values = counts[:, None] * _padded([[o.value for o in front] for front in fronts])
    if (least_w := weights_w[:, 0].sum()) > total_w * (1 + ROUNDING):
        within = f" within {goal.limits}" if goal.limits else ""
        looser = ", allow more with --max-slowdown" if goal.max_slowdown is not None else ""
        raise InputError(
            f"{number(total_w)} W is too little for {counted(int(counts.sum()), 'GPU')}: "
            f"the lowest measured settings{within} add up to {math.ceil(least_w):,} W.",
            f"Raise --watts{looser}, run fewer GPUs, or measure lower settings.",
        )
    columns, gap = best_choice(weights_w, values, total_w)
    chosen = [front[min(at, len(front) - 1)] for front, at in zip(fronts, columns, strict=True)]
    throughput = float(np.average([option.throughput for option in chosen], weights=counts))
    cap_w, capped_throughput = _equal_cap(workloads, counts, total_w)
    return PowerBudget(
        total_w=total_w,
        basis=basis,
        objective=goal.objective,
        gpu_count=int(counts.sum()),
        budgeted_w=float(counts @ [option.budgeted_w for option in chosen]),
        power_w=float(counts @ [option.power_w for option in chosen]),
        default_budgeted_w=float(counts @ [workload.default_w for workload in workloads]),
        throughput_lost=1 - throughput,
        equal_cap_w=cap_w,
        equal_cap_throughput_lost=1 - capped_throughput,
        gain_over_equal_cap=throughput / capped_throughput - 1,
        optimality_gap=gap,
        workloads=tuple(map(_answer, workloads, chosen)),
        sources=tuple(dict.fromkeys(curve.source for curve, _ in fleet)),
        notes=tuple(_notes(workloads, chosen, goal, basis, gap)),
    )


def _workload(curve: Curve, gpu_count: int, goal: Goal, basis: Basis) -> _Workload:
    default, name, objective = curve.default, full_name(curve), goal.objective
    assert default is not None
    if (default_w := _budgeted_w(curve, default, basis)) is None:
        raise InputError(
            f"The data does not tell the power limit of {name}.",
            "Sweep power limits with --power, or budget the measured power with --basis mean.",
        )
    limits = [(limit, default.value(limit.quantity)) for limit in goal.all_limits]
    options = []
    for point in curve.points:
        budgeted_w = _budgeted_w(curve, point, basis)
        if budgeted_w is None or point.power_w is None or point.energy_ratio is None:
            continue
        if all(limit.allows(point.value(limit.quantity), usual) for limit, usual in limits):
            throughput = 1 / point.time_ratio.value
            cost = objective.cost(point.energy_ratio.value, point.time_ratio.value)
            value = throughput if objective is Objective.TIME else -cost
            power_w = point.power_w / curve.gpus_per_job
            options.append(_Option(point, budgeted_w, power_w, throughput, value))
    if not options:
        raise InputError(
            f"No measured setting of {name} stays within {goal.limits}.",
            "Leave it out with -w, or measure more settings.",
        )
    return _Workload(curve, gpu_count, options, default_w)


def _budgeted_w(curve: Curve, point: CurvePoint, basis: Basis) -> float | None:
    if basis is Basis.LIMIT:
        return point.setting.power_limit_w or point.enforced_power_limit_w
    return point.power_w and point.power_w / curve.gpus_per_job


def _padded(rows: Sequence[list[float]]) -> Floats:
    width = max(map(len, rows))
    return np.array([row + row[-1:] * (width - len(row)) for row in rows])


def _equal_cap(
    workloads: Sequence[_Workload], counts: Floats, total_w: float
) -> tuple[float, float]:
    """The one cap that uses up the total, and the throughput under it.

    So as not to flatter the answer, the cap may lie between the measured settings, a GPU that
    cannot use it leaves the rest to the others, and each gets its best setting below it.
    """
    lowest_w = np.array([min(o.budgeted_w for o in w.options) for w in workloads])
    highest_w = np.array([max(o.budgeted_w for o in w.options) for w in workloads])

    def excess_w(cap_w: float) -> float:
        return float(counts @ np.clip(cap_w, lowest_w, highest_w)) - total_w

    if excess_w(highest_w.max()) <= 0:
        cap_w = highest_w.max()
    elif excess_w(lowest_w.min()) >= 0:
        cap_w = lowest_w.min()
    else:
        cap_w = brentq(excess_w, lowest_w.min(), highest_w.max())
    throughputs = []
    for workload in workloads:
        known = sorted((option.budgeted_w, option.throughput) for option in workload.options)
        watts, own = np.array(known).T
        throughputs.append(np.interp(cap_w, watts, np.maximum.accumulate(own)))
    return float(cap_w), float(np.average(throughputs, weights=counts))


def _answer(workload: _Workload, option: _Option) -> WorkloadBudget:
    setting, time = workload.curve.to_apply(option.point.setting), option.point.time_ratio
    return WorkloadBudget(
        workload=workload.curve.workload,
        gpu_model=workload.curve.gpu_model,
        gpu_count=workload.gpu_count,
        core_mhz=setting.core_mhz,
        mem_mhz=setting.mem_mhz,
        power_limit_w=setting.power_limit_w,
        budgeted_w=option.budgeted_w,
        power_w=option.power_w,
        throughput_lost=1 - option.throughput,
        throughput_lost_low=None if time.low is None else 1 - 1 / time.low,
        throughput_lost_high=None if time.high is None else 1 - 1 / time.high,
    )


def _notes(
    workloads: Sequence[_Workload], chosen: Sequence[_Option], goal: Goal, basis: Basis, gap: float
) -> Iterator[str]:
    pairs = [(full_name(w.curve), option) for w, option in zip(workloads, chosen, strict=True)]
    if goal.limits:
        yield f"Each workload stays within {goal.limits}."
    if basis is Basis.MEAN:
        yield "The total holds for mean power. Nothing enforces it, and peaks are higher."
    elif over := [name for name, o in pairs if o.power_w > o.budgeted_w * 1.01]:
        yield f"These drew more than their limit when they were measured: {some_of(over)}."
    if faster := [name for name, option in pairs if option.throughput > 1 + _NOTABLE_SPEEDUP]:
        yield f"These were faster than at the default, which may be noise: {some_of(faster)}."
    if any(option.point.time_ratio.margin is None for _, option in pairs):
        yield "The data has no intervals and is taken at face value: a small gain may be noise."
    if gap > _NOTABLE_GAP:
        yield f"The solver stopped early. Another choice may be up to {gap:.2%} better."
    yield "Only the GPUs are counted: take the rest of the nodes' power off --watts."
