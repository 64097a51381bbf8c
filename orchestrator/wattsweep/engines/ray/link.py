"""The relay's hold on one agent: it notices when that is lost, and starts another if asked."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

import ray

from wattsweep.engines.engine import agent_lost
from wattsweep.engines.ray.actor import AgentActor
from wattsweep_agents.backends.backend import GpuSpec
from wattsweep_agents.messages import Event, Finished, Request
from wattsweep_core.errors import WattsweepError

_UNREAD_ITEMS = 4
# One request, the lease, a cancellation and the leader's calls can all be under way at once.
_CONCURRENT_CALLS = 8
_REOPEN_TIMEOUT_S = 30.0

_ACTOR_CLASS = ray.remote(num_cpus=0, max_concurrency=_CONCURRENT_CALLS)(AgentActor)

Send = Callable[[Sequence[Event]], Awaitable[None]]


class Link:
    """Every method runs in the relay's event loop."""

    def __init__(self, gpu_spec: GpuSpec, resource: str | None) -> None:
        self.actor: Any = None
        self._gpu_spec = gpu_spec
        self._resources = {resource: 1} if resource else {}
        self._unanswered = 0
        self._streams: set[asyncio.Task[Finished]] = set()
        self._loss = ""

    async def open(self, timeout_s: float, *, may_retry: bool = True) -> None:
        actor = _ACTOR_CLASS.options(resources=self._resources).remote()
        try:
            error = await asyncio.wait_for(actor.open.remote(self._gpu_spec), timeout_s)
        except (TimeoutError, ray.exceptions.RayError) as failure:
            # A node that was cut off may still count as alive, and then dies and rejoins.
            if may_retry and isinstance(failure, ray.exceptions.RayActorError):
                ray.kill(actor)
                await self.open(timeout_s, may_retry=False)
                return
            reason = str(failure).strip().rpartition("\n")[2] or "its node does not answer"
            error = agent_lost(self._gpu_spec.info, f"could not be started: {reason.rstrip('.')}")
        if error is not None:
            ray.kill(actor)
            raise error
        self.actor, self._unanswered = actor, 0

    async def perform(
        self, request: Request, peers: Sequence["Link"], send: Send, revive: bool
    ) -> Finished:
        """Sending waits when the driver falls behind, which is what holds the agent back."""
        info = self._gpu_spec.info
        if revive and self.actor is not None:
            # It may have died unnoticed, as the peer in a group or while it had no work.
            finished = await self.perform(request, peers, send, revive=False)
            if self.actor is not None:
                return finished
        try:
            if revive:
                await self.open(_REOPEN_TIMEOUT_S)
            if lost := next((link for link in (self, *peers) if link.actor is None), None):
                raise agent_lost(lost._gpu_spec.info, lost._loss)
            stream = asyncio.ensure_future(self._stream(request, peers, send))
            self._streams.add(stream)
            stream.add_done_callback(self._streams.discard)
            return await stream
        except WattsweepError as error:
            return Finished(info.uuid, error=error)
        except ray.exceptions.RayError:
            self._lose("died")
        except asyncio.CancelledError:
            pass  # by _lose
        return Finished(info.uuid, error=agent_lost(info, self._loss))

    async def renew(self, patience: int) -> None:
        """Counts renewals, not seconds, so that a driver that was paused loses no agent."""
        if (actor := self.actor) is None:
            return
        self._unanswered += 1
        if self._unanswered > patience:
            self._lose("stopped answering")
            return
        with suppress(ray.exceptions.RayError):
            if await actor.call_gpu.remote("renew") and actor is self.actor:
                self._unanswered = 0

    async def _stream(self, request: Request, peers: Sequence["Link"], send: Send) -> Finished:
        perform = self.actor.perform.options(_generator_backpressure_num_objects=_UNREAD_ITEMS)
        async for reference in perform.remote(request, [peer.actor for peer in peers]):
            events: list[Event] = await reference
            if isinstance(last := events[-1], Finished):
                if len(events) > 1:
                    await send(events[:-1])
                return last
            await send(events)
        raise agent_lost(self._gpu_spec.info, "ended without an answer")

    def _lose(self, how: str) -> None:
        actor, self.actor, self._loss = self.actor, None, how
        for stream in list(self._streams):
            stream.cancel()
        if actor is not None:
            # Across a partition this call can block, and the other agents must not wait for it.
            asyncio.get_running_loop().run_in_executor(None, ray.kill, actor)
