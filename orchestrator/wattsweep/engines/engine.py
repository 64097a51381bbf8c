"""What a coordinator needs from the place where its agents run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from wattsweep_agents.backends.backend import GpuSpec
from wattsweep_core.errors import AgentLostError
from wattsweep_core.gpu import GpuInfo

if TYPE_CHECKING:  # it needs Arrow, which Ray's relay does without
    from wattsweep_agents.messages import Event, Request

# How many events may wait for the coordinator before an agent has to wait too.
BACKLOG = 64


class Engine(Protocol):
    def start(self, gpu_specs: Sequence[GpuSpec]) -> None:
        """Start an agent for each GPU, and return when all are ready."""

    def submit(self, gpu_uuids: Sequence[str], request: Request) -> None:
        """Hand a request to the first GPU's agent, with the others as its peers.

        Exactly one Finished event follows, even if the agent dies.
        """

    def next_event(self, timeout_s: float) -> Event | None: ...

    def renew(self, patience: int) -> None:
        """Extend every lease. An agent that fails `patience` renewals in a row is lost.

        Its request then ends in AgentLostError, and an Acquire or Inspect may bring a new agent.
        Safe from any thread.
        """

    def cancel(self) -> None:
        """Call off every trial, now and later."""

    def close(self) -> None: ...


def agent_lost(gpu: GpuInfo, how: str) -> AgentLostError:
    return AgentLostError(
        f"The agent of {gpu.label} {how}.",
        "Its guard puts the GPU back; `wattsweep status` on that node confirms it.",
    )


def open_engine(name: str) -> Engine:
    if name == "inline":
        from wattsweep.engines.inline import InlineEngine

        return InlineEngine()
    from wattsweep.engines.ray.engine import RayEngine

    return RayEngine()
