"""RAPL for a user who may not read it: a host Sensor that asks the daemon."""

import os
from contextlib import suppress

from wattsweep_agents.daemon.client import Connection
from wattsweep_agents.guard.link import Message
from wattsweep_agents.guard.state_dir import daemon_socket
from wattsweep_agents.host.sensors import Advance
from wattsweep_core.errors import WattsweepError

_TIMEOUT_S = 5.0
_RETRY_S = 2.0


class DaemonRapl:
    """A Sensor. Raises WattsweepError if the daemon does not serve it."""

    name = "rapl"
    averaging_s = 0.0

    def __init__(self) -> None:
        self._connection: Connection | None = None
        self._last: Message | None = None
        self._retry_at_s = 0.0
        self.scope: str = self._ask()["scope"]

    def read(self, now_s: float) -> Advance | None:
        if now_s < self._retry_at_s:
            return None
        try:
            totals = self._ask()
        except WattsweepError:
            # The next daemon counts from zero.
            self._last, self._retry_at_s = None, now_s + _RETRY_S
            return None
        last, self._last = self._last, totals
        if last is None or totals["measured_s"] <= last["measured_s"]:
            return None
        return Advance(*(totals[key] - last[key] for key in ("measured_s", "energy_j")))

    def __del__(self) -> None:
        if self._connection:
            self._connection.close()

    def _ask(self) -> Message:
        connection, self._connection = self._connection or Connection(), None
        totals = connection.require("host", _TIMEOUT_S)
        self._connection = connection
        return totals


def rapl_through_daemon() -> DaemonRapl | None:
    with suppress(WattsweepError):
        if os.path.exists(daemon_socket()):
            return DaemonRapl()
    return None
