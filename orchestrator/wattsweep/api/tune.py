"""Search for the best setting, and confirm it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Unpack

from wattsweep.api.measure import as_real_work
from wattsweep.api.recommend import recommend
from wattsweep.coordination.coordinator import Coordinator
from wattsweep.coordination.execute import coordinating
from wattsweep.coordination.recorder import Recorder, open_recorder
from wattsweep.coordination.tune_schedule import TuneSchedule
from wattsweep.engines.joining import Cluster, cluster_of_job
from wattsweep.plans.grid import Grid
from wattsweep.plans.options import with_keywords
from wattsweep.plans.plan import PathLike, Plan, TuneOptions, plan_for
from wattsweep.plans.resolve import ResolvedPlan, resolve_plan
from wattsweep.plans.search_axes import knob_to_give_up, search_axes, with_top_memory_left
from wattsweep.plans.stored import same_hardware
from wattsweep.plans.workloads import planned_workloads
from wattsweep.updates import Note, OnUpdate, Update
from wattsweep_analysis import recommendation
from wattsweep_analysis.search import Tuning
from wattsweep_analysis.search.balance import Balance
from wattsweep_core.errors import GpuError, InputError, StoreError
from wattsweep_core.point import Point
from wattsweep_core.setting import DEFAULT, Knob
from wattsweep_core.specs import CommandSpec, Output, ServerSpec, WorkloadSpec
from wattsweep_core.store.reader import Run, open_run
from wattsweep_workloads.commands import AttachedServer, check_command

_COMMAND_NOTE = (
    "Unless the command draws a tqdm bar or calls wattsweep.step(), it is run from start to end, "
    "a dozen times or more."
)
_SERVER_NOTE = (
    "The server shows no latency and seems to be saturated, so it is tuned by its throughput. If "
    "its clients set the pace after all, no slowdown will show, however long they wait."
)


@dataclass(frozen=True)
class Tuned:
    answer: recommendation.Recommendations
    run: Run
    exit_code: int | None  # of the command, if it failed or was left to run to its end
    # With `keep_running`: what the job used on each GPU, tuning included.
    whole_job: tuple[Point, ...] = ()
    balance: Balance | None = None  # with `balance`: what that adds to the answer


@with_keywords
def tune(
    *,
    out: PathLike | None = None,
    output: Output | str | None = None,
    on_update: OnUpdate | None = None,
    **options: Unpack[TuneOptions],
) -> Tuned:
    """Find the best setting for a command, a running server or workloads, in a few trials.

    Bayesian optimisation chooses each setting from the results so far. The winner and the default
    are then measured again in turns, so that a lucky trial does not decide.

    Args:
        out: the new folder for the run. By default, one under ./runs.
        output: where a job prints under `keep_running`, as for `measure`. By default its text goes
            to `on_update` if there is one, and else to this process's streams.
        on_update: is called with notes, live readings and finished points.
        options: the flags of `wattsweep tune`, such as command=["python", "train.py"] and
            max_slowdown="5%". `core`, `mem` and `power` give the settings to choose from; without
            them it searches the clocks, or the power limits if no clock can be set. `metric_url`
            and `work` imply `attach`.
    """
    recorder = open_recorder("tune", out, on_update, always_stored=True)
    plan = plan_for("tune", options, recorder.note)
    if plan.attach or plan.metric_url is not None or plan.work is not None:
        from wattsweep.serving.tuning import tune_server

        if (by_work := tune_server(replace(plan, attach=True), recorder)) is None:
            run = _stored_run(recorder)
            return Tuned(recommend(run), run, None)
        plan = by_work
    elif plan.slo:
        raise InputError("--slo is for a running server.", "Add --attach --metric-url URL.")
    if plan.replay is not None and plan.seed is None:
        plan = replace(plan, seed=0)  # one table, one answer
    return _tune(plan, recorder, output or (Output.CAPTURE if on_update else Output.INHERIT))


def resume_tuning(plan: Plan, recorder: Recorder, run: Run, *, captures_output: bool) -> Run:
    verdicts = {answer.verdict for answer in recommend(run).recommendations} if run.points else ()
    if run.manifest.is_complete and recommendation.Verdict.INCONCLUSIVE not in verdicts:
        recorder.note("The run is already complete.")
        return run
    if plan.keep_running:
        recorder.note("Your job is started again, and runs to its end.")
    return _tune(plan, recorder, Output.CAPTURE if captures_output else Output.INHERIT, run).run


def _tune(
    plan: Plan, recorder: Recorder, output: Output | str, earlier: Run | None = None
) -> Tuned:
    """With `earlier`, the search goes on from the trials of that run, on the same GPUs."""
    goal, max_points, keep_running = plan.goal, plan.max_points, plan.keep_running
    prior = None
    if plan.model is not None:
        from wattsweep_analysis.models import load_prior

        prior = load_prior(Path(plan.model), warn=recorder.note)

    def make_tuning(grid: Grid) -> Tuning:
        candidates = grid.settings if grid.default == DEFAULT else (*grid.settings, grid.default)
        return Tuning(
            candidates, grid.default, goal, max_points=max_points, seed=plan.seed or 0, prior=prior
        )

    make_tuning(Grid(DEFAULT, ()))  # checks max_points before any GPU is touched
    job = _job(plan, output)
    schedules: list[TuneSchedule] = []  # one for each attempt to start

    def coordinate(resolved: ResolvedPlan) -> AbstractContextManager[Coordinator]:
        if keep_running and len(resolved.groups) > 1:
            raise InputError("--keep-running runs one job on all its GPUs.", "Drop --gpus-per-job.")
        if earlier is not None:
            same_hardware(earlier.manifest.gpus, resolved.gpu_specs)
        schedule = TuneSchedule(resolved, make_tuning, recorder, earlier.points if earlier else ())
        schedules.append(schedule)
        engine = cluster.engine_for(resolved) if cluster else "inline"
        return coordinating(resolved, schedule, recorder, engine=engine, once_only=keep_running)

    with ExitStack() as stack:
        plan, cluster = stack.enter_context(cluster_of_job(plan, recorder))
        coordinator = _start_tuning(
            plan, job, cluster, recorder, lambda one: stack.enter_context(coordinate(one))
        )
        stack.callback(lambda: recorder.keep_balance(schedules[-1].balance))
        if isinstance(job, ServerSpec):
            recorder.note(_SERVER_NOTE)
        elif job and not (keep_running or plan.step_pattern):
            recorder.note(_COMMAND_NOTE)
        coordinator.run()
    run = _stored_run(recorder)
    whole_job, balance = tuple(coordinator.whole_job), schedules[-1].balance
    return Tuned(recommend(run), run, coordinator.child_exit_code, whole_job, balance)


def _stored_run(recorder: Recorder) -> Run:
    if recorder.folder is None:
        raise StoreError("The run could not be stored.", "Give an --out that can be written to.")
    return open_run(recorder.folder)


def _job(plan: Plan, output: Output | str) -> WorkloadSpec | None:
    """The command or server; None for workloads from the catalogue or a table."""
    if (plan.step_pattern is not None or plan.keep_running) and not plan.command:
        raise InputError(
            "--step-pattern and --keep-running are for a command.", "Give one after --."
        )
    metric_url, work = plan.metric_url, plan.work
    if metric_url is None or work is None:
        if not plan.command:
            return None
        (spec,) = planned_workloads(plan)
        assert isinstance(spec, CommandSpec)
        spec = replace(spec, counts_steps=True, step_pattern=plan.step_pattern)
        if plan.launches_here:  # or each node checks it
            check_command(spec)
        return as_real_work(spec, output) if plan.keep_running else spec
    access = (plan.metric_token_file, plan.metric_ca_file)
    server = ServerSpec(f"server:{work}", metric_url, work, *access)
    AttachedServer(server).close()
    return server


def _start_tuning(
    plan: Plan,
    job: WorkloadSpec | None,
    cluster: Cluster | None,
    tell: OnUpdate,
    start: Callable[[ResolvedPlan], Coordinator],
) -> Coordinator:
    """Narrows axes that the user did not ask for, until the GPUs accept them.

    `start` raises if a GPU refuses a knob. Without a job, the plan names the workloads.
    """
    chooses_axes = not plan.has_axes and plan.replay is None
    refused: dict[Knob, Note] = {}
    notes: list[Update] = []  # held back, as those about abandoned axes would mislead
    told: set[Update] = set()
    try:
        while True:
            resolved = resolve_plan(
                plan,
                notes.append,
                group_size=None if job else 1,
                default_axes=partial(search_axes, refused=refused),
                workloads=[job] if job else None,
                nodes=cluster.nodes if cluster else None,
            )
            resolved = with_top_memory_left(resolved) if chooses_axes else resolved
            grids = [grid for pool in resolved.pools for grid in pool.grids.values()]
            about_axes = {Note(text) for grid in grids for text in grid.notes if chooses_axes}
            # Starting tries each knob, and a warning must come before a GPU is changed.
            for note in notes:
                if note not in about_axes and note not in told:
                    told.add(note)
                    tell(note)
            try:
                coordinator = start(resolved)
            except GpuError as error:
                if not (chooses_axes and (knob := knob_to_give_up(resolved, error))):
                    raise
                refused[knob] = Note(f"The {knob.noun} is left out of the search. {error.cause}")
                notes = [note for note in notes if note not in about_axes]
            else:
                # A refused core clock is also what sank the attempt with memory clocks.
                notes += list(refused.values())[-1:]
                return coordinator
    finally:
        for note in dict.fromkeys(notes):
            if note not in told:
                tell(note)
