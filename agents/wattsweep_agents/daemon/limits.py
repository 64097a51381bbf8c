"""How many connections and requests each user gets, so that none can starve the others."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from wattsweep_core.errors import GpuBusyError

MOST_CONNECTIONS_OF_A_USER = 64
MOST_CONNECTIONS = 256
_MOST_BUCKETS = 4096


class Rate(NamedTuple):
    per_s: float
    burst: int


REQUESTS = Rate(500, 1000)
CHANGES = Rate(50, 200)
CLAIMS = Rate(2, 32)  # each starts a process
LOGGED_REFUSALS = Rate(1, 30)


class Limits:
    """Token buckets, each kept as the time at which it will be full again."""

    def __init__(self, now_s: Callable[[], float] = time.monotonic) -> None:
        self._now_s = now_s
        self._lock = threading.Lock()
        self._connections: Counter[int] = Counter()
        self._full_at_s: dict[tuple[int, Rate], float] = {}

    def connect(self, uid: int) -> None:
        with self._lock:
            if self._connections[uid] >= MOST_CONNECTIONS_OF_A_USER:
                cause = f"The daemon takes {MOST_CONNECTIONS_OF_A_USER} connections from one user."
                raise GpuBusyError(cause, "End one of your runs on this node.")
            if self._connections.total() >= MOST_CONNECTIONS:
                cause = f"The daemon has all the {MOST_CONNECTIONS} connections that it takes."
                raise GpuBusyError(cause, "Try again later.")
            self._connections[uid] += 1

    def disconnect(self, uid: int) -> None:
        with self._lock:
            self._connections -= Counter([uid])

    def delay_s(self, uid: int, rate: Rate) -> float:
        """Takes a token, and tells how long to wait for it. A quick run is slowed, not ended."""
        return self._take(uid, rate, may_wait=True)

    def allows(self, uid: int, rate: Rate) -> bool:
        """Takes a token if there is one now."""
        return not self._take(uid, rate, may_wait=False)

    def _take(self, uid: int, rate: Rate, *, may_wait: bool) -> float:
        with self._lock:
            now_s = self._now_s()
            if len(self._full_at_s) > _MOST_BUCKETS:
                self._full_at_s = {key: s for key, s in self._full_at_s.items() if s > now_s}
            full_at_s = max(self._full_at_s.get((uid, rate), now_s), now_s) + 1 / rate.per_s
            wait_s = max(0.0, round(full_at_s - now_s - rate.burst / rate.per_s, 6))
            if may_wait or not wait_s:
                self._full_at_s[uid, rate] = full_at_s
            return wait_s
