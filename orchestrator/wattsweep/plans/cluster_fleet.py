"""The GPUs of a cluster that a plan selects."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatch
from itertools import cycle

from wattsweep.cluster.node import NodeReport
from wattsweep.plans.plan import Plan
from wattsweep.plans.site_locks import site_config_notes
from wattsweep.updates import Note, OnUpdate
from wattsweep_agents.backends.backend import GpuSpec
from wattsweep_agents.backends.real import RealGpu
from wattsweep_agents.backends.replay import ReplayedGpu
from wattsweep_agents.backends.simulated.gpu import SimulatedGpu
from wattsweep_core.errors import InputError, WattsweepError
from wattsweep_core.version import VERSION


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
    chosen = sorted((r for r in reports if r.site.node in wanted), key=lambda r: r.site.node)
    for report in chosen:
        if report.version != VERSION:
            raise WattsweepError(
                f"{report.site.node} has wattsweep {report.version}, and this is {VERSION}.",
                "Install the same version everywhere, or leave that node out with --nodes.",
            )
    return chosen
