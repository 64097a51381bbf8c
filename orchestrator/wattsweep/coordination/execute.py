"""One run from start to end, for every command that measures."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from wattsweep.coordination.coordinator import Coordinator
from wattsweep.coordination.recorder import Recorder
from wattsweep.coordination.schedule import Schedule
from wattsweep.coordination.session import Session
from wattsweep.engines.engine import Engine
from wattsweep.plans.resolve import ResolvedPlan
from wattsweep.updates import Note, RunStarted
from wattsweep_agents.meter.presets import MeterConfig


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
    """
    reached_the_end = False
    try:
        with ExitStack() as stack:
            if (address := resolved.plan.metrics) is not None:
                from wattsweep.metrics import run_exporter

                recorder.watchers.append(stack.enter_context(run_exporter(address)))
            session = stack.enter_context(Session(resolved, engine))
            for text in session.notes:
                recorder.note(text)
            recorder.begin(resolved)
            gpus = [gpu_spec.info for gpu_spec in resolved.gpu_specs]
            recorder(
                RunStarted(gpus, resolved.plan.address is None or not gpus[0].source.is_measured)
            )
            config = config or resolved.plan.meter_config
            yield Coordinator(resolved, session, schedule, recorder, config, once_only=once_only)
            reached_the_end = True
    except KeyboardInterrupt:
        if recorder.folder and recorder.statuses:
            recorder(Note(f"Interrupted. The points so far are in {recorder.folder}."))
        raise
    finally:
        recorder.finish(reached_the_end=reached_the_end)
