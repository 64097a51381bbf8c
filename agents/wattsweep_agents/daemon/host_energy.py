"""The CPUs' energy counters, which only root can read, as the daemon hands them out."""

import math
import threading
import time

from wattsweep_agents.guard.link import Message
from wattsweep_agents.host.sensors import find_sensors
from wattsweep_core.errors import NotSupportedError

# Finer readings leak secrets (CVE-2020-8694). All callers together get no more than this.
_SHORTEST_INTERVAL_S = 0.1


class HostEnergy:
    """Reads only when it is asked, so it costs an idle daemon nothing."""

    def __init__(self) -> None:
        self._sensor = next((s for s in find_sensors().sensors if s.name == "rapl"), None)
        self._turn = threading.Lock()
        self._read_s = -math.inf
        self._measured_s = self._energy_j = 0.0

    def totals(self) -> Message:
        """The seconds that were measured so far, and the joules in them."""
        if self._sensor is None:
            raise NotSupportedError("The daemon finds no RAPL counters that it can read.")
        with self._turn:
            if (now_s := time.monotonic()) >= self._read_s + _SHORTEST_INTERVAL_S:
                self._read_s = now_s
                if advance := self._sensor.read(now_s):
                    self._measured_s += advance.duration_s
                    self._energy_j += advance.energy_j
            scope = self._sensor.scope
            return {"scope": scope, "measured_s": self._measured_s, "energy_j": self._energy_j}
