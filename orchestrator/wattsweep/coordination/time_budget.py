"""The time that one search may take, and how many trials that is."""

import math
import time
from collections.abc import Sequence
from statistics import median

from wattsweep_analysis.recommendation.certainty import USUAL_TRIALS
from wattsweep_core.point import Point

_WANTED_MARGIN = 0.015  # of a step's time, in one trial
_USUAL_TRIAL_S = 15.0
_LONG_TRIALS = 2 * USUAL_TRIALS  # so many must fit into the budget


class TimeBudget:
    def __init__(self, allowed_s: float) -> None:
        self.trials = 0
        self._allowed_s, self._began_s = allowed_s, time.monotonic()
        self._gpu_time_s = 0.0
        self._unusual_s, self._unusual_trials = 0.0, 0  # which tell nothing of the others

    @property
    def spent_s(self) -> float:
        """Under virtual time only the GPU's own clock moves."""
        return max(self._gpu_time_s, time.monotonic() - self._began_s)

    @property
    def left_s(self) -> float:
        return self._allowed_s - self.spent_s

    @property
    def affordable(self) -> float:
        """How many more trials it holds."""
        if not (usual_trials := self.trials - self._unusual_trials):
            return math.inf if self.left_s > 0 else 0
        return self.left_s * usual_trials / max(self.spent_s - self._unusual_s, 1e-9)

    def count(self, point: Point, *, has_waited: bool) -> None:
        self.trials += 1
        self._gpu_time_s += point.gpu_time_s or 0.0
        if self.trials == 1 and point.per != "execution":  # it held the job's start-up
            self._unusual_s, self._unusual_trials = self.spent_s, 1
        elif has_waited:
            self._unusual_s += point.gpu_time_s or 0.0
            self._unusual_trials += 1

    def long_trial_s(self, points: Sequence[Point]) -> float:
        """Noisy steps need longer trials than usual, as far as a budget that was given allows."""
        rows = [p for p in points if p.per == "step" and p.usable]
        needed_s = [
            (p.window_s or 0.0) * ((p.time_s_high / p.time_s - 1) / _WANTED_MARGIN) ** 2
            for p in rows
            if p.time_s and p.time_s_high
        ]
        if not needed_s or math.isinf(self._allowed_s):
            return 0.0
        duration_s = min(median(needed_s), self._allowed_s / _LONG_TRIALS)
        return duration_s if duration_s > _USUAL_TRIAL_S else 0.0
