"""A node's server for a job on several nodes, as a Ray actor.

The relay imports this for the actor's class alone, so the server's modules are imported on use.
"""

import pickle
import threading
from typing import Any

from wattsweep.engines.ray.actor import become_agent
from wattsweep_core.errors import GpuError, WattsweepError


class NodeActor:
    def __init__(self) -> None:
        self._server: Any = None
        self._starting = threading.Lock()

    def call(self, pickled_call: bytes) -> bytes:
        """The pickled result or error of one of NodeServer's methods."""
        method, *arguments = pickle.loads(pickled_call)
        with self._starting:
            if self._server is None:
                from wattsweep.engines.spanning.server import NodeServer

                become_agent()
                self._server = NodeServer()
        try:
            return pickle.dumps(getattr(self._server, method)(*arguments))
        except WattsweepError as error:
            return pickle.dumps(error)
        except Exception as error:
            cause = f"A node's agent failed in {method}: {error!r}."
            return pickle.dumps(GpuError(cause, "Please report this as a bug."))
