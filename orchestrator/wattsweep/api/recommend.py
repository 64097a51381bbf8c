"""Answers from runs and tables: the best settings, and the study of networks."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Unpack, overload

import pyarrow as pa
import pyarrow.compute as pc

from wattsweep.plans.options import Parser, one_of, texts, whole_number, with_keywords
from wattsweep.plans.plan import GoalOptions, LatencyGoalOptions, PathLike, Plan, plan_for
from wattsweep_agents.guard.profiles import NAME_PATTERN
from wattsweep_agents.rollout.policy import OPT_OUT
from wattsweep_analysis import recommendation
from wattsweep_analysis.curves import parse_baseline
from wattsweep_analysis.recommendation import Assumptions, Recommendations
from wattsweep_analysis.recommendation import emit as emitting
from wattsweep_analysis.serving.answer import is_server_tuning, recommend_for_server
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

_MOST_ROWS_AS_POINTS = 20_000
# A workload's name may itself hold = and :, so the label is matched from the right.
_LABEL = re.compile(r"(.+)=([^=:,]+:[^:]*)|([^=]+)=([^=:,]+)", re.S)


def _number(value: Any, name: str) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool):
            return float(value)
    raise InputError(f"{name} cannot be {value!r}.", "Give a number without a unit, such as 1.2.")


# Each keyword's name in `Assumptions`, and its parser.
_YEARLY: dict[str, tuple[str, Parser]] = {
    "gpu_count": ("gpu_count", whole_number(1)),
    "busy": ("busy", parse_fraction),
    "price": ("price_per_kwh", _number),
    "co2": ("co2_g_per_kwh", _number),
    "pue": ("pue", _number),
}


class RecommendOptions(LatencyGoalOptions, total=False):
    baseline: Setting | str | None
    workloads: Sequence[str] | str | None
    raw: bool | None
    gpu_count: int | str | None
    busy: float | str | None
    price: float | str | None
    co2: float | str | None
    pue: float | str | None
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

    The goal is the one that the run was made with. Each of the first five keywords below replaces
    its part of it.

    Args:
        objective: what to minimise: "energy", "edp" (energy x time), "ed2p" (x time squared)
            or "time".
        max_slowdown: the most time that a setting may add to the default's, as 0.05 or "5%".
        max_power: the most mean power that any one GPU may draw, in watts.
        host_watts: the power of the rest of the node, counted for as long as the job runs:
            watts, "auto" for the power that was measured at each setting, or "auto+150" for both.
        slo: one or more latency targets of a server, such as "ttft:p99=1s" or "itl:mean=+10%".
        baseline: the setting to compare with instead of the default, as a Setting or as
            "1312", "core=1800,mem=4500" or "power=250".
        workloads: the names to answer for. By default, all.
        raw: take rows without intervals at face value, instead of fitting a curve through them.
        gpu_count, busy, price, co2, pue: for the yearly savings: how many GPUs do such work, for
            what part of the year, the price and grams of CO2 of a kWh, and the facility's PUE.
        assumptions: the same five as one object.
        emit: "nvidia-smi", "slurm", "profile", "profile=NAME" or "json", to get the settings as
            text that is ready to paste.

    Raises:
        InputError: the data cannot be read, or an argument is wrong.
    """
    typed: dict[str, Any] = dict(options)
    given = {
        name: parse(value, f"--{key.replace('_', '-')}")
        for key, (name, parse) in _YEARLY.items()
        if (value := typed.pop(key, None)) is not None
    }
    assumptions = replace(typed.pop("assumptions", None) or Assumptions(), **given)
    baseline, workloads = typed.pop("baseline", None), typed.pop("workloads", None)
    raw, plan = bool(typed.pop("raw", None)), plan_for("recommend", typed)
    result = recommend_from(load_points(run), plan, baseline, workloads, assumptions, raw=raw)
    return result if emit is None else emitted(result, emit)


def recommend_from(
    loaded: LoadedTable,
    plan: Plan,
    baseline: Setting | str | None = None,
    workloads: Sequence[str] | str | None = None,
    assumptions: Assumptions | None = None,
    *,
    raw: bool = False,
) -> Recommendations:
    """For the run's own goal, except for the parts of one that `plan` gives."""
    if isinstance(baseline, str):
        baseline = parse_baseline(baseline)
    if loaded.run and loaded.run.manifest.kind == "govern":
        saving = "".join(f" {note}" for note in loaded.run.manifest.notes if "energy saved" in note)
        raise InputError(
            f"{loaded.run.path} is a run of `govern`, whose clocks followed the load and so cannot "
            f"be compared.{saving}",
            "`wattsweep export` shows its rows. For one setting and a report, use `tune --attach`.",
        )
    points, goal = _select(loaded, workloads), plan.goal_over(loaded.goal)
    if loaded.run and is_server_tuning(loaded.run) and not (raw or baseline):
        result = recommend_for_server(loaded.run, goal, assumptions)
    else:
        result = recommendation.recommend(points, goal, baseline, assumptions, raw=raw)
    return replace(result, notes=(*loaded.notes, *result.notes))


def emitted(result: Recommendations, form: str) -> str:
    kind, _, name = str(form).partition("=")
    if kind.strip().lower() == "profile":
        if name and not re.fullmatch(NAME_PATTERN, name):
            raise InputError(
                f"{name!r} cannot be a profile's name.",
                "Use up to 64 letters, digits, dashes and underscores.",
            )
        if name == OPT_OUT:
            raise InputError(f"A job that asks for {name!r} opts out.", "Choose another name.")
        return emitting.profile_toml(result, name)
    form = one_of("nvidia-smi", "slurm", "profile", "json")(form, "--emit")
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
    raw: bool = False,
    **options: Unpack[GoalOptions],
) -> Study:
    """Tabulate a sweep of neural networks by network, batch size and algorithm.

    Each row has the throughput, the power, the energy per image, the best setting and its saving.
    The goal, `baseline` and `raw` are as for `recommend`.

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
    result = build_study(recommend_from(load_points(run), plan, baseline, raw=raw), named)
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


def _select(loaded: LoadedTable, workloads: Sequence[str] | str | None) -> list[Point] | pa.Table:
    """A large table stays in its columns."""
    is_large = loaded.table.num_rows > _MOST_ROWS_AS_POINTS
    if not workloads:
        return loaded.table if is_large else loaded.points
    names = loaded.table["workload"]
    wanted = named_workloads(workloads, dict.fromkeys(names.unique().to_pylist()))
    if is_large:
        return loaded.table.filter(pc.is_in(names, pa.array(wanted, pa.string())))
    return [point for point in loaded.points if point.workload in wanted]


def named_workloads(workloads: Sequence[str] | str, known: Collection[str]) -> set[str]:
    wanted: set[str] = set()
    for typed in [workloads] if isinstance(workloads, str) else workloads:
        # A command's name may itself hold commas.
        wanted.update([typed] if typed in known else split_list(typed))
    if unknown := sorted(wanted - set(known)):
        raise InputError(f"The data has no workload {unknown[0]!r}.", suggest(unknown[0], known))
    return wanted
