"""Keeps every crew busy, and decides what a fault costs."""

import time
import zlib
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

import pyarrow as pa

from wattsweep.driving.recorder import Recorder
from wattsweep.driving.schedule import Dropped, Order, Schedule, SharingSchedule
from wattsweep.driving.session import Session
from wattsweep.driving.shift import Shift
from wattsweep.plans.fleet import Crew
from wattsweep.plans.layout import Layout
from wattsweep.updates import GpuReleased, Headway, Note, TrialStarted
from wattsweep_agents.messages import Finished, FinishJob, Release, Request, Samples, Trial
from wattsweep_agents.meter.presets import MeterConfig
from wattsweep_core.errors import (
    AgentLostError,
    GpuBusyError,
    GpuLostError,
    LeaseExpiredError,
    NoPermissionError,
    RestoreError,
    WattsweepError,
    WorkloadFailedError,
)
from wattsweep_core.point import Status
from wattsweep_core.setting import Setting

_FAULTS_TO_SET_ASIDE = 3
_TRIES_AFTER_LOSS = 4  # one more than a crew gets, so that another crew has a go
_TRIES_AFTER_FAILURE = 2
_BATCHES_PER_S = 200  # from all agents together; the more agents, the larger their batches
_FATAL_TO_A_CREW = (GpuBusyError, GpuLostError, NoPermissionError, RestoreError)
_POLL_S = 0.5
_MOST_EVENTS_AT_ONCE = 512


