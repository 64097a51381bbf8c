"""The series of one node. Its GPUs are read when a scrape comes, and at no other time."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from wattsweep_agents.exporter.journals import alteration_of, read_alterations
from wattsweep_agents.exporter.page import label_text
from wattsweep_agents.exporter.series import GpuState, Sensed, gpu_families
from wattsweep_core.device import GpuReader
from wattsweep_core.errors import GpuLostError
from wattsweep_core.gpu import GpuInfo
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


class NodeCollector(Collector):
    """`readers` are whole boards. `unselected` are the UUIDs of those that it must not show.

    `name` stands for the host name, which in a pod is not the node's.
    """

    def __init__(
        self,
        readers: Sequence[GpuReader],
        *,
        name: str | None = None,
        unselected: Sequence[str] = (),
        lost: int = 0,
    ) -> None:
        self.gpus = tuple(replace(each.info, node=name or each.info.node) for each in readers)
        self._watches = [Watch(reader) for reader in readers]
        self._known = {*unselected, *(gpu.uuid for gpu in self.gpus)}
        self._lost_at_start = lost
        self._node, self._source = self.gpus[0].node, self.gpus[0].source

    def collect(self) -> Iterator[Metric]:
        queries = [watch.ask() for watch in self._watches]
        answers = [query.answer() for query in queries]
        # A simulated GPU that is watched here exists only here, so nothing can have changed it.
        alterations = read_alterations() if self._source.is_measured else {}
        states = [
            GpuState(gpu, sensed, alteration_of(gpu.uuid, alterations))
            for gpu, (_, sensed) in zip(self.gpus, answers, strict=True)
        ]
        # A GPU that was lost before we started has nothing left but its journal.
        states += [
            GpuState(GpuInfo(uuid, -1, "", self._node, self._source), None, alteration)
            for uuid, alteration in (alterations or {}).items()
            if alteration.left_behind and uuid not in self._known
        ]
        yield from gpu_families(states)
        yield from self._node_families([health for health, _ in answers], alterations is not None)

    def _node_families(self, healths: Sequence[Health], journals_read: bool) -> Iterator[Metric]:
        labels = [label_text(self._node), self._source.value]
        counts = Counter([*healths, *[Health.LOST] * self._lost_at_start])
        gpus = GaugeMetricFamily(
            "wattsweep_node_gpus",
            "GPUs that answer, that are lost, and that are silent.",
            labels=("node", "source", "state"),
        )
        for health in Health:
            gpus.add_metric([*labels, health.value], counts[health])
        journals = GaugeMetricFamily(
            "wattsweep_node_journals_readable",
            "0 if it cannot be told whether a GPU is changed.",
            labels=("node", "source"),
        )
        journals.add_metric(labels, journals_read)
        yield from (gpus, journals)
