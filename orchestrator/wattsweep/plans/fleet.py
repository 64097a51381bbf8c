"""The GPUs that a plan runs on, and the groups in which they work."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from itertools import chain, cycle
from pathlib import Path

from wattsweep.cluster.node import NodeReport
from wattsweep.plans.plan import Plan
from wattsweep.plans.site_locks import site_config_notes
from wattsweep.selection import select_gpus, select_model
from wattsweep.updates import Note, OnUpdate
from wattsweep_agents.backends import hardware
from wattsweep_agents.backends.backend import GpuSpec
from wattsweep_agents.backends.real import RealGpu
from wattsweep_agents.backends.replay import ReplayedGpu, replayed_gpu
from wattsweep_agents.backends.simulated.gpu import SimulatedGpu, simulated_gpus
from wattsweep_agents.backends.visibility import callers_allocation, visible_gpus
from wattsweep_agents.guard import list_claims, recover_all
from wattsweep_agents.guard.site import survey_site
from wattsweep_core.errors import GpuBusyError, InputError, WattsweepError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.version import VERSION


@dataclass(frozen=True, eq=False)
class GpuGroup:
    """The GPUs of one job: set together, on one node or several. The first one's agent leads."""

    number: int
    gpus: tuple[GpuInfo, ...]

    @property
    def uuids(self) -> tuple[str, ...]:
        return tuple(gpu.uuid for gpu in self.gpus)

    @property
    def label(self) -> str:
        nodes = list(dict.fromkeys(gpu.node for gpu in self.gpus))
        if len(nodes) > 1:
            return f"The group of {', '.join(nodes)}"
        return f"GPU {', '.join(str(gpu.index) for gpu in self.gpus)} on {nodes[0]}"


def find_gpus(
    plan: Plan,
    seed: int,
    tell: OnUpdate,
    nodes: Sequence[NodeReport | str] | None,
    *,
    recover: bool,
) -> list[GpuSpec]:
    """With `recover`, GPUs that an earlier run left changed are put back first."""
    pretended = _pretended_gpus(plan, seed, tell)
    gpu_specs: Sequence[GpuSpec]
    if nodes is not None:
        gpu_specs = cluster_gpus(plan, nodes, pretended, tell, recover=recover)
    else:
        gpu_specs = pretended or [RealGpu(gpu) for gpu in _real_gpus(plan, tell, recover)]
    by_uuid = {gpu_spec.info.uuid: gpu_spec for gpu_spec in gpu_specs}
    gpus = select_gpus(select_model([r.info for r in gpu_specs], plan.gpu_model), plan.gpus)
    if nodes is None and not pretended:
        _heed_claims(gpus, tell, refuse=recover)
    return [by_uuid[gpu.uuid] for gpu in gpus]


def _pretended_gpus(plan: Plan, seed: int, tell: OnUpdate) -> Sequence[SimulatedGpu | ReplayedGpu]:
    if plan.simulate is not None:
        return simulated_gpus(plan.simulate, seed=seed, realtime=plan.realtime)
    if plan.replay is None:
        return ()
    from wattsweep_analysis.tables import load_points

    loaded = load_points(Path(plan.replay))
    for note in loaded.notes:
        tell(Note(note))
    return [replayed_gpu(loaded.table, Path(plan.replay).name, seed=seed, realtime=plan.realtime)]


def _real_gpus(plan: Plan, tell: OnUpdate, recover: bool) -> list[GpuInfo]:
    # Before the inventory, or a left-over power limit would pass for the site's.
    for recovery in recover_all() if recover else ():
        tell(Note(recovery.message))
    site, allocation = survey_site(hardware.discover()), callers_allocation()
    visible = visible_gpus(site.gpus, allocation.variables)
    if not visible:
        raise InputError(
            f"CUDA_VISIBLE_DEVICES={allocation.visible_devices!r} hides every GPU.",
            "Unset it, or list GPUs as `nvidia-smi -L` shows them, each once.",
        )
    notes = site_config_notes(plan, [site], has_guards=recover)
    if plan.gpus is None or plan.gpus.strip().lower() == "all":
        notes += allocation.notes(visible)
    for note in notes:
        tell(Note(note))
    return visible


def _heed_claims(gpus: Sequence[GpuInfo], tell: OnUpdate, *, refuse: bool) -> None:
    try:
        claims = [c for c in list_claims() if c.gpu_uuid in {gpu.uuid for gpu in gpus}]
    except WattsweepError:
        return  # a guard would report it, and observing needs none
    for claim in claims:
        if not refuse:
            tell(Note(claim.message))
        elif claim.owner and not claim.owner.is_leaving:
            raise GpuBusyError(claim.message, "Wait for it, or choose other GPUs with --gpus.")


