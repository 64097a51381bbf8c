"""Search for the best setting, and confirm it."""

from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from wattsweep.api.recommend import recommend
from wattsweep.coordination.coordinator import Coordinator
from wattsweep.coordination.execute import PathLike, coordinating, open_recorder
from wattsweep.coordination.single import PointCollector, as_real_work
from wattsweep.coordination.tune_schedule import TuneSchedule
from wattsweep.coordination.tune_start import start_tuning
from wattsweep.plans.grid import Grid
from wattsweep.plans.options import KnobOptions
from wattsweep.plans.plan import Plan, make_plan
from wattsweep.plans.resolve import ResolvedPlan
from wattsweep.plans.workloads import planned_workloads
from wattsweep.updates import Note, OnUpdate
from wattsweep_analysis import recommendation
from wattsweep_analysis.goal import Goal, Objective
from wattsweep_analysis.search import Tuning
from wattsweep_core.errors import InputError
from wattsweep_core.point import Status
from wattsweep_core.quantities import parse_duration_s
from wattsweep_core.setting import AS_FOUND
from wattsweep_core.specs import CommandSpec, ServerSpec, WorkloadSpec
from wattsweep_core.store.reader import Run, open_run
from wattsweep_workloads.commands import AttachedServer, check_command

_COMMAND_NOTE = (
    "Unless the command calls wattsweep.step(), it is run from start to end, a dozen times or more."
)
_SERVER_NOTE = (
    "A server that keeps up with its load does the same work a second at any clock, so slowdown "
    "shows only when it is saturated. Watch its latency too."
)


@dataclass(frozen=True)
class Tuned:
    answer: recommendation.Recommendations
    run: Run
    exit_code: int | None  # of the command, if it failed


def tune(
    *,
    objective: Objective | str | None = None,
    max_slowdown: float | str | None = None,
    max_power_w: float | str | None = None,
    host_watts: float | str | None = None,
    max_points: int | None = None,
    budget: float | str | None = None,
    model: PathLike | None = None,
    step_pattern: str | None = None,
    metric_url: str | None = None,
    work: str | None = None,
    keep_running: bool = False,
    out: PathLike | None = None,
    on_update: OnUpdate | None = None,
    **options: Unpack[KnobOptions],
) -> Tuned:
    """Find the best setting for a command, a running server or workloads, in a few trials.

    The goal's four arguments are those of `recommend`. `core`, `mem` and `power` give the settings
    to choose from; without them, the clocks, or the power limits where no clock can be set.

    Args:
        max_points: the most distinct settings to try, the default included.
        budget: the most time to spend, in seconds or as "20m".
        model: a fitted model, whose prediction the search starts from.
        step_pattern: output lines that match count as steps. `wattsweep.step()` needs no argument.
        metric_url: attach to a running server, and read its Prometheus page here.
        work: the counter on that page that counts its work.
        keep_running: let a job that reports steps run to its end under the best setting, instead
            of ending it. It is then never launched a second time.
    """
    goal = Goal().with_typed(objective, max_slowdown, max_power_w, host_watts)
    budget_s = None if budget is None else parse_duration_s(budget, "--budget")
    plan = make_plan(options)
    if plan.replay is not None and plan.seed is None:
        plan = plan.model_copy(update={"seed": 0})  # one table, one answer
    collector = PointCollector(on_update)
    recorder = open_recorder("tune", out, collector, always_stored=True)
    prior = None
    if model is not None:
        from wattsweep_analysis.models import load_prior

        prior = load_prior(Path(model), warn=lambda text: recorder(Note(text)))

    def make_tuning(grid: Grid) -> Tuning:
        candidates = grid.settings if grid.default == AS_FOUND else (*grid.settings, grid.default)
        return Tuning(
            candidates, grid.default, goal, max_points=max_points, seed=plan.seed or 0, prior=prior
        )

    make_tuning(Grid(AS_FOUND, ()))  # checks max_points before any GPU is touched
    job = _job(plan, step_pattern, metric_url, work, keep_running)
    extras = {"goal": goal, "max_points": max_points, "budget_s": budget_s}

    def drive(resolved: ResolvedPlan) -> AbstractContextManager[Coordinator]:
        if keep_running and len(resolved.groups) > 1:
            raise InputError("--keep-running runs one job on all its GPUs.", "Drop --gpus-per-job.")
        schedule = TuneSchedule(
            resolved, make_tuning, max_points=max_points, budget_s=budget_s, tell=recorder
        )
        return coordinating(
            resolved,
            schedule,
            recorder,
            engine="inline",
            once_only=keep_running,
            plan_extras=extras,
        )

    with ExitStack() as stack:
        resolved, coordinator = start_tuning(
            plan, job, recorder, lambda one: stack.enter_context(drive(one))
        )
        if isinstance(job, ServerSpec):
            recorder(Note(_SERVER_NOTE))
        elif job and not (keep_running or step_pattern):
            recorder(Note(_COMMAND_NOTE))
        coordinator.run()
        points = collector.points
        if keep_running and points and all(point.status is Status.OK for point in points):
            best = recommendation.recommend(points, goal).recommendations[0].setting
            recorder(Note(f"The job runs on to its end with: {best}."))
            coordinator.finish_job(resolved.groups[0], best)
    assert recorder.folder is not None
    run = open_run(recorder.folder)
    return Tuned(recommend(run), run, coordinator.child_exit_code)


def _job(
    plan: Plan, pattern: str | None, metric_url: str | None, work: str | None, keep_running: bool
) -> WorkloadSpec | None:
    """The command or server; None for workloads from the catalogue or a table."""
    if (pattern is not None or keep_running) and not plan.command:
        raise InputError(
            "--step-pattern and --keep-running are for a command.", "Give one after --."
        )
    if metric_url is None and work is None:
        if not plan.command:
            return None
        (spec,) = planned_workloads(plan)
        assert isinstance(spec, CommandSpec)
        spec = replace(spec, counts_steps=True, step_pattern=pattern)
        check_command(spec)
        return as_real_work(spec) if keep_running else spec
    if metric_url is None or work is None:
        raise InputError(
            "Attaching needs both --metric-url and --work.",
            "For example: --attach --metric-url http://127.0.0.1:8000/metrics --work tokens_total",
        )
    if plan.command or plan.workloads or plan.simulate or plan.replay:
        raise InputError(
            "--attach tunes a server that is already running on real GPUs.",
            "Drop the command, -w, --simulate and --replay.",
        )
    server = ServerSpec(f"server:{work}", metric_url, work)
    AttachedServer(server).close()
    return server
