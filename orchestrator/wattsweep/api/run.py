"""Run one job under a setting, and put the GPUs back afterwards."""

from collections.abc import Sequence
from typing import Any, Unpack

from wattsweep.coordination.execute import PathLike, open_recorder
from wattsweep.coordination.grid_schedule import GridSchedule
from wattsweep.coordination.single import (
    Measured,
    PointCollector,
    as_real_work,
    run_once,
    with_output,
)
from wattsweep.plans.options import RunOptions
from wattsweep.plans.plan import make_plan
from wattsweep.plans.resolve import resolve_plan
from wattsweep.plans.workloads import planned_workloads
from wattsweep.updates import Note, OnUpdate
from wattsweep_analysis.recommendation import Recommendation, Verdict
from wattsweep_analysis.recommendation.result import PROVENANCE
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import Source
from wattsweep_core.gpu_models import may_be_same_gpu
from wattsweep_core.quantities import parse_duration_s
from wattsweep_core.setting import Setting
from wattsweep_core.specs import CommandSpec, Output
from wattsweep_core.store.reader import Run
from wattsweep_core.suggestions import suggest


def run(
    command: str | Sequence[str],
    *,
    from_run: Run | PathLike | None = None,
    workload: str | None = None,
    max_slowdown: float | str | None = None,
    grace: float | str | None = None,
    out: PathLike | None = None,
    output: Output | str = Output.INHERIT,
    on_update: OnUpdate | None = None,
    **options: Unpack[RunOptions],
) -> Measured:
    """Run a command once under a setting, and measure it on the way.

    Args:
        from_run: a run or table whose recommendation gives the setting. Otherwise give core, mem
            or power, one value each.
        workload: whose recommendation, if there are several and none is for this command.
        max_slowdown: a limit for that recommendation, as in `recommend`.
        grace: how long the job has between SIGTERM and SIGKILL if it must be ended; 10 s.
    """
    values: dict[str, Any] = {**options, "command": command}
    plan = make_plan(values)
    if not plan.command:
        raise InputError("There is nothing to run.", "Give a command after --.")
    if plan.has_axes == (from_run is not None):
        raise InputError(
            "The setting must come from one place.",
            "Give either --from RUN, or --core, --mem or --power.",
        )
    if from_run is None and (workload is not None or max_slowdown is not None):
        raise InputError(
            "-w and --max-slowdown choose among a run's recommendations.", "Add --from RUN."
        )
    (spec,) = planned_workloads(plan)
    assert isinstance(spec, CommandSpec)
    job = as_real_work(spec, None if grace is None else parse_duration_s(grace, "--grace"))
    collector = PointCollector(on_update)
    recorder = open_recorder("run", out, collector, always_stored=False)
    answer = None
    if from_run is not None:
        answer, setting = _answer(from_run, workload, job.name, max_slowdown)
        origin = "" if answer.source.is_measured else f" The data is {PROVENANCE[answer.source]}."
        recorder(Note(f"The recommended setting for {answer.workload} is: {setting}.{origin}"))
        knobs = {"core": setting.core_mhz, "mem": setting.mem_mhz, "power": setting.power_limit_w}
        plan = make_plan(values | knobs)
    resolved = with_output(resolve_plan(plan, recorder, group_size=None, workloads=[job]), output)
    (grid,) = resolved.pools[0].grids.values()
    if len(grid.settings) > 1:
        raise InputError("A job runs under one setting.", "Give one value for each knob.")
    if answer is not None and not plan.force:
        for gpu_spec in resolved.gpu_specs:
            _check_origin(answer, gpu_spec.info.model)
    return run_once(resolved, GridSchedule(resolved, with_default=False), recorder, collector, 1)


def _answer(
    source: Run | PathLike, workload: str | None, command: str, max_slowdown: float | str | None
) -> tuple[Recommendation, Setting]:
    from wattsweep.api.recommend import recommend

    result = recommend(source, workloads=workload, max_slowdown=max_slowdown)
    answers = result.recommendations
    fitting = [answer for answer in answers if answer.workload == command] or answers
    if len(fitting) != 1:
        raise InputError(
            f"The run holds {len(fitting)} recommendations.",
            f"Name one workload with -w. {suggest('', [answer.workload for answer in fitting])}",
        )
    if fitting[0].verdict in (Verdict.NO_DATA, Verdict.LIMITS_UNMET):
        raise InputError(f"The run recommends nothing. {fitting[0].reason}", "Tune again.")
    return fitting[0], result.curves[answers.index(fitting[0])].to_apply(fitting[0].setting)


def _check_origin(answer: Recommendation, model: str) -> None:
    """A replay may be named after its file, so its name tells nothing."""
    is_named = answer.source is not Source.REPLAYED and answer.gpu_model
    other_model = is_named and not may_be_same_gpu(answer.gpu_model or "", model)
    if answer.source is Source.SIMULATED or other_model:
        raise InputError(
            f"That setting was found on {answer.gpu_model}, and this is a real {model}.",
            "Tune on this GPU, or pass --force.",
        )
