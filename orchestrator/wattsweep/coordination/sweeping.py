"""What `sweep` and `resume` have in common."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial

from wattsweep.cluster.address import head_address
from wattsweep.cluster.token import find_token
from wattsweep.coordination.execute import coordinating
from wattsweep.coordination.grid_schedule import GridSchedule, MeasuredPoints
from wattsweep.coordination.profiling import profile_workloads
from wattsweep.coordination.recorder import Recorder
from wattsweep.engines.engine import Engine
from wattsweep.engines.ray.engine import RayEngine
from wattsweep.plans.plan import Plan
from wattsweep.plans.resolve import ResolvedPlan, resolve_plan, usual_axes
from wattsweep.plans.workloads import planned_workloads
from wattsweep.updates import Note, OnUpdate
from wattsweep_agents.backends.backend import GpuSpec
from wattsweep_core.specs import WorkloadSpec
from wattsweep_core.store.reader import Run, open_run
from wattsweep_workloads.profiling import check_profiler

_USUAL_CLOCKS = 12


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
        engine = nodes = None
        if plan.address is not None:
            head = head_address(plan.address, "--address")
            engine = stack.enter_context(closing(RayEngine(find_token(plan.token_file)[0])))
            if plan.min_nodes:
                tell(
                    Note(f"The run waits for the cluster at {head} (--min-nodes {plan.min_nodes}).")
                )
            changes_nothing = plan.observe or dry_run or plan.simulate or plan.replay
            nodes = engine.survey(head, plan.min_nodes, recover=not changes_nothing)
        resolved = resolve_plan(
            plan,
            tell,
            group_size=1,
            default_axes=partial(usual_axes, count=_USUAL_CLOCKS),
            dry_run=dry_run,
            workloads=workloads,
            nodes=nodes,
            screen=screen,
        )
        yield resolved, engine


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
