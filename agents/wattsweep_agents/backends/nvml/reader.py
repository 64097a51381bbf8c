"""One real GPU's sensors. Nothing here can change a setting."""

import time
from collections.abc import Mapping

from wattsweep_agents.backends.nvml.calls import Field, Getters, field
from wattsweep_agents.backends.nvml.driver import open_handle
from wattsweep_agents.backends.nvml.inventory import (
    CORE_CLOCK,
    MEM_CLOCK,
    SCOPES,
    counter_covers_module,
    from_milli,
)
from wattsweep_agents.backends.nvml.plausibility import Plausibility
from wattsweep_core.device import GpuReader
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.reading import Reading


class ThrottleTotals:
    """Its fields are chosen once: a total that switched fields would jump."""

    def __init__(self, gpu: Getters) -> None:
        capped = field("PERF_POLICY_POWER")
        braked = field("CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN")
        thermal = [field(f"CLOCKS_EVENT_REASON_{by}_THERM_SLOWDOWN") for by in ("SW", "HW")]
        older_thermal = field("PERF_POLICY_THERMAL")
        first_ns = gpu.answering(capped, braked, older_thermal, *thermal)
        if thermal[0] not in first_ns:
            thermal = [older_thermal]
        self._groups = [
            [key for key in group if key and key in first_ns]
            for group in ([capped], thermal, [braked])
        ]
        self.fields = [key for group in self._groups for key in group]
        self._begun = {key for key in self.fields if first_ns[key]}

    def totals_s(self, values_ns: Mapping[Field | None, float]) -> list[float | None]:
        """Power capped, thermally throttled, and power braked."""
        return [self._total_s(group, values_ns) for group in self._groups]

    def _total_s(self, group: list[Field], values_ns: Mapping[Field | None, float]) -> float | None:
        total_ns = 0.0
        for key in group:
            value_ns = values_ns.get(key)
            if value_ns:
                self._begun.add(key)
            elif value_ns is None or key in self._begun:  # a total never returns to zero
                return None
            total_ns += value_ns
        return total_ns / 1e9 if group else None


_DIE = 0  # NVML's temperature sensor
# Up to the A100 the plain power call is instantaneous; after it, it averages a second.
_LAST_INSTANT_CAPABILITY = (8, 0)
_BUSY_WITHIN_S = 1.5  # the driver samples utilisation every 1/6 to 1 s


class NvmlReader:
    def __init__(self, handle: object, info: GpuInfo, *, has_counter: bool = True) -> None:
        self._info = info
        self._gpu = Getters(handle, info.label)
        self._totals = ThrottleTotals(self._gpu)
        self._plausible = Plausibility(info)
        self._has_counter = has_counter
        scope = SCOPES[info.power_scope]
        self._energy = field("ENERGY", scope)
        self._instant = field("POWER_INSTANT", scope)
        self._average = field("POWER_AVERAGE", scope)
        self._enforced_limit = field("POWER_CURRENT_LIMIT")
        self._mem_temperature = field("MEMORY_TEMP")
        sensors = (self._instant, self._average, self._enforced_limit, self._mem_temperature)
        self._batch = [key for key in sensors if key] + self._totals.fields

    @property
    def info(self) -> GpuInfo:
        return self._info

    @property
    def dropped_readings(self) -> int:
        return self._plausible.dropped

    def energy_j(self) -> float | None:
        if not self._has_counter:
            return None
        before_s = time.monotonic()
        if self._info.power_scope == "gpu":
            energy_mj = self._gpu.get("TotalEnergyConsumption")
        else:
            energy_mj = self._energy and self._gpu.fields([self._energy]).get(self._energy)
        return self._plausible.energy_j(from_milli(energy_mj), before_s, time.monotonic())

    def read(self) -> Reading:
        gpu = self._gpu
        values = gpu.fields(self._batch)
        instant_mw, average_mw = self._fill_in_power(
            values.get(self._instant), values.get(self._average)
        )
        limit_mw = values.get(self._enforced_limit) or gpu.get("EnforcedPowerLimit")
        busy = gpu.get("UtilizationRates")
        capped_s, thermal_s, braked_s = self._totals.totals_s(values)
        reading = Reading(
            power_w=from_milli(instant_mw),
            average_power_w=from_milli(average_mw),
            # Read in a row: the reasons tell whether the clocks are those of a busy GPU.
            core_mhz=gpu.get("ClockInfo", CORE_CLOCK) or None,
            throttle_reasons=gpu.newest(
                ("CurrentClocksEventReasons", "CurrentClocksThrottleReasons")
            ),
            mem_mhz=gpu.get("ClockInfo", MEM_CLOCK) or None,
            enforced_power_limit_w=from_milli(limit_mw),
            temperature_c=gpu.newest(("TemperatureV", "Temperature"), _DIE) or None,
            mem_temperature_c=values.get(self._mem_temperature) or None,
            utilization=busy.gpu / 100 if busy else None,
            mem_utilization=busy.memory / 100 if busy else None,
            power_capped_s=capped_s,
            thermal_throttled_s=thermal_s,
            power_braked_s=braked_s,
        )
        return self._plausible.reading(reading)

    def power_limit_w(self) -> float | None:
        return from_milli(self._gpu.insist("PowerManagementLimit"))

    def application_clocks_mhz(self) -> tuple[int, int] | None:
        core_mhz = self._gpu.insist("ApplicationsClock", CORE_CLOCK)
        mem_mhz = core_mhz and self._gpu.insist("ApplicationsClock", MEM_CLOCK)
        return (core_mhz, mem_mhz) if mem_mhz else None

    def process_ids(self) -> frozenset[int] | None:
        processes = self._gpu.newest(("ComputeRunningProcesses_v3", "ComputeRunningProcesses_v2"))
        return None if processes is None else frozenset(process.pid for process in processes)

    def busy_process_ids(self) -> frozenset[int] | None:
        since_us = round((time.time() - _BUSY_WITHIN_S) * 1e6)
        samples = self._gpu.get("ProcessUtilization", since_us, when_not_found=())
        if samples is None:
            return None
        # Drivers have been seen to pad the list with entries of no meaning.
        return frozenset(sample.pid for sample in samples if 0 < sample.smUtil <= 100)

    def _fill_in_power(
        self, instant_mw: float | None, average_mw: float | None
    ) -> tuple[float | None, float | None]:
        """The plain power call stands in for the one field that means the same on this GPU."""
        if self._info.power_scope != "gpu":
            return instant_mw, average_mw
        capability = self._info.compute_capability
        if capability and capability <= _LAST_INSTANT_CAPABILITY:
            return instant_mw or self._gpu.get("PowerUsage"), average_mw
        return instant_mw, average_mw or self._gpu.get("PowerUsage")


def open_reader(uuid: str) -> GpuReader:
    """The GPU without its setters. Raises DriverError or GpuError."""
    handle, info = open_handle(uuid)
    # Energy has the scope of power. Without a counter of that scope, power is integrated.
    mismatched = info.power_scope == "gpu" and counter_covers_module(Getters(handle, info.label))
    return NvmlReader(handle, info, has_counter=not mismatched)
