"""Follows one of the host's sensors, and keeps its past in a memory of fixed size."""

import threading
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wattsweep_agents.host.sensors import Sensor

# RAPL is root's alone because finer readings of it leak secrets (CVE-2020-8694).
SHORTEST_INTERVAL_S = 0.1
# The firmware may take long over a meter's reading, and is given only this share of the time.
_SHARE_OF_TIME = 0.02
_LONGEST_INTERVAL_S = 5.0
_MOST_ROWS = 8192
_LEAST_COVERAGE = 0.5
_RECENT_S = 1.0


class EnergyHistory:
    """Rows of (time, seconds measured so far, joules in those seconds).

    Old rows are thinned to a spacing in proportion to their age. The totals stay exact, so a
    span that reaches up to now is known equally well whether it is of minutes or of weeks.
    """

    def __init__(self) -> None:
        self._rows = np.empty((_MOST_ROWS, 3))
        self._count = 0
        self._lock = threading.Lock()

    @property
    def latest(self) -> tuple[float, float, float] | None:
        with self._lock:
            return tuple(self._rows[self._count - 1].tolist()) if self._count else None

    def add(self, end_s: float, duration_s: float, energy_j: float) -> None:
        last_s, measured_s, total_j = self.latest or (-np.inf, 0.0, 0.0)
        with self._lock:
            if self._count + 2 > _MOST_ROWS:
                self._thin(end_s)
            if end_s - duration_s > last_s + 1e-6:  # nothing is known of the time in between
                self._rows[self._count] = end_s - duration_s, measured_s, total_j
                self._count += 1
            self._rows[self._count] = end_s, measured_s + duration_s, total_j + energy_j
            self._count += 1

    def mean_power_w(self, spans_s: Sequence[tuple[float, float]]) -> float | None:
        """None if less than half of the time was measured, or if the sensor stood still."""
        edges_s = np.array(spans_s, dtype=np.float64).reshape(-1, 2)
        with self._lock:
            if not self._count:
                return None
            times_s, *totals = self._rows[: self._count].T
            measured_s, energy_j = (np.diff(np.interp(edges_s, times_s, t)).sum() for t in totals)
        if energy_j <= 0 or measured_s < _LEAST_COVERAGE * np.diff(edges_s).sum():
            return None
        return float(energy_j / measured_s)

    def _thin(self, now_s: float) -> None:
        rows = self._rows[: self._count]
        log_ages = np.log(now_s - rows[:, 0] + SHORTEST_INTERVAL_S)
        bins = np.floor((log_ages[0] - log_ages) / np.ptp(log_ages) * (_MOST_ROWS * 3 // 4))
        is_kept = np.diff(bins, prepend=-1) > 0
        is_kept[-1] = True
        self._count = int(is_kept.sum())
        self._rows[: self._count] = rows[is_kept]


class HostTotal(NamedTuple):
    scope: str
    energy_j: float  # since the meter was started; it never falls
    power_w: float | None  # over the last second; None if the sensor has stopped answering


class HostMeter:
    """Reads on a thread of its own, often enough to miss no wrap, until it is closed."""

    def __init__(self, sensor: Sensor) -> None:
        self.sensor = sensor
        self.history = EnergyHistory()
        self._interval_s = SHORTEST_INTERVAL_S
        self._closed = False
        threading.Thread(target=self._follow, name="host", daemon=True).start()

    def total(self) -> HostTotal | None:
        """None until the sensor has been seen to move. It never waits for the sensor."""
        last_s, _, energy_j = self.history.latest or (0.0, 0.0, 0.0)
        if not energy_j:
            return None
        power_w = None
        if time.monotonic() - last_s < 2 * _RECENT_S + 2 * self._interval_s:
            power_w = self.history.mean_power_w([(last_s - _RECENT_S, last_s)])
        return HostTotal(self.sensor.scope, energy_j, power_w)

    def close(self) -> None:
        self._closed = True

    def _follow(self) -> None:
        costs_s = [0.0, 0.0]  # one stall does not make a sensor a slow one
        while not self._closed:
            before_s = time.monotonic()
            if advance := self.sensor.read(before_s):
                self.history.add(before_s, *advance)
            costs_s = [*costs_s[-2:], time.monotonic() - before_s]
            rest_s = min(min(costs_s) / _SHARE_OF_TIME, _LONGEST_INTERVAL_S)
            self._interval_s = max(SHORTEST_INTERVAL_S, rest_s)
            time.sleep(self._interval_s)
