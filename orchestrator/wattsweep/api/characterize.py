"""Measure what each part of a GPU costs."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import median

from wattsweep.api.sweep import sweep
from wattsweep.coordination.execute import PathLike
from wattsweep.coordination.recorder import new_run_path
from wattsweep.plans.fleet import find_gpus
from wattsweep.plans.options import Axis, SweepOptions
from wattsweep.plans.plan import Plan, make_plan
from wattsweep.updates import Note, OnUpdate, ignore_update
from wattsweep_analysis.advice.characterization import (
    SUITES,
    Characterization,
    characterization_of,
)
from wattsweep_analysis.advice.idle import write_idle_powers_w
from wattsweep_core.errors import GpuError
from wattsweep_core.reading import Reading
from wattsweep_core.store.manifest import MANIFEST_NAME
from wattsweep_core.store.reader import open_run
from wattsweep_core.store.writer import check_new_run_folder

_IDLE_READINGS = 10
_IDLE_PERIOD_S = 0.1


def characterize(
    *,
    observe: bool = False,
    core: Axis | None = None,
    mem: Axis | None = None,
    gpus: str | int | Sequence[str | int] | None = None,
    simulate: str | None = None,
    preset: str | None = None,
    seed: int | None = None,
    engine: str | None = None,
    out: PathLike | None = None,
    on_update: OnUpdate | None = None,
) -> Characterization:
    """Run the component, latency and graded microbenchmarks, and store them as a run.

    Without `core` or `mem` it changes nothing and needs no root; `observe` refuses those two.
    The other arguments and the errors are those of `sweep`.
    """
    options: SweepOptions = {
        "workloads": SUITES,
        "observe": observe or (core is None and mem is None),
        "core": core,
        "mem": mem,
        "gpus": gpus,
        "simulate": simulate,
        "preset": preset,
        "seed": seed,
        "engine": engine or "inline",
    }
    plan = make_plan(options)
    folder = new_run_path("characterize") if out is None else Path(out)
    check_new_run_folder(folder)
    idle_w = _idle_powers_w(plan, on_update or ignore_update)
    try:
        run = sweep(out=folder, on_update=on_update, **options)
    finally:
        if (folder / MANIFEST_NAME).exists():  # an interrupted run keeps the reading too
            write_idle_powers_w(folder, idle_w)
    return characterization_of(run)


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
