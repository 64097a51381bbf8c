"""Keeps a server at the cheapest setting that meets its targets, as its load moves.

Every read, the queue decides how much of the base depth is used. Once a minute, the base is
chosen anew from a forecast of the last minutes, less what the last hour owes to a target.
"""

import math
import random
from collections.abc import Iterable, Sequence

from wattsweep_analysis.serving.history import IDLE_AFTER_S, History, Observation
from wattsweep_analysis.serving.ladder import Ladder
from wattsweep_analysis.serving.model import Forecast, Prediction, ServerModel
from wattsweep_analysis.serving.queue_watch import BreachWatch, QueueWatch
from wattsweep_analysis.serving.replay import idle_depth
from wattsweep_analysis.serving.saving import SavingMeter, Turn
from wattsweep_analysis.serving.status import State, TargetStatus
from wattsweep_analysis.serving.targets import cheapest_depth, is_surely_missed, limit_s, limits_s
from wattsweep_core.latency import LatencyTarget
from wattsweep_core.setting import DEFAULT, Setting

_TURN_S = 8.0
_FEWEST_REQUESTS = 10
_LEARNING_TURNS = 12  # with traffic; every third of them is held out
_TURNS_IN_A_PLAN = 8
_STEP = 0.1
_SMALLEST_MOVE = 0.02
_REST_AFTER_RISE_S = 120.0
_RECENT_S, _RECENT_REQUESTS = 600.0, 300
_CAUTION = 1.0
_AFTER_BREACH_S = 5.0
_AFTER_BLINDNESS_S = 10.0
_AFTER_FAULT_S = 60.0
# How much of a target is aimed at: of the rise that it allows, of a fixed limit, and of the
# requests that a percentile lets miss.
_AIM_RISE, _AIM_LIMIT, _AIM_MISSES = 0.96, 0.9, 0.7
_AIM_RISE_COARSE = 0.75  # where the page times no tokens, and so forecasts are rougher
_RISE_ERROR = 0.01  # of a measured rise, whatever its size
_SPARE_MISSES = 0.35
_REPAID_IN_S = 900.0  # what the last hour's rise has over or under its aim
_CLEAR_MISS = 1.1
_HARMLESS_RISE, _AFFORDABLE_RISE = 1.03, 1.15


