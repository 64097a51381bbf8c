"""Agents in this process, for one node. Needs no Ray."""

import queue
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from wattsweep.engines.engine import BACKLOG, agent_lost
from wattsweep_agents.agent import Agent
from wattsweep_agents.backends.backend import GpuSpec
from wattsweep_agents.local_gpu import HeldGpu
from wattsweep_agents.messages import Event, Finished, Request
from wattsweep_core.errors import RestoreError
from wattsweep_core.jobs import UserCommand
from wattsweep_core.specs import CommandSpec
from wattsweep_core.threads import in_daemon_thread
from wattsweep_workloads.commands import Command

_START_TIMEOUT_S = 60.0
_HUNG = "is stuck in a call to the driver"


class InlineEngine:
    """A thread that hangs in the driver cannot be ended, so its agent is lost for good.

    A `patient` engine never gives an agent up, since the driver may answer again.
    """

    def __init__(self, *, patient: bool = False) -> None:
        self._patient = patient
        self._agents: dict[str, Agent] = {}
        self._events: queue.Queue[Event] = queue.Queue(BACKLOG)
        self._unanswered: Counter[str] = Counter()
        self._lost: set[str] = set()
        self._under_way: dict[str, Sequence[str]] = {}  # leader -> its group
        self._refusals: deque[Finished] = deque()

    @property
    def local_gpus(self) -> dict[str, HeldGpu]:
        return {uuid: agent.local_gpu for uuid, agent in self._agents.items()}

    def open_command(self, spec: CommandSpec, gpu_uuids: Sequence[str]) -> UserCommand:
        """A job that does the user's real work, for its keeper."""
        return Command(spec, gpu_uuids)

    def start(self, gpu_specs: Sequence[GpuSpec]) -> None:
        # Side by side, as each agent spends half a second watching its sensors.
        openings = [(spec.info, in_daemon_thread(partial(Agent, spec))) for spec in gpu_specs]
        for info, opening in openings:
            try:
                self._agents[info.uuid] = opening.result(_START_TIMEOUT_S)
            except TimeoutError:
                raise agent_lost(info, _HUNG) from None

    def submit(self, gpu_uuids: Sequence[str], request: Request) -> None:
        if self._lost.isdisjoint(gpu_uuids):
            leader, *others = (self._agents[uuid] for uuid in gpu_uuids)
            self._under_way[gpu_uuids[0]] = gpu_uuids
            leader.perform_in_thread(
                request, [agent.local_gpu for agent in others], self._events.put
            )
        else:
            self._refuse(gpu_uuids)

    def next_event(self, timeout_s: float) -> Event | None:
        for group in list(self._under_way.values()) if self._lost else ():
            if not self._lost.isdisjoint(group):
                self._refuse(self._under_way.pop(group[0]))
                self._lost.add(group[0])
                self._agents[group[0]].cancel()
        if self._refusals:
            return self._refusals.popleft()
        try:
            event = self._events.get(timeout=timeout_s)
        except queue.Empty:
            return None
        if isinstance(event, Finished) and self._under_way.pop(event.gpu_uuid, None) is None:
            return None  # from an agent that woke after it was given up
        return event

    def renew(self, patience: int) -> None:
        for uuid, agent in self._agents.items():
            if uuid not in self._lost:
                self._unanswered[uuid] = (
                    0 if agent.local_gpu.renew() else self._unanswered[uuid] + 1
                )
                if self._unanswered[uuid] > patience and not self._patient:
                    self._lost.add(uuid)

    def cancel(self) -> None:
        for agent in self._agents.values():
            agent.cancel()

    def close(self) -> None:
        # A second Ctrl-C may have cut the orderly release short. The journal keeps a failure.
        for uuid, agent in self._agents.items():
            if uuid not in self._lost:
                with suppress(RestoreError):
                    agent.local_gpu.release()
        for agent in self._agents.values():
            agent.local_gpu.close()

    def _refuse(self, group: Sequence[str]) -> None:
        lost = next(self._agents[uuid].info for uuid in group if uuid in self._lost)
        self._refusals.append(Finished(group[0], error=agent_lost(lost, _HUNG)))
