"""The coordinator's end of the Ray engine."""

import pickle
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from wattsweep.cluster.address import reach_head
from wattsweep.cluster.node import NodeReport, node_resource
from wattsweep.cluster.token import new_token
from wattsweep.engines.ray.child import RayChild, RayStoppedError
from wattsweep.engines.ray.internals import RayNodeConfig
from wattsweep.engines.ray.node_channel import NodeChannel
from wattsweep_agents.backends.backend import GpuSpec
from wattsweep_agents.messages import Acquire, Event, Finished, Inspect, Request
from wattsweep_core.address import Address
from wattsweep_core.errors import WattsweepError
from wattsweep_core.schema import points_to_batch

_WAIT_FOR_NODES_S = 600.0
_CHECK_EVERY_S = 0.5


def require_ray() -> None:
    if find_spec("ray") is None:
        raise WattsweepError(
            "Ray is not installed.",
            "Install wattsweep with pip. On one node, --engine inline works without Ray.",
        )


class RayEngine:
    """Embedded, unless `survey` has joined it to the cluster whose token it was given."""

    def __init__(self, token: str | None = None) -> None:
        require_ray()
        self._relay = RayChild("wattsweep.engines.ray.relay", token or new_token(), {})
        self._events: deque[Event] = deque()
        self._head: Address | None = None
        self._node_channel: NodeChannel | None = None

    @property
    def node_channel(self) -> NodeChannel:
        """For a job on several nodes. Once it is in use, the engine can only be closed."""
        self._node_channel = self._node_channel or NodeChannel(self._relay)
        return self._node_channel

    def survey(
        self, head: Address, min_nodes: int | None, *, recover: bool, reserve: bool = False
    ) -> list[NodeReport | str]:
        """With `min_nodes`, wait for the head and that many nodes, as a batch job must.

        With `reserve`, the free GPUs of Ray's own nodes are kept from its other tasks.
        """
        wait_s = _WAIT_FOR_NODES_S if min_nodes else 0.0
        node = RayNodeConfig(*reach_head(head, wait_s), is_head=False)
        self._head = node.head
        self._relay.send(("join", node, min_nodes or 1, wait_s, recover, reserve))
        return list(self._receive())

    def host(
        self, head: Address, nodes: int, check: Callable[[], None], wait_s: float, *, recover: bool
    ) -> list[NodeReport | str]:
        """Be the head of a new cluster, and `survey` it. `check` raises if waiting is in vain."""
        self._head = head
        node = RayNodeConfig(head, head.host, is_head=True)
        self._relay.send(("join", node, nodes, wait_s, recover, False))
        while (answers := self._receive(_CHECK_EVERY_S)) is None:
            try:
                check()
            except BaseException:
                self._relay.kill()  # it would go on waiting
                raise
        return list(answers)

    def keep_only(self, gpu_uuids: Sequence[str]) -> None:
        """Gives the other GPUs that were reserved back to Ray."""
        self._relay.send(("keep_only", gpu_uuids))

    def call_on_nodes(self, calls: Mapping[str, Callable[[], Any]]) -> dict[str, Any]:
        """By node name, after `survey`: each call's result, or else a WattsweepError."""
        pickled = {node_resource(node): pickle.dumps(call) for node, call in calls.items()}
        self._relay.send(("call", pickled))
        results = self._receive()
        return {node: pickle.loads(results[node_resource(node)]) for node in calls}

    def start(self, gpu_specs: Sequence[GpuSpec]) -> None:
        agents = [
            (spec.info, pickle.dumps(spec), node_resource(spec.info.node) if self._head else None)
            for spec in gpu_specs
        ]
        self._relay.send(("start", agents))
        # Arrow's first conversion imports a lot, which must not be while agents wait for work.
        points_to_batch([])
        self._receive()

    def submit(self, gpu_uuids: Sequence[str], request: Request) -> None:
        may_restart_agent = isinstance(request, Acquire | Inspect)
        self._relay.send(("submit", gpu_uuids, pickle.dumps(request), may_restart_agent))

    def next_event(self, timeout_s: float) -> Event | None:
        if not self._events and (answer := self._receive(timeout_s)):
            if isinstance(answer, tuple):
                gpu_uuid, error = answer
                return Finished(gpu_uuid, error=error)
            self._events.extend(pickle.loads(answer))
        return self._events.popleft() if self._events else None

    def renew(self, patience: int) -> None:
        self._relay.send(("renew", patience))

    def cancel(self) -> None:
        self._relay.send(("cancel",))

    def close(self) -> None:
        if self._node_channel:
            self._node_channel.close()
        self._relay.close()

    def _receive(self, timeout_s: float | None = None) -> Any:
        try:
            return self._relay.receive(timeout_s)
        except RayStoppedError as error:
            if self._head is None:
                raise
            cause = error.cause
        try:
            reach_head(self._head)
        except WattsweepError as error:
            cause = f"The head is lost. {error.cause}"
        raise RayStoppedError(
            cause, "Guards put the GPUs back, and `wattsweep resume` finishes a sweep."
        )
