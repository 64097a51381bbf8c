"""The last hour of a server's traffic, read by read, in memory that does not grow."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wattsweep_core.traffic import Histogram, Traffic

Floats = NDArray[np.float64]

_MOST_READS = 14_400  # an hour, at four a second
IDLE_AFTER_S = 1.0
_STEADY_SPREAD, _STEADY_SHARE = 0.3, 0.85


class Observation(NamedTuple):
    """From one read of the page to the next."""

    duration_s: float
    energy_j: float  # of all the server's GPUs
    traffic: Traffic


class Reads(NamedTuple):
    """Columns, with a row for each read. Idle reads in a row share one."""

    duration_s: Floats
    energy_j: Floats
    work: Floats
    prompt_tokens: Floats
    requests: Floats
    waiting: Floats
    running: Floats
    busy_s: Floats
    depth: Floats  # of the setting in force; see `Ladder`
    turn_depth: Floats  # that which the turn had drawn, whatever the queue made of it
    depth_share: Floats  # of its base depth that the governor allows with such a queue

    @property
    def edges_s(self) -> Floats:
        return np.concatenate(([0.0], np.cumsum(self.duration_s)))

    @property
    def is_long_idle(self) -> NDArray[np.bool_]:
        """Idle reads share a row once there are a second's worth of them."""
        is_long: NDArray[np.bool_] = (self.busy_s == 0) & (self.duration_s > IDLE_AFTER_S)
        return is_long

    @property
    def is_closed_loop(self) -> bool:
        """Whether a fixed number of clients each wait for an answer before they ask again.

        Under random arrivals, the number of requests under way strays by its square root.
        """
        (working,) = self.work.nonzero()
        if not len(working):
            return False
        span = slice(working[0], working[-1] + 1)
        under_way, durations_s = (self.running + self.waiting)[span], self.duration_s[span]
        # On other reads, a page without that gauge is taken to have one request running.
        usual = float(np.median(under_way[working - working[0]]))
        is_usual = abs(under_way - usual) <= _STEADY_SPREAD * math.sqrt(usual)
        return usual >= 1 and bool(durations_s @ is_usual > _STEADY_SHARE * durations_s.sum())


class Latencies(NamedTuple):
    """One signal's histogram, with a row for each read."""

    samples: Floats
    sum_s: Floats
    edges_s: tuple[float, ...]
    under: Floats

    def total(self, start: int = 0) -> Histogram:
        samples, sum_s = float(self.samples[start:].sum()), float(self.sum_s[start:].sum())
        return Histogram(samples, sum_s, self.edges_s, self.under[start:].sum(axis=0).tolist())


class History:
    def __init__(self, signals: Iterable[str]) -> None:
        self._count = 0
        self._idle_rows = 0
        self._rows = _table(len(Reads._fields))
        self._latencies = {signal: _table(2) for signal in signals}
        self._edges_s: dict[str, tuple[float, ...]] = dict.fromkeys(self._latencies, ())

    def add(self, seen: Observation, depth: float, turn_depth: float, depth_share: float) -> None:
        traffic, duration_s = seen.traffic, seen.duration_s
        is_idle = traffic.is_idle
        self._idle_rows = self._idle_rows + 1 if is_idle else 0
        # So a quiet night does not push out what was learnt.
        if self._idle_rows > 3 and tuple(self._rows[self._count - 1, -3:-1]) == (depth, turn_depth):
            self._rows[self._count - 1, :2] += (duration_s, seen.energy_j)
            return
        if self._count == len(self._rows):
            for table in (self._rows, *self._latencies.values()):
                table[:_MOST_READS] = table[-_MOST_READS:]
                table[_MOST_READS:] = 0.0
            self._count = _MOST_READS
        busy_s = 0.0 if is_idle else duration_s
        counts = traffic[:5]
        row = (duration_s, seen.energy_j, *counts, busy_s, depth, turn_depth, depth_share)
        self._rows[self._count] = row
        for signal, histogram in traffic.latencies.items():
            if histogram.edges_s != self._edges_s[signal]:
                self._change_edges(signal, histogram.edges_s)
            self._latencies[signal][self._count] = (*histogram[:2], *histogram.under)
        self._count += 1

    @property
    def reads(self) -> Reads:
        return Reads(*self._rows[self._kept].T.copy())

    @property
    def latencies(self) -> dict[str, Latencies]:
        kept = {signal: table[self._kept] for signal, table in self._latencies.items()}
        return {
            signal: Latencies(
                rows[:, 0].copy(), rows[:, 1].copy(), self._edges_s[signal], rows[:, 2:]
            )
            for signal, rows in kept.items()
            if rows[:, 0].any()
        }

    @property
    def _kept(self) -> slice:
        return slice(max(self._count - _MOST_READS, 0), self._count)

    def _change_edges(self, signal: str, edges_s: Sequence[float]) -> None:
        """Each new edge takes the count of the old one beneath it."""
        old, new = self._latencies[signal], _table(2 + len(edges_s))
        new[:, :2] = old[:, :2]
        for column, position in enumerate(np.searchsorted(self._edges_s[signal], edges_s, "right")):
            if position:
                new[:, 2 + column] = old[:, 1 + position]
        self._latencies[signal], self._edges_s[signal] = new, tuple(edges_s)


def _table(columns: int) -> Floats:
    return np.zeros((math.ceil(1.25 * _MOST_READS), columns))
