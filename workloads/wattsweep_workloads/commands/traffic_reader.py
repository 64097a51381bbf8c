"""Turns one page after another into the traffic between them."""

import math
import re
from typing import NamedTuple

from wattsweep_core.traffic import Histogram, Traffic
from wattsweep_workloads.commands.counter import Counter, FallWatch, parse_line
from wattsweep_workloads.commands.metric_page import PageError
from wattsweep_workloads.commands.server_series import GAUGES, ServerSeries, is_copy

_UNITS_S = {"ms": 1e-3, "milliseconds": 1e-3, "us": 1e-6, "microseconds": 1e-6, "ns": 1e-9}
_HISTOGRAM_PARTS = {"_sum": "sum", "_count": "samples", "_bucket": "under", "": "under"}


class ServerRestartedError(PageError):
    """A counter fell, or the series have other labels, such as those of another model."""


class _Use(NamedTuple):
    """What one line of the page adds to."""

    role: str
    part: str = ""  # of a histogram
    edge_s: float = math.inf


_WORK, _PROMPT, _REQUESTS = _Use("work"), _Use("prompt"), _Use("requests")


class TrafficReader:
    """Only the lines that have changed are parsed, since a whole page takes milliseconds."""

    def __init__(self, series: ServerSeries, url: str) -> None:
        self.series = series
        self.restarts = 0
        self.edges_s: dict[str, tuple[float, ...]] = {}  # by signal, once its buckets have shown
        self._counters = {r: Counter(s) for r, s in {**series.counts, **series.signals}.items()}
        self._units_s = {
            signal: _UNITS_S.get(self._counters[signal].name.rpartition("_")[2], 1.0)
            for signal in series.signals
        }
        stems = {re.escape(name) for own in self._counters.values() for name in own.names()}
        name = rf"(?:{'|'.join(sorted(stems))})(?:_sum|_count|_bucket)?"
        self._line = re.compile(rf"\n[ \t]*({name}(?:\{{.*\}})?)[ \t]+(\S+)")
        self._texts: dict[str, str] | None = None  # values as written, by name and labels
        self._values: dict[str, float] = {}
        self._buckets: dict[str, list[_Use]] = {}  # one for each edge
        self._uses: dict[str, list[_Use]] = {}
        self._gauge_lines: dict[str, set[str]] = {role: set() for role in GAUGES}
        self._falls = FallWatch(url)

    def take(self, page: str, now_s: float) -> Traffic:
        """The first page only sets the start. Raises PageError, or InputError for two workers."""
        texts = dict(self._line.findall(f"\n{page}"))
        before, self._texts = self._texts, texts
        if before and not texts:
            self.restarts += 1
            self._start_afresh()
            raise PageError("it no longer has the server's series")
        rises: dict[_Use, float] = {}
        fallen = min(before) if before and before.keys().isdisjoint(texts) else None
        for key, text in texts.items() - (before or {}).items():
            if (value := _number(text)) is None:
                continue
            rise = value - self._values.get(key, 0.0)
            self._values[key] = value
            for use in self._uses[key] if key in self._uses else self._find_uses(key):
                if before is not None:
                    rises[use] = rises.get(use, 0.0) + rise
                    fallen = key if rise < 0 else fallen
        if fallen is not None:
            self.restarts += 1
            self._start_afresh()
            self.take(page, now_s)
            self._falls.add(fallen.partition("{")[0], now_s)
            raise ServerRestartedError("the server has restarted")
        return self._traffic(rises, texts)

    def has_only_mean(self, signal: str) -> bool:
        """False too while the signal has no series yet."""
        is_shown = any(use.role == signal for uses in self._uses.values() for use in uses)
        return is_shown and signal not in self.edges_s

    def _start_afresh(self) -> None:
        self._texts, self._values, self._uses = None, {}, {}
        self.edges_s, self._buckets = {}, {}
        self._gauge_lines = {role: set() for role in GAUGES}

    def _traffic(self, rises: dict[_Use, float], texts: dict[str, str]) -> Traffic:
        requests = rises.get(_REQUESTS, 0.0)
        latencies = {}
        for signal, unit_s in self._units_s.items():
            if samples := rises.get(_Use(signal, "samples")):
                under = [rises.get(bucket, 0.0) for bucket in self._buckets.get(signal, ())]
                sum_s = rises.get(_Use(signal, "sum"), 0.0) * unit_s
                latencies[signal] = Histogram(samples, sum_s, self.edges_s.get(signal, ()), under)
            elif requests and (total := rises.get(_Use(signal, "total"))):
                latencies[signal] = Histogram(requests, total * unit_s)  # as Triton counts time
        if "requests" not in self.series.counts and self._units_s:
            # Gaps between tokens are the last resort, as each request has many.
            counting = min(self._units_s, key=lambda signal: (signal != "e2e", signal == "itl"))
            requests = latencies[counting].samples if counting in latencies else 0.0
        work = rises.get(_WORK, 0.0) if "work" in self.series.counts else requests
        waiting, running = (
            sum(self._values[key] for key in self._gauge_lines[role] if key in texts)
            for role in GAUGES
        )
        return Traffic(work, rises.get(_PROMPT, 0.0), requests, waiting, running, latencies)

    def _find_uses(self, key: str) -> list[_Use]:
        uses = self._uses[key] = []
        for sample in parse_line(f"{key} 0"):
            for role, counter in self._counters.items():
                if not counter.matches(sample.labels) or is_copy(sample.name, sample.labels):
                    continue
                if role in self._units_s:
                    uses += self._latency_uses(role, sample.name, sample.labels)
                elif sample.name in counter.names() and role in GAUGES:
                    self._gauge_lines[role].add(key)
                elif sample.name in counter.names():
                    uses.append(_Use(role))
        return uses

    def _latency_uses(self, signal: str, name: str, labels: dict[str, str]) -> list[_Use]:
        stem = self._counters[signal].name
        part = _HISTOGRAM_PARTS.get(name.removeprefix(stem)) if name.startswith(stem) else None
        if part is None or "quantile" in labels:
            return []
        if part != "under":
            return [_Use(signal, part)]
        if "le" not in labels:
            return [_Use(signal, "total")]
        if not (edge := _number(labels["le"])):
            return []
        edge_s = edge * self._units_s[signal]
        self.edges_s[signal] = tuple(sorted({*self.edges_s.get(signal, ()), edge_s}))
        self._buckets[signal] = [_Use(signal, part, edge_s) for edge_s in self.edges_s[signal]]
        return [_Use(signal, part, edge_s)]


def _number(text: str) -> float | None:
    try:
        value = float(text)
    except ValueError:
        return None
    return value if math.isfinite(value) else None
