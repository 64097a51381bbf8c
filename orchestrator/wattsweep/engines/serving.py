"""Runs one request of an agent in a thread, whatever the engine."""

import threading
import traceback
from collections.abc import Sequence

from wattsweep_agents.agent import Agent
from wattsweep_agents.local_gpu import GpuHandle
from wattsweep_agents.messages import Emit, Finished, Request
from wattsweep_core.errors import GpuError


def serve_in_thread(agent: Agent, request: Request, peers: Sequence[GpuHandle], emit: Emit) -> None:
    """The last thing emitted is the request's Finished event, even after a fault of our own."""

    def serve() -> None:
        try:
            finished = agent.perform(request, peers, emit)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            fault = GpuError(
                f"The agent of {agent.info.label} failed: {error!r} at "
                f"{place.filename}:{place.lineno}.",
                "Please report this as a bug.",
            )
            finished = Finished(agent.info.uuid, error=fault)
        emit(finished)

    threading.Thread(target=serve, name=f"agent-{agent.info.index}", daemon=True).start()
