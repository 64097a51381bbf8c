"""Cumulative energy against time, from the counter or from power readings."""

from typing import NamedTuple

import numpy as np

from wattsweep_agents.sampling.probe import USUAL_PERIOD_S, SensorProfile
from wattsweep_agents.sampling.trace import Floats, Trace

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
