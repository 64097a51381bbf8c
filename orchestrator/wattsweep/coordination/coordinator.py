"""Keeps every group of GPUs busy, and decides what a fault costs."""

import time
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import pyarrow as pa

from wattsweep.coordination.job_keeper import JobKeeper
from wattsweep.coordination.recorder import Recorder
from wattsweep.coordination.schedule import Dropped, Schedule, SharingSchedule, TrialRequest
from wattsweep.coordination.session import Session
from wattsweep.engines.engine import agent_lost
from wattsweep.plans.fleet import GpuGroup
from wattsweep.plans.resolve import ResolvedPlan
from wattsweep.updates import GpuReleased, Note, Progress, TrialStarted
from wattsweep_agents.messages import (
    Finished,
    Noted,
    Release,
    Request,
    RunTrial,
    Samples,
)
from wattsweep_agents.meter.presets import MeterConfig
from wattsweep_core.errors import (
    AgentLostError,
    GpuBusyError,
    GpuLostError,
    LeaseExpiredError,
    NoPermissionError,
    RestoreError,
    WattsweepError,
)
from wattsweep_core.point import OUTSIDE_SEARCH, Point, Status
from wattsweep_core.schema import points_to_batch


@dataclass(eq=False)
class GroupState:
    group: GpuGroup
    request: TrialRequest | None = None
    trial: RunTrial | None = None
    trials_begun: int = 0
    faults_in_a_row: int = 0
    retired: bool = False
    lost_s: float | None = None  # when its agents were lost, while new ones are awaited
    # The agents whose answers it waits for, and the first error among them.
    awaited: set[str] = field(default_factory=set)
    error: WattsweepError | None = None

    def unmeasured(self, trial: RunTrial, status: Status, reason: str) -> pa.RecordBatch:
        """The rows of a trial that gave no figures."""
        blanks = (trial.blank_point(gpu) for gpu in self.group.gpus)
        return points_to_batch([replace(blank, status=status, reason=reason) for blank in blanks])


_FAULTS_TO_SET_ASIDE = 3
_FAULTS_TO_LEAVE_A_JOB = 6  # with the pauses between them, about a minute
_TRIES_AFTER_LOSS = 4  # one more than a group gets, so that another group has a go
_TRIES_AFTER_FAILURE = 2
_BATCHES_PER_S = 200  # from all agents together; the more agents, the larger their batches
_FATAL_TO_A_GROUP = (GpuBusyError, GpuLostError, NoPermissionError, RestoreError)
_USUAL_REVIVAL_S = 5.0
_POLL_S = 0.5
_MOST_EVENTS_AT_ONCE = 512


