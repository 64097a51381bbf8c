"""Answers from runs and tables: the best settings, and the study of networks."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack, overload

from wattsweep.plans.options import one_of, texts, with_keywords
from wattsweep.plans.plan import GoalOptions, LatencyGoalOptions, PathLike, Plan, plan_for
from wattsweep_analysis import recommendation
from wattsweep_analysis.curves import parse_baseline
from wattsweep_analysis.recommendation import Assumptions, Recommendations
from wattsweep_analysis.recommendation import emit as emitting
from wattsweep_analysis.studies import Study, build_study
from wattsweep_analysis.tables import LoadedTable, load_points
from wattsweep_core.errors import InputError
from wattsweep_core.plain import to_plain
from wattsweep_core.point import Point
from wattsweep_core.quantities import parse_fraction
from wattsweep_core.setting import Setting
from wattsweep_core.store.reader import Run
from wattsweep_core.suggestions import suggest
from wattsweep_workloads.names import split_list

# A workload's name may itself hold = and :, so the label is matched from the right.
_LABEL = re.compile(r"(.+)=([^=:,]+:[^:]*)|([^=]+)=([^=:,]+)", re.S)


class RecommendOptions(LatencyGoalOptions, total=False):
    baseline: Setting | str | None
    workloads: Sequence[str] | str | None
    gpu_count: int | None
    busy: float | str | None
    price: float | None
    co2: float | None
    pue: float | None
    assumptions: Assumptions | None


@overload
def recommend(
    run: Run | PathLike, *, emit: None = None, **options: Unpack[RecommendOptions]
) -> Recommendations: ...
@overload
def recommend(run: Run | PathLike, *, emit: str, **options: Unpack[RecommendOptions]) -> str: ...
@with_keywords
def recommend(
    run: Run | PathLike, *, emit: str | None = None, **options: Unpack[RecommendOptions]
) -> Recommendations | str:
    """Recommend a setting for each workload of a Run, a run folder or a table file.

    The goal is the one that the run was made with. Each of the first four keywords below replaces
    its part of it.

    Args:
        objective: what to minimise: "energy", "edp" (energy x time) or "ed2p" (x time squared).
        max_slowdown: the most time that a setting may add to the default's, as 0.05 or "5%".
        max_power: the most mean power that any one GPU may draw, in watts.
        host_watts: the power of the rest of the node, counted for as long as the job runs.
        baseline: the setting to compare with instead of the default, as a Setting or as
            "1312", "core=1800,mem=4500" or "power=250".
        workloads: the names to answer for. By default, all.
        gpu_count, busy, price, co2, pue: for the yearly savings: how many GPUs do such work, for
            what part of the year, the price and grams of CO2 of a kWh, and the facility's PUE.
        assumptions: the same five as one object.
        emit: "nvidia-smi", "slurm" or "json", to get the settings as text that is ready to paste.

    Raises:
        InputError: the data cannot be read, or an argument is wrong.
    """
    busy = options.pop("busy", None)
    yearly: dict[str, Any] = {
        "gpu_count": options.pop("gpu_count", None),
        "busy": None if busy is None else parse_fraction(busy, "--busy"),
        "price_per_kwh": options.pop("price", None),
        "co2_g_per_kwh": options.pop("co2", None),
        "pue": options.pop("pue", None),
    }
    given = {name: value for name, value in yearly.items() if value is not None}
    assumptions = replace(options.pop("assumptions", None) or Assumptions(), **given)
    baseline, workloads = options.pop("baseline", None), options.pop("workloads", None)
    plan = plan_for("recommend", options)
    result = recommend_from(load_points(run), plan, baseline, workloads, assumptions)
    return result if emit is None else emitted(result, emit)


def recommend_from(
    loaded: LoadedTable,
    plan: Plan,
    baseline: Setting | str | None = None,
    workloads: Sequence[str] | str | None = None,
    assumptions: Assumptions | None = None,
) -> Recommendations:
    """For the run's own goal, except for the parts of one that `plan` gives."""
    if isinstance(baseline, str):
        baseline = parse_baseline(baseline)
    points, goal = _select(loaded.points, workloads), plan.goal_over(loaded.goal)
    result = recommendation.recommend(points, goal, baseline, assumptions)
    return replace(result, notes=(*loaded.notes, *result.notes))


def emitted(result: Recommendations, form: str) -> str:
    form = one_of("nvidia-smi", "slurm", "json")(form, "--emit")
    if form == "json":
        return json.dumps(to_plain(emitting.settings_document(result)), indent=1) + "\n"
    return emitting.slurm_script(result) if form == "slurm" else emitting.nvidia_smi_script(result)


@with_keywords
def study(
    run: Run | PathLike,
    *,
    label: Mapping[str, str] | Sequence[str] | str | None = None,
    labels: Mapping[str, str] | None = None,
    baseline: Setting | str | None = None,
    **options: Unpack[GoalOptions],
) -> Study:
    """Tabulate a sweep of neural networks by network, batch size and algorithm.

    Each row has the throughput, the power, the energy per image, the best setting and its saving.
    The goal and `baseline` are as for `recommend`.

    Args:
        label: which network each workload runs, where its name does not tell, as in
            {"caffe": "googlenet:phase=train,batch=128"}, or as the text of --label.
        labels: another name for `label`.

    Raises:
        InputError: the data cannot be read or has no usable measurement, or an argument is wrong.
    """
    given = (
        label if isinstance(label, Mapping) else map(_split_label, texts(label or (), "--label"))
    )
    named = {**(labels or {}), **dict(given)}
    plan = plan_for("study", options)
    result = build_study(recommend_from(load_points(run), plan, baseline), named)
    if not result.summaries:
        reason = result.rows[0].recommendation.reason if result.rows else "It is empty."
        raise InputError(
            f"There is nothing to study. {reason}",
            "It needs time and power (or energy) at the default and at other settings; "
            "examples/deep_learning_study.yaml is a plan that measures them.",
        )
    return result


def _split_label(text: str) -> tuple[str, str]:
    if (match := _LABEL.fullmatch(text)) is None:
        example = "caffe=googlenet:phase=train,batch=128"
        raise InputError(f"--label cannot be {text!r}.", f"Write it like {example}.")
    return match[1] or match[3], match[2] or match[4]


def _select(points: Sequence[Point], workloads: Sequence[str] | str | None) -> Sequence[Point]:
    if not workloads:
        return points
    known = dict.fromkeys(point.workload for point in points)
    wanted: set[str] = set()
    for typed in [workloads] if isinstance(workloads, str) else workloads:
        # A command's name may itself hold commas.
        wanted.update([typed] if typed in known else split_list(typed))
    if unknown := sorted(wanted - set(known)):
        raise InputError(f"The data has no workload {unknown[0]!r}.", suggest(unknown[0], known))
    return [point for point in points if point.workload in wanted]
