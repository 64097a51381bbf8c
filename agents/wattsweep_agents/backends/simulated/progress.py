"""How far a simulated load has come, and how its power varies within one iteration."""

import math
from dataclasses import dataclass

from wattsweep_core.jobs import ProgressEvent

_MARK_SPACING_S = 0.02


@dataclass(frozen=True)
class Burst:
    """The first `share` of each iteration draws `ratio` times the power of the rest."""

    share: float
    ratio: float

    def weight_until(self, done: float) -> float:
        """The integral of relative power over iterations, which is 1 for each whole one."""
        whole, part = divmod(done, 1.0)
        partial = self.ratio * min(part, self.share) + max(part - self.share, 0.0)
        return whole + partial / (self.ratio * self.share + 1 - self.share)


class IterationCounter:
    """Reports whole iterations, as a GPU would, or fractions of one for a steady rate."""

    def __init__(self, *, fractional: bool = False, burst: Burst | None = None) -> None:
        self._fractional = fractional
        self._burst = burst
        self._done = 0.0
        self._events: list[ProgressEvent] = []
        self._last = ProgressEvent(0.0, 0.0)

    def begin(self, now_s: float) -> None:
        self._done = float(math.ceil(self._done))
        self._event(now_s, self._done)

    def advance(self, start_s: float, duration_s: float, iteration_s: float) -> float:
        """Run for a while. Returns the power during it, relative to the mean."""
        before, self._done = self._done, self._done + duration_s / iteration_s
        batch = _MARK_SPACING_S / iteration_s
        batch = batch if self._fractional else math.ceil(batch)
        while (done := self._next_event(before, batch)) <= self._done:
            self._event(start_s + (done - before) * iteration_s, done)
        if self._burst is None or self._done == before:
            return 1.0
        weight = self._burst.weight_until(self._done) - self._burst.weight_until(before)
        return weight / (self._done - before)

    def take_progress(self) -> list[ProgressEvent]:
        events, self._events = self._events, []
        return events

    def _next_event(self, before: float, batch: float) -> float:
        # After a slowdown the batch is smaller, and its end may already have passed.
        return max(self._last.done + batch, before if self._fractional else math.ceil(before))

    def _event(self, time_s: float, done: float) -> None:
        self._last = ProgressEvent(time_s, done)
        self._events.append(self._last)
