"""What one read of the page says about how urgently the server needs its speed."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from wattsweep_core.latency import LatencyTarget
from wattsweep_core.traffic import Traffic

_SURGE_BACKLOG = 3.0
_SURGE_AFTER_S = 0.4  # the third read in a row, so the default is in force within a second
_RATE_SPAN_S = 60.0
_RECENT_S = 10.0
_RECENT_READS = 40


class QueueWatch:
    """Counts in requests, or on a server with many in what it clears in a fifth of a second."""

    def __init__(self) -> None:
        self.backlog = 0.0  # waiting to be admitted
        self.is_surging = False
        self.unanswered = 0  # waiting, or in a prefill that has lasted for two reads
        self._requests = self._time_s = self._waited_s = 0.0
        self._ended_less_answered = 0.0
        self._in_prefill: deque[float] = deque(maxlen=_RECENT_READS)
        self._had_prefill = False

    def add(self, traffic: Traffic, duration_s: float) -> None:
        kept = max(1 - duration_s / _RATE_SPAN_S, 0.0)
        self._requests = self._requests * kept + traffic.requests
        self._time_s = self._time_s * kept + duration_s
        unit = max(0.2 * self._requests / max(self._time_s, 2.0), 1.0)
        had_queue, self.backlog = self.backlog >= 1, traffic.waiting / unit
        has_queue = self.backlog >= 1
        self._waited_s = self._waited_s + duration_s if had_queue and has_queue else 0.0
        self.is_surging = has_queue and (
            self.is_surging or self.backlog >= _SURGE_BACKLOG or self._waited_s >= _SURGE_AFTER_S
        )
        has_prefill = self._prefills(traffic) >= unit
        is_long = has_prefill and (self._had_prefill or has_queue)
        self.unanswered, self._had_prefill = math.floor(self.backlog) + is_long, has_prefill

    def _prefills(self, traffic: Traffic) -> float:
        """Requests that run and have no first token yet. Aborted ones shift the count's zero."""
        if "ttft" in traffic.latencies:
            self._ended_less_answered -= traffic.latencies["ttft"].samples
        elif not self._in_prefill:
            return 0.0
        self._ended_less_answered += traffic.requests
        self._in_prefill.append(traffic.running + self._ended_less_answered)
        return min(self._in_prefill[-1] - min(self._in_prefill), traffic.running)


class _Recent(NamedTuple):
    time_s: float
    samples: float
    excess: float  # samples over the limit, or for a mean their sum


class BreachWatch:
    """Notices within a read when the last seconds have broken a target with a fixed limit."""

    def __init__(self, targets: Sequence[LatencyTarget]) -> None:
        self._recent: dict[LatencyTarget, deque[_Recent]] = {
            target: deque() for target in targets if not target.relative
        }

    def is_breached(self, traffic: Traffic, now_s: float) -> bool:
        breached = False
        for target, recent in self._recent.items():
            if (own := traffic.latencies.get(target.signal)) is None:
                continue
            excess = own.over(target.most) if target.quantile else own.sum_s
            recent.append(_Recent(now_s, own.samples, excess))
            while recent[0].time_s < now_s - _RECENT_S:
                recent.popleft()
            allowed = 1 - target.quantile if target.quantile else target.most
            if excess > allowed * own.samples:
                breached |= sum(r.excess - allowed * r.samples for r in recent) > 0
        return breached
