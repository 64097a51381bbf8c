"""Runs a search for each workload, within a time budget."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from wattsweep.coordination.schedule import Dropped, TrialRequest
from wattsweep.plans.fleet import GpuGroup
from wattsweep.plans.grid import Grid
from wattsweep.plans.resolve import ResolvedPlan
from wattsweep.updates import Note, OnUpdate
from wattsweep_analysis.search import Request, SearchEnd, Tuning
from wattsweep_core.point import Point, Status
from wattsweep_core.specs import CommandSpec, WorkloadSpec

_USUAL_SETTINGS = 8
_USUAL_CONFIRMATIONS = 6


@dataclass
class _Search:
    workload: WorkloadSpec
    tuning: Tuning
    allowed_s: float
    began_s: float
    request: Request | None = None
    trials: int = 0
    gpu_time_s: float = 0.0
    start_up_s: float = 0.0  # the first trial, where it tells nothing of the others
    job_is_over: bool = False

    @property
    def spent_s(self) -> float:
        """Under virtual time only the GPU's own clock moves."""
        return max(self.gpu_time_s, time.monotonic() - self.began_s)

    @property
    def affordable(self) -> float:
        """How many more trials the budget holds."""
        left_s = self.allowed_s - self.spent_s
        typical_trials = self.trials - bool(self.start_up_s)
        if not typical_trials:
            return math.inf if left_s > 0 else 0
        return left_s * typical_trials / max(self.spent_s - self.start_up_s, 1e-9)

    def trials_to_come(self, settings: int) -> int:
        """A guess, without the one under way."""
        searching = 0 if self.tuning.stop_reason else max(settings - self.trials, 1)
        return max(int(min(searching + self.tuning.confirmation_trials, self.affordable)) - 1, 0)

    def take_in(self, points: Sequence[Point]) -> None:
        assert self.request is not None
        self.tuning.tell(self.request, points)
        self.trials += 1
        self.gpu_time_s += points[0].gpu_time_s or 0.0
        if self.trials == 1 and points[0].per != "execution":
            self.start_up_s = self.spent_s
        runs_once = isinstance(self.workload, CommandSpec) and self.workload.runs_once
        self.job_is_over = runs_once and points[0].status is not Status.OK


class TuneSchedule:
    """A Schedule. One group sees a workload's search through, so that its points compare."""

    def __init__(
        self,
        resolved: ResolvedPlan,
        make_tuning: Callable[[Grid], Tuning],
        *,
        max_points: int | None,
        budget_s: float | None,
        tell: OnUpdate,
    ) -> None:
        self._make_tuning = make_tuning
        self._tell = tell
        self._settings_guess = max_points or _USUAL_SETTINGS
        self._grids = {group: pool.grids for pool in resolved.pools for group in pool.groups}
        self._waiting = {
            group: deque(resolved.workloads[position :: len(pool.groups)])
            for pool in resolved.pools
            for position, group in enumerate(pool.groups)
        }
        self._left_s = dict.fromkeys(self._waiting, budget_s or math.inf)
        self._searches: dict[GpuGroup, _Search] = {}
        self._dropped: list[Dropped] = []
        self._has_many_workloads = len(resolved.workloads) > 1

    @property
    def trials_left(self) -> int:
        waiting = sum(map(len, self._waiting.values()))
        return waiting * (self._settings_guess + _USUAL_CONFIRMATIONS) + sum(
            search.trials_to_come(self._settings_guess) for search in self._searches.values()
        )

    def ask(self, group: GpuGroup) -> TrialRequest | None:
        while search := self._searches.get(group) or self._begin(group):
            if request := self._next_request(search):
                search.request = request
                return TrialRequest(
                    search.workload, request.setting, request.is_default, request.phase
                )
            self._left_s[group] -= search.spent_s
            del self._searches[group]
        return None

    def tell(self, group: GpuGroup, trial: TrialRequest, points: Sequence[Point]) -> None:
        search = self._searches[group]
        search.take_in(points)
        pattern = getattr(search.workload, "step_pattern", None)
        if pattern and search.trials == 1 and points[0].per == "execution":
            self._tell(Note(f"Too few lines match '{pattern}', so whole executions are measured."))

    def retire(self, group: GpuGroup, unfinished: TrialRequest | None, reason: str) -> None:
        self._searches.pop(group, None)
        trials = [unfinished] if unfinished else []
        trials += [
            TrialRequest(w, self._grids[group][w.name].default, True) for w in self._waiting[group]
        ]
        self._dropped += [Dropped(group, trial, Status.FAILED, reason) for trial in trials]
        self._waiting[group].clear()

    def take_dropped(self) -> Sequence[Dropped]:
        dropped, self._dropped = self._dropped, []
        return dropped

    def _begin(self, group: GpuGroup) -> _Search | None:
        waiting = self._waiting[group]
        if not waiting:
            return None
        allowed_s = self._left_s[group] / len(waiting)
        workload = waiting.popleft()
        tuning = self._make_tuning(self._grids[group][workload.name])
        self._searches[group] = _Search(workload, tuning, allowed_s, time.monotonic())
        return self._searches[group]

    def _next_request(self, search: _Search) -> Request | None:
        if search.job_is_over:
            return None
        tuning, was_searching = search.tuning, search.tuning.stop_reason is None
        tuning.allow(search.affordable)
        request = tuning.ask()
        if tuning.stop_reason is SearchEnd.BUDGET and search.trials == 1:
            wanted_s = search.spent_s * (_USUAL_SETTINGS + _USUAL_CONFIRMATIONS)
            self._tell(
                Note(
                    f"The budget held only the default of {search.workload.name}, so nothing was "
                    f"compared. A whole search takes up to about {wanted_s:.0f} s: raise --budget."
                )
            )
        elif was_searching and tuning.stop_reason and not self._has_many_workloads:
            confirming = f" Confirming {request.setting} against the default." if request else ""
            self._tell(Note(tuning.stop_reason.meaning + confirming))
        return request
