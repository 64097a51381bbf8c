"""Energy from a trace: against time, and between a command's start and end."""

import math
from typing import NamedTuple

import numpy as np

from wattsweep_agents.meter.intervals import Z_95, Estimate
from wattsweep_agents.sampling.probe import USUAL_PERIOD_S, SensorProfile
from wattsweep_agents.sampling.trace import Floats, Trace
from wattsweep_core.jobs import Execution

_SILENT_PERIODS = 10
_FEWEST_SAMPLES_TO_TELL = 5
_ALWAYS_SHARP_S = 0.003


class EnergyCurve(NamedTuple):
    times_s: Floats
    energy_j: Floats


def counter_works(trace: Trace, profile: SensorProfile) -> bool:
    """False once the counter has been silent while the other sensors were not."""
    times_s = trace.column("time_s")
    if profile.period_s is None or not len(times_s):
        return profile.period_s is not None
    last_tick_s = trace.ticks[-1, 0] if len(trace.ticks) else times_s[0]
    silence_s = _SILENT_PERIODS * max(profile.period_s, USUAL_PERIOD_S)
    samples_since = len(times_s) - times_s.searchsorted(last_tick_s)
    return bool(times_s[-1] - last_tick_s < silence_s or samples_since < _FEWEST_SAMPLES_TO_TELL)


def counter_curve(trace: Trace) -> EnergyCurve:
    """The counter's ticks. Leaving out those that were timed badly loses no energy."""
    ticks = trace.ticks
    if len(ticks) and ticks[:, 2].max() > _ALWAYS_SHARP_S:
        ticks = ticks[ticks[:, 2] <= max(_ALWAYS_SHARP_S, 2 * np.median(ticks[:, 2]))]
    return EnergyCurve(ticks[:, 0], ticks[:, 1])


def power_series(trace: Trace, profile: SensorProfile) -> tuple[Floats, Floats]:
    return trace.series("power_w" if profile.has_instant_power else "average_power_w")


def integrated_curve(trace: Trace, profile: SensorProfile) -> EnergyCurve:
    """The running integral of power readings; NaN throughout if there are none."""
    times_s, power_w = power_series(trace, profile)
    if not len(times_s):
        times_s = trace.column("time_s")
        return EnergyCurve(times_s, np.full(len(times_s), np.nan))
    steps_j = np.diff(times_s) * (power_w[1:] + power_w[:-1]) / 2
    return EnergyCurve(times_s, np.concatenate(([0.0], np.cumsum(steps_j))))


TICKS_BEFORE = 2
TICKS_AFTER = 4
IDLE_SPAN_S = 0.2

_NOISE_SHARE = 0.03
_FALL_RATIOS = (0.02, 0.95)
# What is allowed for in a gap between ticks. Idle power may have been this far from what was
# read beside the gap, and load power may have lasted this long after the command.
_IDLE_DOUBT = 0.25
_FALL_S = 0.01


def counter_energy_j(
    trace: Trace,
    execution: Execution,
    period_s: float = USUAL_PERIOD_S,
    idle_since_s: float = -math.inf,
) -> Estimate | None:
    """The counter's advance over the enclosing ticks, less what was drawn outside the command.

    It has an interval only where ticks were missed near the start or the end.
    """
    if (energy_j := _from_every_tick(trace, execution, period_s)) is not None:
        return Estimate(energy_j, None)
    before = idle_ticks(trace, idle_since_s, execution.start_s, period_s)[-TICKS_AFTER:]
    after = idle_ticks(trace, execution.end_s, math.inf, period_s)[:TICKS_AFTER]
    if not len(before) or len(after) < 2:
        return None
    return _across_gaps(before, after, execution)


def idle_ticks(trace: Trace, start_s: float, end_s: float, period_s: float) -> Floats:
    """The ticks that surely fell between the two times, but for any that a stall has blurred."""
    if not len(ticks := trace.ticks):
        return ticks
    times_s, _, errors_s = ticks.T
    well_timed = errors_s <= max(3 * np.median(errors_s), period_s)
    chosen: Floats = ticks[
        well_timed & (times_s - errors_s >= start_s) & (times_s + errors_s <= end_s)
    ]
    return chosen


