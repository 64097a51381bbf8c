"""One GPU's sampler and guard, and the handle by which the leader of a group reaches them."""

import threading
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

from wattsweep_agents.backends.backend import OpenGpu
from wattsweep_agents.host.share import HostPower, HostShare, Spans
from wattsweep_agents.meter.settling import ClockState, ClockSwitch
from wattsweep_agents.sampling.probe import SensorProfile, probe_sensors
from wattsweep_agents.sampling.sampler import Sampler, SteppedClock, ThreadedClock
from wattsweep_agents.sampling.trace import Trace
from wattsweep_agents.tenants import Processes, active_processes
from wattsweep_core.clock import Clock, VirtualClock
from wattsweep_core.device import Guard
from wattsweep_core.errors import GpuError, LeaseExpiredError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.reading import Reading
from wattsweep_core.setting import DEFAULT, Setting

_LIMIT_TOLERANCE_W = 1.0
_LONGEST_STALL_S = 2.0
_STALL_POLL_S = 0.005

_Result = TypeVar("_Result")


class GpuDescription(NamedTuple):
    info: GpuInfo
    profile: SensorProfile
    # The processes that were on it when the run began:
    idle: frozenset[int]
    active: frozenset[int]
    is_remote: bool = False  # it is on another machine than its agent


class GpuReport(NamedTuple):
    """All that a leader needs of a GPU in one round."""

    trace: Trace  # since the last report
    clocks: ClockState
    processes: Processes
    lease_error: LeaseExpiredError | None
    now_s: float

    def shifted(self, by_s: float) -> "GpuReport":
        processes = self.processes._replace(time_s=self.processes.time_s + by_s)
        return self._replace(trace=self.trace.shifted(by_s), processes=processes)


class GpuHandle(Protocol):
    """A LocalGpu: here, in another process, or on another node."""

    def describe(self) -> GpuDescription: ...

    def begin_trial(self, setting: Setting, sharp: bool) -> bool: ...

    def apply(self, setting: Setting) -> bool: ...

    def acquire_again(self) -> None: ...

    def poll(self, list_processes: bool, await_sampler: bool) -> GpuReport: ...

    def host_power(self, spans_s: Spans) -> HostPower | None: ...


class HeldGpu(GpuHandle, Protocol):
    """A LocalGpu, as its own agent and the coordinator use it: here, or relayed from its node."""

    on_trace: Callable[[Trace], None] | None

    @property
    def clock(self) -> Clock: ...

    def acquire(self, owner: str, lease_s: float) -> None: ...

    def renew(self) -> bool: ...

    def release(self) -> None: ...

    def clock_state(self) -> ClockState: ...

    def take_trace(self) -> Trace: ...

    def find_occupants(self) -> None: ...

    def close(self) -> None: ...


