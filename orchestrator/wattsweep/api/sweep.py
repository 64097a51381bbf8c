"""Measure a grid of settings, or finish a sweep that was cut short."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, Unpack, overload

from wattsweep.coordination.execute import coordinating
from wattsweep.coordination.grid_schedule import GridSchedule, MeasuredPoints
from wattsweep.coordination.profiling import profile_workloads
from wattsweep.coordination.recorder import Recorder, open_recorder
from wattsweep.engines.engine import Engine
from wattsweep.engines.joining import joined_cluster
from wattsweep.plans.options import with_keywords
from wattsweep.plans.plan import (
    DemoOptions,
    PathLike,
    Plan,
    ResumeOptions,
    SweepOptions,
    plan_for,
)
from wattsweep.plans.resolve import ResolvedPlan, resolve_plan, usual_axes
from wattsweep.plans.stored import restore_plan, same_hardware
from wattsweep.plans.workloads import planned_workloads
from wattsweep.serving.account import ServingDemo
from wattsweep.updates import OnUpdate, ignore_update
from wattsweep_agents.backends.backend import GpuSpec
from wattsweep_core.account import as_invoking_user
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.specs import WorkloadSpec
from wattsweep_core.store.reader import Run, open_run
from wattsweep_core.store.writer import FolderLock
from wattsweep_workloads.profiling import check_profiler

_USUAL_CLOCKS = 12


@dataclass(frozen=True)
class PlannedPoint:
    workload: str
    gpu_uuids: tuple[str, ...]
    core_mhz: int | None
    mem_mhz: int | None
    power_limit_w: float | None
    is_default: bool


@dataclass(frozen=True)
class DryRun:
    """What a sweep would measure. Give it the same seed to get the same order."""

    points: tuple[PlannedPoint, ...]
    estimated_time_s: float
    is_lower_bound: bool  # a command may take longer than any estimate
    seed: int
    gpus: tuple[GpuInfo, ...]
    notes: tuple[str, ...]


@overload
def sweep(
    plan: PathLike | None = None,
    *,
    out: PathLike | None = None,
    dry_run: Literal[False] = False,
    on_update: OnUpdate | None = None,
    **options: Unpack[SweepOptions],
) -> Run: ...
@overload
def sweep(
    plan: PathLike | None = None,
    *,
    out: PathLike | None = None,
    dry_run: Literal[True],
    on_update: OnUpdate | None = None,
    **options: Unpack[SweepOptions],
) -> DryRun: ...
@with_keywords
def sweep(
    plan: PathLike | None = None,
    *,
    out: PathLike | None = None,
    dry_run: bool = False,
    on_update: OnUpdate | None = None,
    **options: Unpack[SweepOptions],
) -> Run | DryRun:
    """Measure each workload at every combination of the given clocks and power limits.

    The default, which is the GPU as it was found, is measured too. A point that fails is stored
    with its reason, and leaves `run.manifest.state` partial.

    Args:
        plan: a YAML file of options. Keywords replace its values.
        out: the new folder for the run. By default, one under ./runs.
        dry_run: change nothing, and return the list of what would be measured.
        on_update: is called with notes, live readings and finished points.
        options: the flags of `wattsweep sweep`, such as workloads="gemm", core="600:max:12".

    Raises:
        InputError: something is wrong with the options or `out`. No GPU has been touched.
        WattsweepError: the sweep cannot start or go on. The GPUs have been put back.
    """
    recorder = open_recorder("sweep", out, on_update, always_stored=not dry_run)
    if plan is None:
        checked = plan_for("sweep", options, recorder.note)
    else:
        from wattsweep.plans.plan_file import read_plan

        checked = read_plan(Path(plan), options, recorder.note)
    with prepared_sweep(checked, recorder, dry_run=dry_run) as (resolved, engine):
        if dry_run:
            return _preview(resolved, recorder.notes)
        return run_sweep(resolved, engine, recorder)


@with_keywords
def dry_run(plan: PathLike | None = None, **options: Unpack[SweepOptions]) -> DryRun:
    """Check a sweep and list what it would measure. The same as `sweep(dry_run=True)`."""
    return sweep(plan, dry_run=True, **options)


@with_keywords
def resume(
    run: Run | PathLike, *, on_update: OnUpdate | None = None, **options: Unpack[ResumeOptions]
) -> Run:
    """Measure the points that a sweep lacks, and those that failed, into the same folder.

    A run of `tune` goes on from its trials, with its job started again and a new budget.
    The plan and the goal are those that the run stores. The options only say how to reach the same
    GPUs now. A run does not store the values of `env`, so give those again.

    Raises:
        InputError: the run is still going, is of another kind, or its plan or GPUs have changed.
    """
    with closing(FolderLock(open_run(run).path)):
        before = open_run(run)  # as its last writer left it
        manifest = before.manifest
        if not before.is_resumable:
            raise InputError(
                f"{before.path} was made by `{manifest.kind}`, and only a sweep or the tuning of "
                "a job can be resumed.",
                "Run that command again with a new --out.",
            )
        if lost := [name for name in ("plan", "gpus") if name in before.lost_entries]:
            raise InputError(
                f"The manifest of {before.path} has lost its {' and '.join(lost)}.",
                "Restore manifest.json from a copy, or start a new sweep.",
            )
        if columns := [
            name for name in before.lost_columns if not name.endswith(("_low", "_high"))
        ]:
            raise InputError(
                f"The points of {before.path} have lost the columns {', '.join(columns)}.",
                "Restore points.parquet from a copy, or start a new sweep.",
            )
        recorder = Recorder(manifest.kind, before.path, on_update or ignore_update, earlier=before)
        stored, kernels = restore_plan(manifest.plan)
        # Others may be using the GPUs now, so --force has to be given again.
        plan = plan_for("resume", options, recorder.note, base=replace(stored, force=False))
        if manifest.kind == "tune":
            from wattsweep.api.tune import resume_tuning

            return resume_tuning(plan, recorder, before, captures_output=on_update is not None)
        if manifest.is_complete:
            recorder.note("The run is already complete.")
            return before
        screen = partial(same_hardware, manifest.gpus)
        with prepared_sweep(plan, recorder, workloads=kernels, screen=screen) as (resolved, joined):
            if absent := len(manifest.gpus) - len(resolved.gpu_specs):
                recorder.note(f"{absent} of the run's {len(manifest.gpus)} GPUs are not here.")
                models = {gpu_spec.info.model for gpu_spec in resolved.gpu_specs}
                can_stand_in = plan.has_axes and not plan.each_gpu
                recorder.is_whole = can_stand_in and all(g.model in models for g in manifest.gpus)
            return run_sweep(resolved, joined, recorder, MeasuredPoints(before.points))


def _preview(resolved: ResolvedPlan, notes: Sequence[str]) -> DryRun:
    schedule = GridSchedule(resolved)
    requests = {group: list(schedule.preview(group)) for group in resolved.groups}
    return DryRun(
        points=tuple(
            PlannedPoint(
                request.workload.name,
                group.uuids,
                request.setting.core_mhz,
                request.setting.mem_mhz,
                request.setting.power_limit_w,
                request.is_default,
            )
            for group, own in requests.items()
            for request in own
        ),
        estimated_time_s=max(map(len, requests.values())) * resolved.plan.meter_config.typical_s,
        is_lower_bound=bool(resolved.plan.command),
        seed=resolved.seed,
        gpus=tuple(gpu_spec.info for gpu_spec in resolved.gpu_specs),
        notes=tuple(notes),
    )


@contextmanager
def prepared_sweep(
    plan: Plan,
    tell: OnUpdate,
    *,
    dry_run: bool = False,
    workloads: Sequence[WorkloadSpec] | None = None,
    screen: Callable[[Sequence[GpuSpec]], list[GpuSpec]] = list,
) -> Iterator[tuple[ResolvedPlan, Engine | None]]:
    """The resolved plan, and for one with an address the engine that has joined its cluster."""
    if plan.profile:
        check_profiler()
    if workloads is None and plan.replay is None:
        workloads = planned_workloads(plan)  # before any wait for a cluster
    with ExitStack() as stack:
        cluster = None
        if plan.uses_cluster:
            changes_gpus = not (plan.observe or dry_run or plan.simulate or plan.replay)
            cluster = stack.enter_context(joined_cluster(plan, tell, changes_gpus=changes_gpus))
        resolved = resolve_plan(
            plan,
            tell,
            group_size=1,
            default_axes=partial(usual_axes, count=_USUAL_CLOCKS),
            dry_run=dry_run,
            workloads=workloads,
            nodes=cluster.nodes if cluster else None,
            screen=screen,
        )
        yield resolved, cluster.engine_for(resolved) if cluster and not dry_run else None


def run_sweep(
    resolved: ResolvedPlan,
    engine: Engine | None,
    recorder: Recorder,
    done: MeasuredPoints | None = None,
) -> Run:
    schedule = GridSchedule(resolved, done=done)
    with coordinating(resolved, schedule, recorder, engine=engine or "ray") as coordinator:
        coordinator.run()
    assert recorder.folder is not None
    run = open_run(recorder.folder)
    if resolved.plan.profile:
        profile_workloads(resolved, run, recorder)
    return run


@overload
def demo(
    *,
    out: PathLike | None = None,
    serving: Literal[False] = False,
    on_update: OnUpdate | None = None,
    **options: Unpack[DemoOptions],
) -> Run: ...
@overload
def demo(
    *,
    out: PathLike | None = None,
    serving: Literal[True],
    on_update: OnUpdate | None = None,
    **options: Unpack[DemoOptions],
) -> ServingDemo: ...
@with_keywords
def demo(
    *,
    out: PathLike | None = None,
    serving: bool = False,
    on_update: OnUpdate | None = None,
    **options: Unpack[DemoOptions],
) -> Run | ServingDemo:
    """Sweep a compute-bound and a memory-bound kernel over four simulated A100s.

    With `serving`, tune a simulated inference server instead, and then govern it. The run's folder
    gets a report.html too. Without `out`, it is a new temporary folder.
    """
    from wattsweep.api.report import report

    engine = plan_for("demo", options).engine
    if out is None:
        with as_invoking_user():
            out = Path(tempfile.mkdtemp(prefix="wattsweep-demo-"), "run")
    if serving:
        from wattsweep.serving.demo import demo_serving

        shown = demo_serving(out, on_update)
        report(shown.run)
        return shown
    run = sweep(
        workloads="gemm,stream",
        core="600:max:19",
        simulate="a100x4",
        seed=1,
        engine=engine,
        out=out,
        on_update=on_update,
    )
    report(run)
    return run