def _across_gaps(before: Floats, after: Floats, execution: Execution) -> Estimate:
    after_w, after_doubt = _idle_power(after)
    before_w, before_doubt = _idle_power(before) if len(before) > 1 else (after_w, after_doubt)
    if len(before) > 1 and abs(before_w / after_w - 1) < math.hypot(before_doubt, after_doubt):
        # Nothing shows that idle power has changed, and both together tell it better.
        weights = (before_doubt**-2, after_doubt**-2)
        before_w = after_w = float(np.average((before_w, after_w), weights=weights))
        before_doubt = after_doubt = sum(weights) ** -0.5
    (first_s, first_j, first_error_s), (last_s, last_j, last_error_s) = before[-1], after[0]
    lead_j = before_w * (execution.start_s - first_s)
    tail_j = after_w * (last_s - execution.end_s)
    duration_s = execution.end_s - execution.start_s
    energy_j = max(last_j - first_j - lead_j - tail_j, min(before_w, after_w) / 2 * duration_s)
    half_width_j = math.hypot(
        before_w * first_error_s,
        after_w * last_error_s,
        lead_j * math.hypot(before_doubt, _IDLE_DOUBT),
        tail_j * math.hypot(after_doubt, _IDLE_DOUBT),
        (energy_j / duration_s - after_w) * _FALL_S,
    )
    return Estimate(float(energy_j), half_width_j)


def _idle_power(ticks: Floats) -> tuple[float, float]:
    """The power between the first tick and the last, and the half-width of its relative error."""
    span_s, advance_j, _ = ticks[-1] - ticks[0]
    timing_s = Z_95 * math.hypot(ticks[0, 2], ticks[-1, 2]) / math.sqrt(3)
    return advance_j / span_s, math.hypot(timing_s / span_s, _NOISE_SHARE)


def _from_every_tick(trace: Trace, execution: Execution, period_s: float) -> float | None:
    """With no tick missed around the command, the fall of power after it can be followed."""
    times_s, energy_j, errors_s = trace.ticks.T
    first = int(times_s.searchsorted(execution.start_s, "right")) - 1
    last = int(times_s.searchsorted(execution.end_s))
    if first < TICKS_BEFORE - 1 or last + TICKS_AFTER > len(times_s):
        return None
    for edge_s in (times_s[first - 1 : first + 2], times_s[last - 1 : last + TICKS_AFTER]):
        if np.diff(edge_s).max() > 1.6 * period_s:
            return None
    times_s = times_s[first - 1 : last + TICKS_AFTER]
    energy_j = energy_j[first - 1 : last + TICKS_AFTER]
    power_w = np.diff(energy_j) / np.diff(times_s)
    lead_j = power_w[0] * (execution.start_s - times_s[1])
    after_w = power_w[1 - TICKS_AFTER :]
    period_s = (times_s[-1] - times_s[-TICKS_AFTER]) / len(after_w)
    gap_s = times_s[-TICKS_AFTER] - execution.end_s
    # A tick that is timed too late raises the power on one side of it, and lowers it on the other.
    timing_share = math.hypot(*errors_s[last : last + 3] * (1, 2, 1)) / period_s
    tail_w = _power_before(after_w, gap_s / period_s, max(_NOISE_SHARE, timing_share))
    # Power after the end is no higher than in the fullest tick before it.
    most_w = power_w.max()
    if last - first > 2:
        # That tick was all load. A fall slows as it goes, so it stays under the straight line from
        # there to the middle of the next whole tick, whatever a badly timed tick suggests.
        most_w -= (most_w - after_w[0]) * gap_s / (2 * gap_s + period_s)
    tail_j = min(tail_w, most_w) * gap_s
    # For a very short command the two estimates can exceed the whole advance.
    least_j = power_w.min() / 2 * (execution.end_s - execution.start_s)
    return float(max(energy_j[-TICKS_AFTER] - energy_j[1] - lead_j - tail_j, least_j))


def _power_before(ticks_w: Floats, periods: float, noise_share: float) -> float:
    """Mean power over the `periods` before three ticks, if it was falling back towards idle."""
    first_w, second_w, third_w = map(float, ticks_w)
    fall_w = first_w - second_w
    if fall_w < noise_share * first_w or periods <= 0:
        return first_w if fall_w > 0 else (first_w + second_w) / 2
    ratio = min(max((second_w - third_w) / fall_w, _FALL_RATIOS[0]), _FALL_RATIOS[1])
    excess_w = fall_w / (1 - ratio)
    growth = math.expm1(-min(periods, 2.0) * math.log(ratio)) / (1 - ratio) / min(periods, 2.0)
    return first_w - excess_w + excess_w * growth


def integrated_energy_j(trace: Trace, profile: SensorProfile, execution: Execution) -> float | None:
    """The same from power readings, which lag: read on past the end, and take off the idle part."""
    times_s, power_w = power_series(trace, profile)
    settled_s = execution.end_s + profile.power_lag_s
    later = times_s >= settled_s
    idle_w = power_w[later & (times_s <= times_s[later].min(initial=math.inf) + IDLE_SPAN_S)]
    inside = (times_s > execution.start_s) & (times_s < settled_s)
    if not len(idle_w) or not inside.any():
        return None
    grid_s = np.concatenate(([execution.start_s], times_s[inside], [settled_s]))
    total_j = np.trapezoid(np.interp(grid_s, times_s, power_w), grid_s)
    return float(total_j - idle_w.mean() * profile.power_lag_s)
