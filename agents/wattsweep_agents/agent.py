"""The agent: a plain class that owns one GPU and serves a driver's requests, one at a time."""

import random
import threading
from collections.abc import Sequence
from dataclasses import replace

from wattsweep_agents.backends.backend import GpuRecipe
from wattsweep_agents.messages import (
    Acquire,
    Emit,
    Finished,
    FinishJob,
    Inspect,
    Printed,
    Release,
    Request,
    Trial,
    to_ipc,
)
from wattsweep_agents.meter.defaults import DefaultClocks
from wattsweep_agents.meter.rows import measured_point
from wattsweep_agents.meter.settling import CLOCK_POLL_S, LONGEST_SWITCH_S
from wattsweep_agents.seat import Seat
from wattsweep_agents.station import Post, Station
from wattsweep_agents.tenants import gpu_in_use, process_list
from wattsweep_agents.trial_rig import CancelledError, TrialRig
from wattsweep_core.errors import (
    WattsweepError,
    WorkloadFailedError,
    WorkloadSkippedError,
)
from wattsweep_core.flags import Flag
from wattsweep_core.point import Point, Status
from wattsweep_core.schema import points_to_batch
from wattsweep_core.setting import AS_FOUND, Setting
from wattsweep_core.specs import WorkloadSpec

# In a longer window, a second or two at the wrong clock is lost in the interval.
_LONGEST_REPEATED_S = 200.0


