"""Measures a search's winner again, in turns with the default, until its figures can be trusted."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from wattsweep_analysis.curves import Curve, CurvePoint, Trial, curve_of
from wattsweep_analysis.goal import Goal, Limit
from wattsweep_analysis.recommendation.certainty import (
    ONE_SIDED,
    SLOWDOWN_TOLERANCE,
    is_sure,
    open_question,
)
from wattsweep_analysis.recommendation.choice import Option, choose, ranked_options
from wattsweep_analysis.search.proposer import Contender
from wattsweep_core.phases import Watch
from wattsweep_core.setting import Setting

PAIRS, _MOST_PAIRS = 3, 10
# How likely each finalist must be to keep the limits: the last has nobody to fall back on.
_LEAST_CHANCES = (0.35, 0.65, 0.95)
_LEAST_CHANCES_OF_STEPS = (0.5, 0.55, 0.6, 0.75, 0.95)  # a job's trials are short, but noisier
_WORTH_A_FINALIST = 0.008  # of the cost of an answer that is already there
_MOST_WAITS = 5
_DOUBT_WORTH_A_WAIT = 0.005  # what pauses add to the margin of the slowdown
_LONGEST_WAIT_S = 600.0  # or as long as the search has taken so far


class Turn(NamedTuple):
    setting: Setting
    watch: Watch | None = None  # it goes on until a pause has been seen


class Confirmation:
    def __init__(self, default: Setting, goal: Goal) -> None:
        self.finalists: list[Setting] = []
        self.turns: list[Turn] = []  # still to be measured
        self._default, self._goal = default, goal
        self._chances: Sequence[float] = _LEAST_CHANCES
        self._begun = self._waits = 0

    @property
    def trials_wanted(self) -> int:
        return len(self.turns) if self.finalists else 2 * PAIRS

    @property
    def has_room(self) -> bool:
        return self._begun < len(self._chances)

    def recall(self, trials: Sequence[Trial]) -> None:
        """Go on with the last finalist of an earlier run."""
        fresh = [trial.setting for trial in trials if trial.confirms]
        self.finalists = [setting for setting in dict.fromkeys(fresh) if setting != self._default]
        if self.finalists:
            self._begun = 1
            self.turns = self._pair() * max(PAIRS - len(self._own(trials)), 1)

    def reopen(self, winner: Setting) -> None:
        """The job has shown a pause that the answer did not allow for."""
        self.finalists.sort(key=lambda setting: setting == winner)
        self._begun, self._waits = 1, 0

    def begin(
        self,
        contenders: Sequence[Contender],
        curve: Curve,
        trials: Sequence[Trial],
        to_beat: Setting | None = None,
    ) -> bool:
        """Take on the best setting that has not had its turn. False if none beats the default.

        With `to_beat` there is an answer already, and only a likely gain is worth more trials.
        """
        if curve.cycle is not None:
            self._chances = _LEAST_CHANCES_OF_STEPS
        least_chance = self._chances[self._begun]
        hopeful = []
        for contender in contenders:
            if contender.setting == self._default and contender.chance_within_limits > 0.5:
                break
            untested = contender.setting not in (self._default, *self.finalists)
            if untested and contender.chance_within_limits >= _LEAST_CHANCES[0]:
                hopeful.append(contender)
        if to_beat is not None:
            bar = next(c.cost for c in contenders if c.setting == to_beat) * (1 - _WORTH_A_FINALIST)
            hopeful = [c for c in hopeful if c.cost < bar and c.chance_within_limits >= 0.5]
        if not hopeful and not self.finalists and (option := choose(curve, self._goal).option):
            # However doubtful, it is what `recommend` would name, so it must be put to the test.
            hopeful = [Contender(option.point.setting, 0.0, 1.0)]
        if not hopeful:
            return False
        for limit in self._goal.all_limits:
            if not limit.relative:  # the default warms up as the others do
                hopeful = _under_ceiling_now(limit, hopeful, trials) or hopeful
        likely = (c for c in hopeful if c.chance_within_limits >= least_chance)
        safest = max(hopeful, key=lambda contender: contender.chance_within_limits)
        self.finalists.append(next(likely, safest).setting)
        self._begun += 1
        self.turns = self._pair() * PAIRS
        return True

    def took_turn(self, trials: Sequence[Trial]) -> None:
        """A finalist that fails twice, or is plainly too slow, is not worth its other turns."""
        self.turns.pop(0)
        if sum(not trial.usable for trial in self._own(trials)) > 1:
            self.turns.clear()
        elif trials and trials[-1].cycle and len(self.turns) % 2 == 0:
            option = (curve := _fresh_curve(trials)) and self._last_option(curve)
            if option and not self._goal.allows_slowdown((option.point.time_ratio.low or 1) - 1):
                self.turns.clear()

    def fit_into(self, trials_left: float) -> None:
        """A pair that has begun is finished: half of one compares with nothing."""
        if trials_left < 2 and len(self.turns) % 2 == 0:
            self.turns.clear()

    def extend(self, trials: Sequence[Trial], trials_left: float, left_s: float) -> bool:
        """Give the last finalist more turns, if those could settle whether it is the answer."""
        curve = _fresh_curve(trials)
        if curve is None or trials_left < 2 or (option := self._last_option(curve)) is None:
            return False
        point, own = option.point, self._own(trials)
        is_good = option.allowed and is_sure(point, self._goal)
        if turn := self._wait_for_pause(curve, point, is_good, left_s):
            self.turns, self._waits = [turn], self._waits + 1
            return True
        if is_good:
            is_open = open_question(curve, self._goal) is not None
            is_close = is_open and choose(curve, self._goal).option is None
        elif (limit := self._goal.max_slowdown) is not None:
            luck = (point.time_ratio.margin or 0.0) / 4
            most = limit - self.caution(trials) + (luck if luck > SLOWDOWN_TOLERANCE / 8 else 0.0)
            is_close = point.time_ratio.value - 1 <= most and not is_sure(point, self._goal)
        else:
            is_close = False
        if is_close and len(own) < _MOST_PAIRS and all(trial.usable for trial in own[-2:]):
            self.turns = self._pair()
        return bool(self.turns)

    def caution(self, trials: Sequence[Trial]) -> float:
        """How far under the slowdown limit a setting must be, for all its turns to prove it."""
        margins = [t.time_s.margin or 0.0 for t in trials if t.time_s and t.cycle]
        least = median(margins or [0.0]) * math.sqrt(2 / _MOST_PAIRS)
        if (curve := _fresh_curve(trials)) and (option := self._last_option(curve)):
            point, of_pauses = option.point, math.hypot(*_doubts(curve, option.point))
            of_steps = max((point.time_ratio.margin or 0.0) ** 2 - of_pauses**2, 0.0)
            least = math.hypot(math.sqrt(of_steps * point.trials / _MOST_PAIRS), of_pauses)
        return max(ONE_SIDED * least - SLOWDOWN_TOLERANCE, 0.0)

    def winner(self, trials: Sequence[Trial]) -> Setting | None:
        """The best finalist that has kept the limits."""
        return next(iter(self._within_limits(trials)), None)

    def has_kept_limits(self, setting: Setting, trials: Sequence[Trial]) -> bool:
        return setting in self._within_limits(trials)

    def cannot_judge(self, trials: Sequence[Trial]) -> bool:
        """Whether a finalist worked, but the default failed."""
        curve = _fresh_curve(trials)
        return bool(curve and curve.problem) and any(t.usable and t.confirms for t in trials)

    def _within_limits(self, trials: Sequence[Trial]) -> list[Setting]:
        curve = _fresh_curve(trials)
        return [
            option.point.setting
            for option in (ranked_options(curve, self._goal) if curve else ())
            if option.allowed and not option.point.is_default and is_sure(option.point, self._goal)
        ]

    def _pair(self) -> list[Turn]:
        return [Turn(self.finalists[-1]), Turn(self._default)]

    def _own(self, trials: Sequence[Trial]) -> list[Trial]:
        return [trial for trial in trials if trial.confirms and trial.setting == self.finalists[-1]]

    def _last_option(self, curve: Curve) -> Option | None:
        options = ranked_options(curve, self._goal)
        return next((o for o in options if [o.point.setting] == self.finalists[-1:]), None)

    def _wait_for_pause(
        self, curve: Curve, point: CurvePoint, is_good: bool, left_s: float
    ) -> Turn | None:
        """For the kind of pause that is known least, at the setting that has seen less of it."""
        cycle, time, doubts = curve.cycle, point.time_ratio, _doubts(curve, point)
        if cycle is None or not doubts or self._waits >= _MOST_WAITS:
            return None
        if self._goal.max_slowdown is None or not self._goal.allows_slowdown((time.low or 1) - 1):
            return None
        if math.hypot(*doubts) < _DOUBT_WORTH_A_WAIT * (2 if is_good else 1):
            return None
        kind, frequency = cycle.parts[doubts.index(max(doubts))]
        longest_s = 1.3 * point.time_s / frequency.per_step
        if longest_s > min(left_s, max(_LONGEST_WAIT_S, cycle.watched_s)):
            return None
        setting = min(point.setting, self._default, key=kind.times_seen)
        return Turn(setting, Watch(longest_s, until_pause_s=0.7 * kind.time_s))


def _fresh_curve(trials: Sequence[Trial]) -> Curve | None:
    fresh = [trial for trial in trials if trial.confirms]
    return curve_of(fresh) if fresh else None


def _doubts(curve: Curve, point: CurvePoint) -> list[float]:
    if curve.cycle is None or curve.default is None:
        return []
    return curve.cycle.doubts(point.setting, curve.default.time_s, point.time_ratio.value)


def _under_ceiling_now(
    limit: Limit, contenders: list[Contender], trials: Sequence[Trial]
) -> list[Contender]:
    """A GPU draws more as it warms up, so a first reading is raised as far as any rose."""
    readings = defaultdict(list)
    for trial in trials:
        if trial.energy_j and (value := trial.value(limit.quantity)):
            readings[trial.setting].append(value)
    rise = max((own[-1] / own[0] for own in readings.values()), default=1.0)
    over = {setting for setting, own in readings.items() if own[0] * rise > limit.most}
    return [contender for contender in contenders if contender.setting not in over]
