"""One run from start to end, for every command that measures."""

import traceback
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

from wattsweep.coordination.coordinator import Coordinator
from wattsweep.coordination.job_keeper import JobKeeper
from wattsweep.coordination.recorder import Recorder
from wattsweep.coordination.schedule import Schedule
from wattsweep.coordination.session import Session
from wattsweep.engines.engine import Engine
from wattsweep.engines.inline import InlineEngine
from wattsweep.plans.resolve import ResolvedPlan
from wattsweep.signals import forwarding_signals
from wattsweep.updates import Note, RunStarted
from wattsweep_agents.meter.presets import MeterConfig
from wattsweep_core.errors import WattsweepError
from wattsweep_core.specs import CommandSpec, Output

_RAY_NOTE = (
    "--engine ray is not used: your job stays with this process, where it keeps its streams and "
    "signals, and the death of a Ray worker cannot end it."
)


@contextmanager
def coordinating(
    resolved: ResolvedPlan,
    schedule: Schedule,
    recorder: Recorder,
    *,
    engine: Engine | str,
    config: MeterConfig | None = None,
    once_only: bool = False,
) -> Iterator[Coordinator]:
    """However the block ends, the GPUs are put back first, and then the folder is closed.

    `engine` is one that is open, or the name of the one to open unless the plan names another.
    With `once_only` a command is the user's real work: leaving the block waits for its end, and an
    exception in the block becomes a note.
    """
    config = config or resolved.plan.meter_config
    reached_the_end = False
    keeper = None
    with ExitStack() as signals:
        try:
            with ExitStack() as stack:
                if (address := resolved.plan.metrics) is not None:
                    from wattsweep.metrics import run_exporter

                    recorder.watchers.append(stack.enter_context(run_exporter(address)))
                if once_only and isinstance(spec := resolved.workloads[0], CommandSpec):
                    resolved = _without_ray(resolved, recorder)
                    if not isinstance(engine, InlineEngine):
                        engine = InlineEngine(patient=True)
                    keeper = stack.enter_context(
                        closing(JobKeeper(resolved, spec, config, recorder, engine))
                    )
                    kept_ctrl_c = signals.enter_context(forwarding_signals(keeper))
                session = stack.enter_context(Session(resolved, engine, recorder))
                _begin(resolved, session, recorder)
                coordinator = Coordinator(
                    resolved,
                    session,
                    schedule,
                    recorder,
                    config,
                    once_only=once_only,
                    keeper=keeper,
                )
                if keeper is None:
                    yield coordinator
                else:
                    assert isinstance(engine, InlineEngine)
                    keeper.watch(engine.local_gpus)
                    with _job_first(coordinator, recorder):
                        yield coordinator
                reached_the_end = True
        except KeyboardInterrupt:
            if recorder.folder and recorder.statuses:
                text = f"Interrupted. The points so far are in {recorder.folder}."
                if recorder.kind in ("sweep", "tune") and not resolved.plan.metric_url:
                    text += " `wattsweep resume` goes on from them."
                recorder(Note(text))
            raise
        finally:
            recorder.finish(reached_the_end=reached_the_end)
    if keeper is not None and keeper.exit_code and kept_ctrl_c():
        raise KeyboardInterrupt  # or a caller's loop would go on to its next job


def _without_ray(resolved: ResolvedPlan, recorder: Recorder) -> ResolvedPlan:
    if resolved.plan.engine != "ray":
        return resolved
    if _RAY_NOTE not in recorder.notes:
        recorder.note(_RAY_NOTE)
    return replace(resolved, plan=replace(resolved.plan, engine="inline"))


def _begin(resolved: ResolvedPlan, session: Session, recorder: Recorder) -> None:
    for text in session.notes:
        recorder.note(text)
    recorder.begin(resolved)
    gpus = [gpu_spec.info for gpu_spec in resolved.gpu_specs]
    exports_gpus = not resolved.plan.uses_cluster or not gpus[0].source.is_measured
    output = getattr(resolved.workloads[0], "output", Output.CAPTURE)
    recorder(RunStarted(gpus, exports_gpus, job_shares_streams=output is not Output.CAPTURE))


@contextmanager
def _job_first(coordinator: Coordinator, recorder: Recorder) -> Iterator[None]:
    recorder.outlives_faults = True
    try:
        yield
    except Exception as error:
        cause = str(error)
        if not isinstance(error, WattsweepError):
            place = traceback.extract_tb(error.__traceback__)[-1]
            cause = f"wattsweep failed: {error!r} at {place.filename}:{place.lineno}."
        recorder.is_whole = False
        recorder.note(f"{cause} The GPUs go back to their default, and the job is left to finish.")
    coordinator.see_job_out()