class Agent:
    def __init__(self, recipe: GpuRecipe) -> None:
        self.info = recipe.info
        points_to_batch([])  # Arrow's first conversion imports a lot; not during a measurement
        self._gpu = recipe.open()
        self.station = Station(self._gpu, self.info)
        self._seat: Seat | None = None
        self._defaults = DefaultClocks()
        self._cancel = threading.Event()

    def perform(self, request: Request, peers: Sequence[Post], emit: Emit) -> Finished:
        """`peers` are the other GPUs of the group that this agent leads."""
        posts = [self.station, *peers]
        try:
            match request:
                case Inspect():
                    return Finished(self.info.uuid, note=self._inspect(request))
                case Acquire():
                    self.station.acquire(request.owner, request.lease_s)
                case Trial():
                    return self._run(request, posts, emit)
                case FinishJob():
                    self._finish_job(request, posts, emit)
                case Release():
                    self._release()
        except WattsweepError as error:
            return Finished(self.info.uuid, error=error)
        return Finished(self.info.uuid)

    def cancel(self) -> None:
        """Call off the present trial and any later one. Safe from any thread."""
        self._cancel.set()

    def _inspect(self, request: Inspect) -> str | None:
        """Returns a note on the other processes that are on the GPU."""
        tenants = self.station.find_tenants() if request.finds_tenants else frozenset()
        if tenants and request.must_be_free:
            raise gpu_in_use(self.info, tenants)
        for spec in request.workloads:
            self._gpu.check_can_run(spec)
        for setting in request.rehearsals:
            self._rehearse(setting)
        if request.rehearsals:
            self._rehearse(AS_FOUND)
        if tenants:
            return (
                f"Another program is using {self.info.label} (processes: {process_list(tenants)}). "
                "Its energy is counted with the workload's."
            )
        if request.finds_tenants and (residents := self.station.idle_residents()):
            return f"Idle processes ({process_list(residents)}) are ignored while they stay idle."
        return None

    def _rehearse(self, setting: Setting) -> None:
        """Waiting for the clocks shows how long this GPU takes to switch."""
        station = self.station
        station.apply(setting)
        deadline_s = station.clock.now_s() + LONGEST_SWITCH_S
        while not station.clock_state().arrived and station.clock.now_s() < deadline_s:
            if self._cancel.is_set():
                break
            station.clock.sleep(CLOCK_POLL_S)

    def _release(self) -> None:
        # The GPU first: a job may take its time to end.
        try:
            self.station.release()
        finally:
            self._vacate()

    def _vacate(self) -> None:
        seat, self._seat = self._seat, None
        if seat is not None:
            seat.close()

    def _seat_for(self, spec: WorkloadSpec, posts: Sequence[Post]) -> Seat:
        if self._seat is None or self._seat.spec != spec:
            self._vacate()
            self._seat = Seat(self._gpu, spec, posts)
        return self._seat

    def _run(self, trial: Trial, posts: Sequence[Post], emit: Emit) -> Finished:
        blanks = [trial.blank_point(post.describe()[0]) for post in posts]
        child_exit_code = None
        try:
            points = self._measure(trial, blanks, posts, emit)
        except CancelledError:
            raise  # a Release follows, which puts the GPU back before it ends the job
        except BaseException as error:
            # After any fault the job is replaced: a CUDA error sticks to its process.
            if self._seat is not None and (text := self._seat.take_output()):
                emit(Printed(text))
            self._vacate()
            if not isinstance(error, WorkloadFailedError | WorkloadSkippedError):
                raise
            for post in posts:
                post.take_trace()  # a lost GPU fails its workload too, and is the real cause
            status = Status.SKIPPED
            if isinstance(error, WorkloadFailedError):
                status, child_exit_code = Status.FAILED, error.child_exit_code
            points = [replace(blank, status=status, reason=str(error)) for blank in blanks]
        return Finished(self.info.uuid, to_ipc(points_to_batch(points)), None, child_exit_code)

    def _measure(
        self, trial: Trial, blanks: Sequence[Point], posts: Sequence[Post], emit: Emit
    ) -> list[Point]:
        seat = self._seat_for(trial.workload, posts)
        rig = TrialRig(posts, seat, self.station.clock, emit, self._cancel, trial.send_every_s)
        if trial.must_be_free and trial.setting != AS_FOUND:
            rig.require_no_tenant()
        rig.begin(
            trial.setting,
            trial.trial_id,
            outlives_lease=trial.outlives_lease,
            sharp=trial.config.sharp_ticks,
        )
        rng = random.Random(trial.seed)
        points = self._measure_once(trial, blanks, posts, seat, rig, rng)
        came_late = any(post.clock_state().arrived for post in rig.began_unsettled)
        is_doubtful = came_late or any(
            self._defaults.departs(point)
            or (Flag.NOT_APPLIED in point.flags and post.clock_state().arrived and held)
            for point, post, held in zip(points, posts, rig.setting_held, strict=True)
        )
        is_short = (points[0].window_s or 0.0) < _LONGEST_REPEATED_S
        if is_doubtful and is_short and seat.can_be_measured_again:
            points = self._measure_once(trial, blanks, posts, seat, rig, rng)
        for point in points:
            self._defaults.remember(point)
        return points

    def _measure_once(
        self,
        trial: Trial,
        blanks: Sequence[Point],
        posts: Sequence[Post],
        seat: Seat,
        rig: TrialRig,
        rng: random.Random,
    ) -> list[Point]:
        outcome = seat.measure(rig, trial.config, rng)
        gpu_time_s = rig.now_s() - rig.origin_s
        traces = rig.traces()
        rig.make_round(last=True)  # discards the point if the lease ran out under it
        points = []
        for position, (gpu, post, blank) in enumerate(zip(rig.gpus, posts, blanks, strict=True)):
            flags = []
            if rig.shared[position]:
                flags.append(Flag.SHARED if trial.forced else Flag.OTHER_TENANT)
            if not rig.setting_held[position]:
                flags.append(Flag.NOT_APPLIED)
            point = replace(blank, gpu_time_s=gpu_time_s)
            if work := seat.work:
                point = replace(
                    point,
                    work_operations=work.total_operations,
                    work_bytes=work.total_bytes,
                    work_items=work.items,
                    work_item=work.item,
                )
            profile = rig.profiles[position]
            measurement, trace = outcome.measurements[position], traces[position]
            point = measured_point(
                gpu, profile, point, measurement, outcome, trace, trial.config.precision, flags
            )
            if self._defaults.kept_old_clocks(gpu, point, post.clock_state()):
                point = replace(point, flags=tuple(dict.fromkeys((Flag.NOT_APPLIED, *point.flags))))
            points.append(point)
        return points

    def _finish_job(self, request: FinishJob, posts: Sequence[Post], emit: Emit) -> None:
        if self._seat is not None:
            rig = TrialRig(posts, self._seat, self.station.clock, emit, self._cancel)
            rig.begin(request.setting, None, outlives_lease=True)
            self._seat.run_to_end(rig)
            rig.make_round(last=True)
