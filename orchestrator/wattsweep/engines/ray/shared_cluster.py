"""Nodes that Ray's own `ray start` or KubeRay runs, whose GPUs other tasks use too.

Ray counts GPUs without naming them, so each free one is reserved by a placement group, and a task
in that group tells which it got. Ray removes the groups when their driver ends.
"""

import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import ray
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import (
    NodeAffinitySchedulingStrategy,
    PlacementGroupSchedulingStrategy,
)

from wattsweep_core.quantities import counted

_RESERVE_TIMEOUT_S, _LATE_GRANT_S = 10.0, 1.0
_ANSWER_TIMEOUT_S = 60.0
_VISIBLE = "CUDA_VISIBLE_DEVICES"


def _own_gpu() -> str:
    return os.environ[_VISIBLE]


def _report(name: str, gpus: str | None, recover: bool) -> Any:
    from wattsweep.cluster.node import NodeSettings, survey_this_node
    from wattsweep_agents.backends.visibility import Allocation

    variables = {key: os.environ.get(key, "") for key in (_VISIBLE, "CUDA_DEVICE_ORDER")}
    variables[_VISIBLE] = gpus or variables[_VISIBLE]
    allocation = Allocation({key: value for key, value in variables.items() if value})
    report = survey_this_node(recover, NodeSettings(name, None, None, allocation))
    # Commands run as the worker's user, as everybody's tasks do here.
    return replace(report, site=replace(report.site, agent_is_root=False))


def gpu_nodes() -> list[Mapping[str, Any]]:
    """Our own agents declare no GPU to Ray, so they are not among these."""
    return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU")]


class SharedCluster:
    def __init__(self) -> None:
        self._node_ids: dict[str, str] = {}  # by what would be their resource, were they ours
        self._reservations: dict[str, Any] = {}  # by GPU UUID

    def placed_on(self, resource: str | None) -> dict[str, Any]:
        """The options that put a task or an actor on a node: one of these, or one of ours."""
        if resource in self._node_ids:
            node_id = self._node_ids[resource]
            return {"scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, soft=False)}
        return {"resources": {resource: 1} if resource else {}}

    def survey(self, ours: Sequence[Any], *, recover: bool, reserve: bool) -> list[Any]:
        """`ours`, the reports of our own agents, and then a report or a sentence for each node.

        Where an agent runs beside such a node, it does the work, on the GPUs that were reserved.
        """
        from wattsweep.cluster.node import node_resource  # it needs NumPy

        nodes = gpu_nodes()
        hosts = Counter(node["NodeManagerHostname"] for node in nodes)
        granted = _reserve_free_gpus(nodes) if reserve and nodes else [[] for _ in nodes]
        # A worker that has loaded NVML, or been given a GPU, is not kept for other work.
        task = ray.remote(num_cpus=0, max_retries=0, max_calls=1)
        own_gpus = [
            [task(_own_gpu).options(num_gpus=1, **_inside(group)).remote() for group in groups]
            for groups in granted
        ]
        answers, asked = list(ours), []
        for node, groups, gpu_ids in zip(nodes, granted, own_gpus, strict=True):
            host, address = node["NodeManagerHostname"], node["NodeManagerAddress"]
            name = host if hosts[host] == 1 else address
            if busy := int(node["Resources"]["GPU"]) - len(groups) if reserve else 0:
                answers.append(f"Ray's tasks hold {counted(busy, 'GPU')} of {name}: left out.")
            if reserve and not groups:
                answers = [own for own in answers if getattr(own, "address", None) != address]
                continue
            place = {"scheduling_strategy": NodeAffinitySchedulingStrategy(node["NodeID"], False)}
            try:
                gpus = ",".join(ray.get(gpu_ids, timeout=_ANSWER_TIMEOUT_S))
            except ray.exceptions.RayError as error:
                answers.append(_left_out(name, error))
                continue
            report = task(_report).options(**place).remote(name, gpus, recover)
            asked.append((node, name, groups, report))
        ray.wait([own[-1] for own in asked], num_returns=len(asked), timeout=_ANSWER_TIMEOUT_S)
        for node, name, groups, reference in asked:
            try:
                report = replace(ray.get(reference, timeout=0), address=node["NodeManagerAddress"])
            except ray.exceptions.RayError as error:
                answers.append(_left_out(name, error))
                continue
            self._reservations |= zip((gpu.uuid for gpu in report.gpus), groups, strict=False)
            if not _narrow_agent_beside(answers, report):
                self._node_ids[node_resource(name)] = node["NodeID"]
                answers.append(report)
        held = list(self._reservations.values())
        for group in (group for groups in granted for group in groups if group not in held):
            remove_placement_group(group)
        return answers

    def keep_only(self, gpu_uuids: Collection[str]) -> None:
        for uuid in self._reservations.keys() - set(gpu_uuids):
            remove_placement_group(self._reservations.pop(uuid))


def _ask_for_gpus(node: Mapping[str, Any]) -> list[Any]:
    bundle = {"GPU": 1, f"node:{node['NodeManagerAddress']}": 0.001}
    return [placement_group([bundle]) for _ in range(int(node["Resources"]["GPU"]))]


def _reserve_free_gpus(nodes: Sequence[Mapping[str, Any]]) -> list[list[Any]]:
    """Each node's placement groups. All are awaited together: a busy GPU's is never granted."""
    free = int(ray.available_resources().get("GPU", 0))
    asked = [_ask_for_gpus(node) for node in nodes]
    by_readiness = {group.ready(): group for groups in asked for group in groups}
    references = list(by_readiness)
    # The count may be out of date, so the others get a moment too.
    for count, wait_s in ((free, _RESERVE_TIMEOUT_S), (len(references), _LATE_GRANT_S)):
        count = max(min(count, len(references)), 1)
        _, waiting = ray.wait(references, num_returns=count, timeout=wait_s)
    refused = {by_readiness[reference].id: by_readiness[reference] for reference in waiting}
    for group in refused.values():
        remove_placement_group(group)
    return [[group for group in groups if group.id not in refused] for groups in asked]


def _inside(group: Any) -> dict[str, Any]:
    return {"scheduling_strategy": PlacementGroupSchedulingStrategy(group)}


def _narrow_agent_beside(answers: list[Any], report: Any) -> bool:
    uuids = {gpu.uuid for gpu in report.gpus}
    for position, own in enumerate(answers):
        if getattr(own, "address", None) == report.address:
            answers[position] = replace(own, gpus=tuple(g for g in own.gpus if g.uuid in uuids))
            return True
    return False


def _left_out(name: str, error: Exception) -> str:
    reason = str(error).strip().splitlines()[-1].rstrip(".")
    return f"{name} is left out: {reason}. Ray's workers need this version of wattsweep."
