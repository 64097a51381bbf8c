"""Keeps a tuned job at its answer, and watches for the job to change."""

import math
from collections.abc import Sequence

from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation import Recommendations, Verdict, recommend
from wattsweep_analysis.recommendation.phases import phase_settings
from wattsweep_core.phases import MOST_PAUSES, PhaseSettings, Watch
from wattsweep_core.point import Point
from wattsweep_core.setting import DEFAULT, Setting

_FIRST_S, _LONGEST_S = 30.0, 600.0  # of one trial; each is twice as long as the last
_SECOND_LOOK_S = 10.0
# Of a step's time or power: from the last trial, and by drift from the first.
_CHANGE, _DRIFT = 0.1, 0.3


def departs(point: Point, earlier: Point, tolerance: float) -> bool:
    """Whether time or power differ by more than the tolerance and their intervals explain."""
    for name in ("time_s", "power_w"):
        now, before = point.value(name), earlier.value(name)
        if now and before:
            margins = (
                (own.value(f"{name}_high") or value) / value - 1
                for own, value in ((point, now), (earlier, before))
            )
            if abs(math.log(now / before)) > tolerance + math.hypot(*margins):
                return True
    return False


class Hold:
    def __init__(self, points: Sequence[Point], goal: Goal) -> None:
        """`points` are those of the search that has just ended."""
        self._phases = PhaseSettings(DEFAULT)
        self._points = points
        self._pauses = len({point.trial_id for point in points if point.job_phase})
        self._duration_s = _FIRST_S
        self._has_departed = False
        self._first: Point | None = None
        self._last: Point | None = None
        self.follow(recommend(points, goal))

    @property
    def setting(self) -> Setting:
        return self._phases.steps

    @property
    def in_words(self) -> str:
        return f"The job runs on to its end with: {self.setting}. It is tuned anew if it changes."

    def follow(self, result: Recommendations) -> None:
        before, self._phases = self._phases, PhaseSettings(DEFAULT)
        for answer, curve in zip(result.recommendations, result.curves, strict=True):
            if answer.verdict is Verdict.CHANGE and curve.cycle:
                self._phases = phase_settings(answer, curve.cycle)
        if self._first is None or before.steps != self.setting:
            alike = (p for p in reversed(self._points) if p.setting == self.setting and p.usable)
            # The last trial's first row, which is that of the same GPU as a hold's first.
            rows = [point for point in alike if point.per == "step"]
            own = [point for point in rows if point.trial_id == rows[0].trial_id]
            self._first = self._last = own[-1] if own else None

    def next_watch(self) -> Watch:
        expected_s = self._last.time_s if self._last and not self._has_departed else None
        return Watch(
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
        first, last = self._first or point, self._last or point
        had_departed = self._has_departed
        self._has_departed = departs(point, last, _CHANGE) or departs(point, first, _DRIFT)
        if not self._has_departed:
            self._first, self._last = first, point
            self._duration_s = min(2 * self._duration_s, _LONGEST_S)
        return had_departed and self._has_departed

    def takes_in(self, points: Sequence[Point]) -> bool:
        """Whether the trial may add to what is known of the job's cycle."""
        had_room = self._pauses < MOST_PAUSES
        self._pauses += len({point.trial_id for point in points if point.job_phase})
        return had_room and points[0].usable and not self._has_departed
