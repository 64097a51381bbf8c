"""Decides which flags a point deserves."""

from collections.abc import Iterator

from wattsweep_agents.meter.conditions import RunningConditions
from wattsweep_agents.meter.measurement import Measurement, StopReason, TrialMeasurement
from wattsweep_agents.meter.settling import (
    CORE_ROUNDING_MHZ,
    MEM_ABOVE_SHARE,
    MEM_BELOW_SHARE,
    top_core_mhz,
)
from wattsweep_agents.sampling.probe import USUAL_PERIOD_S
from wattsweep_core.flags import Flag
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.reading import Throttle
from wattsweep_core.setting import Setting

_CORE_BELOW_MHZ = 10.0
_SENSOR_GAP = 0.1
# A handful of power readings is too few to contradict the counter.
_SHORTEST_UNREPEATED_CHECK_S = 2.0
_HEATING_C = 3.0
# The driver takes up to a second to report any utilisation.
_SHORTEST_UNUSED_S = 2.0
# Large boards idle at up to a fifth of their highest limit, and the smallest at half.
_IDLE_SHARE_OF_LIMIT = 0.3

_SLOWDOWNS = Throttle.SW_THERMAL | Throttle.HW_THERMAL | Throttle.HW_SLOWDOWN | Throttle.POWER_BRAKE
# A hardware slowdown flashes during any clock change, so it does not count while settling.
LASTING_SLOWDOWNS = Throttle.POWER_CAP | Throttle.SW_THERMAL | Throttle.HW_THERMAL


def flags_for(
    gpu: GpuInfo,
    setting: Setting,
    measurement: Measurement,
    conditions: RunningConditions,
    outcome: TrialMeasurement,
    precision: float,
) -> Iterator[Flag]:
    for flag in _clock_flags(gpu, setting, conditions):
        # Application clocks, unlike locks, let an idle GPU fall.
        if conditions.was_busy or flag is Flag.NOT_APPLIED:
            yield flag
    reasons = conditions.throttle_reasons or 0
    if reasons & Throttle.POWER_CAP and setting.knobs and setting.power_limit_w is None:
        uncapped_mhz = setting.core_mhz or top_core_mhz(gpu)
        if (conditions.core_mhz or 0) < uncapped_mhz - _CORE_BELOW_MHZ:
            yield Flag.POWER_CAPPED
    if reasons & _SLOWDOWNS:
        yield Flag.THERMAL
    has_warmed = conditions.temperature_rise_c > _HEATING_C
    if outcome.drifting and outcome.per in ("step", "execution") and not has_warmed:
        yield Flag.JOB_UNSTEADY
    elif outcome.drifting or (has_warmed and outcome.per != "execution" and measurement.drift > 0):
        yield Flag.DRIFTING
    if conditions.utilization == 0 and measurement.window_s >= _SHORTEST_UNUSED_S:
        yield Flag.UNUSED
    too_wide = outcome.stop_reason is not StopReason.REPEATS and measurement.imprecision > precision
    if too_wide or measurement.window_s < USUAL_PERIOD_S:
        yield Flag.IMPRECISE
    if measurement.power is None:
        yield Flag.NO_POWER_SENSOR
    elif not measurement.from_counter:
        yield Flag.INTEGRATED
    elif _sensors_disagree(measurement):
        yield Flag.SENSORS_DISAGREE


def utilization_is_stuck(
    gpu: GpuInfo, measurement: Measurement, conditions: RunningConditions
) -> bool:
    """Some drivers report 0 for a GPU that draws far more than any idle one."""
    if conditions.utilization != 0 or not (measurement.power and gpu.power_limit_range_w):
        return False
    most_idle_share = _IDLE_SHARE_OF_LIMIT * (1 if conditions.was_busy else 2)
    return measurement.power.value > most_idle_share * gpu.power_limit_range_w[1]


def _clock_flags(gpu: GpuInfo, setting: Setting, conditions: RunningConditions) -> Iterator[Flag]:
    """A lock is a ceiling: a clock above it shows that the lock never took."""
    if setting.core_mhz and conditions.core_mhz:
        slack_mhz = _CORE_BELOW_MHZ if gpu.lists_core_clocks else CORE_ROUNDING_MHZ
        if conditions.core_mhz > setting.core_mhz + CORE_ROUNDING_MHZ:
            yield Flag.NOT_APPLIED
        elif conditions.core_mhz < setting.core_mhz - slack_mhz:
            yield Flag.CLOCK_NOT_HELD
    if setting.mem_mhz and conditions.mem_mhz:
        if conditions.mem_mhz > setting.mem_mhz * (1 + MEM_ABOVE_SHARE):
            yield Flag.NOT_APPLIED
        elif conditions.mem_mhz < setting.mem_mhz * (1 - MEM_BELOW_SHARE):
            yield Flag.MEM_CLOCK_NOT_HELD


def _sensors_disagree(measurement: Measurement) -> bool:
    counter, integrated = measurement.power, measurement.integrated_power
    if counter is None or integrated is None:
        return False
    if integrated.half_width is None and measurement.window_s < _SHORTEST_UNREPEATED_CHECK_S:
        return False
    allowed_w = _SENSOR_GAP * counter.value + (integrated.half_width or 0.0)
    return abs(counter.value - integrated.value) > allowed_w