class Coordinator:
    """With `once_only`, no trial is tried a second time, nor ended because its lease ran out.

    With a `keeper`, a fault that passes costs a trial, and one that lasts is raised. The schedule
    is not asked again once the job is over.
    """

    def __init__(
        self,
        resolved: ResolvedPlan,
        session: Session,
        schedule: Schedule,
        recorder: Recorder,
        config: MeterConfig,
        *,
        once_only: bool = False,
        keeper: JobKeeper | None = None,
    ) -> None:
        self._keeper = keeper
        self._last_trials: dict[GpuGroup, RunTrial] = {}
        self.child_exit_code: int | None = None
        self._resolved, self._session, self._schedule = resolved, session, schedule
        self._recorder, self._config, self._once_only = recorder, config, once_only
        self._states = {group: GroupState(group) for group in resolved.groups}
        self._by_gpu = {uuid: s for s in self._states.values() for uuid in s.group.uuids}
        self._idle = dict.fromkeys(self._states.values())  # a set that keeps its request
        self._sharing = (
            schedule if isinstance(schedule, SharingSchedule) and not once_only else None
        )
        self._done = self._under_way = self._measured = 0
        self._tries: Counter[object] = Counter()
        self._began_s = time.monotonic()

    def run(self) -> None:
        for uuid, error in self._session.left_out.items():
            if not (state := self._by_gpu[uuid]).retired:
                self._retire(state, error)
        self._offer_work()
        self._report()
        self._handle_events()

    @property
    def whole_job(self) -> list[Point]:
        """For each GPU, the time and energy of a kept job that has ended."""
        return [point for end in self._keeper.ends for point in end.points] if self._keeper else []

    def see_job_out(self) -> None:
        """Call off any trial, put the GPUs back, and wait for the kept job's end."""
        assert self._keeper is not None
        self._session.engine.cancel()
        self._keeper.see_out(self._last_trials)
        self.child_exit_code = self._keeper.exit_code

    def _submit(self, gpu_uuids: Sequence[str], request: Request) -> None:
        self._session.busy.add(gpu_uuids[0])
        self._session.engine.submit(gpu_uuids, request)

    def _handle_events(self) -> None:
        while self._session.busy:
            if self._keeper:
                self._keeper.tend()
                self._keeper.require_progress()
                if self._session.changes_gpus:
                    self._keeper.require_no_sigterm()
            if not (finished := self._gather()):
                if self._sharing and not self._under_way:
                    self._give_up_lost_groups()
                continue
            states = [self._by_gpu[event.gpu_uuid] for event in finished]
            outcomes = [(s, self._on_finished(s, e)) for s, e in zip(states, finished, strict=True)]
            self._store([(state, rows) for state, rows in outcomes if rows is not None])
            for state in states:
                self._advance(state)
            while self._sharing and self._sharing.has_moved_work():
                self._offer_work()
            self._report()

    def _gather(self) -> list[Finished]:
        """Pass on what has arrived. The further behind we are, the more is settled in one go."""
        finished = []
        for count in range(_MOST_EVENTS_AT_ONCE):
            event = self._session.engine.next_event(0.0 if count else _POLL_S)
            if event is None:
                break
            if isinstance(event, Finished):
                self._session.busy.discard(event.gpu_uuid)
                finished.append(event)
            elif isinstance(event, Samples):
                self._recorder.add_samples(event)
            elif isinstance(event, Noted):
                self._recorder.note(event.text)
            else:
                self._recorder(event)
            if not self._session.busy:
                break
        return finished

    def _give_up_lost_groups(self) -> None:
        """The others are done, so a node that is gone is awaited only if none can stand in."""
        for pool in self._resolved.pools:
            states = [self._states[group] for group in pool.groups]
            has_stand_in = not self._resolved.plan.each_gpu and any(s in self._idle for s in states)
            for state in states if has_stand_in or not self._schedule.trials_left else ():
                if state.lost_s and time.monotonic() - state.lost_s > _USUAL_REVIVAL_S:
                    state.lost_s = None
                    self._set_aside(state, agent_lost(state.group.gpus[0], "has not come back"))
                    self._session.give_up(state.group.uuids)
                    self._offer_work()
                    self._report()

    def _offer_work(self) -> None:
        idle, self._idle = self._idle, {}
        for state in idle:
            self._advance(state)

    def _advance(self, state: GroupState) -> None:
        if state.awaited or state.retired:
            return
        if self._keeper:
            self._keeper.wait(2**state.faults_in_a_row - 1)
            if self._keeper.jobs[state.group].is_over:
                return
        state.request = state.request or self._schedule.ask(state.group)
        if (request := state.request) is None:
            self._idle[state] = None
        else:
            state.trial = self._new_trial(state, request)
            state.awaited = {state.group.uuids[0]}
            self._under_way += request.phase not in OUTSIDE_SEARCH
            if self._keeper:
                self._last_trials[state.group] = state.trial
            self._recorder(
                TrialStarted(
                    state.group.gpus, request.workload.name, request.setting, request.gpu_settings
                )
            )
            self._submit(state.group.uuids, state.trial)

    def _new_trial(self, state: GroupState, request: TrialRequest) -> RunTrial:
        state.trials_begun += 1
        uuids = state.group.uuids
        trial_id = f"{self._recorder.trial_prefix}c{state.group.number}-t{state.trials_begun:05d}"
        return RunTrial(
            trial_id,
            request.workload,
            dict(zip(uuids, request.gpu_settings or [request.setting] * len(uuids), strict=True)),
            self._config,
            seed=zlib.crc32(f"{self._resolved.seed} {trial_id}".encode()),
            is_default=request.is_default,
            phase=request.phase,
            watch=request.watch,
            search_round=request.search_round,
            started_at=datetime.now(UTC),
            send_every_s=max(0.5, len(self._resolved.gpu_specs) / _BATCHES_PER_S),
            must_be_free=self._session.must_be_free,
            forced=self._resolved.plan.force,
            outlives_lease=self._once_only,
            job=self._keeper.jobs[state.group] if self._keeper else None,
        )

    def _on_finished(self, state: GroupState, event: Finished) -> pa.RecordBatch | None:
        """The rows to store for the state's request, if that is now done with."""
        state.awaited.discard(event.gpu_uuid)
        state.error = state.error or event.error
        if state.awaited:
            return None
        error, state.error, state.lost_s = state.error, None, None
        trial, state.trial = state.trial, None
        self._under_way -= trial is not None and trial.phase not in OUTSIDE_SEARCH
        if state.retired:
            if isinstance(error, RestoreError):
                self._session.unrestored.append(error)
        elif error is not None:
            self._on_fault(state, trial, error)
        elif (rows := event.batch()) is not None:
            state.faults_in_a_row = 0
            status = rows.column("status")[0].as_py()
            is_over = self._keeper is not None and self._keeper.jobs[state.group].is_over
            if is_over and status != Status.OK and trial and trial.phase in OUTSIDE_SEARCH:
                state.request = None  # the job's end, good or bad, is no fault in the tuning
                return None
            if status == Status.FAILED and self._takes_back(state, is_loss=False):
                self._recorder(Note(f"{rows.column('reason')[0]} It is tried once more."))
                return None
            self.child_exit_code = event.child_exit_code or self.child_exit_code
            self._measured += 1
            return rows
        return None

    def _on_fault(self, state: GroupState, trial: RunTrial | None, error: WattsweepError) -> None:
        state.faults_in_a_row += 1
        if self._keeper:
            self._on_fault_beside_job(self._keeper, state, trial, error)
            return
        if trial is None or self._once_only or isinstance(error, _FATAL_TO_A_GROUP):
            self._retire(state, error)
            return
        is_loss = isinstance(error, LeaseExpiredError | AgentLostError)
        if not self._takes_back(state, is_loss=is_loss):
            self._store([(state, state.unmeasured(trial, Status.FAILED, str(error)))])
        if state.faults_in_a_row >= _FAULTS_TO_SET_ASIDE:
            self._retire(state, error)
        elif is_loss:
            self._recorder(Note(f"{error.cause} The point in flight is discarded."))
            state.lost_s = time.monotonic() if isinstance(error, AgentLostError) else None
            self._ask_each(state, self._session.revival)

    def _on_fault_beside_job(
        self, keeper: JobKeeper, state: GroupState, trial: RunTrial | None, error: WattsweepError
    ) -> None:
        job = keeper.jobs[state.group]
        has_begun = job.launched_s is not None
        if (
            state.faults_in_a_row >= _FAULTS_TO_LEAVE_A_JOB
            or isinstance(error, GpuLostError | NoPermissionError)
            or (has_begun and self._config.repeats)  # the one trial was the whole execution
        ):
            raise error
        if trial is None:
            keeper.wait(2**state.faults_in_a_row - 1)
        elif has_begun:
            self._recorder.note(f"{error.cause} The job goes on, and only this trial is lost.")
            self._store([(state, state.unmeasured(trial, Status.FAILED, str(error)))])
        if not job.is_over:
            self._ask_each(state, self._session.revival)

    def _takes_back(self, state: GroupState, *, is_loss: bool) -> bool:
        """Whether the request gets another try. Unbounded, one could bring down every group."""
        request = state.request
        assert request is not None
        key = (self._point_of(state.group, request), is_loss)
        self._tries[key] += 1
        most = _TRIES_AFTER_LOSS if is_loss else _TRIES_AFTER_FAILURE if self._sharing else 1
        if self._tries[key] >= most:
            return False
        # Later rather than now, so that faults in a row tell a bad GPU from a bad point.
        if self._sharing:
            self._sharing.defer(state.group, request)
            state.request = None
        return True

    def _point_of(self, group: GpuGroup, request: TrialRequest) -> object:
        is_own = request.is_default or self._resolved.plan.each_gpu
        return request.workload.name, request.setting, group if is_own else group.gpus[0].model

    def _store(self, outcomes: Sequence[tuple[GroupState, pa.RecordBatch]]) -> None:
        trials = self._recorder.add_trials([rows for _, rows in outcomes])
        for (state, _), points in zip(outcomes, trials, strict=True):
            assert state.request is not None
            self._done += state.request.phase not in OUTSIDE_SEARCH
            self._schedule.tell(state.group, state.request, points)
            for is_loss in (False, True) if self._tries else ():  # a default comes round again
                del self._tries[self._point_of(state.group, state.request), is_loss]
            state.request = None

    def _retire(self, state: GroupState, error: WattsweepError) -> None:
        self._set_aside(state, error)
        self._ask_each(state, Release())

    def _set_aside(self, state: GroupState, error: WattsweepError) -> None:
        state.retired, self._recorder.is_whole = True, False
        if isinstance(error, RestoreError):
            self._session.unrestored.append(error)
        self.child_exit_code = getattr(error, "child_exit_code", None) or self.child_exit_code
        self._recorder(Note(f"{state.group.label} is set aside. {error}"))
        self._schedule.retire(state.group, state.request, str(error))
        state.request = None
        for uuid in state.group.uuids:
            self._recorder(GpuReleased(uuid))

    def _ask_each(self, state: GroupState, request: Request) -> None:
        state.awaited = set(state.group.uuids)
        for uuid in state.group.uuids:
            self._submit((uuid,), request)

    def _report(self) -> None:
        dropped = self._schedule.take_dropped()
        self._done += len(dropped)
        for start in range(0, len(dropped), _MOST_EVENTS_AT_ONCE):
            self._recorder.add_trials(
                [self._rows_of(drop) for drop in dropped[start : start + _MOST_EVENTS_AT_ONCE]]
            )
        left = self._schedule.trials_left + self._under_way
        pace_s = (time.monotonic() - self._began_s) / self._measured if self._measured else None
        self._recorder(Progress(self._done, self._done + left, pace_s and pace_s * left))

    def _rows_of(self, drop: Dropped) -> pa.RecordBatch:
        state = self._states[drop.group]
        return state.unmeasured(self._new_trial(state, drop.request), drop.status, drop.reason)
