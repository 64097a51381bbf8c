"""A simulated board through time: its knobs, load, heat and sensors. Replay uses it too."""

import math
import random
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from wattsweep_agents.backends.simulated.progress import IterationCounter
from wattsweep_agents.backends.simulated.sensors import Sensors, SensorTraits
from wattsweep_core.clock import Clock
from wattsweep_core.errors import GpuError, NotSupportedError
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.jobs import ProgressEvent
from wattsweep_core.reading import Reading, Throttle
from wattsweep_core.work import Work

_AMBIENT_C = 28.0
_SWITCH_S = 0.012  # from a clock request to the clock
_PAUSE_FORGOTTEN_S = 0.5  # a shorter pause does not restart `loaded_s`


class Conditions(NamedTuple):
    core_mhz: int | None
    mem_mhz: int | None
    power_limit_w: float | None
    temperature_c: float
    loaded_s: float


class Operation(NamedTuple):
    """How the board runs under some conditions."""

    core_mhz: int | None
    mem_mhz: int | None
    power_w: float
    iteration_s: float | None
    throttle: int
    utilization: float | None
    mem_utilization: float | None


Load = Callable[[Conditions], Operation]


@dataclass(frozen=True)
class Heating:
    rise_c_per_w: float
    time_constant_s: float


class Board:
    """A GpuControl. Its state moves forward whenever it is looked at."""

    def __init__(
        self,
        info: GpuInfo,
        clock: Clock,
        idle: Load,
        traits: SensorTraits,
        heating: Heating | None,
        rng: random.Random,
    ) -> None:
        self.info = info
        self.dropped_readings = 0
        self._clock = clock
        self._heating = heating
        self._lock = threading.Lock()
        self._now_s = clock.now_s()
        self._sensors = Sensors(traits, self._now_s, rng)
        self._idle = self._load = idle
        self._progress: IterationCounter | None = None
        self._loaded_at_s = self._unloaded_at_s = -math.inf
        self._requested_mhz: tuple[int | None, int | None] = (None, None)
        self._delivered_mhz: tuple[int | None, int | None] = (None, None)
        self._switch_at_s = math.inf
        self._limit_w = info.found_power_limit_w
        self._temperature_c = _AMBIENT_C
        self._capped_s = 0.0
        self._operation = self._operate()

    def energy_j(self) -> float | None:
        with self._lock:
            self._advance()
            return self._sensors.energy_j()

    def read(self) -> Reading:
        with self._lock:
            self._advance()
            operation = self._operation
            return Reading(
                power_w=self._sensors.instant_power_w(),
                average_power_w=self._sensors.average_power_w(),
                core_mhz=operation.core_mhz,
                mem_mhz=operation.mem_mhz,
                enforced_power_limit_w=self._limit_w,
                temperature_c=round(self._temperature_c) if self._heating else None,
                utilization=operation.utilization,
                mem_utilization=operation.mem_utilization,
                throttle_reasons=operation.throttle,
                power_capped_s=self._capped_s,
            )

    def power_limit_w(self) -> float | None:
        return self._limit_w

    def application_clocks_mhz(self) -> tuple[int, int] | None:
        return None

    def process_ids(self) -> frozenset[int] | None:
        return frozenset()

    def busy_process_ids(self) -> frozenset[int] | None:
        return frozenset()

    def lock_core_clock(self, low_mhz: int, high_mhz: int) -> None:
        self._request(high_mhz, self._requested_mhz[1])

    def unlock_core_clock(self) -> None:
        self._request(None, self._requested_mhz[1])

    def lock_mem_clock(self, low_mhz: int, high_mhz: int) -> None:
        if high_mhz not in self.info.mem_clocks_mhz:
            raise GpuError(f"{self.info.label} has no {high_mhz} MHz memory clock.")
        self._request(self._requested_mhz[0], high_mhz)

    def unlock_mem_clock(self) -> None:
        self._request(self._requested_mhz[0], None)

    def set_application_clocks(self, core_mhz: int, mem_mhz: int) -> None:
        self.reset_application_clocks()

    def reset_application_clocks(self) -> None:
        raise NotSupportedError(f"{self.info.label} has no application clocks.")

    def set_power_limit(self, limit_w: float) -> None:
        low_w, high_w = self.info.power_limit_range_w or (math.inf, 0.0)
        if not low_w <= limit_w <= high_w:
            raise GpuError(f"{self.info.label} does not offer a {limit_w:g} W power limit.")
        with self._lock:
            self._advance()
            self._limit_w = limit_w
            self._operation = self._operate()

    def start(self, load: Load, progress: IterationCounter) -> None:
        with self._lock:
            self._advance()
            if self._now_s - self._unloaded_at_s > _PAUSE_FORGOTTEN_S or load is not self._load:
                self._loaded_at_s = self._now_s
            self._load, self._progress = load, progress
            progress.begin(self._now_s)
            self._operation = self._operate()

    def stop(self) -> None:
        with self._lock:
            self._advance()
            self._progress, self._unloaded_at_s = None, self._now_s
            self._operation = self._operate()

    def take_progress(self, progress: IterationCounter) -> list[ProgressEvent]:
        with self._lock:
            self._advance()
            return progress.take_progress()

    def _request(self, core_mhz: int | None, mem_mhz: int | None) -> None:
        with self._lock:
            self._advance()
            self._requested_mhz = (core_mhz, mem_mhz)
            self._switch_at_s = self._now_s + _SWITCH_S

    def _operate(self) -> Operation:
        loaded_s = self._now_s - self._loaded_at_s
        conditions = Conditions(*self._delivered_mhz, self._limit_w, self._temperature_c, loaded_s)
        return (self._load if self._progress else self._idle)(conditions)

    def _advance(self) -> None:
        target_s = self._clock.now_s()
        sensors = self._sensors
        while (event_s := min(sensors.next_event_s, self._switch_at_s)) <= target_s:
            self._run_until(event_s)
            if event_s == self._switch_at_s:
                self._delivered_mhz, self._switch_at_s = self._requested_mhz, math.inf
            else:
                sensors.on_event()
            self._operation = self._operate()
        self._run_until(target_s)

    def _run_until(self, end_s: float) -> None:
        operation, duration_s = self._operation, end_s - self._now_s
        if duration_s <= 0:
            return
        energy_j = operation.power_w * duration_s
        if self._progress and operation.iteration_s:
            energy_j *= self._progress.advance(self._now_s, duration_s, operation.iteration_s)
        self._sensors.absorb(energy_j, duration_s)
        if operation.throttle & Throttle.POWER_CAP.value:
            self._capped_s += duration_s
        if heating := self._heating:
            gap_c = _AMBIENT_C + heating.rise_c_per_w * operation.power_w - self._temperature_c
            self._temperature_c -= gap_c * math.expm1(-duration_s / heating.time_constant_s)
        self._now_s = end_s


class BoardJob:
    """A LoopingJob with no process behind it."""

    def __init__(
        self, board: Board, load: Load, progress: IterationCounter, work: Work | None
    ) -> None:
        self.work = work
        self._board = board
        self._load = load
        self._progress = progress

    def start(self) -> None:
        self._board.start(self._load, self._progress)

    def stop(self) -> None:
        self._board.stop()

    def take_progress(self) -> list[ProgressEvent]:
        return self._board.take_progress(self._progress)

    def process_ids(self) -> frozenset[int]:
        return frozenset()

    def close(self) -> None:
        self.stop()
