"""Runs one trial on a group of GPUs: applies the settings, polls the GPUs, and makes the points."""

import random
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace

from wattsweep_agents.local_gpu import GpuHandle, GpuReport, LocalGpu
from wattsweep_agents.messages import Emit, Printed, RunTrial, Samples, to_ipc
from wattsweep_agents.meter.points import DefaultClocks, flagged, measured_point
from wattsweep_agents.meter.settling import CLOCK_POLL_S, ClockState
from wattsweep_agents.running_workload import RunningWorkload
from wattsweep_agents.sampling.trace import Trace
from wattsweep_agents.tenants import UTILIZATION_LAG_S, gpu_in_use
from wattsweep_core.clock import RealClock
from wattsweep_core.errors import WattsweepError
from wattsweep_core.flags import Flag
from wattsweep_core.point import Point
from wattsweep_core.setting import DEFAULT, Setting

_ROUND_S = 0.25
_NAP_S = 0.05
_OFFSETS_KEPT = 40
# In a longer window, a second or two at the wrong clock is lost in the interval.
_LONGEST_REPEATED_S = 200.0


class CancelledError(WattsweepError):
    """The coordinator called the trial off."""


class _MonitoredGpu:
    def __init__(self, handle: GpuHandle) -> None:
        self.handle = handle
        self.info, self.profile, self.idle_residents, _ = handle.describe()
        self.clocks = ClockState(True, 0.0, DEFAULT)
        self.began_unsettled = False  # its clocks were waited for in vain
        self.setting_held = True
        self.had_tenant = False
        self.kept: list[Trace] = []
        self.unsent: list[Trace] = []
        self.clock_leads_s: deque[float] = deque(maxlen=_OFFSETS_KEPT)


