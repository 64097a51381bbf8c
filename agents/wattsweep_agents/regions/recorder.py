"""Notes when regions begin and end, and works their energy out later, once the ticks are in."""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np

from wattsweep_agents.regions.follower import Follower
from wattsweep_agents.regions.split import Mark, energy_between
from wattsweep_agents.regions.timeline import Timeline
from wattsweep_core.gpu import GpuInfo

_ROUND_S = 0.25
_POLL_S = 0.02
_LONGEST_SILENCE_S = 5.0
_MOST_UNSORTED = 20_000  # edges
_LARGEST_BOARD_W = 2000.0
_INTEGRATED_SHARE = 0.05  # power readings cover only a part of the time

Share = tuple[float, float]  # one GPU's energy and its half-width; NaN if unknown
_Marks = tuple[Mark | None, ...]
_UNKNOWN = (math.nan, math.nan)


class Span:
    """One pass through a region."""

    __slots__ = ("end_s", "marks", "name", "shares", "start_s")

    def __init__(self, name: str) -> None:
        self.name = name
        self.end_s: float | None = None
        self.marks: _Marks | None = None  # of its start
        self.shares: list[Share] | None = None
        self.start_s = time.monotonic()


@dataclass
class Total:
    """The time in which any region of one name was open, so that none is counted twice."""

    first_start_s: float
    count: int = 0
    time_s: float = 0.0
    shares: list[Share] = field(default_factory=list)


