"""What `sweep` and `resume` have in common."""

from collections.abc import Callable, Sequence
from functools import partial

from wattsweep.coordination.execute import coordinating
from wattsweep.coordination.grid_schedule import GridSchedule, MeasuredPoints
from wattsweep.coordination.profiling import profile_workloads
from wattsweep.coordination.recorder import Recorder
from wattsweep.engines.ray.engine import RayEngine
from wattsweep.plans.plan import Plan
from wattsweep.plans.resolve import ResolvedPlan, resolve_plan, usual_axes
from wattsweep.updates import OnUpdate
from wattsweep_agents.backends.backend import GpuSpec
from wattsweep_core.specs import WorkloadSpec
from wattsweep_core.store.reader import Run, open_run
from wattsweep_workloads.profiling import check_profiler

_USUAL_CLOCKS = 12


def resolve_sweep(
    plan: Plan,
    tell: OnUpdate,
    cluster: RayEngine | None,
    *,
    dry_run: bool = False,
    workloads: Sequence[WorkloadSpec] | None = None,
    screen: Callable[[Sequence[GpuSpec]], list[GpuSpec]] = list,
) -> ResolvedPlan:
    if plan.profile:
        check_profiler()
    return resolve_plan(
        plan,
        tell,
        group_size=1,
        default_axes=partial(usual_axes, count=_USUAL_CLOCKS),
        dry_run=dry_run,
        workloads=workloads,
        cluster=cluster,
        screen=screen,
    )


def run_sweep(
    resolved: ResolvedPlan, recorder: Recorder, done: MeasuredPoints | None = None
) -> Run:
    with coordinating(
        resolved, GridSchedule(resolved, done=done), recorder, usual_engine="ray"
    ) as coordinator:
        coordinator.run()
    assert recorder.folder is not None
    run = open_run(recorder.folder)
    if resolved.plan.profile:
        profile_workloads(resolved, run, recorder)
    return run
