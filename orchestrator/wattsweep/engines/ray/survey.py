"""Finds the nodes of a cluster, and asks each what it offers."""

import time
from collections import Counter
from dataclasses import replace
from typing import Any

import ray

from wattsweep.cluster.node import RESOURCE_PREFIX, NodeReport, survey_this_node
from wattsweep.engines.ray.internals import restore_callers_environment
from wattsweep.engines.ray.shared_cluster import gpu_nodes
from wattsweep_core.address import Address
from wattsweep_core.errors import InputError, WattsweepError

_ANSWER_TIMEOUT_S = 60.0


def _report(recover: bool) -> NodeReport:
    restore_callers_environment()
    return survey_this_node(recover)


def survey_nodes(
    head: Address, min_nodes: int, wait_s: float, recover: bool
) -> list[NodeReport | str]:
    """A report for each node of `wattsweep agent`, or a sentence on why it gave none."""
    addresses = _await_nodes(head, min_nodes, wait_s)
    # A worker that has loaded NVML is not kept for an agent.
    task = ray.remote(num_cpus=0, max_retries=0, max_calls=1)(_report)
    asked = {task.options(resources={name: 1}).remote(recover): name for name in addresses}
    answered, _ = ray.wait(list(asked), num_returns=len(asked), timeout=_ANSWER_TIMEOUT_S)
    reports: list[NodeReport | str] = []
    for reference, name in asked.items():
        try:
            report = ray.get(reference, timeout=None if reference in answered else 0)
            reports.append(replace(report, address=addresses[name]))
        except ray.exceptions.RayError as error:
            reason = str(error).strip().splitlines()[-1]
            reports.append(f"The node at {addresses[name]} is left out: {reason}")
    return reports


def _await_nodes(head: Address, min_nodes: int, wait_s: float) -> dict[str, str]:
    deadline_s = time.monotonic() + wait_s
    nodes = _agent_nodes()
    # A node that was killed counts as alive for a while, beside the one that replaces it.
    while time.monotonic() < deadline_s and (_count(nodes) < min_nodes or _repeated_names(nodes)):
        time.sleep(0.5)
        nodes = _agent_nodes()
    if _count(nodes) < min_nodes:
        raise WattsweepError(
            f"The cluster has {_count(nodes)} nodes that offer GPUs, not {min_nodes}.",
            f"Run `wattsweep agent --join {head}` on each.",
        )
    if repeated := _repeated_names(nodes):
        places = ", ".join(
            node["NodeManagerAddress"] for name, node in nodes if name == repeated[0]
        )
        raise InputError(
            f"The agents at {places} have the same name.",
            "Give each its own with --name. If one was just killed, wait a minute.",
        )
    return {name: node["NodeManagerAddress"] for name, node in nodes}


def _count(ours: list[tuple[str, Any]]) -> int:
    """With Ray's own nodes that have GPUs, unless one of ours is on the same machine."""
    addresses = {node["NodeManagerAddress"] for _, node in ours}
    return len(ours) + sum(node["NodeManagerAddress"] not in addresses for node in gpu_nodes())


def _repeated_names(nodes: list[tuple[str, Any]]) -> list[str]:
    return [name for name, count in Counter(name for name, _ in nodes).items() if count > 1]


def _agent_nodes() -> list[tuple[str, Any]]:
    return [
        (name, node)
        for node in ray.nodes()
        if node["Alive"]
        for name in node["Resources"]
        if name.startswith(RESOURCE_PREFIX)
    ]
