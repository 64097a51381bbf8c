"""Runs a job as the user typed it, once: what `measure` and `run` have in common."""

from dataclasses import dataclass, replace

from wattsweep.coordination.execute import coordinating
from wattsweep.coordination.recorder import Recorder
from wattsweep.coordination.schedule import Schedule
from wattsweep.plans.resolve import ResolvedPlan
from wattsweep.updates import OnUpdate, TrialFinished, Update
from wattsweep_core.errors import InputError
from wattsweep_core.point import Point
from wattsweep_core.specs import CommandSpec, Output
from wattsweep_core.store.reader import Run, open_run

_TIME_TO_CHECKPOINT_S = 10.0


@dataclass(frozen=True)
class Measured:
    points: tuple[Point, ...]  # one for each GPU and workload
    exit_code: int | None  # the command's; None for other workloads, or if it never ran
    run: Run | None  # only with `out`


class PointCollector:
    """An OnUpdate that keeps the points, for a run that may have no folder."""

    def __init__(self, on_update: OnUpdate | None) -> None:
        self.points: list[Point] = []
        self._on_update = on_update

    def __call__(self, update: Update) -> None:
        if isinstance(update, TrialFinished):
            self.points += update.points
        if self._on_update:
            self._on_update(update)


def as_real_work(spec: CommandSpec, grace_s: float | None = None) -> CommandSpec:
    """A job whose results count is launched once, and gets time to save them if it is ended."""
    return replace(spec, runs_once=True, grace_s=grace_s or _TIME_TO_CHECKPOINT_S)


def with_output(resolved: ResolvedPlan, output: Output | str) -> ResolvedPlan:
    if output not in set(Output):
        raise InputError(f"output cannot be {output!r}.", f"Choose from {', '.join(Output)}.")
    # An actor does not have the caller's streams.
    mode = Output.CAPTURE if resolved.plan.engine == "ray" else Output(output)
    specs = [
        replace(s, output=mode) if isinstance(s, CommandSpec) else s for s in resolved.workloads
    ]
    return replace(resolved, workloads=specs)


def run_once(
    resolved: ResolvedPlan,
    schedule: Schedule,
    recorder: Recorder,
    collector: PointCollector,
    repeats: int,
) -> Measured:
    config = replace(resolved.plan.meter_config, repeats=repeats)
    with coordinating(
        resolved, schedule, recorder, engine="inline", config=config, once_only=True
    ) as coordinator:
        coordinator.run()
    exit_code = coordinator.child_exit_code
    if exit_code is None and resolved.plan.command and recorder.is_whole:
        exit_code = 0
    run = open_run(recorder.folder) if recorder.folder else None
    return Measured(tuple(collector.points), exit_code, run)
