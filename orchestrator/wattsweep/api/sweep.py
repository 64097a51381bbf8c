"""Measure a grid of settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from wattsweep.coordination.execute import PathLike, open_recorder
from wattsweep.coordination.grid_schedule import GridSchedule
from wattsweep.coordination.sweeping import prepared_sweep, run_sweep
from wattsweep.plans.options import SweepOptions
from wattsweep.plans.plan import Plan, make_plan
from wattsweep.updates import Note, OnUpdate, Update
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.store.reader import Run


@dataclass(frozen=True)
class PlannedPoint:
    workload: str
    gpu_uuids: tuple[str, ...]
    core_mhz: int | None
    mem_mhz: int | None
    power_limit_w: float | None
    is_default: bool


@dataclass(frozen=True)
class DryRun:
    """What a sweep would measure. Give it the same seed to get the same order."""

    points: tuple[PlannedPoint, ...]
    estimated_time_s: float
    is_lower_bound: bool  # a command may take longer than any estimate
    seed: int
    gpus: tuple[GpuInfo, ...]
    notes: tuple[str, ...]


def sweep(
    plan: PathLike | None = None,
    *,
    out: PathLike | None = None,
    on_update: OnUpdate | None = None,
    **options: Unpack[SweepOptions],
) -> Run:
    """Measure workloads x core clocks x memory clocks x power limits, and the default.

    Args:
        plan: a YAML plan. Options that are given replace its values.
        out: the new run folder; one under ./runs by default.
        on_update: is called with notes, live readings and finished points.
        options: the keys of a plan, such as workloads="gemm", core="600:max:12".

    A point that fails is stored with its reason, and leaves `run.manifest.state` partial.

    Raises:
        InputError: something is wrong with the plan or `out`. No GPU has been touched.
        WattsweepError: the sweep cannot start or go on. The GPUs have been put back.
    """
    checked = _plan(plan, options)
    recorder = open_recorder("sweep", out, on_update, always_stored=True)
    with prepared_sweep(checked, recorder) as (resolved, engine):
        return run_sweep(resolved, engine, recorder)


def dry_run(plan: PathLike | None = None, **options: Unpack[SweepOptions]) -> DryRun:
    """Check a sweep and list its points, changing nothing. Takes what `sweep` takes."""
    updates: list[Update] = []
    checked = _plan(plan, options)
    with prepared_sweep(checked, updates.append, dry_run=True) as (resolved, _):
        schedule = GridSchedule(resolved)
    requests = {group: list(schedule.preview(group)) for group in resolved.groups}
    return DryRun(
        points=tuple(
            PlannedPoint(
                request.workload.name,
                group.uuids,
                request.setting.core_mhz,
                request.setting.mem_mhz,
                request.setting.power_limit_w,
                request.is_default,
            )
            for group, own in requests.items()
            for request in own
        ),
        estimated_time_s=max(map(len, requests.values())) * resolved.plan.meter_config.typical_s,
        is_lower_bound=bool(resolved.plan.command),
        seed=resolved.seed,
        gpus=tuple(gpu_spec.info for gpu_spec in resolved.gpu_specs),
        notes=tuple(update.text for update in updates if isinstance(update, Note)),
    )


def _plan(path: PathLike | None, options: Mapping[str, Any]) -> Plan:
    if path is None:
        return make_plan(options)
    from wattsweep.plans.plan_file import read_plan

    return read_plan(Path(path), options)
