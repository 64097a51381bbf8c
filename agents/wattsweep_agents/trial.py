"""Runs one trial on a group of GPUs: applies the settings, polls the GPUs, and makes the points."""

import random
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from wattsweep_agents.host.share import Spans, with_host
from wattsweep_agents.local_gpu import GpuHandle, HeldGpu
from wattsweep_agents.messages import Emit, Noted, Printed, RunTrial
from wattsweep_agents.meter.measurement import Pause
from wattsweep_agents.meter.points import (
    DefaultClocks,
    flagged,
    measured_point,
)
from wattsweep_agents.meter.settling import CLOCK_POLL_S
from wattsweep_agents.monitored_gpu import MonitoredGpu
from wattsweep_agents.running_workload import RunningWorkload
from wattsweep_agents.sampling.trace import Trace
from wattsweep_agents.tenants import UTILIZATION_LAG_S, gpu_in_use
from wattsweep_core.clock import RealClock
from wattsweep_core.errors import WattsweepError, WorkloadFailedError
from wattsweep_core.flags import Flag
from wattsweep_core.phases import lowest_of
from wattsweep_core.point import Phase, Point, Status
from wattsweep_core.quantities import rough_duration
from wattsweep_core.setting import DEFAULT, Setting
from wattsweep_core.threads import side_by_side

_ROUND_S = 0.25
_NAP_S = 0.05
_KEPT_WHOLE_S = 900.0
# In a longer window, a second or two at the wrong clock is lost in the interval.
_LONGEST_REPEATED_S = 200.0

_Result = TypeVar("_Result")


class CancelledError(WattsweepError):
    """The coordinator called the trial off."""


