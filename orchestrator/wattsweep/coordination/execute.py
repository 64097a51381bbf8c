"""One run from start to end, for every command that measures."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wattsweep.coordination.coordinator import Coordinator
from wattsweep.coordination.recorder import Recorder, new_run_path
from wattsweep.coordination.schedule import Schedule
from wattsweep.coordination.session import Session
from wattsweep.engines.engine import Engine
from wattsweep.plans.resolve import ResolvedPlan
from wattsweep.updates import Note, OnUpdate, RunStarted, ignore_update
from wattsweep_agents.meter.presets import MeterConfig
from wattsweep_core.store.writer import check_new_run_folder

PathLike = str | os.PathLike[str]


def open_recorder(
    kind: str, out: PathLike | None, on_update: OnUpdate | None, *, always_stored: bool
) -> Recorder:
    """Refuses a bad `out` now. The folder is made only when the run can begin."""
    folder = Path(out) if out is not None else new_run_path(kind) if always_stored else None
    if folder is not None:
        check_new_run_folder(folder)
    return Recorder(kind, folder, on_update or ignore_update, may_rename=out is None)


@contextmanager
def coordinating(
    resolved: ResolvedPlan,
    schedule: Schedule,
    recorder: Recorder,
    *,
    engine: Engine | str,
    config: MeterConfig | None = None,
    once_only: bool = False,
    plan_extras: Mapping[str, Any] | None = None,
) -> Iterator[Coordinator]:
    """However the block ends, the GPUs are put back first, and then the folder is closed.

    `engine` is one that is open, or the name of the one to open unless the plan names another.
    """
    reached_the_end = False
    try:
        with _metrics(resolved, recorder), Session(resolved, engine) as session:
            for text in session.notes:
                recorder(Note(text))
            recorder.begin(resolved, plan_extras or {})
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


@contextmanager
def _metrics(resolved: ResolvedPlan, recorder: Recorder) -> Iterator[None]:
    if resolved.plan.metrics is None:
        yield
        return
    from wattsweep.metrics import run_exporter

    with run_exporter(resolved.plan.metrics) as exporter:
        recorder.watchers.append(exporter)
        yield
