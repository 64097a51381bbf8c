"""What the meter is given, and what it finds for each GPU before that is judged and stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from wattsweep_agents.meter.intervals import (
    MOST_BATCHES,
    EdgeNoise,
    Estimate,
    estimate_ratio,
    trend,
)
from wattsweep_agents.sampling.probe import USUAL_PERIOD_S, SensorProfile
from wattsweep_agents.sampling.trace import Floats, Trace
from wattsweep_core.errors import WorkloadFailedError
from wattsweep_core.setting import Setting


class StopReason(StrEnum):
    PRECISE = "precise"
    TIME_LIMIT = "time_limit"
    REPEATS = "repeats"
    JOB_ENDED = "job_ended"


@dataclass(frozen=True)
class Blocks:
    """Consecutive segments of time, with the energy (NaN if unknown) and work of each."""

    duration_s: Floats
    energy_j: Floats
    work: Floats

    def __len__(self) -> int:
        return len(self.duration_s)

    @classmethod
    def join(cls, parts: Sequence["Blocks"]) -> "Blocks":
        return cls(*(np.concatenate(column) for column in zip(*map(_columns, parts), strict=True)))

    def merged(self, count: int = MOST_BATCHES) -> "Blocks":
        """The same totals in at most `count` batches."""
        starts = batch_starts(len(self), count)
        return Blocks(*(np.add.reduceat(column, starts) for column in _columns(self)))


def batch_starts(blocks: int, most_batches: int = MOST_BATCHES) -> NDArray[np.int64]:
    count = min(blocks, most_batches)
    return np.arange(count) * blocks // max(count, 1)


def _columns(blocks: Blocks) -> tuple[Floats, Floats, Floats]:
    return blocks.duration_s, blocks.energy_j, blocks.work


@dataclass(frozen=True)
class Measurement:
    batches: Blocks
    spans_s: Sequence[tuple[float, float]]  # when the batches were taken
    from_counter: bool
    integrated_power: Estimate | None  # the cross-check on the counter
    edge_noise: EdgeNoise = field(default_factory=EdgeNoise)  # from the timing of ticks, in J²

    @cached_property
    def time(self) -> Estimate | None:
        return estimate_ratio(self.batches.duration_s, self.batches.work)

    @cached_property
    def power(self) -> Estimate | None:
        return estimate_ratio(self.batches.energy_j, self.batches.duration_s, self.edge_noise)

    @cached_property
    def energy(self) -> Estimate | None:
        return estimate_ratio(self.batches.energy_j, self.batches.work, self.edge_noise)

    @property
    def window_s(self) -> float:
        return float(self.batches.duration_s.sum())

    @property
    def imprecision(self) -> float:
        """The widest relative half-width of the three figures."""
        estimates = [e for e in (self.time, self.power, self.energy) if e is not None]
        return max((e.relative_half_width for e in estimates), default=float("inf"))

    @cached_property
    def drift(self) -> float:
        """How much power or speed changed across the window, as a share of it."""
        batches = self.batches
        trends = (
            trend(amounts, batches.duration_s) for amounts in (batches.energy_j, batches.work)
        )
        return max(map(abs, trends))


class Pause(NamedTuple):
    """Time between two steps of a job that was not spent stepping."""

    name: str | None  # as the job marked it
    spans_s: Sequence[tuple[float, float]]
    step_s: float  # the part of the spans that was an ordinary step
    margin_s: float  # how far off that may be
    first_step: float
    setting: Setting | None  # None if it changed meanwhile


@dataclass(frozen=True)
class TrialMeasurement:
    """The measurements of a trial, in the order of its GPUs."""

    measurements: Sequence[Measurement]
    stop_reason: StopReason
    per: str
    drifting: bool = False
    failure: WorkloadFailedError | None = None  # of the command, whose figures these still are
    first_step: float | None = None
    pauses: Sequence[Pause] = ()


class MeterInput(Protocol):
    @property
    def profiles(self) -> Sequence[SensorProfile]: ...

    def now_s(self) -> float: ...

    def wait(self, duration_s: float) -> None:
        """Let time pass. Raises if the trial cannot go on."""

    def traces(self) -> Sequence[Trace]:
        """All that each GPU has shown in this trial, up to now."""

    def switch(self, setting: Setting) -> None:
        """Give the job's GPUs another setting, and go on with the same trial."""

    def outline(self, start_s: float, end_s: float) -> None:
        """Keep no more of the traces between these times than their totals and means need."""

    def wait_for_clocks(self, timeout_s: float) -> None:
        """Until each GPU is seen to have its setting. One known to be slow gets longer."""


def sensor_period_s(monitor: MeterInput) -> float:
    """The time between two usable ticks, for the slowest sensor."""
    return max(USUAL_PERIOD_S, *(profile.period_s or 0.0 for profile in monitor.profiles))