def form_groups(gpus: Sequence[GpuInfo], size: int | None, tell: OnUpdate) -> list[GpuGroup]:
    """Groups of `size` GPUs of one model on one node; without a size, one group of all."""
    if size is None:
        return [GpuGroup(0, tuple(gpus))]
    alike: dict[tuple[str, str], list[GpuInfo]] = defaultdict(list)
    for gpu in gpus:
        alike[gpu.node, gpu.model].append(gpu)
    groups = [
        tuple(peers[start : start + size])
        for peers in alike.values()
        for start in range(0, len(peers) - size + 1, size)
    ]
    if not groups:
        raise InputError(
            f"--gpus-per-job {size} needs that many GPUs of one model on one node, and at most "
            f"{max(map(len, alike.values()))} are selected.",
            "Lower it, or select more GPUs.",
        )
    if spare := len(gpus) - size * len(groups):
        tell(Note(f"{spare} of the GPUs do not fill a group of {size}, and are left alone."))
    return [GpuGroup(number, group) for number, group in enumerate(groups)]


def groups_of_nodes(gpus: Sequence[GpuInfo], size: int, tell: OnUpdate) -> list[GpuGroup]:
    """Groups of `size` whole nodes that have the same GPUs."""
    by_node: dict[str, list[GpuInfo]] = defaultdict(list)
    for gpu in gpus:
        by_node[gpu.node].append(gpu)
    alike: dict[tuple[str, ...], list[list[GpuInfo]]] = defaultdict(list)
    for own in by_node.values():
        alike[tuple(sorted(gpu.model for gpu in own))].append(own)
    groups = [
        tuple(chain.from_iterable(peers[start : start + size]))
        for peers in alike.values()
        for start in range(0, len(peers) - size + 1, size)
    ]
    if not groups:
        raise InputError(
            f"--nodes-per-job {size} needs that many nodes with the same GPUs, and at most "
            f"{max(map(len, alike.values()))} are selected.",
            "Lower it, or select more nodes.",
        )
    if spare := len(by_node) - size * len(groups):
        tell(Note(f"{spare} of the nodes do not fill a group of {size}, and are left alone."))
    return [GpuGroup(number, group) for number, group in enumerate(groups)]


def cluster_gpus(
    plan: Plan,
    answers: Sequence[NodeReport | str],
    pretended: Sequence[SimulatedGpu | ReplayedGpu],
    tell: OnUpdate,
    *,
    recover: bool,
) -> list[GpuSpec]:
    """Each node's real GPUs, or the `pretended` ones spread over the nodes."""
    for answer in answers:
        if isinstance(answer, str):
            tell(Note(answer))
    reports = _selected([a for a in answers if isinstance(a, NodeReport)], plan.nodes)
    if pretended:
        return [
            replace(gpu_spec, info=replace(gpu_spec.info, node=report.site.node))
            for gpu_spec, report in zip(pretended, cycle(reports))
        ]
    # Nodes often share one file, so a section that fits any of them is no mistake.
    surveys = [answer.site_config for answer in answers if isinstance(answer, NodeReport)]
    for note in site_config_notes(plan, surveys, has_guards=recover):
        tell(Note(note))
    gpu_specs: dict[str, GpuSpec] = {}
    for report in reports:
        for note in report.notes:
            tell(Note(note))
        for gpu in report.gpus:
            if twin := gpu_specs.get(gpu.uuid):
                tell(Note(f"{gpu.label} is offered by {twin.info.node} too, and is used there."))
            gpu_specs.setdefault(gpu.uuid, RealGpu(gpu, site=report.site))
    if not gpu_specs:
        raise WattsweepError("No node of the cluster has a GPU.", "Run `wattsweep doctor` on one.")
    return list(gpu_specs.values())


def _as_schedulers_list_it(report: NodeReport) -> list[str | int]:
    """node9 before node10, so that NODE_RANK 0 is where a script's own MASTER_ADDR points."""
    parts = re.split(r"([0-9]+)", report.site.node)
    return [int(part) if position % 2 else part for position, part in enumerate(parts)]


def _selected(reports: Sequence[NodeReport], patterns: str | None) -> list[NodeReport]:
    names = sorted(report.site.node for report in reports)
    wanted: set[str] = set()
    for pattern in map(str.strip, (patterns or "*").split(",")):
        if not (fitting := {name for name in names if fnmatch(name, pattern)}):
            raise InputError(
                f"No node of the cluster is called {pattern}.",
                f"Those that answered are: {', '.join(names) or 'none'}.",
            )
        wanted |= fitting
    chosen = sorted((r for r in reports if r.site.node in wanted), key=_as_schedulers_list_it)
    for report in chosen:
        if report.version != VERSION:
            raise WattsweepError(
                f"{report.site.node} has wattsweep {report.version}, and this is {VERSION}.",
                "Install the same version everywhere, or leave that node out with --nodes.",
            )
    return chosen
