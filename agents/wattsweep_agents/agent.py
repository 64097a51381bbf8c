"""The agent: a plain class that owns one GPU and serves a driver's requests, one at a time."""

import random
import threading
from collections.abc import Sequence
from dataclasses import replace

from wattsweep_agents.backends.backend import GpuSpec
from wattsweep_agents.local_gpu import GpuHandle, LocalGpu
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
from wattsweep_agents.meter.points import DefaultClocks, measured_point
from wattsweep_agents.meter.settling import CLOCK_POLL_S, LONGEST_SWITCH_S
from wattsweep_agents.running_workload import RunningWorkload
from wattsweep_agents.tenants import gpu_in_use, process_list
from wattsweep_agents.trial import CancelledError, TrialMonitor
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
    def __init__(self, gpu_spec: GpuSpec) -> None:
        self.info = gpu_spec.info
        points_to_batch([])  # Arrow's first conversion imports a lot; not during a measurement
        self._gpu = gpu_spec.open()
        self.local_gpu = LocalGpu(self._gpu, self.info)
        self._workload: RunningWorkload | None = None
        self._defaults = DefaultClocks()
        self._cancel = threading.Event()

    def perform(self, request: Request, peers: Sequence[GpuHandle], emit: Emit) -> Finished:
        """`peers` are the other GPUs of the group that this agent leads."""
        handles = [self.local_gpu, *peers]
        try:
            match request:
                case Inspect():
                    return Finished(self.info.uuid, note=self._inspect(request))
                case Acquire():
                    self.local_gpu.acquire(request.owner, request.lease_s)
                case Trial():
                    return self._run(request, handles, emit)
                case FinishJob():
                    self._finish_job(request, handles, emit)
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
        tenants = self.local_gpu.find_tenants() if request.finds_tenants else frozenset()
        if tenants and request.must_be_free:
            raise gpu_in_use(self.info, tenants)
        for spec in request.workloads:
            self._gpu.check_can_run(spec)
        for setting in request.preflight_settings:
            self._try_setting(setting)
        if request.preflight_settings:
            self._try_setting(AS_FOUND)
        if tenants:
            return (
                f"Another program is using {self.info.label} (processes: {process_list(tenants)}). "
                "Its energy is counted with the workload's."
            )
        if request.finds_tenants and (residents := self.local_gpu.idle_residents()):
            return f"Idle processes ({process_list(residents)}) are ignored while they stay idle."
        return None

    def _try_setting(self, setting: Setting) -> None:
        """Waiting for the clocks shows how long this GPU takes to switch."""
        local_gpu = self.local_gpu
        local_gpu.apply(setting)
        deadline_s = local_gpu.clock.now_s() + LONGEST_SWITCH_S
        while not local_gpu.clock_state().arrived and local_gpu.clock.now_s() < deadline_s:
            if self._cancel.is_set():
                break
            local_gpu.clock.sleep(CLOCK_POLL_S)

    def _release(self) -> None:
        # The GPU first: a job may take its time to end.
        try:
            self.local_gpu.release()
        finally:
            self._vacate()

    def _vacate(self) -> None:
        workload, self._workload = self._workload, None
        if workload is not None:
            workload.close()

    def _workload_for(self, spec: WorkloadSpec, handles: Sequence[GpuHandle]) -> RunningWorkload:
        if self._workload is None or self._workload.spec != spec:
            self._vacate()
            self._workload = RunningWorkload(self._gpu, spec, handles)
        return self._workload

    def _run(self, trial: Trial, handles: Sequence[GpuHandle], emit: Emit) -> Finished:
        blanks = [trial.blank_point(handle.describe()[0]) for handle in handles]
        child_exit_code = None
        try:
            points = self._measure(trial, blanks, handles, emit)
        except CancelledError:
            raise  # a Release follows, which puts the GPU back before it ends the job
        except BaseException as error:
            # After any fault the job is replaced: a CUDA error sticks to its process.
            if self._workload is not None and (text := self._workload.take_output()):
                emit(Printed(text))
            self._vacate()
            if not isinstance(error, WorkloadFailedError | WorkloadSkippedError):
                raise
            for handle in handles:
                handle.take_trace()  # a lost GPU fails its workload too, and is the real cause
            status = Status.SKIPPED
            if isinstance(error, WorkloadFailedError):
                status, child_exit_code = Status.FAILED, error.child_exit_code
            points = [replace(blank, status=status, reason=str(error)) for blank in blanks]
        return Finished(self.info.uuid, to_ipc(points_to_batch(points)), None, child_exit_code)

    def _measure(
        self, trial: Trial, blanks: Sequence[Point], handles: Sequence[GpuHandle], emit: Emit
    ) -> list[Point]:
        workload = self._workload_for(trial.workload, handles)
        monitor = TrialMonitor(
            handles, workload, self.local_gpu.clock, emit, self._cancel, trial.send_every_s
        )
        if trial.must_be_free and trial.setting != AS_FOUND:
            monitor.require_no_tenant()
        monitor.begin(
            trial.setting,
            trial.trial_id,
            outlives_lease=trial.outlives_lease,
            sharp=trial.config.sharp_ticks,
        )
        rng = random.Random(trial.seed)
        points = self._measure_once(trial, blanks, handles, workload, monitor, rng)
        came_late = any(handle.clock_state().arrived for handle in monitor.began_unsettled)
        is_doubtful = came_late or any(
            self._defaults.departs(point)
            or (Flag.NOT_APPLIED in point.flags and handle.clock_state().arrived and held)
            for point, handle, held in zip(points, handles, monitor.setting_held, strict=True)
        )
        is_short = (points[0].window_s or 0.0) < _LONGEST_REPEATED_S
        if is_doubtful and is_short and workload.can_be_measured_again:
            points = self._measure_once(trial, blanks, handles, workload, monitor, rng)
        for point in points:
            self._defaults.remember(point)
        return points

    def _measure_once(
        self,
        trial: Trial,
        blanks: Sequence[Point],
        handles: Sequence[GpuHandle],
        workload: RunningWorkload,
        monitor: TrialMonitor,
        rng: random.Random,
    ) -> list[Point]:
        outcome = workload.measure(monitor, trial.config, rng)
        gpu_time_s = monitor.now_s() - monitor.origin_s
        traces = monitor.traces()
        monitor.poll(last=True)  # discards the point if the lease ran out under it
        points = []
        for position, (gpu, handle, blank) in enumerate(
            zip(monitor.gpus, handles, blanks, strict=True)
        ):
            flags = []
            if monitor.shared[position]:
                flags.append(Flag.SHARED if trial.forced else Flag.OTHER_TENANT)
            if not monitor.setting_held[position]:
                flags.append(Flag.NOT_APPLIED)
            point = replace(blank, gpu_time_s=gpu_time_s)
            if work := workload.work:
                point = replace(
                    point,
                    work_operations=work.total_operations,
                    work_bytes=work.total_bytes,
                    work_items=work.items,
                    work_item=work.item,
                )
            profile = monitor.profiles[position]
            measurement, trace = outcome.measurements[position], traces[position]
            point = measured_point(
                gpu, profile, point, measurement, outcome, trace, trial.config.precision, flags
            )
            if self._defaults.kept_old_clocks(gpu, point, handle.clock_state()):
                point = replace(point, flags=tuple(dict.fromkeys((Flag.NOT_APPLIED, *point.flags))))
            points.append(point)
        return points

    def _finish_job(self, request: FinishJob, handles: Sequence[GpuHandle], emit: Emit) -> None:
        if self._workload is not None:
            monitor = TrialMonitor(
                handles, self._workload, self.local_gpu.clock, emit, self._cancel
            )
            monitor.begin(request.setting, None, outlives_lease=True)
            self._workload.run_to_end(monitor)
            monitor.poll(last=True)
