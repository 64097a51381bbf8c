"""Learns which power sensors a GPU has, and how often its energy counter ticks."""

from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from wattsweep_core.clock import Clock
from wattsweep_core.device import GpuReader

USUAL_PERIOD_S = 0.1

_POLL_S = 0.002
_TICKS_WANTED = 5
_LONGEST_PERIOD_S = 1.2
_FAILED_READS_TO_GIVE_UP = 25
_FEWEST_READS_TO_GIVE_UP = 10
_POWER_TRIES = 8


@dataclass(frozen=True)
class SensorProfile:
    period_s: float | None  # of the energy counter; None when there is none that moves
    read_cost_s: float | None
    has_instant_power: bool
    has_average_power: bool

    @property
    def power_lag_s(self) -> float:
        """How long the best power reading takes to forget an earlier load."""
        return 1.15 if self.has_average_power and not self.has_instant_power else 0.15


def probe_sensors(reader: GpuReader, clock: Clock) -> SensorProfile:
    """Takes about half a second."""
    tick_times_s, read_costs_s = _watch_counter(reader, clock)
    gaps_s = [later - earlier for earlier, later in pairwise(tick_times_s)]
    instant = average = False
    # One failed read does not show that a sensor is absent.
    for _ in range(_POWER_TRIES):
        reading = reader.read()
        instant |= reading.power_w is not None
        average |= reading.average_power_w is not None
        if instant and average:
            break
        clock.sleep(0.01)
    return SensorProfile(
        period_s=median(gaps_s) if gaps_s else None,
        read_cost_s=median(read_costs_s) if read_costs_s else None,
        has_instant_power=instant,
        has_average_power=average,
    )


def _watch_counter(reader: GpuReader, clock: Clock) -> tuple[list[float], list[float]]:
    tick_times_s: list[float] = []
    read_costs_s: list[float] = []
    last_j: float | None = None
    failures = reads_since_tick = 0
    deadline_s = clock.now_s() + _LONGEST_PERIOD_S
    while len(tick_times_s) < _TICKS_WANTED and failures < _FAILED_READS_TO_GIVE_UP:
        before_s = clock.now_s()
        energy_j = reader.energy_j()
        after_s = clock.now_s()
        if energy_j:
            failures = 0
            read_costs_s.append(after_s - before_s)
            if last_j is not None and energy_j > last_j:
                tick_times_s.append(after_s)
                deadline_s, reads_since_tick = after_s + _LONGEST_PERIOD_S, 0
            last_j = energy_j
        else:
            failures += 1
        reads_since_tick += 1
        # On a busy node the time may pass with hardly a read made.
        if after_s > deadline_s and reads_since_tick >= _FEWEST_READS_TO_GIVE_UP:
            break
        clock.sleep(_POLL_S)
    return tick_times_s, read_costs_s
