"""Finish a sweep that was cut short."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial

from wattsweep.coordination.execute import PathLike
from wattsweep.coordination.grid_schedule import MeasuredPoints
from wattsweep.coordination.recorder import Recorder
from wattsweep.coordination.sweeping import prepared_sweep, run_sweep
from wattsweep.plans.stored import restore_plan, same_hardware
from wattsweep.updates import Note, OnUpdate, ignore_update
from wattsweep_core.errors import InputError
from wattsweep_core.store.lock import FolderLock
from wattsweep_core.store.manifest import RunState
from wattsweep_core.store.reader import Run, open_run


def resume(
    run: PathLike,
    *,
    address: str | None = None,
    token_file: PathLike | None = None,
    min_nodes: int | None = None,
    engine: str | None = None,
    env: Sequence[str] | None = None,
    metrics: str | None = None,
    force: bool = False,
    on_update: OnUpdate | None = None,
) -> Run:
    """Measure the points that a sweep lacks, and those that failed, into the same folder.

    The plan is the stored one; the arguments say only how to reach the same GPUs now.

    Raises:
        InputError: the run is still going, is no sweep, or its plan or hardware has changed.
    """
    before = open_run(run)
    with closing(FolderLock(before.path)):
        before = open_run(run)  # as its last writer left it
        tell = on_update or ignore_update
        manifest = before.manifest
        if manifest.kind != "sweep":
            raise InputError(
                f"{before.path} was made by `{manifest.kind}`, and only a sweep can be resumed.",
                "Run that command again with a new --out.",
            )
        overrides = {
            "address": address,
            "token_file": token_file,
            "min_nodes": min_nodes,
            "engine": engine,
            "env": env,
            "metrics": metrics,
            "force": force,
        }
        plan, kernels = restore_plan(manifest.plan, overrides)
        if manifest.state is RunState.COMPLETE:
            tell(Note("The run is already complete."))
            return before
        recorder = Recorder("sweep", before.path, tell, earlier=before)
        screen = partial(same_hardware, manifest.gpus)
        with prepared_sweep(plan, recorder, workloads=kernels, screen=screen) as (resolved, joined):
            if absent := len(manifest.gpus) - len(resolved.gpu_specs):
                recorder(Note(f"{absent} of the run's {len(manifest.gpus)} GPUs are not here."))
                models = {gpu_spec.info.model for gpu_spec in resolved.gpu_specs}
                can_stand_in = plan.has_axes and not plan.each_gpu
                recorder.is_whole = can_stand_in and all(g.model in models for g in manifest.gpus)
            return run_sweep(resolved, joined, recorder, MeasuredPoints(before.points))
