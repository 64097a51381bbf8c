"""The speed and power of a stated amount of work on a simulated chip."""

from functools import lru_cache
from typing import Any

from wattsweep_agents.backends.simulated.board import Conditions, Operation
from wattsweep_agents.backends.simulated.chips import Chip
from wattsweep_core.reading import Throttle
from wattsweep_core.work import Level, Pipe, Work

# The share of `core_w` that each unit draws when it is the bottleneck.
_DRAW: dict[Pipe | Level, float] = {
    Pipe.INT32: 0.65,
    Pipe.FP16: 0.75,
    Pipe.FP32: 0.95,
    Pipe.FP64: 0.85,
    Pipe.SPECIAL: 0.5,
    Pipe.TENSOR: 1.2,
    Level.SHARED: 0.6,
    Level.CONSTANT: 0.35,
    Level.L1: 0.6,
    Level.L2: 0.75,
}
_MOST_DRAW = 1.25
_DRAM_TRAFFIC_DRAW = 0.3  # moving data keeps the SMs and caches busy too
_STALLED_DRAW = 0.4  # replayed and masked instructions still cost something
_LEAKAGE_PER_C = 0.006  # as a share of `static_w`
_REFERENCE_C = 45.0
_LAUNCH_S = 2e-6


def soft_max(first: Any, second: Any) -> Any:
    """Of two times that overlap, the longer, with a rounded corner. Takes arrays too."""
    return (first**6 + second**6) ** (1 / 6)


class Kernel:
    """One workload on one chip: a Load for a Board."""

    def __init__(self, chip: Chip, work: Work, cap_delay_s: float = 0.0) -> None:
        self._chip = chip
        self._work = work
        self._cap_delay_s = cap_delay_s
        amounts: list[tuple[Pipe | Level, float]] = [*work.operations.items()]
        amounts += [item for item in work.traffic_bytes.items() if item[0] is not Level.DRAM]
        cycles = {
            unit: count / chip.per_sm_cycle[unit] / chip.sheet.sm_count for unit, count in amounts
        }
        self._busy_cycles = max(cycles.values(), default=0.0) / work.efficiency
        stalled_share = _STALLED_DRAW * (1 / work.efficiency - 1)
        self._drawing_cycles = sum(_DRAW[u] * c for u, c in cycles.items()) * (1 + stalled_share)
        self._dram_s = work.traffic_bytes.get(Level.DRAM, 0.0) / (chip.sheet.dram_gb_per_s * 1e9)
        self._at = lru_cache(maxsize=None)(self._time_and_power)

    def __call__(self, conditions: Conditions) -> Operation:
        chip = self._chip
        mem_mhz = conditions.mem_mhz or chip.top_mem_mhz
        offered_mhz = chip.core_mhz_by_mem[mem_mhz]
        wanted_mhz = conditions.core_mhz or offered_mhz[-1]
        allowed_mhz = [mhz for mhz in offered_mhz if mhz <= wanted_mhz] or [offered_mhz[0]]
        leak_w = chip.static_w * _LEAKAGE_PER_C * (conditions.temperature_c - _REFERENCE_C)
        limit_w = conditions.power_limit_w if conditions.loaded_s >= self._cap_delay_s else None
        for core_mhz in reversed(allowed_mhz):
            time_s, power_w, dram_share = self._at(core_mhz, mem_mhz)
            if limit_w is None or power_w + leak_w <= limit_w:
                break
        throttle = Throttle.POWER_CAP if core_mhz < allowed_mhz[-1] else 0
        return Operation(core_mhz, mem_mhz, power_w + leak_w, time_s, throttle, 1.0, dram_share)

    def _time_and_power(self, core_mhz: int, mem_mhz: int) -> tuple[float, float, float]:
        chip, work = self._chip, self._work
        core_hz = core_mhz * 1e6
        mem_share = mem_mhz / chip.top_mem_mhz
        bus_slowdown = soft_max(1 / mem_share, chip.dram_saturation_mhz / core_mhz)
        memory_s = self._dram_s / work.efficiency * bus_slowdown
        time_s = soft_max(self._busy_cycles / core_hz, memory_s)
        time_s += work.serial_cycles / core_hz + _LAUNCH_S
        dram_share = self._dram_s / time_s
        past_knee = max(0.0, core_mhz - chip.knee_mhz) / (chip.top_core_mhz - chip.knee_mhz)
        voltage = chip.low_voltage + (1 - chip.low_voltage) * past_knee
        clock_share = core_mhz / chip.top_core_mhz
        draw = self._drawing_cycles / core_hz / time_s * clock_share
        draw = min(draw + _DRAM_TRAFFIC_DRAW * dram_share, _MOST_DRAW * clock_share)
        core_w = voltage**2 * (chip.clock_w * clock_share + chip.core_w * draw)
        static_w = chip.static_w * (0.7 + 0.3 * mem_share)
        return time_s, static_w + core_w + chip.dram_w * dram_share, dram_share


def idle(chip: Chip, conditions: Conditions) -> Operation:
    """A lock holds while the GPU idles; without one the clock falls to its lowest."""
    mem_mhz = conditions.mem_mhz or chip.top_mem_mhz
    offered_mhz = chip.core_mhz_by_mem[mem_mhz]
    core_mhz = min(conditions.core_mhz or offered_mhz[0], offered_mhz[-1])
    power_w = chip.idle_w + 0.3 * chip.clock_w * (core_mhz / chip.top_core_mhz) ** 2
    return Operation(core_mhz, mem_mhz, power_w, None, Throttle.IDLE, 0.0, 0.0)
