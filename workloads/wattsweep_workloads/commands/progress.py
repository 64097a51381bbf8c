"""Turns reports of work into events."""

import math
import threading
from collections import deque

from wattsweep_core.jobs import ProgressEvent

_MOST_EVENTS = 100_000  # if nobody takes them; counts are cumulative, so no work is lost
_RESOLUTION_S = 1e-4


class ProgressLog:
    """A running total, in which neither time nor work ever falls. Safe between threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._events: deque[ProgressEvent] = deque(maxlen=_MOST_EVENTS)
        self._latest = ProgressEvent(0.0, 0.0)
        self._merge_until_s = 0.0

    def add(self, count: float, time_s: float) -> None:
        with self._lock:
            done = self._latest.done + count
            if count <= 0 or not math.isfinite(done):
                return
            self._latest = ProgressEvent(max(time_s, self._latest.time_s), done)
            if self._events and time_s < self._merge_until_s:
                self._events[-1] = self._latest
            else:
                self._events.append(self._latest)
                self._merge_until_s = self._latest.time_s + _RESOLUTION_S

    def take_progress(self) -> list[ProgressEvent]:
        with self._lock:
            events = list(self._events)
            self._events.clear()
        return events
