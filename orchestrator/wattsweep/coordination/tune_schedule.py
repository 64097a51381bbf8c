"""Runs a search for each workload, within a time budget."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from wattsweep.coordination.schedule import Dropped, TrialRequest
from wattsweep.coordination.workload_search import WorkloadSearch
from wattsweep.plans.fleet import GpuGroup
from wattsweep.plans.grid import Grid
from wattsweep.plans.resolve import ResolvedPlan
from wattsweep.updates import OnUpdate
from wattsweep_analysis.search import Tuning
from wattsweep_analysis.search.balance import Balance
from wattsweep_core.point import Point, Status

_USUAL_SETTINGS = 8
_USUAL_CONFIRMATIONS = 6


class TuneSchedule:
    """A Schedule. One group sees a workload's search through, so that its points compare."""

    def __init__(
        self,
        resolved: ResolvedPlan,
        make_tuning: Callable[[Grid], Tuning],
        tell: OnUpdate,
        earlier: Sequence[Point] = (),
    ) -> None:
        """`earlier` are the points of the run that this one resumes."""
        self._plan, self._make_tuning, self._tell = resolved.plan, make_tuning, tell
        self._earlier = [point for point in earlier if point.status is Status.OK]
        self._settings_guess = self._plan.max_points or _USUAL_SETTINGS
        self._grids = {group: pool.grids for pool in resolved.pools for group in pool.groups}
        self._waiting = {
            group: deque(resolved.workloads[position :: len(pool.groups)])
            for pool in resolved.pools
            for position, group in enumerate(pool.groups)
        }
        self._left_s = dict.fromkeys(self._waiting, self._plan.budget or math.inf)
        self._searches: dict[GpuGroup, WorkloadSearch] = {}
        self._last_search: WorkloadSearch | None = None
        self._dropped: list[Dropped] = []
        self._has_many_workloads = len(resolved.workloads) > 1

    @property
    def trials_left(self) -> int:
        waiting = sum(map(len, self._waiting.values()))
        return waiting * (self._settings_guess + _USUAL_CONFIRMATIONS) + sum(
            search.trials_to_come(self._settings_guess) for search in self._searches.values()
        )

    @property
    def balance(self) -> Balance | None:
        return self._last_search.balance if self._last_search else None

    def ask(self, group: GpuGroup) -> TrialRequest | None:
        while search := self._searches.get(group) or self._begin(group):
            if request := search.ask():
                return request
            self._left_s[group] -= search.budget.spent_s
            del self._searches[group]
        return None

    def tell(self, group: GpuGroup, trial: TrialRequest, points: Sequence[Point]) -> None:
        self._searches[group].tell(points)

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

    def _begin(self, group: GpuGroup) -> WorkloadSearch | None:
        waiting = self._waiting[group]
        if not waiting:
            return None
        allowed_s = self._left_s[group] / len(waiting)
        workload = waiting.popleft()
        grid = self._grids[group][workload.name]
        self._searches[group] = search = WorkloadSearch(
            workload,
            partial(self._make_tuning, grid),
            self._plan.goal,
            allowed_s=allowed_s,
            holds=self._plan.keep_running,
            tell=self._tell,
            tells_progress=not self._has_many_workloads,
            balance_among=grid.settings if self._plan.balance else None,
        )
        self._last_search = search
        models = {gpu.model for gpu in group.gpus}
        search.recall(
            [p for p in self._earlier if p.workload == workload.name and p.gpu_model in models]
        )
        return search