class TrialMonitor:
    """The MeterInput of one group. The leader's own GPU comes first, and peers are polled once
    a round. Without a `trial_id`, samples are neither kept nor sent.
    """

    def __init__(
        self,
        leader: LocalGpu,
        peers: Sequence[GpuHandle],
        workload: RunningWorkload,
        emit: Emit,
        cancel: threading.Event,
        trial: RunTrial | None,
    ) -> None:
        self._leader, self._clock = leader, leader.clock
        self._gpus = [_MonitoredGpu(handle) for handle in (leader, *peers)]
        self.profiles = [gpu.profile for gpu in self._gpus]
        self._workload, self._emit, self._cancel, self._trial = workload, emit, cancel, trial
        self._outlives_lease = trial is None or trial.outlives_lease
        self._real_time = isinstance(self._clock, RealClock)
        self._origin_s = self._round_due_s = self._sent_s = self.now_s()

    def apply(self, settings: Mapping[str, Setting]) -> None:
        trial = self._trial
        if trial and trial.must_be_free and set(settings.values()) != {DEFAULT}:
            self._require_no_tenant()
        sharp = trial is not None and trial.config.sharp_ticks
        for gpu in self._gpus:
            gpu.setting_held = gpu.handle.begin_trial(settings[gpu.info.uuid], sharp)
            gpu.kept, gpu.unsent = [], []

    def measure(self, defaults: DefaultClocks) -> list[Point]:
        """A point for each GPU. One that may have run at other clocks is measured once more."""
        assert self._trial is not None
        rng = random.Random(self._trial.seed)
        points = self._measure_once(self._trial, defaults, rng)
        is_doubtful = False
        for gpu, point in zip(self._gpus, points, strict=True):
            was_late = gpu.began_unsettled or (Flag.NOT_APPLIED in point.flags and gpu.setting_held)
            is_doubtful |= (was_late and gpu.clocks.arrived) or defaults.departs(point)
        is_short = (points[0].window_s or 0.0) < _LONGEST_REPEATED_S
        if is_doubtful and is_short and self._workload.can_be_measured_again:
            points = self._measure_once(self._trial, defaults, rng)
        return [defaults.judged(point) for point in points]

    def now_s(self) -> float:
        return self._clock.now_s()

    def wait(self, duration_s: float) -> None:
        if self._cancel.is_set():
            raise CancelledError("The trial was called off.")
        if not self._real_time:
            self._clock.sleep(duration_s)
            return
        end_s = self.now_s() + duration_s
        # Rounds come first, so that the meter is woken on time.
        if self.now_s() >= self._round_due_s:
            self.poll()
        self._clock.sleep(min(end_s - self.now_s(), _NAP_S))
        while (left_s := end_s - self.now_s()) > 0:
            self.wait(min(left_s, _NAP_S))

    def traces(self) -> Sequence[Trace]:
        self._keep(self._gpus[0], self._leader.take_trace())
        for gpu in self._gpus:
            gpu.kept = [Trace.join(gpu.kept or [Trace()])]
        return [gpu.kept[0] for gpu in self._gpus]

    def wait_for_clocks(self, timeout_s: float) -> None:
        """A GPU whose clocks never arrive is measured all the same, and its point is flagged."""
        began_s = self.now_s()
        for gpu in self._gpus:
            while not (clocks := self._poll_gpu(gpu).clocks).arrived:
                if self.now_s() - began_s >= timeout_s + 2 * clocks.slowest_switch_s:
                    break
                self.wait(CLOCK_POLL_S)
            gpu.began_unsettled = not clocks.arrived

    def poll(self, *, last: bool = False) -> None:
        """One round: send what is new, and raise if a GPU is lost or has lost its setting."""
        self._round_due_s = self.now_s() + _ROUND_S
        if text := self._workload.take_output():
            self._emit(Printed(text))
        # A hung sampler must show now, or points without power are stored until the lease ends.
        await_sampler = last and self._real_time and not self._outlives_lease
        reports = [self._poll_gpu(gpu, await_sampler=await_sampler) for gpu in self._gpus]
        found = self._workload.tenants([report.processes for report in reports], self._clock)
        for gpu, tenants in zip(self._gpus, found, strict=True):
            gpu.had_tenant |= bool(tenants)
        if self._trial and (last or self.now_s() - self._sent_s >= self._trial.send_every_s):
            self._send_samples(self._trial.trial_id)

    def _measure_once(
        self, trial: RunTrial, defaults: DefaultClocks, rng: random.Random
    ) -> list[Point]:
        measured = self._workload.measure(self, trial.config, rng)
        gpu_time_s = self.now_s() - self._origin_s
        self.poll(last=True)  # discards the point if the lease ran out under it
        points = []
        for gpu, trace, measurement in zip(
            self._gpus, self.traces(), measured.measurements, strict=True
        ):
            point = replace(trial.blank_point(gpu.info), gpu_time_s=gpu_time_s)
            if work := self._workload.work:
                point = replace(
                    point,
                    work_operations=work.total_operations,
                    work_bytes=work.total_bytes,
                    work_items=work.items,
                    work_item=work.item,
                )
            point = measured_point(
                gpu.info, gpu.profile, point, measurement, measured, trace, trial.config.precision
            )
            if gpu.had_tenant:
                point = flagged(point, Flag.SHARED if trial.forced else Flag.OTHER_TENANT)
            if not gpu.setting_held or defaults.kept_old_clocks(gpu.info, point, gpu.clocks):
                point = flagged(point, Flag.NOT_APPLIED)
            points.append(point)
        return points

    def _require_no_tenant(self) -> None:
        for _ in range(2):  # a process that is new takes a second look
            listings = [self._poll_gpu(gpu, list_processes=True).processes for gpu in self._gpus]
            found = self._workload.tenants(listings, self._clock)
            for gpu, tenants in zip(self._gpus, found, strict=True):
                if tenants:
                    raise gpu_in_use(gpu.info, tenants)
            if not self._workload.is_unsure_of_tenants:
                break
        # Where the driver does not tell who works, a resident shows only in load that is not ours.
        unknown = [g for g, own in zip(self._gpus, listings, strict=True) if own.busy is None]
        if any(gpu.idle_residents for gpu in unknown) and not self._workload.works_between_trials:
            self.wait(UTILIZATION_LAG_S)
            for gpu in unknown:
                now = self._poll_gpu(gpu, list_processes=True).processes
                if now.is_loaded and now.listed & gpu.idle_residents:
                    raise gpu_in_use(gpu.info, now.listed & gpu.idle_residents)

    def _poll_gpu(
        self, gpu: _MonitoredGpu, *, list_processes: bool = False, await_sampler: bool = False
    ) -> GpuReport:
        report = gpu.handle.poll(list_processes, await_sampler)
        if gpu.info.node != self._gpus[0].info.node:
            # Each node counts from its own boot. The report that came quickest tells the lead best.
            gpu.clock_leads_s.append(report.now_s - self.now_s())
            report = report.shifted(-max(gpu.clock_leads_s))
        gpu.clocks = report.clocks
        self._keep(gpu, report.trace)
        if report.lease_error is not None:
            if not self._outlives_lease:
                raise report.lease_error
            gpu.setting_held = False
        return report

    def _keep(self, gpu: _MonitoredGpu, trace: Trace) -> None:
        if self._trial:
            gpu.kept.append(trace)
            gpu.unsent.append(trace)

    def _send_samples(self, trial_id: str) -> None:
        self._sent_s = self.now_s()
        for gpu in self._gpus:
            trace, gpu.unsent = Trace.join(gpu.unsent), []
            if len(trace.samples):
                batch = trace.to_batch(trial_id, gpu.info, self._origin_s)
                self._emit(Samples(gpu.info.uuid, to_ipc(batch), *trace.latest()))
