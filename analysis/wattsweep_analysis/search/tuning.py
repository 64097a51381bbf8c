"""One search from the default to a confirmed answer."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from wattsweep_analysis.curves import Curve, Trial, curve_of, trials_of
from wattsweep_analysis.goal import Goal, Limit
from wattsweep_analysis.recommendation.choice import choose, ranked_options
from wattsweep_analysis.search.proposer import Contender, Prior, Proposer
from wattsweep_core.errors import InputError
from wattsweep_core.flags import Flag
from wattsweep_core.point import Phase, Point
from wattsweep_core.setting import Setting

PAIRS = 3
# How likely each finalist must be to keep the limits: the last has nobody to fall back on.
_LEAST_CHANCES = (0.35, 0.65, 0.95)


@dataclass
class Confirmation:
    default: Setting
    goal: Goal
    finalists: list[Setting] = field(default_factory=list)
    turns: list[Setting] = field(default_factory=list)  # still to be measured

    @property
    def trials_wanted(self) -> int:
        return len(self.turns) if self.finalists else 2 * PAIRS

    @property
    def has_room(self) -> bool:
        return len(self.finalists) < len(_LEAST_CHANCES)

    def begin(self, contenders: Sequence[Contender], curve: Curve, trials: Sequence[Trial]) -> bool:
        """Take on the best setting that has not had its turn. False if none beats the default."""
        hopeful = []
        for contender in contenders:
            if contender.setting == self.default and contender.chance_within_limits > 0.5:
                break
            untested = contender.setting not in (self.default, *self.finalists)
            if untested and contender.chance_within_limits >= _LEAST_CHANCES[0]:
                hopeful.append(contender)
        if not hopeful and not self.finalists and (option := choose(curve, self.goal).option):
            # However doubtful, it is what `recommend` would name, so it must be put to the test.
            hopeful = [Contender(option.point.setting, 0.0)]
        if not hopeful:
            return False
        for limit in self.goal.all_limits:
            if not limit.relative:  # the default warms up as the others do
                hopeful = _under_ceiling_now(limit, hopeful, trials) or hopeful
        least_chance = _LEAST_CHANCES[len(self.finalists)]
        likely = [c for c in hopeful if c.chance_within_limits >= least_chance] or hopeful
        self.finalists.append(likely[0].setting)
        self.turns = [likely[0].setting, self.default] * PAIRS
        return True

    def took_turn(self, trials: Sequence[Trial]) -> None:
        """A finalist that fails twice is not worth its other turns."""
        self.turns.pop(0)
        own = [t for t in trials if t.confirms and t.setting == self.finalists[-1]]
        if sum(not trial.usable for trial in own) > 1:
            self.turns.clear()

    def fit_into(self, trials_left: float) -> None:
        """A pair that has begun is finished: half of one compares with nothing."""
        if trials_left < 2 and len(self.turns) % 2 == 0:
            self.turns.clear()

    def is_settled(self, trials: Sequence[Trial]) -> bool:
        """Whether a finalist kept the limits, or cannot be judged because the default failed."""
        if not self.finalists or self.turns:
            return False
        fresh = [trial for trial in trials if trial.confirms]
        curve = curve_of(fresh)
        options = ranked_options(curve, self.goal)
        if curve.problem:
            return any(trial.usable for trial in fresh)
        return any(option.allowed and not option.point.is_default for option in options)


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


_MOST_FAILURES_IN_A_ROW = 3
_LEAST_POINTS = 6  # fewer could all agree with the physics by chance
_USUAL_POINTS = 8
_TRIALS_TO_AFFORD_A_PAIR = 4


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
        self._trials: list[Trial] = []
        self._open: Request | None = None
        self._proposer: Proposer | None = None
        self._confirmation = Confirmation(default, goal)
        self._trials_left = math.inf
        self._done = False

    @property
    def confirmation_trials(self) -> int:
        """How many it still wants, unless a winner breaks a limit and the next must be tried."""
        return 0 if self._done else self._confirmation.trials_wanted

    def ask(self) -> Request | None:
        """The next trial, or None when there is an answer."""
        if self._open is None and not self._done:
            setting = self._next_setting()
            self._done = setting is None
            if setting is not None:
                phase = Phase.CONFIRM if self._confirmation.turns else Phase.SEARCH
                self._open = Request(setting, phase, setting == self._default, len(self._told))
        return self._open

    def tell(self, request: Request, points: Sequence[Point]) -> None:
        """The trial's rows, one for each GPU. No rows at all count as a failure."""
        if request != self._open:
            return
        self._open = None
        self._told.append(request)
        self._trials += trials_of(_as_requested(point, request) for point in points)
        if request.phase is Phase.CONFIRM:
            self._confirmation.took_turn(self._trials)

    def allow(self, trials: float) -> None:
        """Only this many more fit. Call it before each `ask`, as the estimate changes."""
        self._trials_left = trials

    @property
    def _hurried(self) -> bool:
        """Whether what is left belongs to confirmation, which gets up to half of a small budget."""
        if len(self._told) == 1:
            return self._trials_left < 1
        pairs = min((len(self._told) + self._trials_left) / _TRIALS_TO_AFFORD_A_PAIR, PAIRS)
        return self._trials_left < 1 + 2 * max(int(pairs), 1)

    def _next_setting(self) -> Setting | None:
        confirmation = self._confirmation
        if not self._told:
            return self._default
        confirmation.fit_into(self._trials_left)
        if confirmation.turns:
            return confirmation.turns[0]
        if self._was_disturbed():
            return self._told[-1].setting
        if confirmation.is_settled(self._trials) or not confirmation.has_room:
            return None
        curve = curve_of(self._trials) if self._trials else None
        if curve is None or curve.default is None or curve.default.power_w is None:
            self.stop_reason = SearchEnd.NO_DEFAULT
            return None
        # After a winner has broken a limit, any points left go to finding a better second.
        found = self._search(curve)
        if isinstance(found, Setting):
            self.stop_reason = None
            return found
        self.stop_reason = found
        if self._trials_left < 2:
            return None
        contenders = self._proposer_for(curve).contenders(curve)
        begun = confirmation.begin(contenders, curve, self._trials)
        return confirmation.turns[0] if begun else None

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
            rows = next(trial.rows for trial in self._trials if trial.usable and trial.is_default)
            prediction = self._prior(rows) if self._prior else {}
            self._proposer = Proposer(
                self._candidates, curve.default, self._goal, self._seed, prediction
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
    return replace(
        point,
        trial_id=str(request.number),
        core_mhz=request.setting.core_mhz,
        mem_mhz=request.setting.mem_mhz,
        power_limit_w=request.setting.power_limit_w,
        phase=request.phase,
        is_default=request.is_default,
    )
