"""One GPU during one trial: its samples, its setting, and what went wrong with either."""

from wattsweep_agents.held_setting import HeldSetting
from wattsweep_agents.local_gpu import GpuHandle, GpuReport
from wattsweep_agents.messages import RunTrial, Samples, to_ipc
from wattsweep_agents.meter.points import DefaultClocks, flagged, without_clock_flags
from wattsweep_agents.meter.settling import ClockState
from wattsweep_agents.sampling.outbox import SampleOutbox
from wattsweep_agents.sampling.trace import Trace
from wattsweep_core.clock import Clock
from wattsweep_core.flags import Flag
from wattsweep_core.point import Point
from wattsweep_core.setting import DEFAULT, Setting

_SHORTEST_GAP_S = 5.0  # between two samples


class MonitoredGpu:
    """`clock` is that of the group's leader."""

    def __init__(self, handle: GpuHandle, trial: RunTrial, clock: Clock) -> None:
        self.handle, self._trial, self._clock = handle, trial, clock
        self.info, self.profile, self.idle_residents, _, self.is_remote = handle.describe()
        self._sampled_s = now_s = clock.now_s()
        self.clocks = ClockState(True, 0.0, DEFAULT)
        self.began_unsettled = False  # its clocks were waited for in vain
        self.setting = HeldSetting(handle, now_s, outlives_lease=trial.outlives_lease)
        self.wanted = DEFAULT
        self.was_left_out = False  # of the setting, because the job left it idle
        self.had_tenant = self._had_gap = False
        self.untold_gap_s = 0.0
        self.kept: list[Trace] = []
        self._outbox = SampleOutbox(now_s)

    @property
    def sensors_answer(self) -> bool:
        return self._clock.now_s() - self._sampled_s < _SHORTEST_GAP_S

    def begin(self, setting: Setting) -> None:
        self.setting.begin(setting, sharp=self._trial.config.sharp_ticks)
        self._sampled_s = now_s = self._clock.now_s()
        self.kept, self._outbox = [], SampleOutbox(now_s)

    def poll(self, *, list_processes: bool = False, await_sampler: bool = False) -> GpuReport:
        report = self.handle.poll(list_processes, await_sampler)
        self.clocks = report.clocks
        self.keep(report.trace)
        self.setting.check(report.lease_error, self._clock.now_s())
        return report

    def keep(self, trace: Trace) -> None:
        for time_s in trace.column("time_s").tolist() if self._trial.outlives_lease else ():
            if (gap_s := time_s - self._sampled_s) >= _SHORTEST_GAP_S:
                self._had_gap, self.untold_gap_s = True, max(self.untold_gap_s, gap_s)
            self._sampled_s = time_s
        self.kept.append(trace)
        self._outbox.add(trace)

    def take_samples(self, origin_s: float, age_s: float, *, last: bool) -> Samples | None:
        """The greater `age_s`, the fewer are stored. Their times count from `origin_s`."""
        new, due = self._outbox.take(self._clock.now_s(), age_s, last=last)
        if not len(new.samples) + len(due.samples):
            return None
        ipc = b""
        if len(due.samples):
            ipc = to_ipc(due.to_batch(self._trial.trial_id, self.info, origin_s))
        return Samples(self.info.uuid, ipc, *(new if len(new.samples) else due).latest())

    def with_flags(self, point: Point, defaults: DefaultClocks, *, was_switched: bool) -> Point:
        held = self.setting
        if self.had_tenant:
            point = flagged(point, Flag.SHARED if self._trial.forced else Flag.OTHER_TENANT)
        if not held.was_followed or defaults.kept_old_clocks(self.info, point, self.clocks):
            point = flagged(point, Flag.NOT_APPLIED)
        if self._had_gap:
            point = flagged(point, Flag.SENSOR_GAP)
        if self.was_left_out or held.has_lapsed or was_switched:
            point = without_clock_flags(point)
        return flagged(point, Flag.SETTING_LAPSED) if held.has_lapsed else point
