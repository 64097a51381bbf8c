"""One search from the default to a confirmed answer."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from wattsweep_analysis.curves import Curve, Trial, curve_of, trials_of
from wattsweep_analysis.curves.trials import is_pause_or_hold, rows_by_trial
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.search.confirmation import PAIRS, Confirmation, Turn
from wattsweep_analysis.search.outliers import without_outliers
from wattsweep_analysis.search.proposer import Prediction, Prior, Proposer
from wattsweep_core.errors import InputError
from wattsweep_core.flags import Flag
from wattsweep_core.phases import Watch
from wattsweep_core.point import Phase, Point
from wattsweep_core.setting import Setting

_MOST_FAILURES_IN_A_ROW = 3
_LEAST_POINTS = 6  # fewer could all agree with the physics by chance
_USUAL_POINTS = 8
_POINTS_TO_DISAGREE = 3
_TRIALS_TO_AFFORD_A_PAIR = 4
_TRIALS_BETWEEN_DEFAULTS = 4


class SearchEnd(StrEnum):
    """Why no more settings were tried."""

    CONVERGED = "converged"
    MAX_POINTS = "max_points"
    BUDGET = "budget"
    EXHAUSTED = "exhausted"
    NO_DEFAULT = "no_default"
    FAILURES = "failures"

    @property
    def meaning(self) -> str:
        return {
            "converged": "More settings were unlikely to change the answer.",
            "max_points": "The search reached --max-points.",
            "budget": "The time budget was nearly spent.",
            "exhausted": "Every setting was tried.",
            "no_default": "The default gave no usable time and energy to compare with.",
            "failures": f"{_MOST_FAILURES_IN_A_ROW} settings in a row gave no usable result.",
        }[self.value]


@dataclass(frozen=True)
class Request:
    """One trial to run."""

    setting: Setting
    phase: Phase
    is_default: bool
    number: int  # counts from 0, and tells repeats of one setting apart
    watch: Watch | None = None


class Tuning:
    """Ask for a trial, run it, tell its rows; `recommend` on all the rows gives the answer.

    One trial is open at a time: asking again before telling gives the same request.
    """

    def __init__(
        self,
        candidates: Sequence[Setting],
        default: Setting,
        goal: Goal,
        *,
        max_points: int | None = None,
        seed: int = 0,
        prior: Prior | None = None,
    ) -> None:
        if max_points is not None and max_points < 2:
            raise InputError(
                f"--max-points {max_points} leaves no room for a setting beside the default.",
                "Give 2 or more; 8 is usually enough.",
            )
        self.stop_reason: SearchEnd | None = None
        self._candidates, self._default, self._goal = candidates, default, goal
        self._max_points, self._seed, self._prior = max_points, abs(seed), prior
        self._told: list[Request] = []
        self._points: list[Point] = []
        self._trials: list[Trial] = []
        self._open: Request | None = None
        self._prediction: Prediction = {}
        self._proposer: Proposer | None = None
        self._confirmation = Confirmation(default, goal)
        self._trials_left = self._left_s = math.inf
        self._done = False

    @property
    def confirmation_trials(self) -> int:
        """How many it still wants, unless a winner breaks a limit and the next must be tried."""
        return 0 if self._done else self._confirmation.trials_wanted

    def ask(self) -> Request | None:
        """The next trial, or None when there is an answer."""
        if self._open is None and not self._done:
            turn = self._next_turn()
            self._done = turn is None
            if turn is not None:
                phase = Phase.CONFIRM if self._confirmation.turns else Phase.SEARCH
                is_default = turn.setting == self._default
                self._open = Request(turn.setting, phase, is_default, len(self._told), turn.watch)
        return self._open

    def tell(self, request: Request, points: Sequence[Point]) -> None:
        """The trial's rows, and those of the pauses in it. No rows at all count as a failure."""
        if request != self._open:
            return
        self._open = None
        self._told.append(request)
        self._add([_as_requested(point, request) for point in points])
        if request.phase is Phase.CONFIRM:
            self._confirmation.took_turn(self._trials)

    def withdraw(self) -> None:
        """The open trial was lost through no fault of its setting's. It will be asked for again."""
        self._open = None

    def recall(self, points: Sequence[Point]) -> None:
        """The rows of an earlier run of this search. Call it before the first `ask`."""
        for rows in rows_by_trial(points):
            first = rows[0]
            if is_pause_or_hold(first):
                self._points += [replace(row, search_round=0) for row in rows]
            elif first.setting == self._default or first.setting in self._candidates:
                phase = first.phase or Phase.SEARCH
                request = Request(first.setting, phase, first.is_default, len(self._told))
                self._told.append(request)
                self._points += [_as_requested(row, request) for row in rows]
        self._trials = trials_of(self._points)
        self._confirmation.recall(self._trials)

    def observe(self, points: Sequence[Point]) -> bool:
        """The rows of a hold. Whether they put the answer in doubt, so that `ask` has more."""
        winner = self._confirmation.winner(self._trials)
        self._add([replace(point, search_round=0) for point in points])
        if winner is not None and not self._confirmation.has_kept_limits(winner, self._trials):
            self._done = False
            self._confirmation.reopen(winner)
        return not self._done

    def allow(self, trials: float, time_s: float = math.inf) -> None:
        """Only this much more fits. Call it before each `ask`, as the estimate changes."""
        self._trials_left, self._left_s = trials, time_s

    def _add(self, points: Sequence[Point]) -> None:
        self._points += points
        if any(point.first_step is not None for point in points):
            self._trials = trials_of(self._points)  # each pause changes the cycle of them all
        else:
            self._trials += trials_of(points)

    @property
    def _hurried(self) -> bool:
        """Whether what is left belongs to confirmation, which gets up to half of a small budget."""
        if len(self._told) == 1:
            return self._trials_left < 1
        pairs = min((len(self._told) + self._trials_left) / _TRIALS_TO_AFFORD_A_PAIR, PAIRS)
        return self._trials_left < 1 + 2 * max(int(pairs), 1)

    def _next_turn(self) -> Turn | None:
        confirmation, trials = self._confirmation, self._trials
        if not self._told:
            return Turn(self._default)
        confirmation.fit_into(self._trials_left)
        if confirmation.turns:
            return confirmation.turns[0]
        if self._was_disturbed():
            return Turn(self._told[-1].setting)
        if confirmation.extend(trials, self._trials_left, self._left_s):
            return confirmation.turns[0]
        curve = curve_of(trials) if trials else None
        winner = confirmation.winner(trials) if confirmation.finalists else None
        # What a job's pauses and drift hid from the search may show in confirmation.
        if winner is not None and curve is not None and curve.cycle is None:
            return None
        if confirmation.cannot_judge(trials) or not confirmation.has_room:
            return None
        if curve is None or curve.default is None or curve.default.power_w is None:
            self.stop_reason = SearchEnd.NO_DEFAULT
            return None
        if curve.cycle is not None and self._default_is_due():
            return Turn(self._default)
        trusted = self._trusted(curve)
        proposer = self._proposer_for(trusted)
        proposer.caution = confirmation.caution(trials)
        if suspect := self._suspect(trusted):
            return Turn(suspect)
        # After a winner has broken a limit, any points left go to finding a better second.
        found = self._search(trusted)
        if isinstance(found, Setting):
            self.stop_reason = None
            return Turn(found)
        self.stop_reason = found
        if self._trials_left < (2 if winner is None else 2 * PAIRS):
            return None
        begun = confirmation.begin(proposer.contenders(trusted), curve, trials, winner)
        return confirmation.turns[0] if begun else None

    def _trusted(self, curve: Curve) -> Curve:
        kept = without_outliers(self._trials)
        if len(kept) == len(self._trials):
            return curve
        if not any(trial is self._trials[0] for trial in kept):
            self._proposer = None  # its prior was scaled to the default's first trial
        return curve_of(kept)

    def _suspect(self, curve: Curve) -> Setting | None:
        """A setting that disagrees with the others is measured a second time."""
        if curve.cycle is not None or self._hurried or len(curve.points) < _POINTS_TO_DISAGREE:
            return None
        turns = Counter(request.setting for request in self._told)
        if turns.keys() >= set(self._candidates):
            return None  # no choice is left for it to mislead, and confirmation follows
        return next((s for s in self._proposer_for(curve).suspects(curve) if turns[s] == 1), None)

    def _default_is_due(self) -> bool:
        """A job's steps may drift, which only a repeat can tell from what a setting does."""
        recent = self._told[-_TRIALS_BETWEEN_DEFAULTS:]
        return not self._hurried and not any(request.is_default for request in recent)

    def _was_disturbed(self) -> bool:
        """Another process spoils a trial through no fault of its setting: try that once more."""
        last = self._told[-1]
        own = [trial for trial in self._trials if trial.setting == last.setting]
        first_try = sum(request.setting == last.setting for request in self._told) == 1
        return first_try and not self._hurried and any(Flag.OTHER_TENANT in t.flags for t in own)

    def _search(self, curve: Curve) -> Setting | SearchEnd:
        tried = list(dict.fromkeys(request.setting for request in self._told))
        worked = {point.setting for point in curve.points if point.energy_ratio}
        if set(tried).issuperset(self._candidates):
            return SearchEnd.EXHAUSTED
        if self._max_points is not None and len(tried) >= self._max_points:
            return SearchEnd.MAX_POINTS
        if self._hurried:
            return SearchEnd.BUDGET
        if worked.isdisjoint(tried[-_MOST_FAILURES_IN_A_ROW:]):
            return SearchEnd.FAILURES
        proposal = self._proposer_for(curve).propose(curve, tried)
        if proposal is None or proposal.expected_gain < self._worthwhile_gain(len(tried)):
            return SearchEnd.CONVERGED
        return proposal.setting

    def _proposer_for(self, curve: Curve) -> Proposer:
        if self._proposer is None:
            assert curve.default is not None
            if self._prior:  # asked once, since it may warn
                rows = next(t.rows for t in self._trials if t.usable and t.is_default)
                self._prediction, self._prior = self._prior(rows), None
            self._proposer = Proposer(
                self._candidates, curve.default, self._goal, self._seed, self._prediction
            )
        return self._proposer

    def _worthwhile_gain(self, tried: int) -> float:
        """Each further setting must promise more. Whoever names a budget is willing to spend it."""
        if tried < _LEAST_POINTS:
            return 0.0
        if self._max_points is None:
            return 0.001 if tried < _USUAL_POINTS else 0.02
        return 1e-4 * 1.5 ** (tried - _USUAL_POINTS)


def _as_requested(point: Point, request: Request) -> Point:
    if point.job_phase is not None:
        return replace(point, search_round=0)
    return replace(
        point,
        search_round=None if point.first_step is None else 0,
        trial_id=str(request.number),
        core_mhz=request.setting.core_mhz,
        mem_mhz=request.setting.mem_mhz,
        power_limit_w=request.setting.power_limit_w,
        phase=request.phase,
        is_default=request.is_default,
    )
