"""The process that is Ray's driver for the coordinator. It ends, with its Ray, when that does.

GPU specs, requests and events pass through as pickles. The relay never opens them, and so needs
neither NumPy nor Arrow in its memory.
"""

import asyncio
import os
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any

import ray

from wattsweep.cluster.address import reach_head
from wattsweep.engines.engine import agent_lost
from wattsweep.engines.ray.actor import AgentActor
from wattsweep.engines.ray.child import Parent, serve_parent
from wattsweep.engines.ray.internals import RayNode, RayNodeConfig, with_back_pressure
from wattsweep.engines.ray.node_actor import NodeActor
from wattsweep.engines.ray.node_calls import call_on_nodes
from wattsweep.engines.ray.shared_cluster import SharedCluster
from wattsweep_core.address import Address
from wattsweep_core.errors import WattsweepError
from wattsweep_core.gpu import GpuInfo

_START_TIMEOUT_S = 120.0
_START_S_PER_AGENT = 2.0
_RESTART_TIMEOUT_S = 30.0
_HEAD_CHECK_S = 5.0
_HEAD_PATIENCE_S = 45.0
_UNREAD_ITEMS = 4
# One request, the lease, a cancellation and the leader's calls can all be under way at once.
_CONCURRENT_CALLS = 8
_CONCURRENT_CALLS_TO_A_NODE = 64  # a few for each of its GPUs
_LOCAL = Address("127.0.0.1", 0)

_ACTOR_CLASS = ray.remote(num_cpus=0, max_concurrency=_CONCURRENT_CALLS)(AgentActor)
_NODE_CLASS = ray.remote(num_cpus=0, max_concurrency=_CONCURRENT_CALLS_TO_A_NODE)(NodeActor)

# A pickled list of events, or the UUID of a GPU whose request failed and the reason.
Answer = bytes | tuple[str, WattsweepError]
Send = Callable[[Answer], Awaitable[None]]


class RemoteAgent:
    """One GPU's actor. It notices when that is lost, and starts another if asked.

    Every method runs in the relay's event loop.
    """

    def __init__(self, gpu: GpuInfo, gpu_spec: bytes, place: dict[str, Any], send: Send) -> None:
        self.actor: Any = None
        self._gpu, self._gpu_spec, self._send = gpu, gpu_spec, send
        self._place = place
        self._unanswered = 0
        self._streams: set[asyncio.Task[bytes]] = set()
        self._how_lost = ""

    async def start(self, timeout_s: float, *, may_retry: bool = True) -> None:
        actor = _ACTOR_CLASS.options(**self._place).remote()
        try:
            error = await asyncio.wait_for(actor.open.remote(self._gpu_spec), timeout_s)
        except (TimeoutError, ray.exceptions.RayError) as failure:
            # A node that was cut off may still count as alive, and then dies and rejoins.
            if may_retry and isinstance(failure, ray.exceptions.RayActorError):
                ray.kill(actor)
                await self.start(timeout_s, may_retry=False)
                return
            reason = str(failure).strip().rpartition("\n")[2] or "its node does not answer"
            error = agent_lost(self._gpu, f"could not be started: {reason.rstrip('.')}")
        if error is not None:
            ray.kill(actor)
            raise error
        self.actor, self._unanswered = actor, 0

    async def perform(
        self, request: bytes, peers: Sequence["RemoteAgent"], restart: bool
    ) -> Answer:
        """Sends every answer but the last, which it returns."""
        if restart and self.actor is not None:
            # It may have died unnoticed, as the peer in a group or while it had no work.
            answer = await self.perform(request, peers, restart=False)
            if self.actor is not None:
                return answer
        try:
            if restart:
                await self.start(_RESTART_TIMEOUT_S)
            if lost := next((agent for agent in (self, *peers) if agent.actor is None), None):
                raise agent_lost(lost._gpu, lost._how_lost)
            stream = asyncio.ensure_future(self._stream(request, peers))
            self._streams.add(stream)
            stream.add_done_callback(self._streams.discard)
            return await stream
        except WattsweepError as error:
            return self._gpu.uuid, error
        except ray.exceptions.RayError:
            self._lose("died")
        except asyncio.CancelledError:
            pass  # by _lose
        return self._gpu.uuid, agent_lost(self._gpu, self._how_lost)

    async def renew(self, patience: int) -> None:
        """Counts renewals, not seconds, so that a coordinator that was paused loses no agent."""
        if (actor := self.actor) is None:
            return
        self._unanswered += 1
        if self._unanswered > patience:
            self._lose("stopped answering")
            return
        with suppress(ray.exceptions.RayError):
            if await actor.call_gpu.remote("renew") and actor is self.actor:
                self._unanswered = 0

    async def _stream(self, request: bytes, peers: Sequence["RemoteAgent"]) -> bytes:
        """Sending waits when the coordinator falls behind, which is what holds the agent back."""
        perform = with_back_pressure(self.actor.perform, _UNREAD_ITEMS)
        async for reference in perform.remote(request, [peer.actor for peer in peers]):
            events, is_last = await reference
            if is_last:
                return bytes(events)
            await self._send(events)
        raise agent_lost(self._gpu, "ended without an answer")

    def _lose(self, how: str) -> None:
        actor, self.actor, self._how_lost = self.actor, None, how
        for stream in list(self._streams):
            stream.cancel()
        if actor is not None:
            # Across a partition this call can block, and the other agents must not wait for it.
            asyncio.get_running_loop().run_in_executor(None, ray.kill, actor)


