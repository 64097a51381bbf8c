"""The agent as a Ray actor, and the handle by which a group's leader reaches the others.

The relay imports this for the actor's class alone, so the agent's modules are imported on use.
"""

from __future__ import annotations

import ctypes
import pickle
import queue
import signal
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

import ray

from wattsweep.engines.engine import BACKLOG
from wattsweep.engines.ray.internals import restore_callers_environment
from wattsweep_core.errors import AgentLostError, WattsweepError
from wattsweep_core.setting import Setting
from wattsweep_workloads.processes.tree import die_with_parent

if TYPE_CHECKING:
    from wattsweep_agents.host.share import HostPower, Spans
    from wattsweep_agents.local_gpu import GpuDescription, GpuReport

_PEER_TIMEOUT_S = 60.0
_MOST_EVENTS_PER_ITEM = 8
_LINGER_S = 0.02  # so that a trial's last samples and its rows travel together


def become_agent() -> None:
    """For a Ray worker that is about to hold GPUs."""
    # The guard acts the moment we are gone; Ray would linger without its raylet, or on SIGTERM.
    die_with_parent()
    # Python's own `signal` refuses outside the main thread.
    ctypes.CDLL(None).signal(signal.SIGTERM, None)
    restore_callers_environment()


class AgentActor:
    """Errors of ours are returned rather than raised, so that Ray does not wrap them."""

    def open(self, pickled_gpu_spec: bytes) -> WattsweepError | None:
        from wattsweep_agents.agent import Agent

        gpu_spec = pickle.loads(pickled_gpu_spec)
        become_agent()
        try:
            self._agent = Agent(gpu_spec)
        except WattsweepError as error:
            return error
        return None

    def perform(self, pickled_request: bytes, peers: Sequence[Any]) -> Iterator[tuple[bytes, bool]]:
        """Yields pickled lists of events, each with whether it is the last.

        Back pressure blocks this generator, so the agent works in another thread.
        Ray's cost is by the item, so whatever has piled up meanwhile goes as one.
        """
        from wattsweep_agents.messages import Event, Finished

        request = pickle.loads(pickled_request)
        events: queue.Queue[Event] = queue.Queue(BACKLOG)
        self._agent.perform_in_thread(request, [RemoteGpu(peer) for peer in peers], events.put)
        is_last = False
        while not is_last:
            item = [events.get()]
            with suppress(queue.Empty):
                while len(item) < _MOST_EVENTS_PER_ITEM and not isinstance(item[-1], Finished):
                    item.append(events.get(timeout=_LINGER_S))
            is_last = isinstance(item[-1], Finished)
            yield pickle.dumps(item), is_last

    def call_gpu(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self._agent.local_gpu, method)(*arguments)
        except WattsweepError as error:
            return error

    def cancel(self) -> None:
        self._agent.cancel()


class RemoteGpu:
    """A GpuHandle in another actor."""

    def __init__(self, actor: Any) -> None:
        self._actor = actor

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            call = self._actor.call_gpu.remote(method, *arguments)
            result = ray.get(call, timeout=_PEER_TIMEOUT_S)
        except ray.exceptions.RayError as error:
            raise AgentLostError("The agent of another GPU of this job was lost.") from error
        if isinstance(result, WattsweepError):
            raise result
        return result

    def describe(self) -> GpuDescription:
        return cast("GpuDescription", self._call("describe"))

    def begin_trial(self, setting: Setting, sharp: bool) -> bool:
        return bool(self._call("begin_trial", setting, sharp))

    def apply(self, setting: Setting) -> bool:
        return bool(self._call("apply", setting))

    def acquire_again(self) -> None:
        self._call("acquire_again")

    def host_power(self, spans_s: Spans) -> HostPower | None:
        return cast("HostPower | None", self._call("host_power", spans_s))

    def poll(self, list_processes: bool, await_sampler: bool) -> GpuReport:
        return cast("GpuReport", self._call("poll", list_processes, await_sampler))
