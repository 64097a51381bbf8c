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