class Recorder:
    """For one set of GPUs, which may be empty. Safe from any thread.

    Only its own thread does the sums, so that Ctrl-C in a notebook cannot leave them half done.
    """

    def __init__(self, followers: Sequence[Follower]) -> None:
        self.followers = followers
        self._timelines = [Timeline(_most_w(follower.info)) for follower in followers]
        self._silences_s = [0.0] * len(followers)
        self._unsorted: deque[tuple[float, Span]] = deque()
        self._waiting: list[tuple[float, Span]] = []
        self._settled_edges_s = np.empty(0)
        self._settled_s = -math.inf
        self._open: dict[str, tuple[int, float, _Marks]] = {}  # how many, and uncounted since
        self._totals: dict[str, Total] = {}
        self._lock = threading.Lock()
        self._is_awaited = threading.Event()
        self._pid = os.getpid()
        self._is_running = True
        threading.Thread(target=self._keep_up, name="wattsweep regions", daemon=True).start()

    def begin(self, name: str) -> Span:
        if len(self._unsorted) > _MOST_UNSORTED:  # a tight loop would outrun the thread
            self._wait_until(lambda: len(self._unsorted) <= _MOST_UNSORTED)
        span = Span(name)
        self._unsorted.append((span.start_s, span))
        return span

    def end(self, span: Span) -> None:
        span.end_s = end_s = time.monotonic()
        self._unsorted.append((end_s, span))

    def shares(self, span: Span) -> list[Share]:
        """Of a span that has ended. Waits for the ticks after it, or until they are given up."""
        self._wait_until(lambda: span.shares is not None)
        return span.shares or [_UNKNOWN] * len(self.followers)

    def totals(self, until_s: float, *, reset: bool) -> dict[str, Total]:
        """With every span that had ended by that time."""
        self._wait_until(lambda: self._settled_s >= until_s)
        with self._lock:
            totals = {name: Total(**vars(total)) for name, total in self._totals.items()}
            if reset:
                self._totals.clear()
        return totals

    def close(self) -> None:
        self._is_running = False
        for follower in self.followers:
            follower.close()

    def _wait_until(self, is_done: Callable[[], bool]) -> None:
        # A forked child has this object, but none of its threads.
        while not is_done() and self._is_running and self._pid == os.getpid():
            self._is_awaited.set()
            time.sleep(_POLL_S)

    def _keep_up(self) -> None:
        try:
            while self._is_running:
                before_s = time.monotonic()
                self._is_awaited.wait(_ROUND_S)
                self._is_awaited.clear()
                # A pause of the whole process is no silence of the sensor's.
                self._settle(min(time.monotonic() - before_s, _ROUND_S))
        finally:
            self._is_running = False

    def _settle(self, waited_s: float) -> None:
        with self._lock:
            until_s = max(self._take_ticks(waited_s), self._settled_s)
            waiting = self._waiting
            waiting += [self._unsorted.popleft() for _ in range(len(self._unsorted))]
            waiting.sort(key=itemgetter(0))
            waiting_s = np.fromiter(map(itemgetter(0), waiting), float, len(waiting))
            due = int(waiting_s.searchsorted(until_s))
            edges_s = np.sort(np.concatenate((self._settled_edges_s, waiting_s)), kind="stable")
            marks = [timeline.marks(waiting_s[:due], edges_s) for timeline in self._timelines]
            edges, self._waiting = waiting[:due], waiting[due:]
            self._count(edges, list(zip(*marks, strict=True)) if marks else [()] * due)
            needed_s = min((each.forget(until_s) for each in self._timelines), default=until_s)
            needed_s = max(needed_s, until_s - _LONGEST_SILENCE_S)
            self._settled_edges_s = edges_s[(needed_s <= edges_s) & (edges_s < until_s)]
            self._settled_s = until_s

    def _take_ticks(self, waited_s: float) -> float:
        """Returns the time up to which every GPU is known, or never will be."""
        until_s = time.monotonic()
        for number, follower in enumerate(self.followers):
            has_ended, ticks = follower.has_ended, follower.take_ticks()
            self._timelines[number].extend(ticks)
            self._silences_s[number] = 0.0 if ticks else self._silences_s[number] + waited_s
            if not has_ended and self._silences_s[number] < _LONGEST_SILENCE_S:
                until_s = min(until_s, self._timelines[number].known_until_s)
        return until_s

    def _count(self, edges: list[tuple[float, Span]], all_marks: list[_Marks]) -> None:
        for (time_s, span), marks in zip(edges, all_marks, strict=True):
            depth, since_s, since = self._open.pop(span.name, (0, time_s, marks))
            if span.marks is None:
                span.marks = marks
                self._open[span.name] = depth + 1, since_s, since
                continue
            span.shares = added = self._between(span.marks, marks, time_s - span.start_s)
            if since_s != span.start_s:
                added = self._between(since, marks, time_s - since_s)
            if depth > 1:
                self._open[span.name] = depth - 1, time_s, marks
            if (total := self._totals.get(span.name)) is None:
                total = self._totals[span.name] = Total(since_s, shares=[(0.0, 0.0)] * len(added))
            total.count += 1
            total.time_s += time_s - since_s
            # Half-widths add up in full: what misleads one pass of a loop misleads them all.
            pairs = zip(total.shares, added, strict=True)
            total.shares = [(old[0] + new[0], old[1] + new[1]) for old, new in pairs]

    def _between(self, starts: _Marks, ends: _Marks, time_s: float) -> list[Share]:
        shares = []
        for number, (start, end) in enumerate(zip(starts, ends, strict=True)):
            if start is None or end is None:
                shares.append(_UNKNOWN)
                continue
            energy_j, half_width_j = energy_between(start, end)
            most_w = self._timelines[number].most_w
            if lag_s := self.followers[number].lag_s:
                half_width_j += lag_s * most_w / 2 + _INTEGRATED_SHARE * energy_j
            widest_j = max(energy_j, most_w * time_s - energy_j)
            shares.append((max(energy_j, 0.0), min(half_width_j, widest_j)))
        return shares


def _most_w(gpu: GpuInfo) -> float:
    if gpu.power_limit_range_w is None:
        return _LARGEST_BOARD_W
    return gpu.power_limit_range_w[1] + (0.0 if gpu.power_scope == "gpu" else _LARGEST_BOARD_W)
