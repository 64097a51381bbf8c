"""One run from start to end, for every command that measures."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from wattsweep.driving.driver import Driver
from wattsweep.driving.recorder import Recorder, new_run_path
from wattsweep.driving.schedule import Schedule
from wattsweep.driving.session import Session
from wattsweep.plans.layout import Layout
from wattsweep.updates import Note, OnUpdate, RunStarted, ignore_update
from wattsweep_agents.meter.presets import MeterConfig
from wattsweep_core.gpu import Source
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
def driving(
    layout: Layout,
    schedule: Schedule,
    recorder: Recorder,
    *,
    usual_engine: str,
    config: MeterConfig | None = None,
    once_only: bool = False,
    plan_extras: Mapping[str, Any] | None = None,
) -> Iterator[Driver]:
    """However the block ends, the GPUs are put back first, and then the folder is closed."""
    reached_the_end = False
    try:
        with _metrics(layout, recorder), Session(layout, usual_engine) as session:
            for text in session.notes:
                recorder(Note(text))
            recorder.begin(layout, plan_extras or {})
            gpus = [recipe.info for recipe in layout.recipes]
            recorder(RunStarted(gpus, layout.cluster is None or gpus[0].source is not Source.NVML))
            config = config or layout.plan.meter_config
            yield Driver(layout, session, schedule, recorder, config, once_only=once_only)
            reached_the_end = True
    except KeyboardInterrupt:
        if recorder.folder and recorder.statuses:
            recorder(Note(f"Interrupted. The points so far are in {recorder.folder}."))
        raise
    finally:
        recorder.finish(reached_the_end=reached_the_end)


@contextmanager
def _metrics(layout: Layout, recorder: Recorder) -> Iterator[None]:
    if layout.plan.metrics is None:
        yield
        return
    from wattsweep.metrics import run_exporter

    with run_exporter(layout.plan.metrics) as exporter:
        recorder.watchers.append(exporter)
        yield
