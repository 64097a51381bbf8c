"""The page of one run: its progress, and the GPUs that no node exports."""

import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from wattsweep.metrics.streamed import StreamedGpus
from wattsweep.updates import OnUpdate, Progress, RunStarted, TrialFinished, Update
from wattsweep_agents.exporter.page import label_text, serve_page
from wattsweep_core.flags import Flag
from wattsweep_core.point import Status

_LABELS = ("node", "source")


class ProgressTally:
    def __init__(self, node: str) -> None:
        self._node = label_text(node)
        self._source: str | None = None
        self._latest: Progress | None = None
        self._failed = 0
        self._flagged: Counter[Flag] = Counter()
        self._started_at_s: float | None = None
        self._last_point_at_s: float | None = None

    def take(self, update: Update) -> None:
        match update:
            case RunStarted(gpus=gpus):
                self._source, self._started_at_s = gpus[0].source.value, time.time()
            case Progress():
                self._latest = update
            case TrialFinished(points=points):
                self._last_point_at_s = time.time()
                self._failed += any(point.status is Status.FAILED for point in points)
                self._flagged.update({flag for point in points for flag in point.flags})

    def families(self) -> Iterator[Metric]:
        """None until the run has started, since each must say whether its GPUs are real."""
        if self._source is None:
            return
        labels, update = [self._node, self._source], self._latest
        gauge, counter = GaugeMetricFamily, CounterMetricFamily
        done, planned, left_s = (
            (update.done, update.total, update.time_left_s) if update else (0, None, None)
        )
        for kind, name, text, value in (
            (counter, "points_done", "Points measured, failed or skipped.", done),
            (counter, "points_failed", "Points that failed.", self._failed),
            (gauge, "points_planned", "Points in all, as far as is known now.", planned),
            (gauge, "time_left_seconds", "Estimated from the pace so far.", left_s),
            (gauge, "start_timestamp_seconds", "When the run started.", self._started_at_s),
            (gauge, "last_point_timestamp_seconds", "When a point ended.", self._last_point_at_s),
        ):
            if value is not None:
                family = kind(f"wattsweep_run_{name}", text, labels=_LABELS)
                family.add_metric(labels, value)
                yield family
        flagged = counter(
            "wattsweep_run_points_flagged", "Points with this flag.", labels=(*_LABELS, "flag")
        )
        for flag in Flag:
            flagged.add_metric([*labels, flag.value], self._flagged[flag])
        yield flagged


class RunCollector(Collector):
    """Updates come on the coordinator's thread, and scrapes on the page's."""

    def __init__(self, node: str) -> None:
        self._lock = threading.Lock()
        self._progress = ProgressTally(node)
        self._gpus = StreamedGpus()

    def take(self, update: Update) -> None:
        with self._lock:
            self._progress.take(update)
            self._gpus.take(update)

    def collect(self) -> list[Metric]:
        with self._lock:
            progress, gpus = list(self._progress.families()), self._gpus.snapshot()
        # Outside the lock: a scrape, however large, must not hold up the run.
        return [*progress, *gpus.families()]


@contextmanager
def run_exporter(listen: str) -> Iterator[OnUpdate]:
    """Serves what the yielded function is told. Raises InputError for a bad or taken address."""
    node = socket.gethostname()
    collector = RunCollector(node)
    with serve_page(listen, collector, node=node, role="run"):
        yield collector.take
