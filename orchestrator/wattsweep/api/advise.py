"""Measure what each part of a GPU costs, and say what to fix in a kernel."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Unpack

from wattsweep.api.sweep import prepared_sweep, run_sweep
from wattsweep.coordination.recorder import new_run_path, open_recorder
from wattsweep.plans.fleet import find_gpus
from wattsweep.plans.options import with_keywords
from wattsweep.plans.plan import AdviseOptions, CharacterizeOptions, PathLike, Plan, plan_for
from wattsweep.plans.workloads import planned_workloads
from wattsweep.updates import Note, OnUpdate, ignore_update
from wattsweep_analysis.advice.advisor import Advice, advise_kernels
from wattsweep_analysis.advice.characterization import (
    SUITES,
    Characterization,
    characterization_of,
    write_idle_powers_w,
)
from wattsweep_analysis.advice.kernels import KernelCounters, from_profiles, read_kernels
from wattsweep_analysis.profiles import parse_profile
from wattsweep_core.errors import GpuError, InputError, WorkloadSkippedError
from wattsweep_core.reading import Reading
from wattsweep_core.specs import CommandSpec, KernelSpec
from wattsweep_core.store.manifest import MANIFEST_NAME
from wattsweep_core.store.reader import open_run
from wattsweep_core.suggestions import suggest
from wattsweep_workloads import profiling

_IDLE_READINGS = 10
_IDLE_PERIOD_S = 0.1


@with_keywords
def advise(
    profiles: PathLike | Sequence[PathLike] = (),
    *,
    characterization: PathLike | None = None,
    gpu_model: str | None = None,
    kernel: str | None = None,
    top: int | None = None,
    skip_launches: int = 0,
    launches: int | None = None,
    on_update: OnUpdate | None = None,
    **options: Unpack[AdviseOptions],
) -> Advice:
    """Rank what to fix in each kernel, to save time, power and energy. No GPU setting is changed.

    Args:
        profiles: CSV exports of ncu or nvprof, tables of counters, or runs of `sweep --profile`.
        characterization: a run of `characterize`. Without one, textbook figures are used.
        gpu_model: the GPU that a profile was taken on, if it does not say.
        kernel: keep only the kernels whose name contains this text.
        top: keep only this many kernels, the longest first. By default, all.
        skip_launches: how many kernel launches pass before profiling starts.
        launches: how many kernel launches to profile at most.
        options: `workloads` or `command` is profiled with Nsight Compute in place of `profiles`,
            on the first of `gpus`, and for at most `timeout`.
    """
    tell = on_update or ignore_update
    paths = [Path(p) for p in ([profiles] if isinstance(profiles, str | os.PathLike) else profiles)]
    fixed = {"observe": True, "timeout": None if paths else options.get("timeout")}
    plan = plan_for("advise", options, lambda text: tell(Note(text)), fixed=fixed)
    if bool(paths) == bool(plan.workloads or plan.command):
        raise InputError(
            "Both a profile and something to run were given." if paths else "There is no kernel.",
            "Give one of: a CSV from ncu or nvprof, -w NAME, or -- CMD.",
        )
    if skip_launches < 0 or any(count is not None and count < 1 for count in (launches, top)):
        raise InputError("--skip-launches cannot be below 0, nor --launches or --top below 1.")
    if paths and (plan.gpus or skip_launches or launches):
        tell(Note("--gpus, --skip-launches and --launches are ignored: nothing is run."))
    tables = characterization_of(open_run(characterization)).tables if characterization else ()
    if characterization and not tables:
        raise InputError(
            f"No microbenchmark in {characterization} has a usable result.",
            f"`wattsweep characterize {characterization}` shows why.",
        )
    kernels = read_kernels(paths) if paths else _profile(plan, skip_launches, launches, tell)
    kernels = [replace(each, gpu_model=each.gpu_model or gpu_model) for each in kernels]
    advice = advise_kernels(_named(kernels, kernel), tables)
    if not any(each.busiest for each in advice.kernels):
        raise InputError(
            "The profile has no counter of memory traffic or instructions, so it shows no fault.",
            "Export metrics (`ncu --set full --csv --page raw --clock-control none`, or "
            "`nvprof --csv --metrics all`), or profile now: wattsweep advise -- CMD",
        )
    advice = replace(advice, kernels=advice.kernels[:top])
    if gpu_model and all(each.gpu_model != gpu_model for each in kernels):
        unused = f"--gpu-model was not used: the profile says it is from {kernels[0].gpu_model}."
        return replace(advice, notes=(*advice.notes, unused))
    return advice


def _named(kernels: list[KernelCounters], text: str | None) -> list[KernelCounters]:
    chosen = [each for each in kernels if (text or "").lower() in each.name.lower()]
    if text and not chosen:
        names = [each.name[:60] for each in kernels]
        raise InputError(f"No kernel's name contains {text!r}.", suggest(text, names))
    return chosen


def _profile(
    plan: Plan, skip_launches: int, launches: int | None, tell: OnUpdate
) -> list[KernelCounters]:
    specs: Sequence[KernelSpec | CommandSpec] = planned_workloads(plan)
    profiling.check_profiler()
    gpu = find_gpus(plan, 0, tell, None, recover=False)[0].info
    kernels: list[KernelCounters] = []
    for spec in specs:
        tell(Note(f"Profiling {spec.name} on {gpu.label}, at its present clocks."))
        try:
            text = profiling.profile(
                spec, gpu, skip_launches=skip_launches, launches=launches, timeout_s=plan.timeout
            )
        except WorkloadSkippedError as error:
            if spec is specs[-1] and not kernels:
                raise
            tell(Note(str(error)))
            continue
        found = from_profiles(parse_profile(text, Path("Nsight Compute's output")) or ())
        most = launches or profiling.COMMAND_LAUNCHES
        if (plan.command or launches) and sum(each.invocations for each in found) >= most:
            tell(Note(f"Only {most} launches were profiled; see --launches and --skip-launches."))
        prefix = f"{spec.name}: " if len(specs) > 1 else ""
        kernels += [replace(each, name=prefix + each.name, gpu_model=gpu.model) for each in found]
    return kernels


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
        unused = {"out": out, **options, "observe": None}
        if given := [name for name, value in unused.items() if value is not None]:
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
