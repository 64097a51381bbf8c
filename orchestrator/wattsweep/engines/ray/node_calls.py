"""Calls a function once on each of some nodes of a cluster."""

import pickle
from collections.abc import Mapping
from typing import Any

import ray

from wattsweep.engines.ray.internals import restore_callers_environment
from wattsweep.engines.ray.shared_cluster import SharedCluster
from wattsweep_core.errors import WattsweepError

_ANSWER_TIMEOUT_S = 180.0


def _call(pickled: bytes) -> bytes:
    restore_callers_environment()
    try:
        return pickle.dumps(pickle.loads(pickled)())
    except WattsweepError as error:
        return pickle.dumps(error)


def call_on_nodes(calls: Mapping[str, bytes], cluster: SharedCluster) -> dict[str, bytes]:
    """By each node's resource: the pickled result, or a pickled WattsweepError."""
    # A worker that has loaded NVML is not kept for an agent.
    task = ray.remote(num_cpus=0, max_retries=0, max_calls=1)(_call)
    asked: dict[Any, str] = {
        task.options(**cluster.placed_on(name)).remote(call): name for name, call in calls.items()
    }
    answered, _ = ray.wait(list(asked), num_returns=len(asked), timeout=_ANSWER_TIMEOUT_S)
    results = {}
    for reference, name in asked.items():
        try:
            results[name] = ray.get(reference, timeout=None if reference in answered else 0)
        except ray.exceptions.RayError as error:
            cause = f"Its node gave no answer: {str(error).strip().splitlines()[-1]}"
            fix = "`wattsweep status` on that node tells what became of it."
            results[name] = pickle.dumps(WattsweepError(cause, fix))
    return results
