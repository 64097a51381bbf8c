"""One workload's search within its time budget, and for a job that runs on, what follows it."""

import math
import time
from collections.abc import Callable, Sequence

from wattsweep.coordination.hold import Hold, departs
from wattsweep.coordination.schedule import TrialRequest
from wattsweep.updates import Note, OnUpdate
from wattsweep_analysis.goal import Goal
from wattsweep_analysis.recommendation import recommend
from wattsweep_analysis.recommendation.certainty import USUAL_TRIALS
from wattsweep_analysis.search import Request, SearchEnd, Tuning
from wattsweep_core.point import Phase, Point, Status
from wattsweep_core.setting import Setting
from wattsweep_core.specs import WorkloadSpec

_TRIES_AFTER_OUR_FAULT = 3
_CHANGE_IN_SEARCH = 0.15  # of a step's time, between two trials of one setting
_MOST_RESTARTS = 2  # in a row; a job that never settles is tuned as it is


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
    ) -> None:
        self.workload, self.budget = workload, TimeBudget(allowed_s)
        self._make_tuning, self._goal, self._allowed_s = make_tuning, goal, allowed_s
        self._holds, self._tell, self._tells_progress = holds, tell, tells_progress
        self._tuning = make_tuning()
        self._round = self._restarts = self._faults = 0
        self._points: list[Point] = []  # of this round
        self._request: Request | None = None
        self._hold: Hold | None = None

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
            if request := self._ask_tuning():
                return TrialRequest(
                    self.workload,
                    request.setting,
                    request.is_default,
                    request.phase,
                    watch=request.watch,
                    search_round=self._round,
                )
            if not (self._holds and any(point.per == "step" for point in self._points)):
                return None
            self._hold, self._restarts = Hold(self._points, self._goal), 0
            self._tell(Note(self._hold.in_words))
        setting, watch = self._hold.setting, self._hold.next_watch()
        return TrialRequest(
            self.workload, setting, False, Phase.HOLD, watch=watch, search_round=self._round
        )

    def tell(self, points: Sequence[Point]) -> None:
        if self._hold is not None:
            self._take_in_hold(self._hold, points)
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
                self.budget, self._hold = TimeBudget(self._allowed_s), None
            else:
                hold.follow(recommend(self._points, self._goal))

    def _begin_anew(self, point: Point) -> None:
        self._tell(Note(f"The job has changed by step {point.first_step:,.0f}. It is tuned anew."))
        self._round += 1
        self._tuning, self._points, self._hold = self._make_tuning(), [], None
