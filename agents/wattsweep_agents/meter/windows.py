"""Cuts segments of steady load into blocks, and decides when there are enough of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wattsweep_agents.meter.energy import (
    counter_curve,
    counter_works,
    integrated_curve,
    power_series,
)
from wattsweep_agents.meter.intervals import EdgeNoise, Estimate, estimate_ratio
from wattsweep_agents.meter.measurement import (
    Blocks,
    Measurement,
    StopReason,
    TrialMeasurement,
    batch_starts,
)
from wattsweep_agents.meter.presets import MeterConfig
from wattsweep_agents.sampling.probe import USUAL_PERIOD_S, SensorProfile
from wattsweep_agents.sampling.trace import Floats, Trace

# With this many segments, each is one batch: their phases make them independent.
_FEWEST_SEGMENTS_AS_BATCHES = 4


@dataclass(frozen=True)
class Segment:
    """Unbroken load from `loaded_s`, which is fit to be measured from `start_s` to `end_s`."""

    loaded_s: float
    start_s: float
    end_s: float


class Windower:
    """One GPU's trace beside the job's events, which are rows of (time, work done)."""

    def __init__(
        self, trace: Trace, profile: SensorProfile, events: Floats, *, cuts_at_events: bool = False
    ) -> None:
        self._cuts_at_events = cuts_at_events
        self._trace = trace
        self._profile = profile
        self._event_times_s, self._done = events[:, 0], events[:, 1]
        self._from_counter = counter_works(trace, profile)
        self._curve = (
            counter_curve(trace) if self._from_counter else integrated_curve(trace, profile)
        )

    def boundaries_s(self, segment: Segment) -> Floats:
        """Whichever are further apart, ticks or events; the other series is interpolated."""
        start_s = segment.start_s
        if not self._from_counter:
            start_s = max(start_s, segment.loaded_s + self._profile.power_lag_s)
        ticks_s = _between(self._curve.times_s, start_s, segment.end_s)
        events_s = _between(self._event_times_s, segment.loaded_s, segment.end_s)
        if self._cuts_at_events and len(all_s := self._curve.times_s):
            return _between(events_s, max(segment.start_s, all_s[0]), all_s[-1])
        if len(ticks_s) < 2 or len(events_s) < 2:
            return ticks_s[:0]
        event_gap_s = (events_s[-1] - events_s[0]) / (len(events_s) - 1)
        tick_gap_s = (ticks_s[-1] - ticks_s[0]) / (len(ticks_s) - 1)
        # A slow driver lets only some of the ticks be followed.
        if event_gap_s > max(self._profile.period_s or 0.0, USUAL_PERIOD_S, 0.8 * tick_gap_s):
            return _between(events_s, ticks_s[0], ticks_s[-1])
        return _between(ticks_s, events_s[0], events_s[-1])

    def measure(self, segments: Sequence[Segment]) -> Measurement | None:
        cut = [(s, times_s) for s in segments if len(times_s := self.boundaries_s(s)) >= 2]
        if not cut:
            return None
        parts = [self._blocks(times_s) for _, times_s in cut]
        if len(parts) >= _FEWEST_SEGMENTS_AS_BATCHES:
            parts = [part.merged(1) for part in parts]
        return Measurement(
            batches=Blocks.join(parts).merged(),
            spans_s=[(float(times_s[0]), float(times_s[-1])) for _, times_s in cut],
            from_counter=self._from_counter,
            integrated_power=self._mean_reading([segment for segment, _ in cut]),
            # Separate segments share no edge, so their scatter already tells the whole error.
            edge_noise=self._edge_noise(cut[0][1], parts[0]) if len(cut) == 1 else EdgeNoise(),
        )

    def _edge_noise(self, times_s: Floats, blocks: Blocks) -> EdgeNoise:
        ticks = self._trace.ticks
        edges_s = times_s[[*batch_starts(len(blocks)), -1]]
        errors_s = ticks[np.isin(ticks[:, 0], edges_s), 2]
        if not self._from_counter or len(errors_s) != len(edges_s):
            return EdgeNoise()  # cut at events, not at ticks
        # A tick is anywhere between two polls with equal chance.
        variances = (errors_s * blocks.energy_j.sum() / blocks.duration_s.sum()) ** 2 / 3
        outer = float(variances[0] + variances[-1])
        return EdgeNoise(2 * float(variances.sum()) - outer, outer)

    def _blocks(self, times_s: Floats) -> Blocks:
        return Blocks(
            np.diff(times_s),
            np.diff(np.interp(times_s, *self._curve)),
            np.diff(np.interp(times_s, self._event_times_s, self._done)),
        )

    def _mean_reading(self, segments: Sequence[Segment]) -> Estimate | None:
        lag_s = self._profile.power_lag_s
        spans_s = [(max(s.start_s, s.loaded_s + lag_s), s.end_s) for s in segments]
        _, power_w = power_series(self._trace.during(spans_s), self._profile)
        ones = np.ones(len(power_w))
        batches = Blocks(ones, power_w, ones).merged()
        return estimate_ratio(batches.energy_j, batches.duration_s)


def _between(times_s: Floats, start_s: float, end_s: float) -> Floats:
    return times_s[times_s.searchsorted(start_s) : times_s.searchsorted(end_s, "right")]


FEWEST_BATCHES = 3

# Ticks are not exactly a period apart, so four of them may span a little under four periods.
WINDOW_SLACK = 0.9


def decide(
    windowers: Sequence[Windower],
    segments: Sequence[Segment],
    config: MeterConfig,
    per: str,
    forced: StopReason | None,
) -> TrialMeasurement | None:
    """The outcome, or None to measure on. With `forced`, None means too little to go by.

    When the load drifts, the later half is the better guess at its sustained value.
    """
    whole = _measure(windowers, segments)
    if whole is None:
        return None
    if _is_enough(whole, config, config.precision):
        return TrialMeasurement(whole, StopReason.PRECISE, per)
    drifting = any(measurement.drift > config.precision for measurement in whole)
    later = _measure(windowers, _later_half(segments))
    if later is not None and (drifting or _has_moved(whole, later, config.precision)):
        # Half the window may hold only half the drift.
        if _is_enough(later, config, config.precision / 2):
            return TrialMeasurement(later, StopReason.PRECISE, per)
        return TrialMeasurement(later, forced, per, drifting=True) if forced else None
    return TrialMeasurement(whole, forced, per, drifting) if forced else None


def _measure(
    windowers: Sequence[Windower], segments: Sequence[Segment]
) -> list[Measurement] | None:
    found = [windower.measure(segments) for windower in windowers]
    usable = [m for m in found if m is not None and m.time and len(m.batches) >= FEWEST_BATCHES]
    return usable if len(usable) == len(found) else None


def _is_enough(measurements: Sequence[Measurement], config: MeterConfig, most_drift: float) -> bool:
    return all(
        measurement.window_s >= WINDOW_SLACK * config.min_window_s
        and measurement.imprecision <= config.precision
        and measurement.drift <= most_drift
        for measurement in measurements
    )


def _has_moved(whole: Sequence[Measurement], later: Sequence[Measurement], share: float) -> bool:
    """A step near the start is no trend, but it leaves the whole well away from the later half."""
    return any(
        abs(first.value / second.value - 1) > max(share / 2, 3 * second.relative_half_width)
        for of_all, of_later in zip(whole, later, strict=True)
        for first, second in ((of_all.power, of_later.power), (of_all.time, of_later.time))
        if first is not None and second is not None
    )


def _later_half(segments: Sequence[Segment]) -> list[Segment]:
    middle_s = (segments[0].start_s + segments[-1].end_s) / 2
    return [replace(s, start_s=max(s.start_s, middle_s)) for s in segments if s.end_s > middle_s]
