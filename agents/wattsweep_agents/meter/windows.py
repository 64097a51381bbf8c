"""Cuts stretches of steady load into blocks that start and end on a tick or a mark."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wattsweep_agents.meter.energy_curve import (
    counter_curve,
    counter_works,
    integrated_curve,
    power_series,
)
from wattsweep_agents.meter.intervals import EdgeNoise, Estimate, estimate_ratio
from wattsweep_agents.meter.measurement import Blocks, Measurement, batch_starts
from wattsweep_agents.sampling.probe import USUAL_PERIOD_S, SensorProfile
from wattsweep_agents.sampling.trace import Floats, Trace

# With this many stretches, each is one batch: their phases make them independent.
_FEWEST_STRETCHES_AS_BATCHES = 4


@dataclass(frozen=True)
class Stretch:
    """Unbroken load from `loaded_s`, which is fit to be measured from `start_s` to `end_s`."""

    loaded_s: float
    start_s: float
    end_s: float


class Cutter:
    """One GPU's trace beside the job's marks, which are rows of (time, work done)."""

    def __init__(self, trace: Trace, profile: SensorProfile, marks: Floats) -> None:
        self._trace = trace
        self._profile = profile
        self._mark_times_s, self._done = marks[:, 0], marks[:, 1]
        self._from_counter = counter_works(trace, profile)
        self._curve = (
            counter_curve(trace) if self._from_counter else integrated_curve(trace, profile)
        )

    def boundaries_s(self, stretch: Stretch) -> Floats:
        """Whichever are further apart, ticks or marks; the other series is interpolated."""
        start_s = stretch.start_s
        if not self._from_counter:
            start_s = max(start_s, stretch.loaded_s + self._profile.power_lag_s)
        ticks_s = _between(self._curve.times_s, start_s, stretch.end_s)
        marks_s = _between(self._mark_times_s, stretch.loaded_s, stretch.end_s)
        if len(ticks_s) < 2 or len(marks_s) < 2:
            return ticks_s[:0]
        mark_gap_s = (marks_s[-1] - marks_s[0]) / (len(marks_s) - 1)
        tick_gap_s = (ticks_s[-1] - ticks_s[0]) / (len(ticks_s) - 1)
        # A slow driver lets only some of the ticks be followed.
        if mark_gap_s > max(self._profile.period_s or 0.0, USUAL_PERIOD_S, 0.8 * tick_gap_s):
            return _between(marks_s, ticks_s[0], ticks_s[-1])
        return _between(ticks_s, marks_s[0], marks_s[-1])

    def measure(self, stretches: Sequence[Stretch]) -> Measurement | None:
        cut = [(s, times_s) for s in stretches if len(times_s := self.boundaries_s(s)) >= 2]
        if not cut:
            return None
        parts = [self._blocks(times_s) for _, times_s in cut]
        if len(parts) >= _FEWEST_STRETCHES_AS_BATCHES:
            parts = [part.merged(1) for part in parts]
        return Measurement(
            batches=Blocks.join(parts).merged(),
            spans_s=[(float(times_s[0]), float(times_s[-1])) for _, times_s in cut],
            from_counter=self._from_counter,
            integrated_power=self._mean_reading([stretch for stretch, _ in cut]),
            # Separate stretches share no edge, so their scatter already tells the whole error.
            edge_noise=self._edge_noise(cut[0][1], parts[0]) if len(cut) == 1 else EdgeNoise(),
        )

    def _edge_noise(self, times_s: Floats, blocks: Blocks) -> EdgeNoise:
        ticks = self._trace.ticks
        edges_s = times_s[[*batch_starts(len(blocks)), -1]]
        errors_s = ticks[np.isin(ticks[:, 0], edges_s), 2]
        if not self._from_counter or len(errors_s) != len(edges_s):
            return EdgeNoise()  # cut at marks, not at ticks
        # A tick is anywhere between two polls with equal chance.
        variances = (errors_s * blocks.energy_j.sum() / blocks.duration_s.sum()) ** 2 / 3
        outer = float(variances[0] + variances[-1])
        return EdgeNoise(2 * float(variances.sum()) - outer, outer)

    def _blocks(self, times_s: Floats) -> Blocks:
        return Blocks(
            np.diff(times_s),
            np.diff(np.interp(times_s, *self._curve)),
            np.diff(np.interp(times_s, self._mark_times_s, self._done)),
        )

    def _mean_reading(self, stretches: Sequence[Stretch]) -> Estimate | None:
        lag_s = self._profile.power_lag_s
        spans_s = [(max(s.start_s, s.loaded_s + lag_s), s.end_s) for s in stretches]
        _, power_w = power_series(self._trace.during(spans_s), self._profile)
        ones = np.ones(len(power_w))
        batches = Blocks(ones, power_w, ones).merged()
        return estimate_ratio(batches.energy_j, batches.duration_s)


def _between(times_s: Floats, start_s: float, end_s: float) -> Floats:
    return times_s[times_s.searchsorted(start_s) : times_s.searchsorted(end_s, "right")]
