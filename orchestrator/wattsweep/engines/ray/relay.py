"""The process that is Ray's driver on behalf of ours. It ends, with its Ray, when ours does."""

import asyncio
import os
import threading
import time
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any

import ray

from wattsweep.cluster.address import reach_head
from wattsweep.cluster.node import node_resource
from wattsweep.engines.ray.child import serve_parent
from wattsweep.engines.ray.link import Link
from wattsweep.engines.ray.node import OBJECT_STORE_BYTES, private_temp_dir, start_node, stop_node
from wattsweep.engines.ray.orders import Cancel, Renew, Start, Submit, Survey
from wattsweep.engines.ray.survey import survey
from wattsweep_agents.messages import Acquire, Event, Inspect
from wattsweep_core.address import Address
from wattsweep_core.errors import WattsweepError

_START_TIMEOUT_S = 120.0
_START_S_PER_AGENT = 2.0
_HEAD_CHECK_S = 5.0
_HEAD_PATIENCE_S = 45.0


class Relay:
    def __init__(self) -> None:
        self._links: dict[str, Link] = {}
        self._node: Any = None
        self._loop = asyncio.new_event_loop()
        self._sender = ThreadPoolExecutor(1)
        self._tasks: set[Future[Any]] = set()  # the loop itself keeps only weak references

    def serve(self, connection: "Connection[Any, Any]") -> None:
        self._connection = connection
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        while True:
            match order := connection.recv():
                case Survey():
                    self._join(order)
                    connection.send(survey(order))
                case Start():
                    self._start(order)
                    connection.send(True)
                case Submit():
                    self._spawn(self._pass_on(order))
                case Renew():
                    for link in self._links.values():
                        self._spawn(link.renew(order.patience))
                case Cancel():
                    for actor in filter(None, [link.actor for link in self._links.values()]):
                        actor.cancel.remote()

    def end(self) -> None:
        ray.shutdown()
        if self._node is not None:
            stop_node(self._node)

    def _spawn(self, coroutine: Coroutine[Any, Any, Any]) -> "Future[Any]":
        task = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _join(self, order: Survey) -> None:
        """A Ray driver needs a node on its own machine, so we bring one that offers nothing."""
        self._node = start_node(order.membership)
        threading.Thread(target=_end_without, args=[order.membership.head], daemon=True).start()
        ray.init(
            address=str(order.membership.head),
            _node_ip_address=order.membership.own_ip,
            _temp_dir=private_temp_dir(),
            log_to_driver=False,
        )

    def _start(self, order: Start) -> None:
        if self._node is None:
            ray.init(
                address="local",
                include_dashboard=False,
                num_cpus=min(len(order.gpu_specs), os.cpu_count() or 1),
                num_gpus=0,
                object_store_memory=OBJECT_STORE_BYTES,
                log_to_driver=False,
            )
        for gpu_spec in order.gpu_specs:
            resource = node_resource(gpu_spec.info.node) if self._node else None
            self._links[gpu_spec.info.uuid] = Link(gpu_spec, resource)
        timeout_s = _START_TIMEOUT_S + _START_S_PER_AGENT * len(self._links)
        for opening in [self._spawn(link.open(timeout_s)) for link in self._links.values()]:
            opening.result()

    async def _pass_on(self, order: Submit) -> None:
        leader, *peers = (self._links[uuid] for uuid in order.gpu_uuids)
        revive = isinstance(order.request, Acquire | Inspect)
        await self._send([await leader.perform(order.request, peers, self._send, revive)])

    async def _send(self, events: Sequence[Event]) -> None:
        """From another thread, so that leases are renewed while the driver is behind."""
        await self._loop.run_in_executor(self._sender, self._connection.send, events)


def _end_without(head: Address) -> None:
    """Cut off from its head, Ray would block for minutes, in `shutdown` too."""
    try:
        while True:
            time.sleep(_HEAD_CHECK_S)
            reach_head(head, _HEAD_PATIENCE_S)
    except WattsweepError:
        os._exit(1)


if __name__ == "__main__":
    relay = Relay()
    serve_parent(relay.serve, relay.end)
