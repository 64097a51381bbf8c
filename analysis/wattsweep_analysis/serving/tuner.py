"""Tries settings on a server, in short turns of live traffic.

Each round has three turns in random order: the default, the best answer so far, and a setting a
little below that. The last goes down a step at a time, while the targets are forecast to hold.
"""

import math
import random
from collections import deque
from collections.abc import Iterable, Sequence

from wattsweep_analysis.serving.choice import Choice
from wattsweep_analysis.serving.history import History, Observation
from wattsweep_analysis.serving.ladder import Ladder
from wattsweep_analysis.serving.model import Forecast, ServerModel
from wattsweep_analysis.serving.queue_watch import BreachWatch, QueueWatch
from wattsweep_analysis.serving.targets import cheapest_depth, is_surely_missed
from wattsweep_core.latency import LatencyTarget
from wattsweep_core.setting import Setting

_FIRST_REQUESTS = 10
_TURNS_S = (2.0, 5.0)
_TURNS_IN_A_BUDGET = 40
_ROUNDS_IN_A_PLAN = 3  # once the search has stopped going down
_STEP = 0.1
_TRIED_RISE = 1.5  # times what a target allows: with the other turns, the run still keeps it
_LONGEST_QUEUE = 4.0
_AFTER_BREACH_S = 5.0
_LONGEST_IDLE_S = 300.0


class Tuner:
    def __init__(
        self,
        ladder: Ladder,
        signals: Iterable[str],
        targets: Sequence[LatencyTarget],
        *,
        budget_s: float,
        headroom: float = 0.25,
        most_settings: int | None = None,
        seed: int = 0,
    ) -> None:
        self._signals = list(signals)
        self.history = History(self._signals)
        self.is_done = False
        self._ladder, self._targets = ladder, targets
        self._budget_s, self._headroom = budget_s, headroom
        self._most_settings = most_settings or math.inf
        self._turn_s = min(max(budget_s / _TURNS_IN_A_BUDGET, _TURNS_S[0]), _TURNS_S[1])
        self._rng = random.Random(seed)
        self._breaches, self._queue = BreachWatch(targets), QueueWatch()
        self._turns: deque[float] = deque([0.0])
        self._turn_ends_s = self._turn_s
        self._tried = {0.0}
        self._depth = self._now_s = self._requests = self._unsafe_until_s = 0.0
        self._was_busy = self._is_draining = False

    @property
    def setting(self) -> Setting:
        return self._ladder.setting(self._depth)

    @property
    def turn_setting(self) -> Setting:
        return self._ladder.setting(self._turns[0])

    def start_afresh(self) -> None:
        """A server that has restarted may have another model, or other settings."""
        self.history, self._requests = History(self._signals), 0.0
        self._turns, self._tried, self._depth = deque([0.0]), {0.0}, 0.0

    def lose_sight(self, duration_s: float, energy_j: float) -> None:
        self._now_s += duration_s
        self._depth, self._unsafe_until_s = 0.0, self._now_s + _AFTER_BREACH_S
        self.is_done = self._now_s >= self._budget_s

    def tell(self, seen: Observation) -> None:
        traffic = seen.traffic
        self._now_s += seen.duration_s
        self._requests += traffic.requests
        self._was_busy |= not traffic.is_idle
        self.history.add(seen, self._depth, self._turns[0], 1.0)
        self._queue.add(traffic, seen.duration_s)
        self._is_draining = self._queue.backlog >= (1 if self._is_draining else _LONGEST_QUEUE)
        if self._breaches.is_breached(traffic, self._now_s):
            self._unsafe_until_s = self._now_s + _AFTER_BREACH_S
        if self._now_s >= self._turn_ends_s:
            self._turn_ends_s = self._now_s + self._turn_s
            self._turns.popleft()
            self._turns = self._turns or deque(self._next_turns())
        is_safe = self._now_s >= self._unsafe_until_s and not self._is_draining
        self._depth = self._turns[0] if is_safe else 0.0
        is_unused = not self._was_busy and self._now_s >= _LONGEST_IDLE_S
        self.is_done |= is_unused or self._now_s >= self._budget_s

    def _next_turns(self) -> list[float]:
        if self._requests < _FIRST_REQUESTS:
            return [0.0]
        model = ServerModel(self.history.reads, self.history.latencies)
        choice = Choice(model, self._ladder, self._targets, self._headroom)
        forecast, default = choice.forecast, choice.default
        if len(default.latencies_s) < len(self._targets):
            return [0.0]
        self.is_done = len(self._tried) == 1 and self._default_surely_misses(forecast)
        limits = choice.aims_s(1.0)
        for target in self._targets:
            if target.relative:
                rise = _TRIED_RISE * target.most
                limits[target.column] = default.latencies_s[target.column] * (1 + rise)
        reach = self._ladder.step_below(choice.deepest, _STEP)
        lower = self._tried_near(cheapest_depth(self._ladder, reach, forecast.at, limits, True))
        if lower > choice.deepest:
            return self._rng.sample([0.0, lower, lower], 3)
        turns = [0.0, self._tried_near(choice.depth) or lower, lower]
        return [depth for _ in range(_ROUNDS_IN_A_PLAN) for depth in self._rng.sample(turns, 3)]

    def _tried_near(self, depth: float) -> float:
        """A few settings that are each tried often say more than many that are tried once."""
        is_full = len(self._tried) >= self._most_settings
        near = (d for d in self._tried if d <= depth and (is_full or d > depth - _STEP / 4))
        self._tried.add(depth := max(near, default=depth))
        return depth

    def _default_surely_misses(self, forecast: Forecast) -> bool:
        return self._now_s >= self._budget_s / 3 and any(
            is_surely_missed(target, forecast) for target in self._targets
        )
