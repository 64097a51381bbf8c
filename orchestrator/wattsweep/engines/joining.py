"""Joins the cluster that a plan names, and gives the engine for a run on it."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from wattsweep.cluster.address import head_address
from wattsweep.cluster.node import NodeReport
from wattsweep.cluster.token import find_token, new_token
from wattsweep.engines.engine import Engine
from wattsweep.plans.plan import Plan
from wattsweep.plans.resolve import ResolvedPlan
from wattsweep.updates import Note, OnUpdate
from wattsweep_core.account import job_environment
from wattsweep_core.errors import WattsweepError
from wattsweep_core.threads import side_by_side
from wattsweep_workloads.commands.other_nodes import srun_nodes

if TYPE_CHECKING:  # a run on one node imports none of this
    from wattsweep.engines.ray.engine import RayEngine
    from wattsweep.engines.spanning.node import RemoteNode

_SHORTEST_REPORT_PERIOD_S = 0.1
_REPORTS_PER_S = 200  # from all nodes together
_SHORTEST_PATIENCE_S = 8.0
_AGENTS_WAIT_S = 600.0
_UNASKED_WAIT_S = 120.0  # behind a firewall they never join, and the job's GPUs idle meanwhile


class Cluster:
    """`nodes` are their answers: what each offers, or why it is left out."""

    def __init__(self, ray: "RayEngine", nodes: Sequence[NodeReport | str]) -> None:
        self.nodes, self._ray = nodes, ray
        self._linked: dict[str, RemoteNode] = {}

    def engine_for(self, resolved: ResolvedPlan) -> Engine:
        self._ray.keep_only([gpu_spec.info.uuid for gpu_spec in resolved.gpu_specs])
        if resolved.plan.launch is None:
            return self._ray
        from wattsweep.engines.spanning.engine import SpanningEngine
        from wattsweep.engines.spanning.node import RemoteNode

        names = {gpu_spec.info.node for gpu_spec in resolved.gpu_specs}
        period_s = max(_SHORTEST_REPORT_PERIOD_S, len(names) / _REPORTS_PER_S)
        patience_s = max(1.2 * resolved.plan.lease, _SHORTEST_PATIENCE_S)
        channel = self._ray.node_channel
        new = [
            RemoteNode(offer, partial(channel.call, offer.site.node), period_s, patience_s)
            for offer in self.nodes
            if isinstance(offer, NodeReport) and offer.site.node in names - self._linked.keys()
        ]
        self._linked |= {node.name: node for node in new}
        side_by_side([node.start for node in new])
        return SpanningEngine(resolved, self._linked)

    def close(self) -> None:
        for node in self._linked.values():
            node.close()


@contextmanager
def joined_cluster(
    plan: Plan, tell: OnUpdate, *, changes_gpus: bool, agents_wait_s: float = _AGENTS_WAIT_S
) -> Iterator[Cluster]:
    from wattsweep.engines.ray.engine import RayEngine

    with ExitStack() as stack:
        if plan.address is None:
            from wattsweep.cluster.slurm import Allocation

            allocation, token = Allocation(), new_token()
            if plan.launch is not None:
                allocation.require_shared_steps()
            head = allocation.head_address()
            ray = stack.enter_context(closing(RayEngine(token)))
            tell(Note(f"Agents are started on the {len(allocation.nodes)} nodes of the Slurm job."))
            agents = allocation.start_agents(head, token, changes_gpus=changes_gpus)
            stack.callback(agents.close)
            count, check = len(allocation.nodes), agents.require_running
            nodes = ray.host(head, count, check, agents_wait_s, recover=changes_gpus)
        else:
            head = head_address(plan.address, "--address")
            ray = stack.enter_context(closing(RayEngine(find_token(plan.token_file)[0])))
            if plan.min_nodes:
                waiting = f"The run waits for the cluster at {head} (--min-nodes {plan.min_nodes})."
                tell(Note(waiting))
            # A launcher may ask Ray for the same GPUs.
            reserve = plan.launch != "once"
            nodes = ray.survey(head, plan.min_nodes, recover=changes_gpus, reserve=reserve)
        yield stack.enter_context(closing(Cluster(ray, nodes)))


@contextmanager
def cluster_of_job(plan: Plan, tell: OnUpdate) -> Iterator[tuple[Plan, Cluster | None]]:
    """For one job. Its srun on several nodes implies --slurm, unless no agents can be started."""
    with ExitStack() as stack:
        cluster = None
        joining = partial(joined_cluster, tell=tell, changes_gpus=not plan.observe)
        if plan.uses_cluster:
            cluster = stack.enter_context(joining(plan))
        elif _is_srun_on_all_nodes(plan):
            spanning = replace(plan, slurm=True, launch="once")
            try:
                cluster = stack.enter_context(joining(spanning, agents_wait_s=_UNASKED_WAIT_S))
                plan = spanning
            except WattsweepError as error:
                tell(Note(f"{error} Only this node is used."))
        for answer in cluster.nodes if cluster and not plan.nodes else ():
            if isinstance(answer, str):
                raise WattsweepError(answer, "A job needs all its nodes. Name them with --nodes.")
        yield plan, cluster


def _is_srun_on_all_nodes(plan: Plan) -> bool:
    if not any("srun" in word for word in plan.command):
        return False
    env = job_environment()
    allocated = env.get("SLURM_JOB_NUM_NODES", "")
    nodes = int(allocated) if allocated.isdecimal() else math.inf
    return srun_nodes(plan.command, env) == nodes > 1