class Relay:
    """Each message from RayEngine names one of the public methods, with its arguments."""

    def __init__(self, parent: Parent, at_end: ExitStack) -> None:
        self._parent, self._at_end = parent, at_end
        self._agents: dict[str, RemoteAgent] = {}
        self._nodes: dict[str, Any] = {}  # their servers, by resource
        self._shared = SharedCluster()
        self._loop = asyncio.new_event_loop()
        self._sender = ThreadPoolExecutor(1)
        self._tasks: set[Future[Any]] = set()  # the loop itself keeps only weak references

    def serve(self) -> None:
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        while True:
            method, *arguments = self._parent.recv()
            getattr(self, method)(*arguments)

    def join(
        self, node: RayNodeConfig, min_nodes: int, wait_s: float, recover: bool, reserve: bool
    ) -> None:
        from wattsweep.engines.ray.survey import survey_nodes  # it needs NumPy

        self._start_ray(node)
        ours = survey_nodes(node.head, min_nodes, wait_s, recover)
        self._parent.send(self._shared.survey(ours, recover=recover, reserve=reserve))

    def keep_only(self, gpu_uuids: Sequence[str]) -> None:
        self._shared.keep_only(gpu_uuids)

    def call(self, calls: dict[str, bytes]) -> None:
        self._parent.send(call_on_nodes(calls, self._shared))

    def call_node(self, number: int, resource: str, call: bytes) -> None:
        """The answer has the same number, and None if the node's server is lost."""
        if resource not in self._nodes:
            self._nodes[resource] = _NODE_CLASS.options(**self._shared.placed_on(resource)).remote()

        async def ask() -> None:
            answer = None
            with suppress(ray.exceptions.RayError):
                answer = await self._nodes[resource].call.remote(call)
            await self._send((number, answer))

        self._spawn(ask())

    def start(self, agents: Sequence[tuple[GpuInfo, bytes, str | None]]) -> None:
        """In the cluster that was joined, or else in an embedded Ray."""
        if not ray.is_initialized():
            workers = min(len(agents), os.cpu_count() or 1)
            self._start_ray(RayNodeConfig(_LOCAL, _LOCAL.host, is_head=True, ready_workers=workers))
        for gpu, gpu_spec, resource in agents:
            self._agents[gpu.uuid] = RemoteAgent(
                gpu, gpu_spec, self._shared.placed_on(resource), self._send
            )
        timeout_s = _START_TIMEOUT_S + _START_S_PER_AGENT * len(self._agents)
        for starting in [self._spawn(agent.start(timeout_s)) for agent in self._agents.values()]:
            starting.result()
        self._parent.send(True)

    def submit(self, gpu_uuids: Sequence[str], request: bytes, may_restart: bool) -> None:
        async def perform() -> None:
            leader, *peers = (self._agents[uuid] for uuid in gpu_uuids)
            await self._send(await leader.perform(request, peers, may_restart))

        self._spawn(perform())

    def renew(self, patience: int) -> None:
        for agent in self._agents.values():
            self._spawn(agent.renew(patience))

    def cancel(self) -> None:
        for actor in filter(None, [agent.actor for agent in self._agents.values()]):
            actor.cancel.remote()

    def _spawn(self, coroutine: Coroutine[Any, Any, Any]) -> "Future[Any]":
        task = asyncio.run_coroutine_threadsafe(coroutine, self._loop)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _start_ray(self, config: RayNodeConfig) -> None:
        node = RayNode(config)
        self._at_end.callback(node.stop)
        if not config.is_head:
            threading.Thread(target=_exit_without, args=[config.head], daemon=True).start()
        node.connect()

    async def _send(self, answer: Answer | tuple[int, bytes | None]) -> None:
        """From another thread, so that leases are renewed while the coordinator is behind."""
        await self._loop.run_in_executor(self._sender, self._parent.send, answer)


def _exit_without(head: Address) -> None:
    """Cut off from its head, Ray would block for minutes, in `shutdown` too."""
    try:
        while True:
            time.sleep(_HEAD_CHECK_S)
            reach_head(head, _HEAD_PATIENCE_S)
    except WattsweepError:
        os._exit(1)


if __name__ == "__main__":
    serve_parent(lambda parent, at_end: Relay(parent, at_end).serve())
