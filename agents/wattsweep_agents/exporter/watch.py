"""Reads a GPU for a scrape, without ever waiting on a hung driver for long."""

import threading
import time
from concurrent.futures import Future, wait
from enum import StrEnum
from typing import NamedTuple

from wattsweep_agents.exporter.series import Sensed
from wattsweep_core.device import GpuReader
from wattsweep_core.errors import GpuLostError
from wattsweep_core.reading import Reading
from wattsweep_core.threads import in_daemon_thread

ANSWER_LIMIT_S = 3.0  # Prometheus gives a scrape 10 s by default


class Health(StrEnum):
    OK = "ok"
    LOST = "lost"
    SILENT = "silent"  # a call hangs, or every sensor fails


class Query(NamedTuple):
    outcome: Future[Sensed]
    deadline_s: float

    def answer(self) -> tuple[Health, Sensed | None]:
        if not wait([self.outcome], max(self.deadline_s - time.monotonic(), 0)).done:
            return Health.SILENT, None
        try:
            sensed = self.outcome.result()
        except GpuLostError:
            return Health.LOST, None
        if sensed.reading == Reading() and sensed.energy_counter_j is None:
            return Health.SILENT, None
        return Health.OK, sensed


class Watch:
    """At most one query is under way, so a hang costs one thread and delays one scrape."""

    def __init__(self, reader: GpuReader) -> None:
        self._reader = reader
        self._lock = threading.Lock()
        self._query: Query | None = None

    def ask(self) -> Query:
        with self._lock:
            if self._query is None or self._query.outcome.done():
                self._query = Query(in_daemon_thread(self._read), time.monotonic() + ANSWER_LIMIT_S)
            return self._query

    def _read(self) -> Sensed:
        return Sensed(self._reader.read(), self._reader.energy_j(), self._reader.dropped_readings)
