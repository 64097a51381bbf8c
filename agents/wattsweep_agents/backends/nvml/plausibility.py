"""Drops the readings that a board cannot produce. Drivers do return them, with no error."""

import math

from wattsweep_core.gpu import GpuInfo
from wattsweep_core.reading import Reading

# Where the driver tells no limit, and for what a module holds beside its GPU.
_LARGEST_BOARD_W = 2000.0
# Power passes the limit in bursts, and a counter may disagree with the power sensor.
_BURST_FACTOR, _SUSTAINED_FACTOR = 3.0, 1.5
_HOTTEST_C = 150.0
_FASTEST_MHZ = 30_000
_LONGEST_UPTIME_S = 20 * 365 * 86_400.0
_SLOWEST_TICK_S = 1.2
_LATE_TICK_S = 0.2  # a driver may publish a tick some time after it was taken


class Plausibility:
    """For one GPU."""

    def __init__(self, gpu: GpuInfo) -> None:
        board_w = gpu.power_limit_range_w[1] if gpu.power_limit_range_w else _LARGEST_BOARD_W
        if gpu.power_scope != "gpu":
            board_w += _LARGEST_BOARD_W
        power_w = _BURST_FACTOR * board_w
        self.dropped = 0
        self._highest = Reading(
            power_w=power_w,
            average_power_w=power_w,
            core_mhz=_FASTEST_MHZ,
            mem_mhz=_FASTEST_MHZ,
            enforced_power_limit_w=power_w,
            temperature_c=_HOTTEST_C,
            mem_temperature_c=_HOTTEST_C,
            utilization=1.0,
            mem_utilization=1.0,
            power_capped_s=_LONGEST_UPTIME_S,
            thermal_throttled_s=_LONGEST_UPTIME_S,
            power_braked_s=_LONGEST_UPTIME_S,
        )
        self._most_w = _SUSTAINED_FACTOR * board_w
        self._counter: _CounterValue | None = None
        self._suspect: _CounterValue | None = None
        self._offset_j = 0.0
        self._recent_w = 0.0

    def reading(self, reading: Reading) -> Reading:
        impossible = {
            name: None
            for name, value, highest in zip(Reading._fields, reading, self._highest, strict=True)
            if value is not None and highest is not None and not 0 <= value <= highest
        }
        self.dropped += len(impossible)
        return reading._replace(**impossible) if impossible else reading

    def energy_j(self, raw_j: float | None, before_s: float, after_s: float) -> float | None:
        """A counter that stays where it has jumped to is followed on from there, less the jump."""
        if raw_j is None:
            return None
        counter, suspect, self._suspect = self._counter, self._suspect, None
        if raw_j > self._most_w * _LONGEST_UPTIME_S:
            self.dropped += 1
            return None
        if counter is None:
            counter = self._counter = _CounterValue(raw_j, before_s)
        elif not counter.can_reach(raw_j, after_s, self._most_w):
            if suspect is None or not suspect.can_reach(raw_j, after_s, self._most_w):
                self._suspect = _CounterValue(raw_j, before_s)
                self.dropped += 1
                return None
            # The tick that jumped is taken to have been like the one before it.
            skipped_j = self._recent_w * (suspect.first_seen_s - counter.first_seen_s)
            self._offset_j += counter.energy_j + skipped_j - suspect.energy_j
            counter = self._counter = suspect
        if raw_j > counter.energy_j:
            elapsed_s = max(before_s - counter.first_seen_s, 1e-9)
            self._recent_w = min((raw_j - counter.energy_j) / elapsed_s, self._most_w)
            self._counter = _CounterValue(raw_j, before_s, counter.last_seen_s)
        else:
            counter.last_seen_s = before_s
        return raw_j + self._offset_j


class _CounterValue:
    def __init__(self, energy_j: float, seen_s: float, not_before_s: float = -math.inf) -> None:
        self.energy_j = energy_j
        self.first_seen_s = self.last_seen_s = seen_s
        self._not_before_s = not_before_s  # when the counter last showed the value before this

    def can_reach(self, energy_j: float, now_s: float, most_w: float) -> bool:
        ticked_s = max(self._not_before_s, self.first_seen_s - _SLOWEST_TICK_S)
        return 0 <= energy_j - self.energy_j <= most_w * (now_s - ticked_s + _LATE_TICK_S)
