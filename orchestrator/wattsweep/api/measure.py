"""Run a job as the user typed it, and measure it: at the default, or under one setting."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Unpack

from wattsweep.api.recommended import balanced_settings, check_origin, with_recommended_setting
from wattsweep.coordination.execute import coordinating
from wattsweep.coordination.grid_schedule import GridSchedule
from wattsweep.coordination.recorder import Recorder, open_recorder
from wattsweep.coordination.schedule import Schedule, TrialRequest
from wattsweep.engines.joining import Cluster, cluster_of_job
from wattsweep.plans.fleet import GpuGroup
from wattsweep.plans.options import with_keywords
from wattsweep.plans.plan import GOAL_FIELDS, MeasureOptions, PathLike, RunOptions, plan_for
from wattsweep.plans.resolve import ResolvedPlan, resolve_plan
from wattsweep.plans.workloads import planned_workloads
from wattsweep.updates import OnUpdate
from wattsweep_core.errors import InputError
from wattsweep_core.phases import PhaseSettings, Watch, lowest_of
from wattsweep_core.point import Point
from wattsweep_core.setting import Setting
from wattsweep_core.specs import CommandSpec, Output
from wattsweep_core.store.reader import Run, open_run


@dataclass(frozen=True)
class Measured:
    points: tuple[Point, ...]  # one for each GPU and workload
    exit_code: int | None  # the command's; None for other workloads, or if it never ran
    run: Run | None  # only with `out`


@with_keywords
def measure(
    *,
    out: PathLike | None = None,
    output: Output | str = Output.INHERIT,
    on_update: OnUpdate | None = None,
    **options: Unpack[MeasureOptions],
) -> Measured:
    """Measure the time, power and energy of a command, of workloads or of a running server.

    It changes no setting, and needs no root.

    Args:
        out: a new folder, if the result is to be stored as a run.
        output: where the command prints: "inherit" for this process's streams, "stderr", or
            "capture" to hand the text to `on_update`.
        options: the flags of `wattsweep measure`, such as command=["python", "train.py"], gpus=0.
    """
    recorder = open_recorder("measure", out, on_update, always_stored=False)
    plan = plan_for("measure", options, recorder.note, fixed={"observe": True})
    if plan.attach or plan.metric_url is not None or plan.work is not None:
        from wattsweep.serving.measuring import measure_server

        measure_server(plan, recorder)
        stored = open_run(recorder.folder) if recorder.folder else None
        return Measured(tuple(recorder.points), None, stored)
    workloads = planned_workloads(plan) if plan.command else None  # before any wait for a cluster
    with cluster_of_job(plan, recorder) as (plan, cluster):
        resolved = resolve_plan(
            plan,
            recorder,
            group_size=None if plan.command else 1,
            workloads=workloads,
            nodes=cluster.nodes if cluster else None,
        )
        resolved = _with_output(resolved, output)
        schedule = GridSchedule(resolved, rounds=1 if plan.command else plan.repeat)
        return _run_once(resolved, schedule, recorder, cluster)


@with_keywords
def run(
    command: str | Sequence[str],
    *,
    out: PathLike | None = None,
    output: Output | str = Output.INHERIT,
    on_update: OnUpdate | None = None,
    **options: Unpack[RunOptions],
) -> Measured:
    """Run a command once under a setting, measure it, and put the GPUs back. Needs root.

    Give the setting with `core`, `mem` or `power`, one value each. Or give `from_run`, a run or
    table, to take the setting that it recommends for its own goal. The other keywords are the
    flags of `wattsweep run`; `out` and `output` are as for `measure`.
    """
    recorder = open_recorder("run", out, on_update, always_stored=False)
    plan = plan_for("run", options, recorder.note, fixed={"command": command})
    if not plan.command:
        raise InputError("There is nothing to run.", "Give a command after --.")
    if plan.has_axes == (plan.from_run is not None):
        raise InputError(
            "The setting must come from one place.",
            "Give either --from RUN, or --core, --mem or --power.",
        )
    choosing = (getattr(plan, key) is not None for key in ("workload", *GOAL_FIELDS))
    if plan.from_run is None and any(choosing):
        raise InputError(
            "-w and the goal, such as --max-slowdown, choose among a run's recommendations.",
            "Add --from RUN.",
        )
    (spec,) = planned_workloads(plan)
    assert isinstance(spec, CommandSpec)
    job = as_real_work(spec, output)
    answer = phases = None
    if plan.from_run is not None:
        plan, answer, phases = with_recommended_setting(
            plan, plan.from_run, job.name, recorder.note
        )
    with cluster_of_job(plan, recorder) as (plan, cluster):
        resolved = resolve_plan(
            plan,
            recorder,
            group_size=None,
            workloads=[job],
            nodes=cluster.nodes if cluster else None,
        )
        (grid,) = resolved.pools[0].grids.values()
        if len(grid.settings) > 1:
            raise InputError("A job runs under one setting.", "Give one value for each knob.")
        if answer is not None and not plan.force:
            for gpu_spec in resolved.gpu_specs:
                check_origin(answer, gpu_spec.info.model)
        uuids = resolved.groups[0].uuids
        own = balanced_settings(plan, answer, uuids, recorder.note) if answer else ()
        if answer and own:
            pool = replace(
                resolved.pools[0], grids={job.name: replace(grid, settings=(lowest_of(own),))}
            )
            resolved = replace(resolved, pools=[pool])
            if answer.per == "step":  # only those were balanced
                phases = PhaseSettings(lowest_of(own), phases.marked if phases else {})
        if phases is not None:
            job = replace(job, counts_steps=True, step_pattern=plan.step_pattern)
            resolved = replace(resolved, workloads=[job])
        schedule = _JobSchedule(resolved, with_default=False)
        schedule.gpu_settings = own
        schedule.watch = Watch(math.inf, phases=phases) if phases else None
        return _run_once(resolved, schedule, recorder, cluster)


class _JobSchedule(GridSchedule):
    watch: Watch | None = None
    gpu_settings: tuple[Setting, ...] = ()

    def ask(self, group: GpuGroup) -> TrialRequest | None:
        request = super().ask(group)
        return request and request._replace(watch=self.watch, gpu_settings=self.gpu_settings)


def as_real_work(spec: CommandSpec, output: Output | str = Output.CAPTURE) -> CommandSpec:
    """A job whose results count is launched only once."""
    return replace(spec, runs_once=True, output=_output(output))


def _output(output: Output | str) -> Output:
    if output not in set(Output):
        raise InputError(f"output cannot be {output!r}.", f"Choose from {', '.join(Output)}.")
    return Output(output)


def _with_output(resolved: ResolvedPlan, output: Output | str) -> ResolvedPlan:
    mode = _output(output)
    specs = [
        replace(s, output=mode) if isinstance(s, CommandSpec) else s for s in resolved.workloads
    ]
    return replace(resolved, workloads=specs)


def _run_once(
    resolved: ResolvedPlan, schedule: Schedule, recorder: Recorder, cluster: Cluster | None
) -> Measured:
    engine = cluster.engine_for(resolved) if cluster else "inline"
    config = replace(resolved.plan.meter_config, repeats=resolved.plan.repeat)
    with coordinating(
        resolved, schedule, recorder, engine=engine, config=config, once_only=True
    ) as coordinator:
        coordinator.run()
    run = open_run(recorder.folder) if recorder.folder else None
    return Measured(tuple(recorder.points), coordinator.child_exit_code, run)
