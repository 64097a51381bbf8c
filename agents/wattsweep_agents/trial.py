"""Keeps watch over a trial while the meter waits, and streams its samples out."""

import threading
from collections.abc import Sequence

from wattsweep_agents.local_gpu import GpuHandle
from wattsweep_agents.messages import Emit, Printed, Samples, to_ipc
from wattsweep_agents.meter.settling import CLOCK_POLL_S
from wattsweep_agents.running_workload import RunningWorkload
from wattsweep_agents.sampling.trace import Trace
from wattsweep_agents.tenants import gpu_in_use
from wattsweep_core.clock import Clock, RealClock
from wattsweep_core.errors import LeaseExpiredError, WattsweepError
from wattsweep_core.setting import Setting

_ROUND_S = 0.25
_NAP_S = 0.05


class CancelledError(WattsweepError):
    """The driver called the trial off."""


class TrialMonitor:
    """A MeterInput over the handles of one group."""

    def __init__(
        self,
        handles: Sequence[GpuHandle],
        workload: RunningWorkload,
        clock: Clock,
        emit: Emit,
        cancel: threading.Event,
        send_every_s: float = 0.0,
    ) -> None:
        self.gpus, self.profiles = zip(*(handle.describe() for handle in handles), strict=True)
        self.shared = [False] * len(handles)  # whether each GPU had another tenant
        self.setting_held = [True] * len(handles)
        self.began_unsettled: list[GpuHandle] = []  # those whose clocks were waited for in vain
        self._handles = handles
        self._workload = workload
        self._clock = clock
        self._emit = emit
        self._cancel = cancel
        self._real_time = isinstance(clock, RealClock)
        self._trial_id: str | None = None
        self._outlives_lease = False
        self._kept: list[list[Trace]] = [[] for _ in handles]
        self._unsent: list[list[Trace]] = [[] for _ in handles]
        self._send_every_s = send_every_s
        self.origin_s = self._round_due_s = self._sent_s = clock.now_s()

    def require_no_tenant(self) -> None:
        for position, handle in enumerate(self._handles):
            tenants = self._workload.tenants(position, handle.processes(True), self.now_s())
            if not tenants and self._workload.is_unsure_of_tenants(position):
                tenants = self._workload.tenants(position, handle.processes(True), self.now_s())
            if tenants:
                raise gpu_in_use(self.gpus[position], tenants)

    def begin(
        self, setting: Setting, trial_id: str | None, *, outlives_lease: bool, sharp: bool = False
    ) -> None:
        """Apply the setting. Without a trial id, samples are neither kept nor sent."""
        self._trial_id, self._outlives_lease = trial_id, outlives_lease
        for handle in self._handles:
            handle.begin_trace(sharp)
        self.setting_held = [handle.apply(setting) for handle in self._handles]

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
        self._collect()
        for kept in self._kept:
            kept[:] = [Trace.join(kept)]
        return [kept[0] for kept in self._kept]

    def wait_for_clocks(self, timeout_s: float) -> None:
        """A GPU whose clocks never arrive is measured all the same, and its point is flagged."""
        began_s = self.now_s()
        self.began_unsettled = []
        for handle in self._handles:
            while not (state := handle.clock_state()).arrived:
                if self.now_s() - began_s >= timeout_s + 2 * state.slowest_switch_s:
                    self.began_unsettled.append(handle)
                    break
                self.wait(CLOCK_POLL_S)

    def poll(self, *, last: bool = False) -> None:
        """Send what is new, and raise if a GPU is lost or no longer holds the setting."""
        self._round_due_s = self.now_s() + _ROUND_S
        if text := self._workload.take_output():
            self._emit(Printed(text))
        self._collect()
        if last or self.now_s() - self._sent_s >= self._send_every_s:
            self._send_samples()
        for position, handle in enumerate(self._handles):
            if last and self._real_time and not self._outlives_lease:
                handle.check_sampler()  # or points without power would be stored until the lease ends
            try:
                handle.check_lease()
            except LeaseExpiredError:
                if not self._outlives_lease:
                    raise
                self.setting_held[position] = False
            if self._workload.tenants(position, handle.processes(False), self.now_s()):
                self.shared[position] = True

    def _send_samples(self) -> None:
        self._sent_s = self.now_s()
        for gpu, unsent in zip(self.gpus, self._unsent, strict=True):
            if self._trial_id and len((trace := Trace.join(unsent)).samples):
                batch = trace.to_batch(self._trial_id, gpu, self.origin_s)
                self._emit(Samples(gpu.uuid, to_ipc(batch), *trace.latest()))
            unsent.clear()

    def _collect(self) -> None:
        for handle, kept, unsent in zip(self._handles, self._kept, self._unsent, strict=True):
            trace = handle.take_trace()
            if self._trial_id:
                kept.append(trace)
                unsent.append(trace)
