"""Follows one GPU's energy on a thread. Unlike an agent's sampler, it reads nothing else."""

import math
import threading
import time
from collections import deque
from contextlib import suppress
from typing import cast

from wattsweep_agents.regions.rhythm import Change, Rhythm
from wattsweep_agents.sampling.probe import USUAL_PERIOD_S, SensorProfile, probe_sensors
from wattsweep_agents.sampling.ticks import Tick, TickTracker
from wattsweep_core.clock import RealClock
from wattsweep_core.device import GpuReader
from wattsweep_core.errors import WattsweepError
from wattsweep_core.reading import Reading

_POWER_INTERVAL_S = 0.05
_OPENING_TRIES = 3
_SHARE_OF_TIME = 0.3  # reads that take longer are queueing for the driver
_CLOSEST_TICKS_S = 0.4 * USUAL_PERIOD_S  # closer ones would tell power too badly


class Follower:
    """The first reads are made at once, so that a region may begin as soon as this returns."""

    def __init__(self, reader: GpuReader) -> None:
        self.info = reader.info
        self.profile: SensorProfile | None = None  # known after half a second
        self.has_ended = False
        self._reader = reader
        self._changes: deque[Change] = deque()
        self._powers: deque[tuple[float, Reading]] = deque()
        self._last_j, self._unchanged_s = 0.0, -math.inf
        self._rhythm: Rhythm | None = None
        self._last_tick: Tick | None = None
        self._last_w = 0.0
        any(self.energy_j() for _ in range(_OPENING_TRIES))
        self.read()
        threading.Thread(target=self._follow, name="wattsweep GPU", daemon=True).start()

    @property
    def has_sensor(self) -> bool:
        has = self.profile
        return not has or bool(has.period_s or has.has_instant_power or has.has_average_power)

    @property
    def lag_s(self) -> float:
        """How far the ticks are smeared in time: 0 unless they are made from power readings."""
        profile = self.profile
        return profile.power_lag_s if profile and profile.period_s is None else 0.0

    def take_ticks(self) -> list[Tick]:
        """Those since the last call. Only one thread at a time may call it."""
        if self.profile is None:
            return []
        changes = [self._changes.popleft() for _ in range(len(self._changes))]
        powers = [self._powers.popleft() for _ in range(len(self._powers))]
        if self.profile.period_s is None:
            return self._integrated(powers, self.profile)
        self._rhythm = self._rhythm or Rhythm(self.profile.period_s)
        ticks = []
        for tick in self._rhythm.place(changes):
            if not self._last_tick or tick.time_s - self._last_tick.time_s > _CLOSEST_TICKS_S:
                ticks.append(tick)
                self._last_tick = tick
        return ticks

    def close(self) -> None:
        self.has_ended = True

    def energy_j(self) -> float | None:
        before_s = time.monotonic()
        energy_j = self._reader.energy_j()
        if energy_j and energy_j >= self._last_j:
            if energy_j > self._last_j:
                change = Change(self._unchanged_s, before_s, time.monotonic(), energy_j)
                self._changes.append(change)
            self._last_j, self._unchanged_s = energy_j, before_s
        return energy_j

    def read(self) -> Reading:
        reading = self._reader.read()
        self._powers.append((time.monotonic(), reading))
        return reading

    def _follow(self) -> None:
        try:
            with suppress(WattsweepError):  # the GPU is lost
                # Probing through our own two reads keeps what is seen during the first region.
                self.profile = profile = probe_sensors(cast(GpuReader, self), RealClock())
                if profile.period_s is not None:
                    self._follow_counter(TickTracker(profile.period_s, time.monotonic()))
                elif profile.has_instant_power or profile.has_average_power:
                    self._follow_power()
        finally:
            self.has_ended = True

    def _follow_counter(self, tracker: TickTracker) -> None:
        while not self.has_ended:
            before_s = time.monotonic()
            energy_j = self.energy_j()
            tick = tracker.observe(before_s, time.monotonic(), energy_j)
            if tick and tracker.reads_are_slow:
                self._read_between_ticks(tick, tracker)
            RealClock().sleep(tracker.due_s - time.monotonic())

    def _read_between_ticks(self, tick: Tick, tracker: TickTracker) -> None:
        """While the tracker rests, one read a period misses no value, and the rhythm times it."""
        due_s = tick.time_s + 1.4 * tracker.spacing_s
        while due_s < tracker.due_s:
            RealClock().sleep(due_s - time.monotonic())
            before_s = time.monotonic()
            self.energy_j()
            cost_s = time.monotonic() - before_s
            due_s += tracker.spacing_s * math.ceil(cost_s / _SHARE_OF_TIME / tracker.spacing_s)

    def _follow_power(self) -> None:
        while not self.has_ended:
            self.read()
            time.sleep(_POWER_INTERVAL_S)

    def _integrated(self, powers: list[tuple[float, Reading]], has: SensorProfile) -> list[Tick]:
        ticks = []
        for read_s, reading in powers:
            if power_w := reading.power_w if has.has_instant_power else reading.average_power_w:
                time_s = read_s - self.lag_s / 2  # the middle of what the reading covers
                last_s, total_j, _ = self._last_tick or (time_s, 0.0, 0.0)
                total_j += (time_s - last_s) * (power_w + self._last_w) / 2
                self._last_tick, self._last_w = Tick(time_s, total_j, 0.0), power_w
                ticks.append(self._last_tick)
        return ticks
