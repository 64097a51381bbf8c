"""Times the energy counter's ticks, polling fast only around the next expected one."""

import math
from collections import deque
from typing import NamedTuple

from wattsweep_agents.sampling.probe import USUAL_PERIOD_S

_FINEST_POLL_S = 0.001
_POLLS_PER_MARGIN = 3
_SHARP_POLL_S = 0.0004
# Reads slower than this queue for the driver's one lock, which all GPUs and programs share.
# The counter then gets only a share of the time, and not every tick is followed.
_SLOW_READ_S = 0.006
_SHARE_OF_TIME, _SHARP_SHARE_OF_TIME = 0.16, 0.4


class Tick(NamedTuple):
    """The counter moved to `energy_j` within `error_s` of `time_s`."""

    time_s: float
    energy_j: float
    error_s: float


class TickTracker:
    """Is told each read of the counter, and says when the next one is due."""

    def __init__(self, period_s: float, now_s: float) -> None:
        # Following every tick of a fast counter would cost CPU and gain nothing.
        self._skips_ticks = period_s < USUAL_PERIOD_S / 2.5
        self.spacing_s = USUAL_PERIOD_S if self._skips_ticks else period_s
        self.due_s = now_s
        self.sharp = False  # poll faster around each tick, for windows of only a few ticks
        self._expected_s: float | None = None
        self._jitter_s = _FINEST_POLL_S
        self._last_j: float | None = None
        self._last_read_s = self._search_began_s = now_s
        self._read_costs_s: deque[float] = deque(maxlen=9)
        self._read_cost_s = 0.0  # their median
        self.reads_are_slow = False

    def is_searching(self, now_s: float) -> bool:
        """Whether a tick is due that no other read should come between."""
        overdue_s = self._search_began_s + 2 * self.spacing_s + 3 * self._read_cost_s
        return self._search_began_s <= now_s < overdue_s

    @property
    def _margin_s(self) -> float:
        return min((3 + self.sharp) * self._jitter_s + _FINEST_POLL_S, self.spacing_s / 2)

    @property
    def _poll_s(self) -> float:
        if self.sharp:
            return max(_SHARP_POLL_S, self._margin_s / 20)
        return max(_FINEST_POLL_S, self._margin_s / _POLLS_PER_MARGIN)

    def observe(self, before_s: float, after_s: float, energy_j: float | None) -> Tick | None:
        """Take one read, made between the two times."""
        tick = None
        costs_s = self._read_costs_s
        costs_s.append(after_s - before_s)
        self._read_cost_s = sorted(costs_s)[(len(costs_s) - 1) // 2]
        self.reads_are_slow = len(costs_s) >= 3 and self._read_cost_s > _SLOW_READ_S
        if energy_j and energy_j >= (self._last_j or 0.0):
            if self._last_j is not None and energy_j > self._last_j:
                tick = self._locate(energy_j, after_s)
            self._last_j = energy_j
            self._last_read_s = before_s
        if tick is None:
            if after_s < self._search_began_s + self.spacing_s or self.is_searching(after_s):
                self.due_s = after_s + self._poll_s
            else:
                self.due_s = after_s + max(self.spacing_s / 10, self._read_cost_s / _SHARE_OF_TIME)
            return None
        if self.reads_are_slow:
            self._last_j = self._expected_s = None
            self.due_s = self._start_of_next_search_s(tick, after_s)
        elif self._skips_ticks:
            self._last_j = None
            self.due_s = tick.time_s + self.spacing_s
        else:
            self._expected_s = self._beat_s(tick) + self.spacing_s
            self.due_s = max(self._expected_s - self._margin_s, after_s + self._poll_s)
        self._search_began_s = self.due_s
        return tick

    def _start_of_next_search_s(self, tick: Tick, now_s: float) -> float:
        """After a rest, and two reads ahead of a tick."""
        spent_s = min(now_s - self._search_began_s, self.spacing_s + 2 * self._read_cost_s)
        share = _SHARP_SHARE_OF_TIME if self.sharp else _SHARE_OF_TIME
        periods = max(round(spent_s / share / self.spacing_s), 1)
        return max(tick.time_s + periods * self.spacing_s - 2 * self._read_cost_s, now_s)

    def _locate(self, energy_j: float, read_s: float) -> Tick:
        # The driver may have looked at any moment of either read.
        error_s = (read_s - self._last_read_s) / 2
        time_s = read_s - error_s
        if self._expected_s is None:
            return Tick(time_s, energy_j, error_s)
        # A tick that fell outside the fast polling is placed by the rhythm of those before it.
        whole_periods = max(0, math.floor((read_s - self._expected_s) / self.spacing_s))
        if error_s < self.spacing_s / 8:
            self._learn(time_s - self._expected_s)
        elif read_s < self._expected_s:
            time_s = read_s - self._poll_s
            self._jitter_s = min(2 * self._jitter_s, self.spacing_s / 4)
        else:
            time_s = max(self._expected_s + whole_periods * self.spacing_s, self._last_read_s)
        return Tick(time_s, energy_j, error_s)

    def _learn(self, surprise_s: float) -> None:
        if abs(surprise_s) < self.spacing_s / 2:
            self.spacing_s += 0.05 * surprise_s
            self._jitter_s += 0.1 * (abs(surprise_s) - self._jitter_s)

    def _beat_s(self, tick: Tick) -> float:
        """When the tick was due, had it no jitter. One tick alone says only part of that."""
        if self._expected_s is None or abs(tick.time_s - self._expected_s) > self._margin_s:
            return tick.time_s
        return self._expected_s + 0.4 * (tick.time_s - self._expected_s)
