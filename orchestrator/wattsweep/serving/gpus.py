"""A server's GPUs: their energy, and a guard for each.

There is no sampler. A few reads a second are enough here, and cost far less over months.
"""

import shlex
import sys
from contextlib import ExitStack
from types import TracebackType
from typing import Self

from wattsweep.plans.resolve import ResolvedPlan
from wattsweep.serving.loop import GpuUse
from wattsweep_agents.backends.backend import OpenGpu
from wattsweep_agents.sampling.probe import probe_sensors
from wattsweep_core.device import Guard
from wattsweep_core.errors import GpuError, LeaseExpiredError
from wattsweep_core.setting import DEFAULT, Setting

_SENSORS_EVERY_S = 1.0
_CHECK_EVERY_S = 2.0


class _Meter:
    """By the energy counter, or by power readings while there is none."""

    def __init__(self, gpu: OpenGpu) -> None:
        profile = probe_sensors(gpu.reader, gpu.clock)
        if not (profile.period_s or profile.has_instant_power or profile.has_average_power):
            raise GpuError(
                f"{gpu.reader.info.label} tells neither its energy nor its power.",
                "`wattsweep doctor` says why.",
            )
        self._gpu, self._has_counter = gpu, profile.period_s is not None
        self.reading = gpu.reader.read()
        self._counter_j: float | None = None
        self._last_s = self._sensed_s = gpu.clock.now_s()
        self._power_w = 0.0

    def advance_j(self) -> float:
        reader, now_s = self._gpu.reader, self._gpu.clock.now_s()
        before_j, self._counter_j = (
            self._counter_j,
            reader.energy_j() if self._has_counter else None,
        )
        counted_j = self._counter_j - before_j if before_j and self._counter_j else -1.0
        if counted_j < 0 or now_s - self._sensed_s >= _SENSORS_EVERY_S:
            self.reading, self._sensed_s = reader.read(), now_s
            self._power_w = self.reading.power_w or self.reading.average_power_w or self._power_w
        duration_s, self._last_s = now_s - self._last_s, now_s
        return counted_j if counted_j >= 0 else self._power_w * duration_s


class ServerGpus:
    """Leaving the `with` block puts every GPU back. Under an observing plan it has no guards."""

    def __init__(self, resolved: ResolvedPlan) -> None:
        self._gpus = [spec.open() for spec in resolved.gpu_specs]
        self._meters = [_Meter(gpu) for gpu in self._gpus]
        self._plan, self._clock = resolved.plan, self._gpus[0].clock
        self._guards: list[Guard] = []
        self._closing = ExitStack()
        self._setting, self._checked_s = DEFAULT, self._clock.now_s()

    def __enter__(self) -> Self:
        if not self._plan.observe:
            self._acquire()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._closing.close()

    def read(self) -> GpuUse:
        energies_j = [meter.advance_j() for meter in self._meters]
        for guard in self._guards:
            guard.renew()
        if (now_s := self._clock.now_s()) - self._checked_s >= _CHECK_EVERY_S:
            self._checked_s = now_s
            try:
                for guard in self._guards:
                    guard.check()
            except LeaseExpiredError:
                self._acquire()
        return GpuUse(energies_j, [meter.reading for meter in self._meters])

    def apply(self, setting: Setting) -> None:
        self._setting = setting
        try:
            for guard in self._guards:
                guard.apply(setting)
        except LeaseExpiredError:
            self._acquire()

    def _acquire(self) -> None:
        """Also in place of leases that ran out while we were held up."""
        self._closing.close()
        owner = shlex.join(["wattsweep", *sys.argv[1:]])[:200]
        with ExitStack() as closing:
            self._guards = []
            for gpu in self._gpus:
                self._guards.append(guard := gpu.open_guard(owner, self._plan.lease))
                closing.callback(guard.close)
                for taken in self._guards:  # starting a guard takes a while
                    taken.renew()
            self._closing = closing.pop_all()
        for guard in self._guards if self._setting != DEFAULT else ():
            guard.apply(self._setting)
