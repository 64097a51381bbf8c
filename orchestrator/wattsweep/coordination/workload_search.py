"""One workload's search within its time budget, and for a job that runs on, what follows it."""

import math
from collections.abc import Callable, Sequence

from wattsweep.coordination.hold import Hold, departs
from wattsweep.coordination.schedule import TrialRequest
from wattsweep.coordination.time_budget import TimeBudget
from wattsweep.updates import Note, OnUpdate
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation import recommend
from wattsweep_analysis.recommendation.certainty import USUAL_TRIALS
from wattsweep_analysis.search import Request, SearchEnd, Tuning
from wattsweep_analysis.search.balance import Balance, Balancing
from wattsweep_core.phases import PhaseSettings, Watch, lowest_of
from wattsweep_core.point import Phase, Point, Status
from wattsweep_core.setting import Setting
from wattsweep_core.specs import WorkloadSpec

_TRIES_AFTER_OUR_FAULT = 3
_CHANGE_IN_SEARCH = 0.15  # of a step's time, between two trials of one setting
_PAUSE_ON_TRIAL_S = 30.0
_MOST_RESTARTS = 2  # in a row; a job that never settles is tuned as it is


class WorkloadSearch:
    """A job that changes is searched anew. With `holds`, there are trials until the job ends."""

    def __init__(
        self,
        workload: WorkloadSpec,
        make_tuning: Callable[[], Tuning],
        goal: Goal,
        *,
        allowed_s: float = math.inf,
        holds: bool = False,
        tell: OnUpdate,
        tells_progress: bool = True,
        balance_among: Sequence[Setting] | None = None,
    ) -> None:
        """With `balance_among`, GPUs that wait are lowered to some of those settings at the end."""
        self._balance_among = balance_among
        self._balancing: Balancing | None = None
        self.workload, self.budget = workload, TimeBudget(allowed_s)
        self._make_tuning, self._goal, self._allowed_s = make_tuning, goal, allowed_s
        self._holds, self._tell, self._tells_progress = holds, tell, tells_progress
        self._tuning = make_tuning()
        self._round = self._restarts = self._faults = 0
        self._points: list[Point] = []  # of this round
        self._request: Request | None = None
        self._hold: Hold | None = None

    @property
    def balance(self) -> Balance | None:
        return self._balancing.result if self._balancing else None

    def recall(self, points: Sequence[Point]) -> None:
        """What an earlier run has measured of this workload."""
        self._round = max((point.search_round or 0 for point in points), default=0)
        self._points = [point for point in points if (point.search_round or 0) == self._round]
        self._tuning.recall(self._points)

    def trials_to_come(self, settings: int) -> int:
        """A guess, without the one under way."""
        tuning, budget = self._tuning, self.budget
        searching = 0 if tuning.stop_reason else max(settings - budget.trials, 1)
        return max(int(min(searching + tuning.confirmation_trials, budget.affordable)) - 1, 0)

    def ask(self) -> TrialRequest | None:
        if self._hold is None:
            if self._balancing is None and (request := self._ask_tuning()):
                return TrialRequest(
                    self.workload,
                    request.setting,
                    request.is_default,
                    request.phase,
                    watch=self._watch_of(request),
                    search_round=self._round,
                )
            if settings := self._ask_balancing():
                return self._after_search(
                    Phase.BALANCE, settings, self._watch_in_balancing(settings)
                )
            if not (self._holds and any(point.per == "step" for point in self._points)):
                return None
            self._hold, self._restarts = Hold(self._points, self._goal, self.balance), 0
            self._tell(Note(self._hold.in_words))
        return self._after_search(Phase.HOLD, *self._hold.next_trial())

    def tell(self, points: Sequence[Point]) -> None:
        if self._hold is not None:
            self._take_in_hold(self._hold, points)
            return
        if self._balancing is not None:
            self._points += points
            self._balancing.tell(points)
            self._tell_balance()
            return
        request, first = self._request, points[0]
        assert request is not None
        self.budget.count(first, has_waited=request.watch is not None)
        if self._holds and first.status is Status.FAILED and self._faults < _TRIES_AFTER_OUR_FAULT:
            self._faults += 1  # the job's own failure would have been its end
            self._tuning.withdraw()
            return
        self._faults = 0
        if self._restarts < _MOST_RESTARTS and self._has_changed(first, request.setting):
            self._restarts += 1
            self._begin_anew(first)
            return
        self._points += points
        self._tuning.tell(request, points)
        pattern = getattr(self.workload, "step_pattern", None)
        if pattern and self.budget.trials == 1 and first.per == "execution":
            self._tell(Note(f"Too few lines match '{pattern}', so whole executions are measured."))

    def _ask_tuning(self) -> Request | None:
        tuning, budget, was_searching = self._tuning, self.budget, self._tuning.stop_reason is None
        tuning.allow(budget.affordable, budget.left_s)
        self._request = request = tuning.ask()
        if tuning.stop_reason is SearchEnd.BUDGET and budget.trials == 1:
            self._tell(
                Note(
                    f"The budget held only the default of {self.workload.name}, so nothing was "
                    f"compared. A whole search takes up to about "
                    f"{budget.spent_s * USUAL_TRIALS:.0f} s: raise --budget."
                )
            )
        elif was_searching and tuning.stop_reason and self._tells_progress:
            confirming = f" Confirming {request.setting} against the default." if request else ""
            self._tell(Note(tuning.stop_reason.meaning + confirming))
        return request

    def _watch_of(self, request: Request) -> Watch | None:
        """A setting on trial may be far too slow for a long phase of the user's real work."""
        if request.watch is not None:
            return request.watch
        phases = PhaseSettings(request.setting, patience_s=_PAUSE_ON_TRIAL_S)
        duration_s = self.budget.long_trial_s(self._points)
        if not (self._holds or duration_s):
            return None
        return Watch(duration_s, phases=phases if self._holds else None)

    def _watch_in_balancing(self, settings: Sequence[Setting]) -> Watch | None:
        """As in the search, a long phase of the user's real work does not stay at a probe."""
        phases = PhaseSettings(lowest_of(settings), patience_s=_PAUSE_ON_TRIAL_S)
        return Watch(0.0, phases=phases) if self._holds else None

    def _after_search(
        self, phase: Phase, settings: tuple[Setting, ...], watch: Watch | None
    ) -> TrialRequest:
        """`settings` has one for each GPU, or one for all."""
        own = settings if len(settings) > 1 else ()
        return TrialRequest(self.workload, settings[0], False, phase, own, watch, self._round)

    def _ask_balancing(self) -> tuple[Setting, ...] | None:
        if self._balancing is None and self._balance_among is not None:
            answers = recommend(self._points, self._goal).recommendations if self._points else ()
            if answers and answers[0].energy_saving is not None:
                answer = answers[0]
                common, slowdown = answer.setting, answer.slowdown or 0.0
                self._tell(Note(f"GPUs that wait for others are now lowered from: {common}."))
                self._balancing = Balancing(
                    common,
                    slowdown,
                    self._balance_among,
                    self._points,
                    self._goal,
                    answer.slowdown_high,
                )
                self._tell_balance()
            else:
                self._tell(Note("The GPUs are not balanced, since the search gave no answer."))
        if self._balancing is None or self._balancing.result:
            return None
        if self.budget.left_s <= 0:
            self._balancing.give_up("--budget ran out before a balance was confirmed.")
            self._tell_balance()
        return self._balancing.ask()

    def _tell_balance(self) -> None:
        if balance := self.balance:
            self._tell(Note(balance.reason))

    def _has_changed(self, point: Point, setting: Setting) -> bool:
        earlier = (p for p in self._points if p.setting == setting and p.per == "step" and p.usable)
        first = next(earlier, None)
        is_comparable = point.per == "step" and point.usable
        return is_comparable and first is not None and departs(point, first, _CHANGE_IN_SEARCH)

    def _take_in_hold(self, hold: Hold, points: Sequence[Point]) -> None:
        if hold.shows_change(points):
            self.budget = TimeBudget(self._allowed_s)
            self._begin_anew(points[0])
        elif hold.takes_in(points):
            self._points += points
            if self._tuning.observe(points):
                self._tell(Note("The job has shown a new kind of pause. Its effect is measured."))
                self.budget, self._hold, self._balancing = TimeBudget(self._allowed_s), None, None
            else:
                before = hold.setting
                hold.follow(recommend(self._points, self._goal))
                if hold.setting != before:
                    self._tell(Note(hold.in_words))

    def _begin_anew(self, point: Point) -> None:
        self._tell(Note(f"The job has changed by step {point.first_step:,.0f}. It is tuned anew."))
        self._round, self._balancing = self._round + 1, None
        self._tuning, self._points, self._hold = self._make_tuning(), [], None
