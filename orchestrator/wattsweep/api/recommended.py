"""The setting that a run recommends, for `run --from` and `apply --from`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from wattsweep.plans.plan import GOAL_FIELDS, Plan
from wattsweep_analysis.recommendation import Recommendation, Verdict
from wattsweep_analysis.recommendation.phases import phase_settings
from wattsweep_analysis.recommendation.result import PROVENANCE
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import Source
from wattsweep_core.gpu_models import may_be_same_gpu
from wattsweep_core.phases import PhaseSettings
from wattsweep_core.plain import to_plain
from wattsweep_core.setting import Knob, Setting
from wattsweep_core.store.manifest import read_manifest
from wattsweep_core.store.reader import open_run
from wattsweep_core.suggestions import suggest


def with_recommended_setting(
    plan: Plan, source: str, job: str, note: Callable[[str], None]
) -> tuple[Plan, Recommendation, PhaseSettings | None]:
    # The table readers are slow to import, and `measure` does without them.
    from wattsweep.api.recommend import recommend_from
    from wattsweep_analysis.tables import load_points

    loaded = load_points(source)
    result = recommend_from(loaded, plan, workloads=plan.workload)
    answers = result.recommendations
    fitting = [answer for answer in answers if answer.workload == job] or answers
    if len(fitting) != 1:
        raise InputError(
            f"The run holds {len(fitting)} recommendations.",
            f"Name one workload with -w. {suggest('', [answer.workload for answer in fitting])}",
        )
    (answer,) = fitting
    if answer.verdict in (Verdict.NO_DATA, Verdict.LIMITS_UNMET):
        raise InputError(f"The run recommends nothing. {answer.reason}", "Tune again.")
    curve, phases = result.curves[answers.index(answer)], None
    setting = curve.to_apply(answer.setting)
    if curve.cycle is not None and answer.verdict is Verdict.CHANGE:
        phases = phase_settings(answer, curve.cycle)
    if curve.cycle is not None and Path(source).is_dir():
        plan = replace(plan, step_pattern=open_run(source).manifest.plan.get("step_pattern"))
    for text in loaded.notes:
        note(f"{source}: {text}")
    origin = "" if answer.source.is_measured else f" The data is {PROVENANCE[answer.source]}."
    origin += " It is unconfirmed." if answer.is_unconfirmed else ""
    if answer.verdict is Verdict.INCONCLUSIVE:
        note(f"The answer is inconclusive, so nothing is changed. {answer.reason}")
    else:
        note(f"The recommended setting for {answer.workload} is: {setting}.{origin}")
    for share in answer.phases:
        if share.own_setting is not None:
            note(f"Its phase {share.name} runs with: {share.own_setting}.")
    core, mem, power = (None if (v := setting.get(knob)) is None else str(v) for knob in Knob)
    goal = {key: getattr(result.goal, name) for key, name in GOAL_FIELDS.items()}
    return replace(plan, **goal, core=core, mem=mem, power=power), answer, phases


def balanced_settings(
    plan: Plan, answer: Recommendation, gpu_uuids: Sequence[str], note: Callable[[str], None]
) -> tuple[Setting, ...]:
    """One for each GPU, if `tune --balance` has confirmed them for this answer on these GPUs."""
    folder = Path(plan.from_run or "")
    if not folder.is_dir():
        return ()
    manifest = read_manifest(folder)[0]
    if not (balance := manifest.balance) or answer.verdict is Verdict.INCONCLUSIVE:
        return ()
    try:
        settings = {uuid: Setting(**own) for uuid, own in balance["settings"].items()}
        common = Setting(**balance["common"]) if settings else None
    except (KeyError, TypeError, AttributeError):
        note("The run's balanced settings cannot be read, so all GPUs get the same one.")
        return ()
    if not settings:
        return ()
    if common != answer.setting or to_plain(plan.goal) != manifest.plan.get("goal"):
        note("The run's balanced settings are not used: they were confirmed for another goal.")
    elif list(settings) != list(gpu_uuids):
        note("The run's balanced settings are not used: they were confirmed on other GPUs.")
    else:
        lowered = sum(own != common for own in settings.values())
        note(f"{lowered} of the {len(settings)} GPUs are lowered further, as they were balanced.")
        return tuple(settings.values())
    return ()


def check_origin(answer: Recommendation, model: str) -> None:
    """A replay may be named after its file, so its name tells nothing."""
    is_named = answer.source is not Source.REPLAYED and answer.gpu_model
    other_model = is_named and not may_be_same_gpu(answer.gpu_model or "", model)
    if answer.source is Source.SIMULATED or other_model:
        raise InputError(
            f"That setting was found on {answer.gpu_model}, and this is a real {model}.",
            "Tune on this GPU, or pass --force.",
        )