class TrialMonitor:
    """The MeterInput of one group. The leader's own GPU comes first, and peers are polled once
    a round.
    """

    def __init__(
        self,
        leader: HeldGpu,
        peers: Sequence[GpuHandle],
        workload: RunningWorkload,
        emit: Emit,
        cancel: threading.Event,
        trial: RunTrial,
    ) -> None:
        self._leader, self._clock = leader, leader.clock
        self._gpus = [MonitoredGpu(handle, trial, self._clock) for handle in (leader, *peers)]
        self.failure: WorkloadFailedError | None = None  # of a command that was still measured
        self.profiles = [gpu.profile for gpu in self._gpus]
        self._workload, self._emit, self._cancel, self._trial = workload, emit, cancel, trial
        self._real_time = isinstance(self._clock, RealClock)
        self._pauses: list[Pause] = []
        self._has_switched = False
        self._origin_s = self._round_due_s = self._sent_s = self._outlined_s = self.now_s()

    def apply(self, settings: Mapping[str, Setting]) -> None:
        trial = self._trial
        if trial.must_be_free and set(settings.values()) != {DEFAULT}:
            self._require_no_tenant()
        for gpu in self._gpus:
            gpu.wanted = settings[gpu.info.uuid]
        self._for_each(lambda gpu: gpu.begin(self._setting_of(gpu)))

    def switch(self, setting: Setting) -> None:
        """Change the job's GPUs within the trial, and keep its samples. It does not wait.

        The lowest of the trial's own settings stands for all of them, each on its GPU.
        """
        self._has_switched, own = True, self._trial.settings
        is_own = setting == lowest_of(own.values())
        for gpu in self._gpus:
            gpu.wanted = own[gpu.info.uuid] if is_own else setting
        self._for_each(lambda gpu: gpu.setting.switch(self._setting_of(gpu)))

    def outline(self, start_s: float, end_s: float) -> None:
        for gpu, trace in zip(self._gpus, self.traces(), strict=True):
            gpu.kept = [trace.outlined(start_s, end_s)]

    def measure(self, defaults: DefaultClocks) -> list[Point]:
        """A point for each GPU, and then the rows of the job's pauses.

        A point that may have run at other clocks is measured once more.
        """
        rng = random.Random(self._trial.seed)
        points = self._measure_once(self._trial, defaults, rng)
        is_doubtful = False
        for gpu, point in zip(self._gpus, points, strict=True):
            was_missed = Flag.NOT_APPLIED in point.flags and gpu.setting.was_followed
            was_late = gpu.began_unsettled or was_missed
            is_doubtful |= (was_late and gpu.clocks.arrived) or defaults.departs(point)
        is_short = (points[0].window_s or 0.0) < _LONGEST_REPEATED_S
        if is_doubtful and is_short and not self.failure and self._workload.can_be_measured_again:
            points = self._measure_once(self._trial, defaults, rng)
        points = [defaults.judged(point) for point in points]
        if points[0].per == "step":
            rows = self._workload.pause_rows
            points += rows.of_trial(
                self._pauses, points, self.traces(), self.profiles, self.with_host
            )
        return points

    def with_host(self, point: Point, spans_s: Spans) -> Point:
        """With its GPU's share of its node's host, over these spans of the leader's clock."""
        gpu = next(gpu for gpu in self._gpus if gpu.info.uuid == point.gpu_uuid)
        return with_host(point, (gpu.handle if gpu.is_remote else self._leader).host_power(spans_s))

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
        self._gpus[0].keep(self._leader.take_trace())
        for gpu in self._gpus:
            gpu.kept = [Trace.join(gpu.kept or [Trace()])]
        return [gpu.kept[0] for gpu in self._gpus]

    def wait_for_clocks(self, timeout_s: float) -> None:
        """A GPU whose clocks never arrive is measured all the same, and its point is flagged."""
        began_s = self.now_s()
        for gpu in self._gpus:
            while not (clocks := gpu.poll().clocks).arrived:
                if self.now_s() - began_s >= timeout_s + 2 * clocks.slowest_switch_s:
                    break
                self.wait(CLOCK_POLL_S)
            gpu.began_unsettled = not clocks.arrived

    def poll(self, *, last: bool = False) -> None:
        """One round: send what is new, and raise if a GPU is lost or has lost its setting."""
        self._round_due_s = self.now_s() + _ROUND_S
        if text := self._workload.take_output():
            self._emit(Printed(text))
        for text in self._workload.take_notes():
            self._emit(Noted(text))
        # A hung sampler must show now, or points without power are stored until the lease ends.
        await_sampler = last and self._real_time and not self._trial.outlives_lease
        listings = [gpu.poll(await_sampler=await_sampler).processes for gpu in self._gpus]
        found = self._workload.tenants(listings, self._clock)
        for gpu, tenants in zip(self._gpus, found, strict=True):
            gpu.had_tenant |= bool(tenants)
        self._report_gaps()
        if not last:
            self._workload.observe(listings, self.now_s())
            self._keep_settings()
            self._bound_memory()
        if last or self.now_s() - self._sent_s >= self._trial.send_every_s:
            self._send_samples(last)

    def _for_each(self, call: Callable[[MonitoredGpu], _Result]) -> list[_Result]:
        """GPUs on other nodes are asked side by side, so that they change together."""
        if self._gpus[0].is_remote:
            return side_by_side([partial(call, gpu) for gpu in self._gpus])
        return [call(gpu) for gpu in self._gpus]

    def _measure_once(
        self, trial: RunTrial, defaults: DefaultClocks, rng: random.Random
    ) -> list[Point]:
        measured = self._workload.measure(self, trial, rng)
        gpu_time_s, self.failure = self.now_s() - self._origin_s, measured.failure
        self._pauses += measured.pauses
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
            point = self.with_host(point, measurement.spans_s)
            points.append(self._with_flags(gpu, point, defaults))
        return points

    def _with_flags(self, gpu: MonitoredGpu, point: Point, defaults: DefaultClocks) -> Point:
        was_switched = self._has_switched and point.per == "execution"
        point = gpu.with_flags(point, defaults, was_switched=was_switched)
        never_worked = self._workload.idle_gpus.has_never_worked(self._gpus.index(gpu))
        if self._is_idle(gpu) or (never_worked and point.per == "step"):
            point = flagged(point, Flag.IDLE_GPU)
        # An execution's figures are the job's own. A trial of steps is only there to be compared.
        if point.per != "execution" and any(other.setting.has_lapsed for other in self._gpus):
            point = replace(point, status=Status.FAILED, reason="The setting lapsed during it.")
        return point

    def _is_idle(self, gpu: MonitoredGpu) -> bool:
        return self._workload.idle_gpus.is_idle(self._gpus.index(gpu))

    def _setting_of(self, gpu: MonitoredGpu) -> Setting:
        if self._is_idle(gpu) and gpu.wanted != DEFAULT:
            gpu.was_left_out = True
            return DEFAULT
        return gpu.wanted

    def _keep_settings(self) -> None:
        """Follows which GPUs are idle, and takes lost leases again once the driver answers."""
        regained: dict[str, float] = {}
        for gpu in self._gpus:
            held = gpu.setting
            held.switch(self._setting_of(gpu))
            lapse = held.lapse
            if lapse and gpu.sensors_answer and held.take_again(self.now_s()) and held.has_lapsed:
                regained[lapse.cause] = self.now_s() - held.confirmed_s
        if regained:
            self._emit(
                Noted(
                    f"{next(iter(regained))} The job ran at the default for up to "
                    f"{rough_duration(max(regained.values()))}, and has its setting again."
                )
            )

    def _report_gaps(self) -> None:
        if gap_s := max(gpu.untold_gap_s for gpu in self._gpus):
            for gpu in self._gpus:
                gpu.untold_gap_s = 0.0
            length = rough_duration(gap_s)
            self._emit(Noted(f"The sensors were not read for {length}, so the samples have a gap."))

    def _require_no_tenant(self) -> None:
        for _ in range(2):  # a process that is new takes a second look
            listings = self._for_each(lambda gpu: gpu.poll(list_processes=True).processes)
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
                now = gpu.poll(list_processes=True).processes
                if now.is_loaded and now.listed & gpu.idle_residents:
                    raise gpu_in_use(gpu.info, now.listed & gpu.idle_residents)

    def _send_samples(self, last: bool) -> None:
        """Those of the user's own job are thinned, or weeks would fill the disk."""
        trial, self._sent_s = self._trial, self.now_s()
        age_s = self._sent_s - self._origin_s if trial.outlives_lease else 0.0
        if trial.phase is Phase.HOLD:
            age_s = self._sent_s - self._workload.opened_s
        for gpu in self._gpus:
            if samples := gpu.take_samples(self._origin_s, age_s, last=last):
                self._emit(samples)

    def _bound_memory(self) -> None:
        """For a job that makes no step for hours. Executions are outlined by their meter."""
        before_s = self.now_s() - _KEPT_WHOLE_S
        if self._workload.makes_steps and before_s - self._outlined_s > _KEPT_WHOLE_S:
            self.outline(self._origin_s, before_s)
            self._outlined_s = before_s
