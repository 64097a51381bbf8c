"""Fills a point in from a measurement, and checks that it ran at the clocks that it names."""

from dataclasses import replace
from typing import Any

from wattsweep_agents.meter.conditions import conditions_during
from wattsweep_agents.meter.flagging import LASTING_SLOWDOWNS, flags_for, utilization_is_stuck
from wattsweep_agents.meter.measurement import Measurement, TrialMeasurement
from wattsweep_agents.meter.settling import (
    CORE_ROUNDING_MHZ,
    ClockState,
    mem_runs_at,
    top_core_mhz,
    top_mem_mhz,
)
from wattsweep_agents.sampling.probe import SensorProfile
from wattsweep_agents.sampling.trace import Trace
from wattsweep_core.flags import Flag
from wattsweep_core.gpu import GpuInfo
from wattsweep_core.point import Point, Status

# A shorter command may fall between two samples.
_LONGEST_UNSEEN_S = 1.0
_LONGEST_UNSEEN_READS = 200  # where a slow driver makes the samples sparse


def measured_point(
    gpu: GpuInfo,
    profile: SensorProfile,
    blank: Point,
    measurement: Measurement,
    outcome: TrialMeasurement,
    trace: Trace,
    precision: float,
) -> Point:
    longest_unseen_s = max(_LONGEST_UNSEEN_S, _LONGEST_UNSEEN_READS * (profile.read_cost_s or 0.0))
    is_unseen = not len(trace.during(measurement.spans_s).samples)
    if outcome.failure is not None:
        blank = replace(blank, status=Status.FAILED, reason=str(outcome.failure))
    elif is_unseen and measurement.window_s > longest_unseen_s:
        reason = "The sensors gave no sample while it ran. Run `wattsweep doctor`."
        blank = replace(blank, status=Status.FAILED, reason=reason)
        if outcome.per != "execution":  # whose time and counter still tell
            return blank
    conditions = conditions_during(trace, measurement.spans_s)
    if utilization_is_stuck(gpu, measurement, conditions):
        conditions = replace(conditions, utilization=None, mem_utilization=None)
    flags = set(flags_for(gpu, blank.setting, measurement, conditions, outcome, precision))
    has_sensor = profile.period_s or profile.has_instant_power or profile.has_average_power
    if Flag.NO_POWER_SENSOR in flags and has_sensor and not _is_seen_after(trace, measurement):
        flags ^= {Flag.NO_POWER_SENSOR, Flag.SENSOR_GAP}
    figures: dict[str, Any] = {}
    for name, estimate in (
        ("time_s", measurement.time),
        ("power_w", measurement.power),
        ("energy_j", measurement.energy),
    ):
        if estimate is not None:
            figures |= {name: estimate.value}
            figures |= {f"{name}_low": estimate.low, f"{name}_high": estimate.high}
    integrated = measurement.integrated_power if measurement.from_counter else measurement.power
    return replace(
        blank,
        **figures,
        achieved_core_mhz=conditions.core_mhz,
        achieved_mem_mhz=conditions.mem_mhz,
        iterations=float(measurement.batches.work.sum()),
        temperature_c=conditions.temperature_c,
        flags=tuple(flag for flag in Flag if flag in flags),
        per=outcome.per,
        first_step=outcome.first_step,
        stop_reason=outcome.stop_reason.value,
        counter_power_w=figures.get("power_w") if measurement.from_counter else None,
        integrated_power_w=integrated.value if integrated else None,
        enforced_power_limit_w=conditions.enforced_power_limit_w,
        utilization=conditions.utilization,
        mem_utilization=conditions.mem_utilization,
        throttle_reasons=conditions.throttle_reasons,
        missed_reads=trace.missed_reads,
        window_s=measurement.window_s,
    )


def _is_seen_after(trace: Trace, measurement: Measurement) -> bool:
    return bool((trace.column("time_s") >= measurement.spans_s[-1][1]).any())


_DEPARTURE, _LOCKED_DEPARTURE = 0.03, 0.1
_IDLE_SHARE = 0.3  # an idle GPU's clock is at most this part of a busy one's
_LOWEST_BOOST_SHARE = 0.9  # of the top clock


def flagged(point: Point, added: Flag) -> Point:
    return replace(point, flags=tuple(flag for flag in Flag if flag in (*point.flags, added)))


def without_clock_flags(point: Point) -> Point:
    """For a GPU that is known not to have had its setting throughout."""
    wrong = (Flag.NOT_APPLIED, Flag.CLOCK_NOT_HELD, Flag.MEM_CLOCK_NOT_HELD, Flag.POWER_CAPPED)
    return replace(point, flags=tuple(flag for flag in point.flags if flag not in wrong))


class DefaultClocks:
    """Each workload's first default on each GPU, against which later points are checked."""

    def __init__(self) -> None:
        self._first: dict[tuple[str, str | None], Point] = {}

    def departs(self, point: Point) -> bool:
        """Whether a default ran at other clocks than the first did, for no stated reason."""
        return any(abs(change) > _DEPARTURE for change in self._changes(point))

    def judged(self, point: Point) -> Point:
        """A default that stays far below the first is under a lock, whoever has set it."""
        if any(change < -_LOCKED_DEPARTURE for change in self._changes(point)):
            return flagged(point, Flag.NOT_APPLIED)
        if point.is_default and point.usable and point.achieved_core_mhz:
            self._first.setdefault((point.workload, point.gpu_uuid), point)
        return point

    def kept_old_clocks(self, gpu: GpuInfo, point: Point, clocks: ClockState) -> bool:
        """Whether the GPU never left the setting before this one."""
        if clocks.arrived:
            return False
        if point.achieved_core_mhz is None:
            return True
        old_core_mhz, old_mem_mhz = clocks.left.core_mhz, clocks.left.mem_mhz
        if old_mem_mhz not in (point.mem_mhz, top_mem_mhz(gpu)) and old_mem_mhz is not None:
            seen_mhz = point.achieved_mem_mhz
            if mem_runs_at(old_mem_mhz, seen_mhz) and not mem_runs_at(point.mem_mhz, seen_mhz):
                return True
        if old_core_mhz is None or abs(point.achieved_core_mhz - old_core_mhz) > CORE_ROUNDING_MHZ:
            return False
        # The old lock may happen to be as fast as this GPU runs anyway.
        first = self._first.get((point.workload, point.gpu_uuid))
        free_mhz = (first and first.achieved_core_mhz) or _LOWEST_BOOST_SHARE * top_core_mhz(gpu)
        due_mhz = min(point.core_mhz or free_mhz, free_mhz)
        return due_mhz > old_core_mhz + CORE_ROUNDING_MHZ

    def _changes(self, point: Point) -> list[float]:
        first = self._first.get((point.workload, point.gpu_uuid))
        if not (first and point.is_default) or (point.throttle_reasons or 0) & LASTING_SLOWDOWNS:
            return []
        pairs = (
            (point.achieved_core_mhz, first.achieved_core_mhz),
            (point.achieved_mem_mhz, first.achieved_mem_mhz),
        )
        shares = [now_mhz / first_mhz for now_mhz, first_mhz in pairs if now_mhz and first_mhz]
        # The samples of a short command may all have fallen where the GPU was idle.
        is_short = point.per == "execution" and (point.time_s or 0.0) < _LONGEST_UNSEEN_S
        if is_short and any(not _IDLE_SHARE < share < 1 / _IDLE_SHARE for share in shares):
            return []
        return [share - 1 for share in shares]
