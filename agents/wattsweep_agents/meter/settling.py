"""Waiting for a GPU to be ready to measure: for its clocks, and for its temperature."""

from typing import NamedTuple

from wattsweep_agents.meter.measurement import MeterInput
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.reading import Reading, Throttle
from wattsweep_core.setting import DEFAULT, Setting

CLOCK_POLL_S = 0.01
LONGEST_SWITCH_S = 3.0
CORE_ROUNDING_MHZ = 20.0  # drivers round a request to a step of their own
MEM_ABOVE_SHARE = 0.02
MEM_BELOW_SHARE = 0.06  # CUDA's performance state runs memory a little below the listed clock

_STEADY_SPAN_S = 20.0
_STEADY_RANGE_C = 1.0  # the sensor gives whole degrees


class ClockState(NamedTuple):
    arrived: bool  # the GPU has been seen to have the clocks that were last asked for
    slowest_switch_s: float  # the longest that it has been seen to keep older ones
    left: Setting  # the clocks before these


class ClockSwitch:
    """Follows one GPU from one pair of clocks to the next. A lock or an unlock can take a second
    to arrive, and neither can be read back, so only the running clocks tell.
    """

    def __init__(self, gpu: GpuInfo) -> None:
        self.state = ClockState(True, 0.0, DEFAULT)
        self._gpu = gpu
        self._wanted = DEFAULT
        self._asked_s = self._missed_s = 0.0

    def begin(self, setting: Setting, now_s: float) -> None:
        if (wanted := Setting(setting.core_mhz, setting.mem_mhz)) != self._wanted:
            self.state = self.state._replace(arrived=False, left=self._wanted)
            self._wanted, self._asked_s, self._missed_s = wanted, now_s, now_s

    def observe(self, reading: Reading, now_s: float) -> None:
        if self._core_arrived(reading) and self._mem_arrived(reading):
            took_s = min(self._missed_s - self._asked_s, LONGEST_SWITCH_S)
            self.state = ClockState(True, max(self.state.slowest_switch_s, took_s), self.state.left)
        else:
            self._missed_s = now_s

    def _core_arrived(self, reading: Reading) -> bool:
        wanted, left, seen = self._wanted.core_mhz, self.state.left.core_mhz, reading.core_mhz
        if seen is None or wanted == left:
            return True
        # Under load a GPU runs as fast as it may, so a lower clock is no fault of the lock's.
        busy = reading.throttle_reasons is not None and not reading.throttle_reasons & Throttle.IDLE
        if wanted is None:
            assert left is not None
            was_top = left >= top_core_mhz(self._gpu) - CORE_ROUNDING_MHZ
            return abs(seen - left) > CORE_ROUNDING_MHZ or (was_top and busy)
        if seen > wanted + CORE_ROUNDING_MHZ:
            return False
        if left is None:
            return busy or seen >= wanted - CORE_ROUNDING_MHZ
        return abs(seen - left) > min(abs(seen - wanted), CORE_ROUNDING_MHZ)

    def _mem_arrived(self, reading: Reading) -> bool:
        wanted, left, seen = self._wanted.mem_mhz, self.state.left.mem_mhz, reading.mem_mhz
        if seen is None or wanted == left:
            return True
        if wanted is not None:
            return mem_runs_at(wanted, seen)
        return left == top_mem_mhz(self._gpu) or not mem_runs_at(left, seen)


def mem_runs_at(wanted_mhz: int | None, seen_mhz: float | None) -> bool:
    if not (wanted_mhz and seen_mhz):
        return False
    return -MEM_BELOW_SHARE <= seen_mhz / wanted_mhz - 1 <= MEM_ABOVE_SHARE


def top_mem_mhz(gpu: GpuInfo) -> int:
    return (gpu.site_mem_lock_mhz or gpu.mem_clocks_mhz or (0,))[-1]


def top_core_mhz(gpu: GpuInfo) -> int:
    """The highest clock that the GPU may reach as it was found."""
    return (gpu.site_core_lock_mhz or gpu.core_clocks_mhz() or (0,))[-1]


def temperature_is_steady(monitor: MeterInput, loaded_since_s: float) -> bool:
    since_s = monitor.now_s() - _STEADY_SPAN_S
    for trace in monitor.traces():
        times_s, temperatures_c = trace.series("temperature_c")
        recent_c = temperatures_c[times_s >= since_s]
        if len(recent_c) and (
            since_s < loaded_since_s or recent_c.max() - recent_c.min() > _STEADY_RANGE_C
        ):
            return False
    return True