class Driver:
    """With `once_only`, a job is never run a second time, nor ended because its lease ran out."""

    def __init__(
        self,
        layout: Layout,
        session: Session,
        schedule: Schedule,
        recorder: Recorder,
        config: MeterConfig,
        *,
        once_only: bool = False,
    ) -> None:
        self.child_exit_code: int | None = None
        self._layout, self._session, self._schedule = layout, session, schedule
        self._recorder, self._config, self._once_only = recorder, config, once_only
        self._shifts = {crew: Shift(crew) for crew in layout.crews}
        self._by_gpu = {uuid: s for s in self._shifts.values() for uuid in s.crew.uuids}
        self._idle = dict.fromkeys(self._shifts.values())  # a set that keeps its order
        self._sharing = (
            schedule if isinstance(schedule, SharingSchedule) and not once_only else None
        )
        self._done = self._under_way = self._measured = 0
        self._tries: Counter[object] = Counter()
        self._began_s = time.monotonic()

    def run(self) -> None:
        self._offer_work()
        self._report()
        self._pump()

    def finish_job(self, crew: Crew, setting: Setting) -> None:
        """Let the crew's command run to its end under `setting`."""
        shift = self._shifts[crew]
        if not shift.retired:
            shift.awaited = {crew.uuids[0]}
            self._session.submit(crew.uuids, FinishJob(setting))
            self._pump()

    def _pump(self) -> None:
        while self._session.busy:
            if not (finished := self._gather()):
                continue
            shifts = [self._by_gpu[event.gpu_uuid] for event in finished]
            outcomes = [(s, self._on_finished(s, e)) for s, e in zip(shifts, finished, strict=True)]
            self._store([(shift, rows) for shift, rows in outcomes if rows is not None])
            for shift in shifts:
                self._advance(shift)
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
            else:
                self._recorder(event)
            if not self._session.busy:
                break
        return finished

    def _offer_work(self) -> None:
        idle, self._idle = self._idle, {}
        for shift in idle:
            self._advance(shift)

    def _advance(self, shift: Shift) -> None:
        if shift.awaited or shift.retired:
            return
        shift.order = shift.order or self._schedule.ask(shift.crew)
        if (order := shift.order) is None:
            self._idle[shift] = None
        else:
            shift.trial = self._new_trial(shift, order)
            shift.awaited = {shift.crew.uuids[0]}
            self._under_way += 1
            self._recorder(TrialStarted(shift.crew.gpus, order.workload.name, order.setting))
            self._session.submit(shift.crew.uuids, shift.trial)

    def _new_trial(self, shift: Shift, order: Order) -> Trial:
        shift.trials_begun += 1
        trial_id = f"{self._recorder.trial_prefix}c{shift.crew.number}-t{shift.trials_begun:05d}"
        return Trial(
            trial_id,
            order.workload,
            order.setting,
            self._config,
            seed=zlib.crc32(f"{self._layout.seed} {trial_id}".encode()),
            is_default=order.is_default,
            phase=order.phase,
            started_at=datetime.now(UTC),
            send_every_s=max(0.5, len(self._layout.recipes) / _BATCHES_PER_S),
            must_be_free=self._session.must_be_free,
            forced=self._layout.plan.force,
            outlives_lease=self._once_only,
        )

    def _on_finished(self, shift: Shift, event: Finished) -> pa.RecordBatch | None:
        """The rows to store for the shift's order, if that is now done with."""
        shift.awaited.discard(event.gpu_uuid)
        shift.error = shift.error or event.error
        if shift.awaited:
            return None
        error, shift.error = shift.error, None
        trial, shift.trial = shift.trial, None
        self._under_way -= trial is not None
        if shift.retired:
            if isinstance(error, RestoreError):
                self._session.unrestored.append(error)
        elif trial is None and isinstance(error, WorkloadFailedError):  # after `finish_job`
            self.child_exit_code = error.child_exit_code or self.child_exit_code
            self._recorder(Note(error.cause))
        elif error is not None:
            self._on_fault(shift, trial, error)
        elif (rows := event.batch()) is not None:
            shift.faults_in_a_row = 0
            has_failed = rows.column("status")[0].as_py() == Status.FAILED
            if has_failed and self._takes_back(shift, is_loss=False):
                self._recorder(Note(f"{rows.column('reason')[0]} It is tried once more."))
                return None
            self.child_exit_code = event.child_exit_code or self.child_exit_code
            self._measured += 1
            return rows
        return None

    def _on_fault(self, shift: Shift, trial: Trial | None, error: WattsweepError) -> None:
        shift.faults_in_a_row += 1
        if trial is None or self._once_only or isinstance(error, _FATAL_TO_A_CREW):
            self._retire(shift, error)
            return
        is_loss = isinstance(error, LeaseExpiredError | AgentLostError)
        if not self._takes_back(shift, is_loss=is_loss):
            self._store([(shift, shift.unmeasured(trial, Status.FAILED, str(error)))])
        if shift.faults_in_a_row >= _FAULTS_TO_SET_ASIDE:
            self._retire(shift, error)
        elif is_loss:
            self._recorder(Note(f"{error.cause} The point in flight is discarded."))
            self._ask_each(shift, self._session.revival)

    def _takes_back(self, shift: Shift, *, is_loss: bool) -> bool:
        """Whether the order gets another try. Unbounded, one could bring down crew after crew."""
        order = shift.order
        assert order is not None
        key = (self._point_of(shift.crew, order), is_loss)
        self._tries[key] += 1
        most = _TRIES_AFTER_LOSS if is_loss else _TRIES_AFTER_FAILURE if self._sharing else 1
        if self._tries[key] >= most:
            return False
        # Later rather than now, so that faults in a row tell a bad GPU from a bad point.
        if self._sharing:
            self._sharing.defer(shift.crew, order)
            shift.order = None
        return True

    def _point_of(self, crew: Crew, order: Order) -> object:
        is_own = order.is_default or self._layout.plan.each_gpu
        return order.workload.name, order.setting, crew if is_own else crew.gpus[0].model

    def _store(self, outcomes: Sequence[tuple[Shift, pa.RecordBatch]]) -> None:
        trials = self._recorder.add_trials([rows for _, rows in outcomes])
        self._done += len(trials)
        for (shift, _), points in zip(outcomes, trials, strict=True):
            assert shift.order is not None
            self._schedule.tell(shift.crew, shift.order, points)
            for is_loss in (False, True) if self._tries else ():  # a default comes round again
                del self._tries[self._point_of(shift.crew, shift.order), is_loss]
            shift.order = None

    def _retire(self, shift: Shift, error: WattsweepError) -> None:
        shift.retired, self._recorder.is_whole = True, False
        if isinstance(error, RestoreError):
            self._session.unrestored.append(error)
        self.child_exit_code = getattr(error, "child_exit_code", None) or self.child_exit_code
        indices = ", ".join(str(gpu.index) for gpu in shift.crew.gpus)
        self._recorder(Note(f"GPU {indices} on {shift.crew.gpus[0].node} is set aside. {error}"))
        self._schedule.retire(shift.crew, shift.order, str(error))
        shift.order = None
        self._ask_each(shift, Release())
        for uuid in shift.crew.uuids:
            self._recorder(GpuReleased(uuid))

    def _ask_each(self, shift: Shift, request: Request) -> None:
        shift.awaited = set(shift.crew.uuids)
        for uuid in shift.crew.uuids:
            self._session.submit((uuid,), request)

    def _report(self) -> None:
        dropped = self._schedule.take_dropped()
        self._done += len(dropped)
        for start in range(0, len(dropped), _MOST_EVENTS_AT_ONCE):
            self._recorder.add_trials(
                [self._rows_of(drop) for drop in dropped[start : start + _MOST_EVENTS_AT_ONCE]]
            )
        left = self._schedule.trials_left + self._under_way
        pace_s = (time.monotonic() - self._began_s) / self._measured if self._measured else None
        self._recorder(Headway(self._done, self._done + left, pace_s and pace_s * left))

    def _rows_of(self, drop: Dropped) -> pa.RecordBatch:
        shift = self._shifts[drop.crew]
        return shift.unmeasured(self._new_trial(shift, drop.order), drop.status, drop.reason)
