"""Measure what each part of a GPU costs."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Unpack

from wattsweep.api.sweep import prepared_sweep, run_sweep
from wattsweep.coordination.recorder import new_run_path, open_recorder
from wattsweep.plans.fleet import find_gpus
from wattsweep.plans.options import with_keywords
from wattsweep.plans.plan import CharacterizeOptions, PathLike, Plan, plan_for
from wattsweep.updates import Note, OnUpdate, ignore_update
from wattsweep_analysis.advice.characterization import (
    SUITES,
    Characterization,
    characterization_of,
)
from wattsweep_analysis.advice.idle import write_idle_powers_w
from wattsweep_core.errors import GpuError, InputError
from wattsweep_core.reading import Reading
from wattsweep_core.store.manifest import MANIFEST_NAME
from wattsweep_core.store.reader import open_run

_IDLE_READINGS = 10
_IDLE_PERIOD_S = 0.1


@with_keywords
def characterize(
    run: PathLike | None = None,
    *,
    out: PathLike | None = None,
    on_update: OnUpdate | None = None,
    **options: Unpack[CharacterizeOptions],
) -> Characterization:
    """Measure each part of a GPU with microbenchmarks, and store the result as a run.

    Without `core` or `mem` it changes nothing and needs no root. The keywords and the errors are
    those of `sweep`. Given an earlier `run`, it measures nothing and returns that run's tables.
    """
    if run is not None:
        if given := [name for name, value in {"out": out, **options}.items() if value is not None]:
            raise InputError(
                f"{run} would only be shown again, so --{given[0]} has no effect.",
                "To measure, leave RUN out; a new run's folder goes after --out.",
            )
        return open_characterization(run)
    folder = new_run_path("characterize") if out is None else Path(out)
    recorder = open_recorder("sweep", folder, on_update, always_stored=True)
    plan = plan_for("characterize", options, recorder.note, fixed={"workloads": SUITES})
    plan = replace(plan, observe=not plan.has_axes, engine=plan.engine or "inline")
    idle_w = _idle_powers_w(plan, recorder)
    try:
        with prepared_sweep(plan, recorder) as (resolved, engine):
            measured = run_sweep(resolved, engine, recorder)
    finally:
        if (folder / MANIFEST_NAME).exists():  # an interrupted run keeps the reading too
            write_idle_powers_w(folder, idle_w)
    return characterization_of(measured)


def open_characterization(path: PathLike) -> Characterization:
    """The tables of an earlier `characterize`, or of a sweep over the same microbenchmarks."""
    return characterization_of(open_run(path))


def _idle_powers_w(plan: Plan, tell: OnUpdate) -> dict[str, float]:
    gpu_specs = find_gpus(plan, plan.seed or 0, ignore_update, None, recover=False)
    opened = [gpu_spec.open() for gpu_spec in gpu_specs]
    readings: list[list[Reading]] = [[] for _ in opened]
    for _ in range(_IDLE_READINGS):
        for gpu, own in zip(opened, readings, strict=True):
            gpu.clock.sleep(_IDLE_PERIOD_S / len(opened))
            with suppress(GpuError):  # the sweep will report it
                own.append(gpu.reader.read())
    idle_w = {}
    for gpu_spec, own in zip(gpu_specs, readings, strict=True):
        if any(reading.utilization for reading in own):
            tell(Note(f"{gpu_spec.info.label} is not idle, so its idle power is unknown."))
        elif powers_w := [w for each in own if (w := each.power_w or each.average_power_w)]:
            idle_w[gpu_spec.info.uuid] = median(powers_w)
    return idle_w
