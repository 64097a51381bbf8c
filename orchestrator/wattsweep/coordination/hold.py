"""Keeps a tuned job at its answer, and watches for the job to change."""

import math
from collections.abc import Sequence
from statistics import fmean

from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation import Recommendations, Verdict, recommend
from wattsweep_analysis.recommendation.certainty import SLOWDOWN_TOLERANCE
from wattsweep_analysis.recommendation.phases import phase_settings
from wattsweep_analysis.search.balance import Balance
from wattsweep_core.phases import MOST_PAUSES, PhaseSettings, Watch, lowest_of
from wattsweep_core.point import Phase, Point
from wattsweep_core.setting import DEFAULT, Setting

_FIRST_S, _LONGEST_S = 30.0, 600.0  # of one trial; each is twice as long as the last
_SECOND_LOOK_S = 10.0
# Of a step's time or power: from the last trial, and by drift from the first.
_CHANGE, _DRIFT = 0.1, 0.3
# A smaller change can still break the limit, which only a trial at the default shows.
_CHANGE_TO_CHECK, _TRIALS_BETWEEN_CHECKS = 0.02, 6


def departs(point: Point, earlier: Point, tolerance: float) -> bool:
    """Whether time or power differ by more than the tolerance and their intervals explain."""
    for name in ("time_s", "power_w"):
        now, before = point.value(name), earlier.value(name)
        if now and before:
            margin = math.hypot(_margin(point, name), _margin(earlier, name))
            if abs(math.log(now / before)) > tolerance + margin:
                return True
    return False


def _margin(point: Point, name: str) -> float:
    value, high = point.value(name), point.value(f"{name}_high")
    return high / value - 1 if value and high else 0.0


class Hold:
    def __init__(self, points: Sequence[Point], goal: Goal, balance: Balance | None = None) -> None:
        """`points` are those of the search that has just ended."""
        self._balance = balance
        self.gpu_settings = tuple(balance.settings.values()) if balance else ()
        self._phases = PhaseSettings(DEFAULT)
        self._points = points
        self._pauses = len({point.trial_id for point in points if point.job_phase})
        self._duration_s = _FIRST_S
        self._has_departed = False
        self._first: Point | None = None
        self._last: Point | None = None
        self._makes_checks = goal.max_slowdown is not None
        self._checked: Point | None = None  # the last trial that the default was compared with
        self._trials_unchecked = 0
        self.follow(recommend(points, goal))

    @property
    def setting(self) -> Setting:
        return self._phases.steps

    @property
    def in_words(self) -> str:
        setting = "its balanced settings" if self.gpu_settings else self.setting
        return f"The job runs on to its end with: {setting}. It is tuned anew if it changes."

    def follow(self, result: Recommendations) -> None:
        before, self._phases = self._phases, PhaseSettings(DEFAULT)
        for answer, curve in zip(result.recommendations, result.curves, strict=True):
            if answer.verdict is Verdict.CHANGE and curve.cycle:
                self._phases = phase_settings(answer, curve.cycle)
        common = self._balance.common if self._balance else None
        if common is not None and self.setting.height > common.height:
            self._balance, self.gpu_settings = None, ()  # what it was confirmed against is too low
        if self.gpu_settings:
            # Only steps were balanced.
            self._phases = PhaseSettings(lowest_of(self.gpu_settings), self._phases.marked)
        elif self._first is None or before.steps != self.setting:
            alike = (p for p in reversed(self._points) if p.setting == self.setting and p.usable)
            # The last trial's first row, which is that of the same GPU as a hold's first.
            rows = [point for point in alike if point.per == "step"]
            own = [point for point in rows if point.trial_id == rows[0].trial_id]
            self._first = self._last = self._checked = own[-1] if own else None

    def next_trial(self) -> tuple[tuple[Setting, ...], Watch]:
        """With a setting for each GPU, or one for all."""
        if self._check_is_due:
            return (DEFAULT,), Watch(
                0.0, phases=PhaseSettings(DEFAULT), reports_pauses=self._pauses < MOST_PAUSES
            )
        expected_s = self._last.time_s if self._last and not self._has_departed else None
        return self.gpu_settings or (self.setting,), Watch(
            _SECOND_LOOK_S if self._has_departed else self._duration_s,
            expected_step_s=expected_s,
            tolerance=_CHANGE,
            phases=self._phases,
            reports_pauses=self._pauses < MOST_PAUSES and not self._has_departed,
        )

    def shows_change(self, points: Sequence[Point]) -> bool:
        """Two trials in a row must show it, so that a passing hiccup costs no search."""
        point = points[0]
        if not (point.usable and point.per == "step"):
            return False
        if self._check_is_due:
            self._checked, self._trials_unchecked = self._last, 0
            return self._costs_more_than_it_did(point)
        self._trials_unchecked += 1
        first, last = self._first or point, self._last or point
        had_departed = self._has_departed
        self._has_departed = departs(point, last, _CHANGE) or departs(point, first, _DRIFT)
        if not self._has_departed:
            self._first, self._last, self._checked = first, point, self._checked or first
            self._duration_s = min(2 * self._duration_s, _LONGEST_S)
        return had_departed and self._has_departed

    def takes_in(self, points: Sequence[Point]) -> bool:
        """Whether the trial may add to what is known of the job's cycle."""
        had_room = self._pauses < MOST_PAUSES
        self._pauses += len({point.trial_id for point in points if point.job_phase})
        return had_room and points[0].usable and not self._has_departed

    @property
    def _check_is_due(self) -> bool:
        last, checked = self._last, self._checked
        if not (self._makes_checks and last) or self.setting == DEFAULT or self._has_departed:
            return False
        has_moved = checked is not None and departs(last, checked, _CHANGE_TO_CHECK)
        return has_moved or self._trials_unchecked >= _TRIALS_BETWEEN_CHECKS

    def _costs_more_than_it_did(self, default: Point) -> bool:
        """Whether the setting slows the steps by more than it did when it was confirmed."""
        rows = [p for p in self._points if p.per == "step" and p.usable]
        rows = [p for p in rows if p.phase is Phase.CONFIRM] or rows
        confirmed, further = self.setting, 0.0
        if (balance := self._balance) and balance.common is not None:
            confirmed, further = balance.common, balance.slowdown or 0.0
        own_s, default_s = (
            [p.time_s for p in rows if p.time_s and p.setting == setting]
            for setting in (confirmed, DEFAULT)
        )
        last = self._last
        if not (own_s and default_s and last and last.time_s and default.time_s):
            return False
        confirmed_ratio = fmean(own_s) / fmean(default_s) * (1 + further)
        growth = last.time_s / default.time_s / confirmed_ratio - 1
        margin = math.hypot(_margin(last, "time_s"), _margin(default, "time_s"))
        return growth > SLOWDOWN_TOLERANCE + margin
