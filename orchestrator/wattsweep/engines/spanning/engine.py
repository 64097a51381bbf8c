"""Agents in this process whose GPUs are on the nodes of a cluster."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from wattsweep.cluster.slurm import on_each_node
from wattsweep.engines.inline import InlineEngine
from wattsweep.engines.spanning.gpu import RelayedGpu
from wattsweep.engines.spanning.launch import (
    NODES_VARIABLE,
    LaunchedOnce,
    LaunchedOnEach,
    rendezvous,
)
from wattsweep.engines.spanning.node import NodeLostError, RemoteNode
from wattsweep.engines.spanning.server import NodeStatus
from wattsweep.plans.fleet import GpuGroup
from wattsweep.plans.plan import Plan
from wattsweep.plans.resolve import ResolvedPlan
from wattsweep_agents.agent import Agent
from wattsweep_agents.backends.backend import GpuSpec
from wattsweep_core.clock import RealClock
from wattsweep_core.jobs import UserCommand
from wattsweep_core.specs import CommandSpec, WorkloadSpec
from wattsweep_core.threads import side_by_side
from wattsweep_workloads.commands import check_command


class _JobNodes:
    """A JobHost: the nodes of one group."""

    def __init__(self, plan: Plan, group: GpuGroup, nodes: Mapping[str, RemoteNode]) -> None:
        self.clock = RealClock()
        self._plan = plan
        self._gpus: dict[RemoteNode, list[str]] = defaultdict(list)
        for gpu in group.gpus:
            self._gpus[nodes[gpu.node]].append(gpu.uuid)

    def open_job(
        self, spec: WorkloadSpec, gpu_uuids: Sequence[str] = (), *, real_work: bool = False
    ) -> UserCommand:
        assert isinstance(spec, CommandSpec)
        nodes = list(self._gpus)
        names = [node.name for node in nodes]
        spec = replace(spec, nodes=len(nodes), env={**spec.env, NODES_VARIABLE: ",".join(names)})
        if not self._plan.launches_here:
            return LaunchedOnEach(spec, self._gpus, real_work=real_work)
        if self._plan.launch == "each":
            # As a step of its own, the job does not end with the step of our agents.
            argv = on_each_node(spec.argv, names)
            spec = replace(spec, argv=argv, env={**rendezvous(nodes), **spec.env})
        return LaunchedOnce(spec, nodes)

    def check_can_run(self, spec: WorkloadSpec) -> None:
        assert isinstance(spec, CommandSpec)
        if self._plan.launches_here:
            check_command(spec)
        else:
            side_by_side([partial(node.ask, "check", spec, node.site) for node in self._gpus])


class SpanningEngine(InlineEngine):
    """`nodes` have been started, and outlast the engine."""

    def __init__(self, resolved: ResolvedPlan, nodes: Mapping[str, RemoteNode]) -> None:
        super().__init__(patient=True)  # a node is lost by its own silence
        self._nodes = nodes
        self._hosts: dict[str, _JobNodes] = {}
        for group in resolved.groups:
            self._hosts |= dict.fromkeys(group.uuids, _JobNodes(resolved.plan, group, nodes))

    def open_command(self, spec: CommandSpec, gpu_uuids: Sequence[str]) -> UserCommand:
        return self._hosts[gpu_uuids[0]].open_job(spec, real_work=True)

    def start(self, gpu_specs: Sequence[GpuSpec]) -> None:
        by_node: dict[str, list[GpuSpec]] = defaultdict(list)
        for gpu_spec in gpu_specs:
            by_node[gpu_spec.info.node].append(gpu_spec)
        side_by_side([partial(self._open, self._nodes[name], own) for name, own in by_node.items()])

    def close(self) -> None:
        super().close()
        side_by_side([partial(_close_gpus, node) for node in self._nodes.values()])

    def _open(self, node: RemoteNode, gpu_specs: Sequence[GpuSpec]) -> None:
        node.ask("open_gpus", gpu_specs)
        gpus = {spec.info.uuid: RelayedGpu(node, spec.info.uuid) for spec in gpu_specs}
        node.on_status = partial(_take_in, gpus)
        for spec in gpu_specs:
            uuid = spec.info.uuid
            self._agents[uuid] = Agent(spec, elsewhere=(self._hosts[uuid], gpus[uuid]))


def _take_in(gpus: Mapping[str, RelayedGpu], status: NodeStatus) -> None:
    for uuid, gpu in gpus.items():
        if report := status.gpus.get(uuid):
            gpu.take_in(report)


def _close_gpus(node: RemoteNode) -> None:
    with suppress(NodeLostError):
        node.ask("close_gpus")
