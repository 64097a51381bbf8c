"""What a sampler has seen, as arrays in which a missing value is NaN."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from wattsweep_core.gpu import GpuInfo
from wattsweep_core.reading import Reading
from wattsweep_core.schema import SAMPLE_SCHEMA

Floats = NDArray[np.float64]

SAMPLE_COLUMNS = ("time_s", "energy_counter_j", *Reading._fields)
_TICK_WIDTH = 3
_POWER_COLUMNS = ("power_w", "average_power_w")
_TICKS_AT_EDGES = 10  # what a command's start and end are judged by
_ROWS_IN_OUTLINE = 1024


def _rows(rows: Sequence[Sequence[float | None]], width: int) -> Floats:
    return np.array(rows, dtype=np.float64).reshape(-1, width)


@dataclass(frozen=True)
class Trace:
    ticks: Floats = field(default_factory=lambda: _rows([], _TICK_WIDTH))  # rows of Tick
    samples: Floats = field(default_factory=lambda: _rows([], len(SAMPLE_COLUMNS)))
    missed_reads: int = 0

    @classmethod
    def from_rows(
        cls,
        ticks: Sequence[Sequence[float]],
        samples: Sequence[Sequence[float | None]],
        missed_reads: int,
    ) -> "Trace":
        return cls(_rows(ticks, _TICK_WIDTH), _rows(samples, len(SAMPLE_COLUMNS)), missed_reads)

    @classmethod
    def join(cls, traces: Sequence["Trace"]) -> "Trace":
        return cls(
            np.concatenate([trace.ticks for trace in traces]),
            np.concatenate([trace.samples for trace in traces]),
            sum(trace.missed_reads for trace in traces),
        )

    def shifted(self, by_s: float) -> "Trace":
        ticks, samples = self.ticks.copy(), self.samples.copy()
        ticks[:, 0] += by_s
        samples[:, 0] += by_s
        return Trace(ticks, samples, self.missed_reads)

    def column(self, name: str) -> Floats:
        return self.samples[:, SAMPLE_COLUMNS.index(name)]

    def series(self, name: str) -> tuple[Floats, Floats]:
        """The times and values of one sensor's good reads."""
        values = self.column(name)
        good = ~np.isnan(values)
        return self.column("time_s")[good], values[good]

    def during(self, spans_s: Sequence[tuple[float, float]]) -> "Trace":
        """Only the samples inside these (start, end) spans."""
        times_s = self.column("time_s")
        inside = np.zeros(len(times_s), dtype=bool)
        for start_s, end_s in spans_s:
            inside |= (times_s >= start_s) & (times_s <= end_s)
        return Trace(samples=self.samples[inside])

    def since(self, start_s: float) -> "Trace":
        ticks, samples = (rows[rows[:, 0] >= start_s] for rows in (self.ticks, self.samples))
        return Trace(ticks, samples, self.missed_reads)

    def thinned(self, start_s: float, end_s: float, spacing_s: float) -> "Trace":
        """One row in each `spacing_s` between the two times. No energy is lost by it: the
        counter is a running total, and each power becomes the mean of those that it stands for.
        """
        ticks = self.ticks[_spaced(self.ticks[:, 0], start_s, end_s, spacing_s, _TICKS_AT_EDGES)]
        samples = self.samples[_spaced(self.column("time_s"), start_s, end_s, spacing_s, 1)]
        for name in _POWER_COLUMNS if len(samples) < len(self.samples) else ():
            power_w = samples[:, SAMPLE_COLUMNS.index(name)]
            good = ~np.isnan(power_w)
            if good.sum() > 1:
                power_w[good] = _means_around(samples[good, 0], *self.series(name))
        return Trace(ticks, samples, self.missed_reads)

    def outlined(self, start_s: float, end_s: float) -> "Trace":
        """Thinned to at most a thousand rows between the two times, however far apart they are."""
        # Spacings that double keep the rows even when a longer span is outlined again.
        spacing_s = 2.0 ** math.ceil(math.log2(max(end_s - start_s, 1.0) / _ROWS_IN_OUTLINE))
        return self.thinned(start_s, end_s, spacing_s)

    def latest(self) -> tuple[Reading, float | None]:
        """The last sample's reading and energy counter."""
        _, energy_j, *values = (None if math.isnan(v) else v for v in self.samples[-1].tolist())
        whole = [int(v) if v is not None and v.is_integer() else v for v in values]
        return Reading._make(whole), energy_j

    def to_batch(self, trial_id: str, gpu: GpuInfo, origin_s: float) -> pa.RecordBatch:
        count = len(self.samples)
        labels = [pa.repeat(text, count) for text in (trial_id, gpu.uuid, gpu.source.value)]
        columns = self.samples.T.copy()
        columns[0] -= origin_s
        # Arrow's own cast would load its compute library into every agent.
        numbers = [
            pa.array(
                values if kind == pa.float64() else np.nan_to_num(values).astype(np.int64),
                mask=np.isnan(values),
            )
            for values, kind in zip(columns, SAMPLE_SCHEMA.types[len(labels) :], strict=True)
        ]
        return pa.RecordBatch.from_arrays([*labels, *numbers], schema=SAMPLE_SCHEMA)


def _spaced(
    times_s: Floats, start_s: float, end_s: float, spacing_s: float, at_edges: int
) -> NDArray[np.bool_]:
    kept = np.diff(times_s // spacing_s, prepend=-math.inf) > 0
    kept[: times_s.searchsorted(start_s) + at_edges] = True
    kept[max(times_s.searchsorted(end_s, "right") - at_edges, 0) :] = True
    return kept


def _means_around(new_times_s: Floats, times_s: Floats, values: Floats) -> Floats:
    """Each value holds until half way to the next, so the trapezoid integral stays the same."""

    def edges(middles_s: Floats) -> Floats:
        return np.concatenate((times_s[:1], (middles_s[1:] + middles_s[:-1]) / 2, times_s[-1:]))

    old_s, new_s = edges(times_s), edges(new_times_s)
    totals = np.concatenate(([0.0], np.cumsum(values * np.diff(old_s))))
    return np.diff(np.interp(new_s, old_s, totals)) / np.diff(new_s)