class LocalGpu:
    def __init__(self, gpu: OpenGpu, info: GpuInfo, host: HostShare) -> None:
        self._host = host
        self._info = info
        self._gpu = gpu
        self._guard: Guard | None = None
        self._lease: tuple[str, float] | None = None  # its owner and duration, until it is released
        self._acquiring = threading.RLock()
        self.on_trace: Callable[[Trace], None] | None = None  # sees all that anybody takes
        self._calls: set[object] = set()  # a token for each call to the driver that is under way
        self._pending: set[object] = set()  # what was under way at the last renewal
        self._switch = ClockSwitch(info)
        self._profile = probe_sensors(gpu.reader, gpu.clock)
        self._idle = self._active = frozenset[int]()
        self._sampler = Sampler(gpu.reader, gpu.clock, self._profile)
        self.clock = (
            SteppedClock(self._sampler, gpu.clock)
            if isinstance(gpu.clock, VirtualClock)
            else ThreadedClock(self._sampler)
        )

    def describe(self) -> GpuDescription:
        return GpuDescription(self._info, self._profile, self._idle, self._active)

    def acquire(self, owner: str, lease_s: float) -> None:
        self._lease = owner, lease_s
        self.acquire_again()

    def acquire_again(self) -> None:
        """Take a new lease in place of one that has ended, unless the GPU has been released."""
        with self._acquiring:
            if lease := self._lease:
                self._close_guard()
                self._guard = self._gpu.open_guard(*lease)

    def renew(self) -> bool:
        """False, and the lease is left to run out, while a call to the driver is hanging."""
        # A sampler whose next step is still the same one, and overdue, is stuck in it.
        due_s = self._sampler.due_s
        pending = set(self._calls)
        if isinstance(self.clock, ThreadedClock) and due_s < self.clock.now_s():
            pending.add(due_s)
        hanging, self._pending = pending & self._pending, pending
        if not hanging and (guard := self._guard) is not None:
            guard.renew()
        return not hanging

    def release(self) -> None:
        """After a RestoreError it may be called again."""
        self._lease = None
        with self._acquiring:
            self._close_guard()

    def apply(self, setting: Setting) -> bool:
        """False if the power limit, the one knob that can be read back, did not follow."""
        if self._guard is None:
            if setting != DEFAULT:
                raise GpuError(f"{self._info.label} is only being observed.")
            return True
        self._guard.apply(setting)
        self._switch.begin(setting, self.clock.now_s())
        if setting.power_limit_w is None:
            return True
        limit_w = self._watched(self._gpu.reader.power_limit_w)
        return limit_w is None or abs(limit_w - setting.power_limit_w) <= _LIMIT_TOLERANCE_W

    def begin_trial(self, setting: Setting, sharp: bool) -> bool:
        """Forget the samples so far, and `apply`."""
        self._sampler.sharpen(sharp)
        self.take_trace()
        return self.apply(setting)

    def poll(self, list_processes: bool = False, await_sampler: bool = False) -> GpuReport:
        """Raises if the GPU is lost. The processes are the sampler's last, unless listed anew."""
        if await_sampler:
            self._await_sampler()
        lease_error = None
        if self._guard is not None:
            try:
                self._guard.check()
            except LeaseExpiredError as error:
                lease_error = error
        processes = self._sampler.processes
        if list_processes:
            processes = self._watched(self._list_processes)
        clocks = self.clock_state()
        return GpuReport(self.take_trace(), clocks, processes, lease_error, self.clock.now_s())

    def host_power(self, spans_s: Spans) -> HostPower | None:
        """This GPU's share, which is the same for all of the run's GPUs on this node."""
        return self._host.power(spans_s)

    def close(self) -> None:
        """Ends the threads that read sensors."""
        self._host.close()
        self.clock.close()

    def clock_state(self) -> ClockState:
        if not self._switch.state.arrived:
            before_s = self.clock.now_s()
            self._switch.observe(self._watched(self._gpu.reader.read), before_s)
        return self._switch.state

    def take_trace(self) -> Trace:
        trace = self._sampler.take_trace()
        if self.on_trace:
            self.on_trace(trace)
        return trace

    def find_occupants(self) -> None:
        """For `describe`. Call it while no job of ours is on the GPU."""
        self._active = self._watched(lambda: active_processes(self._gpu.reader, self.clock))
        self._idle = self._sampler.processes.listed - self._active

    def _close_guard(self) -> None:
        if (guard := self._guard) is not None:
            self._switch.begin(DEFAULT, self.clock.now_s())
            guard.close()
            self._guard = None

    def _list_processes(self) -> Processes:
        # Only a resident can be at work without its listing showing it.
        return self._sampler.lister.list_now(self._gpu.reader.read() if self._idle else Reading())

    def _await_sampler(self) -> None:
        """Waits for a read that is overdue. If that hangs for good, `renew` gives us up."""
        due_s = self._sampler.due_s
        while self._sampler.due_s == due_s < self.clock.now_s():
            self.clock.sleep(_STALL_POLL_S)
        if (stall_s := self.clock.now_s() - due_s) > _LONGEST_STALL_S:
            raise GpuError(f"The sensors of {self._info.label} were silent for {stall_s:.0f} s.")

    def _watched(self, call: Callable[[], _Result]) -> _Result:
        self._calls.add(token := object())
        try:
            return call()
        finally:
            self._calls.discard(token)
