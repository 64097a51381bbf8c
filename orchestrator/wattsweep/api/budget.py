"""The most work under a total power. Apart from `recommend`, which must work without SciPy."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from wattsweep.api.recommend import named_workloads
from wattsweep.plans.options import one_of, texts
from wattsweep.plans.plan import PathLike, plan_for
from wattsweep_analysis.budget import Basis, PowerBudget, allocate
from wattsweep_analysis.budget.fleet import as_named, full_name, shared_equally
from wattsweep_analysis.curves import Curve, build_curves, parse_baseline
from wattsweep_analysis.goal import Goal, Objective
from wattsweep_analysis.tables import load_points
from wattsweep_core.errors import InputError
from wattsweep_core.quantities import parse_power_w
from wattsweep_core.setting import Setting
from wattsweep_core.store.reader import Run
from wattsweep_core.text import some_of


def budget(
    run: Run | PathLike,
    *,
    watts: float | str,
    gpu_count: int | None = None,
    count: Mapping[str, int] | Sequence[str] | str | None = None,
    workloads: Sequence[str] | str | None = None,
    basis: str | None = None,
    objective: Objective | str = Objective.TIME,
    max_slowdown: float | str | None = None,
    baseline: Setting | str | None = None,
) -> PowerBudget:
    """Choose a setting for each workload and GPU model, for the most work under a total power.

    Args:
        run: a Run, a run folder or a table file.
        watts: the total for all the GPUs, as 30000 or "30kW".
        gpu_count: how many GPUs the workloads share equally. By default, one job of each.
        count: or the GPUs that run each, as {"gemm": 64} or "gemm=64". Others are left out.
            Where the data has several GPU models, a name is "WORKLOAD@MODEL".
        workloads: the names to use. By default, all.
        basis: what is added up: "limit" for the power limits, or "mean" for the measured mean
            power. By default the limits, if every workload was swept over them.
        objective: "time" for the most work, or "energy", "edp" or "ed2p" for the least of that.
        max_slowdown: the most that any workload may be slowed. By default, the run's own limit.
        baseline: as for `recommend`.

    Raises:
        InputError: the data cannot be read, an argument is wrong, or no settings fit the total.
    """
    total_w = parse_power_w(watts, "--watts")
    counts = dict(count if isinstance(count, Mapping) else _split_counts(count or ()))
    if counts and gpu_count is not None:
        raise InputError("--count and --gpu-count both say how many GPUs there are.", "Drop one.")
    added_up = None if basis is None else Basis(one_of(*Basis)(basis, "--basis"))
    plan = plan_for("recommend", {"objective": objective, "max_slowdown": max_slowdown})
    loaded = load_points(run)
    goal = plan.goal_over(loaded.goal)
    if isinstance(baseline, str):
        baseline = parse_baseline(baseline)
    points = loaded.points
    if workloads:
        wanted = named_workloads(workloads, dict.fromkeys(point.workload for point in points))
        points = [point for point in points if point.workload in wanted]
    curves = build_curves(points, baseline)
    usable = [curve for curve in curves if not _problem(curve, goal)]
    unusable = [curve for curve in curves if _problem(curve, goal)]
    notes = list(loaded.notes)
    if counts:
        fleet = as_named(curves, counts)
        unusable = [curve for curve, _ in fleet if _problem(curve, goal)]
    if not usable or (counts and unusable):
        why = (
            f"{full_name(unusable[0])}: {_problem(unusable[0], goal)}"
            if unusable
            else "It is empty."
        )
        raise InputError(
            f"No budget can be made from this data. {why}",
            "It needs time and power at the default and at other settings.",
        )
    if not counts:
        fleet = shared_equally(usable, gpu_count)
    if unusable:
        names = some_of([full_name(curve) for curve in unusable])
        notes.append(f"Left out for lack of usable data, with no power set aside: {names}.")
    result = allocate(fleet, total_w, goal, added_up)
    if gpu_count and result.gpu_count < gpu_count:
        notes.append(f"Whole jobs fill only {result.gpu_count:,} of the {gpu_count:,} GPUs.")
    notes += dict.fromkeys(note for curve, _ in fleet for note in curve.notes)
    return replace(result, notes=(*notes, *result.notes))


def _problem(curve: Curve, goal: Goal) -> str | None:
    if curve.default is None:
        return curve.problem
    if not curve.default.power_w:
        return "There is no power reading for the default."
    if curve.default.value("requests_per_s") and not goal.latency_limits:
        return "A server's clients set its throughput, and the run has no latency target (--slo)."
    return None


def _split_counts(typed: Sequence[str] | str) -> dict[str, int]:
    counts: dict[str, int] = {}
    for text in texts(typed, "--count"):
        name, _, gpus = text.rpartition("=")  # a workload's name may itself hold =
        if not (name and gpus.isascii() and gpus.isdecimal() and len(gpus) < 10):
            raise InputError(f"--count cannot be {text!r}.", "Write it like gemm=64.")
        counts[name] = counts.get(name, 0) + int(gpus)
    return counts