class Governor:
    def __init__(
        self,
        ladder: Ladder,
        signals: Iterable[str],
        targets: Sequence[LatencyTarget],
        *,
        holdout: float = 0.02,
        start: Setting | None = None,
        seed: int = 0,
    ) -> None:
        self.state = State.LEARNING
        self.statuses: list[TargetStatus] = []
        self.meter = SavingMeter()
        self.is_done = False
        self._ladder, self._targets, self._holdout = ladder, targets, holdout
        self._signals = list(signals)
        self._history = History(self._signals)
        self._blindness = State.STALE
        self._rng = random.Random(seed)
        self._breaches, self._queue = BreachWatch(targets), QueueWatch()
        self._start = ladder.at_most(ladder.depth_of(start)) if start else 0.0
        self._base = self._deepest = self._start
        self._idle_depth = self._depth = 0.0
        self._share = 1.0
        self._missed: State | None = None
        self._busy_stretch = self._stretch = 1.0
        self._now_s = self._idle_s = 0.0
        self._breached_until_s = self._blind_until_s = 0.0
        self._rests_until_s = 0.0
        self._turn = [0.0] * len(Turn._fields)
        self._turns_with_traffic = 0
        self._draws: list[bool] = []
        self._held_out = True

    @property
    def setting(self) -> Setting:
        return self._ladder.setting(self._depth)

    @property
    def base_setting(self) -> Setting:
        return self._ladder.setting(self._base)

    @property
    def turn_setting(self) -> Setting:
        return DEFAULT if self._held_out else self.base_setting

    def start_afresh(self) -> None:
        """A server that has restarted may have another model, or other settings."""
        self._history, self._turns_with_traffic = History(self._signals), 0
        self._base = self._deepest = self._start = self._idle_depth = self._depth = 0.0
        self._turn = [0.0] * len(Turn._fields)
        self._busy_stretch = self._stretch = 1.0
        self._rests_until_s = 0.0
        self.statuses, self._draws, self._missed = [], [], None

    def forget(self) -> None:
        """After a fault of ours: what was learnt may be its cause."""
        self.start_afresh()
        self._blind_until_s = self._now_s + _AFTER_FAULT_S
        self.state = self._blindness = State.FAULT

    def lose_sight(self, duration_s: float, energy_j: float) -> None:
        """The page told nothing of this time."""
        self._now_s += duration_s
        self.meter.add_unseen(energy_j)
        self._blind_until_s = max(self._blind_until_s, self._now_s + _AFTER_BLINDNESS_S)
        self.state = self._blindness = State.STALE
        self._depth = 0.0

    def tell(self, seen: Observation) -> None:
        traffic = seen.traffic
        self._now_s += seen.duration_s
        turn_depth = 0.0 if self._held_out or self._now_s < self._blind_until_s else self._base
        self._history.add(seen, self._depth, turn_depth, self._share)
        self._idle_s = self._idle_s + seen.duration_s if traffic.is_idle else 0.0
        if self._breaches.is_breached(traffic, self._now_s):
            self._breached_until_s = self._now_s + _AFTER_BREACH_S
        self._queue.add(traffic, seen.duration_s)
        # Each request that awaits its first token adds as much again to the cost of being slow.
        self._share = 0.0 if self._queue.is_surging else 1 / (1 + self._queue.unanswered)
        self._add_to_turn(seen)
        self.state, self._depth = self._decide()

    def _decide(self) -> tuple[State, float]:
        if self._now_s < self._blind_until_s:
            return self._blindness, 0.0
        if self._missed:
            return self._missed, 0.0
        if self._held_out:
            return State.LEARNING if self._is_learning else State.HOLDOUT, 0.0
        if not self._share or self._now_s < self._breached_until_s:
            return State.SURGE, 0.0
        if self._idle_s >= IDLE_AFTER_S:
            return State.IDLE, self._idle_depth
        if self._share < 1:
            return State.BUSY, self._ladder.at_most(self._base * self._share)
        return State.LEARNING if self._is_learning else State.SAVING, self._base

    @property
    def _is_learning(self) -> bool:
        return self._turns_with_traffic < _LEARNING_TURNS

    def _add_to_turn(self, seen: Observation) -> None:
        traffic = seen.traffic
        busy_s = 0.0 if traffic.is_idle else seen.duration_s
        size = traffic.prompt_tokens + traffic.work
        for position, amount in enumerate((seen.energy_j, seen.duration_s, busy_s, size)):
            self._turn[position] += amount
        turn = Turn(*self._turn)
        if turn.duration_s < _TURN_S:
            return
        self._turn = [0.0] * len(Turn._fields)
        self.meter.add(
            turn, held_out=self._held_out, busy_stretch=self._busy_stretch, stretch=self._stretch
        )
        if turn.size:
            self._turns_with_traffic += 1
            if self._is_learning or self._turns_with_traffic % _TURNS_IN_A_PLAN == 0:
                self.plan()
        if not self._draws:
            # One turn in each round, so that they are spread over time as the load is.
            share = max(self._holdout, 1 / 3) if self._is_learning else self._holdout
            count = math.floor(1 / share + self._rng.random())
            self._draws = self._rng.sample([True] + [False] * (count - 1), count)
        self._held_out = self._draws.pop()

    def plan(self) -> None:
        """Brings `statuses` up to date, and chooses the base."""
        model = ServerModel(self._history.reads, self._history.latencies)
        if model.reads.requests.sum() < _FEWEST_REQUESTS:
            return
        whole = Forecast(model, self._targets, caution=_CAUTION)
        default = whole.at(0.0)
        if len(default.latencies_s) < len(self._targets):
            self._base = self._idle_depth = 0.0
            return
        self._busy_stretch = max(whole.as_run.busy_share / (default.busy_share or 1.0), 1.0)
        self._stretch = 1 / default.stretch
        self._judge(whole, default)
        start = model.start_of_last(_RECENT_S, _RECENT_REQUESTS)
        recent = Forecast(model, self._targets, start, _CAUTION) if start else whole
        limits = self._aims_s(whole, default, recent, model)
        reach = self._ladder.step_below(self._deepest, _STEP)
        depth = cheapest_depth(
            self._ladder,
            reach,
            lambda depth: recent.at(depth, follows_queue=True),
            limits,
            keeps_going=self._is_learning,
        )
        self._move_base(max(depth, self._start) if self._is_learning else depth)
        self._idle_depth = self._choose_idle_depth(model)

    def _judge(self, whole: Forecast, default: Prediction) -> None:
        limits = limits_s(self._targets, whole, default)
        self.statuses = [
            TargetStatus(
                str(target),
                whole.as_run.latencies_s[target.column],
                limits[target.column],
                default.latencies_s[target.column],
                whole.as_run.latencies_s[target.column] <= limits[target.column],
            )
            for target in self._targets
        ]
        # Early in an hour, one burst may make a narrow miss that the rest of it undoes.
        missed = [
            status
            for target, status in zip(self._targets, self.statuses, strict=True)
            if not (target.relative or status.is_met)
            and (
                not self._deepest
                or status.default_latency_s > _CLEAR_MISS * status.limit_s
                or is_surely_missed(target, whole)
            )
        ]
        self._missed = State.TARGET_MISSED if missed else None
        if any(status.default_latency_s > status.limit_s for status in missed):
            self._missed = State.DEFAULT_MISSES

    def _aims_s(
        self, whole: Forecast, default: Prediction, recent: Forecast, model: ServerModel
    ) -> dict[str, float]:
        recent_default = recent.at(0.0).latencies_s
        aims_s = {}
        for target in self._targets:
            column, histogram = target.column, whole.histograms[target.signal]
            if column not in recent_default:
                continue
            if target.relative:
                rise = whole.as_run.latencies_s[column] / default.latencies_s[column] - 1
                aim = (_AIM_RISE if model.sees_tokens else _AIM_RISE_COARSE) * target.most
                aim = max(aim - _RISE_ERROR, aim / 2)
                spare = (aim - rise) * float(model.edges_s[-1]) / _REPAID_IN_S
                aim += min(max(spare, -aim), aim / 2)
                aims_s[column] = recent_default[column] * (1 + aim)
                continue
            aims_s[column] = _AIM_LIMIT * limit_s(target, histogram, 0.0)
            if not target.quantile:
                continue
            misses = histogram.over(target.most) / histogram.samples / (1 - target.quantile)
            if misses > _AIM_MISSES:
                aims_s[column] = recent_default[column] * _HARMLESS_RISE
            else:
                # A busy stretch may miss more often than its share, while the hour can afford it.
                rise = _AFFORDABLE_RISE if misses < _SPARE_MISSES else _HARMLESS_RISE
                aims_s[column] = max(aims_s[column], recent_default[column] * rise)
        return aims_s

    def _move_base(self, depth: float) -> None:
        """Up at once; down in steps, and not soon after a rise, so that it does not hunt."""
        if abs(depth - self._base) < _SMALLEST_MOVE and depth:
            return
        if depth < self._base:
            self._base = depth
            if not self._is_learning:
                self._rests_until_s = self._now_s + _REST_AFTER_RISE_S
        elif self._now_s >= self._rests_until_s:
            self._base = min(depth, self._ladder.step_below(self._base, 2 * _STEP))
            self._deepest = max(self._deepest, self._base)

    def _choose_idle_depth(self, model: ServerModel) -> float:
        """A low lock where that has been seen to idle on less than the default, or is untried."""
        depth = self._ladder.at_most(idle_depth(self._base))
        reads = model.reads
        idle = reads.is_long_idle
        powers_w = [
            reads.energy_j[chosen].sum() / reads.duration_s[chosen].sum()
            for chosen in (idle & (reads.depth == 0), idle & (abs(reads.depth - depth) < _STEP))
            if chosen.any()
        ]
        return 0.0 if len(powers_w) == 2 and powers_w[1] >= powers_w[0] else depth
