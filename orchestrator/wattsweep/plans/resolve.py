"""A plan laid out on its GPUs: every check that needs no agent has been made."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from wattsweep.cluster.node import NodeReport
from wattsweep.plans.fleet import GpuGroup, find_gpus, form_groups, groups_of_nodes
from wattsweep.plans.grid import Grid, check_size, gpu_grid, table_grid
from wattsweep.plans.plan import Plan
from wattsweep.plans.site_locks import under_lock, with_lowest_locks
from wattsweep.plans.workloads import planned_workloads, replayed_workloads
from wattsweep.updates import Note, OnUpdate
from wattsweep_agents.backends.backend import GpuSpec
from wattsweep_agents.backends.real import sharing_hosts
from wattsweep_agents.backends.replay import ReplayedGpu
from wattsweep_core.errors import InputError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.specs import WorkloadSpec

# Fills in the axes of a plan that has none, given the GPU.
DefaultAxes = Callable[[GpuInfo], Mapping[str, Any]]


@dataclass(frozen=True)
class Pool:
    """Groups that are alike, so that any of them may measure any of the points."""

    groups: Sequence[GpuGroup]
    grids: Mapping[str, Grid]  # by workload name


@dataclass(frozen=True)
class ResolvedPlan:
    plan: Plan
    seed: int
    gpu_specs: Sequence[GpuSpec]
    workloads: Sequence[WorkloadSpec]
    pools: Sequence[Pool]

    @property
    def groups(self) -> list[GpuGroup]:
        return sorted((c for pool in self.pools for c in pool.groups), key=lambda c: c.number)

    @property
    def virtual_time(self) -> bool:
        return self.gpu_specs[0].virtual_time


def resolve_plan(
    plan: Plan,
    tell: OnUpdate,
    *,
    group_size: int | None,
    default_axes: DefaultAxes | None = None,
    dry_run: bool = False,
    workloads: Sequence[WorkloadSpec] | None = None,
    nodes: Sequence[NodeReport | str] | None = None,
    screen: Callable[[Sequence[GpuSpec]], list[GpuSpec]] = list,
) -> ResolvedPlan:
    """`group_size` applies unless the plan names one; None puts all GPUs in one group.

    `nodes` are the answers of a cluster, for a plan with an address. `screen` may leave out
    GPUs that the plan selects, or refuse them.
    """
    seed = secrets.randbelow(2**31) if plan.seed is None else plan.seed
    if workloads is None and plan.replay is None:
        workloads = planned_workloads(plan)
    gpu_specs = screen(find_gpus(plan, seed, tell, nodes, recover=not (plan.observe or dry_run)))
    gpus = [gpu_spec.info for gpu_spec in gpu_specs]
    if plan.nodes_per_job is not None:
        groups = groups_of_nodes(gpus, plan.nodes_per_job, tell)
    else:
        groups = form_groups(gpus, plan.gpus_per_job or group_size, tell)
    if isinstance(gpu_specs[0], ReplayedGpu):
        recordings = gpu_specs[0].recordings
        workloads = replayed_workloads(plan, recordings)
        everything = {s for recording in recordings.values() for s in recording.operations}
        chosen = {spec.name: recordings[spec.name] for spec in workloads}
        grids = {
            n: table_grid(plan, everything, r.operations, r.default) for n, r in chosen.items()
        }
        pools = [Pool(groups, grids)]
    else:
        assert workloads is not None
        pools = _pools(plan, groups, workloads, default_axes)
    all_grids = [(pool, grid) for pool in pools for grid in pool.grids.values()]
    check_size(
        sum(len(g.settings) * (len(pool.groups) if plan.each_gpu else 1) for pool, g in all_grids)
    )
    for note in dict.fromkeys(note for _, grid in all_grids for note in grid.notes):
        tell(Note(note))
    in_use = {uuid for group in groups for uuid in group.uuids}
    return ResolvedPlan(
        plan, seed, sharing_hosts([r for r in gpu_specs if r.info.uuid in in_use]), workloads, pools
    )


def _pools(
    plan: Plan,
    groups: Sequence[GpuGroup],
    workloads: Sequence[WorkloadSpec],
    default_axes: DefaultAxes | None,
) -> list[Pool]:
    grids: dict[object, Grid] = {}
    members: dict[object, list[GpuGroup]] = {}
    for group in groups:
        # The lowest site limit binds the whole group.
        gpu = min(group.gpus, key=lambda gpu: gpu.found_power_limit_w or 0.0)
        gpu = with_lowest_locks(gpu, group.gpus)
        site_limits = (gpu.found_power_limit_w, gpu.site_core_lock_mhz, gpu.site_mem_lock_mhz)
        models = tuple(sorted({member.model for member in group.gpus}))
        kind = (models, site_limits, gpu.core_clocks_mhz(), gpu.mem_clocks_mhz)
        if kind not in grids:
            grids[kind] = _grid(plan, gpu, default_axes)
            if len(models) > 1 and grids[kind].settings:
                raise InputError(
                    f"The GPUs of one job are set together, but these differ: {', '.join(models)}.",
                    "Select GPUs of one model with --gpus.",
                )
        members.setdefault(kind, []).append(group)
    return [Pool(members[k], {spec.name: grids[k] for spec in workloads}) for k in members]


def _grid(plan: Plan, gpu: GpuInfo, default_axes: DefaultAxes | None) -> Grid:
    if plan.has_axes or plan.observe or default_axes is None:
        return gpu_grid(plan, gpu)
    axes = default_axes(gpu)
    if not axes:
        raise InputError(
            f"{gpu.label} offers neither clocks nor power limits to choose from.",
            "`wattsweep doctor` says why; `wattsweep measure` needs neither.",
        )
    grid = gpu_grid(replace(plan, **axes), gpu)
    flags = " ".join(f"--{key} {text}" for key, text in axes.items())
    note = f"No clocks or limits were named, so {gpu.model} is tried with {flags}."
    if "core" in axes and gpu.site_core_lock_mhz:
        note += f" Here max is the site's lock, {gpu.site_core_lock_mhz[1]} MHz."
    return replace(grid, notes=(note, *grid.notes))


def usual_axes(gpu: GpuInfo, count: int | None = None) -> dict[str, str]:
    """The core clocks from a third of the top one up, or failing those the power limits."""
    suffix = f":{count}" if count else ""
    if len(clocks_mhz := under_lock(gpu.core_clocks_mhz(), gpu.site_core_lock_mhz)) > 1:
        lowest_mhz = next(mhz for mhz in clocks_mhz if mhz >= clocks_mhz[-1] / 3)
        return {"core": f"{lowest_mhz}:max{suffix}"}
    return {"power": f"min:max{suffix}"} if gpu.power_limit_range_w else {}
